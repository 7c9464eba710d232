"""Bartlett and Baxter's small chains. A state's reward is paid on arriving there."""

from jaxrl_vp.model import Model
from jaxrl_vp.problems.building import Move, check_probability, tabulate

FEATURES = {
    "two-state": [[2.0], [1.0]],
    "three-state": [[12 / 18, 6 / 18], [6 / 18, 12 / 18], [5 / 18, 5 / 18]],
}


def two_state(probability: float = 2 / 3) -> Model:
    """Bartlett and Baxter's example in which TD(1) learns to prefer the worse policy.

    State 2 pays 1. From either state, action 1 leads there with `probability`, and action 2 with
    the rest.
    """
    probability = check_probability("probability", probability)

    def moves(state: int, action: int) -> list[Move]:
        paid = probability if action == 1 else 1 - probability
        return [Move(1 - paid, 1), Move(paid, 2, reward=1)]

    return tabulate("two-state", (1, 2), (1, 2), moves)


def three_state(probability: float = 0.8) -> Model:
    """Three states seen through two features, after Baxter, Bartlett and Weaver.

    State C pays 1. Action 2 leads there with `probability`, and action 1 with the rest. Otherwise
    A and C lead to B, and B leads to A.
    """
    probability = check_probability("probability", probability)

    def moves(state: str, action: int) -> list[Move]:
        paid = probability if action == 2 else 1 - probability
        return [Move(1 - paid, "A" if state == "B" else "B"), Move(paid, "C", reward=1)]

    return tabulate("three-state", "ABC", (1, 2), moves)
