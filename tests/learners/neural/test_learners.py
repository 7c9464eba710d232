"""The neural learners against exact answers, and their sparse step against a dense one."""

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest

import jaxrl_vp as vp
from jaxrl_vp.learners import NeuralModelBuildingQ, NeuralQ
from jaxrl_vp.learners.neural.network import Fitter, Greedy
from jaxrl_vp.simulation import score_learned

GOSAVI, SMDP = vp.problems.load("gosavi-1"), vp.problems.load("gosavi-smdp")


@vp.pytree
class Sign:
    """Pays the number that it showed for action 1, and its negative for action 0."""

    spec = vp.Spec(vp.Box((1,)), vp.Discrete(2))

    def reset(self, key):
        shown = jax.random.uniform(key, (1,), minval=-1)
        return shown, vp.Timestep(shown)

    def step(self, key, shown, action):
        state, timestep = self.reset(key)
        return state, timestep._replace(reward=(2 * action - 1) * shown[0])


def test_a1_finds_the_q_values_and_the_policy_at_any_scale_of_rewards():
    outcomes = GOSAVI.outcomes._replace(reward=1000 * GOSAVI.outcomes.reward + 1e5)
    models = {"printed": GOSAVI, "scaled": vp.Model(outcomes, GOSAVI.first, GOSAVI.labels)}
    q = vp.sweep(models, NeuralModelBuildingQ(0.8, (8,)), 20, 30_000, record=None).final["q"].values
    solution = vp.exact.solve(GOSAVI, discount=0.8)
    for values in q[0], (q[1] - 1e5 / (1 - 0.8)) / 1000:
        assert (values.argmax(axis=-1) == solution.policy).all(axis=-1).mean() >= 0.95
        np.testing.assert_allclose(values.mean(axis=0), solution.q, rtol=0.02)


@pytest.mark.parametrize("kind", [NeuralModelBuildingQ, NeuralQ])
def test_average_reward_is_per_unit_of_time(kind):
    learner = kind(hidden=(8,), features=[[1.0, 0.5], [-1.0, 0.5]])
    final = vp.sweep(SMDP, learner, 8, 200_000, record=None).final
    solution = vp.exact.solve(SMDP)
    assert (final["policy"].values.argmax(axis=-1) == solution.policy).all()
    errors = final["mean"].values - solution.mean
    assert abs(errors.mean()) < 4 * errors.std(ddof=1) / np.sqrt(8) < 0.1


def test_a_continuous_observation_gives_a_policy_that_can_be_scored():
    learner = NeuralQ(0.5, (8,), optimizer=optax.sgd(0.02))
    result = vp.sweep(Sign(), learner, 4, 5000, record=None)
    assert score_learned(result, horizon=400).mean == pytest.approx([0.5] * 4, abs=0.01)


@pytest.mark.parametrize(
    ("optimizer", "size", "stride"),
    [
        (optax.sgd, vp.schedules.Adaptive(0.1, exponent=0.0), 3),
        (optax.sgd, 0.1, 1),
        (optax.sgd(0.1), NeuralQ.step_size, 1),
    ],
)
def test_a_one_hot_step_is_the_dense_step_and_longer_only_if_adaptive(optimizer, size, stride):
    spec, network = vp.Spec(vp.Discrete(9), vp.Discrete(2)), Greedy(hidden=(3, 2))
    fitter, seen = Fitter(network, optimizer, size), vp.Transition(4, None, 1, 0, 1, 0, None, 1)

    @jax.jit
    def both(key):
        fit = fitter.toward(fitter.start(key, spec), seen, 2.0)  # the output layer leaves 0
        slope = jax.grad(lambda x: (network.logits(x, jnp.eye(9)[4])[1] - 2) ** 2 / 2)(fit.params)
        slope["hidden0"]["weights"] *= stride
        dense = jax.tree.map(lambda x, g: x - 0.1 * g, fit.params, slope)
        return fitter.toward(fit, seen, 2.0).params, dense, slope["hidden0"]["weights"]

    sparse, dense, slope = both(jax.random.key(0))
    assert abs(slope).max() > 0.01
    jax.tree.map(lambda x, y: np.testing.assert_allclose(x, y, atol=1e-6), sparse, dense)


@pytest.mark.parametrize(
    ("problem", "learner", "message"),
    [
        (GOSAVI, NeuralQ(discount=1.0), "discount must be"),
        (GOSAVI, NeuralQ(hidden=8), "hidden must be a tuple"),
        (GOSAVI, NeuralQ(optimizer="adam"), "optimizer must be like"),
        (GOSAVI, NeuralQ(features=np.ones((3, 2))), "features must have"),
        (GOSAVI, NeuralModelBuildingQ(optimizer=optax.sgd(0.1), slow=0.2), "would ignore slow"),
        (vp.problems.load("puck"), NeuralQ(), "need discrete actions"),
    ],
)
def test_mistakes_are_named(problem, learner, message):
    with pytest.raises(vp.InputError, match=message):
        vp.sweep(problem, learner, 1, 1)
