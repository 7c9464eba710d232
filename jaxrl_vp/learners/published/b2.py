"""Gosavi's Algorithm B-2, as printed: B-1 for transitions that take a time t.

With phi = (rho - theta psi) / tau, the target of Q has phi t in place of phi. After a greedy action

    tau <- (1 - nu) tau + nu (t + tau k) / (k + 1)
"""

from jax import Array

from jaxrl_vp.learners.published.b1 import B1
from jaxrl_vp.protocols import Transition
from jaxrl_vp.pytrees import pytree


@pytree
class B2(B1):
    """Gosavi's B-2 as printed: variance-penalized Q-learning for an SMDP. It does not converge."""

    def first_duration(self) -> float:
        return 1e-6  # "a very small positive quantity"

    def duration(self, transition: Transition) -> Array:
        return transition.duration
