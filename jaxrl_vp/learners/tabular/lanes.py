"""The slow timescale of `VariancePenalizedQ`: each lane's candidate mean y, and which lane leads.

A lane's reward, r - penalty (r - y)^2 - g t, is a weighted sum of three features: the reward, its
square and the duration. A lane evaluates its greedy policy on each, which gives that policy's mean,
variance and duration. It measures the features from those three, so float32 keeps their digits
wherever its rewards lie. In an MDP there is no third feature.
"""

from typing import NamedTuple

import jax.numpy as jnp
from jax import Array

from jaxrl_vp.learners.tabular.cells import LaneCells, PairRewards
from jaxrl_vp.tables import Compensated

_RESOLUTION = 1e-12  # of a squared reward, in float32


class Lanes(NamedTuple):
    """Every array has the lanes on its last axis."""

    moments: Compensated  # the average over time of the policy's mean, variance and duration
    excess: Array  # G: the latest estimate of the features' means
    streak: Array  # how many slow steps in a row have moved the variance one way, with its sign
    haste: Array  # a factor on the slow rate
    cells: LaneCells
    aim: Array  # y
    duration: Array
    gain: Array  # g
    leader: Array

    @classmethod
    def start(cls, moments: Array, count: int) -> "Lanes":
        """Start every lane at one mean, variance and duration."""
        moments = jnp.tile(moments[:, None], (1, count))
        zeros, mean = jnp.zeros_like(moments), moments[0]
        return cls(
            moments=Compensated(moments, zeros),
            excess=zeros,
            streak=jnp.zeros(count, jnp.int32),
            haste=jnp.ones(count),
            cells=LaneCells(mean, mean),
            aim=mean,
            duration=jnp.ones(count),
            gain=zeros[0],
            leader=jnp.int32(0),
        )

    @property
    def mean(self) -> Array:
        return self.moments.value[0]

    @property
    def variance(self) -> Array:
        return jnp.maximum(self.moments.value[1], 0)

    @property
    def is_leader(self) -> Array:
        return jnp.arange(len(self.gain), dtype=jnp.int32) == self.leader

    def features(self, pair_moments: Array) -> Array:
        """Return the expected features of a pair, given its mean, variance and duration."""
        mean, variance, *duration = pair_moments[:, None] - self.moments.value
        return jnp.stack([mean, variance + mean**2, *duration])

    def weigh(self, features: Array, penalty: float) -> Array:
        """Return r - penalty (r - y)^2 - g t for each lane, less a constant."""
        reward, square, *duration = features
        worth = reward + penalty * (2 * (self.aim - self.mean) * reward - square)
        return worth - self.gain * duration[0] if duration else worth

    def hurried(self, count: Array) -> "Lanes":
        """Run the clock of an average backward while it drifts one way, at slow step `count`.

        It then forgets an earlier policy, whose rewards may be far larger than its noise.
        """
        clock = jnp.maximum(count - 2 * abs(self.streak), 1)
        return self._replace(haste=(count + 2).astype(float) / (clock + 2).astype(float))

    def averaged(self, rate: Array, pairs: PairRewards) -> "Lanes":
        """Move the moments toward the latest estimates, which are then measured from them."""
        change = rate[None] * self.excess
        excess, shift = self.excess - change, change[0]
        change = jnp.stack([shift, change[1] - shift**2, *change[2:]])
        excess = jnp.stack([excess[0], excess[1] - 2 * shift * excess[0], *excess[2:]])

        low, high = pairs.span(pairs.mean)
        is_clear = abs(self.excess[1]) > _RESOLUTION * ((high - low) ** 2 + jnp.max(pairs.variance))
        way = jnp.where(is_clear, jnp.sign(self.excess[1]), 0).astype(jnp.int32)
        streak = jnp.where(way * self.streak > 0, self.streak + way, way)
        return self._replace(moments=self.moments.add(change), excess=excess, streak=streak)

    def ranked(self, pairs: PairRewards, penalty: float) -> "Lanes":
        """Work out each lane's gain, and so the leader."""
        duration = self.duration
        if pairs.duration is not None:  # an early estimate may be one that no policy has
            duration = jnp.clip(self.moments.value[2], *pairs.span(pairs.duration))
        gain = (self.mean - penalty * (self.variance + (self.mean - self.aim) ** 2)) / duration
        leader = jnp.argmax(gain).astype(jnp.int32)
        return self._replace(duration=duration, gain=gain, leader=leader)

    def new_cells(self, pairs: PairRewards, penalty: float) -> LaneCells:
        return self.cells.covering(pairs, jnp.max(self.gain), penalty, self.is_leader)

    def aimed(self, cells: LaneCells) -> "Lanes":
        """Move each y to its policy's mean. All but the leader's stay within their cells."""
        aim = jnp.where(self.is_leader, self.mean, jnp.clip(self.mean, *cells))
        return self._replace(cells=cells, aim=aim)
