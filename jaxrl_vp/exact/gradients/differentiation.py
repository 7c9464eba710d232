"""The gradient of the score, and the beta-gradient that an eligibility trace estimates.

Let each node be visited at the rate x per unit of time, let m be the mean reward of a transition,
and let a choice have the excess e = E[r - penalty (r - m)^2] - score * E[duration]. Then

    gradient = sum over choices of x grad mu (e + beta E[J(next node)]),    (I - beta P) J = mu e.

At beta = 1 this is Poisson's equation, and the gradient is the true one. Another objective
puts its own linearised reward in place of r - penalty (r - m)^2.

Small chains are solved densely, many at once. Where that is ill-conditioned or the chain is large,
`Chain` solves them one by one. With several recurrent classes the true gradient also moves the
chance of ending in each. A trace cannot see that, so the beta-gradient averages the classes' own.
"""

from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxrl_vp.errors import InputError
from jaxrl_vp.exact.arguments import checked_decay, checked_long_run
from jaxrl_vp.exact.chains.long_run import TOLERANCE, Chain, differences, too_nearly_reducible
from jaxrl_vp.exact.chains.process import Process
from jaxrl_vp.exact.gradients.parameterised import Parameterised, Tabulator
from jaxrl_vp.exact.searches.registry import search_for
from jaxrl_vp.exact.searches.variance import VarianceSearch
from jaxrl_vp.model import Model
from jaxrl_vp.objectives import Objective
from jaxrl_vp.policies.protocol import Params, Policy
from jaxrl_vp.support import linear

_DENSE_NODES = 400
_LARGEST_INVERSE = 1e6  # times the rounding error, this stays below the tolerance


def gradient(
    model: Model,
    policy: Policy | None,
    params: Params | None,
    penalty: float = 0.0,
    trace_decay: float | None = None,
    *,
    risk: Objective | None = None,
) -> Params:
    """Differentiate a policy's long-run score with respect to its parameters.

    Args:
        model: Any finite model.
        policy: Any policy with no memory or a finite one. None is a tabular softmax.
        params: Its parameters, with any leading axes. None is the policy's own start.
        penalty: The price of a unit of variance. It means `risk=vp.MeanVariance(penalty)`.
        trace_decay: The paper's beta, for the beta-gradient: what GPOMDP estimates and OLPOMDP
            follows. None gives the true gradient.
        risk: A long-run objective, in place of `penalty`. CVaR has a corner where the tail ends
            exactly between two rewards, and there this is the gradient on one side.

    Returns:
        The gradient, as NumPy arrays shaped like `params`.

    Examples:
        >>> import jaxrl_vp as vp
        >>> vp.exact.gradient(vp.problems.load("gosavi-2"), None, None, penalty=0.15).round(2)
        array([[ 7.22, -7.22],
               [-2.27,  2.27]])
    """
    objective = checked_long_run(model, penalty, risk)
    task = Parameterised.of(model, policy, params)
    return task.shaped(gradients(task, task.points, objective, checked_decay(trace_decay)))


def is_batched(task: Parameterised, objective: Any) -> bool:
    """Say whether gradients come many at a time, which is a thousand times quicker."""
    return search_for(objective) is VarianceSearch and task.process.n_nodes <= _DENSE_NODES


def gradients(task: Parameterised, points: np.ndarray, objective: Any, decay: float) -> np.ndarray:
    """The gradient at each row of `points`."""
    process, is_variance = task.process, search_for(objective) is VarianceSearch
    if is_batched(task, objective):
        solve = partial(_dense, task.tabulator, _Arrays.of(process), objective.penalty, decay)
        entries = max(process.n_nodes**2, process.successors.nnz)
        found, sound = task.in_batches(solve, points, entries=entries)
    else:
        found, sound = np.empty_like(points), np.zeros(len(points), bool)
    for k in np.flatnonzero(~sound):
        worth = np.zeros_like(task.tables(points[k, None]))
        chain = process.mixed_chain(weights := task.weights(points[k]))
        chain.check()
        if is_variance:
            slopes = _variance_slopes(process, chain, weights, objective.penalty, decay)
        else:
            linearised = search_for(objective).linearised
            reward = linearised(objective, task.model, process, chain, weights, decay)
            slopes = _rate_slopes(process, chain, weights, reward, process.duration, decay)
        np.add.at(worth[0], process.cells, slopes)
        (pulled_back,) = task.in_batches(
            partial(_pull_back, task.tabulator), points[k, None], worth
        )
        found[k] = pulled_back[0]
    if not np.isfinite(found).all():
        raise InputError("the policy's log_prob has no finite derivative at these params")
    return found


class _Arrays(NamedTuple):
    """A process, for compiled code."""

    observation: Any  # by node
    node: Any  # by choice
    action: Any
    reward: Any
    spread: Any
    duration: Any
    successors: Any  # (choices, nodes), dense

    @classmethod
    def of(cls, process: Process) -> "_Arrays":
        vectors = (getattr(process, name) for name in cls._fields[:-1])
        return cls(*vectors, process.successors.toarray())  # type: ignore[call-arg]


@jax.jit
@partial(jax.vmap, in_axes=(None, None, None, None, 0))
def _dense(
    tabulator: Tabulator, process: _Arrays, penalty: float, decay: float, point: Array
) -> tuple[Array, Array]:
    """Return the gradient of a chain with one recurrent class, and whether it can be trusted."""
    observation, node, action, reward, spread, duration, successors = process
    n = len(observation)
    weights, pull_back = jax.vjp(lambda x: tabulator(x)[observation[node], action], point)

    def averaged(by_choice: Array) -> Array:
        return jax.ops.segment_sum((weights * by_choice.T).T, node, n, indices_are_sorted=True)

    # Adding 1 / n fixes the constant that is free at beta = 1, and no gradient depends on that.
    transitions = averaged(successors)
    inverse = linear.solve(jnp.eye(n) - transitions + 1 / n, jnp.eye(n))
    stationary = inverse.mean(axis=0)
    rate = stationary[node] * weights
    deviation = reward - rate @ reward
    utility = reward - penalty * (spread + deviation**2)
    excess = utility - (rate @ utility) / (rate @ duration) * duration
    system = jnp.eye(n) - decay * (transitions - 1 / n)
    values = linear.solve(system, averaged(excess))
    worth = excess + decay * successors @ values
    (slope,) = pull_back(stationary[node] * (worth - averaged(worth)[node]) / (rate @ duration))

    sound = (
        (abs(inverse).sum(axis=1).max() <= _LARGEST_INVERSE)
        & (abs(transitions.sum(axis=1) - 1).max() <= TOLERANCE)
        & (abs(stationary @ transitions - stationary).max() <= TOLERANCE)
        & (abs(system @ values - averaged(excess)).max() <= TOLERANCE * abs(excess).max())
    )
    return slope, sound


@jax.jit
@partial(jax.vmap, in_axes=(None, 0, 0))
def _pull_back(tabulator: Tabulator, point: Array, worth: Array) -> tuple[Array]:
    return jax.vjp(tabulator, point)[1](worth)


def _variance_slopes(
    process: Process, chain: Chain, weights: np.ndarray, penalty: float, decay: float
) -> np.ndarray:
    """The derivative of the score in each choice's probability, for any chain."""
    steps = np.ones_like(weights)
    per_step, per_time = process.rates(chain, process.by_node(weights * process.duration))
    reward = process.by_node(weights * process.reward)
    # The score centres on the overall mean, but one run can only know its own class's.
    centre = (
        per_step @ reward if decay == 1 else chain.gain(reward, np.ones_like(reward))[process.node]
    )
    utility = process.reward - penalty * (process.spread + (process.reward - centre) ** 2)
    slopes = _rate_slopes(process, chain, weights, utility, process.duration, decay)
    if decay == 1 and penalty and chain.n_classes > 1:  # classes differ in pace, so m is not flat
        through_centre = 2 * penalty * per_time @ (reward - centre)
        slopes += through_centre * _rate_slopes(process, chain, weights, process.reward, steps, 1)
    return slopes


def _rate_slopes(
    process: Process,
    chain: Chain,
    weights: np.ndarray,
    reward: np.ndarray,
    duration: np.ndarray,
    decay: float,
) -> np.ndarray:
    """The same for the long-run rate of `reward` per unit of `duration`, both given by choice."""
    _, source, target = process.edges
    node_reward, node_duration = (process.by_node(weights * x) for x in (reward, duration))
    gain = chain.gain(node_reward, node_duration)
    excess = reward - gain[process.node] * duration
    if decay == 1:
        bias = chain.bias(node_reward, node_duration)
    else:
        ending = process.discounted(decay).mixed_chain(np.append(weights, 1))
        bias = ending.bias(np.append(process.by_node(weights * excess), 0), np.ones(len(gain) + 1))
    if not abs(bias.residual).max() <= TOLERANCE * abs(reward).max():
        raise too_nearly_reducible("the gradient")

    worth = excess + decay * process.expected(differences(bias.terms, source, target))
    worth -= process.by_node(weights * worth)[process.node]
    slopes = process.rates(chain, node_duration)[1][process.node] * worth
    if decay == 1 and chain.n_classes > 1:
        transient = ~chain.recurrent
        visits = chain.passage.visits(process.start * transient) * transient
        slopes += visits[process.node] * process.expected(gain[target] - gain[source])
    return slopes
