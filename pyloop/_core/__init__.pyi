# The stubs of the extension, one file for each of its parts.

from pyloop._core._executor import *  # noqa: F403
from pyloop._core._health import *  # noqa: F403
from pyloop._core._io import *  # noqa: F403
from pyloop._core._loop import *  # noqa: F403
from pyloop._core._pool import *  # noqa: F403
from pyloop._core._promise import *  # noqa: F403
from pyloop._core._simulation import *  # noqa: F403
from pyloop._core._trace import *  # noqa: F403
