"""What-if changes, by label. Each returns new parts and leaves the model as it is."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from jaxrl_vp.errors import InputError, check_number
from jaxrl_vp.model.parts import Outcomes, Start, find_label

if TYPE_CHECKING:
    from jaxrl_vp.model.finite import Model


def set_reward(model: "Model", value: float, state: Any, action: Any, next_state: Any) -> Outcomes:
    value = check_number("the reward", value)
    chosen, pair = _row(model, state, action)
    if next_state is not None:
        chosen &= model.outcomes.next_state == find_label("state", next_state, model.labels.states)
        if not chosen.any():
            raise InputError(f"{pair} never leads to {str(next_state)!r}")
    return model.outcomes._replace(reward=np.where(chosen, value, model.outcomes.reward))


def set_probability(
    model: "Model", value: float, state: Any, action: Any, next_state: Any, **given: float | None
) -> Outcomes:
    """`given` holds the reward and the duration, for a transition that is not there yet."""
    value = check_number("the probability", value, at_least=0, at_most=1)
    outcomes, target = model.outcomes, find_label("state", next_state, model.labels.states)
    row, pair = _row(model, state, action)
    chosen = row & (outcomes.next_state == target)
    others = row & ~chosen
    if value < 1 and not others.any():
        raise InputError(
            f"{pair} leads only to {str(next_state)!r}, so nothing can take up the other "
            f"{1 - value:g}. Set the probability of the state that should"
        )
    probability = outcomes.probability.copy()
    for part, total in ((chosen, value), (others, 1 - value)):
        probability[part] = probability[part] / probability[part].sum() * total
    outcomes = outcomes._replace(probability=probability)

    values = {name: check_number(name, x) for name, x in given.items() if x is not None}
    if chosen.any() or value == 0:
        return outcomes._replace(
            **{name: np.where(chosen, x, getattr(outcomes, name)) for name, x in values.items()}
        )
    missing = f"{pair} does not yet lead to {str(next_state)!r}"
    if model.is_partially_observed:
        raise InputError(f"{missing}, and the model does not say what would be observed there")
    for name in given:
        if name not in values and np.ptp(getattr(outcomes, name)[row]):
            raise InputError(f"{missing}, and its {name}s differ: give {name}= as well")
    values |= {"probability": value, "next_state": target, "observation": target}
    added = outcomes.take(np.flatnonzero(row)[:1])
    return outcomes.extended(added._replace(**{name: np.array([x]) for name, x in values.items()}))


def set_start(model: "Model", start: Any) -> Start:
    shares = start if isinstance(start, Mapping) else {start: 1}
    index = {label: i for i, label in enumerate(model.labels.states)}
    wanted = np.zeros(model.n_states)
    for label, share in shares.items():
        i = index[str(label)] if str(label) in index else find_label("state", label, tuple(index))
        wanted[i] += check_number(f"the start probability of {label!r}", share)
    if not model.is_partially_observed:
        return Start.in_view(wanted)
    if (unseen := (wanted != 0) & (model.start == 0)).any():
        raise InputError(
            f"the model does not say what is observed on starting in state "
            f"{model.labels.states[unseen.argmax()]!r}"
        )
    state, observation, probability = model.first
    return Start(state, observation, probability * wanted[state] / model.start[state])


def _row(model: "Model", state: Any, action: Any) -> tuple[np.ndarray, str]:
    i = find_label("state", state, model.labels.states)
    a = find_label("action", action, model.labels.actions)
    if not model.allowed[i, a]:
        raise InputError(f"{model.labels.pair(i, a)}: the action is not allowed there")
    return model.pair == i * model.n_actions + a, model.labels.pair(i, a)
