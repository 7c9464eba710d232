"""How well the search for TotalVariance does, and how long the risk-averse solvers take.

    python benchmarks/risk.py [search] [large]

Times are process time. The exit status is 1 if the search finds under 95% of the optima, or is ever
worse than a simpler policy, or if a solve takes longer than its limit.
"""

import sys
import time

import numpy as np

import jaxrl_vp as vp
from jaxrl_vp import exact

MODELS, PENALTIES, LEAST_SHARE = 200, (0.05, 0.2, 1.0), 0.95
LIMITS_IN_SECONDS = {
    vp.MeanCVaR(0.1): 10,
    vp.Downside(5, 1): 10,
    vp.TotalVariance(0.2): 60,
    vp.TotalVariance(1): 60,
}


def simpler_scores(model: vp.Model, risk: vp.TotalVariance) -> np.ndarray:
    """The scores of the risk-neutral policy, and of the optimum for one reward's variance."""
    policies = [exact.solve(model, penalty).policy for penalty in (0, risk.penalty)]
    return exact.evaluate(model, np.eye(model.n_actions)[policies], risk=risk).score


def search() -> bool:
    models = [
        vp.problems.load("garnet", states=6, actions=3, successors=2 + seed % 5, seed=seed)
        for seed in range(MODELS)
    ]
    passed = True
    for risk in map(vp.TotalVariance, PENALTIES):
        best, found = (
            np.array([exact.solve(model, risk=risk, exhaustive=x).score for model in models])
            for x in (True, False)
        )
        simpler = np.array([simpler_scores(model, risk) for model in models]).T
        own, neutral, papers = (np.mean(scores >= best - 1e-9) for scores in (found, *simpler))
        worse = np.sum(found < simpler.max(axis=0) - 1e-9)
        print(
            f"penalty {risk.penalty:g}: optimal in {own:.1%} of {MODELS} models, against "
            f"{neutral:.1%} for the risk-neutral policy and {papers:.1%} for MeanVariance; "
            f"worse than either in {worse}"
        )
        passed &= own >= LEAST_SHARE and not worse
    return passed


def large() -> bool:
    model, passed = vp.problems.load("garnet", states=1000, actions=10), True
    for risk, limit in LIMITS_IN_SECONDS.items():
        began = time.process_time()
        score = exact.solve(model, risk=risk).score
        seconds = time.process_time() - began
        others = ""
        if isinstance(risk, vp.TotalVariance):
            others = f", against {simpler_scores(model, risk).round(4)} for the simpler policies"
        print(f"{risk}: {seconds:.1f} s, score {score:.4f}{others}")
        passed &= seconds < limit
    return passed


if __name__ == "__main__":
    parts = {"search": search, "large": large}
    results = [parts[name]() for name in sys.argv[1:] or parts]
    sys.exit(not all(results))
