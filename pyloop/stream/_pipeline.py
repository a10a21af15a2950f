"""Joining streams, so that a failure anywhere closes them all."""

from functools import partial
from itertools import pairwise
from typing import Any

from pyloop._core import Promise
from pyloop._pool import Callback, Outcome
from pyloop.stream._base import Stream
from pyloop.stream._emitter import ClosedError, check_listener
from pyloop.stream._readable import Readable
from pyloop.stream._writable import Writable


def _check_emptied(source: Stream, _: object) -> None:
    if not source._has_ended:
        raise ClosedError(f"the {type(source).__name__}'s target was ended too soon")


def pipeline(*streams: Stream, callback: Callback = None) -> Outcome[None]:
    """Pipe each stream into the next. If one fails or closes early, destroy all of them.

    Calls `callback(error, None)` when all are done or, without one, returns a Promise.
    """
    check_listener(callback)
    if len(streams) < 2:
        raise TypeError("pipeline() needs at least two streams")
    pairs = []
    for source, target in pairwise(streams):
        if not isinstance(source, Readable) or not isinstance(target, Writable):
            raise TypeError(f"cannot pipe {type(source).__name__} into {type(target).__name__}")
        pairs.append((source, target))

    def fail(error: BaseException) -> Promise[Any]:
        for stream in streams:
            stream.on("error", lambda _: None)  # the first one is the cause
            stream.destroy()
        closings = [stream._until(lambda _: False) for stream in streams]
        return Promise.all_settled(closings).then(lambda _: Promise.reject(error))

    last = len(streams) - 1
    sides = [s._until_done(reading=at < last, writing=at > 0) for at, s in enumerate(streams)]
    for at, (source, target) in enumerate(pairs, 1):
        sides[at] = sides[at].then(partial(_check_emptied, source))
        source.pipe(target)
    outcome = Promise.all(sides).then(lambda _: None, fail)
    if callback is None:
        return outcome
    outcome.then(lambda _: callback(None, None), lambda error: callback(error, None))
    return None
