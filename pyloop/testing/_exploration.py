"""What explore() found."""

import itertools
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

from pyloop.testing._orders import Order, races_among
from pyloop.tracing import UnknownLabelError


@dataclass(frozen=True, repr=False, eq=False)
class Exploration:
    """The orders of marks that explore() found."""

    tokens: Mapping[Order, str]
    """For each order, the `replay` argument that makes it happen again."""
    runs: int
    gaps: tuple[str, ...]
    """Why the search was not complete; empty if it was."""

    @property
    def orders(self) -> set[Order]:
        return set(self.tokens)

    @property
    def complete(self) -> bool:
        """Whether no timing within the model gives any other order."""
        return not self.gaps

    @cached_property
    def races(self) -> set[tuple[str, str]]:
        """The pairs of labels that came in both orders, each as a sorted tuple.

        Each repeat of a label counts as a mark of its own, so a steady alternation is no race.
        """
        return races_among(self.tokens)

    def assert_always_before(self, earlier: str, later: str) -> None:
        """Wherever `later` is marked, `earlier` is too, and only before it.

        Fails if the search was incomplete. A label that no run marked is an UnknownLabelError.
        """
        __tracebackhide__ = True
        known = set(itertools.chain.from_iterable(self.tokens))
        for label in (earlier, later):
            if label not in known:
                raise UnknownLabelError(f"no run marked {label!r}; the labels are {sorted(known)}")
        claim = f"{earlier!r} always comes before {later!r}"
        for order, token in self.tokens.items():
            if later in order and (earlier not in order or earlier in order[order.index(later) :]):
                raise AssertionError(
                    f"expected that {claim}, but one order is\n  {' '.join(order)}\n"
                    f"Run it again with explore(..., replay={token!r})"
                )
        if not self.complete:
            raise AssertionError(
                f"cannot tell whether {claim}, as the search was incomplete: {'; '.join(self.gaps)}"
            )

    def __repr__(self) -> str:
        state = "complete" if self.complete else f"incomplete ({'; '.join(self.gaps)})"
        return f"<Exploration: {len(self.tokens)} orders in {self.runs} runs, {state}>"

    def _repr_html_(self) -> str:
        from pyloop.testing._chart import orders_html

        return orders_html(self.tokens, self.races, self.runs, self.gaps)

    def __str__(self) -> str:
        lines = [repr(self)[1:-1], *(f"  {' '.join(order)}" for order in sorted(self.tokens))]
        if self.races:
            lines.append("Races: " + ", ".join(f"{a} / {b}" for a, b in sorted(self.races)))
        return "\n".join(lines)
