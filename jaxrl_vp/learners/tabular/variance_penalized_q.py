"""Mean-variance control from one stream of experience, without stopping at a local optimum.

Several lanes learn from the same transitions. Each solves Gosavi's equation (3) with rho replaced
by a number y of its own, which `lanes` moves slowly. The lane with the largest gain g answers.

A lane's reward, r - penalty (r - y)^2 - g t, is a weighted sum of three features: r, r^2 and t. So
the lane runs relative value iteration on the features, under its greedy policy:

    U(i, a) <- U(i, a) + fast [mean features(i, a) - G + U(j, greedy action) - U(i, a)]
    Q(i, a) <- Q(i, a) + slow [weights . U(i, a) - Q(i, a)]

G is the value of a reference state. It tends to the features' means under the greedy policy, and so
gives that policy's mean, variance and duration while another policy explores.
"""

from typing import Any, NamedTuple

import jax.numpy as jnp
from jax import Array, lax

from jaxrl_vp import schedules, tables
from jaxrl_vp.errors import check_count, check_penalty
from jaxrl_vp.learners.step_sizes import check_step_sizes, one_over
from jaxrl_vp.learners.tabular.action_values import (
    ValueLearner,
    greedy_action,
    greedy_estimates,
    scored_rates,
)
from jaxrl_vp.learners.tabular.lanes import Experience, Lanes
from jaxrl_vp.objectives import MeanVariance
from jaxrl_vp.policies.exploration import Exploration, Uniform
from jaxrl_vp.protocols import Spec, Transition
from jaxrl_vp.pytrees import pytree, static
from jaxrl_vp.schedules import Polynomial, StepSize
from jaxrl_vp.tables import Compensated

BLOCK = 64  # transitions between slow steps. The first block only finds the centre.


class VariancePenalizedQState(NamedTuple):
    """What one seed of `VariancePenalizedQ` has learned."""

    first_block: Array  # each transition's reward, and its duration if the task has any
    visits: Array
    features: Compensated  # (observation, action, feature): their running means
    values: Array  # (observation, action, feature, lane): U
    q: Compensated  # (observation, action, lane)
    reference_value: Array  # (feature, lane): G
    lanes: Lanes
    exploration: Any

    @property
    def experience(self) -> Experience:
        return Experience(self.visits, *jnp.unstack(self.features.value, axis=-1))


@pytree
class VariancePenalizedQ(ValueLearner):
    """Q-learning for the globally best mean - penalty * variance of an MDP or SMDP.

    Attributes:
        penalty: The price of a unit of variance (theta).
        fast: The step size of the values U.
        slow: The step size of the averages: of the Q-values at each visit, and of the mean and
            variance at each block of 64 transitions, which counts as a visit.
        exploration: The rule that picks actions, from `vp.policies`.
        lanes: How many cells of the range of rewards are searched. One lane is a local method.
    """

    penalty: float = 0.15
    fast: StepSize = Polynomial(offset=9.0, exponent=0.7, clock="visits")
    slow: StepSize = Polynomial(offset=2.0, clock="visits")
    exploration: Exploration = Uniform()
    lanes: int = static(default=16)

    @property
    def objective(self) -> MeanVariance:
        return MeanVariance(self.penalty)

    def check(self) -> None:
        check_penalty(self.penalty)
        check_step_sizes(fast=self.fast, slow=self.slow)
        check_count("lanes", self.lanes, at_most=1024)

    def init(self, key: Array, spec: Spec) -> VariancePenalizedQState:
        lanes = Lanes.start(int(self.lanes), spec.has_durations)
        features, count = lanes.feature_means.value.shape
        return VariancePenalizedQState(
            first_block=jnp.zeros((BLOCK, len(lanes.centre))),
            visits=tables.zeros(spec, dtype="int32"),
            features=Compensated.zeros(*spec.table_shape, features),
            values=tables.zeros(spec, features, count),
            q=Compensated.zeros(*spec.table_shape, count),
            reference_value=jnp.zeros((features, count)),
            lanes=lanes,
            exploration=self.first_memory(spec),
        )

    def update(
        self, state: VariancePenalizedQState, transition: Transition
    ) -> VariancePenalizedQState:
        step, sample = transition.step, jnp.stack(state.lanes.sample(transition))
        first_block = tables.write(state.first_block, jnp.minimum(step, BLOCK) - 1, sample)
        state = self._fast_step(state._replace(first_block=first_block), transition)
        lanes = lax.cond(
            step % BLOCK == 0, lambda: self._slow_step(state, step), lambda: state.lanes
        )
        return state._replace(lanes=lanes)

    def _fast_step(
        self, state: VariancePenalizedQState, transition: Transition
    ) -> VariancePenalizedQState:
        pair, lanes = (transition.observation, transition.action), state.lanes
        is_learning = transition.step > BLOCK  # until then, every table stays 0
        visit = state.visits[pair] + 1
        visits = tables.write(state.visits, pair, jnp.where(is_learning, visit, 0))
        fast, slow = schedules.TwoTimescale(self.fast, self.slow)(transition.step, visit)

        sample = jnp.where(is_learning, lanes.features(transition), 0)
        features = state.features.toward_at(pair, sample, one_over(visit))
        next_value = _greedy_value(state, transition.next_observation, transition.next_allowed)
        at_reference = transition.next_observation == lanes.reference
        reference_value = jnp.where(at_reference, next_value, state.reference_value)

        target = features.value[pair][:, None] - reference_value + next_value
        value = state.values[pair] + fast * (target - state.values[pair])
        return state._replace(
            visits=visits,
            features=features,
            values=tables.write(state.values, pair, value),
            q=state.q.toward_at(pair, lanes.weigh(value, self.penalty), slow),
            reference_value=reference_value,
        )

    def _slow_step(self, state: VariancePenalizedQState, step: Array) -> Lanes:
        def move() -> Lanes:
            rate = schedules.rate(self.slow, step, visits=step // BLOCK - 1)
            return state.lanes.step(state.reference_value, rate, state.experience, self.penalty)

        return lax.cond(step == BLOCK, lambda: state.lanes.centred_on(state.first_block), move)

    def action_values(self, state: VariancePenalizedQState, observation: Array | slice) -> Array:
        return state.q.value[observation, :, state.lanes.leader]

    def estimates(self, state: VariancePenalizedQState, allowed: Array) -> dict[str, Array]:
        q = self.action_values(state, slice(None))
        return greedy_estimates(q, allowed, tried=state.visits > 0) | self.rates(state)

    def rates(self, state: VariancePenalizedQState) -> dict[str, Array]:
        lanes = state.lanes
        mean, variance, duration = (each[lanes.leader] for each in lanes.moments(state.experience))
        return scored_rates(lanes.centre[0] + mean, variance, duration, self.penalty)


def _greedy_value(state: VariancePenalizedQState, observation: Array, allowed: Array) -> Array:
    """U at each lane's best action. It is G until all are tried, as the first may be an outlier."""
    greedy = greedy_action(state.q.value[observation], allowed[:, None], axis=0)
    actions = jnp.arange(len(allowed), dtype=jnp.int32)
    is_taken = actions[:, None, None] == greedy[None, None]  # faster than a gather
    value = jnp.sum(jnp.where(is_taken, state.values[observation], 0), axis=0)
    is_known = jnp.all((state.visits[observation] > 0) | ~allowed)
    return jnp.where(is_known, value, state.reference_value)
