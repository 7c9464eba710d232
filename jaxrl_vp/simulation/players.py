"""A given policy, in any of its forms, as something that picks actions."""

import dataclasses
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxrl_vp import draws, policies
from jaxrl_vp.envs import as_environment
from jaxrl_vp.errors import InputError
from jaxrl_vp.exact.chains.policy_tables import policy_table
from jaxrl_vp.model import Model
from jaxrl_vp.policies.parameters import conform
from jaxrl_vp.protocols import Spec, Timestep
from jaxrl_vp.pytrees import pytree, static


@pytree
class TablePlayer:
    """Draws from (observation, action) probabilities."""

    params: Any = dataclasses.field(repr=False)
    # A learner cannot know what is barred in an observation that it never met.
    skips_barred: bool = static(default=False)

    def start(self, spec: Spec) -> tuple[()]:
        return ()

    def play(self, key: Array, memory: Any, timestep: Timestep) -> tuple[Any, Array]:
        weights = jnp.asarray(self.params)[timestep.observation]
        if self.skips_barred:
            weights = jnp.where(timestep.allowed, weights, 0)
            weights = jnp.where(jnp.any(weights > 0), weights, timestep.allowed)
        return memory, draws.choice(key, weights)


@pytree
class PolicyPlayer:
    """Samples a Policy at fixed parameters."""

    params: Any = dataclasses.field(repr=False)
    policy: policies.Policy = dataclasses.field(repr=False)

    def start(self, spec: Spec) -> Any:
        return self.policy.first_memory(spec)

    def play(self, key: Array, memory: Any, timestep: Timestep) -> tuple[Any, Array]:
        action, memory = self.policy.sample(
            key, self.params, memory, timestep.observation, timestep.allowed
        )
        return memory, action


@pytree
class FunctionPlayer:
    """Calls a function from an observation to an action."""

    function: Callable[[Array], Any] = static()

    def start(self, spec: Spec) -> tuple[()]:
        return ()

    def play(self, key: Array, memory: Any, timestep: Timestep) -> tuple[Any, Array]:
        return memory, self.function(timestep.observation)


def players(problem: Any, policy: Any, params: Any) -> tuple[list[Any], tuple[int, ...]]:
    """Return a player for each policy of a batch, in C order, and the shape of the batch."""
    spec = as_environment(problem).spec
    if hasattr(policy, "log_prob"):
        if params is None:
            raise InputError(f"give the parameters of this {type(policy).__name__} as params=")
        policy = policies.resolve(policy, spec)
        params, batch = conform(policy, spec, params, batched=True)
        return [PolicyPlayer(pick(params, k), policy) for k in np.ndindex(batch)], batch
    if params is not None:
        raise InputError(f"params go with a Policy, not with a {type(policy).__name__}")
    if callable(policy):
        if not isinstance(problem, Model):
            # A new function each time: the user's may close over values that have since changed.
            return [FunctionPlayer(lambda observation: policy(observation))], ()
        policy = [policy(np.int32(k)) for k in range(problem.n_observations)]
    table = _table(problem, spec, getattr(policy, "policy", policy))
    return [TablePlayer(table[k]) for k in np.ndindex(table.shape[:-2])], table.shape[:-2]


def pick(params: Any, index: Any) -> Any:
    """Take one set of parameters from a batch."""
    return jax.tree.map(lambda leaf: leaf[index], params)


def _table(problem: Any, spec: Spec, policy: Any) -> np.ndarray:
    if isinstance(problem, Model):
        return policy_table(policy, problem.allowed_by_observation, problem.labels)
    if not spec.is_finite:
        raise InputError(
            f"the environment has {spec}, so the policy must be a function of the observation, or "
            "a Policy with params"
        )
    return policy_table(policy, np.ones(spec.table_shape, bool))
