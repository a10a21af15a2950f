"""How late the loop is, how busy it is, and which line blocked it."""

from pyloop.health._buckets import Bucket
from pyloop.health._cooperative import Cooperative, cooperative
from pyloop.health._delay import DelayMonitor, monitor_event_loop_delay
from pyloop.health._histogram import DelaySnapshot, DelayStatistics
from pyloop.health._stall import BlockingLine, Cause, Stall
from pyloop.health._usage import LoopStats, Utilization, event_loop_utilization, loop_stats
from pyloop.health._verdict import Verdict
from pyloop.health._watch import Watch, watch, watch_from_environment

__all__ = [
    "BlockingLine",
    "Bucket",
    "Cause",
    "Cooperative",
    "DelayMonitor",
    "DelaySnapshot",
    "DelayStatistics",
    "LoopStats",
    "Stall",
    "Utilization",
    "Verdict",
    "Watch",
    "cooperative",
    "event_loop_utilization",
    "loop_stats",
    "monitor_event_loop_delay",
    "watch",
    "watch_from_environment",
]
