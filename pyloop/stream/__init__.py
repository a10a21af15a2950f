"""Node's streams: what files, codecs and sockets have in common."""

from pyloop.stream._base import Stream
from pyloop.stream._emitter import ClosedError, Emitter
from pyloop.stream._pipeline import pipeline
from pyloop.stream._readable import Readable
from pyloop.stream._writable import Writable

__all__ = ["ClosedError", "Emitter", "Readable", "Stream", "Writable", "pipeline"]
