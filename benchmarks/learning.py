"""How often, and how precisely, a mean-variance learner learns with its default settings.

Usage: python benchmarks/learning.py [shares] [invariance] [precision] [--learner NAME]

Prints Markdown tables, and exits with status 1 if a requirement is missed. Nothing here is timed.
"""

import argparse
import dataclasses
import sys
from collections.abc import Iterator
from pathlib import Path

import numpy as np

import jaxrl_vp as vp
from jaxrl_vp.learners import registry

STEPS = (100_000, 1_000_000)
PRECISION_STEPS = (1_000_000, 10_000_000, 100_000_000)
SEEDS_FOR_EACH_RANDOM_MODEL = 16

REQUIRED = 0.95  # the share of runs that must be solved

# Each problem's name and penalties.
NAMED = [
    ("gosavi-2", [0.15, 0.5, 2]),
    ("gosavi-smdp", [0, 0.15]),
    ("inventory", [10]),
    ("two-loops", [0, 1]),
    ("river-swim", [0.5]),
    ("tijms", [0, 0.2]),
    ("access-control", [0, 0.1]),
    ("maintenance", [0.1]),
]

Row = tuple[list[str], bool]  # cells, and whether the requirement is met


def random_model(seed: int, outlier: str) -> vp.Model:
    """Four states and three actions, with rewards from 0 to 10 but for one outlier."""
    random = np.random.default_rng(seed)
    transitions, rewards = random.dirichlet(np.ones(4), (4, 3)), random.uniform(0, 10, (4, 3, 4))
    if outlier == "jackpot":
        transitions[0, 0] = 0.001, *(0.999 * random.dirichlet(np.ones(3)))
        rewards[0, 0, 0] = 10_000
    elif outlier == "pit":
        rewards[0, 0] = -10_000
    return vp.Model.from_arrays(transitions, rewards)


def outcomes(
    model: vp.Model, penalty: float, seeds: range, options: argparse.Namespace
) -> np.ndarray:
    """Say of each (seed, step) whether its policy is (solved, optimal).

    Solved means a regret of at most 1% of the uniformly random policy's.
    """
    learner, threads = registry.lookup(options.learner)(penalty), options.threads
    trace = vp.sweep(model, learner, seeds, STEPS[-1], record=STEPS, threads=threads).trace
    policies = trace["policy"].transpose("seed", "step", ...).values
    best = vp.exact.solve(model, penalty).score
    regret = best - vp.exact.evaluate(model, policies, penalty).score
    tolerance = 0.01 * (best - vp.exact.evaluate(model, model.uniform_policy, penalty).score)
    return np.stack([regret <= tolerance, regret <= 1e-9 * (1 + abs(best))], axis=-1)


def shares(options: argparse.Namespace) -> Iterator[Row]:
    def row(name: str, penalty: float, found: np.ndarray) -> Row:
        (early, _), (solved, optimal) = found.mean(axis=0)
        percentages = [f"{share:.0%}" for share in (early, solved, optimal)]
        return [name, f"{penalty:g}", str(len(found)), *percentages], solved >= REQUIRED

    cases = [(name, vp.problems.load(name), *rest) for name, *rest in NAMED]
    if options.models:
        cases.append(("machine.csv", vp.read_model(options.models / "machine.csv"), [0, 0.15]))
    for name, model, penalties in cases:
        for penalty in penalties:
            found = outcomes(model, penalty, range(options.seeds), options)
            yield row(f"`{name}`", penalty, found)
    each = SEEDS_FOR_EACH_RANDOM_MODEL
    for outlier in ("no outlier", "jackpot", "pit"):
        by_model = [
            outcomes(random_model(k, outlier), 2, range(k * each, (k + 1) * each), options)
            for k in range(max(1, options.seeds // each))
        ]
        yield row(f"random, {outlier}", 2, np.concatenate(by_model))


def invariance(options: argparse.Namespace) -> Iterator[Row]:
    """Use problems with near ties, where lost digits would change the policy."""
    for name, penalty in [("maintenance", 0.1), ("tijms", 0.2)]:
        model, seeds = vp.problems.load(name), range(options.seeds)
        original = outcomes(model, penalty, seeds, options)[..., 0]
        changes = {"times 1,000": (1000, 0)} | (
            {} if model.has_durations else {"plus 1,000": (1, 1000)}
        )
        for change, (factor, shift) in changes.items():
            rewards = factor * model.outcomes.reward + shift
            moved = dataclasses.replace(model, outcomes=model.outcomes._replace(reward=rewards))
            solved = outcomes(moved, penalty / factor, seeds, options)[..., 0]
            differ = np.sum(solved != original, axis=0)
            # The runs are paired, so by chance a run is as likely to be gained as lost.
            is_noise = abs(solved.sum(axis=0) - original.sum(axis=0)) <= 3 * np.sqrt(differ)
            pairs = zip(original.mean(axis=0), solved.mean(axis=0), strict=True)
            cells = [f"{before:.0%} to {after:.0%}" for before, after in pairs]
            yield [f"`{name}`", change, str(len(seeds)), *cells, str(differ[-1])], is_noise.all()


def precision(options: argparse.Namespace) -> Iterator[Row]:
    model, learner = vp.problems.load("gosavi-2"), registry.lookup(options.learner)(0.15)
    seeds, steps = max(1, options.seeds // 4), PRECISION_STEPS
    trace = vp.sweep(model, learner, seeds, steps[-1], record=steps, threads=options.threads).trace
    exact = vp.exact.solve(model, learner.penalty)
    for name in ("mean", "variance"):
        error = trace[name].astype(float) - getattr(exact, name)
        errors = np.sqrt((error**2).mean("seed")).values
        ratio = errors[-1] / errors[-2]
        yield [name, str(seeds), *(f"{each:.2g}" for each in errors), f"{ratio:.2f}"], ratio < 0.6


PARTS = {
    "shares": (
        shares,
        ["Problem", "Penalty", "Runs", "Solved at 100,000", "at 1,000,000", "Optimal"],
    ),
    "invariance": (
        invariance,
        ["Problem", "Rewards", "Runs", "Solved at 100,000", "at 1,000,000", "Runs that differ"],
    ),
    "precision": (
        precision,
        ["Estimate", "Runs", "Error at 1,000,000", "10,000,000", "100,000,000", "Last ratio"],
    ),
}


def main(arguments: list[str] | None = None) -> int:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("parts", nargs="*", help=f"any of {', '.join(PARTS)}; all by default")
    names = "variance-penalized-q", "certainty-equivalence"
    parser.add_argument("--learner", choices=names, default=names[0])
    parser.add_argument("--models", type=Path, help="a folder that holds machine.csv")
    parser.add_argument("--seeds", type=int, default=48, help="precision uses a quarter of them")
    parser.add_argument("--threads", type=int)
    options = parser.parse_args(arguments)
    if unknown := set(options.parts) - set(PARTS):
        parser.error(f"unknown part {min(unknown)!r}")
    all_met = True
    for part in options.parts or PARTS:
        rows, header = PARTS[part]
        print(f"\n| {' | '.join(header)} | Met |\n|{'---|' * (len(header) + 1)}")
        for cells, is_met in rows(options):
            print(f"| {' | '.join(cells)} | {'yes' if is_met else 'NO'} |", flush=True)
            all_met &= is_met
    return 0 if all_met else 1


if __name__ == "__main__":
    sys.exit(main())
