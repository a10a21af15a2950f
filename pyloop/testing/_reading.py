"""What loop.time() returns in an explored run: a float that remembers which points it is made of.

That ties `call_at(loop.time() + 1)` to the moment of the reading, and makes a comparison of
readings a question that the search answers both ways.
"""

import math
import operator
from collections.abc import Callable
from typing import Any

from pyloop._virtual.clock import END_OF_TIME
from pyloop.testing._timeline import TICKS_PER_S, Moment, Timeline

_UNFOLLOWED = "a timer or a comparison depends on arithmetic with loop.time() beyond + and -"

# A sum of points with their factors, and ticks. None stands for any other function of them.
Sum = tuple[dict[int, int], int] | None


def is_finite_time(value: object) -> bool:
    return isinstance(value, int | float) and -END_OF_TIME < value.real < END_OF_TIME


def _sum_of(value: float, timeline: Timeline) -> Sum:
    if isinstance(value, Reading) and value.timeline is timeline:
        return value.sum
    return {}, round(float(value) * TICKS_PER_S)


def _combine(left: Sum, right: Sum, sign: int) -> Sum:
    if left is None or right is None:
        return None
    factors = dict(left[0])
    for point, factor in right[0].items():
        factors[point] = factors.get(point, 0) + sign * factor
    return {point: n for point, n in factors.items() if n}, left[1] + sign * right[1]


def _as_difference(total: Sum) -> tuple[Moment, Moment] | None:
    """Two moments, such that the sum is the first less the second."""
    if total is None or sorted(total[0].values()) not in ([], [1], [-1], [-1, 1]):
        return None
    points = {factor: point for point, factor in total[0].items()}
    return Moment(points.get(1, 0), total[1]), Moment(points.get(-1, 0))


def moment_of(when: float, timeline: Timeline) -> Moment:
    """The moment that a finite deadline stands for."""
    moments = _as_difference(_sum_of(when, timeline))
    if moments is not None and moments[1].point == 0:
        return moments[0]
    timeline.gaps.add(_UNFOLLOWED)
    return Moment(0, math.ceil(float(when) * TICKS_PER_S))


def _linear(name: str, own_sign: int, other_sign: int) -> Callable[["Reading", Any], Any]:
    def method(self: "Reading", other: Any) -> Any:
        value = getattr(float, name)(self, other)
        if not (self.timeline.is_open and is_finite_time(other)):
            return value
        own = _combine(({}, 0), self.sum, own_sign)
        total = _combine(own, _sum_of(other, self.timeline), other_sign)
        return Reading.of(self.timeline, total, value)

    return method


def _opaque(name: str) -> Callable[..., Any]:
    def method(self: "Reading", *other: Any) -> Any:
        value = getattr(float, name)(self, *other)
        is_followed = self.timeline.is_open and type(value) is float
        return Reading.of(self.timeline, None, value) if is_followed else value

    return method


def _comparison(name: str, sign: int, answer: Callable[[bool], bool]) -> Callable[..., Any]:
    """The result is `answer` applied to whether `sign * (self - other) <= 0`."""

    def method(self: "Reading", other: Any) -> Any:
        if self.timeline.is_open and is_finite_time(other):
            moments = _as_difference(_combine(self.sum, _sum_of(other, self.timeline), -1))
            if moments is not None:
                return answer(self.timeline.is_by(*moments[::sign]))
            self.timeline.gaps.add(_UNFOLLOWED)
        return getattr(float, name)(self, other)

    return method


class Reading(float):
    __slots__ = ("sum", "timeline")
    sum: Sum
    timeline: Timeline

    @classmethod
    def of(cls, timeline: Timeline, total: Sum, value: float = math.nan) -> "Reading":
        """`value` is for a result that is not a sum."""
        if total is not None:
            ticks = sum(timeline.times[point] * factor for point, factor in total[0].items())
            value = (ticks + total[1]) / TICKS_PER_S
        reading = cls(value)
        reading.timeline, reading.sum = timeline, total
        return reading

    def __reduce__(self) -> tuple[type[float], tuple[float]]:
        return float, (float(self),)

    __add__ = _linear("__add__", 1, 1)
    __radd__ = _linear("__radd__", 1, 1)
    __sub__ = _linear("__sub__", 1, -1)
    __rsub__ = _linear("__rsub__", -1, 1)
    __mul__ = _opaque("__mul__")
    __rmul__ = _opaque("__rmul__")
    __truediv__ = _opaque("__truediv__")
    __rtruediv__ = _opaque("__rtruediv__")
    __floordiv__ = _opaque("__floordiv__")
    __mod__ = _opaque("__mod__")
    __neg__ = _opaque("__neg__")
    __abs__ = _opaque("__abs__")
    __le__ = _comparison("__le__", 1, bool)
    __gt__ = _comparison("__gt__", 1, operator.not_)
    __ge__ = _comparison("__ge__", -1, bool)
    __lt__ = _comparison("__lt__", -1, operator.not_)
