"""Gosavi's Algorithm A-1, as printed."""

from typing import Any

from jax import Array

from jaxrl_vp import tables
from jaxrl_vp.errors import check_discount
from jaxrl_vp.learners.published.gosavi import MU, NU, ModelBuilder
from jaxrl_vp.learners.tabular.three_tables import ThreeTables
from jaxrl_vp.policies.exploration import Exploration, Uniform
from jaxrl_vp.pytrees import pytree
from jaxrl_vp.schedules import StepSize
from jaxrl_vp.targets import Target


@pytree
class A1(ModelBuilder):
    """Gosavi's A-1 as printed: model-building Q-learning for discounted reward.

    Two more tables stand in for the transition probabilities: Q~ for the next state's value, and r~
    for the reward. After a transition from state i by action a to state j that pays r:

        Q(i, a)  <- (1 - mu) Q(i, a)  + mu [r~(i, a) + gamma Q~(i, a)]
        Q~(i, a) <- (1 - nu) Q~(i, a) + nu max over b of Q(j, b)
        r~(i, a) <- (1 - nu) r~(i, a) + nu r

    Source: A. Gosavi, "Reinforcement learning for model building and variance-penalized control".

    Attributes:
        discount: The discount factor, gamma.
        fast: The step size mu, by default log(k + 1) / (k + 1) at transition k.
        slow: The step size nu, by default 10 / (k + 9).
        exploration: The rule that picks actions, from `vp.policies`.
    """

    discount: float = 0.8
    fast: StepSize = MU
    slow: StepSize = NU
    exploration: Exploration = Uniform()

    def check(self) -> None:
        super().check()
        check_discount(self.discount)

    def targets(self, case: Any, exact: Any) -> list[Target]:
        return self._mean_path(case, exact, discount=self.discount)

    def _target(self, model: ThreeTables, pair: tables.Index) -> Array:
        return model.reward[pair] + self.discount * model.next_value[pair]
