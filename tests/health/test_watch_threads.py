"""The watchdog's own threads: stuck loops, idleness, fork, exit and stopping from elsewhere."""

import asyncio
import gc
import threading
import time
import weakref
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from support import python

import pyloop

STUCK = """
    import asyncio, contextvars, ctypes, sys, time, pyloop
    request_id = contextvars.ContextVar("request_id")
    def holds_the_gil():
        ctypes.PyDLL(None).sleep(6)
    def waits():
        request_id.set("r-7")
        time.sleep(6)
    async def first_step():
        holds_the_gil()
    async def woken():
        await asyncio.sleep(0.01)
        holds_the_gil()
    class Holder(asyncio.Protocol):
        def data_received(self, data):
            holds_the_gil()
            self.done.set()
    async def protocol():
        Holder.done, (ours, theirs) = asyncio.Event(), __import__("socket").socketpair()
        await asyncio.get_running_loop().create_connection(Holder, sock=ours)
        theirs.send(b"x")
        await Holder.done.wait()
    def größe(_):
        holds_the_gil()
    def partial():
        pyloop.set_immediate(__import__("functools").partial(größe, 1))
    def builtin():
        pyloop.set_immediate(__import__("functools").partial(eval, "holds_the_gil()", globals()))
    main = globals()[sys.argv[1]]
    with pyloop.watch(context_vars=[request_id]):
        pyloop.run(main()) if main in (first_step, woken, protocol) else pyloop.run_script(main)
"""


def test_a_loop_that_does_not_come_back_is_reported_meanwhile():
    expected = {
        "holds_the_gil": "s in holds_the_gil() at <string>:4",
        "first_step": "s in a task running first_step()",
        "woken": "s in a task running woken()",
        "protocol": "s in Holder.data_received() at <string>:15",
        "partial": r"s in gr\u00f6\u00dfe() at <string>:23",
        "builtin": "s in eval(),",
        "waits": "request_id='r-7'\n  File \"<string>\", line 8, in waits",
    }
    with ThreadPoolExecutor(len(expected)) as pool:
        logs = pool.map(lambda name: python(STUCK, name).stderr, expected)
    for log, text in zip(logs, expected.values(), strict=True):
        meanwhile, _ = log.rsplit("Event loop blocked for", 1)
        assert text in meanwhile
        assert meanwhile.count("stuck for") == 1


def native_threads():
    return set(Path("/proc/self/task").iterdir())


def test_its_threads_sleep_while_the_loop_does_and_wake_for_the_next_stall():
    def switches():
        lines = [line for each in ours for line in (each / "status").read_text().splitlines()]
        return [line for line in lines if "ctxt_switches" in line]

    def stays_asleep():
        earlier = switches()
        time.sleep(0.1)  # twenty sampling periods
        return switches() == earlier

    async def main():
        await asyncio.to_thread(int)
        others = native_threads()
        with pyloop.watch(20, lambda stall: None) as watch:
            while len(native_threads() - others) < 2:
                await asyncio.sleep(0.001)
            ours.update(native_threads() - others)
            assert await asyncio.to_thread(lambda: any(stays_asleep() for _ in range(50)))
            time.sleep(0.1)
        return watch.stalls[-1]

    ours = set()
    assert pyloop.run(main()).stack[-1].line == "time.sleep(0.1)"


def test_nothing_is_left_after_stop_or_after_the_loop_closes():
    async def main(stops):
        watch = pyloop.watch()
        if stops:
            watch.stop()
        return weakref.ref(asyncio.get_running_loop())

    callbacks = list(gc.callbacks)
    for stops in (True, False):
        loop = pyloop.run(main(stops))
        for thread in threading.enumerate():
            if thread.name == "pyloop-watchdog":
                thread.join()
        gc.collect()
        assert (loop(), gc.callbacks) == (None, callbacks)


def test_another_thread_may_stop_it_in_mid_stall():
    async def main():
        for _ in range(20):
            watch = pyloop.watch(1, lambda stall: None)
            stopper = threading.Timer(0.003, watch.stop)
            stopper.start()
            while stopper.is_alive():
                time.sleep(0.002)
                await asyncio.sleep(0)
        count = watch.count
        time.sleep(0.01)
        await asyncio.sleep(0)
        assert watch.count == count

    pyloop.run(main())


def test_parent_and_child_both_go_on_watching_after_a_fork():
    program = """
        import asyncio, os, time, pyloop
        def in_child(): time.sleep(0.2)
        def in_parent(): time.sleep(0.2)
        async def start():
            return pyloop.watch(100, lambda stall: None)
        async def stall(function):
            await asyncio.sleep(0.01)
            function()
        with asyncio.Runner(loop_factory=pyloop.Loop) as runner, runner.run(start()) as watch:
            child = os.fork()
            runner.run(stall(in_parent if child else in_child))
        if child:
            assert os.waitpid(child, 0)[1] == 0
        print(watch.lines[0].longest.function)
    """
    assert python(program).stdout.split() == ["in_child", "in_parent"]


def test_the_interpreter_may_exit_while_a_daemon_threads_loop_is_sampled():
    program = """
        import threading, time, pyloop
        started = threading.Event()
        def main():
            pyloop.watch(1)
            started.set()
            while True:
                pass
        threading.Thread(target=pyloop.run_script, args=[main], daemon=True).start()
        started.wait()
        time.sleep(0.05)
    """
    assert python(program).stderr == ""
