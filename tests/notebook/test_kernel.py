"""run(), run_script() and explore() in the cells of a real kernel."""

import asyncio

import pytest
from support import python

import pyloop

# The kernel runs a cell that awaits in a task of its own, under another SIGINT handler.
either_cell = pytest.mark.parametrize(
    "start", ["", "await asyncio.sleep(0)\n"], ids=["plain", "awaiting"]
)

RUNS = """
async def main():
    async with asyncio.timeout(60), asyncio.TaskGroup() as group:
        group.create_task(asyncio.to_thread(print, "thread"))
    return type(asyncio.get_running_loop()).__name__

def script():
    pyloop.set_immediate(print, "immediate")
    pyloop.next_tick(print, "tick")

def race():
    pyloop.set_timeout(pyloop.mark, 0, "a")
    pyloop.set_immediate(pyloop.mark, "b")

print(pyloop.run(main()))
pyloop.run_script(script)
print(len(pyloop.testing.explore(race).orders))
"""


@either_cell
def test_each_kind_of_run_works_and_prints_in_its_cell(kernel, start):
    reply = kernel.run(start + RUNS)
    assert (reply.stdout.split(), reply.stderr) == (
        ["thread", "Loop", "tick", "immediate", "2"],
        "",
    )


@either_cell
def test_a_run_leaves_the_kernel_as_it_was_even_if_it_fails(kernel, start):
    kernel.run(f"""{start}
import sys

def state():
    wakeup_fd = signal.set_wakeup_fd(-1)
    signal.set_wakeup_fd(wakeup_fd)
    return (
        asyncio.get_running_loop(), asyncio.get_event_loop(), asyncio.current_task(),
        signal.getsignal(signal.SIGINT), sys.get_asyncgen_hooks(), wakeup_fd,
    )

async def main():
    asyncio.get_running_loop().add_signal_handler(signal.SIGUSR2, print)
    assert len(asyncio.all_tasks()) == 1
    raise LookupError

asyncio.get_running_loop().add_signal_handler(signal.SIGUSR1, print)
before = state()
try:
    pyloop.run(main())
except LookupError:
    after = state()
assert after == before, (after, before)
del after
{start}""")
    kernel.run("await asyncio.sleep(0.001)")


def test_a_run_works_in_the_kernels_other_tasks_and_callbacks(kernel):
    reply = kernel.run("""
async def task():
    return pyloop.run(asyncio.sleep(0, "task"))

called = asyncio.Future()
asyncio.get_running_loop().call_soon(lambda: called.set_result(pyloop.run_script(str, "callback")))
print(*await asyncio.gather(task(), called))
""")
    assert reply.stdout == "task callback\n"


def test_a_run_works_in_a_subshell(kernel):
    pytest.importorskip("ipykernel", minversion="7")
    control = kernel.client.control_channel
    control.send(kernel.client.session.msg("create_subshell_request", {}))
    subshell = control.get_msg(timeout=60)["content"]["subshell_id"]
    assert "Loop" in kernel.run(RUNS, subshell=subshell).stdout


def test_a_run_inside_a_run_is_refused_in_a_cell_too(kernel):
    reply = kernel.run("pyloop.run_script(pyloop.run_script, print)", error="RuntimeError")
    assert "cannot be called from a running event loop" in reply.traceback


@pytest.mark.parametrize("run", [asyncio.run, pyloop.run])
def test_outside_a_notebook_a_nested_run_is_refused(run):
    async def main():
        inner = asyncio.sleep(0)
        with pytest.raises(RuntimeError, match=r"pyloop.run\(\) cannot be called from a running"):
            pyloop.run(inner)
        inner.close()

    run(main())


def test_a_shell_without_a_kernel_does_not_allow_nesting(jupyter_environment):
    program = """
        import asyncio, IPython, pyloop
        IPython.InteractiveShell.instance()
        async def main():
            pyloop.run_script(print)
        asyncio.run(main())
    """
    assert "from a running event loop" in python(program, env=jupyter_environment, status=1).stderr


# Python ignores a KeyboardInterrupt that lands in a finalizer, so old garbage is collected first.
ENDLESS = """
gc.collect()
log = []

def chain(schedule):
    schedule(chain, schedule)

async def sleeper(schedule):
    if schedule:
        schedule(chain, schedule)
    try:
        pyloop.next_tick(lambda: print("started", flush=True))
        await asyncio.sleep(3600)
    finally:
        log.append("cancelled")

def script(schedule):
    global task
    task = asyncio.ensure_future(sleeper(schedule))
"""


@either_cell
@pytest.mark.parametrize(
    "run",
    [
        "pyloop.run(sleeper(None))",
        "pyloop.run(sleeper(pyloop.next_tick))",
        "pyloop.run(sleeper(pyloop.queue_microtask), virtual_time=True)",
        "pyloop.run_script(script, None)",
        "pyloop.run_script(script, pyloop.next_tick)",
    ],
)
def test_interrupt_ends_a_run_and_cancels_what_is_left(kernel, start, run):
    kernel.run(start + ENDLESS + run, interrupt_at="started", error="KeyboardInterrupt")
    assert kernel.value("log") == ["cancelled"]
    assert kernel.value("pyloop.run(asyncio.sleep(0, 1)) + await asyncio.sleep(0, 1)") == 2


@pytest.mark.parametrize("options", ["", "--explore"])
def test_interrupt_ends_the_magic(kernel, options):
    cell = f"""%%pyloop {options}
import sys
gc.collect()
def chain():
    pyloop.next_tick(chain)
chain()
sys.stdout.write("started")
sys.stdout.flush()
"""
    kernel.run(cell, interrupt_at="started", error="KeyboardInterrupt")
    assert kernel.value("type(print).__name__") == "builtin_function_or_method"
