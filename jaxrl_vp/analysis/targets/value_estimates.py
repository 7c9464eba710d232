"""A learner's estimates of Q-values, mean, variance and score, beside the exact ones."""

import numpy as np
from scipy import sparse

from jaxrl_vp.analysis.statistics.findings import Findings
from jaxrl_vp.analysis.statistics.quantities import Scale, unjudged
from jaxrl_vp.analysis.statistics.series import Series
from jaxrl_vp.analysis.targets.optimum import TIE
from jaxrl_vp.analysis.targets.policy_scores import Scores, regret
from jaxrl_vp.analysis.targets.scales import Scales
from jaxrl_vp.model.sparse import reachable
from jaxrl_vp.support.student import average
from jaxrl_vp.targets import Target

SHIFTED = (
    "Long-run Q-values are defined only up to a constant, so each seed's are shifted to match the "
    "exact ones on average along the optimal policy."
)


def compare_rate(
    findings: Findings, scales: Scales, name: str, own: Series, scores: Scores
) -> None:
    """Compare an estimate of the "mean", "variance" or "score" with the optimum's.

    Policies that tie in score may differ in mean and variance. So a seed that ends near-optimal is
    compared with its own policy's value, as is every seed if the optimum is only a bound.
    """
    optimum = scales.optimum
    exact = np.full(own.values.shape[-1], np.nan if findings.is_bound else optimum.amounts[name])
    if scores:
        is_own = findings.is_bound | _is_near_optimal(findings, scales, scores)
        exact = np.where(is_own, scores[name].values[-1, 0], exact)
    if not np.isfinite(size := float(average(exact))):
        findings.compare(unjudged(name), own, "own")
        return

    scale = scales.rate(name, size)
    if optimum.solution is not None and np.ptp(optimum.class_means) > scales.tie:
        _compare_rate_of_one_class(findings, scales, name, own, scale)
        return
    findings.note(scales.caveat)
    if not findings.is_bound:
        unseen = optimum.unexplored(findings.case.final.attrs["steps"])
        if optimum.solution.time_share[unseen].sum() > findings.settings.tolerance:
            scale = scale._replace(failing=np.inf)
    if findings.compare(Target(name, exact, scale), own, "own").is_excused:
        findings.note(
            "An estimate beyond the tolerance is left undecided: the optimal policy uses states "
            "that random exploration seldom reaches in so few steps."
            if np.isinf(scale.failing)
            else "The optimal policy's reward never varies, so a small error is left undecided."
        )


def _compare_rate_of_one_class(
    findings: Findings, scales: Scales, name: str, own: Series, scale: Scale
) -> None:
    """A run sees one closed class, so it can be wrong only by a mean that no class has."""
    findings.note(
        "Runs can end in recurrent classes with different rates, and each run sees only one. So an "
        "estimated mean fails only if it matches no class."
    )
    if name == "mean" or (name == "score" and scales.optimum.objective.is_risk_neutral):
        means = scales.optimum.class_means
        nearest = means[abs(own.values[-1, 0, :, None] - means).argmin(axis=1)]
        if findings.compare(Target(name, nearest, scale), own, "own").verdict != "pass":
            return
    findings.compare(unjudged(name, scales.optimum.amounts[name]), own, "own")


def compare_q(findings: Findings, scales: Scales, q: Series, scores: Scores) -> None:
    """Judge Q-values where the optimal or the learned policies go.

    Where only random exploration goes, a wrong one withholds the pass.
    """
    optimum, model = scales.optimum, scales.optimum.model
    q = q.take(model.allowed_by_observation.ravel())
    if model.is_partially_observed or not optimum.has_q:
        findings.compare(unjudged("q"), q, "")
        return

    exact = optimum.solution.q[model.allowed]
    if optimum.discount is None:
        weights = (optimum.solution.time_share[:, None] * optimum.policy)[model.allowed]
        used = weights > 0
        constant = weights[used] @ (q.values[:, used] - exact[used, None])
        q = q.with_values(q.values - constant[:, None])
        findings.note(SHIFTED)

    findings.note(scales.caveat)
    passing, failing = (each[model.allowed] for each in scales.q_values())
    is_visited, is_explored = (
        each[model.allowed.nonzero()[0]] for each in (scales.visited, optimum.explored)
    )
    is_unique = optimum.has_unique_q(scales.visited, scales.tie)[model.allowed]
    if scales.has_tied_levels or _means_differ(findings, scales, scores):
        findings.note("Several sets of Q-values are optimal here, so none gets a verdict.")
        findings.compare(unjudged("q", exact[:, None]), q, "")
        return
    if not is_unique.any():
        _compare_free_q(findings, scales, q, Scale(np.where(is_visited, passing, np.nan), failing))
        return

    judged = is_unique & (is_visited | is_explored)
    if not judged.all():
        findings.note(
            f"{np.sum(~judged):,} of {len(judged):,} Q-values get no verdict, because their states "
            "are seldom visited: by the optimal policy, the learned ones or random exploration."
        )
    scale = Scale(np.where(judged, passing, np.nan), np.where(is_visited, failing, np.inf))
    if findings.compare(Target("q", exact[:, None], scale), q, "").is_excused:
        findings.note(
            "Q-values beyond the tolerance are left undecided in states that neither the optimal "
            "policy nor the learned ones visit often."
        )


def _compare_free_q(findings: Findings, scales: Scales, q: Series, scale: Scale) -> None:
    """Where Bellman's equation has many solutions, Q-values are wrong only if they are none."""
    model, exact = scales.optimum.model, scales.optimum.solution.q
    outcomes, one = model.outcomes, np.arange(model.n_states) == scales.visited.argmax()
    ends = outcomes.state, outcomes.next_state
    linked = reachable(one, *ends) & reachable(one, *ends[::-1])
    if linked[scales.visited].all():  # or else no run can see them all
        table = np.full((*exact.shape, q.values.shape[-1]), -np.inf)
        table[model.allowed] = q.values[-1]
        surplus = table.max(axis=1) - np.nanmax(exact, axis=1, keepdims=True)
        shape = exact.size, model.n_states
        moves = sparse.csr_array((outcomes.probability, (model.pair, outcomes.next_state)), shape)
        backed_up = (exact.reshape(-1, 1) + moves @ surplus)[model.allowed.ravel()]
        if findings.compare(Target("q", backed_up, scale), q, "").verdict != "pass":
            findings.note(
                "The Bellman equation has many solutions here, so each seed's Q-values are "
                "compared with their own Bellman backup."
            )
            return
    findings.note("The Bellman equation has many solutions here, so Q-values get no verdict.")
    findings.compare(unjudged("q", exact[model.allowed, None]), q, "")


def _is_near_optimal(findings: Findings, scales: Scales, scores: Scores) -> np.ndarray:
    scale = scales.regret.failing
    regrets = regret(scores["score"], scales.optimum.amounts["score"], scale)[-1, 0]
    return regrets <= findings.settings.tolerance * scale


def _means_differ(findings: Findings, scales: Scales, scores: Scores) -> bool:
    """Risk-averse Q-values depend on the policy's rewards, in which tied policies may differ."""
    optimum = scales.optimum
    if not scores or optimum.objective.is_risk_neutral:
        return False
    regrets = regret(scores["score"], optimum.amounts["score"], scales.regret.failing)[-1, 0]
    gaps = abs(scores["mean"].values[-1, 0, regrets == 0] - optimum.amounts["mean"])
    differs = gaps > max(scales.tie, TIE * scales.rate("mean", 0).failing)
    return bool(differs.sum() > findings.settings.tolerance * len(regrets))
