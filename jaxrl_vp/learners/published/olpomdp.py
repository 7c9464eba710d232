"""Bartlett and Baxter's Algorithm 1, as printed."""

from typing import Any, NamedTuple

import jax
from jax import Array

from jaxrl_vp import schedules
from jaxrl_vp.errors import check_number
from jaxrl_vp.learners.gradient.actor import Actor, check_actor
from jaxrl_vp.objectives import MeanVariance
from jaxrl_vp.policies.protocol import Params, Policy
from jaxrl_vp.protocols import Spec, Timestep, Transition
from jaxrl_vp.pytrees import pytree
from jaxrl_vp.schedules import StepSize


class State(NamedTuple):
    actor: Actor
    params: Params


@pytree
class OLPOMDP:
    """On-line gradient ascent on the mean reward of a transition, whatever its duration.

    It follows `exact.parameter_path` on the clock of its summed step sizes. The paper names no step
    sizes, and these suit rewards of about 1.
    """

    policy: Policy | None = None  # mu
    params: Params | None = None  # theta at the start
    trace_decay: float = 0.95  # beta
    weight_decay: float = 0.0  # lambda
    step_size: StepSize = schedules.Polynomial(scale=0.01, offset=99_999.0)  # gamma

    @property
    def objective(self) -> MeanVariance:
        return MeanVariance()

    def check(self) -> None:
        check_actor(self.params, self.trace_decay)
        check_number("weight_decay", self.weight_decay, at_least=0)
        schedules.check_step_size("step_size", self.step_size)

    def init(self, key: Array, spec: Spec) -> State:
        return State(*Actor.start(self.policy, self.params, key, spec))

    def act(self, key: Array, state: State, timestep: Timestep) -> tuple[State, Array]:
        actor, action = state.actor.act(self.policy, state.params, key, timestep)
        return State(actor, state.params), action

    def update(self, state: State, transition: Transition) -> State:
        actor = state.actor.traced(self.policy, state.params, self.trace_decay, transition)
        gamma = schedules.rate(self.step_size, transition.step)
        params = jax.tree.map(
            lambda theta, z: theta + gamma * (transition.reward * z - self.weight_decay * theta),
            state.params,
            actor.trace,
        )
        return State(actor, params)

    def estimates(self, state: State, allowed: Any) -> dict[str, Any]:
        return state.actor.estimates(self.policy, allowed, state.params)
