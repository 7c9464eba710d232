"""Learners and environments as JSON: enough to tell two apart, and to rebuild our own.

Reading a description never runs a user's code. Only this package's dataclasses are built again.
"""

import contextlib
import dataclasses
import dis
import functools
import hashlib
import json
import types
from collections.abc import Iterator, Mapping
from typing import Any

import jax
import numpy as np

from jaxrl_vp.model import Model
from jaxrl_vp.objectives import Objective
from jaxrl_vp.results.names import PACKAGE, class_named, name_of

_DEEPEST = 12  # closures can refer to themselves


@dataclasses.dataclass(frozen=True)
class Described:
    """Stands for an object that a file describes but cannot rebuild, such as a user's class."""

    description: dict[str, Any]

    @property
    def name(self) -> str:
        module, _, name = self.description["type"].rpartition(":")
        return name.rpartition(".")[2] if module == PACKAGE else name


class DescribedObjective(Described, Objective):
    """Stands for a user's objective in a loaded result. It has a name, but no exact score."""

    @property
    def discount(self) -> float | None:  # type: ignore[override]
        return self.description.get("fields", {}).get("discount")

    def describe(self) -> str:
        fields = self.description.get("fields", {})
        settings = ", ".join(f"{name}={value}" for name, value in fields.items())
        return self.name.rpartition(".")[2] + f"({settings})" * bool(settings)

    def __hash__(self) -> int:
        return hash(json.dumps(self.description, sort_keys=True))


def describe(node: Any, depth: int = 0) -> Any:
    """Return a setting in a form that JSON can hold."""

    def inner(child: Any) -> Any:
        return describe(child, depth + 1) if depth < _DEEPEST else None

    if node is None or isinstance(node, str | bool | int | float):
        return node
    if isinstance(node, Described):
        return node.description
    if isinstance(node, Model):
        return {"type": "Model", "digest": _model_digest(node)}
    if isinstance(node, jax.Array) and jax.dtypes.issubdtype(node.dtype, jax.dtypes.prng_key):
        return describe(jax.random.key_data(node))
    if isinstance(node, np.ndarray | np.generic | jax.Array | complex):
        array = np.asarray(node)
        if array.dtype.kind not in "biuf":
            return str(array.tolist())
        return {"array": array.tolist(), "dtype": array.dtype.name} if array.ndim else array.item()
    if dataclasses.is_dataclass(node) and not isinstance(node, type):
        fields = {
            field.name: inner(getattr(node, field.name)) for field in dataclasses.fields(node)
        }
        return {"type": name_of(type(node)), "fields": fields}
    if isinstance(node, tuple) and hasattr(node, "_asdict"):
        return {"type": name_of(type(node)), "fields": inner(node._asdict())["dict"]}
    if isinstance(node, Mapping):
        return {"dict": {str(key): inner(value) for key, value in node.items()}}
    if isinstance(node, list | tuple):
        return {"tuple" if isinstance(node, tuple) else "list": [inner(each) for each in node]}
    # What a function closes over may be large or private, so only a digest of it is kept.
    named = node if hasattr(node, "__qualname__") else type(node)
    return {"type": name_of(named), "digest": _digest(json.dumps(inner(_contents(node))).encode())}


def rebuild(description: Any) -> Any:
    """Undo `describe`. A user's own class or function becomes a `Described`."""
    if not isinstance(description, dict):
        return description
    if "array" in description:
        return np.array(description["array"], description["dtype"])
    if "dict" in description:
        return {key: rebuild(value) for key, value in description["dict"].items()}
    if "list" in description:
        return [rebuild(each) for each in description["list"]]
    if "tuple" in description:
        return tuple(rebuild(each) for each in description["tuple"])
    if "fields" in description and (cls := class_named(description["type"])):
        # If its fields have changed since, its numbers are still here to read.
        with contextlib.suppress(TypeError):
            return cls(**rebuild({"dict": description["fields"]}))
    return Described(description)


def rebuild_objective(description: Any) -> Objective:
    """Return the objective that was described or, if it is a user's, a stand-in for it."""
    found = rebuild(description)
    return found if isinstance(found, Objective) else DescribedObjective(description)


def is_whole(node: Any) -> bool:
    """Say whether an object can be run, which one with a `Described` part cannot."""
    if isinstance(node, Described):
        return False
    if dataclasses.is_dataclass(node):
        return all(is_whole(getattr(node, field.name)) for field in dataclasses.fields(node))
    children = node.values() if isinstance(node, dict) else node
    return not isinstance(node, dict | list | tuple) or all(map(is_whole, children))


def differences(old: Any, new: Any, path: str = "", digests: bool = True) -> Iterator[str]:
    """Yield, in words, each place where two descriptions differ.

    Without `digests`, functions and other objects that are not spelled out count as equal.
    """
    if isinstance(old, dict) and isinstance(new, dict) and old.keys() == new.keys():
        if old.keys() == {"type", "digest"}:
            if not digests and old["type"] != "Model":
                return
            if old["type"] == new["type"] and old != new:
                yield f"{path.strip()} (its contents differ)"
                return
        for key in old:
            is_form = key in ("fields", "dict", "list", "tuple", "array")
            yield from differences(
                old[key], new[key], path if is_form else f"{path} {key}", digests
            )
    elif isinstance(old, list) and isinstance(new, list) and len(old) == len(new):
        for one, other in zip(old, new, strict=True):
            yield from differences(one, other, path, digests)
    elif old != new and not (old != old and new != new):  # NaN is NaN here
        yield f"{path.strip()} ({old!r:.60} against {new!r:.60})"


def _contents(node: Any) -> Any:
    if isinstance(node, functools.partial):
        return node.func, node.args, node.keywords
    if isinstance(node, types.MethodType):
        return node.__func__, node.__self__
    if isinstance(node, types.FunctionType):
        cells = [cell.cell_contents for cell in node.__closure__ or ()]
        return cells, _wording(node.__code__), node.__defaults__, node.__kwdefaults__
    if isinstance(node, type | types.ModuleType):
        return None
    if not jax.tree_util.all_leaves([node]):
        return jax.tree.leaves(node)
    return {name: each for name, each in getattr(node, "__dict__", {}).items() if name[0] != "_"}


def _wording(code: types.CodeType) -> list[Any]:
    """A function's names, literals and operators: its bytecode varies with Python's version."""
    steps = list(dis.get_instructions(code))
    literals = [each.argval for each in steps if "CONST" in each.opname or "_INT" in each.opname]
    operators = [each.argrepr for each in steps if each.opname == "BINARY_OP"]
    return [
        sorted(code.co_names),
        [each for each in literals if isinstance(each, int | float | str)],
        [each for each in operators if each != "[]"],
    ]


@functools.lru_cache(maxsize=16)
def _model_digest(model: Model) -> str:
    columns = (x.tobytes() for x in (*model.outcomes, *model.first, *model.measures.values()))
    return _digest(*columns, json.dumps([*model.labels, *model.measures]).encode())


def _digest(*parts: bytes) -> str:
    return hashlib.sha256(b"".join(parts)).hexdigest()[:16]
