"""Models that end. A terminal state is one that no action leaves, and where nothing is paid."""

import numpy as np

from jaxrl_vp.errors import ModelError
from jaxrl_vp.model.parts import Outcomes, Start
from jaxrl_vp.model.sparse import reachable, spread


def terminal_states(outcomes: Outcomes, n_states: int) -> np.ndarray:
    """Return a mask of the terminal states."""
    lively = (outcomes.next_state != outcomes.state) | (outcomes.reward != 0)
    return np.bincount(outcomes.state[lively], minlength=n_states) == 0


def can_always_end(outcomes: Outcomes, start: np.ndarray, terminal: np.ndarray) -> bool:
    """Say whether a terminal state stays within reach wherever the process goes."""
    if not start[~terminal].any() or not terminal.any():
        return False
    visited = reachable(start > 0, outcomes.state, outcomes.next_state)
    return bool(reachable(terminal, outcomes.next_state, outcomes.state)[visited].all())


def restarted(outcomes: Outcomes, first: Start, terminal: np.ndarray) -> tuple[Outcomes, Start]:
    """Lead each step into a terminal state to the start, which loses its terminal states."""
    if not terminal.any():
        raise ModelError("the model has no terminal state, so there is nothing to restart")
    if terminal[first.state].all():
        raise ModelError("the model starts in a terminal state, so it has no episode to restart")
    first = first.take(~terminal[first.state])
    first = first._replace(probability=first.probability / first.probability.sum())

    ends = terminal[outcomes.next_state]
    k, j = spread(np.where(ends, len(first.state), 1))
    outcomes, ends = outcomes.take(k), ends[k]
    return outcomes._replace(
        probability=outcomes.probability * np.where(ends, first.probability[j], 1),
        next_state=np.where(ends, first.state[j], outcomes.next_state),
        observation=np.where(ends, first.observation[j], outcomes.observation),
    ), first


def absorbing(states: np.ndarray, n_actions: int) -> Outcomes:
    """Return the outcomes that make `states` terminal, with every action allowed."""
    k, action = spread(np.full(len(states), n_actions))
    state, ones = states[k], np.ones(len(k))
    return Outcomes(state, action, ones, state, 0 * ones, ones, state)
