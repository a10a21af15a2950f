from types import CodeType
from typing import TypeAlias, final

from pyloop._loop import Loop

_Entry: TypeAlias = tuple[
    int,  # kind
    float,  # time, in milliseconds
    float | None,  # end, or due time
    float,  # a run's length on the real clock
    int,  # which handle
    int,  # iteration
    int,  # phase
    int,  # queue
    bool,  # whether it was made in the running loop's thread
    bool,  # whether the latest run made it
    bool,  # whether the detail is a label
    str | None,  # name or label
    CodeType | str | None,  # detail: the callback's code, its class's name or its label
    str | None,  # task
    str | None,  # file
    int | None,  # line
]

@final
class Recorder:
    """The raw log of one trace."""

    @property
    def dropped(self) -> int: ...
    def __len__(self) -> int: ...
    def __getitem__(self, position: int, /) -> _Entry: ...
    def labels(self) -> list[str]: ...
    def attach(self, loop: Loop, /) -> None:
        """Follow this loop, in place of any other, until either is closed."""
    def close(self) -> None: ...

def open_recorder(limit: int, hidden: tuple[str, ...], boundary: CodeType, /) -> Recorder:
    """Start a log. Lines are sought above `boundary`, in files that start with no `hidden`."""

def mark(label: str, /) -> None: ...
