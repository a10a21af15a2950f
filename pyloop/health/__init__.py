"""How late the loop is, how busy it is, and which line blocked it."""

from pyloop.health._delay import DelayMonitor, monitor_event_loop_delay
from pyloop.health._histogram import Bucket, DelaySnapshot, DelayStatistics, Verdict
from pyloop.health._usage import LoopStats, Utilization, event_loop_utilization, loop_stats

__all__ = [
    "Bucket",
    "DelayMonitor",
    "DelaySnapshot",
    "DelayStatistics",
    "LoopStats",
    "Utilization",
    "Verdict",
    "event_loop_utilization",
    "loop_stats",
    "monitor_event_loop_delay",
]
