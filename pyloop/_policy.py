"""The event loop policy. Importing this warns wherever Python deprecates policies."""

import asyncio

from pyloop._loop import Loop


class EventLoopPolicy(asyncio.DefaultEventLoopPolicy):
    """Makes asyncio create pyloop's loops."""

    def new_event_loop(self) -> Loop:
        return Loop()


def install() -> None:
    """Make pyloop the loop of asyncio.run() and asyncio.new_event_loop()."""
    asyncio.set_event_loop_policy(EventLoopPolicy())
