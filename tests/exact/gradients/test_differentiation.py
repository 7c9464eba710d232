"""Exact scores and gradients of parameterised policies, against independent answers."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy.special import expit, softmax

import jaxrl_vp as vp
from jaxrl_vp import exact
from jaxrl_vp.policies import MLP, Controller, Custom, Softmax, Window

THREE_STATE = vp.problems.load("three-state")
LINEAR = Softmax(vp.problems.features("three-state"))
WEIGHTS = [[1, -1], [1, -1]]


def random_arrays(seed=0):
    """Transitions, rewards, durations and observations of a semi-Markov POMDP."""
    rng = np.random.default_rng(seed)
    transitions = rng.dirichlet(np.full(4, 0.5), (4, 3))
    rewards, durations = rng.normal(3, 2, (4, 3, 4)), rng.uniform(0.5, 4, (4, 3, 4))
    return transitions, rewards, durations, rng.dirichlet(np.ones(2), 4)


def hidden_model():
    transitions, rewards, durations, observations = random_arrays()
    return vp.Model.from_arrays(transitions, rewards, durations, observations=observations)


def forked_model():
    """States 0 and 1 lead to the class {2, 3} or to {4}, which has another pace."""
    rng = np.random.default_rng(1)
    reach = np.array([[1] * 5, [1] * 5, [0, 0, 1, 1, 0], [0, 0, 1, 1, 0], [0, 0, 0, 0, 1]])
    transitions = rng.uniform(size=(5, 2, 5)) * reach[:, None]
    transitions /= transitions.sum(axis=-1, keepdims=True)
    durations = rng.uniform(1, 2, (5, 2, 5)) * [1, 1, 1, 1, 5]
    return vp.Model.from_arrays(transitions, rng.normal(0, 3, (5, 2, 5)), durations)


def random_params(policy, model, *leading):
    rng = np.random.default_rng(2)
    spec = vp.Spec(vp.Discrete(model.n_observations), vp.Discrete(model.n_actions))
    shapes = jax.eval_shape(lambda: policy.init(jax.random.key(0), spec))
    return jax.tree.map(lambda x: rng.normal(size=(*leading, *x.shape)), shapes)


def flat(tree):
    return np.concatenate([leaf.ravel() for leaf in jax.tree.leaves(tree)])


def finite_differences(model, policy, params, penalty):
    leaves, tree = jax.tree.flatten(params)
    point, ends = flat(params), np.cumsum([leaf.size for leaf in leaves])[:-1]
    shifted = point + 1e-5 * np.array([1, -1])[:, None, None] * np.eye(len(point))
    parts = zip(np.split(shifted, ends, axis=-1), leaves, strict=True)
    batch = tree.unflatten([part.reshape(2, -1, *leaf.shape) for part, leaf in parts])
    above, below = exact.evaluate_params(model, policy, batch, penalty).score
    return (above - below) / 2e-5


@pytest.mark.parametrize("risk", [vp.MeanCVaR(0.2, 0.7), vp.Downside(2, 0.3)], ids=str)
@pytest.mark.parametrize(
    ("model", "policy"), [(hidden_model(), Controller(2)), (forked_model(), Softmax())]
)
def test_the_gradient_of_a_utility_matches_finite_differences(model, policy, risk):
    params = random_params(policy, model)
    found = flat(exact.gradient(model, policy, params, risk=risk))
    np.testing.assert_allclose(found, finite_differences(model, policy, params, risk), atol=1e-7)


def test_the_beta_gradient_of_a_utility_is_that_of_the_mean_with_its_rewards():
    transitions, rewards, durations, _ = random_arrays()
    risk, params = vp.Downside(2, 0.3), np.random.default_rng(0).normal(size=(4, 3))
    model, paid = (
        vp.Model.from_arrays(transitions, x, durations) for x in (rewards, risk.utility(rewards))
    )
    found = exact.gradient(model, None, params, trace_decay=0.8, risk=risk)
    np.testing.assert_allclose(found, exact.gradient(paid, None, params, 0, 0.8), atol=1e-12)


@pytest.mark.parametrize(
    ("decay", "expected"),
    [
        (None, [0.03272585, 0.03524847]),
        (0, [0.03020346, 0.03253164]),
        (0.8, [0.03218822, 0.0346694]),
    ],
)
def test_three_state_has_its_known_values(decay, expected):
    found = exact.gradient(THREE_STATE, LINEAR, WEIGHTS, trace_decay=decay)
    assert isinstance(found, np.ndarray) and found.dtype == np.float64
    np.testing.assert_allclose(found, np.outer(expected, [-1, 1]), atol=5e-9, rtol=0)
    mean = exact.evaluate_params(THREE_STATE, LINEAR, WEIGHTS).mean
    assert mean == pytest.approx(0.294197473, abs=5e-10)
    assert not jax.config.jax_enable_x64


@pytest.mark.parametrize(
    ("model", "policy"),
    [
        (hidden_model(), Softmax()),
        (hidden_model(), Window(2, MLP((3,)))),
        (hidden_model(), Controller(2)),
        (vp.problems.load("tijms"), Custom(lambda p, y: jnp.sin(p * y), np.zeros(2))),
        (vp.problems.load("two-loops"), Softmax()),
        (forked_model(), Softmax()),
    ],
    ids=["table", "window", "controller", "barred", "periodic", "several classes"],
)
def test_the_gradient_of_the_score_matches_finite_differences(model, policy):
    params = random_params(policy, model)
    found = flat(exact.gradient(model, policy, params, penalty=0.3))
    assert abs(found).max() > 1e-3
    np.testing.assert_allclose(found, finite_differences(model, policy, params, 0.3), atol=1e-8)


def test_the_beta_gradient_is_the_papers_sum():
    transitions, rewards, _, seen = random_arrays()
    model = vp.Model.from_arrays(transitions, rewards, observations=seen)
    params, beta = random_params(Softmax(), model), 0.7
    mu = softmax(params, axis=1)
    chain = np.einsum("iy,yu,iuj->ij", seen, mu, transitions)
    reward = np.einsum("iy,yu,iuj,iuj->i", seen, mu, transitions, rewards)
    values = np.linalg.solve(np.eye(4) - beta * chain, reward)
    stationary = np.linalg.matrix_power(chain, 1024)[0]
    slope = mu[:, :, None] * (np.eye(3) - mu[:, None])  # of mu[y, u] in params[y, v]
    worth = (transitions * (rewards + beta * values)).sum(axis=-1)
    expected = np.einsum("i,iy,yuv,iu->yv", stationary, seen, slope, worth)
    found = exact.gradient(model, Softmax(), params, trace_decay=beta)
    np.testing.assert_allclose(found, expected, atol=1e-12)


def test_the_beta_gradient_of_two_loops_turns_at_the_fourth_root_of_a_half():
    model, turn = vp.problems.load("two-loops"), 0.5**0.25
    for beta in (0.75, turn - 1e-6, turn + 1e-6, 0.92):
        toward_late = exact.gradient(model, None, None, trace_decay=beta)[0, 1]
        assert toward_late == pytest.approx((2 * beta**4 - 1) / 20, abs=1e-13)


@pytest.mark.parametrize("decay", [None, 0, 0.9])
def test_the_solver_of_large_chains_agrees_with_the_dense_one(decay, monkeypatch):
    model, policy = hidden_model(), Controller(2)
    params = random_params(policy, model, 2)
    dense = exact.gradient(model, policy, params, 0.3, decay)
    monkeypatch.setattr("jaxrl_vp.exact.gradients.differentiation._DENSE_NODES", 0)
    by_chain = exact.gradient(model, policy, params, 0.3, decay)
    np.testing.assert_allclose(flat(by_chain), flat(dense), atol=1e-11)


def test_with_several_classes_a_trace_sees_nothing_of_the_way_there():
    model = forked_model()
    params = random_params(Softmax(), model)
    traced = exact.gradient(model, None, params, 0.3, trace_decay=0.9)
    alone = exact.gradient(model.with_start(2), None, params, 0.3, trace_decay=0.9)
    chance = exact.evaluate(model, softmax(params, axis=1)).time_share[2:4].sum()
    np.testing.assert_array_equal(traced[:2], 0)
    np.testing.assert_allclose(traced[2:4], chance * alone[2:4], atol=1e-12)


def test_a_nearly_reducible_chain_keeps_its_digits():
    # Action 1 switches state, and state 1 pays. The mean is a / (a + b) for chances a and b.
    model = vp.Model.from_arrays([np.eye(2), np.eye(2)[::-1]], [[0, 0], [1, 1]])
    a, b = expit(-40.0), expit(-41.0)
    found = exact.gradient(model, None, [[0, -40], [0, -41]])
    np.testing.assert_allclose(
        found, a * b / (a + b) ** 2 * np.array([[-1, 1], [1, -1]]), rtol=1e-9
    )


def test_leading_axes_are_kept_across_batches():
    params = random_params(LINEAR, THREE_STATE, 3, 700)
    found, scores = (
        f(THREE_STATE, LINEAR, params) for f in (exact.gradient, exact.evaluate_params)
    )
    assert found.shape == params.shape
    np.testing.assert_allclose(found[2, -1], exact.gradient(THREE_STATE, LINEAR, params[2, -1]))
    tables = softmax(LINEAR.features @ params, axis=-1)
    np.testing.assert_allclose(scores.variance, exact.evaluate(THREE_STATE, tables).variance)
    assert exact.gradient(THREE_STATE, LINEAR, params[:0]).shape == (0, 700, 2, 2)


def test_one_bit_of_memory_earns_a_quarter_on_load_unload():
    model = vp.problems.load("load-unload")
    heading = np.array([[0, 0, 0], [1, 1, 1]])  # each memory is the action that it takes
    heading[:, model.labels.observations.index("left end")] = 1
    heading[:, model.labels.observations.index("right end")] = 0
    params = {"memory": 50 * np.eye(2)[heading], "action": 50 * np.eye(2)[[[0] * 3, [1] * 3]]}
    assert exact.evaluate_params(model, Controller(2), params).mean == pytest.approx(0.25)


def test_a_controllers_memory_has_a_gradient_only_from_an_uneven_start():
    model = hidden_model()
    assert abs(exact.gradient(model, Controller(2), None)["memory"]).max() > 1e-3
    assert abs(exact.gradient(model, Controller(2, asymmetry=0.0), None)["memory"]).max() < 1e-14


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((THREE_STATE, LINEAR, np.zeros((3, 2))), r"has shape \(3, 2\), but this Softmax needs"),
        ((THREE_STATE, LINEAR, [[0, np.inf], [0, 0]]), r"params\[0, 1\] is inf"),
        ((THREE_STATE, LINEAR, WEIGHTS, -1), "penalty must be"),
        ((THREE_STATE, LINEAR, WEIGHTS, 0, 1), "trace_decay must be"),
        (("three-state", LINEAR, WEIGHTS), "need a Model"),
        ((vp.problems.load("access-control"), Controller(1000), None), "exact answers stop at"),
    ],
)
def test_a_mistake_is_named(arguments, message):
    with pytest.raises(vp.InputError, match=message):
        exact.gradient(*arguments)
