"""Cassandra's .POMDP and .MDP files."""

from jaxrl_vp.formats.cassandra.reader import read
from jaxrl_vp.formats.cassandra.writer import write

__all__ = ["read", "write"]
