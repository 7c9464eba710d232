"""A learner that learns nothing: it plays one policy and keeps the moments of its rewards.

The moments are Welford's, in compensated sums, so float32 loses nothing to a long horizon or to a
large offset in the rewards.
"""

import math
from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxrl_vp.engine.sweeping import MOST_STEPS, sweep
from jaxrl_vp.envs import as_environment
from jaxrl_vp.errors import InputError, check_count, check_number, unknown_name
from jaxrl_vp.model import Model
from jaxrl_vp.objectives import MeanVariance
from jaxrl_vp.protocols import Labelled, Spec, Timestep, Transition
from jaxrl_vp.pytrees import pytree, static
from jaxrl_vp.tables import Compensated

_PILOT_STEPS = 512  # enough to guess how many steps a horizon in time takes
_FINEST_SPREAD = 1e-3  # of the mean reward: float32 holds such a spread to four digits
_MOST_GROWTH = 100  # of the steps from one attempt to the next, in case that guess is far off


@pytree
class Span:
    """The part of a stream that counts: `horizon` steps or units of time, after `warmup` more."""

    horizon: Any
    warmup: Any
    unit: str = static()

    @classmethod
    def checked(cls, horizon: Any, warmup: Any, unit: str) -> "Span":
        if unit == "time":
            horizon = check_number("horizon", horizon, above=0)
            return cls(horizon, check_number("warmup", warmup, at_least=0), unit)
        if unit != "steps":
            raise InputError(unknown_name("unit", unit, ["steps", "time"]))
        horizon = check_count("horizon", horizon, at_most=MOST_STEPS)
        warmup = check_count("warmup", warmup, at_least=0, at_most=MOST_STEPS - horizon)
        return cls(horizon, warmup, unit)

    def share(self, clock: Compensated, transition: Transition) -> Array:
        """How much of a transition that starts at `clock` is inside, from 0 to 1."""
        if self.unit == "steps":
            return (transition.step > self.warmup).astype(float)

        def before(time: Array) -> Array:
            return jnp.clip((time - clock.value - clock.lost) / transition.duration, 0, 1)

        return before(self.warmup + self.horizon) - before(self.warmup)


class Sums(NamedTuple):
    """One stream's totals over the span."""

    transitions: Any
    mean: Any  # reward of a transition
    squares: Any  # of the rewards' distances from that mean
    time: Any
    clock: Any  # from the start of the stream


class Streams(NamedTuple):
    """What was tallied, on the axes (grid..., seed)."""

    sums: Sums
    extremes: np.ndarray  # the least and the greatest reward, on a first axis


class _Playing(NamedTuple):
    memory: Any
    sums: Sums
    was_barred: Array
    shortest: Array  # duration
    least: Array  # reward
    greatest: Array


@pytree
class Tally:
    """The learner."""

    player: Any
    span: Span

    objective = MeanVariance()

    def init(self, key: Array, spec: Spec) -> _Playing:
        sums = Sums(*(Compensated.zeros() for _ in Sums._fields))
        huge = jnp.array(jnp.inf)
        return _Playing(self.player.start(spec), sums, jnp.array(False), huge, huge, -huge)

    def act(self, key: Array, state: _Playing, timestep: Timestep) -> tuple[_Playing, Array]:
        memory, action = self.player.play(key, state.memory, timestep)
        return state._replace(memory=memory), action

    def update(self, state: _Playing, transition: Transition) -> _Playing:
        old = state.sums
        share = self.span.share(old.clock, transition)
        transitions = old.transitions.add(share)
        gap = jnp.where(share > 0, transition.reward - old.mean.value - old.mean.lost, 0)
        rate = jnp.where(share > 0, share / transitions.value, 0)
        sums = Sums(
            transitions,
            mean=old.mean.add(rate * gap),
            squares=old.squares.add(share * (1 - rate) * gap**2),
            time=old.time.add(share * transition.duration),
            clock=old.clock.add(transition.duration),
        )
        was_barred = state.was_barred | _is_barred(transition)
        shortest = jnp.minimum(state.shortest, transition.duration)
        least = jnp.minimum(state.least, transition.reward)
        greatest = jnp.maximum(state.greatest, transition.reward)
        return _Playing(state.memory, sums, was_barred, shortest, least, greatest)

    def estimates(self, state: _Playing, allowed: Any) -> dict[str, Any]:
        return {
            "sums": Labelled(jnp.array(state.sums), ("sum", "part")),
            "was_barred": state.was_barred,
            "shortest": state.shortest,
            "least": state.least,
            "greatest": state.greatest,
        }


def _is_barred(transition: Transition) -> Array | bool:
    if transition.allowed is None:
        return False
    is_taken = jnp.arange(len(transition.allowed)) == transition.action
    return ~jnp.any(is_taken & transition.allowed)


def play(problem: Any, player: Any, span: Span, **options: Any) -> Streams:
    """Tally a player's streams, in float64 if a model's rewards need it and no dtype is given."""
    env = as_environment(problem, restart=False)  # the model as `exact.evaluate` has it
    streams = _play_span(env, player, span, **options)
    if isinstance(problem, Model) and "dtype" not in options and _is_blurred(streams.sums):
        return _play_span(env, player, span, dtype="float64", **options)
    return streams


@np.errstate(invalid="ignore")
def _is_blurred(sums: Sums) -> bool:
    """Whether some policy's rewards vary so little, for their size, that rounding would show."""
    variance = (sums.squares / sums.transitions).mean(axis=-1) + sums.mean.var(axis=-1)
    return bool((np.sqrt(variance) < _FINEST_SPREAD * abs(sums.mean.mean(axis=-1))).any())


def _play_span(problem: Any, player: Any, span: Span, **options: Any) -> Streams:
    """Sweep until every stream has passed the span, and return its tallies in float64."""
    end = span.warmup + span.horizon
    steps = end if span.unit == "steps" else _PILOT_STEPS
    while True:
        final = sweep(problem, Tally(player, span), steps=steps, record=None, **options).final
        if final["was_barred"].any():
            raise InputError("the policy chose an action that is out of range or not allowed there")
        if not (shortest := final["shortest"].values.min()) > 0:
            raise InputError(f"the environment gave a duration of {shortest:g}: it must be above 0")
        sums = Sums(*np.moveaxis(final["sums"].values.sum(axis=-1, dtype=float), -1, 0))
        if span.unit == "steps" or not (unfinished := sums.clock[sums.clock < end]).size:
            return Streams(sums, np.array([final["least"], final["greatest"]], float))
        if steps == MOST_STEPS or steps * end / unfinished.max() > MOST_STEPS:
            raise InputError(f"a horizon of {end:g} in time takes over {MOST_STEPS:,} steps")
        growth = min(1.05 * end / unfinished.min(), _MOST_GROWTH)
        steps = min(math.ceil(steps * growth), MOST_STEPS)
