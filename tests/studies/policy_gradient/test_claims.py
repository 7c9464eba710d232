"""Each study reaches its verdict on the paper's case, and the other one on contrary numbers."""

from dataclasses import replace

import numpy as np
import pytest

import jaxrl_vp as vp
from jaxrl_vp import studies

POLICY = vp.policies.Softmax(features=vp.problems.features("three-state"))
PARAMS = np.array([[1.0, -1.0], [1.0, -1.0]])


def test_td_prefers_the_worse_policy_only_with_the_papers_feature(draws_its_plots):
    conclusion = studies.run("td-counterexample", seeds=256, steps=50_000)
    assert conclusion.held is True
    assert conclusion.tables["td weights"]["exact"].item() == pytest.approx(7 / 9)
    np.testing.assert_allclose(conclusion.tables["td policies"]["mean"][:2], [2 / 3, 1 / 3])
    draws_its_plots(conclusion)
    sound = studies.td_counterexample(features=[[1.0], [2.0]], seeds=256, steps=50_000)
    assert sound.sentence.startswith("It did not hold")


def test_bias_and_variance_follow_their_laws(draws_its_plots):
    conclusion = studies.run("bias-variance", trace_decays=[0, 0.95, 0.98], seeds=256, steps=10_000)
    assert conclusion.held is True
    table = conclusion.tables["bias-variance"]
    assert table["exact bias"][0] == pytest.approx(1 - 0.03020346 / 0.03272585, rel=1e-4)
    assert table["standard deviation"].is_monotonic_increasing
    draws_its_plots(conclusion)


def test_the_variance_law_is_only_a_bound_where_rewards_are_centred():
    model = vp.problems.load("three-state")
    centred = model.outcomes._replace(reward=model.outcomes.reward - 0.294197473)
    model = replace(model, outcomes=centred)
    sizes = {"trace_decays": [0.95, 0.98], "seeds": 256, "steps": 10_000}
    assert studies.bias_variance(model, POLICY, PARAMS, **sizes).held is False


def test_a_small_beta_points_downhill_only_if_the_late_reward_is_better(draws_its_plots):
    conclusion = studies.run("wrong-direction", seeds=64)
    assert conclusion.held is True
    assert f"changes sign at beta {0.5**0.25:.4f}" in conclusion.sentence
    table = conclusion.tables["wrong-direction"]
    np.testing.assert_allclose(table["exact"], 2 * table["beta"] ** 4 - 1)
    draws_its_plots(conclusion)
    other = studies.wrong_direction(vp.problems.load("two-loops", late_reward=0.5), seeds=64)
    assert other.held is False
    assert "keeps its sign" in other.sentence


@pytest.mark.parametrize(("step_size", "steps", "held"), [(0.02, 50_000, True), (4.0, 400, False)])
def test_parameters_follow_the_ode_in_small_steps_only(step_size, steps, held, draws_its_plots):
    conclusion = studies.run(
        "parameter-paths", starts={"far": 3 * PARAMS}, step_size=step_size, seeds=256, steps=steps
    )
    assert conclusion.held is held
    if held:
        fine, coarse = conclusion.tables["parameter-paths"]["gap"]
        assert fine < coarse
        draws_its_plots(conclusion)
