"""Whether two runs are of one experiment, so that one may go on from the other or join it."""

from collections.abc import Iterator
from typing import Any

from jaxrl_vp.results.descriptions import differences
from jaxrl_vp.results.fingerprints import Fingerprint
from jaxrl_vp.results.names import is_trusted
from jaxrl_vp.results.result import Point

OTHER_CODE = "the settings are the same, but the code of the learner or the environment differs"


def conflicts(
    old: Any,
    new: Any,
    old_code: Fingerprint | None,
    new_code: Fingerprint | None,
    points: list[Point],
) -> Iterator[str]:
    """Yield, in words, each known difference between two descriptions and their code."""
    if old_code is None or new_code is None:
        yield from differences(old, new)
        if old_code != new_code and any(each.model and each.model.is_episodic for each in points):
            yield "release 0.1.0 did not start a new episode when one ended, and this one does"
        return
    # A function's digest changes with an upgrade of its library, and the fingerprint knows better.
    yield from differences(old, new, digests=not old_code.has_source_of(new_code))
    if not old_code.matches(new_code):
        yield OTHER_CODE


def has_own_code(description: Any) -> bool:
    """Say whether a description names a class or a function of the user's."""
    if isinstance(description, list):
        return any(map(has_own_code, description))
    if not isinstance(description, dict):
        return False
    module, colon, _ = str(description.get("type")).partition(":")
    return (bool(colon) and not is_trusted(module)) or has_own_code([*description.values()])
