"""Policies that remember: a window of past observations, and a finite-state controller."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxrl_vp import draws
from jaxrl_vp.errors import InputError, check_count, check_number
from jaxrl_vp.policies import categorical, networks
from jaxrl_vp.policies.defaults import has_memory, resolve
from jaxrl_vp.policies.distributions import log_chance, shifted
from jaxrl_vp.policies.protocol import Params, Policy
from jaxrl_vp.protocols import Box, Discrete, Spec
from jaxrl_vp.pytrees import pytree, static

MOST_WINDOWS = 1_000_000


@pytree
class Past:
    """The earlier observations in a window: the digits of one integer, or the rows of an array."""

    value: Array
    spec: Spec = static()


@pytree
class Window:
    """A policy of the last few observations, for a process whose state is partly hidden.

    Discrete observations reach the inner policy as the digits of one number in base O, oldest
    first, so a table has params (O ** length, actions). Continuous ones are stacked, oldest first.
    Observations from before the start count as 0.

    Attributes:
        length: How many observations it sees, the present one included.
        policy: A policy without memory that acts on them. By default, as for a learner.
    """

    length: int = static(default=2)
    policy: Policy | None = None

    def check(self) -> None:
        check_count("length", self.length, at_most=1000)

    def init(self, key: Array, spec: Spec) -> Params:
        inner = resolve(self.policy, spec)
        if has_memory(inner, self._widened(spec)):
            raise InputError("the policy inside a Window must have no memory of its own")
        return inner.init(key, self._widened(spec))

    def first_memory(self, spec: Spec) -> Past:
        if isinstance(spec.observations, Discrete):
            return Past(jnp.int32(0), spec)
        return Past(jnp.zeros((self.length - 1, *spec.observations.shape)), spec)

    def next_memories(self, spec: Spec) -> np.ndarray:
        windows, _ = self._widened(spec).table_shape
        n, _ = spec.table_shape
        return np.arange(windows).reshape(-1, n, 1) % (windows // n)

    def sample(
        self, key: Array, params: Params, memory: Past, observation: Array, allowed: Any
    ) -> tuple[Array, Past]:
        window, kept = self.slide(memory, observation)
        action, _ = resolve(self.policy, memory.spec).sample(key, params, (), window, allowed)
        return action, Past(kept, memory.spec)

    def log_prob(
        self,
        params: Params,
        memory: Past,
        observation: Array,
        allowed: Any,
        action: Array,
        next_memory: Past,
    ) -> Array:
        window, _ = self.slide(memory, observation)
        return resolve(self.policy, memory.spec).log_prob(params, (), window, allowed, action, ())

    def slide(self, past: Past, observation: Array) -> tuple[Array, Array]:
        """Add an observation to the window.

        Args:
            past: The policy's memory.
            observation: The present observation.

        Returns:
            The full window, which the inner policy sees, and the part of it to remember.
        """
        space = past.spec.observations
        if isinstance(space, Discrete):
            window = past.value * space.n + observation
            return window, window % space.n ** (self.length - 1)
        window = jnp.concatenate([past.value, observation[None]])
        return window, window[1:]

    def _widened(self, spec: Spec) -> Spec:
        space = spec.observations
        if isinstance(space, Box):
            return Spec(Box((self.length, *space.shape)), spec.actions)
        if space.n**self.length > MOST_WINDOWS:
            raise InputError(
                f"{space.n:,} observations make over {MOST_WINDOWS:,} windows of length "
                f"{self.length}: use a shorter one, or a Controller"
            )
        return Spec(Discrete(space.n**self.length), spec.actions)


@pytree
class Controller:
    """A finite-state controller: a policy that learns what to remember.

    Its params are `{"memory": (M, O, M), "action": (M, O, A)}`, for O observations and A actions.
    In memory m, seeing y, it moves to memory n by the softmax of `params["memory"][m, y]`, and then
    acts by the softmax of `params["action"][n, y]`.

    If all memories act alike, the moves between them have no gradient, and if the moves forget the
    past, no memory is worth acting on. So the logits start at random.

    Attributes:
        memories: M, the number of its states. Spare ones make poor local maxima rarer.
        asymmetry: The standard deviation of the starting logits.
    """

    memories: int = static(default=4)
    asymmetry: float = 1.0

    def check(self) -> None:
        check_count("memories", self.memories, at_most=1000)
        check_number("asymmetry", self.asymmetry, at_least=0)

    def init(self, key: Array, spec: Spec) -> dict[str, Array]:
        n_observations, n_actions = spec.table_shape
        widths = {"memory": self.memories, "action": n_actions}
        return {
            name: self.asymmetry * networks.normal(key, (self.memories, n_observations, width))
            for key, (name, width) in zip(jax.random.split(key), widths.items(), strict=True)
        }

    def first_memory(self, spec: Spec) -> Array:
        return jnp.int32(0)

    def next_memories(self, spec: Spec) -> np.ndarray:
        shape = self.memories, spec.table_shape[0], self.memories
        return np.broadcast_to(np.arange(self.memories), shape)

    def sample(
        self, key: Array, params: Params, memory: Array, observation: Array, allowed: Any
    ) -> tuple[Array, Array]:
        # One draw from the joint distribution costs less than splitting the key.
        moves = jnp.exp(shifted(params["memory"][memory, observation], True))
        acts = jnp.exp(shifted(params["action"][:, observation], allowed))
        joint = (moves / jnp.sum(acts, axis=-1))[:, None] * acts
        next_memory, action = jnp.divmod(draws.choice(key, joint.ravel()), len(allowed))
        return action, next_memory

    def log_prob(
        self,
        params: Params,
        memory: Array,
        observation: Array,
        allowed: Any,
        action: Array,
        next_memory: Array,
    ) -> Array:
        move = log_chance(params["memory"][memory, observation], True, next_memory)
        act = log_chance(params["action"][next_memory, observation], allowed, action)
        return move + act


def is_tabular(policy: Policy | None, spec: Spec) -> bool:
    """Say whether each parameter is itself a logit, so that its score lies between -1 and 1.

    Args:
        policy: A policy, or None for the default.
        spec: The environment's spaces.

    Returns:
        True for a `Softmax` table, a `Window` of one, or a `Controller`.
    """
    policy = resolve(policy, spec)
    if isinstance(policy, Window):
        return is_tabular(policy.policy, spec)
    if isinstance(policy, categorical.Softmax):
        return spec.is_finite and policy.features is None
    return isinstance(policy, Controller)
