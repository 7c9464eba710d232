"""Amounts of reward, as the user of a model of costs knows them."""

from typing import Any

_COST_NAMES = {
    "mean": "mean_cost",
    "score": "penalized_cost",
    "value": "cost",
    "start_value": "start_cost",
    "q": "q_cost",
}


def cost_name(name: str) -> str:
    """Return what an amount of reward is called in a model of costs."""
    return _COST_NAMES.get(name, name)


def as_cost(name: str, amount: Any) -> Any:
    """Turn the sign of an amount of reward. Others, such as a variance, stay as they are."""
    return 0.0 - amount if name in _COST_NAMES else amount  # a plain minus would print as -0
