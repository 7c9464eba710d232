"""Watkins's Q-learning.

Q(i, a) <- Q(i, a) + alpha [r + discount max over b of Q(j, b) - Q(i, a)]
"""

from typing import Any, NamedTuple

from jax import Array

from jaxrl_vp import tables
from jaxrl_vp.errors import check_discount, check_number
from jaxrl_vp.learners.step_sizes import check_step_sizes, stretched_rate
from jaxrl_vp.learners.tabular.action_values import ValueLearner
from jaxrl_vp.objectives import Discounted
from jaxrl_vp.policies.exploration import Exploration, Uniform
from jaxrl_vp.protocols import Spec, Transition
from jaxrl_vp.pytrees import pytree
from jaxrl_vp.schedules import Adaptive, StepSize
from jaxrl_vp.tables import Compensated


class QLearningState(NamedTuple):
    q: Compensated
    visits: Array
    exploration: Any


@pytree
class QLearning(ValueLearner):
    """Q-learning, for discounted reward.

    Attributes:
        stretch: Visits or steps to one tick of the schedule's clock. By default it is
            2 / (1 - discount) for an `Adaptive` schedule, and 1 for any other.
    """

    discount: float = 0.8
    step_size: StepSize = Adaptive(clock="visits")
    stretch: float | None = None
    exploration: Exploration = Uniform()

    @property
    def objective(self) -> Discounted:
        return Discounted(self.discount)

    def check(self) -> None:
        check_discount(self.discount)
        check_step_sizes(step_size=self.step_size)
        if self.stretch is not None:
            check_number("stretch", self.stretch, above=0)

    def init(self, key: Array, spec: Spec) -> QLearningState:
        q, visits = Compensated.zeros(*spec.table_shape), tables.zeros(spec, dtype="int32")
        return QLearningState(q, visits, self.first_memory(spec))

    def action_values(self, state: QLearningState, observation: Array | slice) -> Array:
        return state.q.value[observation]

    def update(self, state: QLearningState, transition: Transition) -> QLearningState:
        pair = transition.observation, transition.action
        visits, visit = tables.count(state.visits, pair)
        horizon = 2 / (1 - self.discount)
        alpha = stretched_rate(self.step_size, transition.step, visit, self.stretch, horizon)
        best = tables.best(state.q.value[transition.next_observation], transition.next_allowed)
        target = transition.reward + self.discount * best
        return QLearningState(state.q.toward_at(pair, target, alpha), visits, state.exploration)
