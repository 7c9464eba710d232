"""The puck, and gymnax's environments as continuing tasks."""

import warnings

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxrl_vp as vp
from jaxrl_vp.envs.puck import PuckState
from jaxrl_vp.simulation import score_learned


@pytest.fixture(scope="module")
def gymnax():
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # its own imports may warn
        return pytest.importorskip("gymnax")


def learned_means(env, policy, steps):
    result = vp.sweep(env, vp.learners.OLPOMDP(policy), 8, steps, record=None)
    return score_learned(result, horizon=400).mean


def test_the_puck_slows_saturates_and_bounces():
    puck = vp.problems.load("puck", jump_probability=0)
    table = PuckState(jnp.array([0.0, 0.24]), jnp.array([0.05, 0.1]), jnp.array([-0.0375, 0.13]))
    table, timestep = jax.jit(puck.step)(jax.random.key(0), table, jnp.array([7.0, 0.0]))
    np.testing.assert_allclose(table.position, [0.0525, 0.25], rtol=1e-6)
    np.testing.assert_allclose(table.velocity, [0.0525, -0.04], rtol=1e-6)
    assert timestep.reward == pytest.approx(-0.15)


def test_a_network_steers_the_puck_far_better_than_standing_still():
    square = (2 + np.sqrt(2) + 5 * np.arcsinh(1)) / 15  # between random points of the unit square
    puck = vp.problems.load("puck")
    estimate, _, _, error = vp.simulate(puck, lambda seen: jnp.zeros(2), 1024, 500).intervals[
        "mean"
    ]
    assert abs(estimate + square / 2) < 4 * error
    network = vp.policies.Gaussian(hidden=(32,))
    assert learned_means(puck, network, 30_000).min() > estimate / 2


def test_an_ending_costs_a_step_and_there_is_no_time_limit(gymnax):
    env, params = gymnax.make("CartPole-v1")
    brief = params.replace(max_steps_in_episode=3)

    def balance(seen):
        return seen @ jnp.array([0.1, 0.3, 5.0, 1.0]) > 0

    assert vp.simulate(vp.envs.from_gymnax(env, brief), balance, 4, 1000).mean == 1
    falls_at_once = brief.replace(theta_threshold_radians=0.0)
    # Gymnax pays nothing for a step that starts from a fallen pole, so only restarts count.
    priced = vp.envs.from_gymnax(env, falls_at_once, restart_reward=-6)
    assert vp.simulate(priced, balance, 4, 1000).mean == pytest.approx(-3)


def test_a_network_balances_the_pole_for_longer(gymnax):
    cartpole = vp.envs.from_gymnax("CartPole-v1")
    vp.check_environment(cartpole, dtype="float64")
    means = learned_means(cartpole, vp.policies.MLP(), 50_000)
    lengths = means / (1 - means)
    assert lengths.min() > 2 * 22  # random pushes keep it up for about 22 steps


def test_mistakes_are_named(gymnax):
    with pytest.raises(vp.InputError, match="Did you mean 'CartPole-v1'"):
        vp.envs.from_gymnax("Cartpole-v1")
    with pytest.raises(vp.InputError, match="not a tuple"):
        vp.envs.from_gymnax(gymnax.make("CartPole-v1"))


def test_a_task_that_ends_only_at_its_time_limit_restarts(gymnax):
    chain = vp.envs.from_gymnax("DiscountingChain-bsuite")
    for action, prize in (0, 1.1), (4, 1.0):
        scores = vp.simulate(chain, lambda seen, action=action: jnp.int32(action), 2, 1010)
        assert scores.mean == pytest.approx(prize / 101)


def test_the_pendulum_is_one_stream_unless_a_time_limit_is_asked_for(gymnax):
    def mean(**options):
        env = vp.envs.from_gymnax("Pendulum-v1", restart_reward=201e3, **options)
        return vp.simulate(env, lambda seen: jnp.zeros(1), 2, 402).mean

    assert -17 < mean() < 0
    assert 1000 - 17 < mean(time_limit=True) < 1000


def test_a_discounted_learner_learns_the_return_of_a_gymnax_episode(gymnax):
    lake = vp.Model.from_gymnasium(pytest.importorskip("gymnasium").make("FrozenLake-v1"))
    result = vp.sweep(
        vp.envs.from_gymnax("FrozenLake-misc"), vp.learners.QLearning(0.9), 16, 10**6, record=None
    )
    exact = vp.exact.solve(lake, discount=0.9).q[:16]
    np.testing.assert_allclose(result.final["q"].mean("seed"), exact, atol=0.02)
