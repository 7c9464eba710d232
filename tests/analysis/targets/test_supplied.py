"""Targets and objectives that analysis/ has never heard of."""

from dataclasses import replace

import numpy as np
import pytest
from synthetic_runs import result_of, tables

import jaxrl_vp as vp
from jaxrl_vp.analysis import plots

GOSAVI, SEEDS = vp.problems.load("gosavi-2"), 40
AVERAGE = vp.MeanVariance()


def noisy(value, steps=1):
    return value + 1e-3 * np.random.default_rng(0).normal(size=(SEEDS, steps, *np.shape(value)))


def with_learner(result, learner):
    return replace(result, points=[replace(result.points[0], learner=learner)])


@pytest.mark.parametrize(
    ("exact", "scale", "verdicts"),
    [
        ([10, 1.1], None, ["pass", "pass"]),
        ([10, 1.3], None, ["pass", "fail"]),
        ([10, 1.1], 1, ["pass", "fail"]),
        ([11, 1.1], [100, np.nan], ["pass", None]),
        ([np.nan, 1], None, [None, "pass"]),
        (10, None, ["pass", "fail"]),
    ],
)
def test_a_callers_target_is_judged_by_its_scale(exact, scale, verdicts):
    result = result_of(GOSAVI, AVERAGE, visits=noisy([10, 1]))
    found = vp.compare(result, targets=[vp.Target("visits", exact, scale)])
    assert found["visits"].verdicts.tolist() == verdicts
    assert found.verdict == ("fail" if "fail" in verdicts else "pass")


def test_the_caller_overrules_the_learner_and_the_learner_the_built_in_answer():
    class Mine:
        def targets(self, case, exact):
            return [vp.Target("mean", exact.evaluate(case.model, [0, 1]).mean)]

    result = result_of(GOSAVI, AVERAGE, mean=noisy(8.625))
    assert vp.compare(result).verdict == "fail"
    own = vp.compare(with_learner(result, Mine()))
    assert (own["own mean"].exact.item(), own.verdict) == (pytest.approx(8.625), "pass")
    assert own["estimated mean"] is own["own mean"]
    overruled = vp.compare(with_learner(result, Mine()), targets=lambda case: vp.Target("mean", 5))
    assert (list(overruled.at().quantities), overruled.verdict) == (["own mean"], "fail")


def test_a_function_of_the_steps_is_a_path_with_no_verdict():
    steps = np.array([1, 10, 100])
    result = result_of(GOSAVI, AVERAGE, steps, level=noisy(0, 3) + 1.1 / steps)
    found = vp.compare(result, targets=vp.Target("level", lambda steps: 1 / steps))
    assert found.at().path.gap == pytest.approx(0.1, abs=1e-3)
    assert (found.verdict, plots.paths(found).get_ylabel()) == ("undecided", "level")


@pytest.mark.parametrize(
    ("targets", "message"),
    [
        (vp.Target("visit", 1), "Did you mean 'visits'"),
        (vp.Target("visits", [1, 2, 3]), r"shape \(3,\), but needs \(2,\)"),
        (vp.Target("visits", "many"), "must hold numbers"),
        (vp.Target("visits", np.inf), "must not be infinite"),
        (vp.Target("visits", 1, scale=0), "above 0"),
        ({"visits": 1}, "must be a vp.Target"),
    ],
)
def test_a_wrong_target_is_named(targets, message):
    with pytest.raises(vp.InputError, match=message):
        vp.compare(result_of(GOSAVI, AVERAGE, visits=noisy([10, 1])), targets=targets)


def test_td_is_not_judged_where_its_policy_never_returns():
    # State 0 is left for good. In state 1 the rewards are 0 or 2, so its value is 1 / (1 - 0.8).
    rows = {"state": [0, 1, 1], "action": [0] * 3, "next_state": [1] * 3}
    model = vp.Model.from_frame(rows | {"probability": [1, 0.5, 0.5], "reward": [9, 0, 2]})
    for value, verdict in (5, "pass"), (5.2, "fail"):
        estimates = dict.fromkeys(["values", "weights"], noisy([3, value]))
        result = result_of(model, vp.Discounted(0.8), **estimates)
        found = vp.compare(with_learner(result, vp.learners.LinearTD()))
        for name in estimates:
            assert found[name].verdicts.tolist() == [None, verdict]
            assert found[name].tolerance[1] == pytest.approx(0.02 * 5)


def test_td_meets_its_fixed_point_with_barred_actions_and_redundant_features():
    model, features = vp.problems.load("tijms"), np.c_[np.ones((5, 2)), np.arange(5)]
    learner = vp.learners.LinearTD(features, np.full((5, 2), 0.5), trace_decay=0.5)
    found = vp.compare(vp.sweep(model, learner, 32, 50_000, record=None))
    limit = vp.exact.td_fixed_point(model, features, trace_decay=0.5)
    np.testing.assert_allclose(found["values"].exact[-1], limit.values)
    assert found["weights"].verdicts.tolist() == [None, None, "pass"]
    assert found.verdict == "pass"


@vp.pytree
class Unknown(vp.Objective):
    pass


@vp.pytree
class Careful(vp.Objective):
    def solve(self, model):
        return [0, 1]


def test_an_objective_with_no_score_is_summarised():
    policies = tables(*[[0, 1]] * SEEDS)
    found = vp.compare(result_of(GOSAVI, Unknown(), policy=policies, score=noisy(3.0)))
    learned = {name: q.learned.estimate.item() for name, q in found.at().quantities.items()}
    expected = {"policy mean": 8.625, "policy variance": 31.284375, "own score": 3}
    assert learned == pytest.approx(expected, abs=1e-3)
    assert found.verdict == "undecided"
    assert "Unknown has no exact score" in " ".join(str(found).split())


@pytest.mark.parametrize(("policy", "verdict"), [([0, 1], "pass"), ([1, 0], "fail")])
def test_an_objective_that_only_solves_is_judged_by_its_policy(policy, verdict):
    found = vp.compare(result_of(GOSAVI, Careful(), policy=tables(*[policy] * SEEDS)))
    assert found["policy mean"].exact.item() == pytest.approx(8.625)
    assert found.verdict == verdict
