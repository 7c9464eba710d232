"""Checks of the arguments that several exact answers take."""

from typing import Any

import jax
import numpy as np
from numpy.typing import ArrayLike

from jaxrl_vp.errors import InputError, ModelError, check_count, check_number
from jaxrl_vp.model import Model
from jaxrl_vp.objectives import Discounted, Objective, objective_from


def check_model(model: Any) -> None:
    """Refuse anything but a finite model."""
    if not isinstance(model, Model):
        raise InputError(
            f"exact answers need a Model, not a {type(model).__name__}: "
            "get one from problems.load, read_model or Model.from_arrays"
        )


def check_fully_observed(model: Model) -> None:
    """Refuse a model whose state is hidden."""
    check_model(model)
    if model.is_partially_observed:
        raise ModelError(
            f"model {model.name!r} is partially observed, and the exact solvers need the state in "
            "view. Solve model.fully_observed() for an upper bound, or evaluate a given policy"
        )


def checked_objective(
    model: Any, penalty: Any, discount: Any = None, risk: Any = None, *, allows_total: bool = False
) -> Objective:
    """Return the objective that the arguments name. `allows_total` admits a discount of 1."""
    check_model(model)
    objective = objective_from(penalty, discount, risk)
    if objective.discount is not None and allows_total:
        return Discounted(check_number("discount", objective.discount, at_least=0, at_most=1))
    objective.check()
    # A JAX scalar would bring its float32 into the answers.
    return jax.tree.map(lambda x: x.item() if getattr(x, "shape", None) == () else x, objective)


def checked_long_run(model: Any, penalty: Any, risk: Any) -> Objective:
    """The same, for an answer that has no discounted form."""
    objective = checked_objective(model, penalty, None, risk)
    if objective.discount is not None:
        raise InputError(f"this answer needs a long-run objective, not {objective.describe()}")
    return objective


def checked_decay(trace_decay: float | None) -> float:
    """Return beta, which is 1 for the true gradient."""
    if trace_decay is None:
        return 1.0
    return check_number("trace_decay", trace_decay, at_least=0, below=1)


def checked_steps(steps: ArrayLike) -> list[int]:
    """Return numbers of transitions as a flat list."""
    return [check_count("a step", k, at_least=0) for k in np.ravel(steps).tolist()]
