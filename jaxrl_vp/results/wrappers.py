"""A learner's settings, seen through any wrappers round it."""

from collections.abc import Iterator
from typing import Any

from jaxrl_vp import policies
from jaxrl_vp.protocols import Spec
from jaxrl_vp.results.descriptions import Described, rebuild


def layers(learner: Any) -> Iterator[Any]:
    """Yield a learner and then each that it holds as an attribute, from the outside in."""
    yield learner
    for part in _attributes(learner).values():
        if isinstance(part, Described) or (hasattr(part, "act") and hasattr(part, "estimates")):
            yield from layers(part)


def setting(learner: Any, name: str, default: Any = None) -> Any:
    """Return the attribute `name` of the outermost layer that has it."""
    for layer in layers(learner):
        if name in (attributes := _attributes(layer)):
            return attributes[name]
        if not isinstance(layer, Described) and hasattr(layer, name):
            return getattr(layer, name)
    return default


def policy_of(learner: Any, spec: Spec) -> policies.Policy:
    """Return the policy that a learner's "params" belong to. It may have its own default."""
    policy, default = setting(learner, "policy"), setting(learner, "default_policy")
    return policies.resolve(default(spec) if policy is None and default else policy, spec)


def _attributes(layer: Any) -> dict[str, Any]:
    if isinstance(layer, Described):
        return rebuild({"dict": layer.description.get("fields", {})})
    return layer._asdict() if hasattr(layer, "_asdict") else getattr(layer, "__dict__", {})
