"""Each planner against the exact optimum of the very model that was counted."""

import itertools
from functools import partial

import jax
import numpy as np
import pytest
from value_learning import centred, explored, fed, first_state

import jaxrl_vp as vp
from jaxrl_vp.learners import CertaintyEquivalence

STEPS = 937
UNGUIDED = partial(CertaintyEquivalence, exploration=vp.policies.Uniform())  # no plan to start from


@partial(jax.jit, compiler_options={"xla_backend_optimization_level": 0})  # to compile quickly
def learned(learner, state, transitions, allowed):
    return learner.estimates(fed(learner, state, transitions), allowed)


def random_model(seed, states=5, actions=3):
    """Sparse and communicating, with durations for an odd seed and an outlier for every third."""
    random, shape = np.random.default_rng(seed), (states, actions, states)
    weights = random.integers(1, 9, shape) * (random.random(shape) < 0.25)
    weights[np.arange(states), 0, np.roll(np.arange(states), 1)] += 4
    allowed, rewards = weights.any(axis=2), random.integers(0, 40, shape) / 4
    rewards[0, 1] -= 10_000 * (seed % 3 == 0)
    durations = random.integers(1, 20, shape) if seed % 2 else None
    chances = weights / np.maximum(weights.sum(axis=2, keepdims=True), 1)
    return vp.Model.from_arrays(chances, rewards, durations, allowed)


def counted(model, path):
    """Return the model with the path's frequencies for its probabilities."""
    counts = np.zeros((*model.allowed.shape, model.n_states))
    rewards, durations = np.zeros_like(counts), np.ones_like(counts)
    seen = path.observation, path.action, path.next_observation
    np.add.at(counts, seen, 1)
    rewards[seen], durations[seen] = path.reward, path.duration
    visits = counts.sum(axis=2)
    return vp.Model.from_arrays(
        counts / np.maximum(visits, 1)[..., None], rewards, durations, visits > 0
    )


def best_score(model, risk):
    policies = list(itertools.product(*map(np.flatnonzero, model.allowed)))
    return vp.exact.evaluate(model, np.eye(model.n_actions)[policies], risk=risk).score.max()


def planned(learner, model, path):
    found = learned(learner, first_state(learner, model), path, model.allowed)
    assert found["converged"] == 1
    return jax.tree.map(lambda x: np.asarray(x, float), found)


@pytest.fixture(scope="module")
def cases():
    models = map(random_model, range(18))
    paths = [(model, explored(model, STEPS)) for model in models]
    return [(counted(model, path), path) for model, path in paths]


@pytest.mark.parametrize(
    "risk",
    [
        *map(vp.MeanVariance, (0.0, 0.3, 5.0)),
        vp.MeanCVaR(0.1, 1.0),
        vp.MeanCVaR(0.4, 0.5),
        vp.Downside(5.0, 0.5, 2.0),
        vp.Downside(5.0, 9.0, 0.0),
        vp.TotalVariance(0.05),
    ],
    ids=str,
)
def test_it_finds_the_global_optimum(cases, risk):
    for seed, (model, path) in enumerate(cases):
        found = planned(UNGUIDED(risk=risk), model, path)
        best = best_score(model, risk)
        exact = vp.exact.evaluate(model, found["policy"], risk=risk)
        assert exact.score == pytest.approx(best, rel=1e-5, abs=1e-5), seed
        for rate in "mean", "variance", "score":
            assert found[rate] == pytest.approx(getattr(exact, rate), rel=1e-4, abs=1e-4), seed


def test_its_discounted_values_are_those_of_the_counted_model(cases):
    for discount in 0.0, 0.9, 1 - 2**-10:
        for model, path in cases:
            found = planned(UNGUIDED(discount=discount), model, path)
            exact = vp.exact.solve(model, discount=discount).q
            np.testing.assert_allclose(found["q"], exact, rtol=1e-5, atol=1e-4)


def ring(length):
    """One long cycle, with a choice of reward in each state."""
    moves = np.roll(np.eye(length), 1, axis=1)[:, None].repeat(2, axis=1)
    return vp.Model.from_arrays(moves, np.random.default_rng(0).integers(9, size=(length, 2)))


def costly_exit(length):
    """Staying in state 0 pays a little less than staying in state 1, and moving costs a fortune."""
    moves = np.stack([np.eye(2), 1 - np.eye(2)], axis=1)
    return vp.Model.from_arrays(moves, [[1, -length], [1.125, -length]])


def sticky(length):
    """Two states that are left once in so many steps."""
    moves = (np.eye(2) * (length - 2) + 1)[:, None].repeat(2, axis=1) / length
    return vp.Model.from_arrays(moves, [[0, 1], [5, 3]])


@pytest.mark.parametrize("model", [ring(150), costly_exit(2**20), sticky(1000)], ids=range(3))
def test_it_solves_chains_on_which_value_iteration_stalls(model):
    path = explored(model, 5000)
    model = counted(model, path)
    found, exact = planned(CertaintyEquivalence(), model, path), vp.exact.solve(model)
    assert vp.exact.evaluate(model, found["policy"]).mean == pytest.approx(exact.mean, rel=1e-6)
    assert found["mean"] == pytest.approx(exact.mean, rel=1e-3)
    spread = np.nanmax(abs(centred(exact.q)))
    np.testing.assert_allclose(centred(found["q"]), centred(exact.q), atol=1e-3 * spread)


def test_it_solves_the_long_cycles_of_a_model_whose_pairs_were_seldom_tried_twice():
    model = vp.problems.load("garnet", states=300, actions=4, successors=3)
    result = vp.sweep(model, CertaintyEquivalence(0.1, effort=5e4), 256, 300, record=None)
    assert result.final["converged"].all()


@pytest.mark.parametrize(("stay", "action"), [(3, 0), (1, 1)])
def test_a_state_that_was_left_for_good_gets_its_best_action(stay, action):
    model = vp.Model.from_arrays(
        [[[1, 0], [0, 1]], [[0, 1], [0, 1]]], [[stay, -1e6], [2, 0]], start=[1, 0]
    )
    paths = (explored(model, 5000, seed) for seed in range(20))
    path = next(each for each in paths if each.action[0] == 0)
    assert planned(CertaintyEquivalence(), model, path)["policy"].argmax(1).tolist() == [action, 0]
