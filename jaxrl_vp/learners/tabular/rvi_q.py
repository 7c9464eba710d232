"""The RVI Q-learning of Abounadi, Bertsekas and Borkar: the gain is a reference state's value."""

from typing import NamedTuple

from jax import Array

from jaxrl_vp.learners.step_sizes import check_step_sizes
from jaxrl_vp.learners.tabular.reference import Reference
from jaxrl_vp.learners.tabular.relative_values import (
    STEP_SIZE,
    RelativeValueLearner,
    RelativeValues,
)
from jaxrl_vp.policies.exploration import Exploration, Uniform
from jaxrl_vp.protocols import Spec, Transition
from jaxrl_vp.pytrees import pytree
from jaxrl_vp.schedules import StepSize


class State(NamedTuple):
    values: RelativeValues
    reference: Reference


@pytree
class RVIQ(RelativeValueLearner):
    """Relative value iteration Q-learning, for the average reward of an MDP or SMDP."""

    step_size: StepSize = STEP_SIZE
    exploration: Exploration = Uniform()

    def check(self) -> None:
        check_step_sizes(step_size=self.step_size)

    def init(self, key: Array, spec: Spec) -> State:
        return State(RelativeValues.start(spec), Reference.start())

    def update(self, state: State, transition: Transition) -> State:
        values, _ = state.values.step(transition, self.rates(state)["mean"], self.step_size)
        j, best = transition.next_observation, values.best_after(transition)
        return State(values, state.reference.on_arrival(j, values.visits[j], best))

    def rates(self, state: State) -> dict[str, Array]:
        return {"mean": state.reference.value / state.values.mean_duration.value}
