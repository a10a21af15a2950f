"""The pytest plugin, in a pytest of its own."""

import re
import textwrap

import pytest
from support import python

pytest.importorskip("anyio")
pytest.importorskip("pytest_asyncio")

PRELUDE = """\
import asyncio, time, unittest, pyloop, pytest, pytest_asyncio

async def kind():
    loop = asyncio.get_running_loop()
    if not isinstance(loop, pyloop.Loop):
        return "stock"
    return "real" if type(loop) is pyloop.Loop else "virtual"
"""

EVERY_RUNNER = """
    @pytest.mark.asyncio
    async def test_pytest_asyncio(self):
        assert await kind() == WANTED

    @pytest.mark.anyio
    async def test_anyio(self):
        assert await kind() == WANTED

    def test_plain(self):
        assert asyncio.run(kind()) == WANTED

    class TestUnit(unittest.IsolatedAsyncioTestCase):
        async def test_unit(self):
            assert await kind() == WANTED
"""


@pytest.fixture
def run(tmp_path):
    def run(tests, *options, status=0):
        (tmp_path / "test_it.py").write_text(PRELUDE + textwrap.dedent(tests))
        (tmp_path / "pytest.ini").write_text(
            "[pytest]\nasyncio_default_fixture_loop_scope = function\nfilterwarnings = error"
        )
        plugins = ["anyio.pytest_plugin", "pytest_asyncio.plugin", "pytest_pyloop"]
        return python(
            "import pytest, sys; sys.exit(pytest.main())",
            *("-q", "-rfE", "--strict-markers", "-k", "not trio", *options, tmp_path),
            env={"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1", "PYTEST_PLUGINS": ",".join(plugins)},
            status=status,
        ).stdout

    return run


@pytest.mark.parametrize(
    ("options", "wanted"),
    [([], "stock"), (["--pyloop"], "real"), (["--pyloop-virtual-time"], "virtual")],
)
def test_options_choose_the_loop_of_every_runner(run, options, wanted):
    assert "4 passed" in run(
        "class TestAll:" + EVERY_RUNNER.replace("WANTED", repr(wanted)), *options
    )


def test_markers_reach_their_own_tests_only(run):
    markers = {
        "real": "@pytest.mark.pyloop",
        "stock": "",
        "virtual": "@pytest.mark.pyloop(virtual_time=True)",
    }
    classes = [
        f"{markers[wanted]}\nclass Test{number}:{EVERY_RUNNER.replace('WANTED', repr(wanted))}"
        for number, wanted in enumerate(["virtual", "stock", "real", "stock"])
    ]
    assert "16 passed" in run("\n".join(classes))


def test_shared_loops_and_fixtures(run):
    tests = """
        @pytest_asyncio.fixture(scope="module", loop_scope="module")
        async def shared():
            yield asyncio.get_running_loop()

        @pytest.mark.asyncio(loop_scope="module")
        @pytest.mark.parametrize("number", [1, 2])
        class TestShared:
            seen = set()

            async def test_stock(self, shared, number):
                assert (await kind(), shared) == ("stock", asyncio.get_running_loop())

            @pytest.mark.pyloop(virtual_time=True)
            async def test_virtual(self, shared, number):
                self.seen.add(shared)
                await asyncio.sleep(3600)
                assert self.seen == {asyncio.get_running_loop()}

            async def test_stock_again(self, shared, number):
                assert (await kind(), shared) == ("stock", asyncio.get_running_loop())

        @pytest.mark.parametrize("number", [1, 2])
        @pytest.mark.anyio
        async def test_traced_anyio(pyloop_trace, number):
            pyloop.set_immediate(pyloop.mark, "A")
            await asyncio.sleep(0.001)
            pyloop_trace.assert_order("A")

        @pytest.mark.asyncio
        async def test_traced(pyloop_trace):
            pyloop.mark("A")
            pyloop_trace.assert_phase("A", "poll")

        @pytest.mark.pyloop(virtual_time=True)
        def test_by_hand(pyloop_loop, pyloop_trace):
            global left
            left = pyloop_loop.create_task(asyncio.Event().wait())
            pyloop_loop.call_later(60, pyloop.mark, "A")
            pyloop_loop.call_later(1, pyloop.mark, "B").cancel()
            pyloop_loop.run_until_complete(asyncio.sleep(61))
            pyloop_trace.assert_never_ran("B")
            pyloop_trace.assert_phase("A", "timers")

        def test_cleaned_up():
            assert left.cancelled() and left.get_loop().is_closed()
    """
    assert "11 passed" in run(tests)


def test_failures_name_their_cause(run):
    tests = """
        @pytest.mark.anyio
        async def test_blocks():
            time.sleep(0.4)  # guilty

        @pytest.mark.asyncio
        @pytest.mark.pyloop(virtual_time=True)
        async def test_blocks_on_virtual_time():
            time.sleep(0.4)

        @pytest.mark.asyncio
        @pytest.mark.pyloop(max_block_ms=None)
        async def test_excused():
            time.sleep(0.2)

        @pytest.mark.asyncio
        @pytest.mark.pyloop(max_block_ms=30_000)
        async def test_waits():
            await asyncio.sleep(0.01)

        @pytest.mark.anyio
        @pytest.mark.parametrize(
            "anyio_backend", [("asyncio", {"loop_factory": asyncio.SelectorEventLoop})]
        )
        async def test_other_loop():
            pass

        @pytest.mark.asyncio
        async def test_two_loops(pyloop_loop):
            pass
    """
    output = run(tests, "--pyloop-max-block-ms=100", status=1)
    assert set(re.findall(r"^(?:FAILED|ERROR) \S*::(\w+)", output, re.M)) == {
        "test_blocks",
        "test_blocks_on_virtual_time",
        "test_other_loop",
        "test_two_loops",
    }
    assert "2 passed" in output
    assert output.count("\nthe loop was blocked for over 100 ms") == 2
    assert "time.sleep(0.4)  # guilty" in output
    assert "asked for pyloop on real time but ran on another loop" in output
    assert "an async test has a loop already" in output


def test_a_misspelt_marker_is_an_error(run):
    output = run("@pytest.mark.pyloop(virtual=True)\ndef test_it(): pass", status=2)
    assert "takes only the keywords virtual_time and max_block_ms" in output


def test_a_run_that_never_asks_imports_nothing(tmp_path):
    (tmp_path / "test_it.py").write_text(
        "import sys\ndef test_it(): assert 'pyloop' not in sys.modules"
    )
    env = {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1", "PYTEST_PLUGINS": "pytest_pyloop"}
    done = python("import pytest, sys; sys.exit(pytest.main())", tmp_path, env=env)
    assert "1 passed" in done.stdout


def test_a_marker_added_after_collection_counts(run, tmp_path):
    (tmp_path / "conftest.py").write_text(
        "def pytest_collection_modifyitems(items):\n for item in items: item.add_marker('pyloop')"
    )
    assert "4 passed" in run("class TestAll:" + EVERY_RUNNER.replace("WANTED", "'real'"))
