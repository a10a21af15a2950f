"""How the names of the runtime's files begin, to tell them from the user's."""

import asyncio
import os

ASYNCIO = os.path.dirname(asyncio.__file__) + os.sep
PYLOOP = os.path.dirname(__file__) + os.sep
