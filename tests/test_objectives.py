"""Objectives as classes: their utilities, their checks, and a user's own in a sweep."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxrl_vp as vp
from jaxrl_vp.objectives import objective_from

REWARDS = np.array([3.0, -5.0, 7.0, 0.5, 12.0])
WEIGHTS = np.array([[0.2, 0.05, 0.3, 0.15, 0.3], [2.0, 0.0, 1.0, 0.0, 1.0]])
UTILITIES = [vp.MeanVariance(0.2), vp.MeanCVaR(0.1), vp.MeanCVaR(0.6, 0.5), vp.Downside(4, 0.3)]


@pytest.mark.parametrize("objective", UTILITIES, ids=str)
def test_a_utility_is_the_same_in_numpy_and_traced(objective):
    def parts(objective, rewards, weights):
        level = objective.best_level(rewards, weights)[:, None]
        return level, objective.utility(rewards, level), objective.level_error(rewards, level + 0.1)

    traced = jax.jit(parts)(objective, jnp.asarray(REWARDS), jnp.asarray(WEIGHTS))
    for one, other in zip(parts(objective, REWARDS, WEIGHTS), traced, strict=True):
        np.testing.assert_allclose(one, other, rtol=1e-5)


@pytest.mark.parametrize("objective", UTILITIES[:3], ids=str)
@pytest.mark.parametrize("weights", WEIGHTS)
def test_the_best_level_has_the_most_utility_and_errors_point_to_it(objective, weights):
    best, levels = objective.best_level(REWARDS, weights), np.linspace(-6, 13, 96)[:, None] + 0.01
    most = objective.utility(REWARDS, best) @ weights
    assert (objective.utility(REWARDS, levels) @ weights <= most + 1e-12).all()
    assert ((objective.level_error(REWARDS, levels) @ weights) * (best - levels[:, 0]) > 0).all()


def test_the_powers_of_a_shortfall():
    by_power = [vp.Downside(3, 1, power).utility(np.array([1.0, 3, 4])) for power in (0, 1, 2)]
    assert np.array(by_power).tolist() == [[0, 3, 4], [-1, 3, 4], [-3, 3, 4]]


@pytest.mark.parametrize(
    ("objective", "cause"),
    [
        (vp.MeanCVaR(tail=0), "tail"),
        (vp.MeanCVaR(tail=10), "tail"),
        (vp.MeanCVaR(weight=1.5), "weight"),
        (vp.Downside(np.nan, 1), "target"),
        (vp.Downside(0, -1), "penalty"),
        (vp.Downside(0, 1, -2), "power"),
    ],
)
def test_a_bad_setting_is_named(objective, cause):
    with pytest.raises(vp.InputError, match=cause):
        objective.check()


def test_settings_may_be_numpy_numbers():
    half = np.float64(0.5)
    assert vp.MeanCVaR(half, half).describe() == "CVaR of the worst 50%, weight 0.5"
    assert vp.Downside(half, half, half).describe().endswith("below 0.5 to the power 0.5")


def test_arguments_name_one_objective():
    assert objective_from(0.1) == vp.MeanVariance(0.1)
    assert objective_from(discount=0.9) == vp.Discounted(0.9)
    with pytest.raises(vp.InputError, match="a penalty or a risk, not both"):
        objective_from(0.1, risk=vp.MeanCVaR())
    with pytest.raises(vp.InputError, match="must be an objective"):
        objective_from(risk="cvar")


@vp.pytree
class Caution(vp.Objective):
    amount: float = 1.0
    style: str = vp.static(default="mild")


@vp.pytree
class Idler:
    objective: vp.Objective

    def init(self, key, spec):
        return jnp.zeros(())

    def act(self, key, state, timestep):
        return state, 0

    def update(self, state, transition):
        return state + self.objective.amount

    def estimates(self, state, allowed):
        return {"total": state}


def test_an_objective_with_no_solver_sweeps_saves_and_loads(tmp_path):
    model, grid = vp.problems.load("gosavi-2"), {"objective.amount": [1, 2]}
    result = vp.sweep(model, Idler(Caution()), grid=grid, seeds=2, steps=10)
    assert result.final["total"].values.tolist() == [[10, 10], [20, 20]]
    result.save(tmp_path / "first.nc")
    vp.load_result(tmp_path / "first.nc").save(tmp_path / "second.nc")
    loaded = {point.objective for point in vp.load_result(tmp_path / "second.nc").points}
    assert {each.describe() for each in loaded} == {
        f"Caution(amount={amount}, style=mild)" for amount in (1.0, 2.0)
    }
    assert {each.discount for each in loaded} == {None}
