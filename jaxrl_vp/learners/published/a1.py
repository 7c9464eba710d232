"""Gosavi's Algorithm A-1, as printed.

Q(i, a)  <- (1 - mu) Q(i, a)  + mu [r~(i, a) + gamma Q~(i, a)]
Q~(i, a) <- (1 - nu) Q~(i, a) + nu max over b of Q(j, b)
r~(i, a) <- (1 - nu) r~(i, a) + nu r
"""

from jax import Array

from jaxrl_vp import tables
from jaxrl_vp.errors import check_discount
from jaxrl_vp.learners.published.gosavi import MU, NU, ModelBuilder
from jaxrl_vp.learners.tabular.three_tables import ThreeTables
from jaxrl_vp.objectives import Discounted
from jaxrl_vp.policies.exploration import Exploration, Uniform
from jaxrl_vp.pytrees import pytree
from jaxrl_vp.schedules import StepSize


@pytree
class A1(ModelBuilder):
    """Gosavi's A-1 as printed: model-building Q-learning for discounted reward."""

    discount: float = 0.8  # gamma
    fast: StepSize = MU
    slow: StepSize = NU
    exploration: Exploration = Uniform()

    @property
    def objective(self) -> Discounted:
        return Discounted(self.discount)

    def check(self) -> None:
        super().check()
        check_discount(self.discount)

    def target(self, model: ThreeTables, pair: tables.Index) -> Array:
        return model.reward[pair] + self.discount * model.next_value[pair]
