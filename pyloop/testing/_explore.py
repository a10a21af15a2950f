"""The search for every order that timing allows."""

import operator
import random
from collections.abc import Callable, Hashable, Sequence
from typing import Any

from pyloop._nesting import own_thread
from pyloop._periods import to_ns
from pyloop.testing._durations import Span
from pyloop.testing._exploration import Exploration
from pyloop.testing._explored_clock import STALLED
from pyloop.testing._explored_run import Run, lagging, replay_run, run_once
from pyloop.testing._orders import Order
from pyloop.testing._timeline import TICK_NS, Chooser, Constraint, Timeline

LONGEST_LAG_MS = 3_600_000
# After so many points, a run takes all its lags in full, which ends a spin that awaits a timer.
HASTY_AFTER = 2000
_UNREPEATABLE = "the function does not behave the same each time that it is given the same timing"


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
    simplest: dict[Order, Run] = {}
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
        run = run_once(function, max_lag, spans, _following(plan, rate, chance))
        if run.stopwatch.surprises and STALLED not in run.timeline.gaps:
            again = run_once(function, max_lag, spans, lagging(run.timeline.lags))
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
            return replay_run(fn, replay)
        spans: dict[Hashable, Span] = {}
        while (result := _search(fn, max_lag, spans, max_runs, seed)) is None:
            pass
        return result
