"""A policy in action, and its eligibility trace: z <- beta z + grad log mu(action)."""

from dataclasses import replace
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

from jaxrl_vp import policies
from jaxrl_vp.errors import check_number
from jaxrl_vp.policies.parameters import check_params
from jaxrl_vp.policies.protocol import Memory, Params, Policy
from jaxrl_vp.protocols import Labelled, Spec, Timestep, Transition
from jaxrl_vp.pytrees import pytree, static
from jaxrl_vp.tables import Compensated


@pytree
class Actor:
    """The part of a learner's state that goes with its policy. None is the default policy."""

    trace: Params  # the paper's z
    memory: Memory
    next_memory: Memory  # drawn with the action, and taken up once that has been learned from
    spec: Spec = static()

    @classmethod
    def start(
        cls, policy: Policy | None, params: Params | None, key: Array, spec: Spec
    ) -> tuple["Actor", Params]:
        policy = policies.resolve(policy, spec)
        params = policies.starting_params(policy, spec, params, key)
        memory = policy.first_memory(spec)
        return cls(zeros_like(params), memory, memory, spec), params

    def act(
        self, policy: Policy | None, params: Params, key: Array, timestep: Timestep
    ) -> tuple["Actor", Array]:
        action, memory = policies.resolve(policy, self.spec).sample(
            key, params, self.memory, timestep.observation, timestep.allowed
        )
        return replace(self, next_memory=memory), action

    def traced(
        self, policy: Policy | None, params: Params, decay: float, transition: Transition
    ) -> "Actor":
        """Add the last choice to the trace."""
        score = jax.grad(policies.resolve(policy, self.spec).log_prob)(
            params,
            self.memory,
            transition.observation,
            transition.allowed,
            transition.action,
            self.next_memory,
        )
        trace = jax.tree.map(lambda old, new: decay * old + new, self.trace, score)
        return replace(self, trace=trace, memory=self.next_memory)

    def estimates(
        self, policy: Policy | None, allowed: Any, params: Params, **alike: Params
    ) -> dict[str, Any]:
        """Name `params`, anything shaped like them, and the policy's table if it has one."""
        policy = policies.resolve(policy, self.spec)
        estimates = {"params": params, **alike}
        if isinstance(policy, policies.Softmax):
            rows = "observation" if policies.is_tabular(policy, self.spec) else "feature"
            estimates = {name: Labelled(x, (rows, "action")) for name, x in estimates.items()}
        if self.spec.is_finite and not policies.has_memory(policy, self.spec):
            estimates["policy"] = policies.probabilities(policy, params, allowed)
        return estimates


def check_actor(params: Params | None, trace_decay: float) -> None:
    """Raise unless the starting parameters are finite and the trace decays."""
    check_params(params)
    check_number("trace_decay", trace_decay, at_least=0, below=1)


def zeros_like(tree: Params) -> Params:
    """Return a pytree of zeros with the same shapes."""
    return jax.tree.map(jnp.zeros_like, tree)


def accumulate(total: Compensated, increments: Params) -> Compensated:
    """`Compensated.add` for a value that is a pytree."""
    sums = jax.tree.map(lambda x, lost, more: Compensated(x, lost).add(more), *total, increments)
    return jax.tree.transpose(jax.tree.structure(increments), None, sums)
