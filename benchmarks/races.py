"""The library against Numba and against plain JAX, as rows of Markdown tables."""

import re
import time
from pathlib import Path
from unittest import mock

import contenders
import numpy as np
import plain
import user_learners
from contenders import SPARSE, TASKS, Task, check_same_work, seconds

import jaxrl_vp as vp
from jaxrl_vp.engine.planning import tracing

# The seeds for each size: fewer on large tables, so that each has the steps to visit them.
SEEDS = {(2, 2): 4096, (10, 4): 4096, (100, 4): 1024, SPARSE: 64}
RUN_SECONDS, ROUNDS = 0.6, 5


def steps_for(run, seeds):
    """Find a number of steps that adds about RUN_SECONDS to the fixed cost of a call."""
    run(seeds, 1)
    fixed, steps = seconds(run, seeds, 1), 2

    def added():
        return max(seconds(run, seeds, steps) - fixed, 1e-4)

    # A second try rules out a pause of the machine.
    while (taken := added()) < RUN_SECONDS / 2 or (taken := added()) < RUN_SECONDS / 2:
        steps = int(steps * min(30, 1.1 * RUN_SECONDS / taken))
    return steps


def best_rates(seeds, *runs):
    """Steps a second for each (run, steps). They take turns, so that noise falls on all alike."""

    def rate(run, steps):
        time.sleep(0.1)  # Numba's threads spin for a while after they finish
        return seeds * steps / seconds(run, seeds, steps)

    rounds = [[rate(*each) for each in runs] for _ in range(ROUNDS)]
    return [max(each) for each in zip(*rounds, strict=True)]


def against_numba(name, size):
    """Return the millions of steps a second of ours, Numba and plain JAX, and our compile time."""
    task = TASKS[name]
    ours, numba = contenders.library(task, size), contenders.scalar_numba(task, size)
    compiling = seconds(ours, 1, 1)
    seeds, steps = task.length or (SEEDS[size], steps_for(numba, SEEDS[size]))
    check_same_work("Numba", ours(seeds, steps), numba(seeds, steps))
    rates = best_rates(seeds, (ours, steps), (numba, steps))

    in_jax = np.nan if task.length else plain_rate(task, size, ours)
    return *(each / 1e6 for each in (*rates, in_jax)), compiling


def plain_rate(task, size, ours):
    run, seeds = contenders.plain_jax(task, size), SEEDS[size]
    steps = steps_for(run, seeds)
    began, found = time.perf_counter(), run(seeds, steps)
    taken = time.perf_counter() - began
    check_same_work("plain JAX", ours(seeds, steps), found)
    return seeds * steps / taken


def numba_rows(races):
    yield "| Learner | Size | Ours | Numba | Plain JAX | x Numba | x plain JAX | Compiling, s |"
    yield "|---|---|--:|--:|--:|--:|--:|--:|"
    for (name, size), (ours, numba, in_jax, compiling) in races.items():
        rates = (
            f"{ours:,.1f} | {numba:.1f} | {in_jax:.2g} | {ours / numba:.2f} | {ours / in_jax:.0f}"
        )
        cells = f"{rates} | {compiling:.1f}".replace("nan", "")
        yield f"| {name} | {size[0]:,} x {size[1]} | {cells} |"


def user_rows():
    model, puck = contenders.random_model(10, 4), vp.envs.Puck()
    with_networks = vp.learners.ActorCritic(critic="network")
    races = {
        "Replay with a network": (model, user_learners.ReplayNetwork()),
        "Posterior sampling": (model, user_learners.PosteriorSampling()),
        "Zap Q": (model, user_learners.ZapQ()),
        "Dyna": (model, user_learners.Dyna()),
        "`ActorCritic` with networks, on the puck": (puck, with_networks),
    }
    yield from ("| Learner | 1 seed | 32 seeds | 1,024 seeds |", "|---|--:|--:|--:|")
    for name, (problem, learner) in races.items():
        runs = (
            contenders.sweeper(problem, learner, "earned"),
            plain.sweeper(problem, learner, "earned"),
        )
        cells = []
        for seeds in 1, 32, 1024:
            lengths = [steps_for(run, seeds) for run in runs]
            ours, theirs = best_rates(seeds, *zip(runs, lengths, strict=True))
            cells.append(f"{ours / theirs:.1f} ({ours / 1e3:,.0f})")
        check_same_work(name, *(run(seeds, min(lengths)) for run in runs))
        yield f"| {name} | {' | '.join(cells)} |"


def manual_against_built_in(docs: Path):
    """The speed of the learner that the manual teaches, over that of the library's Q-learning."""
    example = re.search(r"```python\n(.*?)\nresult =", (docs / "extending.md").read_text(), re.S)
    names = {"__name__": __name__}
    exec(example[1], names)
    mine = names["MyQ"]()
    twins = mine, vp.learners.QLearning(mine.discount, step_size=mine.step_size, stretch=1.0)
    runs = [contenders.library(Task(each, "q"), (2, 2)) for each in twins]
    check_same_work("the manual's learner", *(run(4096, 1000) for run in runs))
    steps = steps_for(runs[1], 4096)
    user, built_in = best_rates(4096, *((run, steps) for run in runs))
    return user / built_in


def cost_of_totals(name, size):
    """The share of its speed that a learner loses to summing the reward and the time."""
    run, seeds = contenders.library(TASKS[name], size), SEEDS[size]

    def without(seeds, steps):
        with mock.patch.object(tracing, "_tallied", lambda earned, elapsed, _: (earned, elapsed)):
            return run(seeds, steps)

    steps = steps_for(run, seeds)
    without(1, 1)
    tries = [best_rates(seeds, (run, steps), (without, steps)) for _ in range(2)]
    summing, bare = map(max, zip(*tries, strict=True))
    return 1 - summing / bare


def large_table_rate():
    """Millions of A-1's steps a second on 8,000 states."""
    model = vp.problems.load("garnet", states=8000, actions=4, successors=5)
    run = contenders.sweeper(model, TASKS["A-1"].learner, "q")
    return best_rates(32, (run, steps_for(run, 32)))[0] / 1e6
