"""What a parameterised policy must provide."""

from typing import Any, Protocol

import numpy as np
from jax import Array

from jaxrl_vp.protocols import Spec

Params = Any  # a pytree of real arrays: the papers' theta
Memory = Any  # a pytree, empty for most policies


class Policy(Protocol):
    """The papers' mu, for one seed, as a pytree whose own numbers are leaves.

    Seeing an observation, it draws an action and its next memory together. `allowed` has a boolean
    for each action, or is None if actions are continuous.
    """

    def init(self, key: Array, spec: Spec) -> Params:
        """Return the parameters to start from."""
        ...

    def first_memory(self, spec: Spec) -> Memory: ...

    def sample(
        self, key: Array, params: Params, memory: Memory, observation: Array, allowed: Any
    ) -> tuple[Array, Memory]: ...

    def log_prob(
        self,
        params: Params,
        memory: Memory,
        observation: Array,
        allowed: Any,
        action: Array,
        next_memory: Memory,
    ) -> Array:
        """The log of the probability, or the density, of what `sample` returned."""
        ...


class FiniteMemoryPolicy(Policy, Protocol):
    """A policy whose memory is one integer, at first 0, so that it has exact answers."""

    def next_memories(self, spec: Spec) -> np.ndarray:
        """(memory, observation, branch) integers: the distinct memories that can come next."""
        ...
