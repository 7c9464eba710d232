import numpy as np
import pandas as pd
import pytest
from model_views import assert_same, by_label, dense, row

import jaxrl_vp as vp


def frame(*rows, last="reward"):
    return pd.DataFrame(rows, columns=["state", "action", "next_state", "probability", last])


def log(*rows):
    return pd.DataFrame(rows, columns=["state", "action", "reward", "next_state"])


def test_repeated_rows_add_and_keep_their_rewards():
    model = vp.Model.from_frame(frame(("a", "bet", "a", 0.5, 0), ("a", "bet", "a", 0.5, 10)))
    assert vp.exact.evaluate(model, [0]).variance == pytest.approx(25)


def test_ids_are_labels_and_a_numbered_state_without_rows_is_terminal():
    model = vp.Model.from_frame(frame((10, 2, 9.0, 1, 1), (9, 1, 30.0, 1, 2)))
    assert model.labels[:2] == (("9", "10", "30"), ("1", "2"))
    assert model.allowed.tolist() == [[True, False], [False, True], [True, True]]
    assert model.terminal.tolist() == [False, False, True]


def test_an_id_spelled_two_ways_does_not_become_a_free_state():
    with pytest.raises(vp.ModelError, match="row 0: state '01' is reached but never left"):
        vp.Model.from_frame(frame(("1", "go", "01", 1, -1)))


def test_costs_are_negated():
    model = vp.Model.from_frame(frame(("a", "go", "a", 1, 4), last="cost"))
    assert model.costs
    assert row(model, "a", "go") == {("a", -4): 1}


def test_a_terminated_row_leads_to_the_end():
    table = frame(("a", "go", "a", 0.5, 1), ("a", "go", "b", 0.5, 2)).assign(terminated=[0, 1])
    assert row(vp.Model.from_frame(table), "a", "go") == {("a", 1): 0.5, ("(end)", 2): 0.5}
    assert vp.Model.from_frame(table.assign(next_state="a")).start.tolist() == [1, 0]


@pytest.mark.parametrize(
    ("columns", "options", "message"),
    [
        ({"reward": [1, None]}, {}, "row 'y': the reward is 'nan'"),
        ({"reward": [1, "lots"]}, {}, "row 'y': the reward is 'lots'"),
        ({"action": ["go", None]}, {}, "row 'y': the action is"),
        ({"duration": [1, 0]}, {}, "row 'y': state 'a', .*the duration is 0"),
        ({"duration": pd.Timedelta(hours=1)}, {}, "not plain numbers"),
        ({"probability": [0.5, 0.4]}, {}, "rows 'x', 'y': state 'a', action 'go': .* 0.9"),
        ({"start_probability": [1, 0]}, {}, "must be the same on all its rows"),
        ({"discount": [0.9, 0.8]}, {}, "row 'y': the discount must be the same"),
        ({"terminated": [True, "maybe"]}, {}, "row 'y': .*must be true or false"),
        ({}, {"terminal": "a"}, "row 'x': state 'a' is declared terminal, but has transitions"),
        ({}, {"terminal": ["z"]}, "unknown terminal state 'z'"),
    ],
)
def test_faults_are_named_with_their_row(columns, options, message):
    table = frame(*[("a", "go", "a", 0.5, 1)] * 2).set_axis(["x", "y"]).assign(**columns)
    with pytest.raises(vp.InputError, match=message):
        vp.Model.from_frame(table, **options)


def test_samples_are_counted_with_rewards_and_durations_apart():
    rows = [("a", "go", 1, "b")] * 3 + [("a", "go", 5, "b"), ("b", "back", 0, "a")]
    model = vp.Model.from_samples(log(*rows).assign(duration=[1, 1, 2, 1, 3]))
    assert len(model.pair) == 4
    assert by_label(model) == {
        ("a", "go", "b", 1, 1, "b"): 0.5,
        ("a", "go", "b", 1, 2, "b"): 0.25,
        ("a", "go", "b", 5, 1, "b"): 0.25,
        ("b", "back", "a", 0, 3, "a"): 1,
        ("start", "a", "a"): 0.5,
        ("start", "b", "b"): 0.5,
    }


def test_samples_estimate_the_model_that_made_them():
    rng, n = np.random.default_rng(0), 40_000
    p, r = dense(vp.problems.load("gosavi-2"))
    i, a = rng.integers(2, size=(2, n))
    j = (rng.random(n) < p[i, a, 1]).astype(int)
    columns = {"state": i, "action": a, "reward": r[i, a, j], "next_state": j}
    estimate, rewards = dense(vp.Model.from_samples(columns))
    assert (abs(estimate - p) < 4 * np.sqrt(p * (1 - p) / (n / 4))).all()
    np.testing.assert_allclose(rewards, r)


def test_a_state_that_the_log_never_leaves_is_refused_dropped_or_terminal():
    rows = [(1, "go", -1, 2), (2, "go", -1, 1), (1, "go", -1, 3), (3, "go", -1, 4)]
    with pytest.raises(vp.ModelError, match="row 3: state '4' is reached but never left"):
        vp.Model.from_samples(log(*rows))
    with pytest.warns(UserWarning, match="left out 2 rows of 4"):
        dropped = vp.Model.from_samples(log(*rows), drop_dead_ends=True)
    assert_same(dropped, vp.Model.from_samples(log(*rows[:2])))
    assert vp.Model.from_samples(log(*rows), terminal=[4]).is_episodic
    with pytest.raises(vp.ModelError, match="every transition leads to a dead end"):
        vp.Model.from_samples(log(*rows[2:]), drop_dead_ends=True)
