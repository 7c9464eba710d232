"""Gosavi's four algorithms, against NumPy transcriptions of his steps."""

import jax
import numpy as np
import pytest
from toys import Corridor
from value_learning import changed, explored, fed, final, first_state

import jaxrl_vp as vp
from jaxrl_vp.learners.published import A1, A2, B1, B2
from jaxrl_vp.schedules import Logarithmic, Polynomial


def rows(stream):
    return zip(*stream[:8], strict=True)


def algorithm_a(stream, shape, gamma=None, reference=None, own_clocks=False):
    Q, Q_tilde, r_tilde, visits = np.zeros((4, *shape))
    for i, _, a, r, _, j, permitted, k in rows(stream):
        visits[i, a] += 1
        k = visits[i, a] if own_clocks else k
        mu, nu = np.log(k + 1) / (k + 1), 10 / (k + 9)
        best = Q[j, permitted].max()
        if gamma is None:
            bracket = r_tilde[i, a] + Q_tilde[i, a] - Q_tilde[reference]
        else:
            bracket = r_tilde[i, a] + gamma * Q_tilde[i, a]
        Q[i, a] = (1 - mu) * Q[i, a] + mu * bracket
        Q_tilde[i, a] = (1 - nu) * Q_tilde[i, a] + nu * best
        r_tilde[i, a] = (1 - nu) * r_tilde[i, a] + nu * r
    return {"q": Q} | ({"mean": Q_tilde[reference]} if gamma is None else {})


def algorithm_b(stream, shape, theta, semi_markov):
    Q, rho, sigma, tau = np.zeros(shape), 0.0, 0.0, 1e-6
    for i, here, a, r, t, j, permitted, k in rows(stream):
        greedy = a == np.flatnonzero(here)[Q[i, here].argmax()]
        mu, nu = np.log(k + 1) / (k + 1), 10 / (k + 9)
        psi = sigma - rho**2
        cost = (rho - theta * psi) / tau * t if semi_markov else rho - theta * psi
        bracket = r - theta * (r - rho) ** 2 - cost + Q[j, permitted].max()
        Q[i, a] = (1 - mu) * Q[i, a] + mu * bracket
        if greedy:
            rho = (1 - nu) * rho + nu * (r + rho * k) / (k + 1)
            sigma = (1 - nu) * sigma + nu * (r**2 + sigma * k) / (k + 1)
            tau = (1 - nu) * tau + nu * (t + tau * k) / (k + 1)
    psi, time = sigma - rho**2, tau if semi_markov else 1
    rates = {"mean": rho, "variance": psi, "score": rho - theta * psi}
    return {"q": Q} | {name: rate / time for name, rate in rates.items()}


OWN_CLOCKS = {"fast": Logarithmic(clock="visits"), "slow": Polynomial(offset=9.0, clock="visits")}
CASES = {
    "A1": (A1(0.9), algorithm_a, {"gamma": 0.9}),
    "A1 by visits": (A1(**OWN_CLOCKS), algorithm_a, {"gamma": 0.8, "own_clocks": True}),
    "A2": (A2(), algorithm_a, {"reference": (0, 0)}),
    "A2 moved": (A2(reference_state=1, reference_action=1), algorithm_a, {"reference": (1, 1)}),
    "B1": (B1(0.3), algorithm_b, {"theta": 0.3, "semi_markov": False}),
    "B2": (B2(0.3), algorithm_b, {"theta": 0.3, "semi_markov": True}),
}


@pytest.mark.parametrize("problem", ["gosavi-smdp", "tijms"])  # the second bars actions
@pytest.mark.parametrize("case", CASES)
def test_steps_are_the_printed_ones(case, problem):
    learner, transcription, settings = CASES[case]
    model = vp.problems.load(problem)
    if case == "B1":
        model = changed(model, duration=np.ones_like)
    stream = explored(model, 400, seed=1)
    expected = transcription(stream, model.allowed.shape, **settings)
    expected["q"] = np.where(model.allowed, expected["q"], np.nan)

    def run():
        return learner.estimates(fed(learner, first_state(learner, model), stream), model.allowed)

    with jax.enable_x64():
        found = jax.jit(run)()
    assert set(found) == {"policy", *expected}
    for name, value in expected.items():
        np.testing.assert_allclose(found[name], value, rtol=1e-9, err_msg=name)


def test_a1_is_far_from_its_fixed_point_after_the_papers_100_steps():
    model = vp.problems.load("gosavi-1")
    q = final(model, A1(), 1024, 100)["q"].values[:, 0, 1]
    expected = [
        algorithm_a(explored(model, 100, seed), (2, 2), 0.8)["q"][0, 1] for seed in range(100)
    ]
    error = np.hypot(q.std() / 32, np.std(expected) / 10)
    assert abs(q.mean() - np.mean(expected)) < 4 * error
    assert q.mean() < vp.exact.solve(model, discount=0.8).q[0, 1] / 2


def test_a2_reaches_the_values_of_table_1():
    found = final(vp.problems.load("gosavi-1"), A2(), 64, 100_000).mean("seed")
    np.testing.assert_allclose(found["q"], [[2.7, 10.98], [9.58, 6.9]], atol=0.1)
    assert found["mean"] == pytest.approx(10.56, abs=0.1)


def test_b1s_mean_freezes_away_from_the_answer():
    result = vp.sweep(vp.problems.load("gosavi-2"), B1(), 128, 20_000, record=[2000, 20_000])
    early, late = result.trace["mean"].transpose("step", "seed").values
    assert abs(late - early).max() < 0.1
    assert late.mean() + 4 * late.std() / np.sqrt(128) < 8.625


def test_a_barred_reference_is_refused():
    with pytest.raises(vp.InputError, match=r"\(4, 0\) is barred: give reference_action=1"):
        final(vp.problems.load("tijms"), A2(reference_state=4), 1, 1)


def test_a_reference_outside_the_model_is_refused():
    with pytest.raises(vp.InputError, match=r"reference pair \(2, 0\) is not among 2 states"):
        final(vp.problems.load("gosavi-1"), A2(reference_state=2), 1, 1)


@pytest.mark.parametrize(("learner", "other"), [(A2(), "ModelBuildingQ"), (B1(), "B2")])
def test_an_algorithm_for_mdps_refuses_durations(learner, other):
    smdp = vp.problems.load("gosavi-smdp")
    for problem in smdp, vp.envs.as_environment(smdp):
        with pytest.raises(vp.InputError, match=f"has durations: use {other}"):
            final(problem, learner, 1, 1)


def test_an_environment_that_gives_no_durations_need_not_say_so():
    assert Corridor().spec.has_durations
    assert np.isfinite(final(Corridor(), A2(), 1, 10)["mean"]).all()
