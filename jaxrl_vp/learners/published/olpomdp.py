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


class PublishedOLPOMDPState(NamedTuple):
    """What one seed of the published OLPOMDP has learned."""

    actor: Actor
    params: Params


@pytree
class PublishedOLPOMDP:
    """Bartlett and Baxter's OLPOMDP as printed: on-line gradient ascent on the mean reward.

    After action u at observation y, which pays r, the trace z and the parameters theta move by

        z     <- beta z + grad log mu(u | y, theta)
        theta <- theta + gamma (r z - lambda theta)

    The mean is that of a transition, whatever its duration. The parameters follow
    `exact.parameter_path` on the clock of the summed step sizes. Use it as `published.OLPOMDP`.

    Source: Algorithm 1 of P. Bartlett and J. Baxter, "Stochastic optimization of controlled
    partially observable Markov decision processes".

    Attributes:
        policy: The parameterised policy mu. By default, one that suits the problem's spaces.
        params: Its parameters at the start. By default, the policy's own.
        trace_decay: The decay of the trace, beta.
        weight_decay: The pull of the parameters toward 0, lambda.
        step_size: The step size gamma. The paper names none; the default suits rewards of about 1.
    """

    policy: Policy | None = None
    params: Params | None = None
    trace_decay: float = 0.95
    weight_decay: float = 0.0
    step_size: StepSize = schedules.Polynomial(scale=0.01, offset=99_999.0)

    follows_gradient_ode = True  # so `compare` draws that path, and finds its end point

    @property
    def objective(self) -> MeanVariance:
        return MeanVariance()

    def check(self) -> None:
        check_actor(self.params, self.trace_decay)
        check_number("weight_decay", self.weight_decay, at_least=0)
        schedules.check_step_size("step_size", self.step_size)

    def init(self, key: Array, spec: Spec) -> PublishedOLPOMDPState:
        return PublishedOLPOMDPState(*Actor.start(self.policy, self.params, key, spec))

    def act(
        self, key: Array, state: PublishedOLPOMDPState, timestep: Timestep
    ) -> tuple[PublishedOLPOMDPState, Array]:
        actor, action = state.actor.act(self.policy, state.params, key, timestep)
        return PublishedOLPOMDPState(actor, state.params), action

    def update(self, state: PublishedOLPOMDPState, transition: Transition) -> PublishedOLPOMDPState:
        actor = state.actor.traced(self.policy, state.params, self.trace_decay, transition)
        gamma = schedules.rate(self.step_size, transition.step)
        params = jax.tree.map(
            lambda theta, z: theta + gamma * (transition.reward * z - self.weight_decay * theta),
            state.params,
            actor.trace,
        )
        return PublishedOLPOMDPState(actor, params)

    def estimates(self, state: PublishedOLPOMDPState, allowed: Any) -> dict[str, Any]:
        return state.actor.estimates(self.policy, allowed, state.params)
