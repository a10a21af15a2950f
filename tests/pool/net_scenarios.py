"""The twin of net_scenarios.js. usage: net_scenarios.py DIRECTORY; prints each log as JSON."""

import errno
import json
import sys

import pyloop
from pyloop import net, next_tick, set_immediate, set_timeout

HOST = "127.0.0.1"
directory = sys.argv[1]
log = []
scenarios = []
scenario = scenarios.append


def note(label):
    log.append(label)
    next_tick(log.append, f"{label} tick")
    set_immediate(log.append, f"{label} immediate")


def watch(name, emitter):
    for event in ["listening", "connection", "connect", "drain", "end", "finish"]:
        emitter.on(event, lambda *_, event=event: note(f"{name} {event}"))
    emitter.on("error", lambda error: note(f"{name} error {errno.errorcode[error.errno]}"))
    emitter.on("close", lambda failed=False: note(f"{name} close{' failed' * failed}"))
    return emitter


def read(name, socket):
    socket.on("data", lambda data: note(f"{name} data {data.decode()}"))
    return socket


def paired(act, allow_half_open=False):
    def start():
        def on_connection(peer):
            set_timeout(
                lambda: act(watch("server", server), watch("client", *made), watch("peer", peer)), 5
            )

        made = []
        server = net.create_server(on_connection, allow_half_open=allow_half_open)
        server.listen(0, HOST, callback=lambda: made.append(net.connect(server.address()[1], HOST)))

    start.__name__ = act.__name__
    scenario(start)


@scenario
def listen_and_close():
    server = watch("server", net.create_server())
    server.listen(0, HOST, callback=server.close)
    note("main")


@scenario
def listen_on_path():
    server = watch("server", net.create_server())
    server.listen(f"{directory}/listen", callback=server.close)
    note("main")


@scenario
def port_in_use():
    def again():
        second = watch("second", net.create_server()).listen(first.address().port, HOST)
        second.on("error", lambda _: first.close())
        note("main")

    first = net.create_server().listen(0, HOST, callback=again)


@scenario
def refused():
    def connect():
        port = server.address().port
        server.close()
        watch("client", net.connect(port, HOST))
        note("main")

    server = net.create_server().listen(0, HOST, callback=connect)


@scenario
def missing_path():
    watch("client", net.connect(f"{directory}/missing"))
    note("main")


@scenario
def connect_and_destroy():
    def finish(peer):
        watch("peer", peer).destroy()
        made[0].destroy()
        server.close()

    def connect():
        made.append(watch("client", net.connect(server.address().port, HOST)))

    made = []
    server = watch("server", net.create_server())
    server.on("connection", lambda peer: set_immediate(finish, peer))
    server.listen(0, HOST, callback=connect)


@scenario
def greeting():
    def greet(peer):
        watch("peer", peer).end("hello")
        server.close()

    def connect():
        read("client", watch("client", net.connect(server.address()))).write("")

    server = watch("server", net.create_server())
    server.on("connection", greet)
    server.listen(f"{directory}/greeting", callback=connect)


@paired
def echo_and_end(server, client, peer):
    read("peer", peer).on("data", lambda data: peer.write(data, lambda _: note("peer written")))
    read("client", client).on("data", lambda _: client.end(None, lambda _: note("client ended")))
    client.write("hello", lambda _: note("client written"))
    server.close()
    note("main")


@paired
def end_from_a_timer(server, client, peer):
    client.end()
    server.close()
    note("main")


def half_open(server, client, peer):
    read("client", client).end()
    peer.on("end", lambda: set_immediate(peer.end, "late"))
    server.close()


paired(half_open, allow_half_open=True)


@paired
def destroy_with_error(server, client, peer):
    client.destroy(OSError(errno.EIO, ""))
    server.close()
    note("main")


@paired
def write_fails_at_once(server, client, peer):
    peer.destroy()
    client.write("answered by a reset")
    client.write("fails", lambda error: note(f"client written {errno.errorcode[error.errno]}"))
    server.close()
    note("main")


@paired
def reset_while_reading(server, client, peer):
    client.write("never read")
    peer.destroy()
    server.close()


@paired
def drain(server, client, peer):
    peer.remove_all_listeners()
    peer.resume()
    server.remove_all_listeners()
    server.close()
    has_room = client.write(bytes(16 << 20), lambda _: note("client written"))
    note(f"write {json.dumps(has_room)}")
    client.on("drain", client.destroy)


logs = {}
for start in scenarios:
    log = logs[start.__name__] = []
    pyloop.run_script(set_immediate, start)
print(json.dumps(logs))
