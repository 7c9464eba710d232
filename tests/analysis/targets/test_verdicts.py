"""What passes and what fails, on results made by hand."""

from dataclasses import replace

import numpy as np
import pytest
from synthetic_runs import noisy_q, result_of, tables

import jaxrl_vp as vp

EXAMPLE_1, EXAMPLE_2 = map(vp.problems.load, ["gosavi-1", "gosavi-2"])
AVERAGE, PENALIZED = vp.MeanVariance(), vp.MeanVariance(0.15)
SEEDS = 100


def around(value, spread=1e-3):
    shape = SEEDS, 1, *np.shape(value)
    return value + spread * np.random.default_rng(0).normal(size=shape)


def deterministic(next_states, rewards, **options):
    return vp.Model.from_arrays(np.eye(len(next_states))[np.array(next_states)], rewards, **options)


@pytest.mark.parametrize(("bias", "verdict"), [(0.15, "pass"), (0.23, "undecided"), (-2, "fail")])
def test_a_bias_is_compared_with_the_tolerance_and_not_with_zero(bias, verdict):
    comparison = vp.compare(noisy_q(EXAMPLE_1, bias))
    q = comparison["q"]
    np.testing.assert_allclose(q.exact[-1], [44.846667, 53.033333, 51.866667, 49.28])
    shares = np.array([0.5, 0.5]) @ np.linalg.inv(
        np.eye(2) - 0.8 * np.array([[0.9, 0.1], [0.4, 0.6]])
    )
    chances, rewards = np.repeat(0.2 * shares, 2) * [0.9, 0.1, 0.4, 0.6], np.array([10, 17, 7, 12])
    spread = chances @ abs(rewards[:, None] - rewards) @ chances / 0.2
    extents = 53.033333 - np.array([44.846667, 51.866667, 51.866667, 49.28])
    np.testing.assert_allclose(q.tolerance, 0.02 * (spread + extents), rtol=1e-6)
    assert (abs(q.bias.estimate[-1]) > q.bias.margin[-1]).all()
    assert comparison.verdict == verdict


def test_each_seeds_policy_gets_its_exact_score():
    policies = tables(*[[0, 1]] * 70, *[[0, 0]] * 30)
    comparison = vp.compare(result_of(EXAMPLE_2, PENALIZED, policy=policies))
    np.testing.assert_allclose(comparison["regret"].by_seed[-1, [0, -1]], [0, 2.625079], atol=1e-6)
    assert comparison["share optimal"].learned.estimate[-1, 0] == 0.7
    assert comparison.at().choices["share"].tolist() == [1, 0.7]
    assert comparison.verdict == "fail"


def test_a_wrong_estimate_fails_beside_the_right_policy():
    own = {"mean": around(8.625), "variance": around(1.05 * 31.284375)}
    found = vp.compare(result_of(EXAMPLE_2, PENALIZED, policy=tables(*[[0, 1]] * SEEDS), **own))
    verdicts = [found[name].verdict for name in ("policy score", "own mean", "own variance")]
    assert verdicts == ["pass", "pass", "fail"]
    assert "Beyond the tolerance: estimated variance." in str(found)


@pytest.mark.parametrize(
    ("rates", "is_advised"), [((-0.5, -0.5), True), ((-0.5, 0), False), ((-0.02, -0.02), False)]
)
def test_more_steps_are_advised_only_if_every_failing_error_is_falling(rates, is_advised):
    steps = np.array([100, 300, 1000])
    own = {
        name: around(exact) + 5 * (steps / 1000) ** rate
        for name, exact, rate in zip(("mean", "variance"), (8.625, 31.284375), rates, strict=True)
    }
    printed = " ".join(str(vp.compare(result_of(EXAMPLE_2, PENALIZED, steps, **own))).split())
    assert "Beyond the tolerance: estimated mean, estimated variance." in printed
    assert ("try more steps" in printed) == is_advised


@pytest.mark.parametrize("seeds", [1, 5])
def test_a_few_seeds_that_agree_decide_nothing(seeds):
    found = vp.compare(result_of(EXAMPLE_2, PENALIZED, policy=tables(*[[0, 1]] * seeds)))
    assert found.verdict == "undecided"


def test_average_reward_q_values_have_a_free_constant():
    q = around([[2.7, 10.98], [9.58, 6.9]]) + 100 * np.arange(SEEDS)[:, None, None, None]
    assert vp.compare(result_of(EXAMPLE_1, AVERAGE, q=q)).verdict == "pass"
    assert vp.compare(result_of(EXAMPLE_1, AVERAGE, q=q * [1, 1.01]))["q"].verdict == "fail"


def test_q_values_that_are_not_unique_are_not_judged():
    model = deterministic([[0, 1], [1, 0]], [[1, 0], [1, 0]])  # staying is optimal in both states
    for offset in -0.5, 0.5:
        q = around([[0, offset - 1], [offset, -1]])
        found = vp.compare(result_of(model, AVERAGE, q=q))
        assert (found["q"].verdict, found.verdict) == (None, "pass")
    assert vp.compare(result_of(model, AVERAGE, q=around([[0, -5], [0, -1]]))).verdict == "fail"


def test_q_values_of_a_state_that_is_left_for_good_are_not_judged():
    model = deterministic([[1, 1], [1, 1]], [[5, 0], [1, 0]])
    found = vp.compare(result_of(model, AVERAGE, q=around([[0, 0], [0, -1]])))
    assert found["q"].verdicts.tolist() == [None, None, "pass", "pass"]


@pytest.mark.parametrize(("steps", "verdict"), [(10**4, "undecided"), (10**9, "fail")])
def test_estimates_that_rest_on_unexplored_states_fail_only_in_a_long_run(steps, verdict):
    model = vp.problems.load("maintenance")
    best = vp.exact.solve(model)
    own = {"policy": tables(*[best.policy] * SEEDS), "mean": around(0.9 * best.mean)}
    assert vp.compare(result_of(model, AVERAGE, [steps], **own)).verdict == verdict


def test_tied_policies_are_all_optimal_and_an_exact_value_may_be_zero():
    # One action pays 0 for sure, and the other -1 or 3, which scores 1 - 4 / 4.
    columns = {"action": [0, 1, 1], "probability": [1, 0.5, 0.5], "reward": [0, -1, 3]}
    model = vp.Model.from_frame({"state": [0] * 3, "next_state": [0] * 3} | columns)
    risky = np.arange(SEEDS) % 2
    own = {"mean": around(0) + risky[:, None], "score": around(0)}
    found = vp.compare(
        result_of(model, vp.MeanVariance(0.25), policy=tables(*risky[:, None]), **own)
    )
    assert found["share optimal"].learned.estimate[-1, 0] == 1
    assert found["own score"].exact[-1, 0] == pytest.approx(0)
    assert found["own mean"].verdict == found.verdict == "pass"


def test_a_stochastic_policy_is_near_optimal():
    policies = 0.0005 + 0.999 * tables(*[[0, 1]] * SEEDS)
    found = vp.compare(result_of(EXAMPLE_2, PENALIZED, policy=policies))
    shares = [found[f"share {kind}optimal"].learned.estimate[-1, 0] for kind in ("", "near-")]
    assert (shares, found.verdict) == ([0, 1], "pass")


def test_one_ruinous_action_does_not_make_every_other_mistake_pass():
    model = deterministic([[0] * 5], [[1, 0.8, 0.5, 0.3, -1e6]])
    policies = tables(*[[1]] * SEEDS, n_actions=5)
    assert vp.compare(result_of(model, AVERAGE, policy=policies)).verdict == "fail"


def test_under_partial_observation_the_optimum_is_a_bound():
    model = vp.problems.load("load-unload")
    best = np.tile([[0, 1], [0.5, 0.5], [1, 0]], (SEEDS, 1, 1, 1))
    found = vp.compare(result_of(model, AVERAGE, policy=best))
    assert found["policy mean"].learned.estimate[-1, 0] == pytest.approx(0.0625)
    assert found["policy mean"].exact[-1, 0] == pytest.approx(0.25)
    assert found.at().is_bound
    assert found.verdict == "undecided"
    assert vp.compare(result_of(model, AVERAGE, policy=1 - best)).verdict == "fail"


def test_costs_are_shown_as_costs():
    model = replace(deterministic([[0, 0]], [[-2, -3]]), costs=True)
    found = vp.compare(result_of(model, AVERAGE, policy=tables([0], [1]), mean=-np.ones((2, 1))))
    cost = found["policy mean cost"]
    assert (cost.exact[-1, 0], cost.bias.estimate[-1, 0]) == (2, 0.5)
    assert found["regret"].learned.estimate[-1, 0] == 0.5
    assert found["own mean cost"].learned.estimate[-1, 0] == 1


@pytest.mark.parametrize("lost", [[3, 7], range(SEEDS)])
def test_seeds_that_overflowed_are_counted_and_named(lost):
    q = around(vp.exact.solve(EXAMPLE_1, discount=0.8).q)
    q[lost, 0, 0, 0], q[lost[0]] = np.inf, np.nan
    found = vp.compare(result_of(EXAMPLE_1, vp.Discounted(0.8), seeds=500 + np.arange(SEEDS), q=q))
    assert found.at().overflowed == [500 + k for k in lost]
    assert (found["q"].runs == SEEDS - len(lost)).all()
    assert found["share optimal"].learned.estimate[-1, 0] == 1 - len(lost) / SEEDS
    assert f"{len(lost)} of 100 seeds overflowed: {500 + lost[0]}, " in " ".join(str(found).split())
    assert found.verdict == "fail"


def test_barred_actions_are_not_an_overflow():
    found = vp.compare(noisy_q(vp.problems.load("tijms"), steps=[10**6]))
    assert not found.at().overflowed
    assert found["q"].entries[:2] == ("(1, leave)", "(2, leave)")
    assert found.verdict == "pass"


def test_a_policy_may_be_action_indices():
    found = vp.compare(result_of(EXAMPLE_2, PENALIZED, policy=np.tile([0, 1], (SEEDS, 1, 1))))
    assert found["policy score"].learned.estimate[-1, 0] == pytest.approx(3.932344)


def test_a_run_that_ends_in_one_of_two_classes_need_not_know_the_other():
    moves = np.array([[[0, 0.9, 0.1]], [[0, 1, 0]], [[0, 0, 1]]])
    model = vp.Model.from_arrays(moves, [[0], [1], [5]], start=[1, 0, 0])
    own = {"q": around(np.zeros((3, 1))), "mean": around(1)}
    found = vp.compare(result_of(model, AVERAGE, **own))
    assert (found["own mean"].verdict, found["q"].verdict, found.verdict) == (None, None, "pass")
    assert vp.compare(result_of(model, AVERAGE, **own | {"mean": around(2)})).verdict == "fail"
