"""From the sums of independent streams to estimates with intervals.

Each rate is the average of the streams' own rates, and each stream's variance is centred on the
mean of all, as `exact.evaluate` has it for a process that can end in several classes.
"""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from jaxrl_vp.simulation.tally import Span, Sums
from jaxrl_vp.support import student
from jaxrl_vp.support.documents import Document, Table, percent

if TYPE_CHECKING:
    import pandas as pd


class Measurement(NamedTuple):
    """An estimate from a simulation, with its confidence interval across seeds.

    Attributes:
        estimate: The value, which need not be the middle of the interval.
        low: The interval's lower end.
        high: Its upper end.
        standard_error: That of the estimate. It is infinite if all seeds gave the same value,
            since they then say nothing of how far another could differ.
    """

    estimate: Any
    low: Any
    high: Any
    standard_error: Any


@dataclass(frozen=True, eq=False, repr=False)
class Simulation(Document):
    """What a policy earned over a horizon. A batch of policies keeps its leading axes.

    Attributes:
        mean: Reward per unit of time.
        variance: Of one transition's reward, per unit of time: the papers' measure.
        score: mean - penalty * variance.
        total: Reward over the whole horizon.
        variance_of_total: How that varies from seed to seed.
        total_variance: The growth of that variance per unit of time, as in `exact.evaluate`.
        intervals: For each of those names, its `Measurement` across seeds.
        totals: Each seed's total, on the last axis.
        penalty: The price of a unit of variance.
        level: The confidence of the intervals.
        span: The `horizon`, the `warmup` and their `unit`.
    """

    mean: Any
    variance: Any
    score: Any
    total: Any
    variance_of_total: Any
    total_variance: Any
    intervals: dict[str, Measurement]
    totals: np.ndarray
    penalty: float
    level: float
    span: Span

    @property
    def overflowed(self) -> Any:
        """How many seeds met a reward that is not finite. One makes its policy's estimates NaN."""
        return np.sum(~np.isfinite(self.totals), axis=-1)

    def to_frame(self) -> "pd.DataFrame":
        """Return a row for each quantity, and in a batch for each policy, numbered in C order."""
        import pandas as pd

        table = np.array(list(self.intervals.values())).reshape(len(self.intervals), 4, -1)
        rows = pd.MultiIndex.from_product(
            [range(table.shape[-1]), list(self.intervals)], names=["policy", "quantity"]
        )
        frame = pd.DataFrame(np.concatenate(np.moveaxis(table, -1, 0)), rows, Measurement._fields)
        return frame.reset_index().drop(columns=[] if np.ndim(self.mean) else "policy")

    def parts(self) -> list[str | Table]:
        """Return the paragraphs and tables that are shown, in order."""
        span, lost = self.span, np.sum(self.overflowed)
        unit = "steps" if span.unit == "steps" else "units of time"
        warmup = f", after a warm-up of {span.warmup:,.10g}" * bool(span.warmup)
        is_unbounded = np.isinf([each.standard_error for each in self.intervals.values()]).any()
        parts: list[str | Table] = [
            f"Rewards of {self.totals.shape[-1]:,} seeds over {span.horizon:,.10g} {unit}{warmup}, "
            f"with {percent(self.level)} confidence intervals.",
            f"Objective: penalty {self.penalty:g}.",
            Table("simulation", self.to_frame(), rows=36, digits=7),
            f"{lost:,} overflowed: they met a reward that is not finite." * bool(lost),
            "Where all seeds agree, the interval is unbounded." * bool(is_unbounded),
        ]
        return list(filter(None, parts))


@np.errstate(invalid="ignore", over="ignore")  # a seed that overflowed is counted instead
def summarise(
    sums: Sums, unseen: np.ndarray, span: Span, penalty: float, level: float
) -> Simulation:
    """Take intervals across streams, and widen them by the distances of `unseen_rewards`."""
    seeds = sums.mean.shape[-1]

    def average(samples: np.ndarray) -> Measurement:
        estimate, error = samples.mean(axis=-1), student.standard_error(samples)
        error = np.select([~np.isfinite(estimate), np.isnan(error)], [np.nan, np.inf], error)[()]
        margin = student.margin(error, seeds, level)
        return Measurement(estimate, estimate - margin, estimate + margin, error)

    def spread(samples: np.ndarray) -> Measurement:
        # A sample variance is skewed, so its interval is taken on the scale of its logarithm.
        estimate, _, _, error = average(_centred(samples) ** 2 * seeds / (seeds - 1))
        error = np.where(np.isinf(average(samples).standard_error), np.inf, error)[()]
        factor = np.exp(student.margin(error, seeds, level) / np.where(estimate > 0, estimate, 1))
        high = np.where(np.isinf(error), np.inf, estimate * factor)[()]
        return Measurement(estimate, estimate / factor, high, error)

    totals, pace = sums.transitions * sums.mean, sums.transitions / sums.time
    means, offsets = totals / sums.time, _centred(sums.mean)
    # The last term averages 0. It carries the error of the common centre into the interval.
    variances = sums.squares / sums.time + pace * offsets**2 - 2 * _mean(pace * offsets) * offsets
    surplus = totals - _mean(means) * sums.time

    # What n transitions never drew may yet have a chance of about 3.7 / n, at a level of 95%.
    chance = -np.log((1 - level) / 2) / sums.transitions.sum(axis=-1)
    below, above, square = chance * unseen[0], chance * unseen[1], chance * unseen.max(axis=0) ** 2
    per_time, count = pace.mean(axis=-1), sums.transitions.mean(axis=-1)
    score = average(means - penalty * variances)
    intervals = {
        "mean": _widened(average(means), per_time * below, per_time * above),
        "variance": _widened(average(variances), 0, per_time * square, least=0),
        "score": _widened(score, per_time * (below + penalty * square), per_time * above),
        "total": _widened(average(totals), count * below, count * above),
        "variance_of_total": _widened(spread(totals), 0, count * square),
        "total_variance": _widened(
            spread(surplus / np.sqrt(_mean(sums.time))), 0, per_time * square
        ),
    }
    estimates = {name: each.estimate for name, each in intervals.items()}
    return Simulation(
        **estimates, intervals=intervals, totals=totals, penalty=penalty, level=level, span=span
    )


def _widened(found: Measurement, down: Any, up: Any, least: float = -np.inf) -> Measurement:
    return found._replace(low=np.maximum(found.low - down, least), high=found.high + up)


def _mean(samples: np.ndarray) -> np.ndarray:
    return samples.mean(axis=-1, keepdims=True)


def _centred(samples: np.ndarray) -> np.ndarray:
    return samples - _mean(samples)
