"""Expected totals at a discount of 1, and the notes on episodes that never end."""

import brute_force
import numpy as np
import pandas as pd
import pytest

import jaxrl_vp as vp
from jaxrl_vp import Model, ModelError, exact

COLUMNS = ["state", "action", "next_state", "probability", "cost"]
WALK = [("home", "walk", "road", 1, 2), ("road", "walk", "shop", 1, 2)]


def errand(*rows):
    frame = pd.DataFrame([*rows, *WALK], columns=COLUMNS)
    return Model.from_frame(frame, terminal=["shop"]).with_start("home")


def waiting(cost):
    return errand(("home", "wait", "home", 1, cost))


def test_the_total_of_an_errand():
    solution = exact.solve(waiting(1), discount=1)
    assert (solution.start_value, solution.actions["home"], solution.note) == (-4, "walk", None)
    assert "start cost 4" in str(solution)
    np.testing.assert_array_equal(solution.q[0], [-5, -4])
    np.testing.assert_array_equal(solution.time_share, [0.5, 0.5, 0])
    both = exact.evaluate(
        waiting(1), [[[0.5, 0.5], *[[0, 1]] * 2], [[1, 0], *[[0, 1]] * 2]], discount=1
    )
    np.testing.assert_array_equal(both.values, [[-5, -2, 0], [-np.inf, -2, 0]])
    np.testing.assert_array_equal(both.start_value, [-5, -np.inf])


@pytest.mark.parametrize(("name", "total"), [("CliffWalking-v1", -13), ("FrozenLake-v1", 14 / 17)])
def test_gymnasium_totals(name, total):
    model = Model.from_gymnasium(pytest.importorskip("gymnasium").make(name))
    solution = exact.solve(model, discount=1)
    evaluated = exact.evaluate(model, solution.policy, discount=1)
    assert [solution.start_value, evaluated.start_value] == pytest.approx([total] * 2, abs=1e-12)
    assert solution.note is None


def test_a_free_loop_is_kept_only_if_it_beats_finishing():
    idle = exact.solve(waiting(0), discount=1)
    assert (idle.start_value, idle.actions["home"]) == (0, "wait")
    assert "never finishes an episode" in idle.note
    tied = exact.solve(waiting(0).with_reward(2, "road", "walk"), discount=1)
    assert (tied.start_value, tied.actions["home"], tied.note) == (0, "walk", None)


def test_a_loop_whose_gains_and_losses_cancel_has_no_total():
    model = errand(("home", "up", "hill", 1, -1), ("hill", "down", "home", 1, 1))
    solution = exact.solve(model, discount=1)
    assert (solution.start_value, solution.actions["home"]) == (-4, "walk")
    with pytest.raises(ModelError, match="no expected total"):
        exact.evaluate(model, {"home": "up", "shop": "walk"}, discount=1)


def test_unbounded_totals_are_refused_only_if_the_start_meets_them():
    with pytest.raises(ModelError, match=r"from state 'home' is unbounded.*saving for ever"):
        exact.solve(waiting(-1e-9), discount=1)
    with pytest.raises(ModelError, match="unbounded"):
        exact.solve(vp.problems.load("gosavi-2"), discount=1)
    model = errand(
        ("home", "dash", "shop", 1 - 1e-20, 0),
        ("home", "dash", "ditch", 1e-20, 0),
        ("ditch", "walk", "ditch", 1, 1),
        ("bank", "walk", "bank", 1, -1),
    )
    solution = exact.solve(model, discount=1)
    values = dict(zip(model.labels.states, solution.values, strict=True))
    assert values == {"home": -4, "road": -2, "shop": 0, "ditch": -np.inf, "bank": np.inf}
    assert solution.to_dict()["start_value"] == -4
    with pytest.raises(ModelError, match="'ditch' is unbounded: no policy is sure to finish"):
        exact.solve(model.with_start("ditch"), discount=1)


def test_totals_are_the_limit_of_every_policys_discounted_values():
    finite = 0
    for seed in range(150):
        arrays, rng = brute_force.random_arrays(seed, max_states=4), np.random.default_rng(seed)
        p, n = arrays.transitions.copy(), len(arrays.start)
        rewards = rng.normal(-1, 1, p.shape[:2]) * (rng.random(p.shape[:2]) < 0.6)
        p[-1], rewards[-1] = np.eye(n)[-1], 0
        model, policies = arrays._replace(transitions=p, rewards=rewards).model(), arrays.policies()
        system = np.eye(n) - (1 - 1e-10) * p[np.arange(n), policies]
        values = np.linalg.solve(system, rewards[np.arange(n), policies, None])[..., 0]
        values = np.where(abs(values) > 1e5, np.copysign(np.inf, values), values)
        best, close = values.max(axis=0), {"rtol": 1e-4, "atol": 1e-4}
        if not np.isfinite(best[arrays.start > 0]).all():
            with pytest.raises(ModelError, match="unbounded"):
                exact.solve(model, discount=1)
            continue
        solution, finite = exact.solve(model, discount=1), finite + 1
        own = values[(policies == solution.policy).all(axis=1)][0]
        evaluated = exact.evaluate(model, solution.policy, discount=1).values
        np.testing.assert_allclose([solution.values, own, evaluated], [best] * 3, **close)
    assert 80 < finite < 145


def test_the_total_of_a_policy_that_cannot_see_the_state():
    p = [[[0.5, 0.5, 0]], [[0, 0.75, 0.25]], [[0, 0, 1]]]
    model = Model.from_arrays(p, [[1], [2], [0]], observations=np.full((3, 2), 0.5))
    np.testing.assert_allclose(exact.evaluate(model, [0, 0], discount=1).values, [10, 8, 0])


def test_a_restarted_optimum_that_never_finishes_says_so(tmp_path):
    assert "discount=1" in exact.solve(waiting(1)).note
    vp.write_model(waiting(1).with_restart(), tmp_path / "model.npz")
    for model in waiting(1).with_restart(), vp.read_model(tmp_path / "model.npz"):
        answers = exact.solve(model), exact.solve(model, 1), exact.frontier(model)
        for answer in *answers, exact.least_risk(model, 0), exact.enumerate_policies(model):
            assert "never finishes an episode: it stays for ever around state 'home'" in answer.note
    assert exact.solve(waiting(3).with_restart()).note is None


def test_a_restarted_optimum_that_finishes_only_until_it_finds_a_loop():
    model = errand(
        ("home", "roam", "shop", 0.9, 9),
        ("home", "roam", "park", 0.1, 9),
        ("park", "sit", "park", 1, 1),
    )
    assert "once it reaches state 'park'" in exact.solve(model.with_restart()).note
