"""The HTML of each display, read without a browser."""

import asyncio
import base64
import itertools
import json
import math
import re
import time
import zlib
from html.parser import HTMLParser
from xml.etree import ElementTree

import pytest
from hypothesis import example, given
from hypothesis import strategies as st
from support import python, snapshot_of

import pyloop
from pyloop import mark, next_tick, set_immediate, set_timeout
from pyloop.notebook import exploration_html, histogram_html, stalls_html, trace_html, trace_page
from pyloop.testing import Exploration, explore, spend

MARKUP = '</script><i x="">&amp;<!--'
SVG = "{http://www.w3.org/2000/svg}"


class Page(HTMLParser):
    """What is left of a display once its scripts and styles are gone."""

    def __init__(self, html):
        super().__init__()
        self.tags, self.texts, self.pictures, self.scripts = [], [], [], []
        self.feed(html.encode().decode())

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)
        if tag == "img":
            kind, _, data = dict(attributes)["src"].partition(",")
            assert kind == "data:image/svg+xml;base64"
            self.pictures.append(ElementTree.fromstring(base64.b64decode(data)))

    def handle_data(self, data):
        (self.scripts if self.cdata_elem else self.texts).append(data)

    @property
    def text(self):
        return " ".join(" ".join(self.texts).split())

    @property
    def captions(self):
        return [text.text for picture in self.pictures for text in picture.iter(f"{SVG}text")]

    @property
    def data(self):
        packed = re.search(r'mountAll\("\w+", "(.*?)"\)', "".join(self.scripts))[1]
        data = json.loads(zlib.decompress(base64.b64decode(packed)))
        for name in ("steps", "jobs"):
            data[name] = {key: list(itertools.accumulate(v)) for key, v in data[name].items()}
        return data


def traced(script, **options):
    with pyloop.trace(**options) as trace:
        pyloop.run_script(script, virtual_time=True)
    return trace


def test_displays_need_no_ipython():
    python("""
        import sys, pyloop.notebook
        with pyloop.trace() as trace:
            pyloop.run_script(pyloop.mark, "A")
        assert "<script>" in pyloop.notebook.trace_page(trace)
        assert "IPython" not in sys.modules
    """)


def test_without_scripts_a_trace_is_a_timeline_and_a_table():
    def slow():
        spend(0.25)

    def script():
        next_tick(lambda: mark("A"))
        set_timeout(slow, 10)

    page = Page(trace_html(traced(script)))
    assert {"timers", "pending", "idle, prepare", "poll", "check", "close"} < set(page.captions)
    assert "stall: 250 ms in slow" in page.captions
    assert re.search(r"main tick <lambda> test_displays.py:\d+ 0 ms A 10.0 ms", page.text)
    assert not {"svg", "style", "button"} & set(page.tags)


def test_a_chain_of_short_ticks_is_one_stall_and_a_chain_of_immediates_is_none():
    def stalls(schedule):
        def link(left):
            spend(0.01)
            if left:
                schedule(link, left - 1)

        return Page(trace_html(traced(lambda: link(9)))).data["stalls"]

    assert [(stall["length"], stall["culprit"]) for stall in stalls(next_tick)] == [
        (100_000, "10 callbacks")
    ]
    assert stalls(set_immediate) == []


def test_jobs_enter_and_leave_at_the_steps_that_the_trace_says():
    def script():
        doomed = set_timeout(int, 5)
        set_immediate(doomed.cancel)
        set_timeout(float, 10)
        asyncio.get_running_loop().call_later(math.inf, str).cancel()
        set_timeout(bytes, 1000).unref()

    data = Page(trace_html(traced(script))).data
    steps, jobs = data["steps"], data["jobs"]
    kinds = ["run", "schedule", "cancel", "mark", "wait", "end"]
    fates = {
        data["texts"][steps["text"][entered]]: kinds[steps["kind"][left]]
        for entered, left in zip(jobs["entered"], jobs["left"], strict=True)
    }
    assert fates == {
        **{"int": "cancel", "Timeout.cancel": "run", "float": "run"},
        **{"str": "cancel", "bytes": "end"},
    }


def test_the_pools_own_watcher_is_no_step():
    def script():
        pyloop.fs.stat(".", callback=lambda *_: mark("done"))

    data = Page(trace_html(traced(script))).data
    assert [data["texts"][text] for text in data["jobs"]["mark"]] == ["done"]
    assert set(data["steps"]["job"]) == {-1, 0}


def test_a_cancellation_belongs_to_the_callback_that_made_it():
    async def main():
        asyncio.get_running_loop().call_later(5, int).cancel()

    with pyloop.trace() as trace:
        pyloop.run(main())
    data = Page(trace_html(trace)).data
    run = data["steps"]["run"][data["steps"]["kind"].index(2)]
    assert data["texts"][data["steps"]["text"][run]] == "main"


@given(st.text(st.characters(), max_size=30))
@example(MARKUP)
@example("\ud800\x00\n")
def test_a_label_stays_text(label):
    def callback():
        mark(label)

    callback.__qualname__ = MARKUP
    page = Page(trace_html(traced(lambda: next_tick(callback))))
    assert (page.tags.count("script"), page.tags.count("i")) == (1, 0)
    assert json.dumps(label) in map(json.dumps, page.data["texts"])
    assert label in page.texts or not (label and label.isprintable())


def test_a_saved_page_is_the_display_and_refers_to_nothing_else(tmp_path):
    trace = traced(lambda: mark("é"))
    trace.save(tmp_path / "trace.html")
    page = (tmp_path / "trace.html").read_text("utf-8")
    assert page == trace_page(trace)
    assert trace._repr_html_() in page
    assert "://" not in page


def test_only_the_nearby_lines_of_a_long_file_are_included():
    [file] = Page(trace_html(traced(lambda: mark("here")))).data["files"]
    assert 'mark("here")' in "".join(text for _, text in file["lines"])
    assert len(file["lines"]) == 17


def test_an_empty_or_incomplete_trace_says_so():
    with pyloop.trace() as empty:
        pass
    assert "empty" in Page(trace_html(empty)).text
    page = Page(trace_html(traced(lambda: [next_tick(int) for _ in range(20)], limit=10)))
    assert "limit of 10 entries" in page.text
    assert "limit of 10 entries" in page.data["warning"]


def test_a_trace_displays_while_it_is_on_and_with_no_callbacks():
    with pyloop.trace() as trace:
        mark("outside")
        assert "outside" in Page(trace_html(trace)).data["texts"]
        pyloop.run_script(lambda: next_tick(trace_html, trace))
    assert "2 callbacks" in Page(trace_html(trace)).text


def test_a_hundred_thousand_events_make_a_small_page():
    def link(left=100_000):
        if left:
            set_immediate(link, left - 1)

    with pyloop.trace() as trace:
        pyloop.run_script(link)
    html = trace_html(trace)
    assert len(html) < 1_000_000
    assert Page(html).data["steps"]["kind"].count(0) == 100_001


@pytest.mark.parametrize("ms", [0, 9.9, 10.1, 49.9, 50.1, 199, 201, 3e6])
def test_the_plot_puts_p99_in_the_band_of_the_verdict(ms):
    delays = snapshot_of([0] * 900 + [int(ms * 1e6)] * 100)
    page = Page(histogram_html(delays))
    _, *bands, _, dot = page.pictures[0].iter(f"{SVG}rect")
    band = dict(zip(("healthy", "acceptable", "bad", "critical"), bands, strict=True))
    top, height = (float(band[delays.verdict()].get(name)) for name in ("y", "height"))
    assert top - 0.1 <= float(dot.get("y")) + 4 <= top + height + 0.1
    assert f"is {delays.verdict()}" in page.text
    assert set(band) < set(page.captions)


def test_a_histogram_with_no_sample_or_one():
    assert "no samples" in Page(pyloop.monitor_event_loop_delay()._repr_html_()).text
    assert "in 1 sample " in Page(snapshot_of([5])._repr_html_()).text


def test_a_stall_report_shows_the_source_line():
    async def main():
        asyncio.current_task().set_name(MARKUP)
        time.sleep(0.3)  # <i>blocks</i>

    with pyloop.watch(20, on_stall=id) as watch:
        assert "No stall of 20 ms" in Page(stalls_html(watch)).text
        pyloop.run(main())
    page = Page(watch._repr_html_())
    assert {"time.sleep(0.3)  # <i>blocks</i>", MARKUP} < set(page.texts)
    assert "i" not in page.tags


def test_an_exploration_marks_only_the_racing_pairs():
    def script():
        mark("first")
        set_timeout(mark, 0, MARKUP)
        set_immediate(mark, "immediate")

    found = explore(script)
    page = Page(found._repr_html_())
    assert f"Racing: {MARKUP} ↔ immediate" in page.text
    assert page.captions == [
        *("order 1", "first", MARKUP, "immediate"),
        *("order 2", "first", "immediate", MARKUP),
    ]
    bold = {t.text for t in page.pictures[0].iter(f"{SVG}text") if "bold" in t.get("class")}
    assert bold == {MARKUP, "immediate"}
    assert set(found.tokens.values()) < set(page.texts)


def test_long_and_many_orders_are_cut_where_they_agree():
    start = tuple(map(str, range(500)))
    tokens = {(*start, *end): "token" for end in itertools.permutations("abcd")}
    page = Page(exploration_html(Exploration(tokens, 99, ("a reason",))))
    assert "incomplete : a reason" in page.text
    assert "18 other orders not shown" in page.text
    assert page.captions.count("d") == 6


def test_marks_that_only_some_orders_have_are_named():
    found = Exploration({("a", "won"): "1", ("a", "lost"): "2"}, 2, ())
    assert "Only in some orders: lost , won " in Page(exploration_html(found)).text


def test_an_exploration_with_no_marks():
    assert "No pair was seen to race" in Page(exploration_html(explore(int))).text
