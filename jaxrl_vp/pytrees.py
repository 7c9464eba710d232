"""Frozen dataclasses that JAX can trace, and so a grid can sweep."""

import dataclasses
import functools
from collections.abc import Callable, Iterable
from typing import Any, TypeVar, cast, dataclass_transform

import jax

from jaxrl_vp.errors import InputError, unknown_name

T = TypeVar("T")
F = TypeVar("F", bound=Callable[..., Any])


def static(**options: Any) -> Any:
    """Declare a field that shapes the compiled code: a size, a flag or a function.

    Python may branch on such a field, and each new value of it compiles again.

    Args:
        **options: Those of `dataclasses.field`, such as `default`.

    Returns:
        The field.
    """
    return dataclasses.field(metadata={"static": True}, **options)


@dataclass_transform(frozen_default=True, field_specifiers=(static, dataclasses.field))
def pytree(cls: type[T]) -> type[T]:
    """Make a class a frozen dataclass that JAX can trace, so that a grid can sweep its fields.

    JAX rebuilds such an object around tracers, so its values cannot be checked on construction.
    Give it a `check()` method instead: `sweep` calls that once, with the real values.

    Args:
        cls: A class with annotated fields. Each is traced, unless it is declared `static`.

    Returns:
        The class, registered with JAX.

    Examples:
        >>> import jax
        >>> import jaxrl_vp as vp
        >>> @vp.pytree
        ... class Settings:
        ...     rate: float = 0.1
        ...     layers: int = vp.static(default=2)
        >>> jax.tree.leaves(Settings())
        [0.1]
    """
    return jax.tree_util.register_dataclass(dataclasses.dataclass(frozen=True)(cls))


def reusing_traces(function: F) -> F:
    """Let JAX reuse the trace of a helper of ours, since every sweep traces its program again.

    The program is the same. A call with a constant or a slice is traced anew, to keep those known.
    """
    inlined = jax.jit(function, inline=True)

    @functools.wraps(function)
    def call(*args: Any, **named: Any) -> Any:
        is_traced = all(isinstance(x, jax.core.Tracer) for x in jax.tree.leaves((args, named)))
        return (inlined if is_traced else function)(*args, **named)

    return cast(F, call)


def check_values(node: Any, path: str = "") -> None:
    """Call `check()` on every dataclass in `node`, and say where a failing one is."""
    if not dataclasses.is_dataclass(node) or isinstance(node, type):
        return
    for field in dataclasses.fields(node):
        check_values(getattr(node, field.name), f"{path}{field.name}.")
    if hasattr(node, "check"):
        try:
            node.check()
        except InputError as error:
            raise type(error)(f"{path[:-1]}: {error}" if path else str(error)) from None


def replace_at(node: Any, key: str, value: Any) -> Any:
    """Return a copy of a dataclass with a new value at a dotted key, such as "fast.exponent"."""
    name, _, rest = key.partition(".")
    if isinstance(node, dict):
        parts = node
    elif dataclasses.is_dataclass(node):
        parts = {field.name: getattr(node, field.name) for field in dataclasses.fields(node)}
    else:
        raise InputError(f"cannot set {key!r} inside {node!r:.80}, which has no settings")
    if name not in parts:
        raise InputError(unknown_name(f"{type(node).__name__} setting", name, parts))
    change = {name: replace_at(parts[name], rest, value) if rest else value}
    return node | change if isinstance(node, dict) else dataclasses.replace(node, **change)


def wholes_first(keys: Iterable[str]) -> list[str]:
    """Order dotted keys so that setting "fast" does not undo "fast.exponent"."""
    return sorted(keys, key=lambda key: key.count("."))
