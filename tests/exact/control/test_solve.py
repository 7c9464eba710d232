import json
from dataclasses import replace

import brute_force
import numpy as np
import pytest

from jaxrl_vp import InputError, Model, ModelError, exact, problems


def check_against_enumeration(arrays, penalties, limit_of, tolerance, with_frontier=True):
    """Return whether the model was solved: an SMDP that is not weakly communicating is refused."""
    model, rates = arrays.model(), brute_force.rates(arrays, arrays.policies(), limit_of)
    assert exact.solve(model).mean == pytest.approx(rates.mean.max(), **tolerance)
    if model.has_durations and not brute_force.is_weakly_communicating(arrays):
        with pytest.raises(ModelError, match="not weakly communicating"):
            exact.solve(model, penalty=1)
        return False
    frontier = exact.frontier(model) if with_frontier else None
    for penalty in penalties:
        solution, scores = exact.solve(model, penalty=penalty), rates.score(penalty)
        own = scores[(arrays.policies() == solution.policy).all(axis=1)].item()
        assert [solution.score, own] == pytest.approx([scores.max()] * 2, **tolerance)
        if frontier:
            assert frontier.at(penalty).score == pytest.approx(scores.max(), **tolerance)
    if frontier:
        # A line that is on top at both ends of its interval is on top in between.
        assert (frontier.penalty_from < frontier.penalty_to).all()
        for penalty, mean, variance in zip(
            frontier.penalty_from, frontier.mean, frontier.variance, strict=True
        ):
            assert mean - penalty * variance == pytest.approx(
                rates.score(penalty).max(), **tolerance
            )
        assert frontier.variance[-1] == pytest.approx(rates.variance.min(), **tolerance)
    return True


@pytest.mark.parametrize("timed", [False, True], ids=["mdp", "smdp"])
@pytest.mark.parametrize("block", range(3))
def test_solve_and_frontier_equal_enumeration(block, timed):
    solved = 0
    for seed in range(100 * block, 100 * (block + 1)):
        arrays = brute_force.random_arrays(seed + 300 * timed, timed)
        penalty = 10 * np.random.default_rng(seed).random() ** 3
        solved += check_against_enumeration(
            arrays, [penalty], brute_force.limit_by_squaring, {"abs": 1e-9, "rel": 0}
        )
    assert solved >= (67 if timed else 100)


@pytest.mark.parametrize("coupling", [1e-12, 1e-30])
def test_rare_moves(coupling):
    for seed in range(24):
        arrays = brute_force.random_arrays(seed, max_states=4)
        arrays = brute_force.with_rare_moves(arrays, seed, coupling)
        check_against_enumeration(
            arrays, [0.3, 10], brute_force.limit_by_fractions, {"abs": 1e-9}, with_frontier=False
        )


def test_rewards_of_wildly_different_scales():
    for seed in range(40):
        arrays = brute_force.with_wild_rewards(brute_force.random_arrays(seed, max_states=3), seed)
        tolerance = {"abs": 1e-12, "rel": 1e-9}
        check_against_enumeration(
            arrays, [0.3, 10], brute_force.limit_by_fractions, tolerance, with_frontier=False
        )


def test_an_offset_of_a_million_moves_only_the_mean():
    for seed in range(30):
        arrays = brute_force.random_arrays(seed)
        best = brute_force.rates(arrays, arrays.policies()).score(10).max()
        moved = exact.solve(arrays._replace(rewards=arrays.rewards + 1e6).model(), penalty=10)
        assert moved.score - 1e6 == pytest.approx(best, abs=1e-7)
        assert brute_force.rates(arrays, moved.policy).score(10) == pytest.approx(best, abs=1e-7)


@pytest.mark.parametrize("timed", [False, True])
def test_q_solves_the_bellman_equation(timed):
    model = problems.load("gosavi-smdp" if timed else "inventory")
    solution, outcomes = exact.solve(model, penalty=0.15), model.outcomes
    duration = np.bincount(model.pair, outcomes.probability * outcomes.duration, model.allowed.size)
    own = duration.reshape(model.allowed.shape)[np.arange(model.n_states), solution.policy]
    rho = solution.mean / (solution.time_share / own).sum()
    target = outcomes.reward - 0.15 * (outcomes.reward - rho) ** 2
    target += np.nanmax(solution.q, 1)[outcomes.next_state] - solution.score * outcomes.duration
    expected = np.bincount(model.pair, outcomes.probability * target, model.allowed.size)
    np.testing.assert_allclose(solution.q[model.allowed], expected[model.allowed.flat], atol=1e-10)
    np.testing.assert_array_equal(np.isnan(solution.q), ~model.allowed)


def test_the_policy_is_greedy_even_with_several_classes():
    for seed in range(60):
        solution = exact.solve(brute_force.random_arrays(seed).model(), penalty=seed % 3)
        own = np.take_along_axis(solution.q, solution.policy[:, None], 1)[:, 0]
        np.testing.assert_allclose(own, np.nanmax(solution.q, 1), atol=1e-9)


@pytest.mark.parametrize("discount", [0, 0.8, 0.9999])
def test_discounted_values_are_the_best_of_all_policies(discount):
    for seed in range(30):
        arrays = brute_force.random_arrays(seed, timed=seed % 4 == 0)
        n = len(arrays.start)
        p, r = (x[np.arange(n), arrays.policies()] for x in arrays[:2])
        best = np.linalg.solve(np.eye(n) - discount * p, (p * r).sum(-1)[..., None]).max(0)[:, 0]
        solution = exact.solve(arrays.model(), discount=discount)
        q = (arrays.transitions * (arrays.rewards + discount * best)).sum(-1)
        close = {"rtol": 1e-10, "atol": 1e-10}
        np.testing.assert_allclose(solution.values, best, **close)
        np.testing.assert_allclose(solution.q, np.where(arrays.allowed, q, np.nan), **close)
        np.testing.assert_allclose(solution.start_value, arrays.start @ best, **close)


def test_a_discount_near_one_approaches_the_mean():
    discount = 1 - 2.0**-45
    solution = exact.solve(problems.load("gosavi-1"), discount=discount)
    assert solution.start_value * (1 - discount) == pytest.approx(10.56, abs=1e-9)


def test_a_cycle_of_two_states():
    solution = exact.solve(Model.from_arrays([[[0, 1]], [[1, 0]]], [[0], [1]]), penalty=1)
    assert (solution.mean, solution.variance, solution.total_variance) == (0.5, 0.25, 0)


def test_a_slim_chance_of_a_better_class_is_worth_retrying():
    # Resting in state 0 pays 0.5. Each try reaches the end, which pays 1, once in 1e36.
    p, r = np.zeros((5, 2, 5)), np.zeros((5, 2))
    p[:4, :, 0], p[4, :, 4], r[0, 0], r[4] = 1, 1, 0.5, 1
    p[0, 1] = 0, 1, 0, 0, 0
    p[[1, 2, 3], :, [2, 3, 4]] = 1e-12
    assert exact.solve(Model.from_arrays(p, r, start=np.eye(5)[0])).mean == pytest.approx(1)


def test_a_small_choice_inside_one_of_two_far_apart_wells():
    # The wells are 0, 1 and 2, 3. State 1 chooses between two rewards that are 1e-7 apart.
    p, r = np.zeros((4, 2, 4)), np.array([[0, 0], [0, 1e-7], [9, 9], [9, 9]])
    p[[0, 1, 2, 3], :, [1, 0, 3, 2]] = 1
    p[0, :, 2] = p[2, :, 0] = 1e-40
    # With variance in view the larger reward is better still; at the first centre, 0, it is not.
    solution = exact.local_solution(Model.from_arrays(p, r), penalty=1e8, centre=0)
    assert solution.policy[1] == 1
    assert exact.solve(Model.from_arrays(p, r)).mean == pytest.approx(4.5 + 1e-7 / 4, abs=1e-14)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"penalty": -1}, "penalty must be at least 0"),
        ({"penalty": np.nan}, "penalty must be finite"),
        ({"discount": 1.1}, "discount must be at least 0 and at most 1"),
        ({"discount": 0.5, "penalty": 1}, "not both"),
        ({"penalty": 1e300}, "overflows"),
    ],
)
def test_bad_objectives(options, message):
    with pytest.raises(InputError, match=message):
        exact.solve(problems.load("gosavi-2"), **options)


@pytest.mark.parametrize("call", [exact.solve, exact.frontier, exact.q_value_iteration])
def test_models_that_cannot_be_solved(call):
    with pytest.raises(ModelError, match=r"fully_observed\(\)"):
        call(problems.load("load-unload"))
    with pytest.raises(InputError, match="need a Model, not a str"):
        call("gosavi-2")


def test_an_episodic_model_gets_a_note():
    model = Model.from_arrays([[[0.5, 0.5]], [[0, 1]]], [[1], [0]], start=[1, 0])
    assert "with_restart()" in str(exact.solve(model))
    assert "with_restart()" in str(exact.frontier(model))
    assert exact.solve(model.with_restart()).note is None
    assert exact.solve(model, discount=0.5).note is None


def test_tables_have_labels_shares_and_costs():
    model = replace(problems.load("tijms"), costs=True)
    solution = exact.solve(model)
    table = solution.to_frame()
    assert list(table.action) == ["leave", "leave", "leave", "repair", "repair"]
    np.testing.assert_allclose(table.time_share * 219, [120, 60, 20, 5, 14])
    assert "mean cost 0.43379" in str(solution)
    discounted = exact.solve(model, discount=0.9)
    np.testing.assert_array_equal(discounted.to_frame().cost, -discounted.values)
    assert exact.frontier(model).to_frame().mean_cost[0] == pytest.approx(95 / 219)


@pytest.mark.parametrize("objective", [{"penalty": 0.1}, {"discount": 0.9}])
def test_the_dict_is_strict_json_with_the_names_of_the_attributes(objective):
    solution = exact.solve(problems.load("tijms"), **objective)
    values = json.loads(json.dumps(solution.to_dict(), allow_nan=False))
    assert values.pop("actions") == solution.actions
    assert (values.pop("costs"), values.pop("note")) == (solution.model.costs, None)
    if "penalty" in objective:
        assert values.pop("objective") == solution.objective.describe()
        assert values.pop("comparison") == solution.comparison.to_dict()
    for key, value in values.items():
        np.testing.assert_array_equal(np.array(value, float), getattr(solution, key))


def test_control_characters_in_labels_are_printed_as_text():
    model = Model.from_arrays([[[1]]], [[1]], state_labels=["\x1b[2J"], name="a\x07")
    assert str(exact.solve(model)).replace("\n", "").isprintable()
