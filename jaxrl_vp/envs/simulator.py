"""The environment that a finite Model describes."""

import math
from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxrl_vp import draws
from jaxrl_vp.envs.alias import AliasTable
from jaxrl_vp.errors import InputError
from jaxrl_vp.model import Model
from jaxrl_vp.protocols import Discrete, Environment, Spec, Timestep
from jaxrl_vp.pytrees import pytree, static


class _Arrival(NamedTuple):
    """What one draw gives. A field is None where the model does not need it."""

    state: Any
    observation: Any
    reward: Any = None
    duration: Any = None


@pytree
class Simulator:
    """The environment that samples a finite Model, with one random word a step.

    Its state is the model's state. `as_environment` builds one, and so does `sweep`.

    Attributes:
        starts: A sampler of the first state.
        outcomes: A sampler of the outcomes of each state and action.
        allowed: An (observations, actions) table of booleans, or None when nothing is barred.
        spec: The numbers of observations and actions.
    """

    starts: AliasTable
    outcomes: AliasTable
    allowed: Any  # (observation, action), or None when nothing is barred
    spec: Spec = static()

    @staticmethod
    def of(model: Model) -> "Simulator":
        """Build the simulator of a model as it is given, so that a terminal state is never left.

        Args:
            model: A finite model.

        Returns:
            Its simulator.
        """
        arrivals, rows = _arrivals(model), model.allowed.size
        # If every row lists every state, an outcome's place in its row is its state.
        every = rows * model.n_states
        if len(model.pair) == every and np.array_equal(
            model.pair * model.n_states + arrivals.state, np.arange(every)
        ):
            arrivals = arrivals._replace(state=None)
        outcomes = AliasTable.build(model.pair, model.outcomes.probability, arrivals, rows)
        return Simulator(_starts(model), outcomes, *_spaces(model))

    def reset(self, key: Array) -> tuple[Array, Timestep]:
        return self._show(*self.starts.draw(key, jnp.zeros((), jnp.uint32)))

    def step(self, key: Array, state: Array, action: Array) -> tuple[Array, Timestep]:
        _, n_actions = self.spec.table_shape
        return self._show(*self.outcomes.draw(key, state * n_actions + action))

    def _show(self, place: Array, arrival: _Arrival) -> tuple[Array, Timestep]:
        state = place if arrival.state is None else arrival.state.astype(jnp.int32)
        is_seen = arrival.observation is None
        observation = state if is_seen else arrival.observation
        observation = draws.in_range(observation, self.spec.table_shape[0])
        return observation if is_seen else state, Timestep(
            observation,
            reward=0.0 if arrival.reward is None else arrival.reward,
            duration=1.0 if arrival.duration is None else arrival.duration,
            allowed=None if self.allowed is None else jnp.asarray(self.allowed)[observation],
        )


@pytree
class EpisodicSimulator(Simulator):
    """A Simulator whose step from a terminal state begins a new episode.

    The starts are one more row of the outcomes, so a step is still one draw.
    """

    terminal: Any  # a boolean for each state

    @staticmethod
    def of(model: Model) -> "EpisodicSimulator":
        first, last_row = model.first, model.allowed.size
        ones = np.ones(len(first.state), int)
        restarts = _Arrival(first.state, first.observation, reward=0 * ones, duration=ones)
        arrivals = (
            None if own is None else np.concatenate([own, more])
            for own, more in zip(_arrivals(model), restarts, strict=True)
        )
        outcomes = AliasTable.build(
            np.concatenate([model.pair, last_row * ones]),
            np.concatenate([model.outcomes.probability, first.probability]),
            _Arrival(*arrivals),
            last_row + 1,
        )
        return EpisodicSimulator(_starts(model), outcomes, *_spaces(model), model.terminal)

    def step(self, key: Array, state: Array, action: Array) -> tuple[Array, Timestep]:
        _, n_actions = self.spec.table_shape
        has_ended = jnp.asarray(self.terminal)[state]
        row = jnp.where(has_ended, len(self.terminal) * n_actions, state * n_actions + action)
        state, timestep = self._show(*self.outcomes.draw(key, row))
        return state, timestep._replace(restarted=has_ended)


@pytree
class MeasuringSimulator(Simulator):
    """A Simulator whose timesteps also give the model's measures, from the same draws."""

    measures: AliasTable
    measure_names: tuple[str, ...] = static()

    @staticmethod
    def of(model: Model) -> "MeasuringSimulator":
        columns, chances = tuple(model.measures.values()), model.outcomes.probability
        measures = AliasTable.build(model.pair, chances, columns, model.allowed.size)
        names = tuple(model.measures)
        return MeasuringSimulator(
            **vars(Simulator.of(model)), measures=measures, measure_names=names
        )

    def step(self, key: Array, state: Array, action: Array) -> tuple[Array, Timestep]:
        _, amounts = self.measures.draw(key, state * self.spec.table_shape[1] + action)
        state, timestep = super().step(key, state, action)
        return state, timestep._replace(
            measures=dict(zip(self.measure_names, amounts, strict=True))
        )


def _arrivals(model: Model) -> _Arrival:
    outcomes = model.outcomes
    return _Arrival(
        outcomes.next_state,
        outcomes.observation if model.is_partially_observed else None,
        outcomes.reward,
        outcomes.duration if model.has_durations else None,
    )


def _starts(model: Model) -> AliasTable:
    first = model.first
    # Padded to one cell a state, so that models with other starts share compiled code.
    order = np.resize(np.arange(len(first.state)), max(len(first.state), model.n_states))
    chance = np.pad(first.probability, (0, len(order) - len(first.state)))
    seen = first.observation[order] if model.is_partially_observed else None
    return AliasTable.build(np.zeros_like(order), chance, _Arrival(first.state[order], seen), 1)


def _spaces(model: Model) -> tuple[Any, Spec]:
    spec = Spec(Discrete(model.n_observations), Discrete(model.n_actions), model.has_durations)
    return None if model.allowed.all() else model.allowed_by_observation, spec


def most_successors(model: Model) -> int:
    """Bound the mean number of next observations that can follow an observation and an action."""
    if model.is_partially_observed:
        return model.n_observations
    moves = model.pair * model.n_states + model.outcomes.next_state
    distinct = 1 + np.count_nonzero(np.diff(moves))  # or more, if equal moves lie apart
    restarts = model.terminal.sum() * model.n_actions * len(model.first.state)
    return math.ceil((distinct + restarts) / model.allowed.size)


def as_environment(problem: Model | Environment, *, restart: bool = True) -> Environment:
    """Return the environment that a sweep runs for a problem.

    Args:
        problem: A Model, or an Environment, which is returned as it is.
        restart: Whether an episodic model begins a new episode when one ends.

    Returns:
        An Environment.
    """
    if isinstance(problem, Model):
        return (EpisodicSimulator if restart and problem.is_episodic else Simulator).of(problem)
    if missing := [name for name in ("spec", "reset", "step") if not hasattr(problem, name)]:
        hint = " Load a named problem with problems.load." if isinstance(problem, str) else ""
        raise InputError(
            f"the problem must be a Model or an Environment, but this {type(problem).__name__} "
            f"has no {', '.join(missing)}.{hint}"
        )
    return problem
