"""Any objective's score from simulated rates, with its interval.

An objective reads amounts, such as the mean, from the rates that it is given. Each amount is an
average over seeds, so the score's standard error comes from leaving out one seed at a time.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from jaxrl_vp.errors import InputError
from jaxrl_vp.objectives import MeanCVaR, Objective, Utility
from jaxrl_vp.results.descriptions import describe
from jaxrl_vp.simulation.measurements import Measurement, average
from jaxrl_vp.support import student

Amounts = dict[Any, tuple[np.ndarray, Measurement]]  # each seed's value, and their summary

_RESAMPLES = 24
_LEVELS = 9  # at which a utility is summed
_RATES = "mean", "variance", "total_variance"


@dataclass(frozen=True)
class UtilityKey:
    """Names a utility by its settings, since a score may build its own anew on each call."""

    description: str
    utility: Utility = field(compare=False)


class SimulatedRates:
    """Stands for `exact.Evaluation`, and looks up each amount that an objective reads."""

    def __init__(self, look_up: Callable[[Any], Any], measures: Sequence[str]) -> None:
        self._look_up, self._measures = look_up, measures

    def utility(self, objective: Utility) -> Any:
        return self._look_up(UtilityKey(repr(describe(objective)), objective))

    def cvar(self, tail: float = 0.1) -> Any:
        return self.utility(MeanCVaR(tail))

    @property
    def measures(self) -> dict[str, Any]:
        return {name: self._look_up(("measure", name)) for name in self._measures}

    def __getattr__(self, name: str) -> Any:
        if name not in _RATES:
            raise InputError(f"the objective needs {name!r}, which a simulation does not estimate")
        return self._look_up(name)


@np.errstate(all="ignore")
def amounts_read(objective: Objective, measures: Sequence[str]) -> list[Any]:
    """Find out what an objective's score depends on, before anything is simulated."""
    read: dict[Any, np.ndarray] = {}
    objective.score(SimulatedRates(lambda key: read.setdefault(key, np.ones((1, 1))), measures))
    return list(read)


def candidate_levels(utility: Utility, samples: np.ndarray | None, count: int) -> np.ndarray:
    """(policy, level): levels round the best one for a sample of rewards (policy, seed, slot).

    They span the best levels of resamples, by seed and by reward, with twice the usual variance.
    """
    if samples is None or not utility.has_level:
        return np.zeros((count, 1))
    rng, (_, seeds, slots) = np.random.default_rng(0), samples.shape
    weights = rng.gamma(0.5, size=(_RESAMPLES, seeds, 1)) * rng.gamma(
        0.5, size=(_RESAMPLES, seeds, slots)
    )
    weights = np.vstack([np.ones(seeds * slots), weights.reshape(_RESAMPLES, -1)])
    levels, chosen = np.zeros((count, _LEVELS)), np.linspace(0, _RESAMPLES - 1, _LEVELS - 1)
    for row, rewards in zip(levels, samples.reshape(count, -1), strict=True):
        if (is_drawn := np.isfinite(rewards)).any():
            best, *others = utility.best_level(rewards[is_drawn], weights[:, is_drawn])
            row[:] = best, *np.sort(others)[chosen.round().astype(int)]
    return levels


def at_best_level(samples: np.ndarray, found: Measurement) -> tuple[np.ndarray, Measurement]:
    """Reduce a utility's rates (policy, level, seed) to the best. Any level may be truly best."""
    best = np.arange(len(samples)), found.estimate.argmax(axis=1)
    chosen = Measurement(*(each[best] for each in found))
    highest = found.high.max(axis=1, where=np.isfinite(found.high), initial=-np.inf)
    return samples[best], chosen._replace(high=np.maximum(chosen.high, highest))


def measure_score(
    objective: Objective, amounts: Amounts, measures: Sequence[str], level: float
) -> Measurement:
    """Score policies from the amounts that the objective reads, each shaped (policy, seed)."""

    def score(values: dict[Any, Any]) -> np.ndarray:
        return np.asarray(objective.score(SimulatedRates(values.__getitem__, measures)), float)

    means = {key: found.estimate[:, None] for key, (_, found) in amounts.items()}
    seeds, estimate = next(iter(amounts.values()))[0].shape[-1], score(means)
    others = {key: means[key] + (means[key] - x) / (seeds - 1) for key, (x, _) in amounts.items()}
    error = average(estimate + (seeds - 1) * (estimate - score(others)), level).standard_error
    is_bounded = np.all([np.isfinite(found.standard_error) for _, found in amounts.values()], 0)
    error = np.where(np.isinf(error) & is_bounded, 0, error)

    # Where an amount's interval is wider than Student's, for skew or rare rewards, so is this one.
    estimate, margin = estimate[:, 0], student.margin(error, seeds, level)
    low, high = estimate - margin, estimate + margin
    for key, (_, found) in amounts.items():
        usual = student.margin(found.standard_error, seeds, level)
        down, up = found.estimate - found.low - usual, found.high - found.estimate - usual
        moved = means[key] + np.transpose([-np.fmax(down, 0), np.fmax(up, 0)])
        change = score(means | {key: moved}) - estimate[:, None]
        low, high = (
            low + np.fmin.reduce(change, 1, initial=0),
            high + np.fmax.reduce(change, 1, initial=0),
        )
    return Measurement(estimate, low, high, error)
