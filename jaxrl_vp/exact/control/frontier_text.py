"""A frontier as text that fits a terminal: each policy by what changes from the one before."""

from functools import partial
from typing import Any

import numpy as np

from jaxrl_vp.exact.chains.process import Process
from jaxrl_vp.exact.chains.rates import Evaluation
from jaxrl_vp.exact.control.bought import as_shown, in_words, risk_profile, tail_of, worsens
from jaxrl_vp.exact.display import frame, with_measures
from jaxrl_vp.model import Model
from jaxrl_vp.model.sparse import reachable
from jaxrl_vp.support.documents import Table, terminal_width
from jaxrl_vp.support.text import printable

_MOST_ROWS = 40
_FIRST_POLICY = 200  # characters
_NARROWEST = 12  # characters, for the changes


def frontier_parts(
    model: Model, rates: Evaluation, policies: np.ndarray, prices: np.ndarray
) -> list[str | Table]:
    """Return a heading, a row for each policy, the first policy, and the risks that get worse."""
    objective, profile, count = rates.objective, risk_profile(rates), len(policies)
    rows = np.linspace(0, count - 1, min(count, _MOST_ROWS)).round().astype(int)
    titles = {"mean": "mean" + " cost" * model.costs, "total_variance": "total var"}
    titles["cvar"] = f"worst {100 * tail_of(objective):.3g}%"
    columns = {f"{objective.risk_setting} from": prices[rows]}
    columns |= {titles.get(k, k): as_shown(model, k, x)[rows] for k, x in profile.items()}
    digits = next((d for d in range(4, 9) if _tells_apart(profile["mean"][rows], d)), 9)
    formats = dict.fromkeys(columns, _brief) | {titles["mean"]: partial(_brief, digits=digits)}
    style: dict[str, Any] = {"formats": formats, "widest": None}
    used = max(map(len, str(Table("", frame(**columns), **style)).splitlines())) + 2
    width = max(terminal_width() - used, _NARROWEST)

    process, shown, changes = Process.of(model), policies[0].copy(), ["(see below)"]
    for k in rows[1:]:  # an action is listed once the policy can come to take it
        moves = process.moves(process.choices(policies[k]))
        differs = reachable(model.start > 0, moves.source, moves.target) & (policies[k] != shown)
        states = np.flatnonzero(differs)[np.argsort(-rates.time_share[k][differs], kind="stable")]
        shown[states] = policies[k][states]
        changes.append(_listed(model, states, shown, width))

    risk = in_words(model, objective, objective.risk_name)
    table = frame(**columns, changes=changes)
    parts: list[str | Table] = [
        f"{model.name}: the optimal policy for each {objective.risk_setting} on the {risk}",
        Table("frontier", table, **style),
        f"Each row lists the actions that change, as state: action. The first policy is "
        f"{_whole(model, policies[0])}.",
    ]
    if rates.measures:
        measures = {name: amounts[rows] for name, amounts in rates.measures.items()}
        table = with_measures(table.iloc[:, :1].copy(), measures)
        parts.append(Table("measures", table, "Measures per unit of time:", digits=4))
    if count > len(rows):
        parts.append(f"These are {len(rows)} of {count:,} policies. The full table has them all.")
    before, after = ({k: x[part] for k, x in profile.items()} for part in (np.s_[:-1], np.s_[1:]))
    for name in list(profile)[1:]:
        if steps := int(np.sum(worsens(name, before, after))):
            words = in_words(model, objective, name)
            times = f"at {steps:,} of {count - 1:,} steps" if count > 2 else "as the policy changes"
            parts.append(f"Going down the table, the {words} gets worse {times}.")
    return parts


def _brief(amount: float, digits: int = 4) -> str:
    """Round to a few digits, but write a whole number out if that is shorter."""
    return f"{amount:.0f}" if 10**digits <= abs(amount) + 1 < 1e8 else f"{amount + 0:.{digits}g}"


def _tells_apart(amounts: np.ndarray, digits: int) -> bool:
    return len({f"{amount:.{digits}g}" for amount in amounts}) == len(amounts)


def _whole(model: Model, actions: np.ndarray) -> str:
    """Describe a policy by its commonest action and the exceptions."""
    usual = np.bincount(actions).argmax()
    name = printable(model.labels.actions[usual])
    if not len(others := np.flatnonzero(actions != usual)):
        return f"{name} in every state"
    return f"{_listed(model, others, actions, _FIRST_POLICY)}; elsewhere: {name}"


def _listed(model: Model, states: np.ndarray, actions: np.ndarray, width: int) -> str:
    """List as many of these states' actions as fit, and count the rest."""
    labels = model.labels
    items = [printable(f"{labels.states[s]}: {labels.actions[actions[s]]}") for s in states[:width]]
    for count in range(len(items), 0, -1):
        rest = f" (+{len(states) - count:,} more)" * (count < len(states))
        if len(text := "; ".join(items[:count]) + rest) <= width:
            return text
    return f"{len(states):,} state{'s' * (len(states) != 1)}"
