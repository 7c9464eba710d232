"""What a parameterised policy must provide."""

from typing import Any, Protocol

import numpy as np
from jax import Array

from jaxrl_vp.protocols import Spec

Params = Any  # a pytree of real arrays: the papers' theta
Memory = Any  # a pytree, empty for most policies


class Policy(Protocol):
    """A parameterised policy for one seed, as a pytree whose own numbers are leaves.

    Seeing an observation, it draws an action and its next memory together. It is the mu of Bartlett
    and Baxter.
    """

    def init(self, key: Array, spec: Spec) -> Params:
        """Draw the parameters to start from.

        Args:
            key: A random key.
            spec: The environment's spaces.

        Returns:
            A pytree of real arrays.
        """
        ...

    def first_memory(self, spec: Spec) -> Memory:
        """Give the memory before the first observation.

        Args:
            spec: The environment's spaces.

        Returns:
            A pytree, which is () for a policy without memory.
        """
        ...

    def sample(
        self, key: Array, params: Params, memory: Memory, observation: Array, allowed: Any
    ) -> tuple[Array, Memory]:
        """Draw an action.

        Args:
            key: A random key.
            params: The policy's parameters.
            memory: What it remembered before this observation.
            observation: What it sees now.
            allowed: A boolean for each action, or None if actions are continuous.

        Returns:
            The action and the next memory.
        """
        ...

    def log_prob(
        self,
        params: Params,
        memory: Memory,
        observation: Array,
        allowed: Any,
        action: Array,
        next_memory: Memory,
    ) -> Array:
        """Score a draw, as a differentiable function of the parameters.

        Args:
            params: The policy's parameters.
            memory: What it remembered before this observation.
            observation: What it sees now.
            allowed: A boolean for each action, or None if actions are continuous.
            action: The action that `sample` returned.
            next_memory: The memory that it returned.

        Returns:
            The log of their joint probability, or of their density.
        """
        ...


class FiniteMemoryPolicy(Policy, Protocol):
    """A policy whose memory is one integer, at first 0, so that it has exact answers."""

    def next_memories(self, spec: Spec) -> np.ndarray:
        """List the memories that can come next.

        Args:
            spec: The environment's spaces.

        Returns:
            Integers with axes (memory, observation, branch), distinct along the last.
        """
        ...
