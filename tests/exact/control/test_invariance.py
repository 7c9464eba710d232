"""Changes to a model that must not change its exact answers."""

import brute_force
import numpy as np
import pandas as pd
import pytest

from jaxrl_vp import Model, exact, problems
from jaxrl_vp.model.episodes import absorbing

COLUMNS = ["state", "action", "next_state", "probability", "reward"]
HUGE = [1e9, 1e16, 1e18, 1e30, 1e140]
CLOSE = {"rtol": 1e-9, "atol": 1e-9}


def from_rows(rows):
    return Model.from_frame(pd.DataFrame(rows, columns=COLUMNS))


def with_forbidden_action(arrays, cost, seed):
    """Add a last action that copies the moves of the first, so that it opens no new way."""
    rng = np.random.default_rng(seed)
    p, r, t, allowed = (np.concatenate([x, x[:, :1]], axis=1) for x in arrays[:4])
    r[:, -1] = -cost * (rng.uniform(1, 9, r[:, -1].shape) if seed % 3 else 1)
    allowed[:, -1] &= rng.random(len(allowed)) < 0.7
    return brute_force.Arrays(p, r, t, allowed, arrays.start)


@pytest.mark.parametrize("cost", HUGE)
def test_a_forbidden_action_hides_no_safe_policy(cost):
    rows = [
        ("a", "go", "a", 8 / 15, -7),
        ("a", "go", "b", 7 / 15, 11),
        ("a", "never", "a", 1, -cost),
    ]
    model = from_rows([*rows, ("b", "back", "a", 1, 4), ("b", "stay", "b", 1, -6)]).with_start("a")
    assert exact.solve(model, penalty=0.25).score == pytest.approx(-6)
    assert exact.frontier(model).at(0.25).score == pytest.approx(-6)


@pytest.mark.parametrize(("seed", "cost"), [(4, 1e15), (10, 1e15), (13, 1e15), (14, 1e40)])
def test_a_forbidden_action_hides_no_steadier_random_policy(seed, cost):
    arrays = brute_force.random_arrays(seed, timed=seed % 5 == 0, max_states=4)
    models = arrays.model(), with_forbidden_action(arrays, cost, seed).model()
    np.testing.assert_allclose(*(exact.least_risk(x, 0.4321).variance for x in models), atol=1e-7)


def check_forbidden_action(seed, cost):
    arrays = brute_force.random_arrays(seed, timed=seed % 5 == 0, max_states=4)
    if seed % 5 == 0 and not brute_force.is_weakly_communicating(arrays):
        return
    plain, model = arrays.model(), with_forbidden_action(arrays, cost, seed).model()
    rates, frontier = brute_force.rates(arrays, arrays.policies()), exact.frontier(model)
    for penalty in 0, 0.25, 5:
        found = exact.solve(model, penalty), frontier.at(penalty)
        best = rates.score(penalty).max()
        np.testing.assert_allclose([each.score for each in found], best, **CLOSE)
    least = rates.variance[rates.mean >= rates.mean.max() - 0.4321].min()
    np.testing.assert_allclose(
        exact.least_risk(model, 0.4321, deterministic=True).variance, least, **CLOSE
    )
    q = exact.solve(plain, discount=0.9).q
    np.testing.assert_allclose(exact.solve(model, discount=0.9).q[:, :-1], q, **CLOSE)
    iterated = exact.q_value_iteration(model, discount=0.9, tolerance=1e-12)
    np.testing.assert_allclose(iterated.q[:, :-1], q, **CLOSE)
    if not seed % 2:  # no ties, so the Q-values and the local optima are unique
        np.testing.assert_allclose(exact.solve(model).q[:, :-1], exact.solve(plain).q, **CLOSE)
        scores = [[each.score for each in exact.bellman_solutions(m, 2)] for m in (plain, model)]
        np.testing.assert_allclose(scores[1][: len(scores[0])], scores[0], **CLOSE)


@pytest.mark.parametrize("cost", HUGE)
def test_a_forbidden_action_changes_no_answer(cost):
    for seed in range(12 * HUGE.index(cost), 12 * HUGE.index(cost) + 12):
        check_forbidden_action(seed, cost)


@pytest.mark.parametrize("reach", [None, 2])
@pytest.mark.parametrize("states", [20, 600])
def test_states_of_huge_cost_that_are_avoided_change_no_answer(states, reach):
    plain = problems.load("garnet", states=states, actions=3, reach=reach)
    # A fourth action leads to an added state, which charges 1e30 on the way back.
    extra = absorbing(np.arange(states + 1), 1)
    is_added = extra.state == states
    ahead = np.where(is_added, 0, states)
    extra = extra._replace(
        action=extra.action + 3, next_state=ahead, observation=ahead, reward=-1e30 * is_added
    )
    names = (*plain.labels.states, "pit")
    labels = names, (*plain.labels.actions, "jump"), names
    model = Model(plain.outcomes.extended(extra), plain.first, labels)
    for options in {}, {"penalty": 0.5}, {"discount": 0.95}:
        expected, found = exact.solve(plain, **options), exact.solve(model, **options)
        np.testing.assert_allclose(found.q[:-1, :-1], expected.q, rtol=1e-8, atol=1e-8)
    values = exact.evaluate(model, found.policy, discount=0.95).values
    np.testing.assert_allclose(values[:-1], expected.values, **CLOSE)


@pytest.mark.parametrize("chance", [1e-9, 1e-15, 1e-18, 1e-60])
@pytest.mark.parametrize("order", [1, -1])
def test_a_rare_huge_loss_counts_in_any_row(chance, order):
    risky = [("up", "risky", "up", 1 - chance, 1.9), ("up", "risky", "down", chance, -1 / chance)]
    model = from_rows([*risky, ("up", "safe", "up", 1, 0.5), ("down", "safe", "up", 1, 0)][::order])
    means = exact.solve(model).mean, exact.evaluate(model, {"up": "risky"}).mean
    assert means == pytest.approx([0.9] * 2, abs=1e-8)
    assert exact.solve(model, discount=0.9).actions["up"] == "risky"


def test_huge_outcomes_that_cancel_leave_the_small_one():
    rows = [("a", "bet", "a", p, r) for p, r in [(0.25, 1e20), (0.5, 3), (0.25, -1e20)]]
    for shift in range(3):
        assert exact.solve(from_rows(rows[shift:] + rows[:shift])).mean == 1.5


def check_order_of_rows(seed):
    rng, arrays = np.random.default_rng(seed), brute_force.random_arrays(2 * seed, max_states=4)
    p, r = arrays.transitions * arrays.allowed[..., None], arrays.rewards
    rows = [(f"s{i}", f"a{a}", f"s{j}", p[i, a, j], r[i, a, j]) for i, a, j in np.argwhere(p)]
    rare = 10.0 ** -rng.integers(14, 40, 2)
    rows += [(*rows[rng.integers(len(rows))][:3], x, -rng.random() / x) for x in rare]

    def answers(model):
        states, actions = (np.argsort(names) for names in model.labels[:2])
        discounted, frontier = exact.solve(model, discount=0.9), exact.frontier(model)
        return [
            exact.evaluate(model, model.uniform_policy).mean,
            exact.solve(model).mean,
            exact.solve(model, penalty=0.3).score,
            frontier.at(0.3).score,
            exact.least_risk(model, 0.5).variance,
            *discounted.q[states][:, actions].ravel(),
        ]

    expected = answers(from_rows(rows))
    for order in np.arange(len(rows))[::-1], rng.permutation(len(rows)):
        np.testing.assert_allclose(answers(from_rows([rows[k] for k in order])), expected, **CLOSE)
    np.testing.assert_allclose(expected[2], expected[3], **CLOSE)


def test_the_order_of_rows_changes_no_answer():
    for seed in range(15):
        check_order_of_rows(seed)
