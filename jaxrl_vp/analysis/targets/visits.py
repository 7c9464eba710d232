"""Where policies spend their time in a fully observed model."""

from dataclasses import replace

import numpy as np
from scipy import sparse

from jaxrl_vp import exact
from jaxrl_vp.model import Model
from jaxrl_vp.model.parts import Outcomes

_SELDOM = 0.1  # of an even share of the visits
_NEVER = 1e-12  # of the visits: rounding
_LONGEST_LOOK_AHEAD = 1000  # transitions


def long_run_shares(model: Model, policies: np.ndarray) -> np.ndarray:
    """(..., S): each state's share of the transitions. A new episode starts when one ends."""
    if model.has_durations:
        model = replace(model, outcomes=model.outcomes._replace(duration=np.ones(len(model.pair))))
    if not model.is_episodic:
        return exact.evaluate(model, policies).time_share
    shares = exact.evaluate(_restarting(model), policies).time_share * ~model.terminal
    return shares / shares.sum(axis=-1, keepdims=True)


def often_visited(model: Model, policies: np.ndarray, discount: float | None) -> np.ndarray:
    """(S,): the states that a group of policies, shaped (policy, S, A), visits often.

    Under a discount the way from the start counts too, whatever absorbs the process later.
    """
    shares = long_run_shares(model, policies).mean(axis=0)
    often = is_often(shares)
    if discount is not None:
        visits = _discounted_visits(model, policies.mean(axis=0), discount) * ~model.terminal
        on_the_way = visits * (shares <= _NEVER)
        often |= is_often(visits / max(visits.sum(), 1))
        often |= is_often(on_the_way / max(on_the_way.sum(), 1))
    return often


def _restarting(model: Model) -> Model:
    """Restart by way of one terminal state: `with_restart` has a row for each end and start."""
    hub, starts = model.terminal.argmax(), np.flatnonzero(model.start)
    rest = model.outcomes.take(model.outcomes.state != hub)
    after = np.where(model.terminal[rest.next_state], hub, rest.next_state)
    rest = rest._replace(next_state=after, observation=after)
    action, first = (x.ravel() for x in np.meshgrid(np.flatnonzero(model.allowed[hub]), starts))
    ones = np.ones(len(first), int)
    anew = Outcomes(hub * ones, action, model.start[first], first, 0 * ones, ones, first)
    return replace(model, outcomes=rest.extended(anew))


def is_often(shares: np.ndarray) -> np.ndarray:
    """Mark the shares that are not small beside the average of those above 0."""
    return shares >= _SELDOM / np.maximum(np.count_nonzero(shares > _NEVER), 1)


def _discounted_visits(model: Model, policy: np.ndarray, discount: float) -> np.ndarray:
    outcomes = model.outcomes
    chances = discount * policy.flat[model.pair] * outcomes.probability
    step = sparse.csr_array((chances, (outcomes.next_state, outcomes.state)), (model.n_states,) * 2)
    now, visits = model.start, np.zeros(model.n_states)
    for _ in range(_LONGEST_LOOK_AHEAD):
        if now.sum() <= _NEVER:
            break
        now, visits = step @ now, visits + now
    return visits
