"""Gosavi's model building: three tables in place of transition probabilities.

    Q(i, a)  moves, at the fast rate mu, toward a target made of the other two,
    Q~(i, a) moves, at the slow rate nu, toward the best Q-value of the next state,
    r~(i, a) moves, at the slow rate nu, toward the reward.

The algorithms differ in the target of Q.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

from jax import Array

from jaxrl_vp import tables


class ThreeTables(NamedTuple):
    """The tables Q, Q~ and r~, or a target for each."""

    q: Any
    next_value: Any  # the paper's Q with a tilde
    reward: Any  # r with a tilde

    def toward(
        self,
        pair: tables.Index,
        targets: "ThreeTables",
        mu: Array,
        nu: Array,
        move: Callable[..., Any] = tables.move_toward,
    ) -> "ThreeTables":
        """Steps 4 and 5 of A-1. Every target comes from the tables as they were before."""
        return ThreeTables(
            q=move(self.q, pair, targets.q, mu),
            next_value=move(self.next_value, pair, targets.next_value, nu),
            reward=move(self.reward, pair, targets.reward, nu),
        )
