"""What is known of a stall."""

import enum
from collections.abc import Mapping
from dataclasses import dataclass
from traceback import StackSummary

from pyloop._phases import Phase
from pyloop._words import count


class Cause(enum.StrEnum):
    """Why the loop did not turn."""

    BLOCKING = "blocking"
    COMPUTATION = "computation"
    GARBAGE_COLLECTION = "garbage_collection"
    STARVATION = "starvation"
    FLOOD = "flood"


_PHRASES = {
    Cause.BLOCKING: "a blocking call",
    Cause.COMPUTATION: "computation",
    Cause.GARBAGE_COLLECTION: "garbage collection",
    Cause.STARVATION: "a chain of ticks or microtasks",
    Cause.FLOOD: "a flood of small callbacks",
}


@dataclass(frozen=True, slots=True, kw_only=True)
class Stall:
    """One stretch in which the loop did not get back to poll.

    `filename`, `lineno` and `function` give the innermost frame of the user's own code. They are
    `approximate` if the stack was taken late, or if there is none and they give where the callback
    was defined; for a native callback with no stack they are None.
    """

    duration_ms: float
    cause: Cause
    filename: str | None
    lineno: int | None
    function: str | None
    approximate: bool
    stack: StackSummary
    phase: Phase
    callback: str | None
    callbacks: int
    task: str | None
    context: Mapping[str, object]
    cpu_ms: float
    gc_ms: float
    started_at: float

    def _place(self) -> str:
        function = self.function or self.callback
        if self.filename:
            return f"{self.filename}:{self.lineno} in {function}"
        return function or "an unknown place"

    def __str__(self) -> str:
        details = [f"{self.phase} phase"]
        if self.task is not None:
            details.append(f"task {self.task!r}")
        if self.callbacks > 1:
            details.append(f"{self.callbacks:,} callbacks")
        details += [f"{name}={value!r}" for name, value in self.context.items()]
        return (
            f"Event loop blocked for {self.duration_ms:.0f} ms by {_PHRASES[self.cause]} "
            f"{'near' if self.approximate else 'at'} {self._place()} ({', '.join(details)})"
        )

    def format(self) -> str:
        """Return the one-line description, followed by the stack."""
        return "".join([f"{self}\n", *self.stack.format()]).rstrip()


@dataclass(frozen=True, slots=True)
class BlockingLine:
    """The stalls of one line, added up."""

    count: int
    total_ms: float
    longest: Stall

    def __str__(self) -> str:
        stall = self.longest
        return (
            f"{self.total_ms:8.0f} ms in {count(self.count, 'stall')}, "
            f"longest {stall.duration_ms:.0f} ms ({stall.cause}): {stall._place()}"
        )
