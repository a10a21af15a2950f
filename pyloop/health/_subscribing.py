"""Starting an observer, with a warning where it could never see a pyloop."""

import sys
import traceback
import warnings
from itertools import takewhile

from pyloop import _core
from pyloop._asyncio.runs import any_running_loop
from pyloop._directories import PYLOOP
from pyloop._observers import Observer, Subscription


def _level_of_user() -> int:
    """Return the `stacklevel` with which the caller's warning names the user's line."""
    files = (frame.f_code.co_filename for frame, _ in traceback.walk_stack(sys._getframe(1)))
    return 1 + len(list(takewhile(lambda name: name.startswith(PYLOOP), files)))


def subscribe(observer: Observer) -> Subscription:
    """Only in a notebook can a pyloop start inside another loop."""
    running = any_running_loop()
    if running is not None and _core.running_loop(None) is None and "ipykernel" not in sys.modules:
        warnings.warn(
            f"the running loop is a {type(running).__name__} and not a pyloop, so nothing will be "
            "measured; start it with pyloop.run(), or give the server pyloop.new_event_loop",
            RuntimeWarning,
            stacklevel=_level_of_user(),
        )
    return Subscription(observer)
