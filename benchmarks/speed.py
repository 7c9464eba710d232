"""Time the library beside plain JAX and scalar Numba, and write the figures of docs/performance.md.

Usage: python benchmarks/speed.py    (needs the `bench` extra, and an idle machine)

The learners' table is kept for each minor version of JAX, so run it once in each environment.
"""

import functools
import multiprocessing
import os
import platform
import re
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from importlib.metadata import version
from pathlib import Path

import contenders
import solvers
from contenders import TASKS, Task, check_same_work, seconds

import jaxrl_vp as vp

DOCS = Path(__file__).resolve().parent.parent / "docs"
SEEDS, SIZES, ROUNDS = 4096, [(2, 2), (10, 4), (100, 4)], 5
RUN_SECONDS = 0.7
SMALL_SWEEP = """
import jaxrl_vp as vp
vp.sweep(vp.problems.load("gosavi-2"), vp.learners.VariancePenalizedQ(0.15), seeds=64, steps=1000)
"""
MAIN_JOB = "run gosavi-2 variance-penalized-q --set penalty=0.15 --seeds 1024 --steps 100000"


def best_rates(runs, steps):
    """Millions of steps a second for each. They take turns, so that noise falls on all alike."""

    def timed(run):
        time.sleep(0.3)  # Numba's threads spin for a while after they finish
        return seconds(run, SEEDS, steps)

    times = [[timed(run) for run in runs] for _ in range(ROUNDS)]
    return [SEEDS * steps / min(each) / 1e6 for each in zip(*times, strict=True)]


def race(name, size):
    task, checked_steps = TASKS[name], 200 if size[0] > 10 else 1000
    ours, numba, plain = (
        make(task, size)
        for make in (contenders.library, contenders.scalar_numba, contenders.plain_jax)
    )
    compiling = seconds(ours, 1, 1)
    expected = ours(SEEDS, checked_steps)
    check_same_work("plain JAX", expected, plain(SEEDS, checked_steps))
    plain_rate = SEEDS * checked_steps / seconds(plain, SEEDS, checked_steps) / 1e6

    numba(2, 100)
    steps = max(5000, int(2000 * RUN_SECONDS / seconds(numba, SEEDS, 2000)))
    check_same_work("Numba", ours(SEEDS, steps), numba(SEEDS, steps))
    return *best_rates([ours, numba], steps), plain_rate, compiling


def learner_rows(races):
    yield "| Learner | Size | Ours | Numba | Plain JAX | x Numba | x plain JAX | Compiling, s |"
    yield "|---|---|--:|--:|--:|--:|--:|--:|"
    for (name, size), (ours, numba, plain, compiling) in races.items():
        rates = f"{ours:,.0f} | {numba:.0f} | {plain:.2g} | {ours / numba:.2f} | {ours / plain:.0f}"
        yield f"| {name} | {size[0]} x {size[1]} | {rates} | {compiling:.1f} |"


def user_against_built_in():
    """The learner that the manual teaches, against the library's own Q-learning."""
    example = re.search(r"```python\n(.*?)\nresult =", (DOCS / "extending.md").read_text(), re.S)
    names = {"__name__": __name__}
    exec(example[1], names)
    mine = names["MyQ"]()
    twins = mine, vp.learners.QLearning(mine.discount, step_size=mine.step_size, stretch=1.0)
    runs = [contenders.library(Task(each, "q", ""), (2, 2)) for each in twins]
    check_same_work("the manual's learner", *(run(SEEDS, 1000) for run in runs))
    user, built_in = best_rates(runs, 50_000)
    return user / built_in


def command(*arguments):
    """Return the best seconds of three fresh Python processes, and their peak memory."""
    with tempfile.TemporaryDirectory() as folder:
        options = {"cwd": folder, "check": True, "capture_output": True}
        start = functools.partial(subprocess.run, [sys.executable, *arguments], **options)
        taken = min(seconds(start) for _ in range(3))
    return taken, solvers.peak_bytes(of_children=True)


def comparing():
    model, learner = vp.problems.load("gosavi-2"), vp.learners.VariancePenalizedQ(0.15)
    result = vp.sweep(model, learner, SEEDS, 9900, record=vp.Record(every=100), progress=False)
    return seconds(lambda: str(vp.compare(result))), solvers.peak_bytes()


def growth(states, seeds, steps):
    run = contenders.library(TASKS["A-1"], (states, 4))
    run(1, 1)
    return min(seconds(run, seeds, steps) for _ in range(2)), solvers.peak_bytes()


def million_seeds(steps):
    model, learner = vp.problems.load("gosavi-2"), vp.learners.VariancePenalizedQ(0.15)
    taken = seconds(lambda: vp.sweep(model, learner, 10**6, steps, record=None, progress=False))
    return taken, solvers.peak_bytes()


JOBS = {
    "First result of a small sweep, from a cold process": (command, "-c", SMALL_SWEEP),
    "The README's `run`, with its page": (command, "-m", "jaxrl_vp", *MAIN_JOB.split()),
    "`compare`, 4,096 seeds at 100 steps of `gosavi-2`, imports included": (comparing,),
    "A-1, 100 x 4, 4,096 seeds, 10,000 steps": (growth, 100, SEEDS, 10_000),
    "Ten times the seeds": (growth, 100, 10 * SEEDS, 10_000),
    "Ten times the steps": (growth, 100, SEEDS, 100_000),
    "Ten times the states, and so 100 times the outcomes": (growth, 1000, SEEDS, 10_000),
    "`VariancePenalizedQ`, `gosavi-2`, a million seeds, 100 steps": (million_seeds, 100),
    "The same, 1,000 steps": (million_seeds, 1000),
}


def job_rows():
    yield from ("| Job | Seconds | Peak memory |", "|---|--:|--:|")
    # A child of the fork server does not inherit this process's peak memory.
    context = multiprocessing.get_context("forkserver")
    with ProcessPoolExecutor(1, context, max_tasks_per_child=1) as pool:
        for name, job in JOBS.items():
            taken, peak = pool.submit(*job).result()
            yield f"| {name} | {taken:.2g} | {peak / 1e6:,.0f} MB |"


def draw(races, ax):
    places = range(len(races))
    for k, who in enumerate(("jaxrl_vp", "scalar Numba", "plain JAX")):
        rates = [each[k] for each in races.values()]
        ax.scatter(rates, places, label=who, marker="osx"[k], zorder=3)
    ax.set_yticks(places, [f"{name}, {size[0]} x {size[1]}" for name, size in races])
    ax.set(xscale="log", xlabel="millions of learner steps a second", ylim=(len(races), -1))
    ax.legend(ncols=3, loc="lower center", bbox_to_anchor=(0.4, 1), frameon=False)


def hardware():
    listing = Path("/proc/cpuinfo").read_text() if Path("/proc/cpuinfo").exists() else ""
    name = re.search(r"model name\s*: (.*)", listing)
    vectors = " with AVX-512" if "avx512f" in listing else " with AVX2" * ("avx2" in listing)
    return (
        f"{name[1] if name else platform.processor()}{vectors}, {os.cpu_count()} cores; Python "
        f"{platform.python_version()}, jax {version('jax')}, Numba {version('numba')}."
    )


def publish(name, rows):
    """Print a table, and put it between its markers in the page."""
    page, text = DOCS / "performance.md", "\n".join([hardware(), "", *rows])
    print(text, end="\n\n", flush=True)
    opening, closing = f"<!-- {name} -->", "<!-- end -->"
    before, found, rest = page.read_text().partition(opening)
    if not found:  # a version of JAX that has no table yet
        before, marker, after = before.partition("<!-- other versions -->")
        rest = f"{closing}\n\n{marker}{after}"
    page.write_text(f"{before}{opening}\n{text}\n{closing}{rest.partition(closing)[2]}")


def main():
    races = {(name, size): race(name, size) for name in TASKS for size in SIZES}
    twin = (
        f"The manual's learner runs at {user_against_built_in():.2f} of its built-in twin's speed."
    )
    publish(
        f"learners on jax {version('jax').rpartition('.')[0]}", [*learner_rows(races), "", twin]
    )
    vp.analysis.save_plot(lambda ax: draw(races, ax), DOCS / "performance.png")
    publish("jobs", job_rows())
    publish("solvers", solvers.markdown_rows())


if __name__ == "__main__":
    main()
