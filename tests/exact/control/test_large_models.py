"""The sparse solvers, held against dense arithmetic, closed forms and the optimality equation."""

import numpy as np
import pytest
from scipy import optimize

from jaxrl_vp import Model, ModelError, exact, problems
from jaxrl_vp.exact.chains.elimination import Elimination, Moves
from jaxrl_vp.exact.chains.long_run import Chain
from jaxrl_vp.exact.chains.precise import precise_bias
from jaxrl_vp.exact.searches.base import Weights
from jaxrl_vp.exact.searches.variance import VarianceSearch


def best_mean_bounds(model, q):
    """For any values, the least and most that one Bellman step adds bound the optimal mean."""
    outcomes, values = model.outcomes, np.nanmax(q, axis=1)
    added = outcomes.reward + values[outcomes.next_state] - values[outcomes.state]
    best = np.bincount(model.pair, outcomes.probability * added).reshape(q.shape).max(axis=1)
    return best.min(), best.max()


@pytest.mark.parametrize(
    "shape",
    [{"successors": 5}, {"successors": 1}, {"reach": 1}, {"reach": 3}, {"reach": 20, "actions": 2}],
    ids=str,
)
def test_average_reward_is_certified_by_its_q_values(shape):
    model = problems.load("garnet", states=2000, **shape)
    solution = exact.solve(model)
    assert best_mean_bounds(model, solution.q) == pytest.approx([solution.mean] * 2, abs=1e-8)


def test_a_slow_front_takes_few_evaluations():
    search = VarianceSearch(problems.load("garnet", states=5000, actions=2, reach=1, seed=3))
    search.best(Weights(0.0))
    assert search.optimiser.whole.evaluations < 40


@pytest.mark.parametrize("seed", range(12))
def test_models_with_many_classes_equal_the_linear_program(seed):
    rng, n = np.random.default_rng(seed), 40 + 15 * seed
    ahead = np.clip(np.arange(n)[:, None, None] + rng.integers(-2, 4, (n, 2, 2)), 0, n - 1)
    p = np.einsum("sak,sakj->saj", rng.dirichlet([5, 5], (n, 2)), np.eye(n)[ahead])
    traps = rng.choice(n, seed % 4, replace=False)
    p[traps] = np.eye(n)[traps, None]
    reward = rng.random((n, 2))
    # The least gains g with g >= P g and g + h >= r + P h.
    own = np.repeat(np.eye(n), 2, axis=0)
    drift = p.reshape(-1, n) - own
    program = optimize.linprog(
        np.repeat([1 / n, 0], n),
        A_ub=np.block([[drift, 0 * own], [-own, drift]]),
        b_ub=np.append(np.zeros(2 * n), -reward),
        bounds=(None, None),
    )
    assert exact.solve(Model.from_arrays(p, reward)).mean == pytest.approx(program.fun, abs=1e-6)


@pytest.mark.parametrize("reach", [None, 2])
def test_discounted_values_equal_q_value_iteration(reach):
    model = problems.load("garnet", states=1000, reach=reach)
    solution = exact.solve(model, discount=0.95)
    np.testing.assert_allclose(solution.q, exact.q_value_iteration(model, discount=0.95).q, 1e-9)
    evaluated = exact.evaluate(model, solution.policy, discount=0.95)
    np.testing.assert_allclose(evaluated.values, solution.values, 1e-12)


def test_branch_and_bound_takes_few_evaluations_and_beats_every_local_solution():
    model = problems.load("garnet", states=1000, actions=10, successors=5)
    search = VarianceSearch(model)
    score = search.best(Weights(0.5)).score(Weights(0.5))
    assert search.optimiser.whole.evaluations < 80
    for centre in (1, 5, 9):
        assert exact.local_solution(model, 0.5, centre).score <= score + 1e-12


def walk(up):
    """A birth-and-death chain that pays its position."""
    n = len(up)
    p = np.zeros((n, 1, n))
    p[np.arange(n), 0, np.minimum(np.arange(n) + 1, n - 1)] += up
    p[np.arange(n), 0, np.maximum(np.arange(n) - 1, 0)] += 1 - up
    return Model.from_arrays(p, np.arange(n)[:, None])


@pytest.mark.parametrize(
    "up",
    [
        np.full(900, 0.9),
        np.repeat([0.3, 0.7], 200),
        np.random.default_rng(0).uniform(0.1, 0.9, 900),
    ],
    ids=["strong drift", "two wells", "many wells"],
)
def test_walks_match_detailed_balance(up):
    logs = np.append(0, np.cumsum(np.log(up[:-1] / (1 - up[1:]))))
    share = np.exp(logs - logs.max())
    found = exact.solve(walk(up))
    np.testing.assert_allclose(found.time_share, share / share.sum(), rtol=1e-9, atol=1e-14)


def test_wells_beyond_the_range_of_floats_are_refused():
    with pytest.raises(ModelError, match="nearly reducible"):
        exact.evaluate(walk(np.repeat([0.01, 0.99], 200)), np.zeros(400))


def test_two_random_blocks_joined_by_rare_moves():
    rng, n = np.random.default_rng(0), 400
    p = np.zeros((2 * n, 1, 2 * n))
    for first in (0, n):  # sums of permutations, so that each block is uniform by itself
        for _ in range(4):
            p[first + np.arange(n), 0, first + rng.permutation(n)] += 0.25
    p[0, 0, n], p[n, 0, 0] = 1e-14, 3e-14
    model = Model.from_arrays(p, np.repeat([[0], [1]], n, axis=0))
    assert exact.solve(model).mean == pytest.approx(0.25, abs=1e-12)


def test_gamblers_ruin_ends_in_either_class():
    n = 500
    p = (np.eye(n, k=1) + np.eye(n, k=-1)) / 2
    p[[0, -1]] = np.eye(n)[[0, -1]]
    model = Model.from_arrays(p[:, None], np.eye(n)[:, -1:], start=np.eye(n)[100])
    solution, chance = exact.solve(model, penalty=1), 100 / (n - 1)
    assert [solution.mean, solution.variance] == pytest.approx([chance, chance * (1 - chance)])


@pytest.mark.parametrize("transposed", [False, True])
def test_sparse_elimination_equals_a_dense_solve(transposed):
    rng, n = np.random.default_rng(0), 600
    moves = rng.random((n, n)) * (rng.random((n, n)) < 0.005) * (1 - np.eye(n))
    exits, b = rng.random(n), rng.normal(size=n)
    system = np.diag(moves.sum(axis=1) + exits) - moves
    found = Elimination(Moves(n, *moves.nonzero(), moves[moves > 0]), exits).solve(b, transposed)
    np.testing.assert_allclose(found, np.linalg.solve(system.T if transposed else system, b), 1e-9)


def test_the_bias_in_decimals_equals_the_one_in_floats_where_floats_are_enough():
    rng, n = np.random.default_rng(0), 24
    p = rng.random((n, n)) * (rng.random((n, n)) < 0.2) + np.eye(n)
    p[:8, 8:] = p[8:16, :8] = p[8:16, 16:] = 0  # at least two classes, and transient states
    p /= p.sum(axis=1, keepdims=True)
    chain, (reward, duration) = Chain(Moves(n, *p.nonzero(), p[p > 0])), rng.lognormal(size=(2, n))
    gain, terms = precise_bias(chain.moves, chain.passage.anchors, reward, duration, 1e3)
    assert chain.n_classes > 1
    np.testing.assert_allclose(gain, chain.gain(reward, duration), 1e-12)
    np.testing.assert_allclose(sum(terms), chain.bias(reward, duration).values, atol=1e-10)
