"""Changes that must not matter never turn a failure into a pass."""

from dataclasses import replace

import numpy as np
import pytest
from synthetic_runs import result_of, tables

import jaxrl_vp as vp
from jaxrl_vp.learners import published

AVERAGE = vp.MeanVariance()
SEEDS = 32
COSTS = 1, 1e3, 1e6, 1e12
THREE_STATE = vp.problems.load("three-state")
FEATURES = vp.policies.Softmax(features=vp.problems.features("three-state"))


def model_of(rows, start=0):
    names = "state", "action", "next_state", "probability", "reward"
    model = vp.Model.from_frame(dict(zip(names, zip(*rows, strict=True), strict=True)))
    return model.with_start({str(start): 1})


def judge(model, objective, actions=None, **estimates):
    """Compare seeds that all hold the same estimates."""
    alike = {name: np.broadcast_to(x, (SEEDS, 1, *np.shape(x))) for name, x in estimates.items()}
    if actions is not None:
        alike["policy"] = tables(*[actions] * SEEDS, n_actions=model.n_actions)
    return vp.compare(result_of(model, objective, [10**9], **alike))


def solve(model, objective):
    return vp.exact.solve(model, risk=objective)


def random_rows(rng, states=4):
    """Two actions in each state. Noise and a bonus of the state can each dwarf the choice."""
    noise, bonus = 10 ** rng.uniform(-2, 1.5, 2)
    rows = []
    for state, level in enumerate(bonus * rng.normal(size=states)):
        for action in range(2):
            rewards = level + rng.normal() + noise * rng.normal(size=2)
            targets = (state + 1) % states, rng.integers(states)
            rows += [
                (state, action, *each) for each in zip(targets, (0.7, 0.3), rewards, strict=True)
            ]
    return rows


def variants(rows, objective):
    """Yield the problem as it is and then changed, with the factor on its rewards."""
    states = {row[0] for row in rows}
    floor = min(row[-1] for row in rows) - 100 * np.ptp([row[-1] for row in rows])
    is_squared = "variance" in objective.risk_name
    yield model_of(rows), objective, 1
    for cost in COSTS:
        yield model_of(rows + [(s, 2, 0, 1, floor - cost) for s in states]), objective, 1
    trap = [(s, 2, len(states), 1, floor) for s in (*states, len(states))]
    yield model_of(rows + trap), objective, 1
    for factor, shift in (1, 1e3), (1, -1e6), (1e-6, 0), (1e6, 0), (1e-3, 1):
        scaled = objective.priced(objective.penalty / factor) if is_squared else objective
        yield model_of([(*row[:-1], factor * row[-1] + shift) for row in rows]), scaled, factor


@pytest.mark.parametrize(
    "objective",
    [AVERAGE, vp.MeanVariance(0.05), vp.MeanCVaR(0.3, 0.5), vp.Discounted(0.9)],
    ids=str,
)
@pytest.mark.parametrize("seed", range(4))
def test_unused_actions_shifts_and_scales_change_no_failure(objective, seed):
    rng = np.random.default_rng(seed)
    rows, state, mistakes = random_rows(rng), rng.integers(4), rng.permutation([1, 0, 1, 0])
    sizes, found = np.geomspace(1e-4, 1e2, 4) * rng.uniform(0.3, 3), []
    for model, aim, factor in variants(rows, objective):
        best = solve(model, aim)
        worse = best.policy ^ np.pad(mistakes, (0, model.n_states - 4))
        policy, q_verdicts, means = judge(model, aim, worse).verdict == "fail", [], []
        for size in factor * sizes:
            q = best.q.copy()
            q[state, 1 - best.policy[state]] -= size
            own = {"mean": best.mean + size} if hasattr(best, "mean") else {}
            point = judge(model, aim, best.policy, q=q, **own).at()
            q_verdicts.append(point["q"].verdict)
            means += [point["own mean"].verdict == "pass" for _ in own]
        found.append((policy, q_verdicts, means))
    assert {"pass", "fail"} <= set(found[0][1])
    assert found == [found[0]] * len(found)


@pytest.mark.parametrize("cost", COSTS)
def test_a_policy_that_misses_the_prize_fails_whatever_an_unused_action_costs(cost):
    rows = []
    for s in range(20):
        rows += [(s, "left", max(s - 1, 0), 1, 0.05 * (s == 0)), (s, "jump", 0, 1, -cost)]
        rows += [(s, "right", min(s + 1, 19), 0.6, s == 19), (s, "right", max(s - 1, 0), 0.4, 0)]
    model = model_of([(*row[:-1], float(row[-1])) for row in rows])
    assert judge(model, AVERAGE, [model.labels.actions.index("left")] * 20).verdict == "fail"


@pytest.mark.parametrize("cost", COSTS)
def test_noise_does_not_let_the_worse_of_two_actions_pass(cost):
    rows = [(0, action, 0, 0.5, action + noise) for action in (0, 1) for noise in (-500, 500)]
    assert judge(model_of([*rows, (0, 2, 0, 1, -cost)]), AVERAGE, [0]).verdict == "undecided"


@pytest.mark.parametrize("shift", [0, 1e8, 1e13])
def test_an_optimum_that_always_pays_the_same_still_has_a_scale(shift):
    model = model_of([(0, action, 0, 1, shift + r) for action, r in enumerate([3, 1, -1e12])])
    assert judge(model, AVERAGE, [1]).verdict != "pass"
    assert judge(model, AVERAGE, [0], mean=shift + 2.5).verdict != "pass"
    if shift < 1e12:
        assert judge(model, AVERAGE, [0], mean=shift + 3.00001).verdict == "pass"


@pytest.mark.parametrize("cost", COSTS)
@pytest.mark.parametrize(("constant", "error"), [(0.0, 1.0), (3.0, 0.05)])
def test_an_unused_cost_does_not_excuse_an_estimate_of_a_constant(cost, constant, error):
    model = model_of([(0, 0, 0, 1, constant), (0, 1, 0, 1, constant - cost)])
    assert judge(model, AVERAGE, [0], mean=constant + error).verdict != "pass"
    assert judge(model, AVERAGE, [0], mean=constant).verdict == "pass"


def test_a_scale_that_rests_on_an_unused_action_is_pointed_out():
    model = model_of([(0, 0, 0, 1, 0.0), (0, 1, 0, 1, -1e6)])
    assert "nearest other reward" in judge(model, AVERAGE, [0], mean=1.0).at().notes[0]
    assert not judge(model, AVERAGE, [1], mean=1.0).at().notes


def test_q_values_are_judged_where_the_optimum_lives_and_exploration_seldom_goes():
    model = vp.problems.load("river-swim")
    for objective in vp.Discounted(0.95), AVERAGE:
        best = solve(model, objective)
        q = best.q + 100 * (np.arange(model.n_states) >= 4)[:, None]
        assert judge(model, objective, q=best.q).verdict == "pass"
        assert judge(model, objective, q=q)["q"].verdict == "fail"


@pytest.mark.parametrize("objective", [AVERAGE, vp.Discounted(0.9)], ids=str)
def test_q_values_are_judged_where_only_the_learned_policy_goes(objective):
    # Every action that leads on through states 1 to 12 ties with going back to 0.
    rows = [(s, a, (s + 1) % 13 if a else 0, 1, 1.0) for s in range(13) for a in (0, 1)]
    model = model_of([*rows, (0, 2, 0, 1, 0.0)])
    q = solve(model, objective).q - 5 * (np.arange(13) == 11)[:, None]
    assert judge(model, objective, [0] * 13, q=q).verdict == "pass"
    assert judge(model, objective, [1] * 13, q=q).verdict == "fail"


@pytest.mark.parametrize("resting", [0.0, 1.0])
def test_an_absorbing_state_excuses_none_on_the_way_to_it(resting):
    rows = [(s, a, s + 1, 1, resting - 1.0 - a) for s in range(5) for a in (0, 1)]
    model, objective = model_of([*rows, (5, 0, 5, 1, resting)]), vp.Discounted(0.9999)
    exact = solve(model, objective).q
    assert judge(model, objective, q=exact).verdict == "pass"
    assert judge(model, objective, q=exact - (np.arange(6) == 3)[:, None]).verdict == "fail"


def test_a_policy_that_never_ends_an_episode_fails_beside_a_cliff():
    model = model_of([(0, 0, 1, 1, -1), (0, 1, 0, 1, -1), (0, 2, 0, 1, -100), (1, 0, 1, 1, 0)])
    assert judge(model, AVERAGE, [1, 0]).verdict == "fail"


@vp.pytree
class Wrapped:
    """Adds an estimate to a learner's own."""

    inner: object

    @property
    def objective(self):
        return self.inner.objective

    def init(self, key, spec):
        return self.inner.init(key, spec)

    def act(self, key, state, timestep):
        return self.inner.act(key, state, timestep)

    def update(self, state, transition):
        return self.inner.update(state, transition)

    def estimates(self, state, allowed):
        return self.inner.estimates(state, allowed) | {"extra": 7.0}


def verdicts(result):
    return {name: q.verdict for name, q in vp.compare(result).at().quantities.items() if q.verdict}


@pytest.mark.parametrize(
    "learner",
    [
        vp.learners.OLPOMDP(FEATURES),
        vp.learners.GPOMDP(FEATURES, trace_decay=0.0),
        published.OLPOMDP(FEATURES, weight_decay=0.02),
        vp.learners.LinearTD(FEATURES.features),
    ],
    ids=["features", "gradient", "weight decay", "td"],
)
def test_wrappers_change_no_verdict_even_from_a_file(learner, tmp_path):
    bare = vp.sweep(THREE_STATE, learner, SEEDS, 2000, record=None)
    wrapped = vp.sweep(THREE_STATE, Wrapped(Wrapped(learner)), SEEDS, 2000, record=None)
    wrapped.save(tmp_path / "run.nc")
    assert verdicts(bare)
    assert verdicts(bare) == verdicts(wrapped) == verdicts(vp.load_result(tmp_path / "run.nc"))


@pytest.mark.parametrize("name", ["gradient", "params", "regret", "policy mean", "share optimal"])
def test_an_added_estimate_excuses_no_policy(name):
    model = vp.problems.load("gosavi-1")
    assert judge(model, AVERAGE, [0, 0], **{name: 0.0}).verdict == "fail"


def test_a_right_estimate_does_not_pass_a_policy_that_is_short_of_a_bound():
    model, policy = vp.problems.load("load-unload"), [[0, 1], [0.5, 0.5], [1, 0]]
    found = judge(model, AVERAGE, policy=policy, mean=0.0625)
    assert (found["own mean"].verdict, found.verdict) == ("pass", "undecided")


@pytest.mark.parametrize("costs", [False, True])
def test_every_estimate_is_shown_whatever_its_name(costs):
    model = replace(vp.problems.load("gosavi-1"), costs=costs)
    best = vp.exact.solve(model)
    ours = judge(model, AVERAGE, q=best.q, mean=best.mean).at()
    names = "regret_bound", "share of wins", "path of least risk", "policy entropy", "true north"
    names += (
        "improvement",
        "gradient norm",
        "end point",
        "gradient",
        *ours.quantities.keys() - {"q"},
    )
    mine = {name: 1001.0 + k for k, name in enumerate(names)}
    found = judge(model, AVERAGE, q=best.q, mean=best.mean, **mine)
    rows = [line.split() for line in str(found).splitlines()]
    for name, value in mine.items():
        assert [*name.split(), f"{value:g}"] in [row[-len(name.split()) - 1 :] for row in rows]
    for name, quantity in ours.quantities.items():
        np.testing.assert_array_equal(found[name].by_seed, quantity.by_seed)
