"""GPOMDP: Bartlett and Baxter's equation (6), the mean of reward times trace at fixed params."""

from typing import Any, NamedTuple

import jax
from jax import Array

from jaxrl_vp.errors import check_penalty
from jaxrl_vp.learners.gradient.actor import Actor, accumulate, check_actor, zeros_like
from jaxrl_vp.learners.gradient.running_score import RunningScore
from jaxrl_vp.learners.step_sizes import one_over
from jaxrl_vp.objectives import MeanVariance
from jaxrl_vp.policies.protocol import Params, Policy
from jaxrl_vp.protocols import Spec, Timestep, Transition
from jaxrl_vp.pytrees import pytree
from jaxrl_vp.tables import Compensated


class GPOMDPState(NamedTuple):
    """What one seed carries from step to step."""

    actor: Actor
    params: Params
    running: RunningScore
    gradient: Compensated  # per transition


@pytree
class GPOMDP:
    """Estimates the policy gradient at fixed parameters, from one stream of experience.

        z <- beta z + grad log mu(action | observation),    gradient = the mean of reward * z

    This is equation (6) of Bartlett and Baxter, "Stochastic optimization of controlled partially
    observable Markov decision processes". Its limit is
    `exact.gradient(model, policy, params, penalty, trace_decay)`. Rewards are not centred, so with
    no penalty and no durations it has the paper's variance too.

    Attributes:
        policy: By default a table, a network or a Gaussian, as the spaces need.
        params: Where to estimate the gradient. By default all seeds share one draw of the
            policy's own start.
        trace_decay: The paper's beta. Nearer to 1, the estimate has less bias and more variance.
        penalty: The price of a unit of variance.

    Examples:
        >>> import jaxrl_vp as vp
        >>> model, policy = vp.problems.load("three-state"), vp.policies.Softmax()
        >>> result = vp.sweep(model, vp.learners.GPOMDP(), seeds=32, steps=50_000, record=None)
        >>> exact = vp.exact.gradient(model, policy, result.final["params"][0], trace_decay=0.95)
        >>> print(abs(result.final["gradient"].mean("seed") - exact).max().item() < 0.01)
        True
    """

    policy: Policy | None = None
    params: Params | None = None
    trace_decay: float = 0.95
    penalty: float = 0.0

    @property
    def objective(self) -> MeanVariance:
        return MeanVariance(self.penalty)

    def check(self) -> None:
        check_actor(self.params, self.trace_decay)
        check_penalty(self.penalty)

    def init(self, key: Array, spec: Spec) -> GPOMDPState:
        actor, params = Actor.start(self.policy, self.params, jax.random.key(0), spec)
        zeros = zeros_like(params)
        return GPOMDPState(actor, params, RunningScore.zeros(), Compensated(zeros, zeros))

    def act(self, key: Array, state: GPOMDPState, timestep: Timestep) -> tuple[GPOMDPState, Array]:
        actor, action = state.actor.act(self.policy, state.params, key, timestep)
        return state._replace(actor=actor), action

    def update(self, state: GPOMDPState, transition: Transition) -> GPOMDPState:
        actor = state.actor.traced(self.policy, state.params, self.trace_decay, transition)
        rate = one_over(transition.step)
        running, utility = state.running.after(transition, self.objective, rate)
        # The trace has mean 0, so only the duration's excess over its mean has a gradient.
        signal = utility - running.score * (transition.duration - running.duration.value)
        change = jax.tree.map(
            lambda z, mean: rate * (signal * z - mean), actor.trace, state.gradient.value
        )
        return GPOMDPState(actor, state.params, running, accumulate(state.gradient, change))

    def estimates(self, state: GPOMDPState, allowed: Any) -> dict[str, Any]:
        gradient = jax.tree.map(state.running.per_time, state.gradient.value)
        return state.actor.estimates(self.policy, allowed, state.params, gradient=gradient)
