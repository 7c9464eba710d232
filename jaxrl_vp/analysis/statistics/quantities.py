"""The statistics of one quantity across seeds, at each recorded step."""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from jaxrl_vp.analysis.statistics import intervals
from jaxrl_vp.analysis.statistics.intervals import Interval, Verdict
from jaxrl_vp.analysis.statistics.rates import Rate, fit_rate
from jaxrl_vp.analysis.statistics.series import Series
from jaxrl_vp.support.student import average

QUANTILES = 0.05, 0.25, 0.5, 0.75, 0.95
ROUNDING = 1e-12  # of an exact answer
_FEWEST_UNANIMOUS = 30  # seeds that all agree have no interval, but so many decide a verdict


class Settings(NamedTuple):
    """The options of `compare`."""

    tolerance: float = 0.02
    level: float = 0.95
    curve_seeds: int | None = None
    horizon: int = 1000
    paths: bool = True
    is_penalized: bool = False  # if no point is, a score is just called a mean


class Scale(NamedTuple):
    """A bias passes within the tolerance times `passing`, and fails beyond that times `failing`."""

    passing: Any
    failing: Any


@dataclass(frozen=True, eq=False, repr=False)
class Quantity:
    """Arrays are shaped (step, entry), and are NaN where there is no exact answer.

    Attributes:
        runs: The number of seeds, or of models, that have a value.
        learned: Their mean, with its interval, whose ends are NaN if all seeds agree.
        exact: What it is held against. Where that differs between seeds, its mean.
        bias: The mean error. The intervals of all entries at one step hold together.
        quantiles: (5, step, entry), at 5, 25, 50, 75 and 95%.
        tolerance: (entry,), the largest bias that passes; NaN at an entry that is not judged.
        verdicts: (entry,), at the last step; None at an entry that is not judged.
        by_seed: (step, seed). Each seed's value or, if there are several entries, its root mean
            squared error.
        error: (step,), the root mean squared error over seeds and entries.
    """

    name: str
    steps: np.ndarray
    entries: tuple[str, ...]
    runs: np.ndarray
    learned: Interval
    exact: np.ndarray
    bias: Interval
    rmse: np.ndarray
    quantiles: np.ndarray
    tolerance: np.ndarray
    verdicts: np.ndarray
    by_seed: np.ndarray
    error: np.ndarray
    rate: Rate | None

    @property
    def verdict(self) -> Verdict | None:
        return intervals.worst(self.verdicts)

    @property
    def decisive_bias(self) -> Interval:
        """The bias as verdicts take it: where many seeds all agree, with no doubt round it."""
        return _decisive(self.bias, self.runs)

    @property
    def is_excused(self) -> bool:
        """Whether an entry is left undecided although it misses its tolerance."""
        _, low, high = self.decisive_bias.at(-1)
        misses = intervals.equivalence(low, high, self.tolerance) == "fail"
        return bool((misses & (self.verdicts == "undecided")).any())

    @property
    def has_exact(self) -> bool:
        return bool(np.isfinite(self.exact).any())

    @property
    def is_number(self) -> bool:
        return self.entries == ("",)

    def clipped(self, least: float, most: float) -> "Quantity":
        """Keep the intervals to the values that are possible."""
        bias = self.bias.clipped(least - self.exact, most - self.exact)
        return replace(self, learned=self.learned.clipped(least, most), bias=bias)

    def worst_entries(self, count: int) -> np.ndarray:
        """Choose the entries to show, if not all fit: judged ones first, by bias over tolerance."""
        bias = np.nan_to_num(abs(self.bias.estimate[-1]))
        bias /= np.where(self.tolerance > 0, self.tolerance, 1)
        return np.sort(np.lexsort((-bias, np.isnan(self.tolerance)))[:count])

    def to_frame(self, last_only: bool = False) -> pd.DataFrame:
        """A row for each step and entry."""
        rows = slice(-1 if last_only else 0, None)
        verdicts = np.full(self.runs.shape, None)
        verdicts[-1] = self.verdicts
        columns = {
            "quantity": np.array(self.name, object),
            "entry": np.array(self.entries, object),
            "step": self.steps[:, None],
            "runs": self.runs,
            "exact": self.exact,
            **dict(zip(("learned", "learned_low", "learned_high"), self.learned, strict=True)),
            **dict(zip(("bias", "bias_low", "bias_high"), self.bias, strict=True)),
            "rmse": self.rmse,
            **{f"q{100 * q:02.0f}": v for q, v in zip(QUANTILES, self.quantiles, strict=True)},
            "tolerance": self.tolerance,
            "verdict": verdicts,
        }
        shape = self.runs.shape
        return pd.DataFrame(
            {k: np.broadcast_to(v, shape)[rows].ravel() for k, v in columns.items()}
        )

    def __repr__(self) -> str:
        return f"<Quantity {self.name!r}: {len(self.steps)} steps, {len(self.entries)} entries>"


@np.errstate(all="ignore")
def summarise(
    name: str, series: Series, settings: Settings, exact: Any = np.nan, scale: Any = np.nan
) -> Quantity:
    """Hold `series` against `exact`, which broadcasts to (step, entry, seed).

    An entry passes if its bias is within the tolerance times its `scale`, which is a `Scale` or
    stands for both parts of one. NaN leaves it unjudged.
    """
    values, level, together = series.values, settings.level, len(series.entries)
    runs = np.count_nonzero(values == values, axis=-1)
    errors = values - exact
    errors[abs(errors) <= ROUNDING * np.abs(exact)] = 0
    learned = intervals.mean_interval(values, level, together)
    bias = intervals.mean_interval(errors, level, together)
    if np.ndim(exact) and np.shape(exact)[-1] > 1:
        exact = average(np.where(np.isnan(values), np.nan, exact))[..., None]

    exact = np.broadcast_to(exact, values.shape)[..., 0]
    scale = scale if isinstance(scale, Scale) else Scale(scale, scale)
    tolerance, limit = (np.broadcast_to(settings.tolerance * each, together) for each in scale)
    _, low, high = _decisive(bias, runs).at(-1)
    verdicts = intervals.equivalence(low, high, limit)
    is_resolved = tolerance > ROUNDING * abs(exact[-1])  # or else a real error was just set to 0
    is_near = (intervals.equivalence(low, high, tolerance) == "pass") & is_resolved
    verdicts[(verdicts == "pass") & ~is_near] = "undecided"
    verdicts[np.isnan(tolerance)] = None

    squared = errors**2
    is_judged = ~np.isnan(tolerance)
    by_seed = squared.mean(axis=1, where=(is_judged | ~is_judged.any())[:, None])
    return Quantity(
        name,
        series.steps,
        series.entries,
        runs,
        learned,
        exact,
        bias,
        np.sqrt(average(squared)),
        intervals.quantiles(values, QUANTILES),
        tolerance,
        verdicts,
        by_seed=values[:, 0] if series.entries == ("",) else np.sqrt(by_seed),
        error=np.sqrt(average(by_seed)),
        rate=fit_rate(series.steps, by_seed, level),
    )


def _decisive(bias: Interval, runs: np.ndarray) -> Interval:
    is_unanimous = np.isnan(bias.low) & (runs >= _FEWEST_UNANIMOUS)
    return Interval(*(np.where(is_unanimous, bias.estimate, each) for each in bias))


def summarise_share(name: str, series: Series, settings: Settings) -> Quantity:
    """Summarise values of 0 and 1, with Wilson's interval."""
    quantity = summarise(name, series, settings)
    successes = np.count_nonzero(series.values == 1, axis=-1)
    learned = intervals.wilson_interval(successes, quantity.runs, settings.level)
    return replace(quantity, learned=learned)


def summarise_paired_share(name: str, differences: Series, settings: Settings) -> Quantity:
    """Summarise the differences of two shares, seed by seed."""
    interval = intervals.paired_share_interval(differences.values, settings.level)
    return replace(summarise(name, differences, settings, 0.0), learned=interval, bias=interval)
