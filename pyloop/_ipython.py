"""Finding IPython, where the process runs it."""

import sys
from typing import Any


def ipython_shell() -> Any:
    """Return the IPython shell that this process runs, or None. IPython is never imported."""
    get_ipython = getattr(sys.modules.get("IPython"), "get_ipython", None)
    return None if get_ipython is None else get_ipython()
