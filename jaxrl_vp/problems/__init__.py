"""Named problems. Adding one takes a function and one line in `registry.PROBLEMS`."""

from jaxrl_vp.problems.registry import Entry, catalogue, features, load, names

__all__ = ["Entry", "catalogue", "features", "load", "names"]
