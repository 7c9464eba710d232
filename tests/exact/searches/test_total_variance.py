"""The variance of the total: its optimum by enumeration and by search, and its gradient."""

import brute_force
import jax
import numpy as np
import pytest

import jaxrl_vp as vp
from jaxrl_vp import exact


def test_the_optimum_on_tijms():
    found = exact.solve(vp.problems.load("tijms"), risk=vp.TotalVariance(0.2))
    assert (found.score, found.is_global) == (pytest.approx(-0.723885, abs=1e-6), True)
    assert "global optimum: every deterministic policy" in str(found)


def test_moving_a_reward_within_a_cycle_changes_nothing():
    rng = np.random.default_rng(0)
    moves, (rewards, durations) = (
        rng.dirichlet(np.ones(3), (3, 2)),
        rng.lognormal(size=(2, 3, 2, 3)),
    )
    arrays = brute_force.Arrays(moves, rewards, durations, np.ones((3, 2), bool), np.eye(3)[0])
    stock = 10.0 * np.arange(len(arrays.start))
    rebooked = arrays._replace(rewards=arrays.rewards + stock - stock[:, None, None])
    one, other = (exact.solve(x.model(), risk=vp.TotalVariance(1)) for x in (arrays, rebooked))
    assert one.score == pytest.approx(other.score)
    assert one.variance != pytest.approx(other.variance)


def drawn(seed):
    arrays = brute_force.random_arrays(seed, timed=seed % 4 > 1)
    policies = arrays.policies()
    return (
        arrays,
        brute_force.rates(arrays, policies).mean,
        brute_force.total_variance(arrays, policies),
    )


@pytest.mark.parametrize("first", [0, 250])
def test_the_optimum_equals_enumeration(first):
    for seed in range(first, first + 250):
        (arrays, mean, variance), risk = (
            drawn(seed),
            vp.TotalVariance([0.05, 0.2, 1, 5, 30][seed % 5]),
        )
        scores = mean - risk.penalty * variance
        if scores.max() == -np.inf:
            with pytest.raises(vp.ModelError, match="classes with different means"):
                exact.solve(arrays.model(), risk=risk)
            continue
        found = exact.solve(arrays.model(), risk=risk)
        own = scores[(arrays.policies() == found.policy).all(axis=1)].item()
        assert [found.score, own] == pytest.approx([scores.max()] * 2, abs=1e-8), seed


@pytest.mark.parametrize("exhaustive", [True, False])
def test_the_frontier_is_the_upper_envelope(exhaustive):
    for seed in range(12 if exhaustive else 3):
        arrays, mean, variance = drawn(seed)
        if np.isfinite(variance).any():
            found = exact.frontier(arrays.model(), vp.TotalVariance(0), exhaustive=exhaustive)
            for x in (*found.penalty_from[1:], *np.geomspace(1e-3, 1e3, 7)):
                assert found.at(x).score == pytest.approx((mean - x * variance).max())
            assert found.is_global == exhaustive


@pytest.mark.parametrize("penalty", [0.05, 0.2, 1])
def test_the_search_finds_the_optimum_of_small_models(penalty):
    for seed in range(5):
        model = vp.problems.load("garnet", states=6, actions=3, seed=seed)
        risk = vp.TotalVariance(penalty)
        best, found = (exact.solve(model, risk=risk, exhaustive=x) for x in (True, False))
        assert found.score == pytest.approx(best.score)


def test_a_large_model_is_searched_and_beats_the_simpler_policies():
    model, risk = vp.problems.load("garnet", states=30, actions=5), vp.TotalVariance(1)
    found = exact.solve(model, risk=risk)
    others = [exact.solve(model, penalty).policy for penalty in (0, 0.5, 1, 2)]
    assert found.score > exact.evaluate(model, np.eye(5)[others], risk=risk).score.max()
    assert not found.is_global
    assert "may not be the global optimum" in str(found)


@pytest.mark.parametrize("policy", [vp.policies.Softmax(), vp.policies.Controller(2)], ids=str)
def test_the_gradient_matches_finite_differences(policy):
    rng, risk = np.random.default_rng(0), vp.TotalVariance(0.3)
    model = vp.Model.from_arrays(
        rng.dirichlet(np.full(4, 0.5), (4, 3)),
        *rng.lognormal(size=(2, 4, 3, 4)),
        observations=rng.dirichlet(np.ones(2), 4),
    )
    shapes = policy.init(jax.random.key(0), vp.Spec(vp.Discrete(2), vp.Discrete(3)))
    params = jax.tree.map(lambda x: rng.normal(size=x.shape), shapes)
    ways = jax.tree.map(lambda x: rng.normal(size=(5, *x.shape)), shapes)
    ends = jax.tree.map(lambda x, d: x + 1e-5 * np.stack([d, -d]), params, ways)
    above, below = exact.evaluate_params(model, policy, ends, risk=risk).score
    slope = exact.gradient(model, policy, params, risk=risk)
    along = sum(
        jax.tree.leaves(jax.tree.map(lambda g, d: d.reshape(5, -1) @ g.ravel(), slope, ways))
    )
    np.testing.assert_allclose(along, (above - below) / 2e-5, atol=1e-7)
    with pytest.raises(vp.InputError, match="no trace_decay"):
        exact.gradient(model, policy, params, trace_decay=0.9, risk=risk)
