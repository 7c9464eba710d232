"""The one loop: keys, blocks of seeds, devices, recording and checkpoints."""

from jaxrl_vp.engine.planning.recording import Record
from jaxrl_vp.engine.sweeping import sweep

__all__ = ["Record", "sweep"]
