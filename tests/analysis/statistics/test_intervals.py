"""Intervals cover at their stated level, on runs whose bias and rate are known."""

import numpy as np
import pytest
from scipy import stats
from synthetic_runs import noisy_q, result_of

import jaxrl_vp as vp
from jaxrl_vp.analysis.statistics import intervals
from jaxrl_vp.analysis.statistics.rates import fit_rate


def assert_covers(hits, level):
    assert abs(np.mean(hits) - level) < 3.5 * np.sqrt(level * (1 - level) / len(hits))


@pytest.mark.parametrize("level", [0.8, 0.95])
def test_compare_covers_a_known_bias_at_all_entries_together(level):
    model, bias = vp.problems.load("gosavi-1"), np.array([[0.3, -0.2], [0.0, 1.0]])
    # Each step has noise of its own, so each is a trial.
    result = noisy_q(model, bias, seeds=12, steps=tuple(range(1, 4001)))
    found = vp.compare(result, level=level)["q"].bias
    hits = ((found.low <= bias.ravel()) & (bias.ravel() <= found.high)).all(axis=1)
    assert_covers(hits, (1 - (1 - level) / 4) ** 4)
    assert (1 - (1 - level) / 4) ** 4 >= level


@pytest.mark.parametrize("level", [0.8, 0.95])
def test_the_interval_of_a_rate_covers_although_errors_are_correlated_along_a_path(level):
    rng, steps = np.random.default_rng(1), np.array([0, 10, 100, 150, 200, 300, 500, 700, 1000])
    hits = []
    for _ in range(1500):
        sums = np.cumsum(rng.normal(size=(8, 200)) * np.sqrt(np.diff(steps))[:, None], axis=0)
        errors = np.vstack([np.ones(200), sums / steps[1:, None]])  # of a running mean
        rate = fit_rate(steps, errors**2, level)
        hits.append(rate.low <= -0.5 <= rate.high)
    assert_covers(hits, level)
    assert (rate.first_step, rate.last_step) == (100, 1000)


def test_a_rate_is_exact_for_a_power_law_and_absent_without_one():
    steps = np.array([0, 10, 20, 50, 100])
    squared = np.outer(np.maximum(steps, 1) ** -1.4, [1.0, 2.0, 9.0])
    rate = fit_rate(steps, squared)
    np.testing.assert_allclose(rate[:3], -0.7)
    np.testing.assert_allclose(rate.error_at(steps[1:]), np.sqrt(squared[1:].mean(axis=1)))
    assert fit_rate(steps[:3], squared[:3]) is None
    assert fit_rate(steps, 0 * squared) is None


@pytest.mark.parametrize("successes", [0, 1, 17, 40])
def test_wilson_agrees_with_scipy(successes):
    expected = stats.binomtest(successes, 40).proportion_ci(0.9, "wilson")
    np.testing.assert_allclose(intervals.wilson_interval(successes, 40, 0.9)[1:], expected)


@pytest.mark.parametrize("chances", [(0.02, 0.13, 0.85), (0.3, 0.5, 0.2)])
def test_the_interval_of_a_difference_of_shares_covers(chances):
    differences = np.random.default_rng(4).choice([-1.0, 0.0, 1.0], (2000, 40), p=chances)
    _, low, high = intervals.paired_share_interval(differences)
    truth = chances[2] - chances[0]
    assert 0.935 < np.mean((low <= truth) & (truth <= high)) < 0.985


def test_seeds_that_all_agree_are_not_shown_as_certain():
    model = vp.problems.load("gosavi-1")
    exact, steps = vp.exact.solve(model, discount=0.8).q, np.array([10, 100, 300, 1000])
    q = np.tile(exact + 1 / steps[:, None, None], (33, 1, 1, 1))
    comparison = vp.compare(result_of(model, vp.Discounted(0.8), steps, q=q))
    frame = comparison.to_frame().query("not quantity.str.startswith('share')", engine="python")
    assert frame[["learned_low", "learned_high", "bias_low", "bias_high"]].isna().all(axis=None)
    assert np.isnan(comparison["q"].rate[1:3]).all()
    assert "all seeds agree" in " ".join(str(comparison).split())
    assert comparison.verdict == "pass"


def test_missing_runs_are_left_out():
    values = np.random.default_rng(2).normal(size=(5, 30))
    values[np.random.default_rng(3).random(values.shape) < 0.3] = np.nan
    expected = stats.ttest_1samp(values, 0, axis=1, nan_policy="omit").confidence_interval()
    np.testing.assert_allclose(intervals.mean_interval(values)[1:], expected)
    shares = 0.05, 0.5, 0.75
    np.testing.assert_allclose(
        intervals.quantiles(values, shares), np.nanquantile(values, shares, 1)
    )


def test_equivalence_has_three_answers():
    low, high = np.array([[-1, 1], [0.5, 3], [-3, 3], [2.1, 3], [-4, -3], [np.nan, np.nan]]).T
    expected = ["pass", "undecided", "undecided", "fail", "fail", "undecided"]
    assert intervals.equivalence(low, high, 2).tolist() == expected
