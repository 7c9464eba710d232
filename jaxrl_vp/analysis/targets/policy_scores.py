"""Each seed's policy, scored exactly and compared with the optimum."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd

from jaxrl_vp.analysis.statistics.findings import Findings
from jaxrl_vp.analysis.statistics.quantities import (
    ROUNDING,
    Quantity,
    Scale,
    clipped,
    summarise_share,
    unjudged,
)
from jaxrl_vp.analysis.statistics.series import Series, estimate_names, read
from jaxrl_vp.analysis.targets.optimum import TIE, KnownOptimum
from jaxrl_vp.model import Model
from jaxrl_vp.results import Case
from jaxrl_vp.targets import Target

Scores = dict[str, Series]  # "score" and, unless it is discounted, "mean" and "variance"

_CURVE_WORK = 4e8  # multiplications: about a second
_FEWEST_CURVE_SEEDS = 8
_NO_SCALE = Scale(np.nan, np.nan)


def read_policies(case: Case, model: Model) -> Series | None:
    """Flattened tables of probabilities: the learner's own, or else greedy for its Q-values."""
    names, allowed = estimate_names(case), model.allowed_by_observation
    found = []
    if "policy" in names:
        policy = read(case, "policy")
        if len(policy.entries) == allowed.size:
            found.append(policy)
        elif len(policy.entries) == len(allowed):
            chosen = policy.values[:, :, None]
            is_chosen = chosen == np.arange(model.n_actions)[:, None]
            found.append(_flattened(policy.steps, np.where(np.isnan(chosen), np.nan, is_chosen)))
    has_curve = found and (case.trace is None or len(found[0].steps) > 1)
    if "q" in names and not has_curve and len((q := read(case, "q")).entries) == allowed.size:
        values = q.values.reshape(len(q.steps), *allowed.shape, -1)
        values = np.where(allowed[..., None], values, -np.inf)
        is_best = values == values.max(axis=2, keepdims=True)
        with np.errstate(invalid="ignore"):
            greedy = _flattened(q.steps, is_best / is_best.sum(axis=2, keepdims=True))
        if not found or np.allclose(greedy.values[-1], found[0].values[-1], equal_nan=True):
            return greedy
    return found[0] if found else None


def last_policies(model: Model, policies: Series | None) -> np.ndarray:
    """(seed, observation, action): the last table of each seed that has one."""
    shape = model.allowed_by_observation.shape
    tables = (
        np.empty((0, *shape)) if policies is None else policies.values[-1].T.reshape(-1, *shape)
    )
    return tables[~np.isnan(tables).any(axis=(1, 2))]


def _flattened(steps: np.ndarray, tables: np.ndarray) -> Series:
    values = tables.reshape(len(steps), -1, tables.shape[-1])
    return Series(steps, values, ("",) * values.shape[1])


def evaluate_each(
    findings: Findings,
    series: Series,
    evaluate: Callable[[np.ndarray], dict[str, Any]],
    work: float,
    what: str = "scores",
) -> Scores:
    """Apply `evaluate` to rows of (run, entry): every seed at the end, and fewer on the way.

    Each row costs `work` multiplications, and those on the way share a fixed effort.
    """
    wanted = ~np.isnan(series.values).any(axis=1)
    steps, seeds = wanted.shape
    affordable = int(_CURVE_WORK / (steps * work))
    on_the_way = findings.settings.curve_seeds or max(affordable, _FEWEST_CURVE_SEEDS)
    wanted[:-1, on_the_way:] = False
    if steps > 1 and on_the_way < seeds:
        findings.note(
            f"To save time, {what} before the last step are those of the first {on_the_way:,} "
            "seeds. `curve_seeds` sets that number."
        )

    scores = {}
    for name, values in evaluate(series.values.transpose(0, 2, 1)[wanted]).items():
        filled = np.full((steps, seeds), np.nan)
        filled[wanted] = np.where(np.isfinite(values), values, np.nan)
        scores[name] = Series.of_numbers(series.steps, filled)
    return scores


def chain_work(nodes: int) -> float:
    """What it costs to solve a chain: densely if it is small, and sparsely beyond."""
    return min(nodes**3, 2e4 * nodes)


def score_tables(findings: Findings, optimum: KnownOptimum, policies: Series) -> Scores:
    """Score flattened tables of probabilities."""
    shape = optimum.model.allowed_by_observation.shape

    def evaluate(rows: np.ndarray) -> dict[str, Any]:
        if not len(rows):
            return dict.fromkeys(optimum.uniform, np.empty(0))
        return optimum.evaluate(rows.reshape(-1, *shape))

    return evaluate_each(findings, policies, evaluate, chain_work(len(optimum.model.sightings[0])))


def compare_scores(
    findings: Findings,
    scores: Scores,
    best: dict[str, float] | None = None,
    scale: Scale = _NO_SCALE,
    judged: bool = True,
) -> Quantity:
    """Add the policies' amounts and their regret. Return the score's quantity."""
    name, score, best = findings.score_name, scores["score"], best or {"score": np.nan}
    name = "mean" if name == "value" and "mean" in scores else name  # simulated, so undiscounted
    exact: Any = best["score"]
    is_better = score.values > exact + TIE * scale.failing + ROUNDING * abs(exact)
    if is_better.any():
        exact = np.where(is_better, score.values, exact)
        findings.note(
            "Some policies beat the solver's, which is deterministic and may come from a local "
            "search. They count as optimal."
        )
    answer = findings.compare(Target(name, exact, scale if judged else np.nan), score, "policy")
    findings.answer, findings.regret_scale = answer.name, scale.passing
    for other in [each for each in scores if each not in ("score", name)]:
        value = np.nan if findings.is_bound else best.get(other, np.nan)
        findings.compare(unjudged(other, value), scores[other], "policy")
    if not np.isnan(best["score"]):
        regrets = score.with_values(regret(score, best["score"], scale.passing))
        found = findings.compare(unjudged("regret", 0.0), regrets)
        findings.quantities["regret"] = clipped(found, 0, np.inf)
    return answer


def count_overflowed(findings: Findings, score: Series) -> None:
    """Count as overflowed the seeds whose last policy has no finite score."""
    lost = findings.case.final["seed"].values[np.isnan(score.values[-1, 0])]
    findings.overflowed = sorted({*findings.overflowed, *lost.tolist()})


def add_shares(findings: Findings, score: Series, best: float, scale: float) -> None:
    """Add the shares of optimal and near-optimal seeds. One that overflowed is neither."""
    regrets, settings = regret(score, best, scale), findings.settings
    regrets[-1, :, np.isin(findings.case.final["seed"].values, findings.overflowed)] = np.inf
    for name, limit in ("share optimal", 0), ("share near-optimal", settings.tolerance * scale):
        is_within = score.with_values(np.where(np.isnan(regrets), np.nan, regrets <= limit))
        findings.quantities[name] = summarise_share(name, is_within, settings)


def regret(score: Series, best: float, scale: float) -> np.ndarray:
    """How far each score falls short of the best, or 0 if that is only rounding."""
    shortfall = best - score.values
    return np.where(shortfall <= TIE * scale + ROUNDING * abs(best), 0, shortfall)


def choices(model: Model, last: np.ndarray, solution: Any = None) -> pd.DataFrame | None:
    """For each observation, the action with the most probability over all seeds."""
    if not len(last):
        return None
    shares, actions = last.mean(axis=0), np.array(model.labels.actions, object)
    learned = {"learned action": actions[shares.argmax(axis=1)], "share": shares.max(axis=1)}
    if model.is_partially_observed or solution is None:
        rows = "observation" if model.is_partially_observed else "state"
        return pd.DataFrame({rows: model.labels.observations} | learned)
    best = {"optimal action": actions[solution.policy], "optimal time share": solution.time_share}
    return pd.DataFrame({"state": model.labels.states} | learned | best)
