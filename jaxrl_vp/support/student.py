"""Student's interval for a mean over independent runs.

The runs are on the last axis. NaN marks a run with no value, which is left out and not counted.
"""

from typing import Any

import numpy as np
from scipy.special import stdtrit

_NO_VARIATION = 1e-15  # of a mean: a standard error so small is rounding


def count_runs(values: np.ndarray) -> Any:
    """Count the runs that have a value."""
    return np.count_nonzero(values == values, axis=-1)


@np.errstate(all="ignore")
def average(values: np.ndarray) -> np.ndarray:
    """The mean of the runs that have a value, or NaN if none has."""
    present = ~np.isnan(values)
    if present.all():
        return values.mean(axis=-1)
    return np.where(present, values, 0).sum(axis=-1) / present.sum(axis=-1)


@np.errstate(all="ignore")
def standard_error(values: np.ndarray) -> np.ndarray:
    """That of `average`. Runs that all agree say nothing of how far another could differ: NaN."""
    mean = average(values)
    error = np.sqrt(average((values - mean[..., None]) ** 2) / (count_runs(values) - 1))
    return np.where(error > _NO_VARIATION * abs(mean), error, np.nan)


def margin(error: Any, runs: Any, level: float) -> Any:
    """Half the width of the interval, or NaN where there are fewer than two runs."""
    return error * stdtrit(np.where(runs > 1, runs - 1.0, np.nan), (1 + level) / 2)
