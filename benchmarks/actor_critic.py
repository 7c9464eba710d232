"""ActorCritic with its default settings, on simulators that have no finite model.

Each seed's policy is simulated from fresh starts, halfway through its run and at the end. Prints
Markdown tables. Pendulum needs gymnax. For finite problems, see `benchmarks/hard.py actor-critic`.

Usage: python benchmarks/actor_critic.py [pendulum] [airline] [--seeds 16] [--steps 1000000]
"""

import argparse
from dataclasses import replace

import numpy as np
from control import table

import jaxrl_vp as vp
from jaxrl_vp.simulation import score_learned

BALANCED = -0.5  # the mean reward above which a pendulum counts as swung up and held


def mean_rewards(env, seeds: int, steps: int, threads: int | None, **scoring) -> dict:
    """Return each seed's mean reward, by the step at which its policy was recorded."""
    recorded = [steps // 2, steps]
    result = vp.sweep(
        env, vp.learners.ActorCritic(), seeds, steps, record=recorded, threads=threads
    )
    (case,) = result.cases()
    cases = {step: replace(case, final=case.trace.sel(step=step)) for step in recorded}
    return {k: score_learned(each, threads=threads, **scoring).mean for k, each in cases.items()}


def pendulum(seeds: int, steps: int, threads: int | None) -> None:
    means = mean_rewards(vp.envs.from_gymnax("Pendulum-v1"), seeds, steps, threads)
    table(
        f"Pendulum, {seeds} seeds: mean reward",
        ["Steps", "Median seed", "Worst seed", f"Seeds above {BALANCED}"],
        *(
            [f"{k:,}", f"{np.median(each):.3f}", f"{each.min():.3f}", f"{np.sum(each > BALANCED)}"]
            for k, each in means.items()
        ),
    )
    print(f"Above it both times: {np.all([each > BALANCED for each in means.values()], 0).sum()}\n")


def airline(seeds: int, steps: int, threads: int | None) -> None:
    env = vp.problems.load("airline")
    rule = vp.simulate(env, env.booking_rule(), 64, 40_000, warmup=1000, threads=threads)
    means = mean_rewards(env, seeds, steps, threads, horizon=4000)
    revenue, low, high, _ = rule.intervals["mean"]
    table(
        f"The airline, {seeds} seeds: revenue per day. EMSR-b earns {revenue:.1f} "
        f"({low:.1f} to {high:.1f}).",
        ["Steps", "Median seed", "Worst seed", "Median over EMSR-b", "Worst over EMSR-b"],
        *(
            [f"{k:,}", *(f"{x:.1f}" for x in found), *(f"{x / revenue:.1%}" for x in found)]
            for k, found in ((k, (np.median(each), each.min())) for k, each in means.items())
        ),
    )


def main() -> None:
    tasks = {"pendulum": pendulum, "airline": airline}
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("tasks", nargs="*", help=f"any of {', '.join(tasks)}; all by default")
    parser.add_argument("--seeds", type=int, default=16)
    parser.add_argument("--steps", type=int, default=1_000_000)
    parser.add_argument("--threads", type=int)
    options = parser.parse_args()
    if unknown := set(options.tasks) - set(tasks):
        parser.error(f"unknown task {min(unknown)!r}")
    for name in options.tasks or tasks:
        tasks[name](options.seeds, options.steps, options.threads)


if __name__ == "__main__":
    main()
