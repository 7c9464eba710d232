"""The rate at which an error falls.

The rate is the least-squares slope of log(root mean squared error) on log(step), over the last
decade of steps. One seed's errors are correlated along its path, so the residuals of that fit say
nothing of its uncertainty. The interval comes from leaving out one whole seed at a time.
"""

from typing import NamedTuple

import numpy as np

from jaxrl_vp.analysis.statistics.intervals import around

_FEWEST_STEPS = 3


class Rate(NamedTuple):
    """error = exp(intercept) * step ** slope, from `first_step` to `last_step`."""

    slope: float
    low: float
    high: float
    intercept: float
    first_step: int
    last_step: int

    def error_at(self, steps: np.ndarray) -> np.ndarray:
        return np.exp(self.intercept + self.slope * np.log(steps))


@np.errstate(all="ignore")
def fit_rate(steps: np.ndarray, squared_errors: np.ndarray, level: float = 0.95) -> Rate | None:
    """Fit errors shaped (step, seed). None if there are too few steps, or no error is left."""
    if np.count_nonzero(steps) < _FEWEST_STEPS:
        return None
    window = steps >= min(steps[-1] / 10, steps[-_FEWEST_STEPS])
    steps, squared = steps[window], squared_errors[window]
    squared = squared[:, np.isfinite(squared).all(axis=0)]
    seeds, totals = squared.shape[1], squared.sum(axis=1)
    if not (np.isfinite(totals) & (totals > 0)).all():
        return None

    log_steps, log_errors = np.log(steps), np.log(totals / seeds) / 2
    weights = log_steps - log_steps.mean()
    weights /= weights @ weights
    slope = weights @ log_errors
    without_one = weights @ np.log(totals[:, None] - squared) / 2
    has_varied = np.ptp(squared, axis=1).any()
    error = np.sqrt((seeds - 1) * without_one.var()) if has_varied else np.nan
    interval = around(slope, error, seeds, level)
    intercept = log_errors.mean() - slope * log_steps.mean()
    low, high = float(interval.low), float(interval.high)
    return Rate(float(slope), low, high, float(intercept), int(steps[0]), int(steps[-1]))
