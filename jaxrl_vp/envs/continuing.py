"""A gymnax environment as a continuing task.

When an episode ends, its last observation is shown, and the next step starts a new episode,
whatever the action, and pays nothing. The long-run reward is therefore

    E[return of an episode] / (E[length of an episode] + 1).

Without that step, a task that pays the same on every step would pay every policy alike: CartPole
would earn 1 and MountainCar -1. With it, they earn L / (L + 1) and -L / (L + 1) for episodes of
mean length L, which rank policies as their returns do.
"""

from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from jaxrl_vp.errors import InputError, check_number, unknown_name
from jaxrl_vp.protocols import Box, Discrete, Spec, Timestep
from jaxrl_vp.pytrees import pytree, static


class Episode(NamedTuple):
    """The state in gymnax, and whether the next step begins a new episode."""

    state: Any
    has_ended: Array


@pytree
class Continuing:
    """A gymnax environment that begins a new episode when one ends. Build it with `from_gymnax`.

    Attributes:
        params: The gymnax parameters. A grid reaches them by name, as in "env.params.gravity".
        restart_reward: What the step between two episodes pays.
        episodic: The gymnax environment.
        spec: Its spaces.
    """

    params: Any
    restart_reward: float
    episodic: Any = static()
    spec: Spec = static()

    def check(self) -> None:
        check_number("restart_reward", self.restart_reward)

    @jax.numpy_dtype_promotion("standard")  # which gymnax is written for
    def reset(self, key: Array) -> tuple[Episode, Timestep]:
        observation, state = self.episodic.reset_env(key, self.params)
        return Episode(jax.tree.map(_at_precision, state), jnp.array(False)), Timestep(observation)

    @jax.numpy_dtype_promotion("standard")
    def step(self, key: Array, state: Episode, action: Array) -> tuple[Episode, Timestep]:
        key, restart_key = jax.random.split(key)
        restarted, first = self.reset(restart_key)
        seen, after, reward, ended, _ = self.episodic.step_env(
            key, state.state, action, self.params
        )
        ended = self._has_ended(after, jnp.asarray(ended, bool))
        following, timestep = jax.tree.map(
            lambda fresh, going: jnp.where(state.has_ended, fresh, _at_precision(going)),
            (restarted, Timestep(first.observation, self.restart_reward)),
            (Episode(after, ended), Timestep(seen, jnp.reshape(reward, ()))),
        )
        return following, timestep._replace(restarted=state.has_ended)

    def _has_ended(self, state: Any, terminated: Array) -> Array:
        return terminated


@pytree
class TimeLimited(Continuing):
    """A gymnax environment whose episodes also end at its time limit."""

    def _has_ended(self, state: Any, terminated: Array) -> Array:
        return terminated | self.episodic.is_truncated(state, self.params)


def from_gymnax(
    environment: Any,
    params: Any = None,
    *,
    restart_reward: float = 0.0,
    time_limit: bool | None = None,
) -> Continuing:
    """Turn a gymnax environment, or the name of one, into a continuing one.

    Args:
        environment: The environment, or its name.
        params: Its gymnax parameters; by default its own.
        restart_reward: What the step between two episodes pays. A negative one prices a failure.
        time_limit: Whether an episode also ends after gymnax's `max_steps_in_episode`. By default
            it does where the task reads its own clock, or has no other end and is not Pendulum.

    Returns:
        An Environment.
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
    if time_limit is None:
        time_limit = _needs_time_limit(environment, params)
    kind = TimeLimited if time_limit else Continuing
    return kind(params, check_number("restart_reward", restart_reward), environment, spec)


def _needs_time_limit(environment: Any, params: Any) -> bool:
    """Say whether the limit is part of the task, and not just a way to cut training short."""
    if environment.name == "Pendulum-v1":  # its start leaves no trace, so one stream is the task
        return False
    key = jax.random.key(0)
    _, state = environment.reset_env(key, params)
    if not hasattr(state, "time"):
        return False
    action = environment.action_space(params).sample(key)

    def ends(key: Array, state: Any, action: Array) -> Any:
        return environment.step_env(key, state, action, params)[3]

    def shows(time: Array) -> Any:
        seen, _, reward, *_ = environment.step_env(key, replace(state, time=time), action, params)
        return seen, reward

    return not _depends_on(ends, key, state, action) or _depends_on(shows, state.time)


def _depends_on(function: Callable[..., Any], *arguments: Any) -> bool:
    """Say whether a result is computed from the arguments: `vmap` then cannot leave it unmapped."""
    batch = jax.tree.map(lambda leaf: jnp.asarray(leaf)[None], arguments)
    try:
        jax.eval_shape(jax.vmap(function, out_axes=None), *batch)
    except ValueError:
        return True
    return False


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
    """Keep a state's types fixed, though gymnax mixes float32 with JAX's default."""
    leaf = jnp.asarray(leaf)
    return leaf.astype(float) if jnp.issubdtype(leaf.dtype, jnp.floating) else leaf
