"""What a learner tries to maximise, which tells `compare` the exact answer to look for."""

from dataclasses import dataclass
from typing import ClassVar

from jaxrl_vp.errors import check_discount, check_penalty


@dataclass(frozen=True)
class Discounted:
    """The expected sum of rewards, discounted by a factor for each transition."""

    discount: float
    penalty: ClassVar[float] = 0.0

    def check(self) -> None:
        check_discount(self.discount)


@dataclass(frozen=True)
class MeanVariance:
    """Mean minus penalty times variance, per unit of time. Penalty 0 is average reward."""

    penalty: float = 0.0

    def check(self) -> None:
        check_penalty(self.penalty)


Objective = Discounted | MeanVariance
