"""Importing pyloop, and plugging it into asyncio."""

import subprocess

from support import python

import pyloop


def test_import_is_silent_and_changes_nothing():
    code = """
        import asyncio, os, signal, sys, warnings
        warnings.simplefilter("error")
        def snapshot():
            modules = [m for name, m in sys.modules.items() if name.startswith("asyncio")]
            spaces = modules + [v for m in modules for v in vars(m).values() if isinstance(v, type)]
            return [dict(vars(s)) for s in spaces], os.listdir("/proc/self/task"), signal.getsignal(2)
        before, loaded = snapshot(), set(sys.modules)
        import pyloop
        assert snapshot() == before
        new = {name.partition(".")[0] for name in set(sys.modules) - loaded}
        print(new - sys.stdlib_module_names)
    """  # noqa: E501
    assert python(code).stdout == "{'pyloop'}\n"


def test_install_makes_asyncio_use_pyloop():
    code = """
        import asyncio, pyloop
        async def main():
            return type(asyncio.get_running_loop()) is pyloop.Loop
        pyloop.install()
        print(asyncio.run(main()), isinstance(asyncio.get_event_loop_policy(), pyloop.EventLoopPolicy))
    """  # noqa: E501
    assert python(code).stdout == "True True\n"


def test_extension_exports_only_its_init_function():
    symbols = subprocess.check_output(
        ["nm", "-D", "--defined-only", pyloop._core.__file__], text=True
    )
    ours = [
        line.split()[-1] for line in symbols.splitlines() if not line.split()[-1].startswith("_")
    ]
    assert ours == ["PyInit__core"]
