"""Rewards that a model can pay a policy, but that no stream drew."""

from typing import Any

import numpy as np

from jaxrl_vp.model import Model
from jaxrl_vp.model.sparse import reachable
from jaxrl_vp.simulation.players import TablePlayer
from jaxrl_vp.simulation.tally import Streams


def unseen_rewards(problem: Any, players: list[Any], streams: Streams) -> np.ndarray:
    """(2, player): how far below and above all rewards that were drawn another can lie."""
    if not isinstance(problem, Model):
        return np.zeros((2, len(players)))
    least, greatest = np.transpose([_reward_range(problem, player) for player in players])
    lows, highs = streams.extremes.reshape(2, len(players), -1)
    return np.fmax([lows.min(axis=1) - least, greatest - highs.max(axis=1)], 0)


def _reward_range(problem: Model, player: Any) -> tuple[float, float]:
    """The least and the greatest reward within a player's reach."""
    outcomes = problem.outcomes
    if isinstance(player, TablePlayer):
        states, observations = problem.sightings
        is_taken = np.zeros_like(problem.allowed)
        np.logical_or.at(is_taken, states, np.asarray(player.params)[observations] > 0)
        outcomes = outcomes.take(is_taken.flat[problem.pair])
    visited = reachable(problem.start > 0, outcomes.state, outcomes.next_state)
    rewards = outcomes.reward[visited[outcomes.state]]
    return rewards.min(initial=np.inf), rewards.max(initial=-np.inf)
