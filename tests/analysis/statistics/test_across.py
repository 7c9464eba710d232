"""Several learners, grids and models."""

import numpy as np
import pytest
from scipy import stats
from synthetic_runs import noisy_q, result_of, stacked, tables

import jaxrl_vp as vp

MODEL, PENALIZED = vp.problems.load("gosavi-2"), vp.MeanVariance(0.15)
BEST, WORSE, RISKY = [0, 1], [0, 0], [1, 0]
REGRET = 3.932344 - 1.307265  # of WORSE


def run(*policies, objective=PENALIZED, **options):
    return result_of(MODEL, objective, policy=tables(*policies), **options)


def test_differences_are_paired_by_seed():
    mine = run(BEST, BEST, WORSE, BEST, WORSE, RISKY, seeds=np.arange(6))
    other = run(WORSE, WORSE, BEST, WORSE, BEST, seeds=np.array([1, 2, 3, 4, 9]))
    (difference,) = vp.compare({"mine": mine, "other": other}, baseline="other").differences
    expected = stats.ttest_1samp([REGRET, 0, 0, 0], 0).confidence_interval()
    found = difference["policy score"].learned
    np.testing.assert_allclose([found.low[-1, 0], found.high[-1, 0]], expected, rtol=1e-5)


def test_a_baseline_with_another_objective_is_scored_by_the_learners():
    results = {"rvi": run(RISKY, RISKY, objective=vp.MeanVariance()), "mine": run(BEST, BEST)}
    comparison = vp.compare(results)
    assert comparison.baseline == "rvi"
    assert comparison.at(learner="rvi")["regret"].learned.estimate[-1, 0] == 0
    gain = comparison.differences[0]["policy score"].learned.estimate[-1, 0]
    assert gain == pytest.approx(3.932344 - (11.04 - 0.15 * 287.2384))


def test_a_baseline_without_a_grid_meets_every_point():
    grid = stacked([noisy_q(MODEL, bias) for bias in (0, 3)], bias=[0, 3])
    comparison = vp.compare({"mine": grid, "plain": noisy_q(MODEL)}, baseline="plain")
    errors = [each["error of q"].learned.estimate[-1, 0] for each in comparison.differences]
    assert errors == pytest.approx([0, 2.7], abs=0.05)
    assert [point.verdict for point in comparison.points] == ["pass", "fail", "pass"]
    assert {"bias", "bias_setting", "learner"} <= set(comparison.to_frame())


def test_a_grid_key_named_like_a_column_of_another_table_keeps_its_digits():
    text = str(vp.compare(stacked([run(BEST, BEST)] * 2, rate=[0.001, 0.002])))
    assert {"0.001", "0.002"} <= set(text.split())


def test_intervals_across_models_count_models_and_not_seeds():
    optimal = [90, 50, 70, 60]
    runs = [run(*[BEST] * n, *[WORSE] * (100 - n)) for n in optimal]
    (pooled,) = vp.compare(stacked(runs, model=list("abcd"))).across_models
    share = pooled["share optimal"]
    expected = stats.ttest_1samp(np.divide(optimal, 100), 0).confidence_interval()
    assert share.runs[-1, 0] == 4
    np.testing.assert_allclose([share.learned.low[-1, 0], share.learned.high[-1, 0]], expected)


def test_a_difference_of_shares_stays_possible_and_uncertain():
    for mine in [BEST] * 20, [BEST] * 19 + [WORSE], [WORSE] * 20:
        (difference,) = vp.compare({"other": run(*[WORSE] * 20), "mine": run(*mine)}).differences
        estimate, low, high = difference["share optimal"].learned.at((-1, 0))
        assert estimate == mine.count(BEST) / 20
        assert -1 <= low <= estimate <= high <= 1
        assert high - low > 0.1


def test_a_difference_of_shares_across_models_stays_possible():
    mine, other = (
        [run(*[BEST] * n, *[WORSE] * (10 - n)) for n in k] for k in ([10, 10, 7], [0] * 3)
    )
    both = {"other": stacked(other, model=list("abc")), "mine": stacked(mine, model=list("abc"))}
    (pooled,) = vp.compare(both).differences_across_models
    assert pooled["share optimal"].learned.high[-1, 0] == 1


def test_runs_of_different_lengths_are_compared_as_they_ended():
    comparison = vp.compare({"a": run(BEST, BEST), "b": run(WORSE, WORSE, steps=[500])})
    assert comparison.differences[0]["regret"].learned.estimate[-1, 0] == pytest.approx(REGRET)
    assert "as they ended" in comparison.differences[0].notes[0]


ONE = run(BEST, BEST)
ELSEWHERE = result_of(vp.problems.load("gosavi-1"), PENALIZED, policy=tables(BEST, BEST))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: vp.compare({}), "at least one result"),
        (lambda: vp.compare([ONE]), "not a list"),
        (lambda: vp.compare(ONE, baseline="a"), "needs a dict"),
        (lambda: vp.compare({"rvi": ONE, "b": ONE}, baseline="rv"), "Did you mean 'rvi'"),
        (lambda: vp.compare({"a": ONE, "b": ELSEWHERE}), "share no problem"),
        (lambda: vp.compare(ONE, tolerance=0), "tolerance must be above 0"),
        (lambda: vp.compare(ONE, level=95), "level must be"),
        (lambda: vp.compare(ONE)["regrets"], "Did you mean 'regret'"),
        (lambda: vp.compare({"a": ONE, "b": ONE})["regret"], "2 of the 2 points match"),
        (lambda: vp.compare(ONE).to_frame("difference"), "unknown part"),
    ],
)
def test_a_mistake_gets_one_message(call, message):
    with pytest.raises(vp.InputError, match=message):
        call()
