"""Traces: what the loop ran, when, and which line asked for it."""

from pyloop._core import mark
from pyloop._phases import Queue
from pyloop.tracing._assertions import IncompleteTraceError, UnknownLabelError
from pyloop.tracing._events import Events
from pyloop.tracing._records import Event, Job, Mark, Outcome, Wait
from pyloop.tracing._trace import DEFAULT_LIMIT, Trace, trace

__all__ = [
    "DEFAULT_LIMIT",
    "Event",
    "Events",
    "IncompleteTraceError",
    "Job",
    "Mark",
    "Outcome",
    "Queue",
    "Trace",
    "UnknownLabelError",
    "Wait",
    "mark",
    "trace",
]
