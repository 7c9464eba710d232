"""A gymnax environment as a continuing task.

There is no time limit. When an episode ends, its last observation is shown, and the next step
starts a new episode, whatever the action, and pays nothing. The long-run reward is therefore

    E[return of an episode] / (E[length of an episode] + 1).

Without that step, a task that pays the same on every step would pay every policy alike: CartPole
would earn 1 and MountainCar -1. With it, they earn L / (L + 1) and -L / (L + 1) for episodes of
mean length L, which rank policies as their returns do.
"""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from jaxrl_vp.errors import InputError, check_number, unknown_name
from jaxrl_vp.protocols import Box, Discrete, Spec, Timestep
from jaxrl_vp.pytrees import pytree, static


class Episode(NamedTuple):
    state: Any
    has_ended: Array


@pytree
class Continuing:
    """Build one with `from_gymnax`. A grid reaches gymnax's numbers as "env.params.gravity"."""

    params: Any
    restart_reward: float
    episodic: Any = static()
    spec: Spec = static()

    def check(self) -> None:
        check_number("restart_reward", self.restart_reward)

    def reset(self, key: Array) -> tuple[Episode, Timestep]:
        observation, state = self.episodic.reset_env(key, self.params)
        return Episode(jax.tree.map(_at_precision, state), jnp.array(False)), Timestep(observation)

    def step(self, key: Array, state: Episode, action: Array) -> tuple[Episode, Timestep]:
        key, restart_key = jax.random.split(key)
        restarted, first = self.reset(restart_key)
        seen, after, reward, ended, _ = self.episodic.step_env(
            key, state.state, action, self.params
        )
        return jax.tree.map(
            lambda fresh, going: jnp.where(state.has_ended, fresh, _at_precision(going)),
            (restarted, Timestep(first.observation, self.restart_reward)),
            (Episode(after, jnp.asarray(ended, bool)), Timestep(seen, jnp.reshape(reward, ()))),
        )


def from_gymnax(environment: Any, params: Any = None, *, restart_reward: float = 0.0) -> Continuing:
    """Turn a gymnax environment, or the name of one, into a continuing one.

    Args:
        params: Its gymnax parameters; by default its own.
        restart_reward: What the step between two episodes pays. A negative one prices a failure.
    """
    if isinstance(environment, str):
        environment = _made(environment)
    if not hasattr(environment, "step_env"):
        raise InputError(
            f"give a gymnax environment or its name, not a {type(environment).__name__}"
        )
    params = environment.default_params if params is None else params
    spec = Spec(
        _space("observations", environment.observation_space(params)),
        _space("actions", environment.action_space(params)),
    )
    return Continuing(params, check_number("restart_reward", restart_reward), environment, spec)


def _made(name: str) -> Any:
    try:
        import gymnax
    except ImportError:
        raise InputError("gymnax is missing: install jaxrl_vp with its `gymnax` extra") from None
    if name not in gymnax.registered_envs:
        raise InputError(unknown_name("gymnax environment", name, gymnax.registered_envs))
    return gymnax.make(name)[0]


def _space(what: str, space: Any) -> Discrete | Box:
    if hasattr(space, "n"):
        return Discrete(int(space.n))
    if hasattr(space, "low"):
        return Box(tuple(space.shape))
    raise InputError(f"the {what} must be a Discrete or a Box, not a {type(space).__name__}")


def _at_precision(leaf: Any) -> Array:
    """gymnax mixes float32 with JAX's default, but a state must keep its types."""
    leaf = jnp.asarray(leaf)
    return leaf.astype(float) if jnp.issubdtype(leaf.dtype, jnp.floating) else leaf
