"""Every type stands up to being made hollow, subclassed, copied, remade and used after close()."""

import asyncio
import contextlib
import copy
import gc
import importlib
import inspect
import itertools
import pickle
import socket
import sys
import warnings

import pytest
from memory.isolated import isolated
from memory.operations import ignore
from support import tls_contexts

import pyloop
from pyloop import _core

PUBLIC = ["", ".fs", ".health", ".net", ".stream", ".testing", ".tracing", ".zlib"]
# These wait for ever, or would choose an address or a program of their own.
NOT_CALLED = {"get", "sample", "run_forever", "listen", "connect", "loopback_routes", "spawn"}
SPECIAL = {"__call__", "__enter__", "__exit__", "__await__", "__next__", "__getitem__", "__int__"}


def public_types():
    found = {each for each in vars(_core).values() if isinstance(each, type)}
    for name in PUBLIC:
        module = importlib.import_module(f"pyloop{name}")
        values = [getattr(module, each) for each in {*module.__all__, *dir(module)}]
        found |= {each for each in values if isinstance(each, type)}
    found |= {pyloop.EventLoopPolicy, pyloop.ThreadPoolStats}
    return sorted((each for each in found if each.__module__.startswith("pyloop")), key=repr)


def attempt(function, *args):
    """Any exception will do but SystemError, which stands for a fault in C."""
    try:
        result = function(*args)
    except SystemError:
        raise
    except (Exception, asyncio.CancelledError):
        return None
    if inspect.iscoroutine(result):
        result.close()
    return result


def argument_lists(values, longest):
    for count in range(longest + 1):
        yield from itertools.product(values, repeat=count)
    for count, value in itertools.product(range(longest + 1, 9), values):
        yield from [(value,) * count, (values[0], *(value,) * (count - 1))]


def is_native(thing, name):
    owner = next((each for each in type(thing).__mro__ if name in vars(each)), None)
    return owner is not None and vars(_core).get(owner.__name__) is owner


def use(thing, values):
    """Read every attribute and call every method: the native ones with all kinds of arguments."""
    for function in (repr, str, hash, bool, len, sys.getsizeof, gc.get_referents):
        attempt(function, thing)
    for name in sorted(set(dir(type(thing))) - NOT_CALLED):
        native = is_native(thing, name)
        if name in SPECIAL or not name.startswith("__" if native else "_"):
            print(type(thing), name, flush=True)
            member = attempt(getattr, thing, name)
            if inspect.isroutine(member):
                for args in argument_lists(values, 2) if native else [()]:
                    attempt(member, *args)
            elif native:
                for value in values:
                    attempt(setattr, thing, name, value)
                attempt(delattr, thing, name)


def duplicate(thing):
    """Return the copies that can be made of it."""
    makers = [copy.copy, copy.deepcopy]
    makers += [lambda each, p=p: pickle.loads(pickle.dumps(each, p)) for p in (0, 2, 5)]
    return [made for make in makers if (made := attempt(make, thing)) is not None]


def hollow_instances(kind):
    class Mixin:
        pass

    bases = [(kind,), (Mixin, kind), (kind, Mixin)]
    kinds = [kind, *filter(None, (attempt(type, "Subclass", each, {}) for each in bases))]
    for each in kinds:
        for make in (each.__new__, object.__new__, kind.__base__.__new__):
            yield attempt(make, each)
        impostor = attempt(object.__new__, kind.__base__)
        attempt(setattr, impostor, "__class__", each)
        yield impostor if type(impostor) is each else None


def odd_values(loop):
    """No number here is a descriptor, and no text a path or a host."""
    return [loop, None, -1, 2**70, float("nan"), b"", (), ignore, object()]


def walk_hollow():
    for kind in public_types():
        for thing in hollow_instances(kind):
            if thing is not None:
                for each in [*duplicate(thing)[:1], thing]:
                    use(each, [None, ignore])
                attempt(thing.__init__)
                attempt(thing.__init__)


async def make_specimens(stack):
    """Return a live object of every native type, and of the public ones that hold something."""
    loop = asyncio.get_running_loop()
    near, far, waiting, other = map(stack.enter_context, socket.socketpair() + socket.socketpair())
    server_context, client_context = tls_contexts()
    ends = await asyncio.gather(
        loop.create_connection(
            asyncio.Protocol, sock=near, ssl=client_context, server_hostname="127.0.0.1"
        ),
        loop.connect_accepted_socket(asyncio.Protocol, far, ssl=server_context),
    )
    plain, _ = await loop.create_connection(asyncio.Protocol, sock=other)
    datagrams, _ = await loop.create_datagram_endpoint(
        asyncio.DatagramProtocol, local_addr=("127.0.0.1", 0)
    )
    waiting.setblocking(False)
    resolvers = pyloop.Promise.with_resolvers()
    watch = stack.enter_context(pyloop.watch(100_000))
    queue = _core.ExecutorQueue()
    queue.offer(loop, {}, ignore, (), True)
    pyloop.queue_work(ignore)
    found = [
        *(ends[0][0], plain, datagrams, queue, watch, resolvers, *resolvers),
        *(pyloop.trace(), stack.enter_context(pyloop.monitor_event_loop_delay())),
        *(loop.call_soon(ignore), loop.call_later(1000, ignore), resolvers.promise.__await__()),
        *(pyloop.set_timeout(ignore, 100_000), pyloop.set_immediate(ignore)),
        *(_core.sock_recv(loop, waiting, 1), pyloop.net.create_server(), pyloop.zlib.create_gzip()),
    ]
    holders = [loop, *found, *gc.get_objects()]
    for each in gc.get_referents(*holders):
        kind = type(each)
        if vars(_core).get(kind.__name__) is kind and kind not in map(type, found):
            found.append(each)
    return found


def walk_live(state):
    loop = pyloop.testing.new_virtual_loop() if state == "virtual" else pyloop.new_event_loop()
    loop.set_exception_handler(ignore)
    values = odd_values(loop)

    def use_all(things):
        for thing in things:
            for each in duplicate(thing):
                use(each, values[:2])
            use(thing, values)
            attempt(thing.__init__)
            use(thing, values[:2])
        for name, function in vars(_core).items():
            if inspect.isroutine(function) and name not in NOT_CALLED:
                print(name, flush=True)
                for args in argument_lists(values, 3):
                    attempt(function, *args)

    async def main(stack):
        things = await make_specimens(stack)
        things += [each for each in gc.get_referents(loop) if isinstance(each, _core.Simulation)]
        if state == "running":
            use_all(things)
            await asyncio.sleep(0)
        return things

    with contextlib.ExitStack() as stack:
        things = loop.run_until_complete(main(stack))
        if state != "stopped":
            loop.close()
        if state != "running":
            use_all([*things, loop])
        loop.close()
    return {type(each) for each in things}


def walk(what):
    warnings.simplefilter("ignore")
    sys.unraisablehook = ignore
    if what == "hollow":
        walk_hollow()
    else:
        seen = walk_live(what)
        native = {each for each in public_types() if vars(_core).get(each.__name__) is each}
        missed = {each.__name__ for each in native - seen if not issubclass(each, Exception)}
        assert missed <= {"LoopBase", "Simulation", "Settled"}, missed
    gc.collect()


@pytest.mark.parametrize("what", ["hollow", "running", "stopped", "closed", "virtual"])
def test_nothing_crashes(what):
    isolated(walk, what)
