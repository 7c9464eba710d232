"""Gosavi's Relaxed SMART."""

from typing import Any, NamedTuple

import jax.numpy as jnp
from jax import Array

from jaxrl_vp import schedules, tables
from jaxrl_vp.learners.step_sizes import check_step_sizes
from jaxrl_vp.learners.tabular.action_values import ValueLearner
from jaxrl_vp.learners.tabular.relative_values import STEP_SIZE
from jaxrl_vp.policies.exploration import EpsilonGreedy, Exploration
from jaxrl_vp.protocols import Spec, Transition
from jaxrl_vp.pytrees import pytree
from jaxrl_vp.schedules import Polynomial, StepSize
from jaxrl_vp.tables import Compensated


class RelaxedSMARTState(NamedTuple):
    """What one seed of `RelaxedSMART` has learned."""

    q: Compensated
    visits: Array
    gain: Compensated  # rho
    total_reward: Compensated
    total_time: Compensated
    exploration: Any


@pytree
class RelaxedSMART(ValueLearner):
    """Gosavi's Relaxed SMART, for the average reward of an SMDP or MDP.

    After a transition from state i by action a to state j that pays r and takes time t:

        Q(i, a) += alpha [r - rho t + max over b of Q(j, b) - Q(i, a)]

    If the action was greedy, r and t are added to their totals, and the gain moves by

        rho += beta (total reward / total time - rho)

    The totals weigh states as the exploring policy visits them, so exploration has to die away.

    Attributes:
        fast: The step size alpha, by default (10 / (n + 9))^0.8 at visit n to (i, a).
        slow: The step size beta, by default 10 / (k + 9) at transition k.
        exploration: The rule that picks actions. By default it is epsilon-greedy, with epsilon
            (100 / (k + 99))^0.5.
    """

    fast: StepSize = STEP_SIZE
    slow: StepSize = Polynomial(offset=9.0)
    exploration: Exploration = EpsilonGreedy(Polynomial(offset=99.0, exponent=0.5))

    def check(self) -> None:
        check_step_sizes(fast=self.fast, slow=self.slow)

    def init(self, key: Array, spec: Spec) -> RelaxedSMARTState:
        q, zero = Compensated.zeros(*spec.table_shape), Compensated.zeros()
        visits = tables.zeros(spec, dtype="int32")
        return RelaxedSMARTState(q, visits, zero, zero, zero, self.first_memory(spec))

    def update(self, state: RelaxedSMARTState, transition: Transition) -> RelaxedSMARTState:
        i, a, j = transition.observation, transition.action, transition.next_observation
        r, t, q = transition.reward, transition.duration, state.q.value
        visits, visit = tables.count(state.visits, (i, a))
        alpha, beta = schedules.TwoTimescale(self.fast, self.slow)(transition.step, visit)
        target = r - state.gain.value * t + tables.best(q[j], transition.next_allowed)

        was_greedy = q[i, a] == tables.best(q[i], transition.allowed)  # always so at the first step
        share = was_greedy.astype(float)
        reward, time = state.total_reward.add(share * r), state.total_time.add(share * t)
        gain = state.gain.toward(reward.value / time.value, jnp.where(was_greedy, beta, 0))
        moved = state.q.toward_at((i, a), target, alpha)
        return RelaxedSMARTState(moved, visits, gain, reward, time, state.exploration)

    def rates(self, state: RelaxedSMARTState) -> dict[str, Array]:
        return {"mean": state.gain.value}
