"""Loops, timers, promises, transports, traces and monitors, driven in any order and from anywhere:
between runs, inside callbacks, inside protocols' methods and inside finalizers."""

import asyncio
import contextlib
import gc
import logging
import os
import socket
import sys
import time
import warnings
import weakref

from hypothesis import HealthCheck, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, rule
from memory.operations import descriptors, ignore

import pyloop
from pyloop import Promise

ACTIONS = {}
SCHEDULERS = {
    "call_soon": lambda loop, call: loop.call_soon(call),
    "call_soon_threadsafe": lambda loop, call: loop.call_soon_threadsafe(call, *range(6)),
    "call_later": lambda loop, call: loop.call_later(0, call, 1, 2),
    "next_tick": lambda loop, call: pyloop.next_tick(call),
    "queue_microtask": lambda loop, call: pyloop.queue_microtask(call),
    "set_immediate": lambda loop, call: pyloop.set_immediate(call),
    "set_timeout": lambda loop, call: pyloop.set_timeout(call),
    "queue_work": lambda loop, call: pyloop.queue_work(list, callback=call),
    "distant call_later": lambda loop, call: loop.call_later(1e6, call),
    "distant set_interval": lambda loop, call: pyloop.set_interval(call, 1e9),
}
# What an action may raise, for being done in the wrong place or at the wrong time.
REFUSALS = (
    "needs a running pyloop",
    "Event loop is closed",
    "Cannot close a running event loop",
    "after write_eof()",
    "pending on a different loop",
    "loop closed before it settled",
    "cannot be resolved with itself",
    "Non-thread-safe operation",
)


class PlannedError(Exception):
    pass


def action(function):
    ACTIONS[function.__name__] = function
    return function


def pick(things, number):
    return things[number % len(things) :][:1] if things else []


def is_expected(error):
    if isinstance(error, pyloop.AggregateError):
        return True
    return isinstance(error, PlannedError) or any(each in str(error) for each in REFUSALS)


class Entry:
    """What is known of one scheduled callback."""

    def __init__(self, loop, is_due):
        self.loop, self.is_due = loop, is_due
        self.handle, self.runs, self.is_cancelled = None, 0, False


class Finalizer:
    def __init__(self, machine, steps):
        self.machine, self.steps = machine, steps

    def __del__(self):
        self.machine.perform(self.steps)


class Peer(asyncio.Protocol):
    """Performs its steps in the one of its methods that `number` chooses."""

    def __init__(self, machine, number, steps):
        self.machine, self.trigger, self.steps = machine, number % 6, steps
        self.transport = self.other = None
        self.sent, self.received, self.losses = bytearray(), bytearray(), 0

    def hear(self, event):
        if event == self.trigger:
            steps, self.steps = self.steps, ()
            self.machine.perform(steps)

    def connection_made(self, transport):
        self.hear(0)

    def data_received(self, data):
        self.received += data
        self.hear(1)

    def eof_received(self):
        self.hear(2)

    def pause_writing(self):
        self.hear(3)

    def resume_writing(self):
        self.hear(4)

    def connection_lost(self, error):
        self.losses += 1
        self.hear(5)


@action
def schedule(self, number, steps):
    kind = list(SCHEDULERS)[number % len(SCHEDULERS)]
    entry = Entry(self.loop, is_due=not kind.startswith("distant"))

    def call(*args):
        entry.runs += 1
        if entry.is_cancelled:
            self.errors.append(AssertionError(f"a cancelled {kind} ran"))
        self.perform(steps)

    if number % 3 == 0:  # the steps are performed when the loop lets go of the callback
        call.finalizer, steps = Finalizer(self, steps), ()
    self.made.add(call)
    entry.handle = SCHEDULERS[kind](self.loop, call)
    self.entries.append(entry)


@action
def cancel(self, number, steps):
    for entry in pick([each for each in self.entries if each.handle], number):
        entry.is_cancelled = True
        handle, entry.handle = entry.handle, None
        handle.cancel()


@action
def adjust(self, number, steps):
    for entry in pick([each for each in self.entries if each.handle], number):
        handle = entry.handle
        repr(handle)
        if isinstance(handle, pyloop.Timeout) and entry.runs == 0:
            int(handle.unref().refresh())
        elif number % 2:
            entry.handle = None


@action
def make_promise(self, number, steps):
    promise, *resolvers = Promise.with_resolvers()
    self.promises.append(promise)
    self.resolvers.append(resolvers)


@action
def settle(self, number, steps):
    for resolve, reject in pick(self.resolvers, number):
        if number % 3 == 0:
            reject(PlannedError())
        else:
            resolve(pick(self.promises, number // 3)[0] if number % 2 else Finalizer(self, steps))


@action
def chain(self, number, steps):
    for promise in pick(self.promises, number):
        method = (promise.then, promise.catch, promise.finally_)[number % 3]
        self.promises.append(method(lambda *outcome: self.perform(steps)))


@action
def combine(self, number, steps):
    def items():
        yield from self.promises[-3:]
        self.perform(steps)

    method = (Promise.all, Promise.any, Promise.race, Promise.all_settled)[number % 4]
    self.promises.append(method(items()))


@action
def wait(self, number, steps):
    async def waiter():
        try:
            await (pick(self.promises, number) or [asyncio.sleep(0)])[0]
        finally:
            self.perform(steps)

    if number % 2:
        self.promises.append(pyloop.async_function(waiter)())
    else:
        self.tasks.append(self.loop.create_task(waiter()))


@action
def cancel_task(self, number, steps):
    for task in pick(self.tasks, number):
        task.cancel()


@action
def connect(self, number, steps):
    ends = Peer(self, number, steps), Peer(self, number + 1, ())
    ends[0].other, ends[1].other = ends[1], ends[0]
    sockets = socket.socketpair()
    self.sockets += sockets
    for end, sock in zip(ends, sockets, strict=True):
        sock.setblocking(False)
        end.transport = self.loop._make_socket_transport(sock, end)
        self.peers.append(end)


@action
def write(self, number, steps):
    for end in pick(self.peers, number):
        size, times = ((1, 1), (10, 200), (300_000, 1))[number % 3]
        for count in range(times):
            data = bytes([(len(end.sent) + count) % 251]) * size
            end.sent += data  # first, because writing can call the protocol, which may write
            end.transport.writelines([data]) if number % 2 else end.transport.write(data)


@action
def control(self, number, steps):
    methods = [
        "close",
        "abort",
        "write_eof",
        "pause_reading",
        "resume_reading",
        "get_write_buffer_size",
    ]
    for end in pick(self.peers, number // len(methods)):
        with contextlib.suppress(OSError):
            getattr(end.transport, methods[number % len(methods)])()


@action
def observe(self, number, steps):
    makers = (pyloop.trace, lambda: pyloop.monitor_event_loop_delay(1), lambda: pyloop.watch(1e6))
    self.observers.append(makers[number % 3]().__enter__())


@action
def stop_observing(self, number, steps):
    for observer in pick(self.observers, number):
        observer.__exit__(None, None, None)
        repr(observer)


@action
def leave_garbage(self, number, steps):
    garbage = Finalizer(self, steps)
    garbage.cycle = garbage


@action
def collect(self, number, steps):
    gc.collect()


@action
def fail(self, number, steps):
    raise PlannedError


@action
def change_loop(self, number, steps):
    if number % 4 == 0:
        self.loop.close()
    elif number % 4 == 1:
        self.loop.stop()
    else:
        self.loop.set_debug(number % 4 == 2)


def sequences(inner):
    step = st.tuples(st.sampled_from([*ACTIONS, *["schedule"] * 3]), st.integers(0, 59), inner)
    return st.lists(step, min_size=1, max_size=4)


LEAF = st.just(())
STEPS = sequences(LEAF | sequences(LEAF | sequences(LEAF)))


class Machine(RuleBasedStateMachine):
    def __init__(self):
        super().__init__()
        self.cleanup = contextlib.ExitStack()
        self.cleanup.enter_context(warnings.catch_warnings(action="ignore"))
        self.cleanup.callback(setattr, sys, "unraisablehook", sys.unraisablehook)
        sys.unraisablehook = lambda details: self.note(details.exc_value)
        self.cleanup.callback(logging.disable, logging.NOTSET)
        logging.disable()
        gc.freeze()  # so that a collection looks only at what is made from here on
        self.cleanup.callback(gc.unfreeze)
        self.is_over, self.errors, self.made = False, [], weakref.WeakSet()
        self.entries, self.promises, self.resolvers, self.tasks = [], [], [], []
        self.peers, self.sockets, self.observers, self.loop = [], [], [], None
        pyloop.run_script(pyloop.queue_work, list)  # the pool keeps descriptors of its own
        self.descriptors = descriptors()

    def note(self, error):
        if error is not None and not is_expected(error):
            self.errors.append(error)

    def perform(self, steps):
        for name, number, inner in () if self.is_over else steps:
            try:
                ACTIONS[name](self, number, inner)
            except (RuntimeError, TypeError) as error:
                self.note(error)

    def turn(self):
        self.loop.call_soon(self.loop.stop)
        self.loop.run_forever()

    @initialize(is_virtual=st.booleans())
    def begin(self, is_virtual):
        self.make_loop = pyloop.testing.new_virtual_loop if is_virtual else pyloop.new_event_loop
        self.open()

    def open(self):
        while self.loop is None or self.loop.is_closed():
            loop = self.make_loop()
            loop.set_exception_handler(lambda _, context: self.note(context.get("exception")))
            self.loop = loop
        return self.loop

    def guarded(self, function, *args):
        """Any allocation may run a finalizer that closes the loop."""
        try:
            function(*args)
        except (RuntimeError, PlannedError) as error:
            self.note(error)

    @rule(steps=STEPS)
    def between_runs(self, steps):
        self.guarded(self.perform, steps)

    @rule(steps=STEPS, turns=st.integers(1, 4))
    def in_a_callback(self, steps, turns):
        self.guarded(self.open().call_soon, self.perform, steps)
        for _ in range(turns):
            self.guarded(self.turn)

    @rule()
    def run_what_is_due(self):
        loop = self.open()
        due = [each for each in self.entries if each.is_due and each.loop is loop]
        while not loop.is_closed() and any(not (each.runs or each.is_cancelled) for each in due):
            self.guarded(lambda: (loop.call_later(0.001, loop.stop), loop.run_forever()))

    @invariant()
    def nothing_went_wrong(self):
        if self.errors:
            raise self.errors[0]
        assert all(each.runs <= each.is_due for each in self.entries)
        for end in self.peers:
            assert end.losses <= 1
            assert end.other.sent.startswith(end.received)

    def teardown(self):
        with self.cleanup:
            self.is_over = True
            for observer in self.observers:
                observer.__exit__(None, None, None)
            if self.loop is not None:
                self.loop.close()
            for sock in self.sockets:
                sock.close()
            self.nothing_went_wrong()
            self.entries = self.promises = self.resolvers = self.tasks = self.peers = ()
            self.observers = self.loop = None
            sys.unraisablehook = ignore
            gc.collect()
            gc.collect()  # what finalizers brought back to life
            assert not self.made
            deadline = time.monotonic() + 30  # a pool closes when its last job has ended
            while descriptors() > self.descriptors and time.monotonic() < deadline:
                time.sleep(0.001)
            assert descriptors() <= self.descriptors


TestMachine = Machine.TestCase
TestMachine.settings = settings(
    max_examples=int(os.environ.get("MACHINE_EXAMPLES", "60")),
    stateful_step_count=30,
    suppress_health_check=list(HealthCheck),
)
