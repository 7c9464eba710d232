"""The step sizes that several learners share."""

import jax.numpy as jnp
from jax import Array

from jaxrl_vp import schedules
from jaxrl_vp.schedules import StepSize


def check_step_sizes(**step_sizes: StepSize) -> None:
    """Raise unless each is a schedule, or a number that is at least 0."""
    for name, step_size in step_sizes.items():
        schedules.check_step_size(name, step_size)


def stretched_rate(
    step_size: StepSize, step: Array, visit: Array, stretch: float | None, default: float
) -> Array:
    """Read a schedule on a clock that ticks once in `stretch` steps or visits.

    With no `stretch`, an Adaptive schedule takes the `default`, and any other is read as written.
    """
    if stretch is None and not isinstance(step_size, schedules.Adaptive):
        return schedules.rate(step_size, step, visit)
    tick = default if stretch is None else stretch
    step, visit = (1 + (jnp.asarray(n, float) - 1) / tick for n in (step, visit))
    return schedules.rate(step_size, step, visit)


def one_over(n: Array) -> Array:
    """Return the rate of a plain running mean, at its n-th term."""
    return 1 / jnp.asarray(n, float)


def averaging_rate(n: Array) -> Array:
    """Return the rate of a mean that weighs its n-th term by n^2, and so forgets its start."""
    return 3 / jnp.asarray(n + 2, float)
