"""Environments: the simulator of a Model, and tasks that have no finite model."""

from jaxrl_vp.envs.airline import Airline
from jaxrl_vp.envs.continuing import Continuing, from_gymnax
from jaxrl_vp.envs.puck import Puck
from jaxrl_vp.envs.regulator import Regulator
from jaxrl_vp.envs.simulator import Simulator, as_environment

__all__ = [
    "Airline",
    "Continuing",
    "Puck",
    "Regulator",
    "Simulator",
    "as_environment",
    "from_gymnax",
]
