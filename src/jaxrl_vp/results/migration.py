"""Bringing the descriptions in an older file up to date."""

import dataclasses
from typing import Any

from jaxrl_vp.results.descriptions import describe
from jaxrl_vp.results.names import class_named, stored_name


def migrated(node: Any, version: int) -> Any:
    """Return stored JSON as this release would have written it."""
    if isinstance(node, list):
        return [migrated(each, version) for each in node]
    if not isinstance(node, dict):
        return node
    node = {key: migrated(value, version) for key, value in node.items()}
    if node.keys() not in ({"type", "fields"}, {"type", "digest"}) or node["type"] == "Model":
        return node
    if version == 1:  # it named a class by its file
        node["type"] = stored_name(*node["type"].split(":", 1))
    if "fields" in node:
        node["fields"] |= _gained(class_named(node["type"]), node["fields"])
    return node


def _gained(cls: Any, stored: dict[str, Any]) -> dict[str, Any]:
    """Return the fields added since. Their defaults must keep the earlier behaviour."""
    fields = dataclasses.fields(cls) if dataclasses.is_dataclass(cls) else ()
    return {
        field.name: describe(field.default)
        for field in fields
        if field.name not in stored and field.default is not dataclasses.MISSING
    }
