"""What `make demo` runs: Node's order of callbacks, then a real server's delay under load."""

import asyncio
import socket
import sys
import time

import uvicorn

import pyloop

CONNECTIONS = 8
REQUESTS_EACH = 2500


def show_order() -> None:
    def say(text: str) -> None:
        print(f"  {pyloop.current_phase():<7} {text}")

    def on_readable() -> None:
        asyncio.get_running_loop().remove_reader(ours)
        say("a socket is readable")
        pyloop.set_timeout(say, 0, "set_timeout(0), which loses to the immediate")
        pyloop.set_immediate(on_immediate)
        pyloop.queue_microtask(say, "queue_microtask, after every tick")
        pyloop.next_tick(say, "next_tick, straight after its callback")

    def on_immediate() -> None:
        say("set_immediate")
        pyloop.next_tick(say, "next_tick from the immediate")

    def main() -> None:
        loop = asyncio.get_running_loop()
        say("the script starts")
        loop.add_reader(ours, on_readable)
        theirs.send(b"!")
        loop.call_soon(say, "asyncio's call_soon")
        pyloop.next_tick(say, "next_tick, before the loop turns")
        say("the script ends")

    ours, theirs = socket.socketpair()
    print("Callbacks in the order they ran, each with its phase")
    with ours, theirs:
        pyloop.run_script(main)


async def app(scope, receive, send) -> None:
    headers = [(b"content-length", b"6")]
    await send({"type": "http.response.start", "status": 200, "headers": headers})
    await send({"type": "http.response.body", "body": b"hello\n"})


async def serve_under_load() -> None:
    server = uvicorn.Server(uvicorn.Config(app, port=0, lifespan="off", log_level="warning"))
    serving = asyncio.create_task(server.serve())
    while not server.started and not serving.done():
        await asyncio.sleep(0.01)
    port = server.servers[0].sockets[0].getsockname()[1]
    load = await asyncio.create_subprocess_exec(sys.executable, __file__, str(port))
    began, before = time.perf_counter(), pyloop.event_loop_utilization()
    with pyloop.monitor_event_loop_delay() as delay:
        status = await load.wait()
    seconds, usage = time.perf_counter() - began, pyloop.event_loop_utilization(before)
    server.should_exit = True
    await serving
    if status != 0:
        sys.exit("the process that sends the requests failed")
    served = server.server_state.total_requests
    print(f"\nuvicorn on pyloop answered {served:,} requests from another process", end=" ")
    print(f"in {seconds:.1f} s, {usage.utilization:.0%} busy\n")
    print(delay.report())


async def send_requests(port: int) -> None:
    reader, writer = await asyncio.open_connection("127.0.0.1", port)
    for _ in range(REQUESTS_EACH):
        writer.write(b"GET / HTTP/1.1\r\nHost: localhost\r\n\r\n")
        await reader.readuntil(b"hello\n")
    writer.close()
    await writer.wait_closed()


async def make_load(port: int) -> None:
    async with asyncio.timeout(60):
        await asyncio.gather(*(send_requests(port) for _ in range(CONNECTIONS)))


if __name__ == "__main__":
    if len(sys.argv) > 1:
        pyloop.run(make_load(int(sys.argv[1])))
    else:
        show_order()
        pyloop.run(serve_under_load())
