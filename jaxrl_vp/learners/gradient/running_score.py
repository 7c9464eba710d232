"""The mean-variance score as an average reward, which a policy gradient can climb.

With m the mean reward of a transition, the score is E[u] / E[t], where u = r - penalty (r - m)^2
and t is the duration. E[u] is flat in m at the true mean, so m may be held fixed, and the gradient
of the score is that of E[u - score t], over E[t].
"""

from typing import NamedTuple

import jax.numpy as jnp
from jax import Array

from jaxrl_vp.protocols import Transition
from jaxrl_vp.tables import Compensated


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
        self, transition: Transition, penalty: float, rate: Array
    ) -> tuple["RunningScore", Array]:
        """Return the new means, and this transition's u."""
        reward = self.reward.toward(transition.reward, rate)
        deviation = transition.reward - reward.value
        utility = transition.reward - penalty * deviation * deviation
        duration = self.duration.toward(transition.duration, rate)
        return RunningScore(reward, self.utility.toward(utility, rate), duration), utility
