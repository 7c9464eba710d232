"""OLPOMDP, GPOMDP and linear TD, against transcriptions and exact answers."""

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from scipy.special import softmax

import jaxrl_vp as vp
from jaxrl_vp import exact
from jaxrl_vp.learners import GPOMDP, OLPOMDP, LinearTD, published
from jaxrl_vp.policies import Controller, Gaussian, Softmax, Window

THREE_STATE, TWO_STATE = vp.problems.load("three-state"), vp.problems.load("two-state")
FEATURES = vp.problems.features("three-state")
WEIGHTS = np.array([[1.0, -1.0], [1.0, -1.0]])
SPEC = vp.Spec(vp.Discrete(3), vp.Discrete(2))


def random_transitions(count):
    rng, allowed = np.random.default_rng(0), np.ones((count, 2), bool)
    seen, actions = rng.integers(3, size=count + 1), rng.integers(2, size=count)
    rewards, steps = rng.normal(seen[:-1] * actions, 1), np.arange(1, count + 1)
    return vp.Transition(
        seen[:-1], allowed, actions, rewards, np.ones(count), seen[1:], allowed, steps
    )


def params_after(learner, transitions):
    state = learner.init(jax.random.key(0), SPEC)
    state, _ = jax.lax.scan(lambda s, t: (learner.update(s, t), None), state, transitions)
    params = learner.estimates(state, np.ones((3, 2), bool))["params"]
    return np.asarray(getattr(params, "value", params))


def standard_errors(seeds, expected):
    """The largest distance of a mean over seeds from what it should be."""
    seeds = np.asarray(seeds, float)
    return abs((seeds.mean(axis=0) - expected) / seeds.std(axis=0)).max() * np.sqrt(len(seeds))


def test_published_olpomdp_takes_the_printed_steps():
    transitions, theta, z = random_transitions(300), WEIGHTS, 0
    steps = zip(transitions.step, transitions.observation, transitions.action, strict=True)
    for t, y, u in steps:
        z = 0.7 * z + np.outer(FEATURES[y], np.eye(2)[u] - softmax(FEATURES[y] @ theta))
        theta = theta + 1 / (t + 9) * (transitions.reward[t - 1] * z - 0.2 * theta)
    gamma = vp.schedules.Polynomial(0.1, offset=9)
    with jax.enable_x64():
        found = params_after(
            published.OLPOMDP(Softmax(FEATURES), WEIGHTS, 0.7, 0.2, gamma), transitions
        )
    np.testing.assert_allclose(found, theta, rtol=1e-7)


def test_optax_takes_the_same_step_uphill():
    transitions = random_transitions(300)
    plain = params_after(OLPOMDP(step_size=0.02, weight_decay=0.1), transitions)
    by_optax = params_after(OLPOMDP(optimizer=optax.sgd(0.02), weight_decay=0.1), transitions)
    np.testing.assert_allclose(by_optax, plain, atol=1e-6)
    result = vp.sweep(TWO_STATE, OLPOMDP(optimizer=optax.adam(0.003)), 16, 20_000, record=None)
    assert np.median(exact.evaluate(TWO_STATE, result.final.policy.values).mean) > 0.65
    with pytest.raises(vp.InputError, match="not both"):
        OLPOMDP(step_size=0.1, optimizer=optax.sgd(0.1)).check()


def test_the_scale_and_the_offset_of_rewards_do_not_matter():
    transitions = random_transitions(300)
    rescaled = transitions._replace(reward=1000 * transitions.reward + 5000)
    expected = params_after(OLPOMDP(penalty=0.5), transitions)
    assert abs(expected).max() > 0.05
    np.testing.assert_allclose(params_after(OLPOMDP(penalty=0.0005), rescaled), expected, atol=1e-5)


def test_a_long_trace_is_not_cancelled_by_the_running_mean():
    learner = OLPOMDP(trace_decay=0.999, step_size=lambda k: 1e-8 * (k > 50_000))
    params = vp.sweep(TWO_STATE, learner, 256, 250_000, record=None).final.params.values
    slope = exact.gradient(TWO_STATE, None, None) / 0.5
    assert (
        standard_errors(params, 1e-8 * 200_000 * slope) < 4 < standard_errors(params, 1e-3 * slope)
    )


def test_steps_below_the_rounding_of_float32_still_add_up():
    learner = OLPOMDP(params=np.full((2, 2), 8.0), trace_decay=0.0, step_size=5e-8)
    params = vp.sweep(TWO_STATE, learner, 64, 100_000, record=None).final.params.values
    slope = exact.gradient(TWO_STATE, None, None) / 0.5  # rewards have a spread of 0.5
    assert standard_errors(params - 8, 5e-8 * 100_000 * slope) < 4


@pytest.mark.parametrize(
    ("name", "penalty", "least"),
    [("two-state", 0, 0.66), ("three-state", 0, 0.79), ("gosavi-2", 0.15, 3.85)],
)
def test_olpomdp_learns_with_its_defaults(name, penalty, least):
    model = vp.problems.load(name)
    final = vp.sweep(model, OLPOMDP(penalty=penalty), 64, 100_000, record=None).final
    assert np.quantile(exact.evaluate(model, final.policy.values, penalty).score, 0.1) > least


def test_olpomdp_earns_by_the_unit_of_time_and_keeps_to_allowed_actions():
    model = vp.Model.from_arrays(
        np.full((2, 3, 2), 0.5), [[1, 2, 9]] * 2, [[1, 4, 1]] * 2, allowed=[[True, True, False]] * 2
    )
    result = vp.sweep(model, OLPOMDP(), 64, 20_000, record=[0])
    np.testing.assert_allclose(result.trace.policy[0, 0], [[0.5, 0.5, 0]] * 2)
    assert result.final.policy.values[..., 0].min() > 0.9


def test_a_rare_jackpot_is_not_scaled_away():
    # Action 1 is worth 3 on average, from one step in 10,000. Action 0 pays 1 for sure.
    transitions = np.tile([[1, 0], [0.9999, 0.0001]], (2, 1, 1))
    rewards = np.tile([[1, 1], [0, 30_000]], (2, 1, 1))
    model = vp.Model.from_arrays(transitions, rewards, observations=np.ones((2, 1)))
    learner = OLPOMDP(trace_decay=0.0, step_size=lambda k: 1e-4 * (k > 500_000))
    params = vp.sweep(model, learner, 64, 1_000_000, record=None).final.params
    assert params[:, 0, 1].quantile(0.1) > 0


def test_a_controller_learns_what_no_memoryless_policy_can():
    model, policy = vp.problems.load("load-unload"), Controller(2)
    final = vp.sweep(model, OLPOMDP(policy), 64, 150_000, record=None).final
    params = {name: final[f"params.{name}"].values for name in ("memory", "action")}
    assert "policy" not in final
    assert np.median(exact.evaluate_params(model, policy, params).mean) > 0.2


@vp.pytree
class Echo:
    """Pays for a control near twice the observation, or for naming the observation's sign."""

    spec: vp.Spec = vp.static()
    unit: float = 1.0  # what an observation is multiplied by before it is shown

    def reset(self, key):
        seen = jax.random.normal(key)[None]
        return seen, vp.Timestep(self.unit * seen)

    def step(self, key, seen, action):
        reward = -jnp.sum((action - 2 * seen) ** 2) if action.ndim else action * jnp.sign(seen[0])
        seen, timestep = self.reset(key)
        return seen, timestep._replace(reward=reward)


def test_the_default_policy_suits_continuous_spaces():
    line, learner = vp.Box((1,)), OLPOMDP(trace_decay=0.0)
    gains = vp.sweep(Echo(vp.Spec(line, line)), learner, 64, 5000, record=None).final.params
    assert gains.median() == pytest.approx(2, abs=0.1)
    final = vp.sweep(Echo(vp.Spec(line, vp.Discrete(2))), learner, 4, 2000, record=None).final
    network = {
        layer: {part: final[f"params.{layer}.{part}"].values[0] for part in ("weights", "bias")}
        for layer in ("hidden0", "output")
    }
    assert [vp.policies.MLP().logits(network, np.array([x])).argmax() for x in (-1.0, 1.0)] == [
        0,
        1,
    ]


def test_large_observations_do_not_enlarge_the_step():
    line, units = vp.Box((1,)), [10, 1000]
    grid = {"env.unit": units, "step_size.scale": [0, 0.01]}
    final = vp.sweep(Echo(vp.Spec(line, line)), OLPOMDP(), 16, 20_000, grid=grid, record=None).final
    small, large = (unit * gains for unit, gains in zip(units, final.params.values, strict=True))
    np.testing.assert_allclose(small, large, rtol=1e-3)
    still, moving = large
    np.testing.assert_array_equal(still, 0)
    np.testing.assert_allclose(moving, 2, atol=0.5)


@pytest.mark.parametrize(
    ("policy", "is_plain"),
    [
        (Softmax(), True),
        (Window(2), True),
        (Softmax(1e-2 * FEATURES), True),
        (Softmax(1e2 * FEATURES), False),
        (Window(2, Softmax(1e2 * np.eye(9))), False),
    ],
)
def test_only_a_long_trace_outside_a_table_shrinks_the_step(policy, is_plain):
    transitions = random_transitions(50)
    own, plain = (
        np.linalg.norm(params_after(OLPOMDP(policy, **step), transitions))
        for step in (
            {"step_size": vp.schedules.Adaptive(1e-6, exponent=0.0)},
            {"optimizer": optax.sgd(1e-6)},
        )
    )
    assert own / plain == pytest.approx(1 if is_plain else 0, abs=1e-3)


def test_gpomdp_finds_the_gradient_of_a_gaussians_gain_and_spread():
    line, learner = vp.Box((1,)), GPOMDP(Gaussian(learn_spread=True), trace_decay=0.0)
    final = vp.sweep(Echo(vp.Spec(line, line)), learner, 64, 5000, record=None).final
    # The mean reward is -(gain - 2)^2 - spread^2, here at gain 0 and spread 0.5.
    assert standard_errors(final["gradient.mean"], 4) < 4
    assert standard_errors(final["gradient.log_spread"], -0.5) < 4


def test_gpomdp_estimates_the_beta_gradient_and_not_the_true_one():
    policy, decays = Softmax(FEATURES), [0, 0.8]
    grid = {"trace_decay": decays}
    result = vp.sweep(THREE_STATE, GPOMDP(policy, WEIGHTS), 256, 20_000, grid=grid, record=[0])
    np.testing.assert_array_equal(result.trace.gradient, 0)
    for decay, seeds in zip(decays, result.final.gradient, strict=True):
        assert standard_errors(seeds, exact.gradient(THREE_STATE, policy, WEIGHTS, 0, decay)) < 4
    assert (
        standard_errors(result.final.gradient[0], exact.gradient(THREE_STATE, policy, WEIGHTS)) > 20
    )


def test_gpomdp_points_the_wrong_way_on_two_loops_when_its_trace_is_short():
    grid = {"trace_decay": [0.75, 0.92]}
    final = vp.sweep(
        vp.problems.load("two-loops"), GPOMDP(), 64, 20_000, grid=grid, record=None
    ).final
    short, long = final.gradient.sel(observation="start", action="late")
    assert short.max() < 0 < long.min()


@pytest.mark.parametrize("policy", [Window(2), Controller(2)])
def test_gpomdp_estimates_the_gradient_of_the_score_with_memory_and_durations(policy):
    model = vp.problems.load("gosavi-smdp")
    final = vp.sweep(model, GPOMDP(policy, None, 0.5, 0.15), 128, 30_000, record=None).final
    expected = exact.gradient(model, policy, None, penalty=0.15, trace_decay=0.5)
    names = [name for name in final if name.startswith("gradient")]
    for name, leaf in zip(sorted(names), jax.tree.leaves(expected), strict=True):
        assert standard_errors(final[name], leaf) < 4 < standard_errors(final[name], 0.9 * leaf)


def test_td_one_prefers_the_worse_policy_where_olpomdp_finds_the_better():
    features, best = vp.problems.features("two-state"), [[1, 0], [1, 0]]
    for discount in (0, 0.9, 0.5):
        limit = exact.td_fixed_point(TWO_STATE, features, best, discount, 1, own_reward=True)
        assert limit.weights == pytest.approx([(3 + discount) / (9 * (1 - discount))])
        assert exact.evaluate(TWO_STATE, limit.greedy).mean == pytest.approx(1 / 3)
    assert exact.td_fixed_point(TWO_STATE, features, best, 0.5, 1).weights == pytest.approx([8 / 9])
    learner = LinearTD(features, best, discount=0.5, trace_decay=1, own_reward=True)
    weights = vp.sweep(TWO_STATE, learner, 64, 100_000, record=None).final.weights
    assert weights.mean() == pytest.approx(7 / 9, rel=0.01)
    tables = vp.sweep(TWO_STATE, OLPOMDP(Softmax(features)), 64, 20_000, record=None).final.policy
    assert exact.evaluate(TWO_STATE, tables.values).mean.min() > 0.65


def test_tabular_td_learns_the_discounted_values():
    model = vp.problems.load("gosavi-1")
    values = exact.evaluate(model, np.full((2, 2), 0.5), discount=0.8).values
    np.testing.assert_allclose(exact.td_fixed_point(model, trace_decay=0.4).values, values)
    final = vp.sweep(model, LinearTD(), 64, 100_000, record=None).final
    assert standard_errors(final["values"], values) < 4


def test_td_lambda_goes_to_its_fixed_point():
    features, decays = [[1.0], [2.0], [0.5]], [0, 0.7]
    learner = LinearTD(features, step_size=vp.schedules.Polynomial(0.5, offset=99.0))
    result = vp.sweep(THREE_STATE, learner, 64, 100_000, grid={"trace_decay": decays}, record=None)
    for decay, weights in zip(decays, result.final.weights, strict=True):
        limit = exact.td_fixed_point(THREE_STATE, features, trace_decay=decay)
        assert standard_errors(weights, limit.weights) < 4
