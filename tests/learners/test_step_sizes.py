"""A step size that the user gives is used as written."""

import dataclasses

import jax.numpy as jnp
import numpy as np
import optax
import pytest
from value_learning import explored, fed, final, first_state

import jaxrl_vp as vp
from jaxrl_vp import learners
from jaxrl_vp.schedules import Adaptive, Logarithmic, Polynomial

MODEL = vp.problems.load("gosavi-1")
STREAM = explored(MODEL, 200)
ONE_OVER_N = Polynomial(clock="visits")


def q_learning(rate):
    q, visits = np.zeros((2, 2)), np.zeros((2, 2))
    rows = STREAM.observation, STREAM.action, STREAM.reward, STREAM.next_observation, STREAM.step
    for i, a, r, j, k in zip(*rows, strict=True):
        visits[i, a] += 1
        q[i, a] += rate(k, visits[i, a]) * (r + 0.8 * q[j].max() - q[i, a])
    return q


def state_after(learner):
    return fed(learner, first_state(learner, MODEL), STREAM)


@pytest.mark.parametrize(
    ("settings", "rate"),
    [
        ({"step_size": ONE_OVER_N}, lambda k, n: 1 / n),
        ({"step_size": Logarithmic()}, lambda k, n: np.log(k + 1) / (k + 1)),
        ({"step_size": optax.linear_schedule(1.0, 0.0, 200)}, lambda k, n: 1 - (k - 1) / 200),
        ({"step_size": ONE_OVER_N, "stretch": 3.0}, lambda k, n: 3 / (n + 2)),
        ({}, lambda k, n: 10 / (n + 9)),
    ],
)
def test_q_learning(settings, rate):
    found = state_after(learners.QLearning(0.8, **settings)).q.value
    np.testing.assert_allclose(found, q_learning(rate), rtol=1e-4)


def test_a_grid_gives_schedules_as_written_too():
    grid = {"step_size": {"given": ONE_OVER_N, "default": Adaptive(clock="visits")}}
    given, default = final(MODEL, learners.QLearning(), 2, 200, grid=grid)["q"].values
    written = learners.QLearning(stretch=1.0)
    np.testing.assert_allclose(given, final(MODEL, written, 2, 200)["q"], rtol=1e-5)
    np.testing.assert_allclose(default, final(MODEL, learners.QLearning(), 2, 200)["q"], rtol=1e-5)


def test_model_building_with_the_printed_step_sizes_is_the_printed_algorithm():
    printed = learners.published.A1()
    ours = learners.ModelBuildingQ(printed.discount, printed.fast, printed.slow)
    np.testing.assert_allclose(
        state_after(ours).model.q.value, state_after(printed).model.q, rtol=1e-4
    )


def test_td_with_long_features_and_a_trace():
    features, weights, trace = np.array([[3.0, 1.0], [0.0, 2.0]]), np.zeros(2), np.zeros(2)
    for i, r, j in zip(STREAM.observation, STREAM.reward, STREAM.next_observation, strict=True):
        trace = 0.8 * 0.5 * trace + features[i]
        weights += 0.01 * (r + (0.8 * features[j] - features[i]) @ weights) * trace
    found = state_after(learners.LinearTD(features, trace_decay=0.5, step_size=0.01)).weights.value
    np.testing.assert_allclose(found, weights, rtol=1e-4)


def test_olpomdp_outside_a_table():
    policy = vp.policies.Softmax(100 * np.eye(2))
    given, plain = (
        state_after(learners.OLPOMDP(policy, **step)).params.value
        for step in ({"step_size": 1e-6}, {"optimizer": optax.sgd(1e-6)})
    )
    np.testing.assert_allclose(given, plain, rtol=1e-4)


def test_a_step_above_1_is_not_cut():
    learner = learners.RVIQ(step_size=1.5)
    first = vp.Transition(*(None if each is None else each[:1] for each in STREAM))
    q = fed(learner, first_state(learner, MODEL), first).values.q.value
    assert q.sum() == pytest.approx(1.5 * STREAM.reward[0])


def test_a_global_clock_counts_transitions_on_the_slow_timescale_too():
    def stops(count):
        return 0.1 * (count < 150).astype(float)

    learner = dataclasses.replace(learners.VariancePenalizedQ(lanes=2), slow=stops)
    means = vp.sweep(MODEL, learner, 1, 1000, record=[150, 1000]).trace["mean"].values[0]
    assert means[0] == means[1]


def test_the_adaptive_schedule_is_a_polynomial_elsewhere():
    assert vp.schedules.rate(Adaptive(0.5, 9.0), jnp.int32(11)) == pytest.approx(0.25)
