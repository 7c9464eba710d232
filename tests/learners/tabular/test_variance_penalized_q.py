import jax
import jax.numpy as jnp
import numpy as np
import pytest
from value_learning import centred, changed, explored, fed, final, first_state, regret

import jaxrl_vp as vp
from jaxrl_vp.learners import VariancePenalizedQ

GOSAVI_2 = vp.problems.load("gosavi-2")


def test_it_finds_the_optimum_of_table_2():
    found = final(GOSAVI_2, VariancePenalizedQ(0.15), 32, 100_000)
    assert (found["policy"] == np.eye(2)).all()
    for name, exact in {"mean": 8.625, "variance": 31.284375, "score": 3.932344}.items():
        assert found[name].mean() == pytest.approx(exact, rel=0.02)
    q, exact_q = centred(found["q"]), centred(vp.exact.solve(GOSAVI_2, 0.15).q)
    assert (abs(q.mean(axis=0) - exact_q) < 4 * q.std(axis=0) / np.sqrt(32)).all()


@pytest.mark.parametrize(("factor", "shift"), [(1000, 0), (0.001, 0), (1, 100_000)])
def test_the_units_of_reward_do_not_matter(factor, shift):
    moved = changed(GOSAVI_2, reward=lambda r: factor * r + shift)
    before = final(GOSAVI_2, VariancePenalizedQ(0.15), 8, 5000)
    after = final(moved, VariancePenalizedQ(0.15 / factor), 8, 5000)
    np.testing.assert_allclose((after["mean"] - shift) / factor, before["mean"], atol=0.01)
    np.testing.assert_allclose(after["variance"] / factor**2, before["variance"], rtol=1e-3)
    np.testing.assert_allclose(after["q"] / factor, before["q"], atol=0.01)


@pytest.mark.parametrize("reward", [0.0, -7.5])
def test_constant_rewards_have_no_variance(reward):
    model = changed(GOSAVI_2, reward=lambda r: np.full_like(r, reward))
    found = final(model, VariancePenalizedQ(1.0), 4, 1000)
    assert (found["score"] == reward).all()
    assert (found["variance"] == 0).all()
    assert (found["q"] == 0).all()


def test_a_grid_reaches_inside_the_default_step_sizes():
    found = final(GOSAVI_2, VariancePenalizedQ(), 8, 5000, grid={"fast.exponent": [0.7, 3.0]})
    usual, frozen = np.sqrt(((found["mean"] - 8.625) ** 2).mean("seed")).values
    assert 2 * usual < frozen


def test_it_solves_an_smdp_at_each_penalty():
    model, penalties = vp.problems.load("gosavi-smdp"), [0.0, 0.15]
    found = final(model, VariancePenalizedQ(), 8, 200_000, grid={"penalty": penalties})
    for penalty in penalties:
        own, exact = found.sel(penalty=penalty), vp.exact.solve(model, penalty)
        assert regret(model, own["policy"], penalty).max() < 1e-9
        assert own["score"].mean() == pytest.approx(exact.score, rel=0.03)
        np.testing.assert_allclose(
            centred(own["q"].mean("seed")), centred(exact.q), atol=0.03 * np.ptp(exact.q)
        )


def test_it_passes_the_false_solutions_of_equation_3():
    model = vp.problems.load("inventory")
    found = final(model, VariancePenalizedQ(10.0), 8, 100_000)
    assert regret(model, found["policy"], 10).max() < 1e-9
    assert (np.isnan(found["q"]) == ~model.allowed).all()


def with_outlier(kind, seed):
    random = np.random.default_rng(seed)
    transitions, rewards = random.dirichlet(np.ones(4), (4, 3)), random.uniform(0, 10, (4, 3, 4))
    if kind == "pit":
        rewards[0, 0] = -10_000
    elif kind == "jackpot":
        transitions[0, 0, 0], rewards[0, 0, 0] = 0.001, 10_000
    elif kind == "pit state":  # which only action 0 leads to, but often
        transitions[:, 0, 0], transitions[:, 1:, 0], rewards[0] = 4, 0, -10_000
    return vp.Model.from_arrays(transitions / transitions.sum(axis=2, keepdims=True), rewards)


@pytest.mark.parametrize("kind", ["pit", "jackpot", "pit state"])
def test_an_outlier_hides_none_of_the_small_differences(kind):
    for seed in range(3):
        model = with_outlier(kind, seed)
        found = final(model, VariancePenalizedQ(2.0), 4, 200_000)
        assert regret(model, found["policy"], 2).max() < 0.1
        assert found["score"].mean() == pytest.approx(vp.exact.solve(model, 2).score, abs=0.3)


@jax.jit
def learn(state, stream):
    return fed(VariancePenalizedQ(), state, stream)


@pytest.fixture(scope="module")
def stream():
    return explored(GOSAVI_2, 20_000)


def test_rewards_that_start_as_zeros_do_no_harm(stream):
    quiet = stream._replace(reward=np.where(stream.step < 200, 0, stream.reward))
    learner = VariancePenalizedQ()
    start, estimates = first_state(learner, GOSAVI_2), jax.jit(learner.estimates)
    found, usual = (estimates(learn(start, each), GOSAVI_2.allowed) for each in (quiet, stream))
    np.testing.assert_array_equal(found["policy"], np.eye(2))
    np.testing.assert_allclose(found["mean"], usual["mean"], rtol=0.02)


def test_steps_below_the_rounding_of_float32_still_count(stream):
    """A billion steps into a run, pay every pair 10 more and watch each average move."""
    before, late = learn(first_state(VariancePenalizedQ(), GOSAVI_2), stream), 10**9
    before = before._replace(visits=jnp.full_like(before.visits, late))
    richer = stream._replace(reward=stream.reward + 10, step=stream.step + late)
    after = learn(before, richer)
    moved = after.features.value[..., 0] - before.features.value[..., 0]
    np.testing.assert_allclose(moved, 10 * (after.visits - late) / late, rtol=0.1)
    assert (after.q.value != before.q.value).mean() > 0.9
    assert (after.lanes.feature_means.value != before.lanes.feature_means.value)[:2].mean() > 0.9
