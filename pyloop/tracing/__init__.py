"""Traces: what the loop ran, when, and which line asked for it."""

from pyloop._core import mark
from pyloop._phases import Queue
from pyloop.tracing._records import Event, Job, Mark, Outcome, Wait
from pyloop.tracing._trace import DEFAULT_LIMIT, Trace, trace

__all__ = [
    "DEFAULT_LIMIT",
    "Event",
    "Job",
    "Mark",
    "Outcome",
    "Queue",
    "Trace",
    "Wait",
    "mark",
    "trace",
]
