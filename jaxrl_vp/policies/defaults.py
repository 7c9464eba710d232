"""The policy that suits given spaces, and what can be said of any policy."""

from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

from jaxrl_vp.errors import InputError
from jaxrl_vp.policies.categorical import MLP, Softmax
from jaxrl_vp.policies.gaussian import Gaussian
from jaxrl_vp.policies.protocol import Params, Policy
from jaxrl_vp.protocols import Box, Spec


def resolve(policy: Policy | None, spec: Spec) -> Policy:
    """Check a policy, or choose the default for an environment.

    Args:
        policy: A policy, or None.
        spec: The environment's spaces.

    Returns:
        The policy. For None, a `Softmax` table if the problem is finite, a `Gaussian` if the
        controls are continuous, and otherwise an `MLP`.
    """
    if policy is None:
        if isinstance(spec.actions, Box):
            return Gaussian()
        return Softmax() if spec.is_finite else MLP()
    if isinstance(policy, type):
        raise InputError(f"policy must be an object, not a class: write {policy.__name__}()")
    methods = "init", "first_memory", "sample", "log_prob"
    if missing := [name for name in methods if not hasattr(policy, name)]:
        hint = " Wrap a function in policies.Custom." if callable(policy) else ""
        raise InputError(
            f"policy must be a Policy, such as policies.Softmax(), but this "
            f"{type(policy).__name__} has no {', '.join(missing)}.{hint}"
        )
    return policy


def has_memory(policy: Policy, spec: Spec) -> bool:
    """Say whether a policy carries anything from one step to the next.

    Args:
        policy: A policy.
        spec: The environment's spaces.

    Returns:
        False if its memory is empty.
    """
    return bool(jax.tree.leaves(jax.eval_shape(lambda: policy.first_memory(spec))))


def probabilities(policy: Policy, params: Params, allowed: Any) -> Array:
    """Tabulate a policy without memory on a finite problem.

    Args:
        policy: The policy.
        params: Its parameters.
        allowed: An (observations, actions) table of booleans.

    Returns:
        The probability of each action, in a table of that shape.
    """

    def row(observation: Array, allowed: Array) -> Array:
        def log_prob(action: Array) -> Array:
            return policy.log_prob(params, (), observation, allowed, action, ())

        return jnp.exp(jax.vmap(log_prob)(jnp.arange(len(allowed), dtype=jnp.int32)))

    return jax.vmap(row)(jnp.arange(len(allowed), dtype=jnp.int32), jnp.asarray(allowed))
