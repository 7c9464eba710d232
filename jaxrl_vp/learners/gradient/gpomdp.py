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


class State(NamedTuple):
    actor: Actor
    params: Params
    running: RunningScore
    gradient: Compensated  # per transition


@pytree
class GPOMDP:
    """Estimates `exact.gradient(model, policy, params, penalty, trace_decay)`.

    Rewards are not centred, so with no penalty and no durations this is the paper's estimate, with
    the paper's variance. Without `params`, all seeds share one draw of the policy's own start.
    """

    policy: Policy | None = None
    params: Params | None = None
    trace_decay: float = 0.95  # beta
    penalty: float = 0.0

    @property
    def objective(self) -> MeanVariance:
        return MeanVariance(self.penalty)

    def check(self) -> None:
        check_actor(self.params, self.trace_decay)
        check_penalty(self.penalty)

    def init(self, key: Array, spec: Spec) -> State:
        actor, params = Actor.start(self.policy, self.params, jax.random.key(0), spec)
        zeros = zeros_like(params)
        return State(actor, params, RunningScore.zeros(), Compensated(zeros, zeros))

    def act(self, key: Array, state: State, timestep: Timestep) -> tuple[State, Array]:
        actor, action = state.actor.act(self.policy, state.params, key, timestep)
        return state._replace(actor=actor), action

    def update(self, state: State, transition: Transition) -> State:
        actor = state.actor.traced(self.policy, state.params, self.trace_decay, transition)
        rate = one_over(transition.step)
        running, utility = state.running.after(transition, self.penalty, rate)
        # The trace has mean 0, so only the duration's excess over its mean has a gradient.
        signal = utility - running.score * (transition.duration - running.duration.value)
        change = jax.tree.map(
            lambda z, mean: rate * (signal * z - mean), actor.trace, state.gradient.value
        )
        return State(actor, state.params, running, accumulate(state.gradient, change))

    def estimates(self, state: State, allowed: Any) -> dict[str, Any]:
        gradient = jax.tree.map(state.running.per_time, state.gradient.value)
        return state.actor.estimates(self.policy, allowed, state.params, gradient=gradient)
