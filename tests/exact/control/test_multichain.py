"""Large multichain models against other methods, and the bounds on every search."""

import multichain_families as families
import numpy as np
import pytest

from jaxrl_vp import InputError, ModelError, exact, problems


def check(case, best_gains, rng):
    model = case.model(rng)
    solution = exact.solve(model)
    means = solution.mean, exact.evaluate(model, solution.policy).mean
    assert means == pytest.approx([best_gains.mean()] * 2, abs=1e-9)
    return solution


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize("family", families.FAMILIES)
def test_a_share_of_the_benchmark(family, seed):
    rng = np.random.default_rng(seed)
    case, method = family(rng, 1000)
    solution = check(case, method(case), rng)
    own = solution.q[np.arange(len(solution.q)), solution.policy]
    np.testing.assert_allclose(own, solution.q.max(axis=1), atol=1e-8)


@pytest.mark.parametrize("is_acyclic", [False, True])
def test_thousands_of_coin_flips_with_no_reward_on_the_way(is_acyclic):
    rng, n = np.random.default_rng(0), 3000
    first = np.arange(1, n + 1)[:, None, None] * is_acyclic
    ahead = np.minimum(first + (rng.random((n, 2, 2)) * (n - first)).astype(int), n - 1)
    ahead[rng.random(ahead.shape) < 0.15] = n - 4
    case = families.Case(ahead, np.full(ahead.shape, 0.5), np.zeros((n, 2)))
    case = case.absorbing(np.arange(n - 4, n), np.arange(4))
    check(case, families.by_value_iteration(case), rng)


def test_a_huge_cost_is_worth_paying_once_for_a_better_class():
    rng, n = np.random.default_rng(5), 400
    case, _ = families.local_moves(rng, n)
    is_end = (case.ahead == np.arange(n)[:, None, None]).all(axis=(1, 2), keepdims=True)
    jumps = np.where(is_end, case.ahead[:, :1], rng.integers(0, n, (n, 1, 1)))
    added = jumps, case.chance[:, :1], np.full((n, 1), -1.0)
    case = families.Case(*(np.concatenate(pair, axis=1) for pair in zip(case, added, strict=True)))
    gains = families.by_linear_program(case)
    case.reward[:, -1] = -1e20
    check(case, gains, rng)


def test_q_values_that_floats_cannot_hold_are_withheld():
    # Both ends pay 0 and the way there pays 1, so the best bias avoids both for 9^400 steps.
    n = 800
    ahead = np.clip(np.arange(n)[:, None, None] + np.array([[-1, 1]] * 2), 0, n - 1)
    chance = np.broadcast_to([[0.9, 0.1], [0.1, 0.9]], ahead.shape)
    case = families.Case(ahead, chance, np.ones((n, 2))).absorbing([0, n - 1], [0, 0])
    solution = check(case, np.zeros(n), np.random.default_rng(0))
    assert np.isnan(solution.q).all()
    assert "Q-values are NaN" in solution.note


@pytest.mark.parametrize(
    ("bound", "value", "name", "call"),
    [
        ("control.policy_iteration.SPARE_STEPS", -2, "gosavi-2", exact.solve),
        ("searches.base.MOST_PROBES", 1, "inventory", lambda m: exact.solve(m, 10)),
        ("searches.variance.MOST_PROBES", 1, "inventory", lambda m: exact.local_solution(m, 10, 0)),
        ("searches.variance.MOST_ROUNDS", 0, "gosavi-smdp", lambda m: exact.solve(m, 1)),
        ("control.tradeoff.MOST_PROBES", 2, "inventory", exact.frontier),
        ("control.bellman.MOST_PROBES", 2, "inventory", lambda m: exact.bellman_solutions(m, 10)),
    ],
)
def test_a_search_that_meets_its_bound_raises(bound, value, name, call, monkeypatch):
    monkeypatch.setattr(f"jaxrl_vp.exact.{bound}", value)
    with pytest.raises(ModelError, match="has not settled"):
        call(problems.load(name))


def test_the_searches_along_the_ode_raise_at_their_bounds(monkeypatch):
    monkeypatch.setattr("jaxrl_vp.exact.limits.ode.MOST_SLOPES", 5)
    monkeypatch.setattr("jaxrl_vp.exact.limits.rest_points.MOST_STEPS", 2)
    model, params = problems.load("gosavi-2"), np.full((2, 2), 50.0)
    with pytest.raises(InputError, match="after 5 gradients"):
        exact.parameter_path(model, None, params, [100.0], weight_decay=1)
    with pytest.raises(ModelError, match="equilibrium has not settled"):
        exact.equilibria(model, None, params, weight_decay=1)
