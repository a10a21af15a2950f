"""Pictures of traces, delays, stalls and races, and the %%pyloop cell magic.

Each picture is self-contained HTML. Only the magic needs IPython.
"""

from typing import Any

from pyloop.health import DelayStatistics, Watch
from pyloop.testing import Exploration
from pyloop.tracing import Trace
from pyloop.tracing._stepper.page import as_document

__all__ = [
    "exploration_html",
    "histogram_html",
    "load_ipython_extension",
    "stalls_html",
    "trace_html",
    "trace_page",
]


def trace_html(trace: Trace) -> str:
    """Return a trace's stepper and timeline, to be placed in any page."""
    return trace._repr_html_()


def trace_page(trace: Trace) -> str:
    """Return trace_html() as a whole document."""
    return as_document(trace_html(trace))


def histogram_html(histogram: DelayStatistics) -> str:
    """Return the plot, the figures and the verdict of a monitor or a snapshot."""
    return histogram._repr_html_()


def stalls_html(watch: Watch) -> str:
    """Return the lines that blocked the longest, each with its source and its stack."""
    return watch._repr_html_()


def exploration_html(result: Exploration) -> str:
    """Return the orders that explore() found, the pairs that race, and the replay tokens."""
    return result._repr_html_()


def load_ipython_extension(shell: Any) -> None:
    """Add %%pyloop. IPython calls this for `%load_ext pyloop`."""
    from pyloop.notebook._magic import register

    register(shell)
