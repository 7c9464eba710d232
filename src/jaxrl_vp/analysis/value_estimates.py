"""A learner's own estimates of Q-values, mean, variance and score, against the exact ones."""

import numpy as np

from jaxrl_vp.analysis.findings import Findings
from jaxrl_vp.analysis.intervals import average
from jaxrl_vp.analysis.optimum import TIE
from jaxrl_vp.analysis.policy_scores import Scores, regret
from jaxrl_vp.analysis.quantities import Scale
from jaxrl_vp.analysis.scales import Scales
from jaxrl_vp.analysis.series import Series

SHIFTED = (
    "Each seed's Q-values are shifted by their free constant, so that those of the optimal actions "
    "are right on average."
)


def hold_rate(findings: Findings, scales: Scales, name: str, own: Series, scores: Scores) -> None:
    """Hold an estimate of the "mean", "variance" or "score" against the optimum's.

    Policies that tie in score may differ in mean and variance. So a seed that ends near-optimal is
    held against its own policy's value, as is every seed if the optimum is only a bound.
    """
    optimum = scales.optimum
    exact = np.full(own.values.shape[-1], np.nan if findings.is_bound else optimum.best[name])
    if scores:
        is_own = findings.is_bound | _is_near_optimal(findings, scales, scores)
        exact = np.where(is_own, scores[name].values[-1, 0], exact)
    if not np.isfinite(size := float(average(exact))):
        findings.hold_amount("own", name, own)
        return

    scale = scales.rate(name, size)
    if optimum.solution is not None and np.ptp(optimum.class_means) > scales.tie:
        _hold_rate_of_one_class(findings, scales, name, own, scale)
        return
    if not findings.is_bound:
        unseen = optimum.unexplored(findings.case.final.attrs["steps"])
        if optimum.solution.time_share[unseen].sum() > findings.settings.tolerance:
            scale = scale._replace(failing=np.inf)
    if findings.hold_amount("own", name, own, exact, scale).is_excused:
        findings.note(
            "A mean, variance or score that misses its tolerance is undecided here: the optimal "
            "policy uses states that random exploration seldom reaches in so few steps."
            if np.isinf(scale.failing)
            else "The optimal policy always pays the same, so a small error is undecided."
        )


def _hold_rate_of_one_class(
    findings: Findings, scales: Scales, name: str, own: Series, scale: Scale
) -> None:
    """A run sees one closed class, so it can be wrong only by a mean that no class has."""
    findings.note(
        "Runs can end in closed classes with different rates, and each sees only one. So a "
        "learner's own mean is judged only if it is not that of any class."
    )
    if name == "mean" or (name == "score" and not scales.optimum.objective.penalty):
        means = scales.optimum.class_means
        nearest = means[abs(own.values[-1, 0, :, None] - means).argmin(axis=1)]
        if findings.hold_amount("own", name, own, nearest, scale).verdict != "pass":
            return
    findings.hold_amount("own", name, own, scales.optimum.best[name])


def hold_q(findings: Findings, scales: Scales, q: Series, scores: Scores) -> None:
    """Judge Q-values where the optimal or the learned policies go.

    Where only random exploration goes, a wrong one withholds the pass.
    """
    optimum, model = scales.optimum, scales.optimum.model
    q = q.take(model.allowed_by_observation.ravel())
    if model.is_partially_observed or optimum.solution is None:
        findings.hold_amount("", "q", q)
        return

    exact, visited = optimum.solution.q[model.allowed], scales.visited[:, None]
    if optimum.discount is None:
        anchors = (visited & (optimum.policy > 0))[model.allowed]
        constant = (q.values[:, anchors] - exact[anchors, None]).mean(axis=1, keepdims=True)
        q = q.with_values(q.values - constant)
        findings.notes.append(SHIFTED)

    is_unique = optimum.has_unique_q(scales.visited, scales.tie)
    judged = is_unique & (visited | optimum.explored[:, None])
    if not is_unique.any() or _means_differ(findings, scales, scores):
        judged = np.zeros_like(judged)
        findings.notes.append("Optimal policies here have different Q-values, so none is judged.")
    elif count := np.sum(model.allowed & ~judged):
        findings.notes.append(
            f"{count:,} of {len(exact):,} Q-values are not judged: the optimal policy, the learned "
            "ones and random exploration seldom or never come back to their states."
        )
    passing, failing = scales.q_values()
    scale = np.where(judged, passing, np.nan), np.where(visited, failing, np.inf)
    scale = Scale(*(each[model.allowed] for each in scale))
    if findings.hold_amount("", "q", q, exact[:, None], scale).is_excused:
        findings.notes.append(
            "Q-values that miss their tolerance are undecided in states that neither the optimal "
            "policy nor the learned ones visit often."
        )


def _is_near_optimal(findings: Findings, scales: Scales, scores: Scores) -> np.ndarray:
    scale = scales.regret.failing
    regrets = regret(scores["score"], scales.optimum.best["score"], scale)[-1, 0]
    return regrets <= findings.settings.tolerance * scale


def _means_differ(findings: Findings, scales: Scales, scores: Scores) -> bool:
    """Penalized Q-values are centred on their policy's mean, in which tied policies may differ."""
    optimum = scales.optimum
    if not scores or not optimum.objective.penalty:
        return False
    regrets = regret(scores["score"], optimum.best["score"], scales.regret.failing)[-1, 0]
    gaps = abs(scores["mean"].values[-1, 0, regrets == 0] - optimum.best["mean"])
    differs = gaps > max(scales.tie, TIE * scales.rate("mean", 0).failing)
    return bool(differs.sum() > findings.settings.tolerance * len(regrets))
