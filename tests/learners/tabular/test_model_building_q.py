import jax
import jax.numpy as jnp
import numpy as np
import pytest
from value_learning import centred, changed, fed, final, first_state, regret

import jaxrl_vp as vp
from jaxrl_vp.learners import ModelBuildingQ


def test_discounted_q_values_are_within_half_a_percent():
    model, discounts = vp.problems.load("gosavi-1"), [0.8, 0.99]
    found = final(model, ModelBuildingQ(0.8), 64, 100_000, grid={"discount": discounts})
    for discount, q in zip(discounts, found["q"].mean("seed"), strict=True):
        np.testing.assert_allclose(q, vp.exact.solve(model, discount=discount).q, rtol=0.005)


def test_a_grid_reaches_inside_the_default_step_sizes():
    model, grid = vp.problems.load("gosavi-1"), {"fast.exponent": [0.6, 3.0]}
    q = final(model, ModelBuildingQ(0.8), 64, 5000, grid=grid)["q"].mean("seed").values
    usual, frozen = abs(q - vp.exact.solve(model, discount=0.8).q).max(axis=(1, 2))
    assert usual < 1 < 10 < frozen


def left_for_good():
    """The run starts in state 0, where action 0 is barred, and never comes back."""
    transitions = np.zeros((3, 2, 3))
    transitions[0, :, 1] = 1
    transitions[1:, :, 1:] = [[[0.7, 0.3], [0.9, 0.1]], [[0.4, 0.6], [0.2, 0.8]]]
    allowed = [[False, True], [True, True], [True, True]]
    return vp.Model.from_arrays(
        transitions, [[0, 50], [1, 4], [6, 2]], None, allowed, None, [1, 0, 0]
    )


@pytest.mark.parametrize("name", ["gosavi-smdp", "two-loops", "left for good"])
def test_average_reward_with_durations_periods_and_a_state_that_never_recurs(name):
    model = left_for_good() if name == "left for good" else vp.problems.load(name)
    found = final(model, ModelBuildingQ(), 16, 200_000)
    assert regret(model, found["policy"]).max() < 1e-9
    assert found["mean"].mean() == pytest.approx(vp.exact.solve(model).mean, rel=0.01)


@pytest.mark.parametrize("shift", [0, -1000])
def test_average_q_values_are_right_up_to_a_constant(shift):
    model = changed(vp.problems.load("gosavi-1"), reward=lambda r: r + shift)
    found = final(model, ModelBuildingQ(), 16, 100_000).mean("seed")
    np.testing.assert_allclose(centred(found["q"]), centred([[2.7, 10.98], [9.58, 6.9]]), atol=0.1)
    assert found["mean"] == pytest.approx(10.56 + shift, abs=0.02)


def test_steps_below_the_rounding_of_float32_still_count():
    learner, count, visits = ModelBuildingQ(0.0), 20_000, 10**9
    state = first_state(learner, vp.Model.from_arrays([[[1.0]]], [[1.0]]))
    settled = vp.tables.Compensated(jnp.ones((1, 1)), jnp.zeros((1, 1)))
    state = state._replace(
        model=state.model._replace(q=settled, reward=settled), visits=state.visits + visits
    )
    step = vp.Transition(0, np.ones(1, bool), 0, 2.0, 1.0, 0, np.ones(1, bool), visits)
    state = fed(learner, state, jax.tree.map(lambda x: np.stack([x] * count), step))
    assert state.model.reward.value[0, 0] - 1 == pytest.approx(count * 2 / visits, rel=0.01)
    assert state.model.q.value[0, 0] > 1


def test_average_q_values_do_not_overshoot_on_the_way():
    model = vp.problems.load("gosavi-1")
    q = vp.sweep(model, ModelBuildingQ(), 128, 1000).trace["q"]
    assert abs(q).max() < 2 * np.ptp(model.outcomes.reward)
