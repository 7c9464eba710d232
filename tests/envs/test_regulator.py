"""The regulator's exact answers, against closed forms, simulation and GPOMDP."""

import numpy as np
import pytest

import jaxrl_vp as vp
from jaxrl_vp.exact import regulator

COUPLED = vp.problems.load(
    "regulator",
    dynamics=[[0.6, 0.4, 0.0], [-0.2, 0.5, 0.1], [0.1, 0.0, 0.3]],
    control=[[1.0, 0.0], [0.3, 0.5], [0.0, -0.4]],
    state_cost=[[1.0, 0.2, 0.0], [0.2, 2.0, 0.0], [0.0, 0.0, 0.5]],
    control_cost=[[0.5, 0.1], [0.1, 0.3]],
    noise=0.5,
)
POLICY = vp.policies.Gaussian(learn_spread=True)
PARAMS = {
    "mean": np.array([[0.1, -0.1], [-0.2, 0.3], [0.0, 0.2]]),
    "log_spread": np.log([0.5, 0.8]),
}


def test_the_scalar_riccati_solution_is_the_golden_ratio():
    env = vp.problems.load("regulator", dynamics=1, control=1, control_cost=1, noise=2)
    gain, mean = regulator.solve(env)
    golden = (1 + np.sqrt(5)) / 2
    assert (gain.item(), mean) == pytest.approx((1 / golden, -4 * golden))


def test_riccatis_gain_has_no_gradient_and_its_own_mean():
    best = regulator.solve(COUPLED)
    assert abs(regulator.gradient(COUPLED, None, best.params)).max() < 1e-12
    quiet = vp.policies.Gaussian(spread=1e-8)
    assert regulator.evaluate(COUPLED, quiet, best.params).mean == pytest.approx(best.mean)


def test_the_gradient_is_the_slope_of_the_mean():
    gradient, rng = regulator.gradient(COUPLED, POLICY, PARAMS), np.random.default_rng(0)
    direction = {name: rng.normal(size=each.shape) for name, each in PARAMS.items()}
    ends = {name: [PARAMS[name] + h * direction[name] for h in (-1e-6, 1e-6)] for name in PARAMS}
    slope = np.diff(regulator.evaluate(COUPLED, POLICY, ends).mean).item() / 2e-6
    assert slope == pytest.approx(sum(np.vdot(gradient[k], direction[k]) for k in PARAMS))


def test_the_rates_agree_with_simulation():
    exact = regulator.evaluate(COUPLED, POLICY, PARAMS, penalty=0.1)
    simulation = vp.simulate(COUPLED, POLICY, 256, 10_000, params=PARAMS, warmup=100, penalty=0.1)
    for name in "mean", "variance", "score":
        value, (estimate, _, _, error) = getattr(exact, name), simulation.intervals[name]
        assert abs(estimate - value) < 4 * error < 0.03 * abs(value)


def test_gpomdp_estimates_the_beta_gradient_and_not_the_true_one():
    learner = vp.learners.GPOMDP(POLICY, PARAMS, trace_decay=0.6)
    final = vp.sweep(COUPLED, learner, 256, 20_000, record=None).final

    def largest_deviation(gradient):
        samples = [final[f"gradient.{name}"].values - gradient[name] for name in PARAMS]
        return max((abs(x.mean(axis=0)) / x.std(axis=0) * np.sqrt(256)).max() for x in samples)

    assert largest_deviation(regulator.gradient(COUPLED, POLICY, PARAMS, trace_decay=0.6)) < 4
    assert largest_deviation(regulator.gradient(COUPLED, POLICY, PARAMS)) > 20


def test_an_unstable_gain_costs_without_bound_and_spoils_no_other():
    batch = np.stack([PARAMS["mean"], 100 * PARAMS["mean"]])
    alone = regulator.evaluate(COUPLED, None, batch[0]).score
    assert regulator.evaluate(COUPLED, None, batch).score == pytest.approx([alone, -np.inf])
    assert np.isnan(regulator.gradient(COUPLED, None, batch)).all(axis=(1, 2)).tolist() == [0, 1]


def test_olpomdp_learns_riccatis_gain_from_zero():
    env = vp.problems.load("regulator")
    learned = vp.sweep(env, vp.learners.OLPOMDP(), 64, 500_000, record=None).final["params"].values
    best = regulator.solve(env).params
    assert np.linalg.norm(learned.mean(axis=0) - best) < 0.05 * np.linalg.norm(best)


@pytest.mark.parametrize(
    ("parameters", "message"),
    [
        ({"dynamics": np.eye(3)}, r"dynamics has shape \(3, 3\)"),
        ({"state_cost": [[1, 1], [0, 1]]}, "symmetric"),
        ({"state_cost": -1}, "positive semidefinite"),
        ({"control_cost": 0}, "positive definite"),
        ({"dynamics": 2, "control": 0}, "Riccati"),
    ],
)
def test_mistakes_are_named(parameters, message):
    with pytest.raises(vp.InputError, match=message):
        regulator.solve(vp.problems.load("regulator", **parameters))


def test_a_network_has_no_exact_answer():
    with pytest.raises(vp.InputError, match="simulate"):
        regulator.evaluate(COUPLED, vp.policies.Gaussian(hidden=(4,)), None)
