"""Named problems: standard models and simulators to try a learner or a solver on."""

from jaxrl_vp.problems.registry import ProblemEntry, catalogue, features, load, names

__all__ = ["ProblemEntry", "catalogue", "features", "load", "names"]
