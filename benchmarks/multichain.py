"""Solve 200 random multichain models of 1,000 to 10,000 states, and check each by another method.

    python benchmarks/multichain.py [count]

Times are process time. The exit status is 1 if any answer is off, or takes longer than the limit.
"""

import sys
import time
from pathlib import Path

import pandas as pd

from jaxrl_vp import exact

sys.path.insert(0, str(Path(__file__).parents[1] / "tests" / "kit"))
from multichain_families import draw

LIMIT_SECONDS = 10
AGREEMENT = 1e-8


def measure(seed: int) -> dict[str, object]:
    family, model, best_mean = draw(seed)
    began = time.process_time()
    mean = exact.solve(model).mean
    seconds = time.process_time() - began
    error = abs(mean - best_mean())
    print(f"{seed}: {family}, {seconds:.2f} s, off by {error:.0e}", file=sys.stderr)
    return {"family": family, "seconds": seconds, "error": error}


def main(count: int = 200) -> int:
    runs = pd.DataFrame(map(measure, range(count))).rename_axis("seed")
    summary = runs.groupby("family", sort=False).agg(
        models=("seconds", "size"),
        median_seconds=("seconds", "median"),
        worst_seconds=("seconds", "max"),
        worst_error=("error", "max"),
    )
    print(summary.to_string(float_format="{:.2g}".format))
    failed = runs[~((runs.seconds <= LIMIT_SECONDS) & (runs.error <= AGREEMENT))]
    if len(failed):
        print(f"Over {LIMIT_SECONDS} s, or off by over {AGREEMENT:g}:\n{failed}", file=sys.stderr)
    return int(len(failed) > 0)


if __name__ == "__main__":
    sys.exit(main(*map(int, sys.argv[1:])))
