"""Learners of Q-values that keep neural networks in place of tables."""

from jaxrl_vp.learners.neural.model_building import NeuralModelBuildingQ
from jaxrl_vp.learners.neural.model_free import NeuralQ

__all__ = ["NeuralModelBuildingQ", "NeuralQ"]
