"""Parameterised policies, and the exploration rules of learners of action values."""

from jaxrl_vp.policies.categorical import MLP, Categorical, Softmax
from jaxrl_vp.policies.custom import Custom
from jaxrl_vp.policies.defaults import has_memory, probabilities, resolve
from jaxrl_vp.policies.exploration import Boltzmann, Curious, EpsilonGreedy, Exploration, Uniform
from jaxrl_vp.policies.gaussian import Gaussian
from jaxrl_vp.policies.memory import Controller, Window, is_tabular
from jaxrl_vp.policies.parameters import starting_params
from jaxrl_vp.policies.protocol import FiniteMemoryPolicy, Policy

__all__ = [
    "MLP",
    "Boltzmann",
    "Categorical",
    "Controller",
    "Curious",
    "Custom",
    "EpsilonGreedy",
    "Exploration",
    "FiniteMemoryPolicy",
    "Gaussian",
    "Policy",
    "Softmax",
    "Uniform",
    "Window",
    "has_memory",
    "is_tabular",
    "probabilities",
    "resolve",
    "starting_params",
]
