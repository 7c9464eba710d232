"""A risk-aware score as an average reward, which a policy gradient can climb.

The score is E[u] / E[t], where u is the utility of a reward at the best level y, and t is the
duration. E[u] is flat in y there, so y may be held fixed, and the gradient of the score is that of
E[u - score t], over E[t]. For the variance, y is the mean and u = r - penalty (r - y)^2.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from jaxrl_vp.objectives import Utility
from jaxrl_vp.protocols import Transition
from jaxrl_vp.tables import Compensated


class Level(NamedTuple):
    """Tracks the level y of a utility, such as a mean or a quantile, at any scale of rewards."""

    value: Compensated
    square_distance: Array  # of a reward from the level
    square_error: Array  # of the utility's `level_error`

    @classmethod
    def zeros(cls) -> "Level":
        return cls(Compensated.zeros(), jnp.zeros(()), jnp.zeros(()))

    @jax.numpy_dtype_promotion("standard")  # a Utility is written for NumPy too
    def after(
        self,
        utility: Utility,
        rewards: Array,
        rate: Array,
        is_first: Array,
        mean: Callable[[Array], Array] = jnp.mean,
    ) -> "Level":
        """Take in one reward, or a batch of them that `mean` averages."""
        level = self.value._replace(value=jnp.where(is_first, mean(rewards), self.value.value))
        errors = utility.level_error(rewards, level.value)
        distance, error = (
            old + rate * (mean(each**2) - old)
            for old, each in zip(self[1:], (rewards - level.value, errors), strict=True)
        )
        unit = jnp.where(error > 0, jnp.sqrt(distance / error), 0)
        return Level(level.add(rate * unit * mean(errors)), distance, error)

    @jax.numpy_dtype_promotion("standard")
    def utility(self, utility: Utility, rewards: Array) -> Array:
        return utility.utility(rewards, self.value.value)


class RunningScore(NamedTuple):
    """Running means of r, u and t."""

    reward: Compensated
    utility: Compensated
    duration: Compensated

    @classmethod
    def zeros(cls) -> "RunningScore":
        return cls(*(Compensated.zeros() for _ in cls._fields))

    @property
    def score(self) -> Array:
        return self.per_time(self.utility.value)

    def per_time(self, per_step: Array) -> Array:
        return per_step / jnp.where(self.duration.value > 0, self.duration.value, 1)

    def after(
        self, transition: Transition, objective: Any, rate: Array, level: Level | None = None
    ) -> tuple["RunningScore", Array]:
        """Return the new means, and this transition's u. With no level, it is `MeanVariance`'s."""
        reward = self.reward.toward(transition.reward, rate)
        if level is None:
            deviation = transition.reward - reward.value
            utility = transition.reward - objective.penalty * deviation * deviation
        else:
            utility = level.utility(objective, transition.reward)
        duration = self.duration.toward(transition.duration, rate)
        return RunningScore(reward, self.utility.toward(utility, rate), duration), utility
