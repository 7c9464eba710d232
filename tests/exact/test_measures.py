"""Every exact answer reports a model's measures. The values here are worked out by hand."""

import json
from dataclasses import replace

import numpy as np
import pytest

import jaxrl_vp as vp

# Running lasts 5 steps of 2 hours, with 1 scrap in all. Grinding takes 10 hours.
PRESS = vp.Model.from_frame(
    {
        "state": ["sharp", "sharp", "blunt", "blunt"],
        "action": ["run", "run", "run", "grind"],
        "next_state": ["sharp", "blunt", "blunt", "sharp"],
        "probability": [0.8, 0.2, 1, 1],
        "reward": [10, 10, 1, -20],
        "duration": [2, 2, 2, 10],
        "measure: scrap": [0, 1, 3, 0],
        "measure: action": [0, 0, 0, 4],
    }
).with_start("sharp")
RATES = {"scrap": 1 / 20, "action": 4 / 20}


def test_a_batch_of_policies_gets_rates_per_unit_of_time():
    found = vp.exact.evaluate(PRESS, np.eye(2)[[[0, 1], [0, 0]]])
    np.testing.assert_allclose(found.measures["scrap"], [1 / 20, 3 / 2])
    assert vp.exact.evaluate(vp.problems.load("gosavi-2"), [0, 0]).measures == {}


def test_a_solution_prints_and_exports_them():
    found = vp.exact.solve(PRESS)
    assert found.measures == pytest.approx(RATES)
    assert "Measures per unit of time: scrap 0.05, action 0.2" in str(found)
    assert json.loads(json.dumps(found.to_dict()))["measures"] == pytest.approx(RATES)
    table = found.to_frame()
    assert list(table["action"]) == ["run", "grind"]
    np.testing.assert_allclose(table[["scrap", "measure: action"]], [[0.05, 0], [0, 0.2]])


def test_the_frontier_and_the_enumeration_have_a_column_for_each():
    frontier, every = vp.exact.frontier(PRESS), vp.exact.enumerate_policies(PRESS)
    np.testing.assert_allclose(frontier.to_frame()["scrap"], [1 / 20, 3 / 2])
    np.testing.assert_allclose(frontier.to_dict()["measures"]["scrap"], [1 / 20, 3 / 2])
    np.testing.assert_allclose(every.to_frame()["scrap"], [3 / 2, 1 / 20])
    assert "scrap" in str(frontier)


def test_a_discounted_answer_has_discounted_totals():
    found = vp.exact.solve(PRESS, discount=0.5)  # which never grinds
    blunt = 3 / (1 - 0.5)
    sharp = 0.2 * (1 + 0.5 * blunt) / (1 - 0.5 * 0.8)
    assert found.measures == pytest.approx({"scrap": sharp, "action": 0})
    np.testing.assert_allclose(found.to_frame()["scrap"], [sharp, blunt])


def test_an_episodes_total_stops_when_it_ends():
    coin = vp.Model.from_arrays([[[0.75, 0.25]], [[0, 1]]], [[-1], [0]], start=[1, 0])
    found = vp.exact.solve(coin.with_measure("tosses", lambda outcome: 1), discount=1)
    assert found.measures == pytest.approx({"tosses": 4})


@pytest.mark.parametrize("name", ["load-unload", "three-state"])
def test_a_measure_of_a_pomdp_has_the_rate_that_it_would_have_as_the_reward(name):
    model = vp.problems.load(name)
    model = model.with_measure("m", lambda o: len(o.observation) + o.probability)
    paying = replace(model, outcomes=model.outcomes._replace(reward=model.measures["m"]))
    found, expected = (vp.exact.evaluate(x, model.uniform_policy) for x in (model, paying))
    assert found.measures["m"] == pytest.approx(expected.mean)
