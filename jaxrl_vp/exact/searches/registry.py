"""Which search serves which objective."""

from jaxrl_vp.exact.searches.base import Search
from jaxrl_vp.exact.searches.switching import ScoreSearch
from jaxrl_vp.exact.searches.total_variance import TotalVarianceSearch
from jaxrl_vp.exact.searches.utility import UtilitySearch
from jaxrl_vp.exact.searches.variance import VarianceSearch
from jaxrl_vp.objectives import MeanVariance, Objective, TotalVariance, Utility

# By the method that defines the score, so that a subclass with another is not solved as its parent.
_SEARCHES: dict[object, type[Search]] = {
    MeanVariance.score: VarianceSearch,
    Utility.score: UtilitySearch,
    TotalVariance.score: TotalVarianceSearch,
}


def search_for(objective: Objective) -> type[Search]:
    """Return the most able search that applies to a long-run objective."""
    return _SEARCHES.get(type(objective).score, ScoreSearch)
