"""A learner's own estimates of Q-values, mean, variance and score, against the exact ones."""

import numpy as np

from jaxrl_vp.analysis.findings import Findings
from jaxrl_vp.analysis.intervals import average
from jaxrl_vp.analysis.optimum import TIE, Optimum
from jaxrl_vp.analysis.policy_scores import Scores, regret
from jaxrl_vp.analysis.series import Series
from jaxrl_vp.objectives import Discounted

SHIFTED = "Each seed's Q-values are shifted by their free constant, to lie nearest the exact ones."


def hold_rate(findings: Findings, optimum: Optimum, name: str, own: Series, scores: Scores) -> None:
    """Hold an estimate of the "mean", "variance" or "score" against the optimum's.

    Policies that tie in score may differ in mean and variance. So a seed that ends near-optimal is
    held against its own policy's value, as is every seed if the optimum is only a bound.
    """
    exact = np.full(own.values.shape[-1], np.nan if findings.is_bound else optimum.best[name])
    if scores:
        is_own = findings.is_bound | _is_near_optimal(findings, optimum, scores)
        exact = np.where(is_own, scores[name].values[-1, 0], exact)
    size = float(average(exact))
    # Where runs end in different closed classes, no run can know the rates over all of them.
    is_knowable = np.isfinite(size) and optimum.learnable.any()
    scale = optimum.scale(name, size) if is_knowable else np.nan
    findings.hold_amount("own", name, own, exact, scale)


def hold_q(findings: Findings, optimum: Optimum, q: Series, scores: Scores) -> None:
    model = optimum.model
    q = q.take(model.allowed_by_observation.ravel())
    if model.is_partially_observed or optimum.solution is None:
        findings.hold_amount("", "q", q)
        return

    exact, judged = optimum.solution.q[model.allowed], optimum.learnable[model.allowed]
    anchors = judged if judged.any() else ~judged
    if isinstance(optimum.objective, Discounted):
        size = abs(exact[anchors]).max()
    else:
        constant = (q.values[:, anchors] - exact[anchors, None]).mean(axis=1, keepdims=True)
        q, size = q.with_values(q.values - constant), np.ptp(exact[anchors])
        findings.notes.append(SHIFTED)

    if not optimum.has_one_q or _means_differ(findings, optimum, scores):
        judged = np.zeros_like(judged)
        findings.notes.append("Optimal policies here have different Q-values, so none is judged.")
    elif not judged.all():
        findings.notes.append(
            f"{np.sum(~judged):,} of {len(judged):,} Q-values are not judged: random exploration "
            "comes back to their states seldom or never."
        )
    scale = np.where(judged, max(size, optimum.reward_gap), np.nan)
    findings.hold_amount("", "q", q, exact[:, None], scale)


def excuse_unexplored(findings: Findings, optimum: Optimum) -> None:
    """Estimates of the optimum cannot fail if the run has hardly seen the states that it uses."""
    if findings.is_bound:
        return
    unseen = optimum.unexplored(findings.case.final.attrs["steps"])
    share = optimum.solution.time_share[unseen].sum()
    estimates = [q for q in findings.quantities.values() if q.name != findings.answer]
    failed = [q for q in estimates if q.verdict == "fail"]
    if failed and share > findings.settings.tolerance:
        for quantity in failed:
            quantity.verdicts[quantity.verdicts == "fail"] = "undecided"
        findings.notes.append(
            "The optimal policy uses states that random exploration seldom reaches in so few "
            "steps, so estimates that are beyond the tolerance count as undecided."
        )


def _is_near_optimal(findings: Findings, optimum: Optimum, scores: Scores) -> np.ndarray:
    regrets = regret(scores["score"], optimum.best["score"], optimum.stakes)[-1, 0]
    return regrets <= findings.settings.tolerance * optimum.stakes


def _means_differ(findings: Findings, optimum: Optimum, scores: Scores) -> bool:
    """Penalized Q-values are centred on their policy's mean, in which tied policies may differ."""
    if not scores or not optimum.objective.penalty:
        return False
    means = scores["mean"].values[-1, 0, _is_near_optimal(findings, optimum, scores)]
    differs = abs(means - optimum.best["mean"]) > TIE * optimum.stakes
    return bool(differs.sum() > findings.settings.tolerance * len(differs))
