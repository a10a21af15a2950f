"""What a process holds, and whether its writes are being held."""

import asyncio
import ctypes
import gc
import os
import re
import socket
import sys
from pathlib import Path

LIBC = ctypes.CDLL(None)
IMMORTAL = 1 << 29
MAPPED, IN_USE = 4, 7  # hblkhd and uordblks
# Sanitizers keep freed memory, and older C libraries do not describe theirs.
CAN_MEASURE = hasattr(LIBC, "mallinfo2") and not hasattr(LIBC, "__sanitizer_set_report_path")


class _MallocInfo(ctypes.Structure):
    _fields_ = [("counts", ctypes.c_size_t * 10)]


def status_kib(field):
    return int(re.search(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text())[1])


def used_kib():
    """Resident memory, less what malloc() has been given back and keeps for later."""
    gc.collect()
    LIBC.malloc_trim(0)
    return status_kib("VmRSS")


def allocated_kib():
    """What malloc() has handed out, which shows a small leak in C better than resident memory."""
    describe = LIBC.mallinfo2
    describe.restype = _MallocInfo
    counts = describe().counts
    return (counts[MAPPED] + counts[IN_USE]) // 1024


def descriptors():
    return len(os.listdir("/proc/self/fd"))


def holdings():
    memory = used_kib()
    objects = gc.get_objects()
    counts = map(sys.getrefcount, [*objects, None, True, False, (), b"", "", *range(-5, 257)])
    return {
        "memory_kib": memory,
        "malloc_kib": allocated_kib(),
        "descriptors": descriptors(),
        "objects": len(objects),
        "references": sum(count for count in counts if count < IMMORTAL),
        "blocks": sys.getallocatedblocks(),
    }


class HoldProbe:
    """Writes a byte to a socket pair, and counts the times that it had not arrived at once."""

    def __init__(self):
        self.held = self._unread = 0

    async def __aenter__(self):
        near, self._peer = socket.socketpair()
        self._peer.setblocking(False)
        loop = asyncio.get_running_loop()
        self._transport, _ = await loop.create_connection(asyncio.Protocol, sock=near)
        return self

    async def __aexit__(self, *error):
        self._transport.close()
        await asyncio.sleep(0)
        self._collect()
        self._peer.close()
        assert self._unread == 0, "a held write never arrived"

    def _collect(self):
        try:
            self._unread -= len(self._peer.recv(65536))
        except BlockingIOError:
            return

    def is_holding(self):
        self._transport.write(b".")
        self._unread += 1
        self._collect()
        self.held += self._unread > 0
        return self._unread > 0
