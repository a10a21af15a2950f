"""A real Jupyter kernel, on this interpreter and this copy of pyloop."""

import json
import os
import sys
from dataclasses import dataclass, field

import pytest
from support import ROOT


@pytest.fixture(scope="session")
def jupyter_environment(tmp_path_factory):
    """Variables under which Jupyter starts this interpreter and leaves the user's files alone."""
    pytest.importorskip("ipykernel")
    home = tmp_path_factory.mktemp("jupyter")
    spec = home / "data/kernels/python3/kernel.json"
    spec.parent.mkdir(parents=True)
    argv = [sys.executable, "-m", "ipykernel_launcher", "-f", "{connection_file}"]
    spec.write_text(json.dumps({"argv": argv, "display_name": "Python 3", "language": "python"}))
    return {
        "JUPYTER_PATH": str(home / "data"),
        "JUPYTER_DATA_DIR": str(home / "data"),
        "JUPYTER_CONFIG_DIR": str(home / "config"),
        "JUPYTER_RUNTIME_DIR": str(home / "runtime"),
        "IPYTHONDIR": str(home / "ipython"),
        "PYTHONPATH": os.pathsep.join(filter(None, [str(ROOT), os.environ.get("PYTHONPATH")])),
    }


@pytest.fixture(scope="session")
def new_kernel_config(tmp_path_factory):
    """Makes settings for a kernel on Unix sockets.

    Jupyter picks TCP ports well before the kernel binds them, so another test could take one.
    """
    config = pytest.importorskip("traitlets.config")
    return lambda: config.Config(
        KernelManager={"transport": "ipc", "ip": str(tmp_path_factory.mktemp("ipc") / "k")}
    )


@dataclass
class Reply:
    stdout: str = ""
    stderr: str = ""
    error: str | None = None
    traceback: str = ""
    shown: list = field(default_factory=list)


class Kernel:
    def __init__(self, manager, client):
        self.manager, self.client = manager, client

    def run(self, code, *, error=None, interrupt_at=None, subshell=None):
        """Run a cell and collect its own output. `interrupt_at` is text to wait for on stdout."""
        request = self.client.session.msg("execute_request", {"code": code, "silent": False})
        request["content"]["stop_on_error"] = False
        request["header"]["subshell_id"] = subshell
        self.client.shell_channel.send(request)
        reply = Reply()
        while True:
            message = self.client.get_iopub_msg(timeout=60)
            kind, content = message["msg_type"], message["content"]
            if message["parent_header"].get("msg_id") != request["header"]["msg_id"]:
                continue
            if kind == "stream":
                setattr(reply, content["name"], getattr(reply, content["name"]) + content["text"])
            elif kind in ("execute_result", "display_data"):
                reply.shown.append(content["data"])
            elif kind == "error":
                reply.error, reply.traceback = content["ename"], "\n".join(content["traceback"])
            elif content.get("execution_state") == "idle":
                break
            if interrupt_at is not None and interrupt_at in reply.stdout:
                self.manager.interrupt_kernel()
                interrupt_at = None
        assert reply.error == error, reply.traceback
        return reply

    def value(self, expression):
        return eval(self.run(f"print(repr({expression}))").stdout)


@pytest.fixture(scope="module")
def kernel(jupyter_environment, new_kernel_config):
    from jupyter_client.manager import KernelManager

    with pytest.MonkeyPatch.context() as patch:
        for name, value in jupyter_environment.items():
            patch.setenv(name, value)
        manager = KernelManager(kernel_name="python3", config=new_kernel_config())
        manager.start_kernel()
    client = manager.client()
    try:
        client.start_channels()
        client.wait_for_ready(timeout=60)
        kernel = Kernel(manager, client)
        kernel.run("import asyncio, gc, signal, time, pyloop\n%load_ext pyloop\n%colors nocolor")
        yield kernel
    finally:
        client.stop_channels()
        manager.shutdown_kernel(now=True)
