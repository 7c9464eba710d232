"""The tables and claims of both papers, recomputed.

Each study is a function that tests one claim and returns a `Conclusion`. With no arguments it runs
the paper's own case, and its first argument takes any finite model instead.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from jaxrl_vp.studies.registry import Study, catalogue, study_named

if TYPE_CHECKING:
    from jaxrl_vp.studies.conclusion import Conclusion

# Names load on first use, so that a list of the studies does not wait for JAX.
_HOMES = {"Conclusion": "conclusion", "write_conclusions": "conclusion"}
_HOMES |= {each.function: f"{each.folder}.{each.function}" for each in catalogue()}
__all__ = ["Study", "catalogue", "neural_experiment", "run"]
__all__ += _HOMES


def run(name: str, /, **arguments: Any) -> "Conclusion":
    """Run a study by its name.

    Args:
        name: One of the names in `catalogue()`, such as "false-solutions".
        **arguments: Passed to the study's function. With none, it runs the paper's case.

    Returns:
        The study's conclusion.

    Examples:
        >>> import jaxrl_vp as vp
        >>> vp.studies.run("false-solutions", model=vp.problems.load("gosavi-1"), penalty=0).held
        True
    """
    return __getattr__(study_named(name).function)(**arguments)


def __getattr__(name: str) -> Any:
    if name == "neural_experiment":
        return import_module(f"{__name__}.value_learning.{name}")
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
