"""Gosavi's Relaxed SMART.

    Q(i, a) <- (1 - alpha) Q(i, a) + alpha [r - rho t + max over b of Q(j, b)]

After a greedy action, r and t are added to their totals and

    rho <- (1 - beta) rho + beta (total reward / total time)

The totals weigh states as the exploring policy visits them, so exploration has to die away.
"""

from typing import Any, NamedTuple

import jax.numpy as jnp
from jax import Array

from jaxrl_vp import schedules, tables
from jaxrl_vp.learners.step_sizes import check_step_sizes
from jaxrl_vp.learners.tabular.action_values import ValueLearner
from jaxrl_vp.learners.tabular.relative_values import STEP_SIZE
from jaxrl_vp.objectives import MeanVariance
from jaxrl_vp.policies.exploration import EpsilonGreedy, Exploration
from jaxrl_vp.protocols import Spec, Transition
from jaxrl_vp.pytrees import pytree
from jaxrl_vp.schedules import Polynomial, StepSize
from jaxrl_vp.tables import Compensated


class RelaxedSMARTState(NamedTuple):
    q: Compensated
    visits: Array
    gain: Compensated  # rho
    total_reward: Compensated
    total_time: Compensated
    exploration: Any


@pytree
class RelaxedSMART(ValueLearner):
    """Relaxed SMART, for the average reward of an SMDP or MDP."""

    fast: StepSize = STEP_SIZE  # alpha
    slow: StepSize = Polynomial(offset=9.0)  # beta
    exploration: Exploration = EpsilonGreedy(Polynomial(offset=99.0, exponent=0.5))

    @property
    def objective(self) -> MeanVariance:
        return MeanVariance()

    def check(self) -> None:
        check_step_sizes(fast=self.fast, slow=self.slow)

    def init(self, key: Array, spec: Spec) -> RelaxedSMARTState:
        q, zero = Compensated.zeros(*spec.table_shape), Compensated.zeros()
        visits = tables.zeros(spec, dtype="int32")
        return RelaxedSMARTState(q, visits, zero, zero, zero, self.first_memory(spec))

    def action_values(self, state: RelaxedSMARTState, observation: Array | slice) -> Array:
        return state.q.value[observation]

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
