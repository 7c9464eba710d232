"""The distribution of the total, against the binomial distribution."""

from dataclasses import replace

import numpy as np
import pytest
from scipy import stats

import jaxrl_vp as vp
from jaxrl_vp.analysis import compare_totals, plots

# Both actions are fair coins: one pays 0.1 or 0.2, and the other 0 or 0.4.
ROWS = {"state": [0] * 4, "action": [0, 0, 1, 1], "next_state": [0] * 4, "probability": [0.5] * 4}
COINS = vp.Model.from_frame(ROWS | {"reward": [0.1, 0.2, 0, 0.4]})


@pytest.mark.parametrize(("costs", "duration"), [(False, 1), (True, 2.5)])
def test_the_chance_of_a_miss_leaves_out_a_total_that_equals_the_target(costs, duration):
    outcomes = COINS.outcomes._replace(duration=np.full(4, duration))
    model, sign = replace(COINS, outcomes=outcomes, costs=costs), -1 if costs else 1
    found = compare_totals(vp.exact.solve(model, penalty=5), 20 * duration, sign * 2.8)
    safe, bold = found.to_frame().itertuples()
    for row, exact in zip((safe, bold), stats.binom.cdf([7, 6], 20, 0.5), strict=True):
        assert abs(row.chance - exact) < 4 * np.sqrt(exact * (1 - exact) / 20_000)
        assert row.low < row.chance < row.high
    assert (safe.q50, bold.q50, bold.q05) == pytest.approx(
        sign * np.array([3, 4, 5.6 if costs else 2.4])
    )
    assert ("above -2.8" if costs else "below 2.8") in str(found)

    shares, edges, _ = plots.totals(found).patches[0].get_data()
    is_missed = (sign * (edges[:-1] + edges[1:]) / 2) < 2.8
    assert shares[is_missed].sum() == pytest.approx(safe.chance, abs=0.002)


def test_a_risk_neutral_policy_is_shown_once_even_if_its_total_never_varies():
    model = vp.Model.from_arrays([[[1.0]]], [[3.0]])
    found = compare_totals(vp.exact.solve(model), 10, seeds=8)
    assert found.to_dict()["q05"] == [30]
    assert "also the risk-neutral one" in str(found)
    assert found.plot()._repr_png_().startswith(b"\x89PNG")


def test_mistakes_are_named():
    with pytest.raises(vp.InputError, match="one policy"):
        compare_totals(vp.exact.frontier(COINS), 10)
    with pytest.raises(vp.InputError, match="horizon must be a whole number"):
        compare_totals(vp.exact.solve(COINS), 2.5)
