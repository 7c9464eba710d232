"""One seed's interaction of a learner with an environment, as three pure functions."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxrl_vp.errors import InputError
from jaxrl_vp.protocols import Box, Discrete, Environment, Learner, Spec, Timestep, Transition

_UPDATE_STREAM = np.uint32(2**32 - 1)  # beyond every key that a learner would split off itself


class Carry(NamedTuple):
    """All that passes from one step to the next."""

    environment: Any
    timestep: Timestep
    learner: Any
    allowed: Array | None  # what each observation was seen to allow, if the environment won't say


def begin(env: Environment, learner: Learner, env_key: Array, learner_key: Array) -> Carry:
    """Reset the environment and start the learner."""
    env_state, timestep = env.reset(env_key)
    timestep = _typed(timestep, env.spec)
    allowed = None
    if env.spec.is_finite and timestep.allowed is not None and _allowed_table(env) is None:
        allowed = (
            jnp.ones(env.spec.table_shape, bool).at[timestep.observation].set(timestep.allowed)
        )
    return Carry(env_state, timestep, learner.init(learner_key, env.spec), allowed)


def advance(
    env: Environment,
    learner: Learner,
    env_key: Array,
    learner_key: Array,
    step: Array,
    carry: Carry,
) -> Carry:
    """Make one transition: act, step the environment, and learn."""
    before = _as_shown(_typed(carry.timestep, env.spec), env.spec)._replace(step=step)
    update_key = jax.random.fold_in(learner_key, _UPDATE_STREAM)  # not computed unless it is used
    state, action = learner.act(learner_key, carry.learner, before)
    action = _in_space("the learner's action", action, env.spec.actions)
    env_state, timestep = env.step(env_key, carry.environment, action)
    _check_durations(timestep, env.spec, learner)
    restarted, measures = (getattr(timestep, name, None) for name in ("restarted", "measures"))
    timestep = _typed(timestep, env.spec)
    after = _as_shown(timestep, env.spec)
    transition = Transition(
        observation=before.observation,
        allowed=before.allowed,
        action=action,
        reward=after.reward,
        duration=after.duration,
        next_observation=after.observation,
        next_allowed=after.allowed,
        step=step,
        key=update_key,
        measures=measures,
    )
    if restarted is not None and (discount := learner.objective.discount) is not None:
        transition = _without_restart(transition, restarted, discount)
    allowed = carry.allowed
    if allowed is not None:
        allowed = allowed.at[after.observation].set(after.allowed)
    return Carry(env_state, timestep, learner.update(state, transition), allowed)


def estimates(env: Environment, learner: Learner, carry: Carry) -> dict[str, Any]:
    """Ask the learner for its estimates, and tell it what is allowed."""
    allowed = _allowed_table(env) if carry.allowed is None else carry.allowed
    if allowed is None and env.spec.is_finite:
        allowed = np.ones(env.spec.table_shape, bool)
    return learner.estimates(carry.learner, allowed)


def _without_restart(transition: Transition, restarted: Any, discount: float) -> Transition:
    """Show a restart as a stay in the episode's last state, so that no value flows back over it.

    Staying for ever is then worth what the restart paid, which is usually 0.
    """
    is_last = jnp.asarray(restarted, bool)
    if is_last.shape:
        raise InputError(f"the environment's `restarted` must be one boolean, not {is_last.shape}")
    stay = {
        "reward": (1 - discount) * transition.reward,
        "next_observation": transition.observation,
    }
    if isinstance(transition.allowed, Array):
        stay["next_allowed"] = transition.allowed
    shown = {name: jnp.where(is_last, x, getattr(transition, name)) for name, x in stay.items()}
    return transition._replace(**shown, is_last=is_last)


def _allowed_table(env: Environment) -> Any:
    table: Any = getattr(env, "allowed", None)
    return table if env.spec.is_finite and np.shape(table) == env.spec.table_shape else None


def _typed(timestep: Timestep, spec: Spec) -> Timestep:
    """Give a timestep the same types at every step, however the environment wrote it."""
    if not isinstance(timestep, Timestep):
        raise InputError(
            f"reset and step must return (state, Timestep), not (state, {type(timestep).__name__})"
        )
    allowed = timestep.allowed
    if allowed is not None:
        if not isinstance(spec.actions, Discrete) or jnp.shape(allowed) != (spec.actions.n,):
            raise InputError(
                f"the environment's `allowed` has shape {jnp.shape(allowed)}, but needs one entry "
                f"for each action of {spec.actions}"
            )
        allowed = jnp.asarray(allowed, bool)
    return Timestep(
        _in_space("the environment's observation", timestep.observation, spec.observations),
        _in_space("the environment's reward", timestep.reward, Box(())),
        _in_space("the environment's duration", timestep.duration, Box(())),
        allowed,
    )


def _check_durations(timestep: Timestep, spec: Spec, learner: Learner) -> None:
    duration = getattr(timestep, "duration", 1)
    if isinstance(duration, int | float) and duration == 1:
        return
    if not spec.has_durations:
        raise InputError("the environment gives durations, but its spec has has_durations=False")
    if hasattr(learner, "check_durations"):
        learner.check_durations()


def _as_shown(timestep: Timestep, spec: Spec) -> Timestep:
    if timestep.allowed is None and isinstance(spec.actions, Discrete):
        # A NumPy array is known while tracing, so that masking with it costs nothing.
        return timestep._replace(allowed=np.ones(spec.actions.n, bool))
    return timestep


def _in_space(what: str, value: Any, space: Discrete | Box) -> Array:
    value = jnp.asarray(value)
    shape = () if isinstance(space, Discrete) else tuple(space.shape)
    if value.shape != shape:
        raise InputError(f"{what} has shape {value.shape}, but must have shape {shape}")
    if isinstance(space, Box):
        return jax.lax.convert_element_type(value, jnp.result_type(float))
    if jnp.issubdtype(value.dtype, jnp.inexact):
        raise InputError(f"{what} has type {value.dtype}, but {space} holds integers")
    return value.astype(jnp.int32)
