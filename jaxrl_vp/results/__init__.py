"""What a sweep returns, and its files."""

from jaxrl_vp.results.descriptions import Described, is_whole
from jaxrl_vp.results.merging import merge
from jaxrl_vp.results.result import Case, Point, Result
from jaxrl_vp.results.storage.loading import load_result

__all__ = ["Case", "Described", "Point", "Result", "is_whole", "load_result", "merge"]
