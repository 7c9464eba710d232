"""Gosavi's variance-penalized Bellman equation has solutions that are only local optima."""

from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from jaxrl_vp import exact, problems
from jaxrl_vp.analysis import Plot, Table
from jaxrl_vp.analysis.plots import canvas
from jaxrl_vp.analysis.statistics.intervals import wilson_interval
from jaxrl_vp.errors import check_count
from jaxrl_vp.exact.display import policy_labels
from jaxrl_vp.model import Model
from jaxrl_vp.studies.conclusion import Conclusion
from jaxrl_vp.studies.subjects import AMOUNTS, model_or
from jaxrl_vp.support.documents import percent

_STARTS = 60
_RANDOM_PENALTIES = 0.5, 2.0


def false_solutions(
    model: Model | None = None, penalty: float = 10.0, *, random_models: int | None = None
) -> Conclusion:
    """Test whether every solution of Gosavi's Bellman equation (3) is an optimal policy.

    A policy solves that equation if it is the best for the reward r - penalty (r - rho)^2, with rho
    at its own mean. The study lists all such policies, exactly.

    Args:
        model: A finite model. By default `inventory`.
        penalty: The weight of the variance in the score, mean - penalty * variance.
        random_models: On how many random models to count how often the paper's iteration ends
            below the optimum. By default 100, or none beside a model of your own. They do not
            affect the verdict.

    Returns:
        The conclusion, with the tables "solutions" and, if there are any, "random models".

    Examples:
        >>> import jaxrl_vp as vp
        >>> conclusion = vp.studies.false_solutions(vp.problems.load("inventory"), penalty=10)
        >>> conclusion.held, conclusion.tables["solutions"]["score"].round(2).tolist()
        (False, [-4.5, -5.38, -6.38, -6.96])
    """
    if random_models is None:
        random_models = 100 if model is None else 0
    random_models = check_count("random_models", random_models, at_least=0)
    model = model_or(model, "inventory")
    solutions = exact.bellman_solutions(model, penalty)
    best = solutions[0]
    false = [each for each in solutions if _falls_short(each, best)]

    amounts = {key: np.array([getattr(each, key) for each in solutions]) for key in AMOUNTS}
    labels = policy_labels(model, np.array([each.policy for each in solutions]))
    frame = pd.DataFrame({"policy": labels} | best.shown(**amounts))
    caption = (
        f"The solutions of equation (3) on {model.name} at penalty {penalty:g}, the best first. "
        "A policy lists the action of each state."
    )
    parts: list[Any] = [Table("solutions", frame, caption, dict.fromkeys(frame, ".7g"))]
    if random_models:
        parts.append(_survey(random_models))
    rewards = model.outcomes.reward
    starts = np.linspace(rewards.min(), rewards.max(), _STARTS)
    ends = [exact.local_solution(model, penalty, start).score for start in starts]
    caption = (
        "Fix rho, solve equation (3), set rho to that policy's mean, and repeat until nothing "
        "changes. Each dot is one such iteration."
    )
    figure = Plot("where the iteration ends", partial(_draw, starts, ends, best.score), caption)

    evidence = f"on {model.name} none falls short of the optimal score, {best.score:.4g}"
    if false:
        evidence = (
            f"{model.name} has {len(solutions)} solutions, with scores from the optimal "
            f"{best.score:.4g} down to {false[-1].score:.4g}"
        )
    return Conclusion(
        "false-solutions",
        claim="every solution of equation (3) is optimal",
        criterion="no solution scores less than the global optimum",
        held=not false,
        evidence=evidence,
        parts=[*parts, figure],
    )


def _falls_short(solution: exact.Solution, best: exact.Solution) -> bool:
    return best.score - solution.score > 1e-9 * (abs(best.mean) + best.penalty * best.variance)


def _survey(count: int) -> Table:
    garnet = partial(problems.load, "garnet", states=4, actions=3, successors=4)
    models = [garnet(seed=k) for k in range(count)]
    rows = []
    for penalty in _RANDOM_PENALTIES:
        pairs = ((exact.local_solution(m, penalty), exact.solve(m, penalty)) for m in models)
        rows.append([penalty, *wilson_interval(sum(_falls_short(*pair) for pair in pairs), count)])
    frame = pd.DataFrame(rows, columns=["penalty", "suboptimal", "95% interval from", "to"])
    caption = (
        f"How often the iteration ends below the optimum, from a risk-neutral start, on {count:,} "
        "random models with 4 states, 3 actions and rewards from 0 to 10."
    )
    return Table("random models", frame, caption, dict.fromkeys(frame.columns[1:], percent))


def _draw(starts: np.ndarray, ends: list[float], best: float, ax: Axes) -> None:
    ax.plot(starts, ends, "o", color=canvas.colours(1)[0], markersize=4, label="a solution of (3)")
    ax.axhline(best, color="black", label="global optimum", **canvas.EXACT)
    ax.set(xlabel="initial rho", ylabel="score where the iteration ends")
    canvas.legend(ax)
