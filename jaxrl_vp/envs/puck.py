"""A task with continuous controls and no finite model."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from jaxrl_vp.errors import check_number
from jaxrl_vp.protocols import Box, Spec, Timestep
from jaxrl_vp.pytrees import pytree

_WALL = 0.25  # its distance from the centre


class PuckState(NamedTuple):
    """Where the puck and its target are, and how fast the puck moves."""

    position: Array
    velocity: Array
    target: Array


@pytree
class Puck:
    """A puck steered to a moving target under drag, on a square table of side 0.5.

        velocity <- (1 - drag) velocity + thrust * force,    position <- position + velocity

    The two controls are the force, each clipped to [-1, 1]. The puck sees the vector from itself to
    the target, and its velocity over the drag. Each step costs the distance to the target.

    Attributes:
        drag: The share of its velocity that it loses in a step.
        thrust: The velocity that a full push adds.
        bounce: The share of its speed that it keeps on hitting a wall.
        jump_probability: The chance in each step that the target moves to a random place.
    """

    drag: float = 0.2
    thrust: float = 0.0125
    bounce: float = 0.5
    jump_probability: float = 0.02

    @property
    def spec(self) -> Spec:
        return Spec(Box((4,)), Box((2,)))

    def check(self) -> None:
        check_number("drag", self.drag, above=0, at_most=1)
        check_number("thrust", self.thrust, above=0)
        check_number("bounce", self.bounce, at_least=0, at_most=1)
        check_number("jump_probability", self.jump_probability, at_least=0, at_most=1)

    def reset(self, key: Array) -> tuple[PuckState, Timestep]:
        position, target = jax.random.uniform(key, (2, 2), minval=-_WALL, maxval=_WALL)
        state = PuckState(position, jnp.zeros(2), target)
        return state, Timestep(self._seen(state))

    def step(self, key: Array, state: PuckState, action: Array) -> tuple[PuckState, Timestep]:
        velocity = (1 - self.drag) * state.velocity + self.thrust * jnp.clip(action, -1, 1)
        position = state.position + velocity
        velocity = jnp.where(abs(position) > _WALL, -self.bounce * velocity, velocity)
        position = jnp.clip(position, -_WALL, _WALL)
        distance = jnp.sqrt(jnp.sum((state.target - position) ** 2))

        draws = jax.random.uniform(key, (3,))
        elsewhere = _WALL * (2 * draws[1:] - 1)
        target = jnp.where(draws[0] < self.jump_probability, elsewhere, state.target)
        state = PuckState(position, velocity, target)
        return state, Timestep(self._seen(state), -distance)

    def _seen(self, state: PuckState) -> Array:
        return jnp.concatenate([state.target - state.position, state.velocity / self.drag])


def puck(
    drag: float = Puck.drag,
    thrust: float = Puck.thrust,
    bounce: float = Puck.bounce,
    jump_probability: float = Puck.jump_probability,
) -> Puck:
    """A puck steered to a moving target under drag, with continuous controls."""
    built = Puck(drag, thrust, bounce, jump_probability)
    built.check()
    return built
