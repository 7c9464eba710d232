"""The discounted value, and the papers' mean and variance."""

from dataclasses import field
from typing import Any, ClassVar

from jaxrl_vp.errors import check_discount, check_penalty
from jaxrl_vp.objectives.base import Objective, Utility
from jaxrl_vp.pytrees import pytree


@pytree
class Discounted(Objective):
    """The expected sum of rewards, discounted by a factor for each transition.

        score = E[r1 + discount r2 + discount^2 r3 + ...]

    Attributes:
        discount: The factor, from 0 up to but not including 1.
    """

    discount: float = field()  # without this, the base's None would be its default
    penalty: ClassVar[float] = 0.0

    def check(self) -> None:
        check_discount(self.discount)

    def describe(self) -> str:
        return f"discount {self.discount:.15g}"

    @property
    def is_risk_neutral(self) -> bool:
        return True


@pytree
class MeanVariance(Utility):
    """The mean reward less a multiple of the variance of one transition's reward (Gosavi).

        score = (E[r] - penalty E[(r - E[r])^2]) / E[duration]

    Its level is the mean reward of a transition.

    Attributes:
        penalty: The price of a unit of variance. At 0 the objective is the average reward.
    """

    penalty: float = 0.0
    has_level = True
    risk_setting, risk_name = "penalty", "variance"

    def check(self) -> None:
        check_penalty(self.penalty)

    def describe(self) -> str:
        return f"penalty {self.penalty:g}" if self.penalty else "average reward"

    def utility(self, reward: Any, level: Any) -> Any:
        return reward - self.penalty * (reward - level) ** 2

    def level_error(self, reward: Any, level: Any) -> Any:
        return reward - level

    def best_level(self, rewards: Any, weights: Any) -> Any:
        return (weights * rewards).sum(axis=-1) / weights.sum(axis=-1)

    def risk(self, rates: Any) -> Any:
        return rates.variance

    def score(self, rates: Any) -> Any:
        return rates.mean - self.penalty * rates.variance if self.penalty else rates.mean
