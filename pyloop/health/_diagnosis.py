"""From the watchdog's times and stack samples to a Stall."""

import asyncio
import time
from collections import Counter
from collections.abc import Sequence
from contextvars import Context, ContextVar
from typing import Any, NamedTuple

from pyloop._callables import qualified_name
from pyloop._phases import PHASES, Phase
from pyloop.health import _frames
from pyloop.health._stall import Cause, Stall

Variables = Sequence[ContextVar[Any] | str]


class Culprit(NamedTuple):
    callback: object = None
    context: Context | None = None
    phase: int = PHASES.index(Phase.POLL)


class Sample(NamedTuple):
    at_ns: int = 0
    is_late: bool = True
    is_runnable: bool = False
    frames: Sequence[_frames.Frame] = ()
    context: Context | None = None
    task: asyncio.Task[Any] | None = None
    culprit: tuple[Any, ...] | None = None


class Stretch(NamedTuple):
    began_ns: int
    duration_ns: int
    cpu_ns: int
    gc_ns: int
    drain_ns: int
    callbacks: int
    culprit: tuple[Any, ...] | None  # None when no one callback took long
    samples: list[list[Any]]


def read_sample(raw: list[Any]) -> Sample:
    sample = Sample(*raw)
    return sample._replace(frames=_frames.within_callback(sample.frames))


def chosen_values(context: Context | None, variables: Variables) -> dict[str, object]:
    """Return the values that `context` has for these variables, or for variables of these names."""
    items = context.items() if context is not None and variables else ()
    return {var.name: value for var, value in items if var in variables or var.name in variables}


def _weigh(stretch: Stretch) -> list[tuple[Sample, int]]:
    """Give each sample the time since the one before it."""
    weighted, previous_ns = [], stretch.began_ns
    for sample in map(read_sample, stretch.samples):
        weighted.append((sample, sample.at_ns - previous_ns))
        previous_ns = sample.at_ns
    return weighted


def _most_telling(weighted: list[tuple[Sample, int]]) -> Sample:
    """Return the heaviest sample of the line that took the most time."""
    placed = [(_frames.own_frame(sample.frames), sample, ns) for sample, ns in weighted]
    time_by_line: Counter[_frames.Frame | None] = Counter()
    for line, _, ns in placed:
        time_by_line[line] += ns if line is not None else 0
    best = max(placed, key=lambda each: (time_by_line[each[0]], each[2]), default=None)
    return Sample() if best is None else best[1]


def _cause(stretch: Stretch, weighted: list[tuple[Sample, int]]) -> Cause:
    half_ns = stretch.duration_ns / 2
    if stretch.gc_ns >= half_ns:
        return Cause.GARBAGE_COLLECTION
    if stretch.culprit is None:
        return Cause.STARVATION if stretch.drain_ns >= half_ns else Cause.FLOOD
    # On a crowded machine a computing thread gets little CPU time, but is always ready for more.
    readiness = sum(ns if sample.is_runnable else -ns for sample, ns in weighted)
    return Cause.COMPUTATION if stretch.cpu_ns >= half_ns or readiness > 0 else Cause.BLOCKING


def diagnose(stretch: Stretch, variables: Variables) -> Stall:
    weighted = _weigh(stretch)
    sample = _most_telling(weighted)
    culprit = Culprit(*(stretch.culprit or sample.culprit or ()))
    target = _frames.unwrap(culprit.callback)
    place = _frames.own_frame(sample.frames) or _frames.definition(target)
    task = sample.task or getattr(culprit.callback, "__self__", None)
    context = sample.context if sample.context is not None else culprit.context
    return Stall(
        duration_ms=stretch.duration_ns / 1e6,
        cause=_cause(stretch, weighted),
        filename=place[0].co_filename if place else None,
        lineno=place[1] if place else None,
        function=place[0].co_name if place else None,
        approximate=sample.is_late or not sample.frames,
        stack=_frames.summarize(sample.frames),
        phase=PHASES[culprit.phase],
        callback=None if target is None else qualified_name(target),
        callbacks=stretch.callbacks if stretch.culprit is None else 1,
        task=task.get_name() if isinstance(task, asyncio.Task) else None,
        context=chosen_values(context if isinstance(context, Context) else None, variables),
        cpu_ms=min(max(stretch.cpu_ns, 0), stretch.duration_ns) / 1e6,
        gc_ms=min(stretch.gc_ns, stretch.duration_ns) / 1e6,
        started_at=time.time() - (time.monotonic_ns() - stretch.began_ns) / 1e9,
    )
