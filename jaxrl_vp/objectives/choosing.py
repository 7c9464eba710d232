"""From the arguments `penalty`, `discount` and `risk` to the one objective that they mean."""

from typing import Any

from jaxrl_vp.errors import InputError, check_penalty
from jaxrl_vp.objectives.base import Objective
from jaxrl_vp.objectives.standard import Discounted, MeanVariance


def objective_from(penalty: Any = 0.0, discount: Any = None, risk: Any = None) -> Objective:
    """Return the objective that the arguments name, and refuse two at once.

    It needs real values, so a learner calls it in `check`. It does not check the objective itself.
    """
    if risk is None and isinstance(penalty, Objective):
        penalty, risk = 0.0, penalty
    given = {"penalty": check_penalty(penalty) or None, "discount": discount, "risk": risk}
    if len(names := [name for name, value in given.items() if value is not None]) > 1:
        raise InputError(f"give a {names[0]} or a {names[1]}, not both: each sets the objective")
    if risk is None:
        return MeanVariance(float(penalty)) if discount is None else Discounted(discount)
    if not isinstance(risk, Objective):
        raise InputError(f"risk must be an objective, such as vp.MeanCVaR(tail=0.1), not {risk!r}")
    return risk
