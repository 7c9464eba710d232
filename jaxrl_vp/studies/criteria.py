"""Decisions with three outcomes: True, False, and None where the seeds cannot tell."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from jaxrl_vp.analysis.statistics.intervals import Interval, equivalence, worst

_AS_DECISION = {"pass": True, "fail": False, "undecided": None, None: None}


def within(error: Interval, tolerance: Any) -> bool | None:
    """Whether every interval lies within its tolerance of 0. A tolerance of NaN skips an entry."""
    verdicts, tolerance = np.broadcast_arrays(
        equivalence(error.low, error.high, tolerance), tolerance
    )
    return _AS_DECISION[worst(verdicts[~np.isnan(tolerance)])]


def above(interval: Interval, threshold: float) -> bool | None:
    return True if interval.low > threshold else False if interval.high <= threshold else None


def below(interval: Interval, threshold: float) -> bool | None:
    return above(Interval(-interval.estimate, -interval.high, -interval.low), -threshold)


def all_of(decisions: Iterable[bool | None]) -> bool | None:
    decisions = list(decisions)
    return False if False in decisions else None if None in decisions else True


def any_of(decisions: Iterable[bool | None]) -> bool | None:
    decisions = list(decisions)
    return True if True in decisions else None if None in decisions else False
