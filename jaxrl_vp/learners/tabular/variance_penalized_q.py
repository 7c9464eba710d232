"""Mean-variance control from one stream of experience, without stopping at a local optimum."""

from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxrl_vp import schedules, tables
from jaxrl_vp.errors import check_count, check_penalty
from jaxrl_vp.learners.step_sizes import check_step_sizes, one_over
from jaxrl_vp.learners.tabular.action_values import ValueLearner, greedy_estimates, scored_rates
from jaxrl_vp.learners.tabular.cells import PairRewards
from jaxrl_vp.learners.tabular.lanes import Lanes
from jaxrl_vp.learners.tabular.state_values import StateValues
from jaxrl_vp.objectives import MeanVariance
from jaxrl_vp.policies.exploration import Curious, Exploration
from jaxrl_vp.protocols import Spec, Transition
from jaxrl_vp.pytrees import pytree, static
from jaxrl_vp.schedules import Adaptive, Polynomial, StepSize
from jaxrl_vp.tables import Compensated

# In the greedy choice, beside 1 for the slow advantage. More improves a policy sooner, with noise.
_RECENT_WEIGHT = 0.4


class VariancePenalizedQState(NamedTuple):
    """What one seed of `VariancePenalizedQ` has learned."""

    visits: Array
    pair_moments: Compensated  # (observation, action, feature): mean, variance and any duration
    values: StateValues
    recent: Array  # (observation, action, lane): the advantage, at the fast rate
    advantage: Compensated  # the same at the slow rate
    lanes: Lanes
    exploration: Any


@pytree
class VariancePenalizedQ(ValueLearner):
    """Model-free learning of the globally best mean - penalty * variance of an MDP or SMDP.

    The best score is the largest, over a number y, of the best average reward g of the ordinary
    problem that pays r - penalty (r - y)^2. That function of y has local maxima, so several
    copies of the learner, its lanes, work on the same transitions. Each moves its y to its
    policy's mean, within an interval of its own. The result is that of the lane with the largest g.

    A lane learns values V and advantages A by differential TD. After a transition from state i by
    action a to state j:

        error = E[r - penalty (r - y)^2 - g t | i, a] + V(j) - V(i)
        A(i, a) += slow [error - A(i, a)]
        V(i) += fast error, and g moves with it, if a was greedy

    The Q-values are A + V. Memory grows with states * actions * lanes, whatever the successors.

    Attributes:
        penalty: The price of a unit of variance.
        fast: The step size of the values, by default (50 / (n + 49))^0.7 at visit n to (i, a).
        slow: The step size of the averages that it reports, by default 3 / (n + 2). An `Adaptive`
            schedule is raised for as long as a lane's estimates keep drifting one way.
        exploration: The rule that picks actions, from `vp.policies`.
        lanes: How many values of y are tried side by side. With one, the search is local.

    Examples:
        >>> import jaxrl_vp as vp
        >>> model = vp.problems.load("gosavi-2")
        >>> learner = vp.learners.VariancePenalizedQ(penalty=0.15)
        >>> final = vp.sweep(model, learner, seeds=8, steps=50_000).final.mean("seed")
        >>> final["policy"].values.tolist()
        [[1.0, 0.0], [0.0, 1.0]]
        >>> round(float(final["score"]))  # the optimum is 3.93
        4
    """

    penalty: float = 0.15
    fast: StepSize = Polynomial(offset=49.0, exponent=0.7, clock="visits")
    slow: StepSize = Adaptive(offset=2.0, clock="visits")
    exploration: Exploration = Curious()
    lanes: int = static(default=12)

    @property
    def objective(self) -> MeanVariance:
        return MeanVariance(self.penalty)

    def check(self) -> None:
        check_penalty(self.penalty)
        check_step_sizes(fast=self.fast, slow=self.slow)
        check_count("lanes", self.lanes, at_most=1024)

    def init(self, key: Array, spec: Spec) -> VariancePenalizedQState:
        (states, actions), count = spec.table_shape, int(self.lanes)
        features = 3 if spec.has_durations else 2
        return VariancePenalizedQState(
            visits=tables.zeros(spec, dtype="int32"),
            pair_moments=Compensated.zeros(states, actions, features),
            values=StateValues.start(states, features, count),
            recent=tables.zeros(spec, count),
            advantage=Compensated.zeros(states, actions, count),
            lanes=Lanes.start(jnp.zeros(features), count),
            exploration=self.first_memory(spec),
        )

    def update(
        self, state: VariancePenalizedQState, transition: Transition
    ) -> VariancePenalizedQState:
        pair, reward = (transition.observation, transition.action), transition.reward
        visits, visit = tables.count(state.visits, pair)
        share, old = one_over(visit), state.pair_moments.value[pair]
        sample = [reward, (1 - share) * (reward - old[0]) ** 2, transition.duration]  # Welford
        pair_moments = state.pair_moments.toward_at(pair, jnp.stack(sample[: len(old)]), share)
        state = state._replace(visits=visits, pair_moments=pair_moments)

        # The slow step reads whole tables, so it comes more seldom the larger they are.
        block, within = jnp.divmod(transition.step - 1, max(64, 4 * visits.size))
        lanes, values = lax.cond(
            within == 0,
            lambda: self._slow_step(state, transition.step, block),
            lambda: (state.lanes, state.values),
        )
        return self._fast_step(state._replace(lanes=lanes, values=values), transition, visit)

    def _fast_step(
        self, state: VariancePenalizedQState, transition: Transition, visit: Array
    ) -> VariancePenalizedQState:
        i, a, j = transition.observation, transition.action, transition.next_observation
        fast, slow = schedules.TwoTimescale(self.fast, self.slow)(transition.step, visit)
        lanes, values = state.lanes, state.values
        features = lanes.features(state.pair_moments.value[i, a])
        errors = features - lanes.excess + (values.latest[j] - values.latest[i])
        error = lanes.weigh(errors, self.penalty)

        def worth(*index: Array) -> Array:
            return state.advantage.value[index] + _RECENT_WEIGHT * state.recent[index]

        # Whether the action was greedy must not depend on its outcome, or V would be optimistic.
        is_rival = (state.visits[i] > 0) & (jnp.arange(state.visits.shape[1], dtype=jnp.int32) != a)
        rival = tables.best(worth(i).T, is_rival)
        was_greedy = jnp.where(visit > 1, worth(i, a), -jnp.inf) >= rival
        change = jnp.where(was_greedy, fast, 0)[None] * errors
        return state._replace(
            values=values._replace(
                latest=tables.write(values.latest, i, values.latest[i] + change)
            ),
            recent=tables.move_toward(state.recent, (i, a), error, fast),
            advantage=state.advantage.toward_at((i, a), error, self._hastened(slow, lanes.haste)),
            lanes=lanes._replace(excess=lanes.excess + values.gain_weights[i][None] * change),
        )

    def _slow_step(
        self, state: VariancePenalizedQState, step: Array, block: Array
    ) -> tuple[Lanes, StateValues]:
        pairs = PairRewards(state.visits, *jnp.unstack(state.pair_moments.value, axis=-1))
        only_pair = jnp.sum(state.pair_moments.value, axis=(0, 1))
        first = Lanes.start(only_pair, int(self.lanes))
        lanes = jax.tree.map(partial(jnp.where, block == 0), first, state.lanes)

        count = jnp.maximum(block, 1)
        lanes = lanes.hurried(count)
        rate = self._hastened(schedules.rate(self.slow, step, count), lanes.haste)
        lanes = lanes.averaged(rate, pairs).ranked(pairs, self.penalty)
        values = state.values.averaged(rate)

        # These two are dear, and matter most at the start, so they come ever more seldom.
        cells, values = lax.cond(
            block % (1 + block // 32) == 0,
            lambda: (lanes.new_cells(pairs, self.penalty), values.anchored(pairs, lanes)),
            lambda: (lanes.cells, values),
        )
        return lanes.aimed(cells), values

    def _hastened(self, rate: Array, haste: Array) -> Array:
        if isinstance(self.slow, Adaptive):
            return jnp.minimum(rate * haste, 1)
        return jnp.full_like(haste, rate)

    def action_values(self, state: VariancePenalizedQState, observation: Array | slice) -> Array:
        """Give the advantages to explore by, each with a bonus for how uncertain it is.

        Args:
            state: The learner's state.
            observation: An index or a slice.

        Returns:
            An array with the actions on its last axis.
        """
        # Exploring by the noisy estimate itself would leave an unlucky action untried, and so low.
        index = observation, slice(None), state.lanes.leader
        advantage = state.advantage.value[index]
        return advantage + abs(state.recent[index] - advantage)

    def estimates(self, state: VariancePenalizedQState, allowed: Array) -> dict[str, Array]:
        lanes = state.lanes
        weigh = jax.vmap(partial(lanes.weigh, penalty=self.penalty))
        advantage = state.advantage.value[..., lanes.leader]
        q = advantage + weigh(state.values.average.value)[:, lanes.leader, None]
        policy = greedy_estimates(advantage, allowed, tried=state.visits > 0)["policy"]
        return {"q": tables.hide_barred(q, allowed), "policy": policy} | self.rates(state)

    def rates(self, state: VariancePenalizedQState) -> dict[str, Array]:
        lanes = state.lanes
        moments = lanes.mean, lanes.variance, lanes.duration
        mean, variance, duration = (each[lanes.leader] for each in moments)
        return scored_rates(mean, variance, duration, self.penalty)
