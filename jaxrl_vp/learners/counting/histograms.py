"""The distribution of each pair's rewards, in bins that move to where the rewards are."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxrl_vp import tables

BINS = 32
_CARE = 1 / (np.arange(BINS) + 4.0) ** 2  # for each bin's detail: a tail of bad rewards needs most


class Histograms(NamedTuple):
    """Each pair's bins, in rising order and with the empty ones last.

    A new reward gets a bin, and the two neighbours whose merging moves the rewards least become
    one. So up to 32 distinct rewards are kept exactly, and a rare outlier keeps a bin of its own.
    """

    rewards: Array  # (observation, action, bin): the mean of those in it
    counts: Array

    @classmethod
    def empty(cls, shape: tuple[int, ...]) -> "Histograms":
        return cls(jnp.zeros((*shape, BINS)), jnp.zeros((*shape, BINS), np.int32))

    def add(self, pair: tuple[Array, Array], reward: Array) -> "Histograms":
        rewards, counts, bins = self.rewards[pair], self.counts[pair], np.arange(BINS, dtype="i4")
        place = jnp.sum((counts > 0) & (rewards < reward), dtype=np.int32)

        def neighbours(row: Array, new: Any) -> tuple[Array, Array]:
            """Insert the new bin. Return all the bins but the last, and all but the first."""
            lower = jnp.where(bins < place, row, jnp.where(bins == place, new, jnp.roll(row, 1)))
            upper = jnp.where(bins + 1 == place, new, row)
            return lower, jnp.where(bins + 1 < place, jnp.roll(row, -1), upper)

        (low, high), (below, above) = neighbours(rewards, reward), neighbours(counts, 1)
        share = above.astype(float) / jnp.maximum(below + above, 1).astype(float)
        loss = below.astype(float) * share * abs(high - low) * _CARE.astype(low.dtype)
        merged = jnp.min(jnp.where(loss == jnp.min(loss), bins, BINS))

        def joined(lower: Array, both: Array, upper: Array) -> Array:
            return jnp.where(bins < merged, lower, jnp.where(bins == merged, both, upper))

        return Histograms(
            tables.write(self.rewards, pair, joined(low, low + share * (high - low), high)),
            tables.write(self.counts, pair, joined(below, below + above, above)),
        )

    def means(self, function: Callable[[Array], Array]) -> Array:
        """Return each pair's mean of a function of the reward."""
        counts = self.counts.astype(float)
        totals = jnp.sum(counts * function(self.rewards.astype(float)), axis=-1)
        return totals / jnp.maximum(jnp.sum(counts, axis=-1), 1)

    def above(self, level: Any) -> Array:
        """Return the least reward above a level, or infinity."""
        rewards = self.rewards.astype(float)
        return jnp.min(jnp.where((self.counts > 0) & (rewards > level), rewards, jnp.inf))

    def up_to(self, level: Any) -> Array:
        """Return the greatest reward that is not above a level."""
        rewards = self.rewards.astype(float)
        return jnp.max(jnp.where((self.counts > 0) & (rewards <= level), rewards, -jnp.inf))

    def quantile(self, shares: Array, tail: Array) -> Array:
        """Return a quantile of the reward when pairs occur with these shares, by bisection."""

        def halve(ends: tuple[Array, Array]) -> tuple[Array, Array]:
            low, high = ends
            middle = jnp.where((low + high) / 2 < high, (low + high) / 2, low)
            reached = jnp.sum(
                shares * self.means(lambda rewards: (rewards <= middle).astype(float))
            )
            return lax.cond(
                reached >= tail,
                lambda: (low, self.up_to(middle)),
                lambda: (self.above(middle), high),
            )

        ends = self.above(-jnp.inf), self.up_to(jnp.inf)
        return lax.while_loop(lambda ends: ends[0] < ends[1], halve, ends)[1]
