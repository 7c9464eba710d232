"""A POMDP whose observations depend on the state alone, as a chain on its states.

A memoryless policy then acts in each state as its average over what is seen there, so the chain
need not remember the observation, and is smaller by up to the number of observations.
"""

from typing import NamedTuple

import numpy as np

from jaxrl_vp.model import Model

_LARGEST_TABLE = 10**6


class Lumped(NamedTuple):
    """The smaller form of a POMDP."""

    model: Model  # fully observed
    seen: np.ndarray  # (S, O) chances of each observation; 0 for a state that never occurs

    def averaged(self, tables: np.ndarray) -> np.ndarray:
        """Policies (..., O, A) as policies over states. Any action will do where none is taken."""
        spare = self.model.allowed * ~self.seen.any(axis=1, keepdims=True)
        return self.seen @ tables + spare / self.model.allowed.sum(axis=1, keepdims=True)


def lump_observations(model: Model) -> Lumped | None:
    """Return the smaller form of a model, or None if it has none."""
    n, outcomes, first = model.n_states, model.outcomes, model.first
    if len(model.sightings[0]) <= n or n * model.n_observations > _LARGEST_TABLE:
        return None
    # An arrival is a start or a transition, apart from what it shows.
    ways = np.stack([model.pair, outcomes.next_state, outcomes.reward, outcomes.duration], axis=1)
    arrival = np.append(first.state, n + np.unique(ways, axis=0, return_inverse=True)[1])
    state = np.append(first.state, outcomes.next_state)
    shown = np.append(first.observation, outcomes.observation)
    chance = np.append(first.probability, outcomes.probability)
    chance /= np.bincount(arrival, chance)[arrival]

    seen = np.zeros((n, model.n_observations))
    seen[state, shown] = chance
    agrees = np.allclose(seen[state, shown], chance, rtol=1e-14, atol=0)
    sums_to_one = np.allclose(seen.sum(axis=1)[state], 1, rtol=1e-14, atol=0)
    shows_all = np.bincount(arrival)[arrival] == np.count_nonzero(seen, axis=1)[state]
    if agrees and sums_to_one and shows_all.all():
        return Lumped(model.fully_observed(), seen)
    return None
