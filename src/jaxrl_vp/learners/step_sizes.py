"""The step sizes that several learners share."""

from typing import Any

from jax import Array

from jaxrl_vp import schedules
from jaxrl_vp.schedules import StepSize


def check_step_sizes(**step_sizes: StepSize) -> None:
    for name, step_size in step_sizes.items():
        schedules.check_step_size(name, step_size)


def stretched_rate(step_size: StepSize, stretch: Any, step: Array, visit: Array) -> Array:
    """Read a schedule on a clock that ticks once in `stretch` steps or visits."""
    return schedules.rate(step_size, 1 + (step - 1.0) / stretch, 1 + (visit - 1.0) / stretch)


def averaging_rate(n: Array) -> Array:
    """The rate of a running mean that weighs its n-th term by n^2, and so forgets its start."""
    return 3.0 / (n + 2)
