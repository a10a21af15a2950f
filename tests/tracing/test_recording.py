"""What a trace records."""

import asyncio
import copy
import functools
import gc
import inspect
import socket
import sys
import threading
import time
import weakref

import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import python

import pyloop
from pyloop import _core
from pyloop.tracing import Event, Mark, mark, trace


def here():
    return sys._getframe(1).f_lineno


def traced(function, **options):
    with trace(**options) as t:
        if inspect.iscoroutinefunction(function):
            pyloop.run(function())
        else:
            pyloop.run_script(function)
    return t


def one(t, **filters):
    (event,) = t.filter(**filters)
    return event


def test_each_queue_with_its_phase_line_and_cause():
    lines = {}

    def main():
        loop = asyncio.get_running_loop()
        lines["timeout"] = here(), pyloop.set_timeout(lambda: mark("timeout"), 2)
        lines["timer"] = here(), loop.call_later(0.002, lambda: mark("timer"))
        lines["immediate"] = here(), pyloop.set_immediate(lambda: mark("immediate"))
        lines["ready"] = here(), loop.call_soon(lambda: mark("ready"))
        lines["microtask"] = here(), pyloop.queue_microtask(lambda: mark("microtask"))
        lines["tick"] = here(), pyloop.next_tick(lambda: mark("tick"))

    t = traced(main)
    phases = {"timeout": "timers", "timer": "timers", "immediate": "check", "ready": "poll"}
    assert (t.events[0].name, t.events[0].queue, t.events[0].iteration) == ("main", "main", 0)
    for queue, (line, _) in lines.items():
        event = one(t, mark=queue)
        assert (event.queue, event.phase) == (queue, phases.get(queue, "main"))
        assert (event.filename, event.lineno, event.cause) == (__file__, line, 0)
        assert event.scheduled_ms <= event.began_ms <= event.ended_ms
        assert event.real_ms == pytest.approx(event.duration_ms)
        assert event.lag_ms > -1e-3
        assert t.jobs[event.job].event == event.id
    assert 0 <= one(t, mark="timeout").due_ms - t.events[0].began_ms - 2 <= t.events[0].duration_ms
    assert one(t, mark="ready").iteration == one(t, mark="immediate").iteration == 1


def test_task_steps_have_the_users_lines():
    lines = []

    async def helper():
        await asyncio.sleep(lines.append(here()) or 0.001)
        mark("slept")
        await asyncio.sleep(lines.append(here()) or 0)
        mark("yielded")

    async def worker():
        mark("started")
        await helper()

    async def main():
        await asyncio.create_task(lines.append(here()) or worker(), name="w")

    t = traced(main)
    steps = t.filter(task="w")
    assert [(step.name, step.marks) for step in steps] == [
        ("worker", (label,)) for label in ("started", "slept", "yielded")
    ]
    assert [(step.filename, step.lineno) for step in steps] == [(__file__, n) for n in lines]
    assert [step.source_lineno for step in steps[1:]] == lines[1:]
    assert t.events[steps[1].cause].queue == "timer"


def test_a_wake_up_is_blamed_on_the_line_that_woke():
    async def main():
        event = asyncio.Event()
        asyncio.get_running_loop().call_soon(lambda: (mark(str(here())), event.set()))
        await event.wait()
        mark("woken")

    t = traced(main)
    assert one(t, mark="woken").lineno == int(t.marks[0])


class Service:
    def method(self):
        pass

    def __call__(self):
        pass

    def __getattr__(self, name):
        raise AssertionError("tracing must not probe a callback")


def test_names():
    def nested():
        pass

    callbacks = {
        "nested": nested,
        "Service.method": functools.partial(functools.partial(Service().method)),
        "Service": Service(),
        "list.clear": [].clear,
        "monotonic": time.monotonic,
        "dict": dict,
    }

    def main():
        for callback in callbacks.values():
            pyloop.next_tick(callback)
        pyloop.next_tick(mark, "A")

    t = traced(main)
    assert [event.name for event in t.events[1:]] == [*callbacks, "mark('A')"]
    assert [job.name for job in t.jobs] == [*callbacks, "mark('A')"]


def test_jobs_that_never_ran():
    def main():
        pyloop.set_timeout(print, 50).cancel()
        pyloop.set_timeout(id, 1_000_000).unref()
        pyloop.set_timeout(dict, 1).refresh()

    t = traced(main)
    assert [(job.name, job.outcome) for job in t.jobs] == [
        ("print", "cancelled"),
        ("id", "dropped"),
        ("dict", "refreshed"),
        ("dict", "ran"),
    ]


def test_an_interval_keeps_its_line_and_follows_from_its_last_run():
    state = {"runs": 0}

    def tick():
        state["runs"] += 1
        if state["runs"] == 3:
            state["timer"].cancel()

    def main():
        state.update(line=here(), timer=pyloop.set_interval(tick, 1))

    runs = traced(main).filter(name="tick")
    assert [(run.lineno, run.cause) for run in runs] == [(state["line"], n) for n in (0, 1, 2)]


def test_a_watcher_is_one_job_with_many_events():
    left, right = socket.socketpair()

    def on_readable():
        if left.recv(1) == b"c":
            asyncio.get_running_loop().remove_reader(left)

    def main():
        right.send(b"abc")
        asyncio.get_running_loop().add_reader(left, on_readable)

    with left, right:
        t = traced(main)
    events = t.filter(name="on_readable")
    assert [(e.queue, e.phase, e.due_ms, e.job) for e in events] == [
        ("io", "poll", None, events[0].job)
    ] * 3
    assert t.jobs[events[0].job].left > events[-1].position


def test_waits_lie_between_callbacks():
    async def main():
        await asyncio.sleep(0.2)

    t = traced(main)
    assert t.waits
    spans = [r for r in t.timeline if hasattr(r, "began_ms")]
    times = [moment for span in spans for moment in (span.began_ms, span.ended_ms)]
    assert times == sorted(times)
    assert times[-1] >= 200


QUEUES = {"tick": "next_tick", "microtask": "queue_microtask", "immediate": "set_immediate"}
PROGRAMS = st.recursive(
    st.just([]),
    lambda inner: st.lists(st.tuples(st.sampled_from(list(QUEUES)), st.booleans(), inner)),
    max_leaves=12,
)


@given(PROGRAMS)
def test_queues_can_be_rebuilt_at_every_mark(program):
    model, snapshots = {queue: [] for queue in QUEUES}, []
    numbers = iter(range(10**6))

    def step(own_queue, children):
        if own_queue:
            model[own_queue].pop(0)
        for queue, cancel, inner in children:
            handle = getattr(pyloop, QUEUES[queue])(step, queue, inner)
            model[queue].append(next(numbers))
            if cancel and handle:
                handle.cancel()
                model[queue].pop()
        snapshots.append(copy.deepcopy(model))
        mark("now")

    t = traced(lambda: step(None, program))
    rebuilt = [t.queues_at(r.position) for r in t.timeline if isinstance(r, Mark)]
    assert [{q: [job.id for job in each[q]] for q in QUEUES} for each in rebuilt] == snapshots


def test_a_trace_that_starts_inside_a_callback_adopts_what_is_there():
    async def main():
        loop = asyncio.get_running_loop()
        loop.call_soon(mark, "earlier")
        pyloop.set_timeout(print, 1_000_000).unref()
        with trace() as t:
            mark("first")
            await asyncio.sleep(0)
            mark("last")
            assert t.events[-1].marks == ("last",)
            mark("more")
            assert t.events[-1].marks == ("last", "more")
        mark("after")
        await asyncio.sleep(0)
        return t

    t = pyloop.run(main())
    assert [e.marks for e in t.events] == [("first",), ("earlier",), ("last", "more")]
    assert t.jobs[t.events[1].job].scheduled_ms is None
    assert [job.name for job in t.queues_at(t.events[0].position)["timeout"]] == ["print"]


def test_traces_nest_overlap_and_span_runs():
    traces = {}

    def first():
        mark("a")
        pyloop.set_immediate(second)
        traces["inner"] = trace()

    def second():
        mark("b")
        traces["late"] = trace()
        pyloop.set_immediate(mark, "c")
        traces["inner"].stop()

    with trace() as outer:
        mark("before")
        pyloop.run_script(first)
        traces["late"].stop()
        pyloop.run_script(mark, "again")
    assert outer.marks == ["before", "a", "b", "c", "again"]
    assert (traces["inner"].marks, traces["late"].marks) == (["b"], ["c"])
    assert [event.loop for event in outer.events] == [0, 0, 0, 1]
    assert one(outer, mark="c").lineno == one(traces["late"], mark="c").lineno
    assert traces["inner"].jobs[-1].outcome == "waiting"


def test_what_happens_between_runs_of_one_loop_is_seen():
    loop = pyloop.new_event_loop()
    with trace() as t:
        loop.run_until_complete(asyncio.sleep(0))
        loop.call_later(5, print).cancel()
        line, _ = here(), loop.call_soon(mark, "A")
        loop.run_until_complete(asyncio.sleep(0))
        loop.close()
    assert (one(t, mark="A").lineno, one(t, mark="A").cause) == (line, None)
    assert [job.outcome for job in t.jobs if job.name == "print"] == ["cancelled"]


def test_other_threads():
    async def main():
        loop = asyncio.get_running_loop()

        def work():
            mark("worker")
            loop.call_soon_threadsafe(mark, str(here()))

        await asyncio.to_thread(work)
        await asyncio.to_thread(pyloop.run_script, mark, "another loop")

    t = traced(main)
    label, line = t.marks
    worker = next(record for record in t.timeline if isinstance(record, Mark))
    assert (label, worker.phase, worker.event) == ("worker", None, None)
    assert (one(t, mark=line).lineno, one(t, mark=line).cause) == (int(line), None)


def test_threads_keep_their_traces_apart_and_may_read_each_others():
    traces, barrier = {}, threading.Barrier(3)

    async def main(name):
        for _ in range(200):
            mark(name)
            await asyncio.sleep(0)

    def work(name):
        with trace() as traces[name]:
            barrier.wait()
            mark(name)
            pyloop.run(main(name))

    threads = [threading.Thread(target=work, args=[name]) for name in "ab"]
    for thread in threads:
        thread.start()
    barrier.wait()
    for t in list(traces.values()) * 20:
        assert all(isinstance(event, Event) for event in t.events)
    for thread in threads:
        thread.join()
    for name, t in traces.items():
        assert t.marks == [name] * 201
        assert len(t.filter(mark=name)) == 200
        assert all(event.real_ms == pytest.approx(event.duration_ms) for event in t.events)


def test_nothing_of_the_program_is_kept_alive():
    references = []

    def watched(value):
        references.append(weakref.ref(value))
        return value

    async def work(payload):
        await asyncio.sleep(0)

    async def main():
        loop, captured = watched(asyncio.get_running_loop()), watched(set())
        loop.call_soon(watched(lambda argument: captured), watched(set()))
        loop.call_soon(watched(set()).clear)
        loop.call_later(9, functools.partial(print, watched(set())))
        await watched(asyncio.create_task(work(watched(set()))))

    with trace() as t:
        pyloop.run(main())
        assert t.filter(name="work")
        gc.collect()
        assert [reference() for reference in references] == [None] * 8


def test_the_limit_keeps_the_beginning_and_counts_the_rest():
    def main():
        for number in range(100):
            pyloop.next_tick(mark, str(number))

    size = len(traced(main)._recorder)
    assert traced(main, limit=size).dropped == 0
    t = traced(main, limit=150)
    assert t.dropped == size - 150
    assert t.marks == [str(number) for number in range(len(t.marks))] != []
    assert f"dropped {t.dropped} more" in str(t)
    assert "dropped" in repr(t)


def test_a_callback_that_raises_is_recorded():
    with trace() as t, pytest.raises(ZeroDivisionError):
        pyloop.run_script(pyloop.next_tick, divmod, 1, 0)
    assert t.events[-1].name == "divmod"


@pytest.mark.parametrize("delay", [float("inf"), float("nan"), 1e300])
def test_a_timer_beyond_the_clock_has_no_due_time(delay):
    t = traced(lambda: asyncio.get_running_loop().call_later(delay, print).cancel())
    assert t.jobs[0].due_ms is None


def test_bad_input():
    with pytest.raises(TypeError, match="needs a str"):
        mark(1)
    with pytest.raises(ValueError, match="at least 1"):
        trace(limit=0)
    with pytest.raises(TypeError):
        trace(limit=1.5)
    with pytest.raises(TypeError):
        _core.Recorder()
    with trace(limit=10**30) as t:
        mark("A")
    t.stop()
    assert t.marks == ["A"]
    with pytest.raises(RuntimeError, match="has ended"), t:
        pass


def test_finalizers_may_mark_schedule_and_stop_while_it_records():
    python("""
        import gc, pyloop
        class Litter:
            def __init__(self, n): self.cycle, self.n = self, n
            def __del__(self):
                if self.n % 50 == 0: traces.pop().stop(); traces.append(pyloop.trace())
                pyloop.mark("gone"); pyloop.next_tick(len, traces[0].marks)
        def step(n):
            Litter(n)
            if n: pyloop.set_immediate(step, n - 1)
            else: gc.collect()
        traces = [pyloop.trace(), pyloop.trace()]
        gc.set_threshold(1)
        pyloop.run_script(step, 300)
        assert traces[0].marks.count("gone") >= 300
        assert len(traces[0].filter(name="step")) == 301
    """)


def test_promises_and_pool_work_are_named_and_placed():
    @pyloop.async_function
    async def flow():
        await pyloop.queue_work(mark, str(here()))
        mark("resumed")

    t = traced(lambda: flow())
    resumed = one(t, mark="resumed")
    completion = t.events[resumed.cause]
    assert (resumed.name, resumed.queue, resumed.lineno) == ("flow", "microtask", int(t.marks[0]))
    assert (completion.queue, completion.lineno, completion.cause) == ("pool", resumed.lineno, 0)


def test_virtual_time_shows_as_such():
    async def main():
        await asyncio.sleep(3600)
        time.sleep(0.03)
        pyloop.testing.spend(2)
        mark("done")

    with trace() as t:
        pyloop.run(main(), virtual_time=True)
    timer, step = one(t, queue="timer"), one(t, mark="done")
    assert (timer.scheduled_ms, timer.due_ms, timer.began_ms) == (0, 3_600_000, 3_600_000)
    assert (t.waits[0].began_ms, t.waits[0].ended_ms) == (0, 3_600_000)
    assert step.duration_ms == 2000
    assert step.real_ms >= 30


def test_traces_do_not_leak():
    python("""
        import asyncio, functools, gc, sys, pyloop
        async def main():
            loop = asyncio.get_running_loop()
            for _ in range(20):
                loop.call_soon(functools.partial(pyloop.mark, "A" * 50))
                loop.call_later(9, [].clear).cancel()
                await asyncio.create_task(asyncio.sleep(0))
        def blocks(rounds):
            for _ in range(rounds):
                with pyloop.trace() as t, pyloop.trace(limit=30):
                    pyloop.run(main())
                assert t.events
            gc.collect()
            getattr(sys, "_clear_internal_caches", sys._clear_type_cache)()
            return sys.getallocatedblocks(), sys.getrefcount(main.__code__)
        before, after = blocks(30), blocks(100)
        assert after[0] - before[0] < 100 and after[1] == before[1], (before, after)
    """)


def test_a_trace_that_is_dropped_without_stop_gives_its_log_back():
    def count():
        gc.collect()
        return sys.getrefcount(pyloop._core.Recorder)

    before = count()
    pyloop.run_script(pyloop.trace)
    assert count() <= before


def test_the_pools_own_watcher_is_no_job():
    with pyloop.trace() as t:
        pyloop.run_script(lambda: pyloop.queue_work(int))
    assert [job.queue for job in t.jobs if job.queue in ("io", "pool")] == ["pool"]
