"""Mixing times, Theorems 5 and 6, and the mean ODE of the Q-values."""

import numpy as np
import optax
import pytest
from scipy.special import digamma, expit

import jaxrl_vp as vp
from jaxrl_vp import exact
from jaxrl_vp.learners import published
from jaxrl_vp.policies import EpsilonGreedy, Softmax
from jaxrl_vp.schedules import Polynomial

THREE_STATE = vp.problems.load("three-state")
LINEAR = Softmax(vp.problems.features("three-state"))
WEIGHTS = np.array([[1.0, -1.0], [1.0, -1.0]])
BANDIT = vp.Model.from_arrays(np.ones((1, 2, 1)), [[0.0, 1.0]])


def test_the_mixing_times_of_the_named_problems():
    assert exact.mixing_time(THREE_STATE, LINEAR, WEIGHTS) == 6
    assert exact.mixing_time(vp.problems.load("two-state"), [0, 0]) == 1
    assert exact.mixing_time(vp.problems.load("two-loops"), Softmax()) == np.inf


def test_the_mixing_time_of_a_lazy_pair_has_a_closed_form():
    model = vp.Model.from_arrays([np.eye(2), np.eye(2)[::-1]], np.zeros((2, 2)))
    switch = np.array([0.3, 1e-2, 1e-7])
    tables = np.stack([1 - switch, switch], axis=-1)[:, None].repeat(2, axis=1)
    expected = np.ceil(-np.log(2 * np.e) / np.log1p(-2 * switch))  # d(t) = 2 (1 - 2 p)^t
    np.testing.assert_array_equal(exact.mixing_time(model, tables), expected)
    assert exact.mixing_time(model, [0, 0]) == np.inf  # two classes


@pytest.mark.parametrize("seed", range(5))
def test_under_noisy_observations_it_is_that_of_the_chain_on_states(seed):
    rng = np.random.default_rng(seed)
    transitions = 0.8 * np.eye(4)[:, None] + 0.2 * rng.dirichlet(np.ones(4), (4, 2))
    seen, table = rng.dirichlet(np.ones(3), 4), rng.dirichlet(np.ones(2), 3)
    power = chain = np.einsum("iy,yu,iuj->ij", seen, table, transitions)
    steps = 1
    while abs(power[:, None] - power).sum(axis=-1).max() > 1 / np.e:
        power, steps = power @ chain, steps + 1
    model = vp.Model.from_arrays(transitions, np.zeros((4, 2)), observations=seen)
    assert exact.mixing_time(model, table) == steps


def test_the_ratio_of_theorem_5_settles_while_the_bias_vanishes():
    bias = exact.gradient_bias(THREE_STATE, LINEAR, WEIGHTS, [0, 0.99, 0.9999])
    assert bias.ratio[0] == pytest.approx(np.sqrt(2) * np.hypot(0.03272585, 0.03524847) / 6)
    assert bias.ratio[2] == pytest.approx(bias.ratio[1], rel=0.01)
    assert bias.distance[2] == pytest.approx(bias.distance[1] / 100, rel=0.01)
    loops = exact.gradient_bias(vp.problems.load("two-loops"), None, None, [0.75, 0.92])
    np.testing.assert_allclose(loops.cosine, [-1, 1])
    assert np.isnan(loops.ratio).all()
    assert exact.variance_law(100, 0.9) == pytest.approx(1)


def test_the_path_of_a_bandit_has_a_closed_form():
    # The gap d between the logits has d' = 2 p (1 - p), so sinh(d) + d - t is constant.
    starts, times = np.array([[[0.0, 0.0]], [[1.0, -1.0]]]), np.array([50, 0, 3, 3])
    gap = np.diff(exact.parameter_path(BANDIT, None, starts, times))[..., 0, 0]
    first = np.array([[0.0], [-2.0]])
    np.testing.assert_allclose(np.sinh(gap) + gap, np.sinh(first) + first + times, atol=1e-5)


def test_the_field_on_a_plane_is_in_its_coordinates():
    x, y, directions = np.array([-1, 0, 2]), np.array([0, 3]), ([[-0.5, 0.5]], [[2, 2]])
    field = exact.field_on_plane(BANDIT, None, [[0, 0]], directions, x, y, weight_decay=0.1)
    np.testing.assert_allclose(field.across, [2 * expit(x) * expit(-x) - 0.1 * x] * 2)
    np.testing.assert_allclose(field.up, -0.1 * y[:, None] * np.ones(3), atol=1e-14)


def test_equilibria_are_found_with_their_stability():
    # Repeating the last action pays, so a blind policy does well by keeping to either one.
    model = vp.Model.from_arrays([np.eye(2)] * 2, np.eye(2), observations=np.ones((2, 1)))
    starts = np.array([[[0.1, 0]], [[0, 0]], [[-3, 4]], [[5, 1]]])
    found = exact.equilibria(model, None, starts, trace_decay=None, weight_decay=0.1)
    assert found.index.tolist() == [0, 1, 2, 0]
    assert found.stable.tolist() == [True, False, True]
    p = expit(found.params[:, 0, 0] - found.params[:, 0, 1])  # the mean is p^2 + (1 - p)^2
    np.testing.assert_allclose((4 * p - 2) * p * (1 - p), 0.1 * found.params[:, 0, 0], atol=1e-9)
    np.testing.assert_allclose(np.sort(found.eigenvalues[1]), [-0.1, 0.4], atol=1e-8)
    assert exact.equilibria(BANDIT, None, [[[0, 0]]]).index.tolist() == [-1]


def test_the_clock_sums_a_hundred_million_steps():
    steps = np.array([10**8, 0, 7, 123_456])
    harmonic = 10 * (digamma(steps + 10) - digamma(10))
    found = exact.summed_step_sizes(Polynomial(offset=9), steps)
    np.testing.assert_allclose(found, harmonic, rtol=1e-9)
    np.testing.assert_allclose(exact.summed_step_sizes(0.5, steps), steps / 2)
    cut = optax.piecewise_constant_schedule(1.0, {10: 0.5})
    assert exact.summed_step_sizes(cut, [20]) == [15]


def test_published_olpomdp_follows_the_ode_closer_with_smaller_steps():
    settings, gaps = {"trace_decay": 0.8, "weight_decay": 0.01}, []
    for size, steps in ((0.16, 1250), (0.01, 20_000)):
        learner = published.OLPOMDP(LINEAR, WEIGHTS, step_size=size, **settings)
        trace = vp.sweep(
            THREE_STATE, learner, 1024, steps, record=vp.Record(every=steps // 50)
        ).trace
        times = exact.summed_step_sizes(size, trace.step.values)
        path = exact.parameter_path(THREE_STATE, LINEAR, WEIGHTS, times, **settings)
        gap = trace.params.mean("seed").values - path
        gaps.append(
            np.linalg.norm(gap, axis=(1, 2)).max() / np.linalg.norm(path, axis=(1, 2)).max()
        )
    assert gaps[1] < min(0.02, gaps[0] / 3)


def test_the_mean_ode_shows_how_slow_the_printed_step_sizes_are():
    model, learner, steps = vp.problems.load("gosavi-1"), published.A1(), [1000, 20_000]
    path = exact.q_path(model, steps, learner.fast, learner.slow, discount=0.8)
    seeds = vp.sweep(model, learner, 256, steps[-1], record=steps).trace.q.mean("seed")
    np.testing.assert_allclose(path.q, seeds, rtol=0.03)
    assert (path.q[-1] < 0.9 * exact.solve(model, discount=0.8).q).all()


def test_the_mean_ode_of_one_pair_is_its_recursion():
    model, tables = vp.Model.from_arrays(np.ones((1, 1, 1)), [[2.0]]), np.zeros(3)
    for k in range(1, 5001):
        q, ahead, reward = tables
        tables += np.array([k**-0.6, 1 / k, 1 / k]) * ([reward + 0.9 * ahead, q, 2] - tables)
    path = exact.q_path(model, [5000], Polynomial(exponent=0.6), Polynomial(), discount=0.9)
    np.testing.assert_allclose(np.ravel([path.q, path.next_value, path.reward]), tables, rtol=1e-3)


def test_the_mean_ode_ends_at_the_fixed_points():
    model, by_visits = vp.problems.load("gosavi-1"), Polynomial(offset=99, clock="visits")
    greedy = EpsilonGreedy(0.5)
    discounted = exact.q_path(
        model, [10**4], by_visits, by_visits, discount=0.8, exploration=greedy
    )
    np.testing.assert_allclose(discounted.q[0], exact.solve(model, discount=0.8).q, rtol=1e-6)
    average = exact.q_path(model, [10**8], 0.1, 0.1)
    np.testing.assert_allclose(average.q[0], [[2.7, 10.98], [9.58, 6.9]], rtol=1e-9)
    with pytest.raises(vp.InputError, match="reference"):
        exact.q_path(model, [1], 0.1, 0.1, reference=(2, 0))
