import jax
import numpy as np
import pytest
from value_learning import centred, final, regret

import jaxrl_vp as vp
from jaxrl_vp.learners import CertaintyEquivalence
from jaxrl_vp.learners.tabular import planning
from jaxrl_vp.learners.tabular.certainty_equivalence import State
from jaxrl_vp.tables import Compensated


def counted_model(seed, states=5, actions=3):
    """Return a sparse communicating model, and the state of a learner that has counted just it."""
    random = np.random.default_rng(seed)
    shape = states, actions, states
    counts = random.integers(1, 9, shape) * (random.random(shape) < 0.25)
    counts[np.arange(states), 0, np.roll(np.arange(states), 1)] += 1
    rewards = random.integers(0, 40, shape) / 4
    rewards[0, 1] -= 10_000 * (seed % 3 == 0)
    durations = random.integers(1, 20, shape[:2]) if seed % 2 else np.ones(shape[:2])
    visits = counts.sum(axis=2)
    transitions = counts / np.maximum(visits, 1)[..., None]
    mean = (transitions * rewards).sum(axis=2)
    variance = (transitions * (rewards - mean[..., None]) ** 2).sum(axis=2)
    moments = (Compensated(1.0 * each, 0.0 * each) for each in (mean, variance, durations))
    model = vp.Model.from_arrays(transitions, rewards, durations, visits > 0)
    return model, State(counts, visits, *moments)


@jax.jit
def estimates(learner, state, allowed):
    return learner.estimates(state, allowed)


@pytest.mark.parametrize("penalty", [0.0, 0.3, 5.0])
def test_it_finds_the_global_optimum_of_the_counted_model(penalty):
    for seed in range(25):
        model, state = counted_model(seed)
        with jax.enable_x64():
            found = estimates(CertaintyEquivalence(penalty), state, model.allowed)
        exact = vp.exact.solve(model, penalty)
        assert float(found["score"]) == pytest.approx(exact.score, abs=1e-5), seed
        assert regret(model, found["policy"], penalty) < 1e-5, seed


def test_it_finds_the_discounted_values_of_the_counted_model():
    for seed in range(10):
        model, state = counted_model(seed)
        found = estimates(CertaintyEquivalence(discount=0.95), state, model.allowed)
        np.testing.assert_allclose(found["q"], vp.exact.solve(model, discount=0.95).q, rtol=1e-5)


@pytest.mark.parametrize(("name", "penalty"), [("gosavi-smdp", 0.15), ("two-loops", 0.0)])
def test_it_learns_a_model_with_durations_and_a_periodic_one(name, penalty):
    model = vp.problems.load(name)
    found, exact = (
        final(model, CertaintyEquivalence(penalty), 16, 50_000),
        vp.exact.solve(model, penalty),
    )
    assert regret(model, found["policy"], penalty).max() < 1e-9
    for rate in ("mean", "variance", "score"):
        assert found[rate].mean() == pytest.approx(getattr(exact, rate), rel=0.02)
    q, spread = found["q"].mean("seed", skipna=False), np.nanmax(abs(exact.q))
    np.testing.assert_allclose(centred(q), centred(exact.q), atol=0.02 * spread)


def test_a_large_model_is_refused_with_the_limit():
    with pytest.raises(vp.InputError, match="at most 262,144, but 400 states and 4 actions"):
        final(vp.problems.load("garnet", states=400), CertaintyEquivalence(), 1, 1)


def test_the_search_ends_before_any_rewards_have_differed():
    result = vp.sweep(vp.problems.load("gosavi-2"), CertaintyEquivalence(0.15), 4, 10)
    assert result.trace["step"][0] == 0
    assert np.isfinite(result.trace["score"]).all()


@pytest.mark.parametrize(
    ("bound", "learner", "states"),
    [
        ("MOST_AIMS", CertaintyEquivalence(1.0), 11),
        ("MOST_IMPROVEMENTS", CertaintyEquivalence(), 12),
        ("MOST_IMPROVEMENTS", CertaintyEquivalence(discount=0.99), 13),
    ],
)
def test_a_search_that_meets_its_bound_is_an_error(monkeypatch, bound, learner, states):
    monkeypatch.setattr(planning, bound, 1)
    with pytest.raises(vp.InputError, match="could not solve a counted model within"):
        final(vp.problems.load("garnet", states=states), learner, 8, 200)
