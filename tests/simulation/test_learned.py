"""Scoring each seed's final policy."""

from dataclasses import replace

import numpy as np
import pytest
from toys import Corridor, Listener, PlainQ

import jaxrl_vp as vp
from jaxrl_vp.results import Described
from jaxrl_vp.simulation import score_learned


@pytest.fixture(scope="module")
def regulated():
    learner = vp.learners.OLPOMDP(penalty=2.0)
    return vp.sweep(vp.problems.load("regulator"), learner, 40, 3000, record=None).cases()[0]


def test_each_seed_gets_its_own_policys_score_with_independent_errors(regulated):
    params = regulated.final["params"].values
    exact = vp.exact.regulator.evaluate(regulated.problem, None, params, penalty=2.0)
    estimate, _, _, error = score_learned(regulated, horizon=4000).intervals["score"]
    deviations = (estimate - exact.score) / error
    assert exact.score.std() > 5 * error.mean()  # so a mix-up of seeds would show
    assert abs(deviations.mean()) < 4 / np.sqrt(40)
    assert 0.6 < deviations.std() < 1.4


def test_a_seed_that_overflowed_scores_nan_and_spoils_no_other(regulated):
    final = regulated.final.isel(seed=[3, 5, 7])
    whole = score_learned(replace(regulated, final=final), horizon=20)
    part = score_learned(replace(regulated, final=final.where(final["seed"] != 3)), horizon=20)
    np.testing.assert_array_equal(part.mean, [np.nan, *whole.mean[1:]])


def test_a_table_keeps_to_allowed_actions_where_it_has_never_been():
    result = vp.sweep(Corridor(), PlainQ(), 2, 0, record=None)
    estimate, _, _, error = score_learned(result).intervals["mean"]
    assert np.all(abs(estimate - (1 / 3 * 1 / 2 - 2)) < 4 * error)


def test_what_cannot_be_played_is_named(regulated):
    with pytest.raises(vp.InputError, match="Listener gives no policy"):
        score_learned(replace(regulated, learner=Listener()))
    unknown = Described({"type": "mine:Own"})
    with pytest.raises(vp.InputError, match="cannot rebuild your own environment"):
        score_learned(replace(regulated, problem=unknown))
    with pytest.raises(vp.InputError, match="cannot rebuild your own learner"):
        score_learned(replace(regulated, learner=unknown))
