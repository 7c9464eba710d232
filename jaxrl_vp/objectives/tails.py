"""Objectives that count only bad rewards as risk."""

from typing import Any

from jaxrl_vp.errors import check_number, check_penalty
from jaxrl_vp.objectives.base import Utility
from jaxrl_vp.pytrees import pytree


@pytree
class MeanCVaR(Utility):
    """A blend of the mean reward and the mean of the worst rewards (conditional value at risk).

        score = ((1 - weight) E[r] + weight CVaR) / E[duration]
        CVaR = max over y of y - E[max(y - r, 0)] / tail

    The second line is Rockafellar and Uryasev's form. Its level y is the `tail` quantile of one
    transition's reward in the long run.

    Attributes:
        tail: The share of transitions that count as the worst, above 0 and at most 1.
        weight: The weight of CVaR, from 0 to 1. The mean has the rest.

    Examples:
        >>> import jaxrl_vp as vp
        >>> best = vp.exact.solve(vp.problems.load("gosavi-2"), risk=vp.MeanCVaR(tail=0.1))
        >>> best.policy.tolist(), round(best.score, 3)
        ([1, 0], 5.0)
    """

    tail: float = 0.1
    weight: float = 1.0
    has_level = True
    risk_setting, risk_setting_limit, risk_name = "weight", 1.0, "cvar"

    def check(self) -> None:
        check_number("tail", self.tail, above=0, at_most=1)
        check_number("weight", self.weight, at_least=0, at_most=1)

    def describe(self) -> str:
        weight = "" if self.weight == 1 else f", weight {self.weight:g}"
        return f"CVaR of the worst {100 * self.tail:g}%{weight}"

    @property
    def is_risk_neutral(self) -> bool:
        return self.weight == 0 or self.tail == 1

    def utility(self, reward: Any, level: Any) -> Any:
        in_tail = level - _positive_part(level - reward) / self.tail
        return (1 - self.weight) * reward + self.weight * in_tail

    def level_error(self, reward: Any, level: Any) -> Any:
        return self.tail - 1.0 * (reward < level)

    def best_level(self, rewards: Any, weights: Any) -> Any:
        order = rewards.argsort()
        share = weights[..., order].cumsum(axis=-1)
        return rewards[order][(share >= self.tail * share[..., -1:]).argmax(axis=-1)]


@pytree
class Downside(Utility):
    """The mean reward less a multiple of the shortfall below a target (a lower partial moment).

        score = (E[r] - penalty E[max(target - r, 0)^power]) / E[duration]

    Attributes:
        target: The reward of a transition below which there is a shortfall.
        penalty: The price of a unit of shortfall.
        power: 2 prices the squared shortfall, 1 the shortfall, and 0 the chance of one.

    Examples:
        >>> import jaxrl_vp as vp
        >>> risk = vp.Downside(target=5, penalty=1)
        >>> print(f"{vp.exact.evaluate(vp.problems.load('gosavi-2'), [1, 1], risk=risk).score:.2f}")
        8.50
    """

    target: float
    penalty: float
    power: float = 2
    risk_setting, risk_name = "penalty", "shortfall"

    def check(self) -> None:
        check_number("target", self.target)
        check_penalty(self.penalty)
        check_number("power", self.power, at_least=0)

    def describe(self) -> str:
        power = "" if self.power == 1 else f" to the power {self.power:g}"
        return f"penalty {self.penalty:g} on shortfall below {self.target:g}{power}"

    def utility(self, reward: Any, level: Any = 0.0) -> Any:
        shortfall = _positive_part(self.target - reward)
        return reward - self.penalty * (shortfall > 0) * shortfall**self.power


def _positive_part(x: Any) -> Any:
    """Return max(x, 0), in arithmetic that NumPy and JAX share."""
    return (x + abs(x)) / 2
