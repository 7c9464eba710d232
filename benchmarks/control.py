"""Learning with continuous controls and with networks.

    python benchmarks/control.py [--threads N]

The exit status is 1 if a requirement is missed. CartPole is left out unless gymnax is installed.
"""

import argparse
import sys
from dataclasses import replace
from importlib.util import find_spec

import numpy as np

import jaxrl_vp as vp
from jaxrl_vp.analysis.statistics.intervals import mean_interval, wilson_interval
from jaxrl_vp.simulation import score_learned

GAIN_TOLERANCE = 0.05
OPTIMAL_SHARE = 0.95


def regulator(threads: int | None, seeds: int = 256, steps: int = 1_000_000) -> bool:
    env = vp.problems.load("regulator")
    result = vp.sweep(env, vp.learners.OLPOMDP(), seeds, steps, record=None, threads=threads)
    learned, best = result.final["params"].values, vp.exact.regulator.solve(env).params

    def error(params: np.ndarray) -> np.ndarray:
        return np.linalg.norm(params - best, axis=(-2, -1)) / np.linalg.norm(best)

    errors, of_mean = error(learned), error(learned.mean(axis=0))
    table(
        f"OLPOMDP on the regulator, {seeds:,} seeds of {steps:,} steps: error of the gain",
        ["Of the mean gain", "Median seed", "Worst seed", "Seeds within 5%", "Overflowed"],
        [
            *(f"{each:.1%}" for each in (of_mean, np.median(errors), errors.max())),
            f"{np.mean(errors <= GAIN_TOLERANCE):.1%}",
            str(np.isnan(errors).sum()),
        ],
    )
    return bool(max(of_mean, np.median(errors)) <= GAIN_TOLERANCE)


def networks(threads: int | None, seeds: int = 32, steps: int = 200_000) -> bool:
    tasks = {"puck": (vp.problems.load("puck"), vp.policies.Gaussian(hidden=(32,)))}
    if find_spec("gymnax"):
        tasks["CartPole"] = vp.envs.from_gymnax("CartPole-v1"), vp.policies.MLP()
    rows, is_met = [], True
    for name, (env, policy) in tasks.items():
        learner = vp.learners.OLPOMDP(policy)
        (case,) = vp.sweep(env, learner, seeds, steps, record=[0], threads=threads).cases()
        start, end = (
            score_learned(each, threads=threads).mean
            for each in (replace(case, final=case.trace.isel(step=0)), case)
        )
        intervals = map(mean_interval, (start, end, end - start))
        cells = ["{:.4f} ({:.4f} to {:.4f})".format(*each) for each in intervals]
        rows.append([name, *cells, f"{np.sum(end > start)} of {seeds}"])
        is_met &= bool(mean_interval(end - start).low > 0)
    table(
        f"OLPOMDP with a network, {seeds} seeds of {steps:,} steps: mean reward (95% interval)",
        ["Task", "At the start", "At the end", "Paired gain", "Seeds that gained"],
        *rows,
    )
    return is_met


def neural_a1(threads: int | None, seeds: int = 128, steps: int = 100_000) -> bool:
    model, learner = vp.problems.load("gosavi-1"), vp.learners.NeuralModelBuildingQ(discount=0.8)
    final = vp.sweep(model, learner, seeds, steps, record=None, threads=threads).final
    solution = vp.exact.solve(model, discount=0.8)
    optimal = (final["policy"].values == np.eye(2)[solution.policy]).all(axis=(1, 2)).sum()
    share = wilson_interval(optimal, seeds)
    bias = abs(final["q"].values.mean(axis=0) / solution.q - 1).max()
    table(
        f"Neural A-1 on gosavi-1, {seeds} seeds of {steps:,} steps",
        ["Optimal seeds, with a 95% interval", "Largest error of a mean Q-value"],
        ["{:.1%} ({:.1%} to {:.1%})".format(*share), f"{bias:.2%}"],
    )
    return bool(share.estimate >= OPTIMAL_SHARE)


def table(caption: str, header: list[str], *rows: list[str]) -> None:
    lines = (f"| {' | '.join(row)} |" for row in (header, ["---"] * len(header), *rows))
    print(caption, "", *lines, "", sep="\n", flush=True)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--threads", type=int)
    threads = parser.parse_args().threads
    met = [part(threads) for part in (regulator, networks, neural_a1)]
    return 0 if all(met) else 1


if __name__ == "__main__":
    sys.exit(main())
