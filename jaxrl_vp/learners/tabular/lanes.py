"""The slow timescale of `VariancePenalizedQ`: what each lane aims at, and which lane leads.

The best score is the largest, over a number y, of the best rate g(y) of the ordinary reward
r - penalty (r - y)^2. That function has local maxima, so the range of y is cut into cells, and one
lane climbs in each. Rewards, durations and y are measured from a centre, a typical transition.
"""

from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxrl_vp.protocols import Transition
from jaxrl_vp.tables import Compensated


class Experience(NamedTuple):
    """Each pair's visits and mean features, as (observation, action) tables."""

    visits: Array
    reward: Array
    squared_reward: Array
    duration: Array | None = None

    def span(self, table: Array) -> tuple[Array, Array]:
        """The least and the greatest entry of the tried pairs, or zeros if there are none."""
        tried = self.visits > 0
        low = jnp.min(jnp.where(tried, table, jnp.inf))
        high = jnp.max(jnp.where(tried, table, -jnp.inf))
        return jnp.where(low <= high, low, 0), jnp.where(low <= high, high, 0)


class Lanes(NamedTuple):
    """The candidate means y, and the long-run moments of the policy that each gives."""

    centre: Array  # a reward, and a duration where the task has durations
    scale: Array  # a typical distance of rewards from the centre; 0 until they have differed
    reference: Array  # the state whose value is G; -1 until one is chosen
    feature_means: Compensated  # (feature, lane): the average of G
    aim: Array  # (lane,): y
    gain: Array  # (lane,): g
    leader: Array

    @classmethod
    def start(cls, count: int, has_durations: bool) -> "Lanes":
        return cls(
            centre=jnp.array([0.0, 1.0] if has_durations else [0.0]),
            scale=jnp.zeros(()),
            reference=jnp.int32(-1),
            feature_means=Compensated.zeros(3 if has_durations else 2, count),
            aim=jnp.zeros(count),
            gain=jnp.zeros(count),
            leader=jnp.int32(0),
        )

    def centred_on(self, transitions: Array) -> "Lanes":
        """Take the centre from rows of samples: their median, which ignores outliers."""
        # Ranks by counting, as a sort cannot be compiled into the engine's loop.
        rank = jnp.sum(transitions[:, None] >= transitions[None, :], axis=1)
        upper_half = jnp.where(2 * rank > len(transitions), transitions, jnp.inf)
        return self._replace(centre=jnp.min(upper_half, axis=0))

    def sample(self, transition: Transition) -> list[Array]:
        return [transition.reward, transition.duration][: len(self.centre)]

    def features(self, transition: Transition) -> Array:
        """Return the reward, its square and any duration, all measured from the centre."""
        reward, *duration = map(jnp.subtract, self.sample(transition), self.centre)
        return jnp.stack([reward, reward**2, *duration])

    def weigh(self, features: Array, penalty: float) -> Array:
        """Return r - penalty (r - y)^2 - g t for each lane, less a constant."""
        reward, squared_reward, *duration = features
        worth = reward + penalty * (2 * self.aim * reward - squared_reward)
        return worth - self.gain * duration[0] if duration else worth

    def moments(self, seen: Experience) -> tuple[Array, Array, Array]:
        """Return rho - centre, psi and tau of each lane's greedy policy."""
        mean, mean_square, *extra = self.feature_means.value
        duration = jnp.ones_like(mean)
        if seen.duration is not None:
            duration = self.centre[1] + jnp.clip(extra[0], *seen.span(seen.duration))
        return mean, jnp.maximum(mean_square - mean**2, 0), duration

    def step(
        self, reference_value: Array, rate: Array, seen: Experience, penalty: float
    ) -> "Lanes":
        """Average G, pick the leader, and move each y to its policy's mean, within its cell."""
        averaged = self._replace(feature_means=self.feature_means.toward(reference_value, rate))
        mean, variance, duration = averaged.moments(seen)

        def gain(aim: Array) -> Array:
            return (self.centre[0] + mean - penalty * (variance + (mean - aim) ** 2)) / duration

        scale = _refined_scale(self.scale, seen)
        unit = jnp.where(scale > 0, scale, 1)
        edges = _cell_edges(*seen.span(seen.reward), unit, len(mean))
        aim = jnp.clip(mean, edges[:-1], edges[1:])
        return averaged._replace(
            scale=scale,
            reference=_chosen_reference(self.reference, seen, unit),
            aim=aim,
            gain=gain(aim),
            leader=jnp.argmax(gain(self.aim)).astype(jnp.int32),
        )


def _refined_scale(scale: Array, seen: Experience) -> Array:
    """Take one step toward a smooth median of the pairs' root mean squared rewards."""
    squares, varies = seen.squared_reward, (seen.visits > 0) & (seen.squared_reward > 0)
    least = jnp.sqrt(jnp.min(jnp.where(varies, squares, jnp.inf)))
    scale = jnp.where(scale > 0, scale, least)
    weights = jnp.where(varies, seen.visits, 0).astype(scale.dtype)
    pull = jnp.sum(weights * (squares - scale**2) / (squares + scale**2)) / jnp.sum(weights)
    return jnp.where(jnp.any(varies), scale * jnp.exp(pull), 0)


def _cell_edges(low: Array, high: Array, unit: Array, count: int) -> Array:
    """Cut the range evenly in y / (unit + |y|), so that even a huge outlier takes few cells."""
    first, last = low / (unit + abs(low)), high / (unit + abs(high))
    squashed = first + (last - first) * np.linspace(0, 1, count + 1, dtype=low.dtype)
    return jnp.clip(unit * squashed / jnp.maximum(1 - abs(squashed), 0), low, high)


def _chosen_reference(current: Array, seen: Experience, unit: Array) -> Array:
    """Keep the reference unless another state is twice as good.

    A good one is visited often, so that G is fresh. It also has an action with ordinary rewards:
    all values are relative to its own, and would lose their digits beside an outlier's.
    """
    calmest = jnp.min(jnp.where(seen.visits > 0, seen.squared_reward, jnp.inf), axis=1)
    visits = jnp.sum(seen.visits, axis=1).astype(float)
    merit = visits / jnp.maximum(calmest / (3 * unit) ** 2, 1)
    best = jnp.argmax(merit).astype(jnp.int32)
    return jnp.where((current < 0) | (merit[best] > 2 * merit[current]), best, current)
