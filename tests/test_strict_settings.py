"""Every built-in part traces with JAX's implicit promotions turned off."""

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest

import jaxrl_vp as vp
from jaxrl_vp import learners, policies, schedules
from jaxrl_vp.engine.planning import one_seed
from jaxrl_vp.learners.registry import LEARNERS

FEATURES = np.arange(6).reshape(3, 2)
BARRED = np.array([[1, 1], [0, 1], [1, 1]], bool)
MIXING, ENDING = np.full((3, 2, 3), 1 / 3), np.tile([0.0, 0, 1], (3, 2, 1))
REWARDS = [[1, 2], [3, 4], [0, 0]]
MODELS = {
    "plain": vp.Model.from_arrays(MIXING, REWARDS),
    "barred, timed and episodic": vp.Model.from_arrays(ENDING, REWARDS, np.full((3, 2), 2), BARRED),
}
FINITE = [
    *(kind() for kind in LEARNERS.values()),
    learners.ModelBuildingQ(0.9, fast=schedules.Logarithmic(), slow=0.1, stretch=2.0),
    learners.CertaintyEquivalence(discount=0.9),
    learners.QLearning(step_size=optax.constant_schedule(0.1)),
    learners.QLearning(exploration=policies.Boltzmann()),
    learners.NeuralQ(0.9, features=FEATURES),
    learners.LinearTD(FEATURES, np.full((3, 2), 0.5), own_reward=True),
    learners.OLPOMDP(policies.Softmax(FEATURES)),
    learners.OLPOMDP(policies.MLP(), optimizer=optax.sgd(0.1)),
    learners.OLPOMDP(policies.Window()),
    learners.OLPOMDP(policies.Controller()),
    learners.OLPOMDP(risk=vp.MeanCVaR()),
    learners.ActorCritic(
        policies.Controller(), risk=vp.MeanCVaR(), critic="linear", features=FEATURES
    ),
    learners.ActorCritic(policies.Window(2, policies.MLP()), critic="network"),
    learners.GPOMDP(policies.Custom(lambda params, seen: params[seen], np.zeros((3, 2)))),
]
CONTINUOUS = [None, policies.Gaussian((4,), learn_spread=True), policies.Window()]


def trace_strictly(problem, learner):
    def one_step(env, learner, key):
        carry = one_seed.begin(env, learner, key, key)
        carry = one_seed.advance(env, learner, key, key, jnp.int32(1), carry)
        return one_seed.estimates(env, learner, carry)

    parts, tree = jax.tree.flatten((vp.envs.as_environment(problem), learner))
    numbers = {k: part for k, part in enumerate(parts) if not callable(part)}

    def traced(numbers, key):
        return one_step(*tree.unflatten((dict(enumerate(parts)) | numbers).values()), key)

    key = jax.random.key(0)
    for is_wide in (False, True):
        with (
            jax.enable_x64(is_wide),
            jax.numpy_rank_promotion("raise"),
            jax.numpy_dtype_promotion("strict"),
        ):
            assert jax.eval_shape(traced, numbers, key)


@pytest.mark.parametrize("learner", FINITE, ids=lambda learner: type(learner).__name__)
@pytest.mark.parametrize("model", MODELS)
def test_a_learner_on_a_model(model, learner):
    if type(learner) in (learners.published.A2, learners.published.B1):  # for MDPs only
        model = "plain"
    trace_strictly(MODELS[model], learner)


@pytest.mark.parametrize("policy", CONTINUOUS, ids=lambda policy: type(policy).__name__)
@pytest.mark.parametrize("task", ["regulator", "puck"])
def test_a_policy_on_a_continuous_task(task, policy):
    trace_strictly(vp.problems.load(task), learners.OLPOMDP(policy))


@pytest.mark.parametrize(("task", "policy"), [("airline", None), ("puck", policies.Window())])
def test_the_actor_critic_on_a_simulator(task, policy):
    trace_strictly(vp.problems.load(task), learners.ActorCritic(policy))


@pytest.mark.filterwarnings("ignore")  # gymnax's own imports may warn
def test_a_gymnax_task():
    pytest.importorskip("gymnax")
    trace_strictly(vp.envs.from_gymnax("CartPole-v1", time_limit=True), learners.NeuralQ(0.9))
