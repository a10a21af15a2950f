"""Who owns a file descriptor, pipes, and add_reader()."""

import asyncio
import io
import os
import resource
import tempfile
import time

from _support import (
    Recorder,
    deaf_udp_socket,
    fill,
    raises,
    run,
    same,
    tcp_pair,
    turns,
    udp_socket,
    until,
)


def is_open(fd):
    try:
        os.fstat(fd)
    except OSError:
        return False
    return True


class WatchedFile(io.FileIO):
    """A file that notices when its descriptor was closed behind its back."""

    robbed = False

    def close(self):
        if not self.closed and not is_open(self.fileno()):
            self.robbed = True
        super().close()


def case_fd_read_pipe_is_closed_once(new_loop):
    """A read-pipe transport closes its descriptor through the file object only."""

    async def main(loop):
        reading, writing = os.pipe()
        pipe = WatchedFile(reading, "r")
        _, protocol = await loop.connect_read_pipe(Recorder, pipe)
        await protocol.close()
        await until(lambda: pipe.closed, "the pipe to be closed")
        os.close(writing)
        assert not pipe.robbed, "the descriptor was closed twice"

    run(new_loop, main)


def case_fd_write_pipe_is_closed_once(new_loop):
    """A write-pipe transport closes its descriptor through the file object only."""

    async def main(loop):
        reading, writing = os.pipe()
        pipe = WatchedFile(writing, "w")
        _, protocol = await loop.connect_write_pipe(Recorder, pipe)
        await protocol.close()
        await until(lambda: pipe.closed, "the pipe to be closed")
        os.close(reading)
        assert not pipe.robbed, "the descriptor was closed twice"

    run(new_loop, main)


def case_fd_two_transports_write_to_one_pipe(new_loop):
    """One pipe, such as standard output, can be given to connect_write_pipe() twice."""

    async def main(loop):
        reading, writing = os.pipe()
        pipe = os.fdopen(writing, "wb", 0)
        first, _ = await loop.connect_write_pipe(Recorder, pipe)
        second, _ = await loop.connect_write_pipe(Recorder, pipe)
        first.write(b"a")
        second.write(b"b")
        await asyncio.sleep(0.02)
        same(os.read(reading, 2), b"ab")
        first.close()
        second.close()

    run(new_loop, main)


def case_fd_regular_file_is_refused(new_loop):
    """Offering a regular file as a pipe raises ValueError."""

    async def main(loop):
        with tempfile.TemporaryFile() as file, raises(ValueError):
            await loop.connect_read_pipe(Recorder, file)
            await asyncio.sleep(0.02)

    run(new_loop, main)


def case_fd_watching_keeps_blocking_mode(new_loop):
    """add_reader() and add_writer() leave a descriptor's blocking mode alone."""

    async def main(loop):
        reading, writing = os.pipe()
        loop.add_reader(reading, int)
        loop.add_writer(writing, int)
        await asyncio.sleep(0)
        same((os.get_blocking(reading), os.get_blocking(writing)), (True, True))

    run(new_loop, main)


def case_fd_any_object_with_fileno_can_be_watched(new_loop):
    """An object with fileno() and its descriptor number name the same reader."""

    async def main(loop):
        reading, writing = os.pipe()

        class Source:
            def fileno(self):
                return reading

        seen = []
        loop.add_reader(Source(), lambda: seen.append(os.read(reading, 1)))
        os.write(writing, b"x")
        await until(lambda: seen, "the reader")
        loop.remove_reader(reading)
        os.write(writing, b"y")
        await asyncio.sleep(0.02)
        same(seen, [b"x"])

    run(new_loop, main)


def case_fd_removal_says_whether_it_was_watched(new_loop):
    """remove_reader() and remove_writer() return True only if there was something to remove."""

    async def main(loop):
        reading, writing = os.pipe()
        loop.add_reader(reading, int)
        loop.add_writer(writing, int)
        same((loop.remove_reader(reading), loop.remove_reader(reading)), (True, False))
        same((loop.remove_writer(writing), loop.remove_writer(writing)), (True, False))

    run(new_loop, main)


def case_fd_reader_outlives_a_socket_error(new_loop):
    """A pending socket error wakes the reader, which stays registered afterwards."""

    async def main(loop):
        seen = []

        def readable():
            try:
                seen.append(sock.recv(16))
            except ConnectionRefusedError:
                seen.append("refused")

        with udp_socket() as sock, deaf_udp_socket() as peer:
            sock.connect(peer.getsockname())
            loop.add_reader(sock.fileno(), readable)
            sock.send(b"x")
            await until(lambda: seen, "the error")
            peer.sendto(b"back", sock.getsockname())
            await until(lambda: len(seen) == 2, "data after the error")
            loop.remove_reader(sock.fileno())
        same(seen, ["refused", b"back"])

    run(new_loop, main)


def case_fd_number_is_reused_after_remove_reader(new_loop):
    """A descriptor number can be unwatched, reused and watched again within one callback."""

    async def main(loop):
        seen = []
        fd, _ = os.pipe()
        loop.add_reader(fd, seen.append, "old")
        await asyncio.sleep(0.005)
        loop.remove_reader(fd)
        reading, writing = os.pipe()
        os.dup2(reading, fd)
        loop.add_reader(fd, lambda: seen.append(os.read(fd, 3)))
        os.write(writing, b"new")
        await until(lambda: seen, "the new reader")
        same(seen, [b"new"])

    run(new_loop, main)


def case_fd_removed_duplicate_does_not_spin(new_loop):
    """Unwatching and closing a duplicate of a live socket leaves the loop idle."""

    async def main(loop):
        near, far = tcp_pair()
        with near, far:
            with near.dup() as duplicate:
                loop.add_writer(duplicate.fileno(), int)
                await asyncio.sleep(0.005)
                loop.remove_writer(duplicate.fileno())
            start = time.process_time()
            await asyncio.sleep(0.3)
            assert time.process_time() - start < 0.1, "the idle loop burned CPU"

    run(new_loop, main)


def case_fd_closed_while_watched_is_survived(new_loop):
    """Closing a descriptor straight after add_reader() does not bring the process down."""

    async def main(loop):
        loop.set_exception_handler(lambda *_: None)
        reading, _ = os.pipe()
        loop.add_reader(reading, int)
        os.close(reading)
        await asyncio.sleep(0.02)
        loop.remove_reader(reading)

    run(new_loop, main)


def case_fd_loop_leaves_other_descriptors_inheritable(new_loop):
    """Creating and running a loop does not mark other descriptors close-on-exec."""
    reading, _ = os.pipe()
    os.set_inheritable(reading, True)
    run(new_loop, lambda loop: asyncio.sleep(0))
    same([os.get_inheritable(fd) for fd in (0, 1, 2, reading)], [True] * 4)


def case_fd_loop_works_with_stdin_closed(new_loop):
    """A loop can be created, run and closed in a process that has closed descriptor 0."""
    os.close(0)
    same(run(new_loop, lambda loop: asyncio.sleep(0.001, "done")), "done")


def case_fd_reader_is_replaced_and_level_triggered(new_loop):
    """A second add_reader() replaces the first, and fires each turn while data is unread."""

    async def main(loop):
        seen = []
        near, far = tcp_pair()
        with near, far:
            far.send(b"x")
            loop.add_reader(near, seen.append, "old")
            loop.add_reader(near, seen.append, "new")
            loop.add_writer(near, int)
            loop.remove_writer(near)
            await turns(6)
            loop.remove_reader(near)
            assert len(seen) >= 4 and set(seen) == {"new"}, seen

    run(new_loop, main)


def case_fd_bad_descriptors_are_refused(new_loop):
    """Negative, closed and regular-file descriptors raise, and leave nothing registered."""

    async def main(loop):
        with tempfile.TemporaryFile() as file:
            for wrong, kind in ((-1, ValueError), ("x", ValueError), (999, OSError)):
                with raises(kind):
                    loop.add_reader(wrong, int)
            with raises(PermissionError):
                loop.add_reader(file, int)
            same((loop.remove_reader(file), loop.remove_reader(999)), (False, False))

    run(new_loop, main)


def case_fd_closed_socket_object_can_be_unwatched(new_loop):
    """remove_reader() finds a socket object that was closed after add_reader()."""

    async def main(loop):
        with udp_socket() as sock:
            loop.add_reader(sock, int)
        same(loop.remove_reader(sock), True)

    run(new_loop, main)


def case_fd_many_ready_at_once(new_loop):
    """More descriptors than one poll returns are all served."""
    limit = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (min(limit, 4096), limit))

    async def main(loop):
        seen = set()
        for fd in [os.eventfd(1) for _ in range(2500)]:
            loop.add_reader(fd, seen.add, fd)
        await until(lambda: len(seen) == 2500, "every reader")

    run(new_loop, main)


def case_fd_hang_up_wakes_both_directions(new_loop):
    """A reader wakes when the pipe's writer leaves; a blocked write pipe, when its reader does."""

    async def main(loop):
        (reading, writing), woken = os.pipe(), asyncio.Event()
        loop.add_reader(reading, woken.set)
        os.close(writing)
        await woken.wait()
        loop.remove_reader(reading)
        reading, writing = os.pipe()
        transport, protocol = await loop.connect_write_pipe(Recorder, io.FileIO(writing, "w"))
        fill(transport)
        os.close(reading)
        await protocol.closed()
        same(type(protocol.lost[0]), BrokenPipeError)

    run(new_loop, main)


def case_fd_terminal(new_loop):
    """Both ends of a pseudo-terminal work as pipes."""

    async def main(loop):
        master, slave = os.openpty()
        _, reader = await loop.connect_read_pipe(Recorder, io.FileIO(master, "r"))
        transport, writer = await loop.connect_write_pipe(Recorder, io.FileIO(slave, "w"))
        transport.write(b"hi\n")
        await until(lambda: reader.data == b"hi\r\n", "the line")
        await writer.close()
        await reader.closed()

    run(new_loop, main)
