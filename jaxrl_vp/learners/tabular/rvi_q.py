"""The RVI Q-learning of Abounadi, Bertsekas and Borkar: the gain is a reference state's value."""

from typing import Any, NamedTuple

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


class RVIQState(NamedTuple):
    values: RelativeValues
    reference: Reference
    exploration: Any


@pytree
class RVIQ(RelativeValueLearner):
    """Relative value iteration Q-learning, for the average reward of an MDP or SMDP."""

    step_size: StepSize = STEP_SIZE
    exploration: Exploration = Uniform()

    def check(self) -> None:
        check_step_sizes(step_size=self.step_size)

    def init(self, key: Array, spec: Spec) -> RVIQState:
        return RVIQState(RelativeValues.start(spec), Reference.start(), self.first_memory(spec))

    def update(self, state: RVIQState, transition: Transition) -> RVIQState:
        values, _ = state.values.step(transition, self.rates(state)["mean"], self.step_size)
        j, best = transition.next_observation, values.best_after(transition)
        reference = state.reference.on_arrival(j, values.visits[j], best)
        return RVIQState(values, reference, state.exploration)

    def rates(self, state: RVIQState) -> dict[str, Array]:
        return {"mean": state.reference.value / state.values.mean_duration.value}
