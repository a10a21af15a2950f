"""Runs programs from programs.py on pyloop. interpreter.js is its twin."""

import asyncio
import errno
import json
import sys
import time
from pathlib import Path
from types import SimpleNamespace

import pyloop
from pyloop import AggregateError, Promise, RejectionError, Settled


class Thrown(Exception):
    pass


def show(value):
    match value:
        case Settled():
            return f"{value.status}:{show(value.reason if value.value is None else value.value)}"
        case list():
            return f"[{','.join(map(show, value))}]"
        case AggregateError():
            return f"AggregateError{show(value.errors)}"
        case RejectionError():
            return show(value.reason)
        case TypeError():
            return "TypeError"
        case OSError():
            return errno.errorcode[value.errno]
    return str(value)


def path(exists):
    return __file__ if exists else f"{__file__}.missing"


class Run:
    def __init__(self, program):
        self.log, self.slots, self.shared, self.refreshed = [], {}, {}, set()
        self.program = program

    def main(self):
        scenes = list(self.program["before_exit"])
        pyloop.on_before_exit(lambda: scenes and self.body(scenes.pop(0)))
        asyncio.get_running_loop().set_exception_handler(
            lambda loop, context: self.log.append(f"a! {show(context['exception'])}")
        )
        self.body(self.program["main"])
        return self.log

    def body(self, body, *values):
        self.log.append(" ".join([body["label"], *map(show, values)]))
        for kind, *args in body["steps"]:
            getattr(self, kind)(*args)

    # Steps.

    def tick(self, body):
        pyloop.next_tick(self.body, body)

    def microtask(self, body):
        pyloop.queue_microtask(self.body, body)

    def immediate(self, slot, body):
        self.slots[slot] = pyloop.set_immediate(self.body, body)

    def timeout(self, slot, delay, body):
        self.slots[slot] = pyloop.set_timeout(self.body, delay, body)

    def clear(self, slot, forget=True):
        # Forgotten, because Node gives a place in its list to a timer that is refreshed after it
        # has fired and been cleared, though it never runs it.
        handle = (self.slots.pop if forget else self.slots.get)(slot, None)
        is_timeout = isinstance(handle, pyloop.Timeout)
        (pyloop.clear_timeout if is_timeout else pyloop.clear_immediate)(handle)

    def ref(self, slot):
        if slot in self.slots:
            self.slots[slot].ref()

    def unref(self, slot):
        if slot in self.slots:
            self.slots[slot].unref()

    def resolve(self, index, value):
        self.deferred(index).resolve(self.evaluate(value))

    def reject(self, index, value):
        self.deferred(index).reject(self.evaluate(value))

    def interval(self, slot, delay, bodies):
        left = list(bodies)

        def fire():
            if len(left) == 1:
                pyloop.clear_interval(handle)
            self.body(left.pop(0))

        handle = self.slots[slot] = pyloop.set_interval(fire, delay)

    def refresh(self, slot, once):
        if once not in self.refreshed and isinstance(self.slots.get(slot), pyloop.Timeout):
            self.slots[slot].refresh()
        self.refreshed.add(once)

    def outlast(self, delay):
        time.sleep((max(delay, 1) + 1.1) / 1000)

    def read(self, exists, body):
        pyloop.fs.read_file(
            path(exists), callback=lambda error, data: self.body(body, error or "read")
        )

    def read_promise(self, exists, body):
        pyloop.fs.read_file(path(exists)).then(
            lambda data: self.body(body, "read"), lambda error: self.body(body, error)
        )

    # Expressions.

    def deferred(self, index):
        if index not in self.shared:
            self.shared[index] = Promise.with_resolvers()
        return self.shared[index]

    def end(self, how, value):
        if how == "throw":
            raise Thrown(self.evaluate(value))
        return self.evaluate(value)

    def handler(self, body):
        def handle(*values):
            self.body(body, *values)
            return self.end(*body["end"])

        return body and handle

    def executor(self, body):
        def execute(resolve, reject):
            self.body(body)
            for how, value in body["ends"]:
                (reject if how == "reject" else resolve)(self.end(how, value))

        return execute

    @pyloop.async_function
    async def call(self, first, awaits, end):
        self.body(first)
        for step in awaits:
            try:
                value = await Promise.resolve(self.evaluate(step["value"]))
            except Exception as error:
                if not step["catches"]:
                    raise
                value = error
            self.body(step, value)
        return self.end(*end)

    def evaluate(self, expression):
        match expression:
            case "value", value:
                return value
            case "thenable", body:
                return SimpleNamespace(then=self.executor(body))
            case "new", body:
                return Promise(self.executor(body))
            case "resolved", value:
                return Promise.resolve(self.evaluate(value))
            case "rejected", value:
                return Promise.reject(self.evaluate(value))
            case "shared", index:
                return self.deferred(index).promise
            case "then", promise, on_value, on_error:
                return self.evaluate(promise).then(self.handler(on_value), self.handler(on_error))
            case "finally", promise, body:
                return self.evaluate(promise).finally_(self.handler(body))
            case "combine", name, items:
                return getattr(Promise, name)([self.evaluate(item) for item in items])
            case "async", first, awaits, end:
                return self.call(first, awaits, end)
        sys.exit(f"unknown expression: {expression}")


if __name__ == "__main__":
    logs = [pyloop.run_script(Run(program).main) for program in json.load(sys.stdin)]
    Path(sys.argv[1]).write_text("".join(f"{json.dumps(log)}\n" for log in logs))
