"""The papers' tables, and the known answers of the named problems, to their last digit."""

import numpy as np
import pytest

from jaxrl_vp import exact, problems


def to_last_digit(printed):
    return pytest.approx(float(printed), abs=0.5000001 * 10.0 ** -len(printed.partition(".")[2]))


@pytest.mark.parametrize(
    ("policy", "row"),
    [
        ((0, 0), "5.828571 30.142041 1.307265 5.828571"),
        ((0, 1), "8.625000 31.284375 3.932344 5.64"),
        ((1, 0), "11.04000 287.23840 -32.04576 10.56"),
        ((1, 1), "10.95000 187.54750 -17.182125 9.666667"),
    ],
)
def test_gosavi_table_2(policy, row):
    second = exact.evaluate(problems.load("gosavi-2"), policy, penalty=0.15)
    first = exact.evaluate(problems.load("gosavi-1"), policy)
    found = [second.mean, second.variance, second.score, first.mean]
    assert found == list(map(to_last_digit, row.split()))


@pytest.mark.parametrize("solver", [exact.solve, exact.q_value_iteration])
def test_gosavi_table_1(solver):
    model = problems.load("gosavi-1")
    printed = ["44.84667", "53.03333", "51.86667", "49.28000"]
    assert list(solver(model, discount=0.8).q.flat) == list(map(to_last_digit, printed))
    average = solver(model)
    assert average.mean == to_last_digit("10.560000")
    np.testing.assert_allclose(average.q - average.q[0, 0] + 2.7, [[2.7, 10.98], [9.58, 6.9]])


@pytest.mark.parametrize(
    ("name", "penalty", "score", "policy"),
    [
        ("gosavi-2", 0.15, "3.932344", [0, 1]),
        ("gosavi-2-as-printed", 0.15, "1.307265", [0, 0]),
        ("gosavi-smdp", 0, "2.1044776", [0, 1]),
        ("gosavi-smdp", 0.15, "0.1673306", [1, 0]),
        ("two-state", 0, "0.666666667", None),
        ("three-state", 0, "0.800000000", None),
        ("two-loops", 0, "0.400000000", None),
        ("inventory", 10, "-4.499712", [2, 0, 2, 1, 0]),
        ("tijms", 0, f"{-95 / 219:.12f}", [0, 0, 0, 1, 1]),
        ("access-control", 0, "2.747642", None),
        ("river-swim", 0, "0.428622434", None),
        ("call-admission", 0, "8.6902987", None),
        ("load-unload", 0, "0.250000000", None),
    ],
)
def test_optima(name, penalty, score, policy):
    solution = exact.solve(problems.load(name).fully_observed(), penalty=penalty)
    assert solution.score == to_last_digit(score)
    assert policy is None or solution.policy.tolist() == policy


@pytest.mark.parametrize(
    ("penalty", "age", "score"), [(0.1, 8, "-0.831245"), (0.3, 7, "-1.230059")]
)
def test_maintenance(penalty, age, score):
    solution = exact.solve(problems.load("maintenance"), penalty=penalty)
    assert (solution.policy.argmax(), solution.score) == (age, to_last_digit(score))


def test_the_misprinted_example():
    found = exact.evaluate(problems.load("gosavi-2-as-printed"), [0, 1], penalty=0.15)
    assert [found.mean, found.variance, found.score] == pytest.approx([6.6, 39.12, 0.732])


def test_the_variance_of_the_total():
    assert exact.solve(problems.load("gosavi-2"), 0.15).total_variance == to_last_digit("80.9")


def test_three_state_with_the_given_weights():
    first = 1 / (1 + np.exp(-2 * np.array([18, 18, 10]) / 18))
    found = exact.evaluate(problems.load("three-state"), np.stack([first, 1 - first], 1))
    assert found.mean == to_last_digit("0.294197473")


def test_the_two_loops():
    assert sorted(set(exact.enumerate_policies(problems.load("two-loops")).mean)) == [0.2, 0.4]


def test_always_accepting_calls():
    model = problems.load("call-admission")
    accept = model.labels.actions.index("accept")
    policy = np.where(model.allowed[:, accept], accept, 1 - accept)
    assert exact.evaluate(model, policy).mean == to_last_digit("8.4725913")


def test_the_best_memoryless_policy_of_load_unload():
    grid = np.stack(np.meshgrid(*[np.linspace(0, 1, 21)] * 3), -1)
    means = exact.evaluate(problems.load("load-unload"), np.stack([grid, 1 - grid], -1)).mean
    assert means.max() == pytest.approx(0.0625, abs=1e-12)


def test_the_four_solutions_of_equation_3_for_the_inventory():
    scores = [found.score for found in exact.bellman_solutions(problems.load("inventory"), 10)]
    assert scores == list(map(to_last_digit, ["-4.499712", "-5.376006", "-6.381884", "-6.960000"]))
