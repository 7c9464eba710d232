import json

import brute_force
import numpy as np
import pytest

from jaxrl_vp import InputError, Model, ModelError, exact, problems


def test_enumeration_lists_the_allowed_policies_in_order():
    arrays = brute_force.random_arrays(7)
    found = exact.enumerate_policies(arrays.model(), penalty=0.5)
    scores = brute_force.rates(arrays, arrays.policies()).score(0.5)
    np.testing.assert_array_equal(found.policies, arrays.policies())
    np.testing.assert_allclose(found.to_frame().score, scores, atol=1e-10)
    assert brute_force.rates(arrays, found.best_policy).score(0.5) == pytest.approx(scores.max())


def test_enumeration_has_a_limit():
    with pytest.raises(ModelError, match=r"about 10\^602.1 deterministic policies"):
        exact.enumerate_policies(problems.load("garnet", states=1000, actions=4))


@pytest.mark.parametrize("timed", [False, True])
def test_the_solutions_of_equation_3_are_the_policies_on_top_at_their_own_mean(timed):
    several = 0
    for seed in range(0, 120, 2):
        arrays = brute_force.random_arrays(seed, timed)
        if not brute_force.is_weakly_communicating(arrays):
            continue
        policies = arrays.policies()
        limits = brute_force.limit_by_squaring(
            arrays.transitions[range(len(arrays.start)), policies]
        )
        rates = brute_force.rates(arrays, policies[np.ptp(limits, axis=1).max(axis=1) < 1e-9])
        misses = (rates.step_mean - rates.step_mean[:, None]) ** 2 / rates.step_duration
        scores = rates.score(2)
        on_top = scores[(scores - 2 * misses).max(axis=1) <= scores + 1e-10]
        expected = np.sort(on_top)[::-1]
        expected = expected[np.diff(expected, prepend=np.inf) < -1e-9]
        found = [solution.score for solution in exact.bellman_solutions(arrays.model(), 2)]
        assert found == pytest.approx(expected.tolist(), abs=1e-9)
        several += len(found) > 1
    assert several >= 10


def test_the_local_iteration_stops_at_the_solution_near_its_start():
    model = problems.load("inventory")
    for solution in exact.bellman_solutions(model, 10):
        found = exact.local_solution(model, 10, centre=solution.mean + 0.01)
        assert found.score == pytest.approx(solution.score)
    assert exact.local_solution(model, 10).score < exact.solve(model, 10).score - 1


@pytest.mark.parametrize("name", ["two-loops", "tijms", "river-swim"])
def test_q_value_iteration_agrees_with_solve(name):
    model = problems.load(name)
    iterated, solved = exact.q_value_iteration(model), exact.solve(model)
    assert abs(iterated.mean - solved.mean) <= iterated.error + 1e-14 < 1e-8
    assert np.ptp((iterated.q - solved.q)[model.allowed]) < 1e-6


def test_q_value_iteration_refuses_to_return_an_unconverged_answer():
    apart = Model.from_arrays([[[1, 0]], [[0, 1]]], [[0], [2]])
    with pytest.raises(ModelError, match="depends on the first state"):
        exact.q_value_iteration(apart, max_sweeps=100)


def test_the_frontier_as_a_table_and_as_solutions():
    frontier = exact.frontier(problems.load("gosavi-2"))
    assert list(frontier.to_frame().policy) == ["2, 1", "2, 2", "1, 2", "1, 1"]
    assert frontier.penalty_to[2] == pytest.approx((8.625 - 5.828571) / (31.284375 - 30.142041))
    assert [solution.policy.tolist() for solution in frontier] == frontier.policies.tolist()
    assert json.loads(json.dumps(frontier.to_dict(), allow_nan=False))["penalty_to"][-1] is None


def three_gambles(states):
    """Means 3, 2 and 1 with variances 9, 6.25 and 0: the second is best at no penalty."""
    p = np.zeros((states, 3, states))
    p[..., :2] = 0.5
    rewards = np.zeros_like(p)
    rewards[..., :2] = [[0, 6], [-0.5, 4.5], [1, 1]]
    return Model.from_arrays(p, rewards)


def test_least_risk_tries_every_policy_of_a_small_model():
    for seed in range(30):
        arrays = brute_force.random_arrays(seed, timed=seed % 4 == 0)
        rates = brute_force.rates(arrays, arrays.policies())
        found = exact.least_risk(arrays.model(), 0.4321, deterministic=True)
        least = rates.variance[rates.mean >= rates.mean.max() - 0.4321].min()
        assert (found.variance, found.variance_bound) == pytest.approx((least, least), abs=1e-9)
        assert found.is_exhaustive
        assert found.loss <= 0.4321


def test_least_risk_of_a_large_model_says_what_it_may_have_missed():
    small, large = (
        exact.least_risk(three_gambles(states), 0.75, deterministic=True) for states in (2, 30)
    )
    assert large.variance_bound <= small.variance < large.variance
    assert not large.is_exhaustive
    assert f"not below {large.variance_bound:.7g}" in large.note
    with pytest.raises(InputError, match="max_loss must be at least 0"):
        exact.least_risk(three_gambles(2), -1)


def test_a_printed_list_of_policies_says_in_which_order_the_states_come():
    model = problems.load("two-loops", length=2)
    printed = " ".join(str(exact.enumerate_policies(model)).split())  # notes are wrapped
    assert printed.endswith("each state, in the order 'start', 'early 1', 'late 1'")
