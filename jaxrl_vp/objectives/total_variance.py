"""The variance that a long-run total has, with all correlation between rewards."""

from typing import Any

from jaxrl_vp.errors import check_penalty
from jaxrl_vp.objectives.base import Objective
from jaxrl_vp.pytrees import pytree


@pytree
class TotalVariance(Objective):
    """The mean reward less a multiple of the variance of the total reward, per unit of time.

        score = mean - penalty * limit of Var(total reward by time T) / T

    Unlike `MeanVariance`, it counts runs of good or bad luck, and does not depend on when in a
    cycle a reward is booked. No Bellman equation is known for it, so `vp.exact.solve` scores every
    policy of a small model, and searches a large one. The answer's `is_global` says which.

    Attributes:
        penalty: The price of a unit of that variance.

    Examples:
        >>> import jaxrl_vp as vp
        >>> best = vp.exact.solve(vp.problems.load("tijms"), risk=vp.TotalVariance(0.2))
        >>> round(best.score, 6), best.is_global
        (-0.723885, True)
    """

    penalty: float
    risk_setting, risk_name = "penalty", "total_variance"

    def check(self) -> None:
        check_penalty(self.penalty)

    def describe(self) -> str:
        return f"penalty {self.penalty:g} on the variance of the total"

    def risk(self, rates: Any) -> Any:
        return rates.total_variance

    def score(self, rates: Any) -> Any:
        return rates.mean - self.penalty * rates.total_variance if self.penalty else rates.mean
