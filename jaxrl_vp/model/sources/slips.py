"""Labels that look like slips of the hand. Each would take rows from the label that was meant."""

import re
from bisect import bisect
from collections import Counter
from collections.abc import Iterator, Sequence
from unicodedata import normalize

from jaxrl_vp.model.sources.cells import as_id, as_seen

_JOINT = re.compile(r"(?<=[^\W\d_])[ _-](?=[^\W_])|(?<=[^\W\d_]{2})\.$")
# What tells the members of a series apart: week 1, bin_a, stageB, phase II, A+.
_SERIAL = re.compile(
    r"-?[0-9]+|(?<![^\W\d_])(?:[IVX]+|[^\W\d_])(?![^\W\d_])[+-]*|(?<=[a-z])[A-Z](?![A-Za-z])"
)
_WILDCARD = re.compile(r"""[*?"'\u201d\u3003]+|\.\.\.|\(?(any|all|ditto)( states?)?\)?""", re.I)
_COMPARISONS = 50_000


def twins(labels: Sequence[str]) -> Iterator[tuple[int, int]]:
    """Yield the pairs that differ only in case, joints, a full stop, or as 1 and 1.0 do."""
    first: dict[str, int] = {}
    for k, label in enumerate(labels):
        key = as_id(label) or _JOINT.sub("", normalize("NFKC", as_seen(label))).casefold()
        if first.setdefault(key, k) != k:
            yield first[key], k


def is_wildcard(label: str) -> bool:
    """Say whether a label reads like "any state", or like a ditto mark."""
    return _WILDCARD.fullmatch(label) is not None


def misspellings(suspects: Sequence[str], labels: Sequence[str]) -> Iterator[tuple[str, str]]:
    """Yield each suspect that is one slip away from just one of the other labels, with that label.

    A member of a series is no slip. Nor is a code that is as near to several others.
    """
    series = Counter(_SERIAL.sub("#", label) for label in labels) if suspects else Counter()
    suspects = [label for label in suspects if series[_SERIAL.sub("#", label)] <= 1]
    if not suspects:
        return
    # A slip leaves the start or the end of a label alone, so it sorts near that label, read
    # forwards or backwards. The reach covers all labels unless there are thousands.
    reach = max(4, _COMPARISONS // len(suspects))
    orders = {way: sorted(label[::way] for label in labels) for way in (1, -1)}
    for suspect in suspects:
        near = set[str]()
        for way, order in orders.items():
            k = bisect(order, suspect[::way])
            near.update(label[::way] for label in order[max(k - reach, 0) : k + reach])
        meant = [
            label for label in near - {suspect} if _is_slip(suspect.casefold(), label.casefold())
        ]
        if len(meant) == 1:
            yield suspect, meant[0]


def _is_slip(one: str, other: str) -> bool:
    """One letter is wrong, missing or extra, two are swapped, or two are wrong in a long word."""
    if abs(len(one) - len(other)) > 2 or max(len(one), len(other)) < 3:
        return False
    head = _shared_start(one, other)
    tail = _shared_start(one[len(head) :][::-1], other[len(head) :][::-1])[::-1]
    wrong, right = (label[len(head) : len(label) - len(tail)] for label in (one, other))
    width = max(len(wrong), len(right))
    is_inside = len(head) >= 3 and len(tail) >= 2 and (head[-3:] + tail[:2]).isalpha()
    return width <= 1 or (width == 2 and (wrong == right[::-1] or is_inside))


def _shared_start(one: str, other: str) -> str:
    differences = (k for k, (a, b) in enumerate(zip(one, other, strict=False)) if a != b)
    return one[: next(differences, len(other))]
