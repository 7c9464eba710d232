"""Gosavi's A-1 and A-2, with step sizes that suit the problem and a reference that recurs.

Discounted, Q moves toward r~ + discount Q~. Errors then shrink like n^(-h (1 - discount)) under
steps of h / n, so each pair's clock is stretched by h = 2 / (1 - discount).

For average reward, Q moves toward r~ + Q~ - (the value of a reference state). Each entry then has
two parts, reward and time, so that SMDPs are solved too: the gain is the ratio of the reference's
parts, and a Q-value is reward - gain * time. No discount tells how slowly the chain mixes, so the
steps are large, and the answers are averages that take their noise out again.
"""

from typing import NamedTuple

import jax.numpy as jnp
from jax import Array

from jaxrl_vp import tables
from jaxrl_vp.errors import check_discount, check_number
from jaxrl_vp.learners.action_values import ValueLearner, greedy_action
from jaxrl_vp.learners.reference import Reference
from jaxrl_vp.learners.step_sizes import averaging_rate, check_step_sizes, stretched_rate
from jaxrl_vp.learners.three_tables import ThreeTables
from jaxrl_vp.objectives import Discounted, MeanVariance, Objective
from jaxrl_vp.policies.exploration import Exploration, Uniform
from jaxrl_vp.protocols import Spec, Transition
from jaxrl_vp.pytrees import pytree
from jaxrl_vp.schedules import Polynomial, StepSize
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


class State(NamedTuple):
    model: ThreeTables
    visits: Array
    averages: Averages | None


@pytree
class ModelBuildingQ(ValueLearner):
    """Model-building Q-learning, for discounted reward or the average reward of an MDP or SMDP.

    Attributes:
        discount: The factor for each transition (gamma), or None for average reward.
        fast: The step size of Q (mu).
        slow: The step size of the model's two tables (nu).
        stretch: Visits or steps to one tick of the schedules' clocks. By default
            2 / (1 - discount), or 30 for average reward. With 1, schedules are read as written.
    """

    discount: float | None = None
    # About 1 / n^0.6, but from 1/2: with steps near 1, the lag between the tables is unstable.
    fast: StepSize = Polynomial(scale=0.5, offset=2.0, exponent=0.6, clock="visits")
    slow: StepSize = Polynomial(clock="visits")
    stretch: float | None = None
    exploration: Exploration = Uniform()

    @property
    def objective(self) -> Objective:
        return MeanVariance() if self.discount is None else Discounted(self.discount)

    def check(self) -> None:
        check_step_sizes(fast=self.fast, slow=self.slow)
        if self.discount is not None:
            check_discount(self.discount)
        if self.stretch is not None:
            check_number("stretch", self.stretch, above=0)

    def init(self, key: Array, spec: Spec) -> State:
        zeros, averages = Compensated.zeros(*spec.table_shape), None
        if self.discount is None:
            zeros = Compensated.zeros(*spec.table_shape, 2)
            averages = Averages(
                Reference.start(2), zeros, Compensated.zeros(2), jnp.full((), jnp.inf)
            )
        return State(ThreeTables(zeros, zeros, zeros), tables.zeros(spec, dtype="int32"), averages)

    def action_values(self, state: State, observation: Array | slice) -> Array:
        if state.averages is None:
            return state.model.q.value[observation]
        reward, time = jnp.unstack(state.averages.q.value[observation], axis=-1)
        return reward - state.averages.gain * time

    def update(self, state: State, transition: Transition) -> State:
        pair, j = (transition.observation, transition.action), transition.next_observation
        q, next_value, reward = (table.value for table in state.model)
        values, averages = self.action_values(state, j), state.averages
        visits, visit = tables.count(state.visits, pair)
        if averages is None:
            best = tables.best(values, transition.next_allowed)
            target, seen = reward[pair] + self.discount * next_value[pair], transition.reward
        else:
            best = q[j, greedy_action(values, transition.next_allowed)]
            reference = averages.reference.on_arrival(j, visits[j], best)
            averages = averages.after(transition, reference, q[pair], visit)
            target = reward[pair] + next_value[pair] - reference.value
            seen = jnp.stack([transition.reward, transition.duration])
        mu, nu = self._step_sizes(transition.step, visit)
        targets = ThreeTables(q=target, next_value=best, reward=seen)
        model = state.model.toward(pair, targets, mu, nu, Compensated.toward_at)
        return State(model, visits, averages)

    def rates(self, state: State) -> dict[str, Array]:
        return {} if state.averages is None else {"mean": state.averages.gain}

    def _step_sizes(self, step: Array, visit: Array) -> list[Array]:
        stretch = self.stretch
        if stretch is None:
            stretch = _AVERAGE_STRETCH if self.discount is None else 2 / (1 - self.discount)
        return [stretched_rate(each, stretch, step, visit) for each in (self.fast, self.slow)]
