"""The algorithms of the two papers, step for step, faults included."""

from jaxrl_vp.learners.published.a1 import A1
from jaxrl_vp.learners.published.a2 import A2
from jaxrl_vp.learners.published.b1 import B1, B2
from jaxrl_vp.learners.published.olpomdp import PublishedOLPOMDP as OLPOMDP

__all__ = ["A1", "A2", "B1", "B2", "OLPOMDP"]
