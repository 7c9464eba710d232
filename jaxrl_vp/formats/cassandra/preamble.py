"""What a file says apart from its tables: sizes, names, the discount and the start."""

from collections.abc import Callable, Iterable
from functools import cached_property, partial
from typing import TypeVar

import numpy as np

from jaxrl_vp.errors import ModelError
from jaxrl_vp.formats.cassandra import syntax
from jaxrl_vp.formats.cassandra.syntax import ANY, Declared, Statement
from jaxrl_vp.model import Labels, Start
from jaxrl_vp.model.checks import checked_start
from jaxrl_vp.model.limits import check_shape

T = TypeVar("T")


class Preamble:
    """The statements of a file other than T:, O: and R:, in whatever order they come."""

    def __init__(self, statements: Iterable[Statement]) -> None:
        self._found: dict[str, Statement] = {}
        for statement in statements:
            if not statement.is_table:
                key = statement.head.split()[0]
                if earlier := self._found.get(key):
                    raise statement.error(f"{key} was already given on line {earlier.line}")
                self._found[key] = statement

        self.states, self.actions = self._axis("state"), self._axis("action")
        self.observations = self._axis("observation") if "observations" in self._found else None
        check_shape(self.states.size, self.actions.size)
        self.discount = self._parse("discount", _discount) if "discount" in self._found else None
        self.costs = "values" in self._found and self._parse("values", _are_costs)

    @cached_property
    def labels(self) -> Labels:
        seen = self.observations or self.states
        return Labels(self.states.labels, self.actions.labels, seen.labels)

    @cached_property
    def start(self) -> Start:
        if "start" not in self._found:
            return Start.in_view(np.full(self.states.size, 1 / self.states.size))
        return self._parse("start", self._start)

    def _axis(self, kind: str) -> Declared:
        if f"{kind}s" not in self._found:
            raise ModelError(f"there is no '{kind}s:' statement")
        return self._parse(f"{kind}s", partial(Declared, kind))

    def _parse(self, key: str, parse: Callable[[list[str]], T]) -> T:
        words = self._found[key].words()
        try:
            return parse(words)
        except ModelError as error:
            raise self._found[key].error(error) from None

    def _start(self, words: list[str]) -> Start:
        head, states = self._found["start"].head, self.states
        if head == "start" and len(words) == 1 and words[0].lower() == "uniform":
            words = words if words[0] in states.names else ["*"]
        elif head == "start" and all(map(syntax.is_number, words)):
            index = len(words) == 1 and words[0].isdigit() and (states.size > 1 or words == ["0"])
            named = len(words) != states.size and all(word in states.names for word in words)
            if not index and not named:
                given = Start.in_view(syntax.numbers(" ".join(words), states.size))
                return checked_start(given, Labels(*[states.labels] * 3))
            if self.observations and not named:
                raise ModelError(
                    "in a POMDP, start: takes a probability for each state, not an index. "
                    f"To start in that state, write 'start include: {words[0][:40]}'"
                )
        listed = [states.index(word) for word in words]
        chosen = np.isin(np.arange(states.size), listed) | (ANY in listed)
        support = np.flatnonzero(~chosen if head == "start exclude" else chosen)
        if not len(support):
            raise ModelError("every state is excluded from the start")
        return Start(support, support, np.full(len(support), 1 / len(support)))


def _discount(words: list[str]) -> float:
    discount = syntax.number(" ".join(words))
    if not 0 <= discount <= 1:
        raise ModelError(f"the discount must be from 0 to 1, not {discount:g}")
    return discount


def _are_costs(words: list[str]) -> bool:
    word = " ".join(words)
    if word.lower() not in ("reward", "rewards", "cost", "costs"):
        raise ModelError(f"values must be reward or cost, not {word[:40]!r}")
    return word.lower().startswith("cost")
