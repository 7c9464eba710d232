"""Telling whether two traced programs are the same."""

import functools
import hashlib
from typing import Any

import jax
import numpy as np

from jaxrl_vp.engine.planning.structure import is_key

# These say how to print or differentiate an equation, which changes nothing that it computes.
_UNUSED = {"name", "jvp_jaxpr_fun", "fwd_jaxpr_thunk", "bwd", "out_trees", "policy"}
_PLAIN = {bool, int, type(None)}  # most parameters
_PYTHON = b"a Python function"


def digest(*programs: Any) -> tuple[str, bool]:
    """Hash what some closed jaxprs compute, constants included, the same in every process.

    Returns:
        The hash, and whether it covers everything. It cannot see inside a Python function that the
        program calls while it runs or compiles, such as a callback.
    """
    parts: list[bytes] = []
    _add(parts, programs)
    return hashlib.sha256(b"\0".join(parts)).hexdigest(), _PYTHON not in parts


def _add(parts: list[bytes], node: Any) -> None:
    if type(node) in _PLAIN:
        parts.append(repr(node).encode())
    elif hasattr(node, "key_shape"):  # a random generator, which is a tuple of functions
        parts.append(f"{node.name} {node.key_shape}".encode())
    elif isinstance(node, tuple | list):
        parts.append(b"(%d" % len(node))
        for each in node:
            _add(parts, each)
    elif hasattr(node, "eqns"):
        _add(parts, getattr(node, "consts", ()))
        _add_equations(parts, getattr(node, "jaxpr", node))
    elif isinstance(node, np.ndarray | jax.Array):
        parts.append(_contents(node))
    else:
        text, is_mesh = repr(node), isinstance(node, jax.sharding.Mesh)
        is_python = " at 0x" in text or (callable(node) and not is_mesh)
        parts.append(_PYTHON if is_python else text.encode())


def _add_equations(parts: list[bytes], jaxpr: Any) -> None:
    inputs = [*jaxpr.constvars, *jaxpr.invars]
    numbers = {id(variable): b"%d" % k for k, variable in enumerate(inputs)}

    def named(atoms: list[Any]) -> list[bytes]:
        return [numbers.get(id(atom)) or _contents(atom.val) for atom in atoms]

    parts.append(f"[{', '.join(_described(variable.aval) for variable in inputs)}]".encode())
    for equation in jaxpr.eqns:
        parts.append(f"{equation.primitive.name} {_described(equation.ctx)}".encode())
        parts += named(equation.invars)
        for name, value in sorted(equation.params.items()):
            if name not in _UNUSED:
                _add(parts, value)
        for variable in equation.outvars:
            numbers[id(variable)] = b"%d" % len(numbers)
    parts += named(jaxpr.outvars)


@functools.lru_cache(maxsize=1024, typed=True)
def _described(form: Any) -> str:
    """Programs repeat a few types and contexts, which are slow to print."""
    return repr(form)


def _contents(value: Any) -> bytes:
    array = np.asarray(jax.random.key_data(value) if is_key(value) else value)
    dtype = _described(getattr(value, "dtype", array.dtype))
    return f"{dtype}{array.shape}".encode() + array.tobytes()
