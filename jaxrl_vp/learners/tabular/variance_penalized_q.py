"""Mean-variance control from one stream of experience, without stopping at a local optimum."""

from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxrl_vp import schedules, tables
from jaxrl_vp.errors import check_count, check_penalty
from jaxrl_vp.learners.step_sizes import averaging_rate, check_step_sizes, one_over
from jaxrl_vp.learners.tabular.action_values import ValueLearner, greedy_estimates, scored_rates
from jaxrl_vp.learners.tabular.cells import PairRewards
from jaxrl_vp.learners.tabular.lanes import Lanes
from jaxrl_vp.learners.tabular.state_values import GreedyActions, StateValues
from jaxrl_vp.objectives import MeanVariance
from jaxrl_vp.policies.exploration import Curious, Exploration
from jaxrl_vp.protocols import Spec, Timestep, Transition
from jaxrl_vp.pytrees import pytree, static
from jaxrl_vp.schedules import Adaptive, Polynomial, StepSize
from jaxrl_vp.tables import Compensated

_OPTIMISM = 3.0  # standard errors
_OPTIMISTIC_SHARE = 0.125  # of the steps. With more, runs would stray from the policy's own states.
_GOLDEN = 0x9E3779B9  # its multiples spread evenly over 32 bits, in step with no cycle of states


class VariancePenalizedQState(NamedTuple):
    """What one seed of `VariancePenalizedQ` has learned."""

    visits: Array
    pair_moments: Compensated  # (observation, action, feature): mean, variance and any duration
    noise: Array  # (observation, action): the variance of one sample of the leader's advantage
    advantage: Compensated  # (observation, action, lane)
    greedy: GreedyActions
    values: StateValues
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
    At one step in eight, the exploration rule sees each A raised by three standard errors.

    Attributes:
        penalty: The price of a unit of variance.
        fast: The step size of the values, by default (50 / (n + 49))^0.7 at visit n to (i, a).
        slow: The step size of the averages that it reports, by default 3 / (n + 2). An `Adaptive`
            schedule is raised for as long as a lane's estimates keep drifting one way.
        exploration: The rule that picks actions, from `vp.policies`. The default takes few random
            actions, because the standard errors say better which are worth a try.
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
    exploration: Exploration = Curious(epsilon=0.03)
    lanes: int = static(default=8)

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
            noise=tables.zeros(spec),
            advantage=Compensated.zeros(states, actions, count),
            greedy=GreedyActions.start(states, count),
            values=StateValues.start(states, features, count),
            lanes=Lanes.start(features, count),
            exploration=self.first_memory(spec),
        )

    def act(
        self, key: Array, state: VariancePenalizedQState, timestep: Timestep
    ) -> tuple[VariancePenalizedQState, Array]:
        # Now and then each action gets the benefit of the doubt, or an unlucky one would stay low.
        here, turn = (
            timestep.observation,
            jnp.asarray(timestep.step, jnp.uint32) * jnp.uint32(_GOLDEN),
        )
        is_optimistic = turn < jnp.uint32(_OPTIMISTIC_SHARE * 2**32)
        error = jnp.sqrt(state.noise[here] * one_over(jnp.maximum(state.visits[here], 1)))
        values = self.action_values(state, here)
        values = jnp.where(is_optimistic, values + _OPTIMISM * error, values)
        memory, action = self.exploration.explore(key, state.exploration, values, timestep)
        return state._replace(exploration=memory), action

    def update(
        self, state: VariancePenalizedQState, transition: Transition
    ) -> VariancePenalizedQState:
        # The slow step reads whole tables, so it comes more seldom the larger they are.
        block, within = jnp.divmod(transition.step - 1, max(64, 4 * state.visits.size))
        lanes, values = lax.cond(
            within == 0,
            lambda: self._slow_step(state, transition, block),
            lambda: (state.lanes, state.values),
        )
        return self._fast_step(state._replace(lanes=lanes, values=values), transition)

    def _fast_step(
        self, state: VariancePenalizedQState, transition: Transition
    ) -> VariancePenalizedQState:
        i, a, j = transition.observation, transition.action, transition.next_observation
        visits, visit = tables.count(state.visits, (i, a))
        fast, slow = schedules.TwoTimescale(self.fast, self.slow)(transition.step, visit)
        lanes, values = state.lanes, state.values

        old = jax.tree.map(lambda table: table[i, a], state.pair_moments)
        moments, surprises = _welford(old, transition, one_over(visit))
        pair = lanes.measured(moments)
        errors = lanes.features(pair) - lanes.excess + (values.latest[j] - values.latest[i])
        error = lanes.weigh(errors, self.penalty)
        advantage = state.advantage.toward_at((i, a), error, self._hastened(slow, lanes.haste))
        # The error has the pair's mean reward and duration, but their noise counts too.
        deviation = (error - advantage.value[i, a])[lanes.leader]
        deviation += lanes.luck(pair, surprises, self.penalty)

        # Whether the action was greedy must not depend on its outcome, or V would be optimistic.
        change = jnp.where(state.greedy.action[i] == a, fast, 0)[None] * errors
        gain_ratios = values.gain_ratios(i, transition.step)
        return state._replace(
            visits=visits,
            pair_moments=jax.tree.map(
                lambda table, entry: tables.write(table, (i, a), entry), state.pair_moments, moments
            ),
            noise=tables.move_toward(state.noise, (i, a), deviation**2, averaging_rate(visit)),
            advantage=advantage,
            greedy=state.greedy.challenged(i, a, advantage.value[i, a]),
            values=values._replace(
                latest=tables.write(values.latest, i, values.latest[i] + change)
            ),
            lanes=lanes._replace(excess=lanes.excess + gain_ratios[None] * change),
        )

    def _slow_step(
        self, state: VariancePenalizedQState, transition: Transition, block: Array
    ) -> tuple[Lanes, StateValues]:
        count = jnp.maximum(block, 1)
        lanes = state.lanes.recentred().hurried(count)
        pairs = PairRewards(state.visits, *jnp.unstack(lanes.measured(state.pair_moments), axis=-1))
        rate = self._hastened(schedules.rate(self.slow, transition.step, count), lanes.haste)
        values = state.values.averaged(rate, shift=rate * lanes.excess[0])
        lanes = lanes.averaged(rate, pairs).ranked(pairs, self.penalty)

        # These two are dear, and matter most at the start, so they come ever more seldom.
        cells, values = lax.cond(
            block % (1 + block // 32) == 0,
            lambda: (lanes.new_cells(pairs, self.penalty), values.anchored(pairs, lanes)),
            lambda: (lanes.cells, values),
        )
        first = state.lanes.starting_at(transition), state.values
        return jax.tree.map(partial(jnp.where, block == 0), first, (lanes.aimed(cells), values))

    def _hastened(self, rate: Array, haste: Array) -> Array:
        if isinstance(self.slow, Adaptive):
            return jnp.minimum(rate * haste, 1)
        return jnp.full_like(haste, rate)

    def action_values(self, state: VariancePenalizedQState, observation: Array | slice) -> Array:
        return state.advantage.value[observation, :, state.lanes.leader]

    def estimates(self, state: VariancePenalizedQState, allowed: Array) -> dict[str, Array]:
        lanes = state.lanes
        weigh = jax.vmap(partial(lanes.weigh, penalty=self.penalty))
        advantage = state.advantage.value[..., lanes.leader]
        q = advantage + weigh(state.values.average.value)[:, lanes.leader, None]
        policy = greedy_estimates(advantage, allowed, tried=state.visits > 0)["policy"]
        return {"q": tables.hide_barred(q, allowed), "policy": policy} | self.rates(state)

    def rates(self, state: VariancePenalizedQState) -> dict[str, Array]:
        lanes = state.lanes
        moments = lanes.origin + lanes.mean, lanes.variance, lanes.duration
        mean, variance, duration = (each[lanes.leader] for each in moments)
        return scored_rates(mean, variance, duration, self.penalty)


def _welford(old: Compensated, sample: Transition, share: Array) -> tuple[Compensated, Array]:
    """Update a pair's mean, variance and any duration. Also give the sample's excess over each."""
    (mean, variance, *duration), lost = old.value, old.lost[0]
    reward = sample.reward - mean - lost
    surprises = [reward, (1 - share) * reward**2 - variance]
    stacked = jnp.stack(surprises + [sample.duration - each for each in duration])
    return old.add(share * stacked), (1 - share) * stacked
