"""A task with continuous controls and an exact optimum."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxrl_vp.errors import InputError, check_number
from jaxrl_vp.protocols import Box, Spec, Timestep
from jaxrl_vp.pytrees import pytree

_MATRICES = "dynamics", "control", "state_cost", "control_cost"


@pytree
class Regulator:
    """The linear-quadratic regulator, which `exact.regulator` solves exactly.

        next state = A x + B u + noise * (standard normal),    reward = -(x' Q x + u' R u)

    The state x is observed, and starts at 0. `problems.load("regulator")` builds one with defaults.

    Attributes:
        dynamics: A, of shape (states, states).
        control: B, of shape (states, controls).
        state_cost: Q, symmetric and positive semidefinite.
        control_cost: R, symmetric and positive definite.
        noise: The standard deviation of the shock to each state variable.
    """

    dynamics: np.ndarray
    control: np.ndarray
    state_cost: np.ndarray
    control_cost: np.ndarray
    noise: float

    @property
    def spec(self) -> Spec:
        states, controls = np.shape(self.control)
        return Spec(Box((states,)), Box((controls,)))

    def check(self) -> None:
        check_number("noise", self.noise, above=0)
        matrices = {name: _matrix(name, getattr(self, name)) for name in _MATRICES}
        n, m = matrices["control"].shape
        for name, size in ("dynamics", n), ("state_cost", n), ("control_cost", m):
            if matrices[name].shape != (size, size):
                raise InputError(
                    f"{name} has shape {matrices[name].shape}, but must have shape {(size, size)}, "
                    f"as control has shape {(n, m)}"
                )
        for name in "state_cost", "control_cost":
            if not np.allclose(matrices[name], matrices[name].T, rtol=1e-9, atol=0):
                raise InputError(f"{name} must be symmetric")
        eigenvalues = np.linalg.eigvalsh(matrices["state_cost"])
        if eigenvalues[0] < -1e-12 * eigenvalues[-1]:
            raise InputError("state_cost must be positive semidefinite")
        if np.linalg.eigvalsh(matrices["control_cost"])[0] <= 0:
            raise InputError("control_cost must be positive definite")

    def reset(self, key: Array) -> tuple[Array, Timestep]:
        state = jnp.zeros(len(self.dynamics))
        return state, Timestep(state)

    def step(self, key: Array, state: Array, action: Array) -> tuple[Array, Timestep]:
        cost = _quadratic(self.state_cost, state) + _quadratic(self.control_cost, action)
        shock = self.noise * jax.random.normal(key, state.shape)
        state = _times(self.dynamics, state) + _times(self.control, action) + shock
        return state, Timestep(state, -cost)


def regulator(
    dynamics: Any = ((0.5, 0.5), (-0.5, 0.5)),
    control: Any = ((0.0,), (0.1,)),
    state_cost: Any = 1.0,
    control_cost: Any = 0.003,
    noise: float = 0.05,
) -> Regulator:
    """A linear system with quadratic costs and continuous controls, solved by Riccati's equation.

    The default is a damped oscillator. It is stable with no control, and its control is gentle, so
    a learner that starts from zero gain does not stray into an unstable one. A cost given as a
    number is that multiple of the identity.
    """
    control = _matrix("control", control)
    n, m = control.shape
    built = Regulator(
        _matrix("dynamics", dynamics),
        control,
        _matrix("state_cost", state_cost, n),
        _matrix("control_cost", control_cost, m),
        noise,
    )
    built.check()
    return built


def _matrix(name: str, value: Any, size: int = 1) -> np.ndarray:
    try:
        matrix = np.asarray(value, float)
    except (TypeError, ValueError):
        matrix = np.empty(0)
    if matrix.ndim not in (0, 2) or not matrix.size or not np.isfinite(matrix).all():
        raise InputError(f"{name} must be a finite number or matrix, not {value!r:.80}")
    return matrix if matrix.ndim else matrix * np.eye(size)


def _times(matrix: Any, vector: Array) -> Array:
    # For a few entries this fuses with its neighbours, which a matrix product does not.
    return jnp.sum(jnp.asarray(matrix, float) * vector[None], axis=-1)


def _quadratic(matrix: Any, vector: Array) -> Array:
    return jnp.sum(vector * _times(matrix, vector))
