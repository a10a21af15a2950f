"""Tables, filters, rows and saved files."""

import asyncio
import itertools
import json

import pytest

import pyloop
from pyloop.tracing import mark, trace

ODD_LABEL = 'a "label"\n\x1b[31m \udc80 ñ'


async def worker():
    mark(ODD_LABEL)
    await asyncio.sleep(0.001)


def script():
    runs = itertools.count()
    interval = pyloop.set_interval(lambda: next(runs) == 2 and interval.cancel(), 1)
    asyncio.get_running_loop().create_task(worker(), name="w")
    pyloop.set_immediate(mark, "A")


def record(**options):
    with trace() as recording:
        pyloop.run_script(script, **options)
    return recording


@pytest.fixture(scope="module")
def t():
    return record()


def test_the_table_has_one_printable_line_for_each_event(t):
    head, *lines = str(t).split("\n")
    assert len(lines) == len(t.events)
    assert all(line.isprintable() for line in lines)
    line = lines[t.filter(mark="A")[0].id]
    place = f"test_reading.py:{script.__code__.co_firstlineno + 4}"
    for column, cell in {"phase": "check", "queue": "immediate", "scheduled at": place}.items():
        assert line[head.index(column) :].startswith(cell)


def test_a_long_table_is_shortened_only_by_str():
    with trace() as t:
        pyloop.run_script(lambda: [pyloop.next_tick(dict) for _ in range(199)])
    assert "... 120 more" in str(t).split("\n")[41]
    assert t.table().count("\n") == 200


def test_filters(t):
    assert [event.queue for event in t.filter(name="<lambda>", phase="timers")] == ["interval"] * 3
    assert len(t.filter(task="w")) == 2
    assert t.filter(task="w").filter(cause=0) == t.filter(mark=ODD_LABEL)
    assert t.filter(where=lambda event: event.id == 0) == t.filter(queue="main") == t.events[:1]
    assert t.filter(longer_than_ms=-1) == t.events
    assert t.filter(longer_than_ms=1e9) == []
    with pytest.raises(ValueError, match="timer"):
        t.filter(phase="timer")
    with pytest.raises(TypeError, match="no condition 'fase'"):
        t.filter(fase="timers")


def test_rows_make_a_data_frame(t):
    pandas = pytest.importorskip("pandas")
    frame = pandas.DataFrame(t.rows())
    assert list(frame.phase) == [event.phase for event in t.events]
    assert frame.duration_ms.sum() == pytest.approx(sum(event.duration_ms for event in t.events))
    assert frame.lag_ms.dtype == float


@pytest.mark.parametrize("virtual_time", [False, True])
def test_chrome_slices_are_apart_and_arrows_join_cause_to_effect(tmp_path, virtual_time):
    t = record(virtual_time=virtual_time)
    t.save(tmp_path / "trace.json")
    items = json.loads((tmp_path / "trace.json").read_text())["traceEvents"]
    kinds = {kind: [item for item in items if item["ph"] == kind] for kind in "MXisf"}
    assert sum(map(len, kinds.values())) == len(items)
    assert all({"name", "pid", "tid", "ts"} <= item.keys() for item in items[1:])
    assert [item["name"] for item in kinds["i"]] == t.marks
    slices = kinds["X"]
    assert len(slices) == len(t.events) + len(t.waits)
    assert all(a["ts"] < a["ts"] + a["dur"] < b["ts"] for a, b in itertools.pairwise(slices))
    assert {item["tid"] for item in slices}.isdisjoint(item["tid"] for item in kinds["i"])

    def enclosing(item):
        (found,) = [s for s in slices if s["ts"] < item["ts"] < s["ts"] + s["dur"]]
        assert found["ts"] / 1000 == pytest.approx(found["args"]["began_ms"], abs=0.001)
        return found["args"]["id"]

    starts = {item["id"]: enclosing(item) for item in kinds["s"]}
    arrows = [(starts.pop(item["id"]), enclosing(item)) for item in kinds["f"] if item["bp"] == "e"]
    assert arrows == [(event.cause, event.id) for event in t.events if event.cause is not None]
    assert not starts


def test_a_saved_trace_says_that_it_is_incomplete(tmp_path):
    with trace(limit=5) as t:
        pyloop.run_script(script)
    t.save(tmp_path / "trace.json")
    saved = json.loads((tmp_path / "trace.json").read_text())
    assert saved["otherData"] == {"dropped": t.dropped}
    assert "incomplete" in saved["traceEvents"][-1]["name"]


def test_an_unknown_suffix_overwrites_nothing(t, tmp_path):
    (path := tmp_path / "app.py").write_text("kept")
    with pytest.raises(ValueError, match=r"\.json"):
        t.save(path)
    assert path.read_text() == "kept"


def test_a_trace_displays_itself_and_saves_as_a_page(t, tmp_path):
    t.save(tmp_path / "trace.html")
    page = (tmp_path / "trace.html").read_text(encoding="utf-8")
    assert page.lower().startswith("<!doctype html>")
    assert "worker" in page
    assert "worker" in t._repr_html_()
