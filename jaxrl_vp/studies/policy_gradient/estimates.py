"""GPOMDP's estimates at one policy, for a range of trace decays, beside the exact gradients."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from jaxrl_vp.analysis.statistics.series import read
from jaxrl_vp.analysis.targets.parameters import Parameters
from jaxrl_vp.engine import Record, sweep
from jaxrl_vp.errors import InputError, check_count
from jaxrl_vp.exact.arguments import checked_decay
from jaxrl_vp.exact.gradients.differentiation import gradient
from jaxrl_vp.learners import GPOMDP
from jaxrl_vp.model import Model


class Estimates(NamedTuple):
    """Each seed's estimates of the gradient, and the true one."""

    params: Any  # where they were taken
    decays: np.ndarray  # rising
    steps: np.ndarray
    values: np.ndarray  # (decay, step, entry, seed)
    true: np.ndarray  # (entry,)
    flatten: Callable[[Any], np.ndarray]  # from a pytree like `params` to those entries


def estimate(
    model: Model, policy: Any, params: Any, trace_decays: ArrayLike, seeds: int, steps: int
) -> Estimates:
    """Run GPOMDP at each trace decay, on the same streams."""
    decays = np.unique([checked_decay(each) for each in np.ravel(trace_decays).tolist()])
    if len(decays) < 2:
        raise InputError(f"trace_decays needs two or more different values, not {decays}")
    seeds, steps = check_count("seeds", seeds, at_least=2), check_count("steps", steps, at_least=10)
    grid, record = {"trace_decay": decays}, Record(estimates=["gradient"])
    cases = sweep(model, GPOMDP(policy, params), seeds, steps, grid=grid, record=record).cases()
    if (own := Parameters.of(cases[0])) is None:
        raise InputError("this policy's parameters cannot be read back from the sweep")
    if params is None:
        params = own.single(own.series.values[-1, :, 0])
    true = own.rows(gradient(model, policy, params))
    if np.linalg.norm(true) <= 1e-12 * abs(model.outcomes.reward).max():
        raise InputError("the gradient is 0 at these params, so it has no direction: give others")
    series = [read(case, "gradient") for case in cases]
    values = np.array([each.values[1:] for each in series])
    return Estimates(params, decays, series[0].steps[1:], values, true, own.rows)
