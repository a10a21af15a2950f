"""Assertions on a trace, and the explanations that they fail with."""

import abc
import difflib
import inspect
import itertools
import traceback
from collections.abc import Callable, Iterable, Iterator, Sequence
from types import CodeType

from pyloop._callables import qualified_name, without_partials
from pyloop._phases import Phase
from pyloop._sources import place
from pyloop.tracing._contents import incomplete
from pyloop.tracing._log import Log, short_name
from pyloop.tracing._records import Event, Mark
from pyloop.tracing._text import SHOWN_ROWS, columns, milliseconds

__tracebackhide__ = True  # pytest shows the test's line, not ours

_WHY = ("iter", "phase", "queue", "callback", "scheduled at")


class UnknownLabelError(AssertionError, LookupError):
    """An assertion named something of which the trace knows nothing."""


class IncompleteTraceError(AssertionError):
    """The trace does not hold enough to decide an assertion."""


class Assertions(abc.ABC):
    """Each raises AssertionError if its claim is false, or cannot be shown to be true."""

    limit: int

    @property
    @abc.abstractmethod
    def dropped(self) -> int: ...

    @property
    @abc.abstractmethod
    def _log(self) -> Log: ...

    def _whole_log(self) -> Log:
        log = self._log
        if self.dropped:
            raise IncompleteTraceError(incomplete(self.dropped, self.limit))
        return log

    def assert_order(self, *labels: str) -> None:
        """The marks are exactly these, in this order."""
        _check_labels("assert_order", labels, 1)
        log = self._whole_log()
        actual = [mark.label for mark in log.marks]
        if actual == list(labels):
            return
        pairs = list(itertools.zip_longest(labels, log.marks))
        first = next(i for i, (want, got) in enumerate(pairs) if not got or got.label != want)
        start = max(0, first - SHOWN_ROWS // 4)
        rows = [
            (
                "" if got and got.label == want else ">",
                str(number),
                "-" if want is None else want,
                *((got.label, *_why(log, got)) if got else ("-", *[""] * len(_WHY))),
            )
            for number, (want, got) in enumerate(pairs[start : start + SHOWN_ROWS], start + 1)
        ]
        table = columns(("", "#", "expected", "actual", *_WHY), rows, ("#", "iter"))
        report = f"expected {len(labels)} marks and got {len(actual)}:\n{table}"
        if missing := sorted(set(labels).difference(actual), key=labels.index):
            raise UnknownLabelError(f"{_unknown(missing[0], actual)}\n{report}")
        raise AssertionError(f"the order differs from mark {first + 1} on; {report}")

    def assert_before(self, *labels: str) -> None:
        """Every mark of each label precedes every mark of the next. Other marks are ignored."""
        _check_labels("assert_before", labels, 2)
        log = self._whole_log()
        for earlier, later in itertools.pairwise(_find(log, labels)):
            if earlier[-1].position >= later[0].position:
                raise AssertionError(
                    f"expected {earlier[0].label!r} before {later[0].label!r}, but it came after:\n"
                    + _explain(log, [later[0], earlier[-1]])
                )

    def assert_phase(self, label: str, phase: str) -> None:
        """Every mark of this label was made in this phase."""
        _check_labels("assert_phase", [label], 1)
        if phase not in list(Phase):
            raise ValueError(f"{phase!r} is not a phase; the phases are {', '.join(Phase)}")
        log = self._whole_log()
        if wrong := [mark for mark in _find(log, [label])[0] if mark.phase != phase]:
            actual = f"in {wrong[0].phase}" if wrong[0].phase else "outside the loop"
            raise AssertionError(
                f"expected {label!r} in the {phase} phase, but it came {actual}:\n"
                + _explain(log, wrong)
            )

    def assert_same_iteration(self, *labels: str) -> None:
        """Every mark of these labels was made in one iteration of one loop."""
        _check_labels("assert_same_iteration", labels, 2)
        log = self._whole_log()
        marks = sorted(itertools.chain.from_iterable(_find(log, labels)))
        turns = {(mark.loop, mark.iteration) for mark in marks}
        if len(turns) > 1 or (None, None) in turns:
            raise AssertionError(
                f"expected {', '.join(map(repr, labels))} in one iteration, but got:\n"
                + _explain(log, marks)
            )

    def assert_never_ran(self, what: str | Callable[..., object]) -> None:
        """A label was never marked, or a callback, given as itself or by name, never ran.

        So that a misspelling cannot pass, the callback must have been scheduled, and the label must
        be written in a callback that was scheduled or be the argument of a scheduled mark().
        """
        name, code = (what, None) if isinstance(what, str) else _identify(what)
        log = self._whole_log()
        marks = [mark for mark in log.marks if mark.label == what]
        names = {job.name for job in log.jobs}
        labels = _possible_labels(log) if isinstance(what, str) else set()
        if code is None:
            events = [event for event in log.events if _is_called(event.name, name)]
            is_known = name in labels or any(_is_called(each, name) for each in names)
        else:
            events = [log.events[number] for number in log.codes.get(code, ())]
            is_known = code in log.codes
        if marks or events:
            table = _explain(log, marks) if marks else _explain_events(events)
            raise AssertionError(f"expected {name!r} never to run, but it did:\n{table}")
        if not is_known:
            raise UnknownLabelError(
                f"no callback that was scheduled is called {name!r} or could have marked it"
                f"{_suggestion(name, (names | labels) - {name})}. To test a label that is made "
                "elsewhere, use `assert label not in trace.marks`."
            )

    def assert_no_callback_longer_than(self, limit_ms: float) -> None:
        """No callback took longer than this, on the loop's clock or on the real one."""
        if not limit_ms >= 0:
            raise ValueError(f"limit_ms must be zero or more, not {limit_ms!r}")
        log = self._whole_log()
        if not log.events:
            raise IncompleteTraceError("the trace saw no callback: did the code run on pyloop?")
        if slow := [event for event in log.events if _took_ms(event) > limit_ms]:
            slow.sort(key=_took_ms, reverse=True)
            raise AssertionError(
                f"expected no callback longer than {limit_ms} ms, but {slow[0].name} took "
                f"{_took_ms(slow[0]):.3f} ms:\n{_explain_events(slow)}"
            )


def _check_labels(function: str, labels: Sequence[object], fewest: int) -> None:
    for label in labels:
        if not isinstance(label, str):
            raise TypeError(f"{function}() takes each label as a str, not {type(label).__name__}")
    if len(labels) < fewest:
        raise TypeError(f"{function}() needs at least {'two labels' if fewest > 1 else 'a label'}")


def _find(log: Log, labels: Sequence[str]) -> list[list[Mark]]:
    """The marks of each label, of which there must be some."""
    by_label: dict[str, list[Mark]] = {}
    for mark in log.marks:
        by_label.setdefault(mark.label, []).append(mark)
    for label in labels:
        if label not in by_label:
            raise UnknownLabelError(f"{_unknown(label, by_label)}\n{_explain(log, log.marks)}")
    return [by_label[label] for label in labels]


def _unknown(label: str, known: Iterable[str]) -> str:
    return f"{label!r} was never marked{_suggestion(label, set(known))}"


def _suggestion(word: str, known: set[str]) -> str:
    return "".join(
        f" (did you mean {near!r}?)" for near in difflib.get_close_matches(word, known, 1)
    )


def _identify(callback: object) -> tuple[str, CodeType | None]:
    if not callable(callback):
        raise TypeError(f"assert_never_ran() takes a label or a callable, not {callback!r}")
    function = without_partials(callback)
    return short_name(qualified_name(function)), getattr(function, "__code__", None)


def _is_called(name: str, wanted: str) -> bool:
    return name == wanted or name.endswith(f".{wanted}")


def _possible_labels(log: Log) -> set[str]:
    """The strings in the callbacks' code, but for the code that is asserting, misspelt or not."""
    asserting = {frame.f_code for frame, _ in traceback.walk_stack(inspect.currentframe())}

    def strings(constants: Iterable[object]) -> Iterator[str]:
        for constant in constants:
            if isinstance(constant, str):
                yield constant
            elif isinstance(constant, tuple):
                yield from strings(constant)
            elif isinstance(constant, CodeType) and constant not in asserting:
                yield from strings(constant.co_consts)

    return log.promised.union(strings(log.codes))


def _took_ms(event: Event) -> float:
    return max(event.duration_ms, event.real_ms)


def _why(log: Log, mark: Mark) -> tuple[str, ...]:
    if mark.event is not None:
        return _why_event(log.events[mark.event])
    iteration = "" if mark.iteration is None else str(mark.iteration)
    return iteration, mark.phase or "", "", "(none)", place(mark.filename, mark.lineno)


def _why_event(event: Event) -> tuple[str, ...]:
    name = event.name if event.task is None else f"{event.name} ({event.task})"
    return str(event.iteration), event.phase, event.queue, name, place(event.filename, event.lineno)


def _more(records: Sequence[object]) -> str:
    return f"\n... and {len(records) - SHOWN_ROWS} more" if len(records) > SHOWN_ROWS else ""


def _explain(log: Log, marks: Sequence[Mark]) -> str:
    rows = [(mark.label, *_why(log, mark)) for mark in marks[:SHOWN_ROWS]]
    return columns(("mark", *_WHY), rows, ("iter",)) + _more(marks) if marks else "(no marks)"


def _explain_events(events: Sequence[Event]) -> str:
    rows = [
        (milliseconds(_took_ms(e)), *_why_event(e), place(e.source_filename, e.source_lineno))
        for e in events[:SHOWN_ROWS]
    ]
    return columns(("took ms", *_WHY, "starts at"), rows, ("took ms", "iter")) + _more(events)
