"""RVI Q-learning."""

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
    """What one seed of `RVIQ` has learned."""

    values: RelativeValues
    reference: Reference
    exploration: Any


@pytree
class RVIQ(RelativeValueLearner):
    """Relative value iteration Q-learning, for the average reward of an MDP or SMDP.

    This is the algorithm of Abounadi, Bertsekas and Borkar. After a transition from state i by
    action a to state j that pays r:

        Q(i, a) += alpha [r - g T(i, a) + max over b of Q(j, b) - Q(i, a)]

    The gain g is the value of a reference state; one that is visited twice as often takes over.
    T(i, a) is the pair's mean duration. In an SMDP the step is also divided by it, relative to the
    mean duration of all transitions.

    Attributes:
        step_size: The step size alpha, by default (10 / (n + 9))^0.8 at visit n to (i, a).
        exploration: The rule that picks actions, from `vp.policies`.
    """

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
