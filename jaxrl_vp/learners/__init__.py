"""Learners."""

from jaxrl_vp.learners import published, risks
from jaxrl_vp.learners.counting.certainty_equivalence import CertaintyEquivalence
from jaxrl_vp.learners.gradient.actor_critic import ActorCritic
from jaxrl_vp.learners.gradient.gpomdp import GPOMDP
from jaxrl_vp.learners.gradient.olpomdp import OLPOMDP
from jaxrl_vp.learners.gradient.td import LinearTD
from jaxrl_vp.learners.neural import NeuralModelBuildingQ, NeuralQ
from jaxrl_vp.learners.tabular.differential_q import DifferentialQ
from jaxrl_vp.learners.tabular.model_building_q import ModelBuildingQ
from jaxrl_vp.learners.tabular.q_learning import QLearning
from jaxrl_vp.learners.tabular.relaxed_smart import RelaxedSMART
from jaxrl_vp.learners.tabular.rvi_q import RVIQ
from jaxrl_vp.learners.tabular.variance_penalized_q import VariancePenalizedQ

__all__ = [
    "GPOMDP",
    "OLPOMDP",
    "RVIQ",
    "ActorCritic",
    "CertaintyEquivalence",
    "DifferentialQ",
    "LinearTD",
    "ModelBuildingQ",
    "NeuralModelBuildingQ",
    "NeuralQ",
    "QLearning",
    "RelaxedSMART",
    "VariancePenalizedQ",
    "published",
]

for _kind in (*map(globals().get, __all__), *map(vars(published).get, published.__all__)):
    if isinstance(_kind, type):
        risks.answer_risk(_kind)
