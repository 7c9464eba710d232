"""The exact answer that an estimate should reach."""

from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True, eq=False)
class Target:
    """The exact value of one of a learner's estimates, for `compare` to test it against.

    The estimate passes if its bias over seeds is within `compare`'s tolerance times the scale.
    Pass targets as `compare(result, targets=...)`, or return them from a learner's method
    `targets(case, exact)`. There `case` has the `model` (or None) and the `problem` that was run,
    and `exact` is `vp.exact`. A target replaces what `compare` would take for that estimate.

    Attributes:
        name: The estimate's name in the learner's `estimates`.
        exact: A number, or an array or pytree shaped like the estimate. NaN marks an entry with no
            known value. A function from an array of steps to such values, one for each step, gives
            the path that the seeds' mean should follow. A path is shown, and gets no verdict.
        scale: The size of which the tolerance is a share, as a number or shaped like the estimate.
            By default it is the largest exact entry in magnitude, or 1 if all are 0. An entry with
            a scale of NaN is shown, and gets no verdict.

    Examples:
        >>> import jaxrl_vp as vp
        >>> model = vp.problems.load("gosavi-1")
        >>> result = vp.sweep(model, vp.learners.LinearTD(), seeds=32, steps=1000, record=None)
        >>> vp.compare(result, targets=[vp.Target("values", [0.0, 0.0], scale=10)]).verdict
        'fail'
    """

    name: str
    exact: Any
    scale: Any = None
