"""A sweep begins a new episode when one ends, and no learner takes that for a transition."""

import dataclasses

import gymnasium
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from value_learning import final, regret

import jaxrl_vp as vp
from jaxrl_vp import learners
from jaxrl_vp.model.sparse import reachable
from jaxrl_vp.simulation import score_learned

OFFERS = """state,action,next_state,probability,reward,start_probability
low,wait,low,0.5,-1,0.75
low,wait,high,0.3,-1,0.75
low,wait,lost,0.2,-4,0.75
low,sell,sold,1,5,0.75
high,wait,low,1,-1,0.25
high,sell,sold,0.9,10,0.25
high,sell,high,0.1,0,0.25
"""


@pytest.fixture(scope="module")
def offers(tmp_path_factory):
    path = tmp_path_factory.mktemp("models") / "offers.csv"
    path.write_text(OFFERS)
    return vp.read_model(path, terminal=["sold", "lost"])


@vp.pytree
class OptimisticQ:
    """Knows nothing of episodes, and does not even start its terminal states at 0."""

    objective = vp.Discounted(0.9)

    def init(self, key, spec):
        return vp.tables.zeros(spec) + 5

    def act(self, key, q, timestep):
        return q, vp.draws.among(key, timestep.allowed)

    def update(self, q, step):
        target = step.reward + 0.9 * vp.tables.best(q[step.next_observation], step.next_allowed)
        return vp.tables.move_toward(q, (step.observation, step.action), target, 0.01)

    def estimates(self, q, allowed):
        return {"q": q}


@pytest.mark.parametrize(
    "learner",
    [
        OptimisticQ(),
        learners.QLearning(0.9),
        learners.ModelBuildingQ(0.9),
        learners.CertaintyEquivalence(discount=0.9),
        learners.NeuralQ(0.9, (8,)),
        learners.NeuralModelBuildingQ(0.9, (8,)),
        learners.published.A1(0.9, fast=0.02, slow=0.01),
    ],
    ids=lambda learner: type(learner).__name__,
)
def test_a_discounted_learner_learns_the_values_of_an_episode(offers, learner):
    steps = 500_000 if isinstance(learner, OptimisticQ) else 50_000  # it has more to unlearn
    q = final(offers, learner, 16, steps)["q"].mean("seed")
    np.testing.assert_allclose(q, vp.exact.solve(offers, discount=0.9).q, atol=0.1)


@pytest.mark.parametrize(
    ("name", "error"), [("FrozenLake-v1", 0.02), ("CliffWalking-v1", 0.001), ("Taxi", 0.001)]
)
def test_q_learning_solves_gymnasiums_tasks(name, error):
    name = max(each for each in gymnasium.registry if each.startswith(name))
    model = vp.Model.from_gymnasium(gymnasium.make(name))
    met = reachable(model.start > 0, model.outcomes.state, model.outcomes.next_state)
    q = final(model, learners.QLearning(0.9), 8, 1_000_000)["q"].mean("seed").values
    np.testing.assert_allclose(q[met], vp.exact.solve(model, discount=0.9).q[met], atol=error)


def uniform_values(model, discount):
    outcomes = model.outcomes
    chance = outcomes.probability * model.uniform_policy[outcomes.state, outcomes.action]
    system = np.eye(model.n_states)
    np.subtract.at(system, (outcomes.state, outcomes.next_state), discount * chance)
    return np.linalg.solve(system, np.bincount(outcomes.state, chance * outcomes.reward))


def test_td_learns_the_values_of_an_episode_whatever_its_trace(offers):
    found = final(offers, learners.LinearTD(discount=0.9), 64, 50_000, grid={"trace_decay": [0, 1]})
    for values in found["values"].mean("seed"):
        np.testing.assert_allclose(values, uniform_values(offers, 0.9), atol=0.03)


@pytest.mark.parametrize("own_reward", [False, True])
def test_a_trace_does_not_reach_back_into_the_last_episode(offers, own_reward):
    features = np.array([[1.0, 0.0], [1.0, 1.0], [0.5, -1.0], [0.0, 0.5]])
    learner = learners.LinearTD(features, None, 0.9, 0.7, own_reward=own_reward)
    found = final(offers, learner, 64, 50_000)["weights"]
    exact = vp.exact.td_fixed_point(offers, features, None, 0.9, 0.7, own_reward=own_reward)
    assert (abs(found.mean("seed") - exact.weights) < 4 * found.std("seed") / 8).all()


def test_the_fixed_point_of_tabular_td_is_the_value_of_an_episode(offers):
    exact = vp.exact.td_fixed_point(offers, discount=0.9, trace_decay=0.5)
    np.testing.assert_allclose(exact.values, uniform_values(offers, 0.9), atol=1e-9)


def test_the_mean_ode_of_a1_restarts_too(offers):
    learner = learners.published.A1(0.9, fast=0.002, slow=0.001)
    path = vp.exact.q_path(offers, [10_000], learner.fast, learner.slow, discount=0.9)
    q = final(offers, learner, 64, 10_000)["q"].mean("seed")
    np.testing.assert_allclose(q, path.q[0], atol=0.05)


def test_a_long_run_learner_learns_the_restarted_model_and_says_so(offers, tmp_path):
    restarted = offers.with_restart()
    vp.sweep(offers, learners.RVIQ(), 16, 50_000, record=None).save(tmp_path / "run.nc")
    result = vp.load_result(tmp_path / "run.nc")
    assert result.final["mean"].mean() == pytest.approx(vp.exact.solve(restarted).mean, rel=0.02)
    assert regret(restarted, result.final["policy"]).max() < 1e-9
    assert "offers with restarts" in repr(result)
    assert "offers with restarts" in str(vp.compare(result))


def test_simulation_scores_the_model_as_it_is_given(offers):
    scores = vp.simulate(offers, offers.uniform_policy, 4096, 200)
    total, _, _, error = scores.intervals["total"]
    assert abs(total - offers.start @ uniform_values(offers, 1 - 1e-9)) < 4 * error
    result = vp.sweep(offers, learners.QLearning(), 2, 1000, record=None)
    assert score_learned(result).mean.tolist() == [0, 0]


def test_a_restart_draws_from_the_start_with_its_observation_and_allowed_actions():
    transitions = np.zeros((3, 2, 3))
    transitions[..., 2] = 1
    allowed = [[True, False], [False, True], [True, True]]
    seen = [[0.5, 0.5, 0, 0], [0, 0, 1, 0], [0, 0, 0, 1]]
    rewards, durations = [[1, 1], [1, 1], [0, 0]], np.full((3, 2), 2.0)
    model = vp.Model.from_arrays(transitions, rewards, durations, allowed, seen, [0.2, 0.8, 0])
    keys = jax.random.split(jax.random.key(0), 10_000)
    step = jax.vmap(vp.envs.as_environment(model).step, (0, None, None))
    _, timestep = step(keys, jnp.int32(2), jnp.int32(0))
    np.testing.assert_allclose(np.bincount(timestep.observation) / 1e4, [0.1, 0.1, 0.8], atol=0.015)
    assert (timestep.allowed == model.allowed_by_observation[timestep.observation]).all()
    assert timestep.restarted.all() and not timestep.reward.any()
    vp.check_learner(learners.QLearning(), model)


@vp.pytree
class TwoSteps:
    """Pays 1 and then 2. The step after that restarts, at a price."""

    price: float
    spec = vp.Spec(vp.Discrete(3), vp.Discrete(1))

    def reset(self, key):
        return 0, vp.Timestep(0)

    def step(self, key, place, action):
        after = (place + 1) % 3
        reward = jnp.where(after == 0, -self.price, after)
        return after, vp.Timestep(after, reward, restarted=after == 0)


def test_an_environment_of_ones_own_can_have_episodes():
    env, values = TwoSteps(price=6.0), [1 + 0.5 * (2 - 3), 2 - 3, -6]
    for learner in learners.QLearning(0.5), learners.NeuralQ(0.5, (8,)):
        np.testing.assert_allclose(final(env, learner, 1, 30_000)["q"][0, :, 0], values, atol=0.02)
    td = learners.LinearTD(discount=0.5, trace_decay=0.5)
    np.testing.assert_allclose(final(env, td, 1, 3000)["values"][0], values, atol=1e-3)
    assert final(env, learners.RVIQ(), 1, 3000)["mean"] == pytest.approx(-1, abs=1e-3)


def test_a_model_that_may_never_end_is_run_as_it_is(offers):
    trapped = dataclasses.replace(offers.with_reward(1.0, "lost", "wait"), name="trapped")
    assert vp.sweep(trapped, learners.RVIQ(), 1, 10, record=None).points[0].model is trapped
