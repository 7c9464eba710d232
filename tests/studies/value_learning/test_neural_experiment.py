"""The design of the neural experiment: equal tuning, fresh seeds and paired gaps."""

import pytest

import jaxrl_vp as vp
from jaxrl_vp.studies.value_learning import neural_experiment as experiment


@pytest.fixture(scope="module")
def runs():
    task = experiment.Task("small", vp.problems.load("gosavi-1"), 0.8, 5000, 2, 4)
    return experiment.run([task], step_sizes=[1e-9, 0.01, 1e30], hidden=(8,))


def test_every_learner_is_tuned_alike_on_seeds_that_are_not_reported(runs):
    tuning, reported = (runs[runs["phase"] == phase] for phase in ("tuning", "reported"))
    assert not set(tuning["seed"]) & set(reported["seed"])
    assert tuning.groupby(["learner", "step_size"]).size().tolist() == [2] * 9
    # The smallest step learns nothing, and the largest overflows.
    assert set(reported["step_size"]) == {0.01}
    assert tuning[tuning["step_size"] == 1e-9]["wobble"].max() < reported["wobble"].min()


def test_gaps_are_paired_by_seed(runs):
    reported = runs[runs["phase"] == "reported"].copy()
    gap = 0.5 + 0.01 * (-1) ** reported["seed"]
    reported["error"] = reported["seed"] + gap * (reported["learner"] != experiment.BASELINE)
    table = experiment.summary(reported).set_index(["learner", "measure"])
    row = table.loc["model-building", "error"]
    assert row[["mean", "gap"]].tolist() == pytest.approx([2.0, 0.5])
    assert 0.45 < row["low"] < row["high"] < 0.55  # far narrower than the seeds' own spread
