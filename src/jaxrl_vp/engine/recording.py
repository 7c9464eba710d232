"""What a sweep keeps along the way."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from jaxrl_vp.engine.columns import without_labels
from jaxrl_vp.errors import InputError, check_count, unknown_name

_EACH_DECADE = (1, 1.5, 2, 3, 5, 7)


@dataclass(frozen=True)
class Record:
    """Which steps and estimates go into `result.trace`. `result.final` always has them all.

    Attributes:
        steps: The steps to record. By default 0, six in each decade, and the last.
        every: Record 0, every multiple of this, and the last step instead.
        estimates: The names to keep; all by default.
        reduce: Runs on the device, on one seed's estimates, and returns the dict to keep.
    """

    steps: Sequence[int] | None = None
    every: int | None = None
    estimates: Sequence[str] | None = None
    reduce: Callable[[dict[str, Any]], dict[str, Any]] | None = None

    def count(self, last: int) -> int:
        """Return the length of `at(last)`, which may be too long to build."""
        if self.every is None:
            return len(self.at(last))
        return math.ceil(last / check_count("every", self.every)) + 1

    def at(self, last: int) -> np.ndarray:
        """Return the recorded steps of a run of `last` steps."""
        if self.steps is not None and self.every is not None:
            raise InputError("a Record takes `steps` or `every`, not both")
        if self.steps is not None:
            chosen = [
                check_count("a recorded step", k, at_least=0, at_most=last) for k in self.steps
            ]
            return np.unique(np.array(chosen, int))
        if self.every is not None:
            return np.append(np.arange(0, last, check_count("every", self.every)), last)
        spaced = np.outer(10 ** np.arange(10), _EACH_DECADE).astype(int)
        return np.unique([0, *spaced[spaced < last], last])

    def contents(self) -> "Record":
        """Return the part that shapes the compiled code, as a key for caching it."""
        names = [self.estimates] if isinstance(self.estimates, str) else self.estimates
        if names is not None and not names:
            raise InputError("a Record needs at least one estimate: for none, give record=None")
        return replace(
            self, steps=None, every=None, estimates=None if names is None else tuple(names)
        )

    def select(self, estimates: dict[str, Any]) -> dict[str, Any]:
        if self.estimates is not None:
            for name in self.estimates:
                if name not in estimates:
                    raise InputError(unknown_name("estimate", name, estimates))
            estimates = {name: estimates[name] for name in self.estimates}
        if self.reduce is None:
            return estimates
        return self.reduce(without_labels(estimates))
