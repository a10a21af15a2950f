"""The default hosts, for real, in a network namespace that has nothing but loopback."""

import fcntl
import socket
import struct
import subprocess
from pathlib import Path

import pytest

from faults.harness import in_new_process
from pyloop import dns, net

SET_INTERFACE_FLAGS, UP = 0x8914, 1


async def use_defaults(directory):
    files = {"hosts": "::1 localhost\n127.0.0.1 localhost\n", "nsswitch.conf": "hosts: files\n"}
    for name, text in files.items():
        Path(directory, name).write_text(text)
        subprocess.run(["mount", "--bind", Path(directory, name), f"/etc/{name}"], check=True)
    with socket.socket() as sock:
        fcntl.ioctl(sock, SET_INTERFACE_FLAGS, struct.pack("16sH22x", b"lo", UP))

    everywhere = net.create_server().listen()
    await everywhere.when("listening")
    address, port, family = everywhere.address()
    assert (address, family) == (("::", 6) if socket.has_dualstack_ipv6() else ("0.0.0.0", 4))
    with socket.socket() as sock, pytest.raises(OSError, match="in use"):
        sock.bind(("127.0.0.1", port))
    everywhere.close()

    found = await dns.lookup("localhost", all=True)
    assert sorted(found) == [("127.0.0.1", 4), ("::1", 6)]
    assert await dns.lookup("localhost") == found[0]
    assert await dns.lookup("localhost", family=4) == ("127.0.0.1", 4)
    assert await dns.lookup("localhost", family=6) == ("::1", 6)

    for host in ["127.0.0.1", "::1"] if family == 6 else ["127.0.0.1"]:
        server = net.create_server(lambda connection: connection.pipe(connection)).listen(0, host)
        await server.when("listening")
        client = net.connect(server.address().port).end("ping")
        assert [chunk async for chunk in client] == [b"ping"]
        assert client.remote.address == host
        server.close()
    with pytest.raises(ConnectionRefusedError):
        await net.connect(port).when("connect")


def test_listening_everywhere_and_connecting_to_localhost(tmp_path):
    in_new_process(use_defaults, str(tmp_path), namespaces="--mount --net")
