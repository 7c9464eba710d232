"""Each study reaches its verdict on the paper's case, and the other one on contrary numbers."""

import numpy as np
import pytest

import jaxrl_vp as vp
from jaxrl_vp import studies
from jaxrl_vp.studies.value_learning.policy_scores import EXAMPLE_2

SMALL = {"seeds": 64, "steps": 10_000}


def test_table_1_is_exact_but_not_reached_in_100_steps():
    conclusion = studies.run("q-values", **SMALL)
    discounted, average = conclusion.tables.values()
    np.testing.assert_allclose(
        discounted["exact"], discounted["printed value iteration"], atol=1e-5
    )
    np.testing.assert_allclose(average["exact"], [2.7, 10.98, 9.58, 6.9])
    np.testing.assert_allclose(discounted["ModelBuildingQ"], discounted["exact"], rtol=0.01)
    assert (discounted["A-1 at 100"] < discounted["exact"] / 2).all()
    assert conclusion.held is False
    assert conclusion.sentence.startswith("It did not hold that A-1 and A-2 come near")


def test_table_1_holds_with_more_steps_and_a_short_horizon():
    conclusion = studies.q_values(discount=0.2, stated_steps=10_000, **SMALL)
    assert conclusion.sentence.startswith("It held that")
    assert "printed" not in "".join(conclusion.tables["q-values of A-1"])


@pytest.mark.parametrize(("steps", "held"), [(100_000, True), (100, False)])
def test_the_mean_ode_describes_small_steps_only(steps, held, draws_its_plots):
    conclusion = studies.run("q-paths", seeds=256, steps=steps)
    assert conclusion.held is held
    if held:
        draws_its_plots(conclusion)


def test_table_2_matches_once_the_misprint_is_mended():
    conclusion = studies.run("policy-scores", **SMALL)
    assert conclusion.held is True
    assert "16 of 16 printed numbers match (6 would not" in conclusion.sentence
    rows = conclusion.tables["policies of gosavi-2"].query("policy == '1, 2'")
    np.testing.assert_allclose(rows["exact, misprinted"], [6.6, 39.12, 0.732])
    np.testing.assert_allclose(rows["learned"], rows["printed"], rtol=0.05)


def test_table_2_does_not_match_the_printed_model():
    model = vp.problems.load("gosavi-2-as-printed")
    conclusion = studies.policy_scores(model, printed=EXAMPLE_2, **SMALL)
    assert conclusion.held is False
    assert "6 of 12 printed numbers match" in conclusion.sentence


def test_b1_misses_the_optimum_under_a_penalty_and_finds_it_without():
    missed = studies.run("risk-learners", seeds=64, steps=5000)
    shares = missed.tables["risk-learners"].set_index("learner")["optimal seeds"]
    assert missed.held is False
    assert shares["B-1"] < 0.9 < shares["VariancePenalizedQ"].min()
    assert "B-2" in shares
    assert studies.risk_learners(vp.problems.load("gosavi-1"), 0.0, seeds=128, steps=5000).held


def test_too_few_seeds_decide_nothing():
    conclusion = studies.risk_learners(vp.problems.load("gosavi-1"), 0.0, seeds=8, steps=5000)
    assert conclusion.held is None
    assert conclusion.sentence.startswith("This run cannot tell whether")


def test_equation_3_has_false_solutions_only_under_a_penalty(draws_its_plots):
    conclusion = studies.run("false-solutions", random_models=10)
    scores = conclusion.tables["solutions"]["score"]
    np.testing.assert_allclose(scores, [-4.499712, -5.376006, -6.381884, -6.96], atol=1e-6)
    assert conclusion.held is False
    draws_its_plots(conclusion)
    assert studies.false_solutions(vp.problems.load("inventory"), penalty=0).held is True
