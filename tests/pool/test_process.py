"""The pool and its process: size, fork, exit and descriptors."""

import pytest
from support import python

QUIET = {"PYTHONWARNINGS": "ignore::DeprecationWarning"}  # for a fork with threads


@pytest.mark.parametrize("setting, size", [("2", 2), ("7", 7), ("0", 1), ("", 1), ("many", 1)])
def test_the_size_is_read_at_first_use(setting, size):
    code = """
        import os, sys, pyloop
        count = lambda: len(os.listdir("/proc/self/task"))
        os.environ["UV_THREADPOOL_SIZE"] = sys.argv[1]
        pyloop.thread_pool_stats()
        assert count() == 1
        pyloop.run_script(pyloop.queue_work, int)
        os.environ["UV_THREADPOOL_SIZE"] = "9"
        print(pyloop.thread_pool_stats().size, count() - 1)
    """
    assert python(code, setting).stdout == f"{size} {size}\n"


def test_exit_finishes_running_jobs_and_writes_and_drops_the_rest(tmp_path):
    code = """
        import atexit, sys, threading, time
        atexit.register(lambda: pyloop.run_script(pyloop.queue_work, print, "exit handler"))
        import pyloop
        began, exiting = threading.Event(), threading.Event()
        atexit.register(exiting.set)
        async def main():
            pyloop.queue_work(lambda: (began.set(), exiting.wait(), time.sleep(0.3), print("ran")))
            for _ in range(100):
                pyloop.queue_work(time.sleep, 100)
            pyloop.fs.write_file(sys.argv[1], "kept")
            began.wait()
        loop = pyloop.new_event_loop()
        loop.run_until_complete(main())
    """
    done = python(code, tmp_path / "file", env={"UV_THREADPOOL_SIZE": "1"})
    assert (done.stdout, done.stderr) == ("ran\nexit handler\n", "")
    assert (tmp_path / "file").read_text() == "kept"


def test_exit_while_a_daemon_thread_keeps_the_pool_busy():
    code = """
        import threading, pyloop
        busy = threading.Event()
        async def main():
            try:
                while True:
                    await pyloop.Promise.all([pyloop.queue_work(busy.set) for _ in range(50)])
            except (RuntimeError, OSError):
                pass
        threading.Thread(target=pyloop.run, args=[main()], daemon=True).start()
        busy.wait()
    """
    assert "Fatal" not in python(code).stderr


@pytest.mark.parametrize("in_child", ["pass", "use()", "fork(use)", "fork(int)"])
@pytest.mark.parametrize("closed", [(), (0, 1, 2)])
def test_a_forked_child_may_use_the_pool_or_not_and_exits_normally(in_child, closed):
    code = f"""
        import os, sys, pyloop
        loop = pyloop.new_event_loop()
        for fd in {closed}:
            os.close(fd)
        async def main():
            assert await pyloop.queue_work(os.getpid) == os.getpid()
        def use():
            loop.run_until_complete(main())
        def fork(body):
            if (pid := os.fork()) == 0:
                body()
                loop.close()
                sys.exit(7)
            assert os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]) == 7
        def child():
            {in_child}
        use()
        fork(child)
        use()
        loop.close()
    """
    assert python(code, env=QUIET).stderr == ""


def test_a_job_in_flight_fails_in_the_child_and_finishes_in_the_parent():
    code = """
        import errno, os, sys, threading, pyloop
        began, opened = threading.Event(), threading.Event()
        async def start():
            return [pyloop.queue_work(lambda: began.set() or opened.wait())]
        async def wait():
            try:
                return await job
            except OSError as error:
                assert pyloop.thread_pool_stats().busy == 0
                return errno.errorcode[error.errno], await pyloop.queue_work(abs, -1)
        loop = pyloop.new_event_loop()
        [job] = loop.run_until_complete(start())
        began.wait()
        if os.fork():
            assert os.wait()[1] == 0
            opened.set()
        print(loop.run_until_complete(wait()))
        loop.close()
    """
    assert python(code, env=QUIET).stdout == "('ECANCELED', 1)\nTrue\n"


def test_running_out_of_descriptors_is_an_error_that_passes():
    code = """
        import errno, os, resource, pyloop
        from pyloop import queue_work
        async def main():
            resource.setrlimit(resource.RLIMIT_NOFILE, (64, 64))
            hoard = []
            try:
                while True:
                    hoard.append(os.dup(1))
            except OSError:
                pass
            while True:
                try:
                    await queue_work(int)
                    return [os.close(fd) for fd in hoard]
                except OSError as error:
                    assert error.errno == errno.EMFILE
                    os.close(hoard.pop())
        print(len(pyloop.run(main())) > 0, len(pyloop.run(main())) > 0)
    """
    assert python(code).stdout == "True True\n"
