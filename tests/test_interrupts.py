"""One Ctrl-C ends a run, whatever the loop is doing."""

import pytest
from support import python

WORK = {
    "idle": "pyloop.set_timeout(int, 60_000)",
    "ticks": "def again(): pyloop.next_tick(again)\n    again()",
    "microtasks": "def again(): pyloop.queue_microtask(again); sum(range(100))\n    again()",
    "immediates": "def again(): pyloop.set_immediate(again)\n    again()",
    "ticks without Python frames": (
        "again = functools.partial(int); again.__setstate__((pyloop.next_tick, (again,), {}, None))"
        "\n    again()"
    ),
}
RUNS = {"run": "pyloop.run(main())", "run_script": "pyloop.run_script(start)"}

PROGRAM = """
import asyncio, functools, os, signal, pyloop

def start():
    signal.setitimer(signal.ITIMER_REAL, 0.05)
    {work}

async def main():
    start()
    try:
        await asyncio.sleep(60)
    finally:
        print("cleaned up")

signal.signal(signal.SIGINT, signal.default_int_handler)
signal.signal(signal.SIGALRM, lambda *_: os.kill(os.getpid(), signal.SIGINT))
try:
    {run}
except KeyboardInterrupt:
    print("interrupted")
"""


@pytest.mark.parametrize("run", RUNS)
@pytest.mark.parametrize("work", WORK)
def test_ctrl_c(work, run):
    done = python(PROGRAM.format(work=WORK[work], run=RUNS[run]), timeout=30)
    assert done.stdout == ("cleaned up\n" if run == "run" else "") + "interrupted\n"
