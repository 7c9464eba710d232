"""What the builders share: a model from a rule of motion, and checks of their parameters."""

import math
from collections.abc import Callable, Hashable, Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np

from jaxrl_vp.errors import InputError, check_number
from jaxrl_vp.model import Labels, Model, Outcomes, Start


class Move(NamedTuple):
    """One outcome of taking an action in a state."""

    probability: float
    next_state: Hashable
    reward: float = 0.0
    duration: float = 1.0


def tabulate(
    name: str,
    states: Iterable[Hashable],
    actions: Sequence[Any],
    moves: Callable[[Any, Any], Iterable[Move]],
    *,
    label: Callable[[Any], str] = str,
    observe: Callable[[Any], str] | None = None,
    start: Hashable | None = None,
) -> Model:
    """List `moves(state, action)` for every pair. An action with no moves is barred.

    The state is in view unless `observe` is given, and the start is uniform unless `start` is.
    """
    index = {state: i for i, state in enumerate(states)}
    rows = [
        (i, a, move.probability, index[move.next_state], move.reward, move.duration)
        for state, i in index.items()
        for a, action in enumerate(actions)
        for move in moves(state, action)
    ]
    sights = [(observe or label)(state) for state in index]
    observations = {sight: y for y, sight in enumerate(dict.fromkeys(sights))}
    seen = np.array([observations[sight] for sight in sights])

    i, a, probability, j, reward, duration = np.array(rows, float).T
    first = np.arange(len(index)) if start is None else np.array([index[start]])
    return Model(
        Outcomes(i, a, probability, j, reward, duration, seen[j.astype(int)]),
        Start(first, seen[first], np.full(len(first), 1 / len(first))),
        Labels(tuple(map(label, index)), tuple(actions), tuple(observations)),
        name,
    )


def binomial(trials: int, chance: float) -> list[float]:
    """Return the probabilities of 0, 1, ..., `trials` successes."""
    return [
        math.comb(trials, k) * chance**k * (1 - chance) ** (trials - k) for k in range(trials + 1)
    ]


def check_probability(name: str, value: Any) -> float:
    """Return `value` as a float, or raise unless it is from 0 to 1."""
    return check_number(name, value, at_least=0, at_most=1)


def check_numbers(
    name: str, values: Any, length: int | None = None, **bounds: float
) -> list[float]:
    """Return one number or several as a list of floats, each within the bounds."""
    values = list(np.atleast_1d(np.array(values, dtype=object)))
    if not values or length not in (None, len(values)):
        raise InputError(f"{name} must hold {length or 'one or more'} numbers, not {len(values)}")
    return [check_number(f"each of {name}", value, **bounds) for value in values]
