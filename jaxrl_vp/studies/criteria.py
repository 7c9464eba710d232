"""Decisions with three outcomes: True, False, and None where the seeds cannot tell."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from jaxrl_vp.analysis.statistics.intervals import Interval, equivalence, worst

_AS_DECISION = {"pass": True, "fail": False, "undecided": None, None: None}
_RISING = False, None, True


def within(error: Interval, tolerance: Any) -> bool | None:
    """Whether every interval lies within its tolerance of 0. A tolerance of NaN skips an entry."""
    verdicts = equivalence(error.low, error.high, tolerance)
    return _AS_DECISION[worst(verdicts[np.broadcast_to(~np.isnan(tolerance), verdicts.shape)])]


def above(interval: Interval, threshold: float) -> bool | None:
    """Whether the interval lies above the threshold, or None if it straddles it."""
    return True if interval.low > threshold else False if interval.high <= threshold else None


def below(interval: Interval, threshold: float) -> bool | None:
    """Whether the interval lies below the threshold, or None if it straddles it."""
    return above(Interval(-interval.estimate, -interval.high, -interval.low), -threshold)


def all_of(decisions: Iterable[bool | None]) -> bool | None:
    """The conjunction, in three-valued logic."""
    return min(decisions, key=_RISING.index, default=True)


def any_of(decisions: Iterable[bool | None]) -> bool | None:
    """The disjunction, in three-valued logic."""
    return max(decisions, key=_RISING.index, default=False)
