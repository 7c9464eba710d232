"""Intervals across independent runs, and the equivalence test that is built on them.

The runs are on the last axis. NaN marks a run with no value, which is left out and not counted.
"""

from collections.abc import Iterable
from typing import Any, Literal, NamedTuple

import numpy as np
from scipy.special import ndtri

from jaxrl_vp.support import student
from jaxrl_vp.support.student import average, count_runs

Verdict = Literal["pass", "undecided", "fail"]
_BEST_FIRST: tuple[Verdict, ...] = "pass", "undecided", "fail"


class Interval(NamedTuple):
    """An estimate with the ends of its confidence interval, as numbers or arrays."""

    estimate: Any
    low: Any
    high: Any

    @property
    def margin(self) -> Any:
        return (self.high - self.low) / 2

    def at(self, index: Any) -> "Interval":
        """Pick from an array of intervals."""
        return Interval(*(each[index] for each in self))

    def clipped(self, least: Any, most: Any) -> "Interval":
        """Keep to the values that are possible."""
        return Interval(*(np.clip(each, least, most) for each in self))


def around(estimate: Any, standard_error: Any, runs: Any, level: float) -> Interval:
    """Student's interval. Its ends are NaN where there are fewer than two runs."""
    margin = student.margin(standard_error, runs, level)
    return Interval(estimate, estimate - margin, estimate + margin)


def mean_interval(values: Any, level: float = 0.95, together: int = 1) -> Interval:
    """The mean, with an interval so wide that `together` of them hold at once (Bonferroni).

    Runs that all agree say nothing of how far another could differ, so they give ends of NaN.
    """
    values = np.asarray(values, float)
    error = student.standard_error(values)
    return around(average(values), error, count_runs(values), 1 - (1 - level) / together)


@np.errstate(all="ignore")
def wilson_interval(successes: Any, trials: Any, level: float = 0.95) -> Interval:
    """A share, with an interval that keeps its width at 0 and at 1."""
    share, prior = np.divide(successes, trials), ndtri((1 + level) / 2) ** 2 / trials
    centre = (share + prior / 2) / (1 + prior)
    margin = np.sqrt(prior * share * (1 - share) + prior**2 / 4) / (1 + prior)
    return Interval(share, np.clip(centre - margin, 0, share), np.clip(centre + margin, share, 1))


@np.errstate(all="ignore")
def paired_share_interval(differences: np.ndarray, level: float = 0.95) -> Interval:
    """The mean of values of -1, 0 and 1, with Bonett and Price's interval."""
    estimate, pairs = average(differences), count_runs(differences)
    won, lost = ((np.sum(differences == k, axis=-1) + 1) / (pairs + 2) for k in (1, -1))
    margin = ndtri((1 + level) / 2) * np.sqrt((won + lost - (won - lost) ** 2) / (pairs + 2))
    low, high = won - lost - margin, won - lost + margin
    return Interval(estimate, np.clip(low, -1, estimate), np.clip(high, estimate, 1))


@np.errstate(all="ignore")
def quantiles(values: np.ndarray, shares: Iterable[float]) -> np.ndarray:
    """As `np.nanquantile`, which loops over the leading axes in Python."""
    ordered = np.sort(values, axis=-1)  # NaN goes last
    last = np.maximum(count_runs(values)[..., None] - 1, 0)
    position = last * np.array(list(shares))
    below = np.take_along_axis(ordered, np.floor(position).astype(int), -1)
    above = np.take_along_axis(ordered, np.ceil(position).astype(int), -1)
    return np.moveaxis(below + (above - below) * (position % 1), -1, 0)


def equivalence(low: Any, high: Any, tolerance: Any) -> np.ndarray:
    """Pass an interval that lies within the tolerance of 0, and fail one that lies beyond it."""
    inside = (-tolerance <= low) & (high <= tolerance)
    outside = (high < -tolerance) | (tolerance < low)
    return np.select([inside, outside], ["pass", "fail"], "undecided").astype(object)


def worst(verdicts: Iterable[Verdict | None]) -> Verdict | None:
    """The verdict on the whole, from those on its parts. None stands for a part not judged."""
    return max((each for each in verdicts if each), key=_BEST_FIRST.index, default=None)
