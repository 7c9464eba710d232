"""The Differential Q-learning of Wan, Naik and Sutton: the gain moves with every Q-value.

gain <- gain + eta (the change in Q(i, a))
"""

from typing import NamedTuple

from jax import Array

from jaxrl_vp.errors import check_number
from jaxrl_vp.learners.step_sizes import check_step_sizes
from jaxrl_vp.learners.tabular.relative_values import (
    STEP_SIZE,
    RelativeValueLearner,
    RelativeValues,
)
from jaxrl_vp.policies.exploration import Exploration, Uniform
from jaxrl_vp.protocols import Spec, Transition
from jaxrl_vp.pytrees import pytree
from jaxrl_vp.schedules import StepSize
from jaxrl_vp.tables import Compensated


class State(NamedTuple):
    values: RelativeValues
    gain: Compensated  # over a transition of the mean duration


@pytree
class DifferentialQ(RelativeValueLearner):
    """Differential Q-learning, for the average reward of an MDP or SMDP.

    Attributes:
        gain_ratio: The gain's step size as a share of the Q-values' (eta).
    """

    step_size: StepSize = STEP_SIZE
    gain_ratio: float = 0.1
    exploration: Exploration = Uniform()

    def check(self) -> None:
        check_step_sizes(step_size=self.step_size)
        check_number("gain_ratio", self.gain_ratio, above=0)

    def init(self, key: Array, spec: Spec) -> State:
        return State(RelativeValues.start(spec), Compensated.zeros())

    def update(self, state: State, transition: Transition) -> State:
        values, change = state.values.step(transition, self.rates(state)["mean"], self.step_size)
        return State(values, state.gain.add(self.gain_ratio * change))

    def rates(self, state: State) -> dict[str, Array]:
        return {"mean": state.gain.value / state.values.mean_duration.value}
