"""Pictures of traces, delays, stalls and races, and the %%pyloop cell magic.

Each picture is self-contained HTML. Only the magic needs IPython.
"""

from typing import Any

from pyloop.notebook._exploration import exploration_html
from pyloop.notebook._histogram import histogram_html
from pyloop.notebook._stalls import stalls_html
from pyloop.notebook._stepper import trace_html, trace_page

__all__ = [
    "exploration_html",
    "histogram_html",
    "load_ipython_extension",
    "stalls_html",
    "trace_html",
    "trace_page",
]


def load_ipython_extension(shell: Any) -> None:
    """Add %%pyloop. IPython calls this for `%load_ext pyloop`."""
    from pyloop.notebook._magic import register

    register(shell)
