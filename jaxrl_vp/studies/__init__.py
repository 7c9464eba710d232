"""The tables and claims of both papers, recomputed.

Each study is a function whose arguments default to the paper's case, and it returns a `Conclusion`.
"""

from importlib import import_module
from typing import Any

from jaxrl_vp.studies.registry import STUDIES, Entry, catalogue, run

# Names load on first use, so that a list of the studies does not wait for JAX.
_HOMES = {"Conclusion": "conclusion", "write_conclusions": "conclusion"} | {
    each.function: each.module for each in STUDIES
}
__all__ = ["Entry", "catalogue", "run"]
__all__ += _HOMES


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
