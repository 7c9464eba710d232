"""Gosavi's A-1 and A-2, with step sizes that suit the problem and a reference that recurs.

With a discount, errors shrink like n^(-h (1 - discount)) under steps of h / n, so each pair's clock
is stretched by h = 2 / (1 - discount). Without one, nothing tells how slowly the chain mixes, so
the steps are large, and the answers are averages that take their noise out again.
"""

from typing import Any, NamedTuple

import jax.numpy as jnp
from jax import Array

from jaxrl_vp import tables
from jaxrl_vp.errors import check_discount, check_number
from jaxrl_vp.learners.step_sizes import averaging_rate, check_step_sizes, stretched_rate
from jaxrl_vp.learners.tabular.action_values import ValueLearner, greedy_action
from jaxrl_vp.learners.tabular.reference import Reference
from jaxrl_vp.learners.tabular.three_tables import ThreeTables
from jaxrl_vp.policies.exploration import Curious, Exploration
from jaxrl_vp.protocols import Spec, Transition
from jaxrl_vp.pytrees import pytree
from jaxrl_vp.schedules import Adaptive, StepSize
from jaxrl_vp.tables import Compensated

_AVERAGE_STRETCH = 30.0


class Averages(NamedTuple):
    """What average reward needs besides the three tables. Entries are (reward, time)."""

    reference: Reference
    q: Compensated
    reference_value: Compensated
    shortest_duration: Array

    @property
    def gain(self) -> Array:
        reward, time = self.reference_value.value
        # Until the time part is near a possible duration, the ratio means nothing.
        return reward / jnp.maximum(time, self.shortest_duration / 2)

    def after(
        self, transition: Transition, reference: Reference, q: Array, visit: Array
    ) -> "Averages":
        pair = transition.observation, transition.action
        return Averages(
            reference,
            self.q.toward_at(pair, q, averaging_rate(visit)),
            self.reference_value.toward(reference.value, averaging_rate(transition.step)),
            jnp.minimum(self.shortest_duration, transition.duration),
        )


class ModelBuildingQState(NamedTuple):
    """What one seed of `ModelBuildingQ` has learned."""

    model: ThreeTables
    visits: Array
    averages: Averages | None
    exploration: Any


@pytree
class ModelBuildingQ(ValueLearner):
    """Model-building Q-learning, for discounted reward or the average reward of an MDP or SMDP.

    Two more tables stand in for the transition probabilities: Q~ for the next state's value, and r~
    for the reward. After a transition from state i by action a to state j that pays r:

        Q(i, a)  += fast [r~(i, a) + discount Q~(i, a) - Q(i, a)]
        Q~(i, a) += slow [max over b of Q(j, b) - Q~(i, a)]
        r~(i, a) += slow [r - r~(i, a)]

    For average reward, the target of Q is r~ + Q~ less the value of a reference state. Each entry
    then has a reward part and a time part. The gain is the ratio of the reference's parts, and a
    Q-value is reward - gain * time.

    These are `published.A1` and `published.A2`, with step sizes that follow each pair's visits.

    Attributes:
        discount: The discount factor of each transition, or None for average reward.
        fast: The step size of Q, the paper's mu.
        slow: The step size of the other two tables, the paper's nu.
        stretch: The visits or steps to one tick of the schedules' clocks. By default it is
            2 / (1 - discount) for an `Adaptive` schedule, or 30 for average reward, and 1 for any
            other schedule.
        exploration: The rule that picks actions, from `vp.policies`.

    Examples:
        >>> import jaxrl_vp as vp
        >>> model = vp.problems.load("gosavi-1")
        >>> result = vp.sweep(model, vp.learners.ModelBuildingQ(), seeds=8, steps=50_000)
        >>> round(float(result.final["mean"].mean()))  # the optimum is 10.56
        11
    """

    discount: float | None = None
    # About 1 / n^0.6, but from 1/2: with steps near 1, the lag between the tables is unstable.
    fast: StepSize = Adaptive(scale=0.5, offset=2.0, exponent=0.6, clock="visits")
    slow: StepSize = Adaptive(clock="visits")
    stretch: float | None = None
    exploration: Exploration = Curious()

    def check(self) -> None:
        check_step_sizes(fast=self.fast, slow=self.slow)
        if self.discount is not None:
            check_discount(self.discount)
        if self.stretch is not None:
            check_number("stretch", self.stretch, above=0)

    def init(self, key: Array, spec: Spec) -> ModelBuildingQState:
        zeros, averages = Compensated.zeros(*spec.table_shape), None
        if self.discount is None:
            zeros = Compensated.zeros(*spec.table_shape, 2)
            averages = Averages(
                Reference.start(2), zeros, Compensated.zeros(2), jnp.full((), jnp.inf)
            )
        model, visits = ThreeTables(zeros, zeros, zeros), tables.zeros(spec, dtype="int32")
        return ModelBuildingQState(model, visits, averages, self.first_memory(spec))

    def action_values(self, state: ModelBuildingQState, observation: Array | slice) -> Array:
        if state.averages is None:
            return state.model.q.value[observation]
        reward, time = jnp.unstack(state.averages.q.value[observation], axis=-1)
        return reward - state.averages.gain * time

    def update(self, state: ModelBuildingQState, transition: Transition) -> ModelBuildingQState:
        if self.discount is not None:
            return self._discounted_update(state, transition, self.discount)
        assert state.averages is not None
        return self._average_update(state, transition, state.averages)

    def rates(self, state: ModelBuildingQState) -> dict[str, Array]:
        return {} if state.averages is None else {"mean": state.averages.gain}

    def _discounted_update(
        self, state: ModelBuildingQState, transition: Transition, discount: float
    ) -> ModelBuildingQState:
        """Take a step of A-1."""
        pair, j = (transition.observation, transition.action), transition.next_observation
        q, next_value, reward = (table.value for table in state.model)
        visits, visit = tables.count(state.visits, pair)
        targets = ThreeTables(
            q=reward[pair] + discount * next_value[pair],
            next_value=tables.best(q[j], transition.next_allowed),
            reward=transition.reward,
        )
        model = self._moved(state.model, targets, transition, visit, 2 / (1 - discount))
        return state._replace(model=model, visits=visits)

    def _average_update(
        self, state: ModelBuildingQState, transition: Transition, averages: Averages
    ) -> ModelBuildingQState:
        """Take a step of A-2, on entries of (reward, time)."""
        pair, j = (transition.observation, transition.action), transition.next_observation
        q, next_value, reward = (table.value for table in state.model)
        visits, visit = tables.count(state.visits, pair)
        best = q[j, greedy_action(self.action_values(state, j), transition.next_allowed)]
        reference = averages.reference.on_arrival(j, visits[j], best)
        targets = ThreeTables(
            q=reward[pair] + next_value[pair] - reference.value,
            next_value=best,
            reward=jnp.stack([transition.reward, transition.duration]),
        )
        model = self._moved(state.model, targets, transition, visit, _AVERAGE_STRETCH)
        averages = averages.after(transition, reference, q[pair], visit)
        return state._replace(model=model, visits=visits, averages=averages)

    def _moved(
        self,
        model: ThreeTables,
        targets: ThreeTables,
        transition: Transition,
        visit: Array,
        default_stretch: float,
    ) -> ThreeTables:
        mu, nu = (
            stretched_rate(each, transition.step, visit, self.stretch, default_stretch)
            for each in (self.fast, self.slow)
        )
        pair = transition.observation, transition.action
        return model.toward(pair, targets, mu, nu, Compensated.toward_at)
