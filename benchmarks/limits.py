"""The process time of `exact.solve` under limits, on a random model of 1,000 states and 10 actions.

Each limit lies between the rate of the risk-neutral policy and the lowest possible, so it binds.

    python benchmarks/limits.py
"""

import time

import numpy as np

import jaxrl_vp as vp


def main() -> None:
    model, rng = vp.problems.load("garnet", states=1000, actions=10), np.random.default_rng(0)
    for name in "a", "b":
        model = model.with_measure(name, rng.random(model.allowed.shape))
    free = vp.exact.solve(model)
    a, b, variance = *free.measures.values(), free.variance
    cases = {"a": a / 2}, {"a": a / 2, "b": b / 2}, {"variance": variance / 2}
    for limits in cases:
        start = time.process_time()
        found = vp.exact.solve(model, at_most=limits)
        seconds = time.process_time() - start
        print(f"{', '.join(limits):10} {seconds:5.1f} s, mean {found.mean:.6f} of {free.mean:.6f}")
        assert found.is_global
        assert min(found.prices.values()) > 0


if __name__ == "__main__":
    main()
