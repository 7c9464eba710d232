"""Every objective is compared through the same few methods."""

from dataclasses import replace

import numpy as np
import pytest
from synthetic_runs import result_of, stacked, tables

import jaxrl_vp as vp
from jaxrl_vp.analysis.reports.gallery import gallery

GOSAVI, SMDP, SEEDS = vp.problems.load("gosavi-2"), vp.problems.load("gosavi-smdp"), 32


@vp.pytree
class Sharpe(vp.Objective):
    def score(self, rates):
        return rates.mean / rates.variance**0.5


def run(model, objective, policy, **estimates):
    alike = {name: np.full((SEEDS, 1), value) for name, value in estimates.items()}
    return result_of(model, objective, [10**9], policy=tables(*[policy] * SEEDS), **alike)


@pytest.mark.parametrize(
    ("objective", "best", "score"),
    [
        (vp.MeanCVaR(0.1), [1, 0], 5),
        (vp.Downside(5, 0.5), [1, 0], 11.04),
        (vp.TotalVariance(0.2), [0, 0], 5.828571 - 0.2 * 24.523382),
        (Sharpe(), [0, 1], 8.625 / 31.284375**0.5),
    ],
    ids=["cvar", "downside", "total", "sharpe"],
)
def test_only_the_optimum_and_its_own_score_pass(objective, best, score):
    for policy in [0, 0], [0, 1], [1, 0]:
        found = vp.compare(run(GOSAVI, objective, policy))
        assert found["policy score"].exact.item() == pytest.approx(score, abs=1e-5)
        assert found.verdict == ("pass" if policy == best else "fail")
    assert vp.compare(run(GOSAVI, objective, best, score=1.001 * score)).verdict == "pass"
    assert vp.compare(run(GOSAVI, objective, best, score=2 * score)).verdict == "fail"


@pytest.mark.parametrize("factor", [1e-6, 1e6])
def test_a_score_with_no_unit_gets_a_tolerance_with_none(factor):
    outcomes = GOSAVI.outcomes._replace(reward=factor * GOSAVI.outcomes.reward)
    models = GOSAVI, replace(GOSAVI, outcomes=outcomes)
    found = [vp.compare(run(each, Sharpe(), [0, 1], score=1.0)) for each in models]
    assert found[1]["own score"].tolerance == pytest.approx(found[0]["own score"].tolerance)


def test_a_grid_of_objectives_on_an_smdp_has_a_frontier_for_each_kind():
    risks = [vp.MeanCVaR(0.2, 0.5), vp.MeanCVaR(0.2), vp.TotalVariance(0.1)]
    best = [vp.exact.solve(SMDP, risk=risk) for risk in risks]
    runs = [run(SMDP, risk, each.policy) for risk, each in zip(risks, best, strict=True)]
    found = vp.compare(stacked(runs, risk=["a", "b", "c"]))
    scores = [point["policy score"].learned.estimate.item() for point in found.points]
    assert (scores, found.verdict) == (pytest.approx([each.score for each in best]), "pass")
    drawn = [p.draw(vp.analysis.plots.axes()) for p in gallery(found) if p.name == "frontier"]
    assert [ax.get_xlabel().split()[0] for ax in drawn] == ["mean", "variance"]
    assert drawn[0].lines[0].get_xdata()[-1] == pytest.approx(best[1].score)


@pytest.mark.parametrize(("tail", "verdict"), [(0.5, None), (0.4, "fail")])
def test_q_values_that_depend_on_a_tied_quantile_get_no_verdict(tail, verdict):
    # Action 0 pays 1 or 3 and action 1 pays 0, so any level from 1 to 3 is a median.
    rows = {"state": [0] * 3, "action": [0, 0, 1], "next_state": [0] * 3, "reward": [1, 3, 0]}
    model = vp.Model.from_frame(rows | {"probability": [0.5, 0.5, 1]})
    at_upper_level = np.broadcast_to([[0, -4.0]], (SEEDS, 1, 1, 2))
    found = vp.compare(result_of(model, vp.MeanCVaR(tail), q=at_upper_level))
    assert found["q"].verdict == verdict


def test_a_random_policy_that_beats_the_solver_is_optimal():
    @vp.pytree
    class Varied(vp.Objective):
        def score(self, rates):
            return rates.variance

    model, even = vp.Model.from_arrays([[[1.0], [1.0]]], [[0, 2]]), np.full((SEEDS, 1, 1, 2), 0.5)
    found = vp.compare(result_of(model, Varied(), policy=even))
    assert (found["policy score"].learned.estimate.item(), found.verdict) == (1, "pass")


def test_a_few_seeds_with_an_infinite_risk_fail_the_verdict():
    # Action 1 tosses a coin between two states that pay 0 and 3 for ever.
    moves = np.array([[[1, 0, 0], [0, 0.5, 0.5]], [[0, 1, 0]] * 2, [[0, 0, 1]] * 2])
    model = vp.Model.from_arrays(moves, [[1, 1], [0, 0], [3, 3]], start=[1, 0, 0])
    policies = tables(*[[0, 0, 0]] * SEEDS, [1, 0, 0])
    found = vp.compare(result_of(model, vp.TotalVariance(0.1), policy=policies))
    assert (found.at().overflowed, found.verdict) == ([SEEDS], "fail")
