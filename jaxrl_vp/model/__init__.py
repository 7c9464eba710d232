"""The finite model: one form for MDPs, SMDPs and POMDPs."""

from jaxrl_vp.model.finite import Model
from jaxrl_vp.model.parts import Labels, Outcomes, Start

__all__ = ["Labels", "Model", "Outcomes", "Start"]
