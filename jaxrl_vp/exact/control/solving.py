"""The optimal policy of a fully observed model."""

from typing import Any, overload

import numpy as np

from jaxrl_vp.errors import ModelError
from jaxrl_vp.exact.arguments import check_fully_observed, checked_objective
from jaxrl_vp.exact.chains.process import Process
from jaxrl_vp.exact.chains.rates import LongRuns
from jaxrl_vp.exact.control.policy_iteration import GainOptimum, RateIteration
from jaxrl_vp.exact.control.solutions import DiscountedSolution, Solution
from jaxrl_vp.exact.control.totals import best_totals
from jaxrl_vp.exact.notes import joined, long_run_note, unfinished_note
from jaxrl_vp.exact.searches.variance import Candidate, VarianceSearch, Weights
from jaxrl_vp.model import Model
from jaxrl_vp.objectives import MeanVariance, Objective

_NO_Q = (
    "The Q-values are NaN: other optimal policies take so long to settle that floats cannot hold "
    "their relative values. The policy and its rates are exact."
)


@overload
def solve(
    model: Model, penalty: float = 0.0, *, discount: None = None, risk: Any = None
) -> Solution: ...
@overload
def solve(model: Model, *, discount: float) -> DiscountedSolution: ...
def solve(
    model: Model,
    penalty: float = 0.0,
    *,
    discount: float | None = None,
    risk: Objective | None = None,
) -> Solution | DiscountedSolution:
    """Return a globally optimal deterministic policy of an MDP or SMDP.

    Args:
        model: A fully observed model.
        penalty: The price of a unit of variance. It means `risk=vp.MeanVariance(penalty)`. At 0,
            the objective is the long-run mean reward per unit of time.
        discount: Maximise the discounted value instead, with one factor for each transition. At
            1 that is the expected total of an episode.
        risk: Any objective, in place of `penalty` or `discount`.

    Returns:
        The policy with its rates or, with a discount, its values.

    Raises:
        ModelError: If the model is partially observed, a penalty is asked of an SMDP that is not
            weakly communicating, the total at a discount of 1 is unbounded, or the objective has
            no exact score.

    Examples:
        >>> import jaxrl_vp as vp
        >>> best = vp.exact.solve(vp.problems.load("gosavi-2"), penalty=0.15)
        >>> best.actions, round(best.score, 3)
        ({'1': '1', '2': '2'}, 3.932)
    """
    objective = checked_objective(model, penalty, discount, risk, allows_total=True)
    discount = objective.discount
    if discount == 1:
        return _solve_total(model)
    if discount is not None:
        return _solve_discounted(model, discount)
    if not isinstance(objective, MeanVariance):
        raise ModelError(f"there is no exact solver for {objective.describe()}")
    penalty = objective.penalty
    search, weights = VarianceSearch(model), Weights(penalty)
    if not penalty:
        return as_solution(search, search.respond(weights, 0.0, None), penalty)
    return completed_solution(search, search.best(weights), penalty)


def completed_solution(search: VarianceSearch, point: Candidate, penalty: float) -> Solution:
    """Give a policy its Q-values, and the best choices in the states that it never visits."""
    optimum = search.climb(Weights(penalty), point.step_mean, point.policy)
    return as_solution(search, optimum, penalty)


def as_solution(search: VarianceSearch, optimum: GainOptimum, penalty: float) -> Solution:
    """Wrap an optimum as an answer."""
    model = search.model
    policy, q = search.process.action[optimum.policy], q_table(model, optimum.q)
    evaluation = LongRuns.of_actions(model, policy[None], optimum.chain).evaluation(
        MeanVariance(penalty), 0
    )
    note = joined(long_run_note(model, policy), _NO_Q if np.isnan(optimum.q).all() else None)
    return Solution(model, policy, note, evaluation, penalty, q)


def q_table(model: Model, by_choice: np.ndarray) -> np.ndarray:
    """Lay the values of choices out as (S, A), with NaN at barred actions."""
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


def _solve_total(model: Model) -> DiscountedSolution:
    check_fully_observed(model)
    process = Process.of(model)
    policy, values, visits = best_totals(model)
    actions, time = process.action[policy], visits * process.duration[policy]
    q = process.reward + process.successors @ values
    q[policy] = values
    note = unfinished_note(model, actions, model.allowed & model.terminal[:, None])
    return DiscountedSolution(
        model,
        policy=actions,
        q=q_table(model, q),
        note=note and f"{note} That is free, and no way to finish has as good a total.",
        discount=1.0,
        values=values,
        time_share=time / (time.sum() or 1),
    )
