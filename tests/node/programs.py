"""Seeded programs for interpreter.js and interpreter.py, each with its races declared.

A program must give one order however long the machine pauses it, at any point. It never counts on
something being quick, only on time having passed. Three shapes have that property:

spine   One wait at a time: a file read, an immediate, or timers of rising delay. Beside it there
        are only ticks and microtasks, and an immediate where its phase is sure to come first.
thicket Anything nested in anything, with clears, unref and refresh. The program sleeps past the
        delay of each timer that it sets, so every timer is overdue at the next pass. It sleeps in
        each immediate too, because Node lets a millisecond go by between two passes.
strands A second and a third spine run beside the first. They share nothing, and are declared to
        race: two labels race if their first letters are a pair in `races`.
"""

import random
from dataclasses import dataclass, field, replace
from itertools import combinations, count

RACING_SHARE = 0.12
DELAYS, SIDE_DELAYS, NEVER = (0, 1, 2, 3), (4, 5, 6), 3_600_000
HANDLES, SHARED_PROMISES = 5, 3


@dataclass(frozen=True)
class Oracle:
    """Where an older Node differs from Node 26, programs keep away."""

    # Before libuv 1.48, a timer set by a tick after a timer can start a second pass.
    timers_from_ticks: bool = True
    # Before libuv 1.45, liveness is tested before the timers phase and not after it.
    unref: bool = True

    @classmethod
    def for_libuv(cls, version):
        return cls(timers_from_ticks=version >= (1, 48), unref=version >= (1, 45))


@dataclass
class Program:
    name: str
    main: dict
    before_exit: list = field(default_factory=list)
    races: list = field(default_factory=list)


@dataclass(frozen=True)
class Place:
    """What is known about where a piece of a program runs."""

    phase: str = "main"
    in_drain: bool = False
    in_thicket: bool = False
    depth: int = 0

    @property
    def may_be_between_timers(self):
        return self.in_drain and self.phase == "timers"

    def callback(self, phase):
        return replace(self, phase=phase, in_drain=False, depth=self.depth + 1)

    def drain(self):
        return replace(self, in_drain=True, depth=self.depth + 1)

    def reaction(self):
        # In a thicket, any callback may be the one that settles a promise.
        return replace(self.drain(), phase="timers") if self.in_thicket else self.drain()


class Strand:
    def __init__(self, rng, oracle, letter, delays):
        self.rng, self.oracle, self.letter, self.delays = rng, oracle, letter, delays
        self.numbers = count()
        self.budget = 0
        # Each thicket stresses a mix of its own.
        self.taste = {}

    def label(self):
        return f"{self.letter}{next(self.numbers)}"

    def chance(self, share):
        return self.rng.random() < share

    def pick(self, **weights):
        tasted = [weight * self.taste.get(kind, 1) for kind, weight in weights.items()]
        return self.rng.choices(list(weights), tasted)[0]

    def may_set_timer(self, place):
        return bool(self.delays) and (
            self.oracle.timers_from_ticks or not place.may_be_between_timers
        )

    def body(self, place, first=(), last=()):
        size = self.rng.randint(3, 7) if place.depth == 0 else self.rng.choice([0, 1, 2, 2, 3, 4])
        steps = [step for _ in range(size) for step in self.steps(place)]
        return {"label": self.label(), "steps": [*first, *steps, *last]}

    def steps(self, place):
        self.budget -= 1
        if self.budget < 0 or place.depth > 4:
            return []
        weights = {"tick": 2, "microtask": 1, "promise": 3}
        if place.in_thicket:
            weights |= {"immediate": 3, "clear": 1.5, "settle": 1}
            weights |= {"unref": 1, "ref": 0.5} if self.oracle.unref else {}
            if self.may_set_timer(place):
                weights |= {"timeout": 3, "interval": 0.7}
            # Node picks its next timer before the last one's ticks run, and fires it early if they
            # refresh it. Ours are never early.
            if not place.may_be_between_timers:
                weights["refresh"] = 1
        kind = self.pick(**weights)
        if kind in ("tick", "microtask"):
            return [[kind, self.body(place.drain())]]
        if kind == "promise":
            promise = self.promise(place)
            if self.letter != "a" or self.chance(0.7):  # unhandled rejections are logged as a's
                promise = ["then", promise, self.echo(), self.echo()]
            return [["evaluate", promise]]
        if kind == "settle":
            how = self.pick(resolve=3, reject=1)
            return [[how, self.rng.randrange(SHARED_PROMISES), self.outcome(how, place)]]
        return self.handle_steps(kind, place)

    def handle_steps(self, kind, place):
        slot = self.rng.randrange(HANDLES)
        if kind in ("clear", "unref", "ref"):
            return [[kind, slot]]
        if kind == "refresh":
            return [["refresh", slot, self.label()], ["outlast", max(DELAYS)]]
        unref = [["unref", slot]] if self.oracle.unref and self.chance(0.15) else []
        if kind == "immediate":
            return [self.thicket_immediate(slot, place), *unref]
        delay = self.rng.choice(self.delays)
        wait = ["outlast", delay]
        if kind == "timeout":
            return [["timeout", slot, delay, self.body(place.callback("timers"))], *unref, wait]
        body = self.body(place.callback("timers"), first=[wait])
        return [["interval", slot, delay, [body] * self.rng.randint(1, 3)], *unref, wait]

    def thicket_immediate(self, slot, place):
        return ["immediate", slot, self.body(place.callback("check"), first=[["outlast", 0]])]

    def outcome(self, how, place):
        return self.value(place) if how in ("resolve", "return") else ["value", self.label()]

    def echo(self):
        return {"label": self.label(), "steps": [], "end": ["return", ["value", self.label()]]}

    def ending(self, place):
        how = self.pick(**{"return": 4, "throw": 1})
        return [how, self.outcome(how, place)]

    def handler(self, place):
        return self.body(place.reaction()) | {"end": self.ending(place.reaction())}

    def value(self, place):
        kind = self.pick(value=3, promise=3, thenable=1) if self.budget > 0 else "value"
        if kind == "thenable":
            return ["thenable", self.executor(place.reaction())]
        return self.promise(place) if kind == "promise" else ["value", self.label()]

    def executor(self, place):
        """What is given resolve and reject. The first of its calls counts."""
        calls = [self.pick(resolve=5, reject=1, throw=0.5)]
        later = [[self.pick(resolve=1, reject=1, throw=1), ["value", self.label()]]]
        ends = [[how, self.outcome(how, place)] for how in calls] + later * self.chance(0.2)
        return self.body(replace(place, depth=place.depth + 1)) | {"ends": ends}

    def promise(self, place):
        self.budget -= 1
        if self.budget < 0:
            return ["resolved", ["value", self.label()]]
        kind = self.pick(
            resolved=2, rejected=1, new=1, then=4, final=1, combine=1.5, call=2,
            shared=2 * place.in_thicket,
        )  # fmt: skip
        match kind:
            case "resolved":
                return [kind, self.value(place)]
            case "rejected":
                return [kind, ["value", self.label()]]
            case "new":
                return [kind, self.executor(place)]
            case "shared":
                return [kind, self.rng.randrange(SHARED_PROMISES)]
            case "then":
                handlers = [self.handler(place) if self.chance(p) else None for p in (0.8, 0.3)]
                return [kind, self.promise(place), *handlers]
            case "final":
                return ["finally", self.promise(place), self.handler(place)]
            case "combine":
                name = self.rng.choice(["all", "all_settled", "any", "race"])
                return ["combine", name, [self.value(place) for _ in range(self.rng.randint(0, 3))]]
        return self.async_call(place)

    def async_call(self, place):
        first, later = self.body(replace(place, depth=place.depth + 1)), place.reaction()
        awaits = [
            {"value": self.value(later), "catches": self.chance(0.5), **self.body(later)}
            for _ in range(self.rng.randint(0, 3))
        ]
        return ["async", first, awaits, self.ending(later)]

    def thicket(self, place):
        kinds = ["promise", "immediate", "timeout", "interval", "clear", "unref", "refresh", "tick"]
        self.taste = {kind: self.rng.choice([0.2, 1, 1, 3]) for kind in kinds}
        self.budget = self.rng.randint(15, 70)
        place = replace(place, in_thicket=True, depth=0)
        # It takes a whole iteration, whether or not this is in the timers pass before the first.
        anchor = ["immediate", None, {"label": self.label(), "steps": [["outlast", 0]]}]
        return self.body(place, last=[anchor])

    def leaf(self, place):
        self.budget = self.rng.randint(0, 6)
        return self.body(replace(place, depth=1))

    def spine(self, place, length, end):
        """A body with `length` waits below it, one after another, and then `end(place)`."""
        if length == 0:
            return end(place)
        body = self.leaf(place)
        body["steps"] += self.wait(place, lambda later: self.spine(later, length - 1, end))
        return body

    def wait(self, place, rest):
        timers = 1 if self.may_set_timer(place) else 0
        kind = self.pick(
            read=2, read_promise=2, immediate=1, tick=1, timeout=3 * timers, interval=timers
        )
        if kind == "tick":
            return [["tick", rest(place.drain())]]
        if kind == "immediate":
            return [["immediate", None, rest(place.callback("check"))]]
        steps = []
        is_read = kind.startswith("read")
        if place.phase == "poll" or (place.phase == "timers" and not is_read):
            steps.append(["immediate", None, self.leaf(place.callback("check"))])
        if is_read:
            later = place.callback("poll")
            body = rest(later if kind == "read" else later.drain())
            steps.append([kind, self.chance(0.8), body])
        else:
            steps += self.timers(kind, place.callback("timers"), rest)
        return steps[::-1] if len(steps) == 2 and kind != "timeout" else steps

    def timers(self, kind, place, rest):
        *earlier, delay = sorted(self.rng.choices(self.delays, k=self.rng.randint(1, 3)))
        if kind == "interval":
            return [["interval", None, delay, [*(self.leaf(place) for _ in earlier), rest(place)]]]
        steps = []
        for ms in earlier + [NEVER] * self.chance(0.2):
            slot = self.label()
            steps.append(["timeout", slot, ms, self.leaf(place)])
            if ms == NEVER or self.chance(0.3):
                steps.append([self.pick(clear=1, unref=self.oracle.unref), slot])
        return [*steps, ["timeout", None, delay, rest(place)]]


def generate(seed, oracle):
    rng = random.Random(seed)
    is_racing = rng.random() < RACING_SHARE
    if is_racing:  # one strand would keep another's unreferenced work going
        oracle = replace(oracle, unref=False)
    strand = Strand(rng, oracle, "a", DELAYS)
    program = Program(f"seed {seed}", strand.spine(Place(), rng.randint(0, 3), strand.thicket))
    if not is_racing:
        program.before_exit = [strand.thicket(Place())] if rng.random() < 0.15 else []
        return program
    sides = [Strand(rng, oracle, "b", SIDE_DELAYS), Strand(rng, oracle, "c", ())]
    for side in sides:
        program.main["steps"] += side.spine(Place(), rng.randint(1, 2), side.leaf)["steps"]
    program.races = ["".join(pair) for pair in combinations("abc", 2)]
    return program
