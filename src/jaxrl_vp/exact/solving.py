"""The optimal policy of a fully observed model."""

from typing import overload

import numpy as np

from jaxrl_vp.exact.arguments import check_fully_observed, checked_objective
from jaxrl_vp.exact.display import episodic_note
from jaxrl_vp.exact.evaluation import evaluate_chain
from jaxrl_vp.exact.mean_variance import Point, Search, Weights
from jaxrl_vp.exact.policy_iteration import Optimum, RateIteration
from jaxrl_vp.exact.process import Process
from jaxrl_vp.exact.solutions import DiscountedSolution, Solution
from jaxrl_vp.model import Model


@overload
def solve(model: Model, penalty: float = 0.0, *, discount: None = None) -> Solution: ...
@overload
def solve(model: Model, *, discount: float) -> DiscountedSolution: ...
def solve(
    model: Model, penalty: float = 0.0, *, discount: float | None = None
) -> Solution | DiscountedSolution:
    """Return a globally optimal deterministic policy of an MDP or SMDP.

    Args:
        penalty: maximise mean - penalty * variance per unit of time, from the start distribution
            (the papers' theta). At 0 that is the average reward.
        discount: maximise the discounted value instead, with one factor for each transition.

    Raises:
        ModelError: the model is partially observed, or a penalty is asked of an SMDP that is not
            weakly communicating.
    """
    penalty, discount = checked_objective(model, penalty, discount)
    if discount is not None:
        return _solve_discounted(model, discount)
    search, weights = Search(model), Weights(penalty)
    if not penalty:
        return as_solution(search, search.respond(weights, 0.0, None), penalty)
    return completed_solution(search, search.best(weights), penalty)


def completed_solution(search: Search, point: Point, penalty: float) -> Solution:
    """Give a policy its Q-values, and the best choices in the states that it never visits."""
    optimum = search.climb(Weights(penalty), point.step_mean, point.policy)
    return as_solution(search, optimum, penalty)


def as_solution(search: Search, optimum: Optimum, penalty: float) -> Solution:
    model = search.model
    policy, q = search.process.action[optimum.policy], q_table(model, optimum.q)
    evaluation = evaluate_chain(model, optimum.policy, optimum.chain, penalty)
    return Solution(model, policy, episodic_note(model), evaluation, penalty, q)


def q_table(model: Model, by_choice: np.ndarray) -> np.ndarray:
    q = np.full(model.allowed.shape, np.nan)
    q[model.allowed] = by_choice
    return q


def _solve_discounted(model: Model, discount: float) -> DiscountedSolution:
    check_fully_observed(model)
    process = Process.of(model)
    ending = process.discounted(discount)
    optimum = RateIteration(ending).optimise(ending.reward, ending.duration)
    policy, q = optimum.policy[:-1], optimum.q[:-1]
    time = optimum.chain.passage.visits(ending.start)[:-1] * process.duration[policy]
    return DiscountedSolution(
        model,
        policy=process.action[policy],
        q=q_table(model, q),
        note=None,
        discount=discount,
        values=q[policy],
        time_share=time / time.sum(),
    )
