"""The search for every order that timing allows."""

import hashlib
import inspect
import operator
import random
import re
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from typing import Any

from pyloop._nesting import own_thread
from pyloop._periods import to_ns
from pyloop._run import run_on, run_script_on
from pyloop.testing._durations import Span, Stopwatch
from pyloop.testing._exploration import Exploration
from pyloop.testing._explored_clock import STALLED, ExploringClock
from pyloop.testing._explored_loop import ExploredLoop
from pyloop.testing._orders import Order
from pyloop.testing._timeline import MAX_POINTS, TICK_NS, Chooser, Constraint, Timeline
from pyloop.tracing import trace

LONGEST_LAG_MS = 3_600_000
# After so many points, a run takes all its lags in full, which ends a spin that awaits a timer.
HASTY_AFTER = 2000
_HEX = "[0-9a-f]{1,16}"
_TOKEN = re.compile(
    rf"([0-9a-f]{{1,10}})-({_HEX})((?:-{_HEX}\.{_HEX})*)((?:_{_HEX}(?:\.[0-9a-f]{{1,10}}){{2}})*)"
)
_UNREPEATABLE = "the function does not behave the same each time that it is given the same timing"


class ReplayError(RuntimeError):
    """A replay did not go the way of the run that its token came from."""


@dataclass
class _Run:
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


def _run(
    function: Callable[[], Any], max_lag: int, spans: dict[Hashable, Span], choose: Chooser
) -> _Run:
    run = _Run(max_lag, Timeline(choose), Stopwatch(spans, max_lag))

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


def _lagging(lags: dict[int, int]) -> Chooser:
    return lambda point, low, _: low + lags.get(point, 0)


def _following(plan: Sequence[int], rate: float, chance: random.Random) -> Chooser:
    """Keep to the plan while it lasts, and then lag at random at this rate."""

    def choose(point: int, low: int, high: int) -> int:
        if point < len(plan):
            return plan[point]
        if point > len(plan) + HASTY_AFTER:
            return high
        return chance.randint(low, high) if rate and chance.random() < rate else low

    return choose


def _search(
    function: Callable[[], Any], max_lag: int, spans: dict[Hashable, Span], max_runs: int, seed: int
) -> Exploration | None:
    """Returns None if it learned that a job takes another time than `spans` had said."""
    chance = random.Random(seed)
    simplest: dict[Order, _Run] = {}
    untried: list[tuple[Timeline, int]] = []
    gaps: set[str] = set()
    runs = 0
    plan: list[int] | None = []
    path: list[Constraint] = []
    while plan is not None and STALLED not in gaps:
        if runs == max_runs:
            gaps.add(f"there are more timings to try than max_runs={max_runs}")
            break
        rate = chance.choice((0, 0.05, 0.3)) if runs else 0
        run = _run(function, max_lag, spans, _following(plan, rate, chance))
        if run.stopwatch.surprises and STALLED not in run.timeline.gaps:
            again = _run(function, max_lag, spans, _lagging(run.timeline.lags))
            if run.stopwatch.learn(again.stopwatch):
                return None
        runs += 1
        if run.error is not None:
            run.error.add_note(
                f"explore() met this in run {runs}, after the marks {list(run.order)}. "
                f"Run it again with explore(..., replay={run.token!r})"
            )
            raise run.error
        timeline = run.timeline
        gaps |= timeline.gaps
        best = simplest.setdefault(run.order, run)
        if len(timeline.lags) < len(best.timeline.lags):
            simplest[run.order] = run
        if timeline.constraints[: len(path)] != path:
            gaps.add(_UNREPEATABLE)
        untried += [
            (timeline, question)
            for question, (index, _) in enumerate(timeline.questions)
            if index >= len(path)
        ]
        # Taking them at random makes a search that is cut short a sample of the whole.
        plan = None
        while plan is None and untried:
            pick = chance.randrange(len(untried))
            untried[pick], untried[-1] = untried[-1], untried[pick]
            timeline, question = untried.pop()
            if (plan := timeline.reverse(question)) is not None:
                path = timeline.reversed_path(question)
    tokens = {order: run.token for order, run in simplest.items()}
    return Exploration(tokens, runs, tuple(sorted(gaps)))


def _groups(text: str, prefix: str) -> list[list[int]]:
    return [[int(each, 16) for each in group.split(".")] for group in text.split(prefix)[1:]]


def _replay(function: Callable[[], Any], token: str) -> Exploration:
    if not isinstance(token, str) or (parts := _TOKEN.fullmatch(token)) is None:
        raise ValueError(f"{token!r:.80} is not a token from explore()")
    lags = {group[0]: group[1] for group in _groups(parts[3], "-")}
    spans: dict[Hashable, Span] = {job: (a, b) for job, a, b in _groups(parts[4], "_")}
    run = _run(function, int(parts[1], 16), spans, _lagging(lags))
    if run.digest != parts[2]:
        raise ReplayError(
            f"the replay diverged, and marked {list(run.order)}: the code has changed, or it "
            "depends on something besides the loop's timing"
        ) from run.error
    if run.error is not None:
        raise run.error
    return Exploration({run.order: token}, 1, ("a replay is a single run",))


def explore(
    fn: Callable[[], Any],
    *,
    max_lag_ms: float = 5,
    max_runs: int = 1000,
    seed: int = 0,
    replay: str | None = None,
) -> Exploration:
    """Run a script or a coroutine function under every timing, and collect its orders of marks.

    Each callback, completion and wake-up takes from zero to `max_lag_ms` of virtual time, and a
    slow job its real time too. If that allows more than `max_runs` paths, `seed` picks a sample. An
    exception from any run is raised, with a note that holds its token. Given a token as `replay`,
    only that run is made.
    """
    if not callable(fn):
        raise TypeError(f"explore() needs a function that it can call for each run, not {fn!r}")
    max_lag = to_ns("max_lag_ms", max_lag_ms, 0, LONGEST_LAG_MS) // TICK_NS
    if operator.index(max_runs) < 1:
        raise ValueError(f"max_runs must be at least 1, not {max_runs!r}")
    with own_thread("explore"):
        if replay is not None:
            return _replay(fn, replay)
        spans: dict[Hashable, Span] = {}
        while (result := _search(fn, max_lag, spans, max_runs, seed)) is None:
            pass
        return result
