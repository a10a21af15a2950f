"""One run under one timing, and the token that repeats it."""

import hashlib
import inspect
import re
from collections.abc import Callable, Hashable
from dataclasses import dataclass
from typing import Any

from pyloop._run import run_on, run_script_on
from pyloop.testing._durations import Span, Stopwatch
from pyloop.testing._exploration import Exploration
from pyloop.testing._explored_clock import ExploringClock
from pyloop.testing._explored_loop import ExploredLoop
from pyloop.testing._orders import Order
from pyloop.testing._timeline import MAX_POINTS, Chooser, Timeline
from pyloop.tracing import trace

_HEX = "[0-9a-f]{1,16}"
_TOKEN = re.compile(
    rf"([0-9a-f]{{1,10}})-({_HEX})((?:-{_HEX}\.{_HEX})*)((?:_{_HEX}(?:\.[0-9a-f]{{1,10}}){{2}})*)"
)


class ReplayError(RuntimeError):
    """A replay did not go the way of the run that its token came from."""


@dataclass
class Run:
    max_lag: int
    timeline: Timeline
    stopwatch: Stopwatch
    order: Order = ()
    error: BaseException | None = None

    @property
    def digest(self) -> str:
        story = repr((self.timeline.constraints, self.order, type(self.error).__name__))
        return hashlib.blake2b(story.encode(), digest_size=6).hexdigest()

    @property
    def token(self) -> str:
        lags = "".join(f"-{point:x}.{lag:x}" for point, lag in self.timeline.lags.items())
        jobs = "".join(f"_{job:x}.{a:x}.{b:x}" for job, (a, b) in self.stopwatch.used.items())
        return f"{self.max_lag:x}-{self.digest}{lags}{jobs}"

    def fail(self, error: BaseException) -> None:
        if self.error is None:
            self.error = error


def run_once(
    function: Callable[[], Any], max_lag: int, spans: dict[Hashable, Span], choose: Chooser
) -> Run:
    run = Run(max_lag, Timeline(choose), Stopwatch(spans, max_lag))

    def take_marks() -> None:
        run.order = tuple(recording.marks)
        if recording.dropped:
            run.timeline.gaps.add("a run made more marks and callbacks than a trace keeps")

    def new_loop() -> ExploredLoop:
        return ExploredLoop(
            lambda loop: ExploringClock(loop, run.timeline, max_lag, run.stopwatch),
            take_marks,
            run.fail,
        )

    with trace(limit=4 * MAX_POINTS) as recording:
        try:
            if inspect.iscoroutinefunction(function):
                run_on(new_loop, function(), None)
            elif inspect.iscoroutine(result := run_script_on(new_loop, function)):
                result.close()
                raise TypeError(
                    "explore() was given a plain function that returns a coroutine; "
                    "pass the `async def` function itself, or a functools.partial of it"
                )
        except (KeyboardInterrupt, SystemExit):
            raise
        except BaseException as error:  # pytest's failures are not Exceptions
            run.fail(error)
    return run


def lagging(lags: dict[int, int]) -> Chooser:
    return lambda point, low, _: low + lags.get(point, 0)


def _groups(text: str, prefix: str) -> list[list[int]]:
    return [[int(each, 16) for each in group.split(".")] for group in text.split(prefix)[1:]]


def replay_run(function: Callable[[], Any], token: str) -> Exploration:
    if not isinstance(token, str) or (parts := _TOKEN.fullmatch(token)) is None:
        raise ValueError(f"{token!r:.80} is not a token from explore()")
    lags = {group[0]: group[1] for group in _groups(parts[3], "-")}
    spans: dict[Hashable, Span] = {job: (a, b) for job, a, b in _groups(parts[4], "_")}
    run = run_once(function, int(parts[1], 16), spans, lagging(lags))
    if run.digest != parts[2]:
        raise ReplayError(
            f"the replay diverged, and marked {list(run.order)}: the code has changed, or it "
            "depends on something besides the loop's timing"
        ) from run.error
    if run.error is not None:
        raise run.error
    return Exploration({run.order: token}, 1, ("a replay is a single run",))
