"""Starting an observer, with a warning where it could never see a pyloop."""

import sys
import warnings
from typing import TYPE_CHECKING

from pyloop import _core
from pyloop._asyncio.runs import any_running_loop
from pyloop._observers import Subscription

if TYPE_CHECKING:
    from pyloop._observers import Observer


def subscribe(observer: "Observer", stacklevel: int) -> Subscription:
    """`stacklevel` counts from the caller. Only in a notebook can a pyloop start inside a loop."""
    running = any_running_loop()
    if running is not None and _core.running_loop(None) is None and "ipykernel" not in sys.modules:
        warnings.warn(
            f"the running loop is a {type(running).__name__} and not a pyloop, so nothing will be "
            "measured; start it with pyloop.run(), or give the server pyloop.new_event_loop",
            RuntimeWarning,
            stacklevel=stacklevel + 1,
        )
    return Subscription(observer)
