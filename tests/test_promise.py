"""Promise on its own. tests/node compares its order with Node's."""

import asyncio
import contextvars
import copy
import gc
import threading
import traceback
import weakref
from types import SimpleNamespace
from unittest.mock import Mock

import pytest
from support import python

import pyloop
from pyloop import AggregateError, Promise, RejectionError, _core, async_function

variable = contextvars.ContextVar("variable", default="unset")


def outcome(make):
    """Run make() as a script, and return how its promise settled."""
    return pyloop.run_script(collect, make)[0]


def collect(make):
    seen = []
    make().then(lambda value: seen.append(("value", value)), lambda e: seen.append(("error", e)))
    return seen


def throw(error):
    raise error


def later(value, delay_ms=1):
    return Promise(lambda resolve, reject: pyloop.set_timeout(resolve, delay_ms, value))


def thenable(value):
    return SimpleNamespace(then=lambda resolve, reject: resolve(value))


@async_function
async def returning(value):
    return value


@async_function
async def returning_awaited(promise):
    return await promise


@pytest.mark.parametrize(
    ("turns", "make"),
    [
        (1, lambda p: p),
        (1, lambda p: returning(0)),
        (1, lambda p: Promise.all([])),
        (1, lambda p: Promise.any([])),
        (1, lambda p: Promise.all_settled([])),
        (2, lambda p: Promise.all([p])),
        (2, lambda p: Promise.any([p])),
        (2, lambda p: Promise.race([p])),
        (2, lambda p: Promise.all_settled([p])),
        (2, lambda p: Promise.resolve(thenable(0))),
        (2, returning_awaited),
        (3, lambda p: Promise(lambda resolve, reject: resolve(p))),
        (3, returning),
        (4, lambda p: p.then(lambda _: p)),
        (4, lambda p: p.finally_(lambda: None)),
        (None, lambda p: Promise.race([])),
    ],
)
def test_turn_counts_are_javascripts(turns, make):
    clock, seen = [0], []

    def count():
        clock[0] += 1
        if clock[0] < 10:
            pyloop.queue_microtask(count)

    def main():
        pyloop.queue_microtask(count)
        make(Promise.resolve(0)).then(*[lambda _: seen.append(clock[0])] * 2)

    pyloop.run_script(main)
    assert seen == ([turns] if turns else [])


def test_values_and_errors_pass_handlers_that_are_not_for_them():
    error = ValueError()
    assert outcome(lambda: Promise.resolve(1).catch(throw).then().then(str)) == ("value", "1")
    assert outcome(lambda: Promise.reject(error).then(str).finally_(int)) == ("error", error)
    assert outcome(lambda: Promise.reject(2).then(on_error=lambda n: n + 1)) == ("value", 3)
    assert outcome(lambda: later(1).finally_(lambda: Promise.reject(2))) == ("error", 2)
    assert outcome(Promise.resolve) == ("value", None)


def test_only_the_first_outcome_counts():
    def executor(resolve, reject):
        resolve(later("first"))
        resolve("second")
        reject("third")
        raise ValueError

    assert outcome(lambda: Promise(executor)) == ("value", "first")


def test_resolving_with_itself_is_a_type_error():
    def make():
        promise, resolve, _ = Promise.with_resolvers()
        resolve(promise)
        return promise

    assert isinstance(outcome(make)[1], TypeError)


def test_combinators():
    assert outcome(lambda: Promise.all(iter([later(1), 2, thenable(3)]))) == ("value", [1, 2, 3])
    assert outcome(lambda: Promise.all([later(1), Promise.reject(2)])) == ("error", 2)
    assert outcome(lambda: Promise.race([later(1), 2])) == ("value", 2)
    assert outcome(lambda: Promise.any([Promise.reject(1), later(2)])) == ("value", 2)
    _, error = outcome(lambda: Promise.any([later(1).then(Promise.reject), Promise.reject(2)]))
    assert (type(error), error.errors) == (AggregateError, [1, 2])
    _, settled = outcome(lambda: Promise.all_settled([1, Promise.reject(2)]))
    assert [(each.status, each.value, each.reason) for each in settled] == [
        ("fulfilled", 1, None),
        ("rejected", None, 2),
    ]


@pytest.mark.parametrize("name", ["all", "all_settled", "any", "race"])
def test_a_failing_iterable_rejects_the_combination(name):
    combine = getattr(Promise, name)
    assert isinstance(outcome(lambda: combine(5))[1], TypeError)
    assert isinstance(outcome(lambda: combine(1 / n for n in (1, 0)))[1], ZeroDivisionError)


def test_what_only_looks_like_a_promise_is_a_value():
    class Pool:
        def __await__(self):
            raise AssertionError

    for value in Mock(), Promise, Pool(), SimpleNamespace(then=5), (n for n in ()), ValueError():
        assert outcome(lambda value=value: Promise.resolve(value)) == ("value", value)


def test_a_then_property_that_raises_rejects():
    class Broken:
        then = property(lambda self: 1 / 0)

    assert isinstance(outcome(lambda: Promise.resolve(Broken()))[1], ZeroDivisionError)


def test_a_handler_runs_in_a_copy_of_the_context_that_attached_it():
    seen = []

    def handler(_):
        seen.append(variable.get())
        variable.set("handler")

    def main():
        promise, resolve, _ = Promise.with_resolvers()
        promise.then(handler).then(handler)
        variable.set("attacher")
        promise.then(handler).then(handler)
        variable.set("settler")
        resolve()

    pyloop.run_script(main)
    assert seen == ["unset", "attacher", "unset", "attacher"]


@pytest.mark.parametrize("start", ["unset", "set"])
def test_links_of_one_chain_do_not_share_a_context(start):
    def handler(seen):
        seen.append(variable.get())
        if len(seen) % 3 == 0:
            variable.set("leaked")
        return seen

    def make():
        if start == "set":
            variable.set("set")
        promise = Promise.resolve([])
        for _ in range(200):
            promise = promise.then(handler)
        return promise

    assert outcome(make) == ("value", [start] * 200)


def test_an_unhandled_rejection_ends_a_script_before_the_next_callback():
    ran = []

    def main():
        Promise.resolve().then(lambda _: throw(KeyError("lost"))).then(ran.append)
        pyloop.set_immediate(ran.append, "immediate")

    with pytest.raises(KeyError, match="lost") as caught:
        pyloop.run_script(main)
    assert ran == []
    assert traceback.extract_tb(caught.tb)[-1].name == "throw"


def test_a_handler_attached_within_the_drain_is_in_time():
    def main():
        first, _ = Promise.reject(1), Promise.reject(2).catch(str)
        pyloop.queue_microtask(pyloop.next_tick, first.catch, str)
        return first

    assert pyloop.run_script(main).state == "rejected"


def test_a_reason_that_is_no_exception_is_wrapped_when_raised():
    with pytest.raises(RejectionError, match="rejected with 'no'") as caught:
        pyloop.run_script(Promise.reject, "no")
    assert caught.value.reason == "no"
    with pytest.raises(KeyError):
        pyloop.run_script(Promise.reject, KeyError)


def test_cancellation_is_not_reported():
    assert pyloop.run_script(Promise.reject, asyncio.CancelledError()).state == "rejected"


@pytest.mark.parametrize("error", [KeyboardInterrupt, SystemExit])
def test_an_exit_in_a_handler_stops_the_loop_and_cancels_the_chain(error, caplog):
    seen = []

    async def main():
        Promise.resolve(error).then(throw).catch(seen.append)
        await asyncio.Event().wait()

    with pytest.raises(error):
        pyloop.run(main())
    assert [type(reason) for reason in seen] == [asyncio.CancelledError]
    assert not caplog.records


def test_a_pending_promise_keeps_no_script_alive():
    assert pyloop.run_script(lambda: Promise(lambda *_: None).then(throw)).state == "pending"


def test_other_threads_may_resolve_and_attach():
    async def main():
        promise, resolve, _ = Promise.with_resolvers()
        derived = []

        def work(number):
            derived.extend(promise.then(lambda _: threading.get_ident()) for _ in range(500))
            resolve(number)

        threads = [threading.Timer(0.01, work, [number]) for number in range(4)]
        for thread in threads:
            thread.start()
        assert await promise in range(4)
        for thread in threads:
            await asyncio.to_thread(thread.join)
        return await Promise.all(derived)

    assert pyloop.run(main()) == [threading.get_ident()] * 2000


def test_a_promise_outlives_its_loop():
    done, (pending, resolve, _) = pyloop.run_script(lambda: (later(1), Promise.with_resolvers()))

    async def wait(promise):
        return await promise

    assert pyloop.run(wait(done)) == asyncio.run(wait(done)) == 1
    assert outcome(lambda: Promise.all([done.then(str), returning(done)])) == ("value", ["1", 1])
    with pytest.raises(RuntimeError, match="closed before it settled"):
        pyloop.run(wait(pending))
    with pytest.raises(RuntimeError, match="closed before it settled"):
        pyloop.run_script(returning_awaited, pending)
    with pytest.raises(RuntimeError, match="Event loop is closed"):
        done.then(str)
    resolve(2)
    assert repr(pending) == "<Promise fulfilled: 2>"


def test_bad_arguments():
    with pytest.raises(RuntimeError, match=r"Promise\.resolve\(\) needs .* pyloop\.run_script"):
        Promise.resolve()

    def main():
        promise, resolve, _ = Promise.with_resolvers()
        for call, message in [
            (lambda: Promise(5), r"expected by Promise\(\), got 5"),
            (lambda: promise.then(5), r"expected by then\(\)"),
            (lambda: promise.then(None, 5), r"expected by then\(\)"),
            (lambda: promise.catch(None), r"expected by catch\(\)"),
            (lambda: promise.finally_(5), r"expected by finally_\(\)"),
            (lambda: resolve(1, 2), "at most one argument"),
            (lambda: Promise.__new__(Promise), "executor"),
            (lambda: type("Sub", (Promise,), {}), "not an acceptable base type"),
            (lambda: copy.copy(promise), "cannot pickle"),
            (_core.Resolver, "cannot create"),
            (_core.Awaiter, "cannot create"),
        ]:
            with pytest.raises(TypeError, match=message):
                call()
        return promise

    assert pyloop.run_script(main).state == "pending"


def test_repr_and_subscript():
    def main():
        items = []
        items.append(Promise.resolve(items))
        return repr(items[0]), repr(Promise[int](lambda *_: None))

    assert pyloop.run_script(main) == ("<Promise fulfilled: [...]>", "<Promise pending>")


def test_cycles_are_collected():
    def main():
        promise, resolve, reject = Promise.with_resolvers()
        derived = promise.then(lambda _: (resolve, derived), reject)
        holder = []
        holder.append(Promise.resolve(holder))
        made = [promise, derived, holder[0], Promise.all([promise]), returning_awaited(promise)]
        return [weakref.ref(each) for each in made] + [weakref.ref(asyncio.get_running_loop())]

    references = pyloop.run_script(main)
    gc.collect()
    assert [reference() for reference in references] == [None] * 6


def test_a_chain_lets_go_of_each_link_as_it_passes():
    def main():
        first = Promise.resolve(0).then(lambda _: threading.Event())
        gone = weakref.ref(first)
        return first.then(weakref.ref).then(int.__instancecheck__).then(lambda _: gone())

    assert outcome(main) == ("value", None)


def test_long_chains_neither_overflow_the_stack_nor_leak():
    python("""
        import gc, sys, threading, pyloop
        from pyloop import Promise

        def chain(length, link, settle):
            promise, resolve, reject = Promise.with_resolvers()
            for _ in range(length):
                promise = link(promise)
            end = []
            promise.then(end.append, end.append)
            settle(resolve, reject)
            return end

        def adopt(promise):
            return Promise(lambda resolve, reject: resolve(promise))

        @pyloop.async_function
        async def wait(promise):
            return await promise

        def add(promise):
            return promise.then(lambda n: n + 1)

        def check(scale):
            run, n = pyloop.run_script, scale // 20
            assert run(chain, scale, add, lambda resolve, _: resolve(0)) == [scale]
            assert run(chain, scale, Promise.then, lambda *_: None) == []
            for link in add, adopt, wait, lambda p: Promise.all([p]), lambda p: p.finally_(int):
                assert run(chain, n, link, lambda _, reject: reject(KeyError)) != []
                assert run(chain, n, link, lambda *_: None) == []
            run(chain, n, lambda p: (p.catch(id), Promise.reject(p))[1], lambda *_: None)
            gc.collect()
            return sys.getallocatedblocks()

        def main():
            before = check(2000)
            grown.append(check(1_000_000) - before)

        grown = []
        gc.disable()
        threading.stack_size(1024 * 1024)
        thread = threading.Thread(target=main)
        thread.start()
        thread.join()
        assert grown[0] < 2000, grown
    """)


def test_ctrl_c_ends_an_endless_chain():
    done = python("""
        import signal, pyloop

        def again(_):
            pyloop.Promise.resolve().then(id).then(again)

        signal.signal(signal.SIGALRM, signal.default_int_handler)
        try:
            pyloop.run_script(lambda: (again(0), signal.setitimer(signal.ITIMER_REAL, 0.05)))
        except KeyboardInterrupt:
            print("interrupted")
    """)
    assert done.stdout == "interrupted\n"
