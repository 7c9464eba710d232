"""Checks that tell the author of a learner or an environment what is wrong with it."""

from jaxrl_vp.conformance.checks import check_environment, check_learner

__all__ = ["check_environment", "check_learner"]
