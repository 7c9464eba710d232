"""What a learner or a solver maximises. Each objective is one class."""

from jaxrl_vp.objectives.base import Objective, Utility
from jaxrl_vp.objectives.choosing import objective_from
from jaxrl_vp.objectives.standard import Discounted, MeanVariance
from jaxrl_vp.objectives.tails import Downside, MeanCVaR
from jaxrl_vp.objectives.total_variance import TotalVariance

# The objectives that `risk=` takes, as the command line offers them.
RISKS = (MeanVariance, MeanCVaR, Downside, TotalVariance)

__all__ = [
    "Discounted",
    "Downside",
    "MeanCVaR",
    "MeanVariance",
    "Objective",
    "TotalVariance",
    "Utility",
    "objective_from",
]
