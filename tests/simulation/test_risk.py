"""Simulated scores of any objective, and further measures, against exact ones."""

from dataclasses import replace

import jax
import numpy as np
import pytest
from scipy import stats

import jaxrl_vp as vp
from jaxrl_vp.simulation import score_learned

GOSAVI, SMDP = vp.problems.load("gosavi-2"), vp.problems.load("gosavi-smdp")
POLICIES = np.eye(2)[[[0, 0], [0, 1], [1, 0], [1, 1]]]


@vp.pytree
class Mixed(vp.Objective):
    """Not linear in its amounts."""

    def score(self, rates):
        return (rates.cvar(0.25) - vp.Downside(5, 1).risk(rates)) / rates.total_variance**0.5


@vp.pytree
class Normal:
    """Pays a normal reward, and counts the losses."""

    spec = vp.Spec(vp.Discrete(1), vp.Discrete(1))
    measure_names = ("losses", "total")

    def reset(self, key):
        return (), vp.Timestep(0)

    def step(self, key, state, action):
        reward = 1 + jax.random.normal(key)
        return (), vp.Timestep(0, reward, measures={"losses": reward < 0, "total": 2 * reward})


def covers(found, exact):
    return (found.low <= exact) & (exact <= found.high)


@pytest.mark.parametrize(
    ("model", "unit", "risk"),
    [
        (GOSAVI, "steps", vp.MeanCVaR(0.1)),
        (GOSAVI, "steps", Mixed()),
        (SMDP, "time", vp.MeanCVaR(0.25, weight=0.5)),
        (SMDP, "steps", vp.Downside(5, penalty=0.3)),
        (SMDP, "time", vp.TotalVariance(0.05)),
    ],
    ids=["cvar", "mixed", "cvar in time", "downside", "total"],
)
def test_a_score_agrees_with_the_exact_one(model, unit, risk):
    horizon = 2000 if unit == "steps" else 40_000
    options = {"unit": unit, "warmup": horizon // 20, "risk": risk, "level": 0.9999}
    found = vp.simulate(model, POLICIES, 128, horizon, **options).intervals["score"]
    exact = vp.exact.evaluate(model, POLICIES, risk=risk).score
    assert covers(found, exact).all()
    assert np.isfinite([found.low, found.high]).all()
    assert (abs(found.estimate - exact) <= 4 * found.standard_error + 1e-6).all()


def test_intervals_cover_as_often_as_they_say():
    # Each of the 200 seeds of this run holds one policy, which gets streams of its own.
    policy, risk = np.array([[0.5, 0.5], [0.3, 0.7]]), vp.MeanCVaR(0.2)
    (case,) = vp.sweep(GOSAVI, vp.learners.QLearning(), 200, 1, record=None).cases()
    same = case.final["policy"].copy(data=np.tile(policy, (200, 1, 1)))
    found = score_learned(replace(case, final=case.final.assign(policy=same)), 32, 400, risk=risk)
    share = covers(found.intervals["score"], vp.exact.evaluate(GOSAVI, policy, risk=risk).score)
    assert 0.95 - 3 * np.sqrt(0.95 * 0.05 / 200) < share.mean() < 1


def test_a_normal_reward_has_its_known_tail_and_measures():
    found = vp.simulate(Normal(), [0], 64, 4000, risk=vp.MeanCVaR(0.02))
    cvar = 1 - stats.norm.pdf(stats.norm.ppf(0.02)) / 0.02
    for name, exact in ("score", cvar), ("losses", stats.norm.cdf(-1)), ("measure: total", 2):
        estimate, _, _, error = found.intervals[name]
        assert abs(estimate - exact) < 4 * error < 0.05
    assert found.measures["total"] == pytest.approx(2 * found.mean)
    assert "CVaR of the worst 2%" in str(found)


def test_a_models_measures_come_from_the_same_draws():
    model = SMDP.with_measure("twice", lambda outcome: 2 * outcome.reward)
    model = model.with_measure("losses", lambda outcome: outcome.reward < 0)
    found, exact = vp.simulate(model, POLICIES, 64, 2000), vp.exact.evaluate(model, POLICIES)
    np.testing.assert_allclose(found.measures["twice"], 2 * found.mean, rtol=1e-5)
    losses = found.intervals["losses"]
    assert (abs(losses.estimate - exact.measures["losses"]) <= 4 * losses.standard_error).all()
    assert (losses.standard_error <= 0.02 * losses.estimate).all()


def test_a_loss_too_rare_to_be_drawn_is_within_the_interval():
    rows = {"state": [0] * 3, "action": [0] * 3, "next_state": [0] * 3, "reward": [1, 2, -1e10]}
    model = vp.Model.from_frame(rows | {"probability": [0.05, 0.95 - 1e-9, 1e-9]})
    found = vp.simulate(model, [0], 16, 500, risk=vp.MeanCVaR(0.01)).intervals["score"]
    assert found.estimate == 1
    assert covers(found, vp.exact.evaluate(model, [0]).cvar(0.01))


@vp.pytree
class Idle(vp.Objective):
    def score(self, rates):
        return rates.time_share[..., 0]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"risk": Idle()}, "needs 'time_share'"),
        ({"risk": vp.Objective()}, "no exact score"),
        ({"risk": vp.Discounted(0.9)}, "no discount"),
        ({"risk": vp.MeanCVaR(2)}, "tail"),
        ({"risk": vp.MeanCVaR(), "penalty": 1}, "not both"),
    ],
)
def test_an_objective_that_cannot_be_simulated_is_refused(options, message):
    with pytest.raises(vp.InputError, match=message):
        vp.simulate(GOSAVI, [0, 1], **options)
