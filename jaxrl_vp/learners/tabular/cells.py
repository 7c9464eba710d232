"""Where the lanes of `VariancePenalizedQ` look for the optimal policy's mean.

Let a pair's reward have mean m and variance v, and its duration the mean t. A policy with mean y
scores at least g only if, for one of its pairs,

    m - penalty [v + (m - y)^2] - g t >= 0

So each pair gives an interval of y, which is often empty, and the best policy's mean lies in their
union. The cells cover that union. They skip the gaps between clusters of rewards, however wide,
and an action with a huge cost takes none of them.
"""

from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array

_THIRDS = np.array([-1, -1 / 3, 1 / 3, 1])  # the edges of the pieces of an interval


class PairRewards(NamedTuple):
    """Each pair's visits and the moments of its transitions, as (observation, action) tables."""

    visits: Array
    mean: Array
    variance: Array
    duration: Array | None = None

    @property
    def tried(self) -> Array:
        return self.visits > 0

    def span(self, table: Array) -> tuple[Array, Array]:
        """Return the least and the greatest entry of the tried pairs."""
        return -_largest(-table, self.tried), _largest(table, self.tried)


class LaneCells(NamedTuple):
    """An interval of y for each lane."""

    low: Array
    high: Array

    def covering(
        self, pairs: PairRewards, gain: Array, penalty: float, is_leader: Array
    ) -> "LaneCells":
        """Take a step of clustering the pairs' intervals. `gain` is the best score so far.

        Each piece of an interval goes to the nearest cell. The most crowded cell then moves to the
        farthest piece, if that is much farther. So cells settle, and their lanes can converge.
        """
        mean, duration = pairs.mean, 1 if pairs.duration is None else pairs.duration
        surplus = mean - penalty * pairs.variance - gain * duration
        surplus = jnp.where(pairs.tried, surplus, -jnp.inf)
        is_open = jnp.tile((surplus >= jnp.minimum(jnp.max(surplus), 0)).ravel(), 3)
        radius = jnp.sqrt(jnp.where((surplus > 0) & (penalty > 0), surplus / penalty, 0))
        edges = mean[None] + _THIRDS.astype(mean.dtype)[:, None, None] * radius[None]
        edges = jnp.clip(edges, *pairs.span(mean))
        low, high = edges[:-1].ravel(), edges[1:].ravel()

        centres = (self.low + self.high) / 2
        distance = abs((low + high)[:, None] / 2 - centres[None])  # (piece, lane)
        belongs = is_open[:, None] & first_largest(-distance, axis=1)
        is_used = jnp.any(belongs, axis=0)
        fitted = LaneCells(
            jnp.where(is_used, -_largest(-low[:, None], belongs, 0), self.low),
            jnp.where(is_used, _largest(high[:, None], belongs, 0), self.high),
        )

        others = ~np.eye(len(centres), dtype=bool)
        room = jnp.where(is_used, -_largest(-abs(centres[:, None] - centres[None]), others, 0), 0)
        room = jnp.where(is_leader, jnp.inf, room)
        away = jnp.where(is_open, jnp.min(distance, axis=1), 0)
        moves, farthest = first_largest(-room) & (jnp.max(away) > 2 * room), first_largest(away)
        return LaneCells(
            jnp.where(moves, _largest(low, farthest), fitted.low),
            jnp.where(moves, _largest(high, farthest), fitted.high),
        )


def first_largest(values: Array, axis: int = 0) -> Array:
    """Mark the first of the largest values along an axis."""
    places = jnp.indices(values.shape, jnp.int32)[axis]
    return places == jnp.argmax(values, axis, keepdims=True).astype(jnp.int32)


def _largest(values: Array, among: Array | np.ndarray, axis: int | None = None) -> Array:
    return jnp.max(jnp.where(among, values, -jnp.inf), axis)
