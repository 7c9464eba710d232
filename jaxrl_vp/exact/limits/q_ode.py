"""The mean ODE of the three tables of Gosavi's A-1 and A-2, on the clock of transitions.

A pair is updated at the rate x at which the exploring policy takes it in the long run. So

    dQ / dk  = x mu (r~ + discount Q~ - Q)       in A-2: x mu (r~ + Q~ - Q~(i*, a*) - Q)
    dQ~ / dk = x nu (E[max Q(next state)] - Q~)
    dr~ / dk = x nu (E[r] - r~)

The error falls with the sums of x mu and x nu, and the printed ones grow only as powers of log k.
Noise is left out. It raises the seeds' mean somewhat, because the mean of a maximum is the larger.
"""

from dataclasses import dataclass

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from numpy.typing import ArrayLike

from jaxrl_vp import schedules
from jaxrl_vp.errors import InputError
from jaxrl_vp.exact.arguments import checked_objective, checked_steps
from jaxrl_vp.exact.chains.experience import experienced
from jaxrl_vp.exact.chains.process import Process
from jaxrl_vp.model import Model
from jaxrl_vp.policies.exploration import StatelessExploration, Uniform
from jaxrl_vp.pytrees import check_values
from jaxrl_vp.schedules import StepSize

_STRIDE = 0.03  # the most that one stride adds to log k, or closes of a table's error
_MOST_STRIDES = 100_000
_UNIFORM = Uniform()


@dataclass(frozen=True, eq=False)
class QPath:
    """The mean tables of A-1 or A-2, as (step, state, action), with NaN at barred actions.

    Attributes:
        q: The Q-values.
        next_value: The estimate of the next state's best Q-value.
        reward: The estimate of the reward.
    """

    q: np.ndarray
    next_value: np.ndarray
    reward: np.ndarray


def q_path(
    model: Model,
    steps: ArrayLike,
    fast: StepSize,
    slow: StepSize,
    *,
    discount: float | None = None,
    reference: tuple[int, int] = (0, 0),
    exploration: StatelessExploration = _UNIFORM,
) -> QPath:
    """Follow the mean path of Gosavi's A-1 or A-2 from tables of 0, without their noise.

    Args:
        model: A fully observed model.
        steps: The numbers of transitions at which to report, in any order.
        fast: The step size of Q, the paper's mu, on either clock.
        slow: That of the other two tables, nu.
        discount: The discount of `learners.published.A1`, or None for `A2`.
        reference: A-2's (i*, a*), as indices.
        exploration: The rule that chooses the actions.

    Returns:
        The three tables at each of the steps.
    """
    discount = checked_objective(model, 0.0, discount).discount
    if model.is_partially_observed:
        raise InputError("Q-values need the state in view: use model.fully_observed()")
    for name, setting in (("fast", fast), ("slow", slow)):
        schedules.check_step_size(name, setting)
        check_values(setting, f"{name}.")
    if not isinstance(exploration, StatelessExploration):
        raise InputError("the mean path needs exploration by Uniform, EpsilonGreedy or Boltzmann")
    check_values(exploration, "exploration.")
    if discount is None and not (model.allowed & _one_hot(reference, model.allowed.shape)).any():
        raise InputError(f"the reference {reference} is not an allowed (state, action), from 0")
    counts = checked_steps(steps)

    system = _System(model, fast, slow, discount, reference, exploration)
    with jax.enable_x64():
        found = system.integrate(sorted(set(counts)))
    path = np.full((3, len(counts), *model.allowed.shape), np.nan)
    for k, count in enumerate(counts):
        path[:, k, model.allowed] = found[count][:3]
    return QPath(*path)


def _one_hot(pair: tuple[int, int], shape: tuple[int, ...]) -> np.ndarray:
    return np.outer(np.arange(shape[0]) == pair[0], np.arange(shape[1]) == pair[1])


class _System:
    """The ODE on rows Q, Q~, r~ and the visit counts, with a column for each allowed pair."""

    def __init__(
        self,
        model: Model,
        fast: StepSize,
        slow: StepSize,
        discount: float | None,
        reference: tuple[int, int],
        exploration: StatelessExploration,
    ) -> None:
        self.process, self.discount = Process.of(model), discount
        self.experienced = self.process if discount is None else experienced(model)
        self.reference = _one_hot(reference, model.allowed.shape)[model.allowed]
        self.last_chances = self.visit_rates = np.empty(0)  # kept while exploration stays the same

        @jax.jit
        def settings(step: Array, q: Array, visit: Array) -> tuple[Array, ...]:
            table = jnp.zeros(model.allowed.shape).at[model.allowed].set(q)
            chances = exploration.probabilities(table, jnp.asarray(model.allowed), step)
            step_sizes = jax.vmap(schedules.TwoTimescale(fast, slow), (None, 0))(step, visit)
            return chances[model.allowed], *step_sizes

        self.settings = settings

    def drift(self, step: float, tables: np.ndarray, visit: np.ndarray) -> tuple[np.ndarray, float]:
        """Return the change in one transition, and the largest share of an error that it closes."""
        process, (q, next_value, reward, _) = self.process, tables
        chances, mu, nu = map(np.asarray, self.settings(float(step), q, visit))
        if not np.array_equal(chances, self.last_chances):
            stationary = self.experienced.mixed_chain(chances).limiting(process.start)
            self.last_chances, self.visit_rates = chances, stationary[process.node] * chances
        rate = self.visit_rates
        if self.discount is None:
            target = reward + next_value - next_value[self.reference]
        else:
            target = reward + self.discount * next_value
        ahead = process.successors @ process.best(q)
        changes = mu * (target - q), nu * (ahead - next_value), nu * (process.reward - reward)
        return rate * np.array([*changes, np.ones_like(q)]), (rate * np.maximum(mu, nu)).max()

    def integrate(self, counts: list[int]) -> dict[int, np.ndarray]:
        """One transition at a time at first, and then in strides by the midpoint rule.

        An adaptive solver would crawl wherever greedy exploration switches back and forth.
        """
        tables, done = np.zeros((4, len(self.process.node))), 0
        found: dict[int, np.ndarray] = {}
        for _ in range(_MOST_STRIDES + len(counts)):
            if len(found) == len(counts):
                return found
            if done == (goal := counts[len(found)]):
                found[goal] = tables
                continue
            change, pace = self.drift(done + 1, tables, tables[3] + 1)
            stride = int(np.clip(_STRIDE / max(pace, 1 / (done + 1)), 1, goal - done))
            if abs(change[:3]).max() < 1e-13 * pace * abs(tables[:3]).max():
                stride, change[:3] = goal - done, 0  # at rest, where constant steps would crawl
            elif stride > 1:
                middle = tables + (stride - 1) / 2 * change
                change, _ = self.drift(done + (stride + 1) / 2, middle, middle[3] + 1)
            tables, done = tables + stride * change, done + stride
        raise InputError(
            f"these step sizes stay too large to follow beyond {done:,} steps: ask for fewer"
        )
