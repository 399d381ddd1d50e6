"""What kind of result something is, as its response to the units' weights shows. The default interval rests on this."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from bootwise.resampling.intervals.scales import Scale


class Order(NamedTuple):
    """A quantile that a result depends on, placed by how many of the units lie beyond it."""

    side: int
    """0 if the units beyond it lower the result, and 1 if they raise it."""
    beyond: int
    units: int


@dataclass(frozen=True)
class Behaviour:
    """What was observed of one result. A run folder stores it, so that another level needs no refit."""

    scale: Scale | None = None
    """The scale on which it is most nearly a mean. For a spread, 1 + κ × the mapped value is a ratio of variances."""
    unexplained: float = 1.0
    """The share of the replicates' variance, on that scale, that the jackknife does not predict."""
    spread_of: int = 0
    """If it is a spread, the number of units that it is the spread of."""
    counts: bool = False
    """Whether it counts events, so that the population holds no kind of unit that the sample lacks."""
    skewable: bool = False
    """Whether it averages values that a long tail could lie beyond."""
    bound: float | None = None
    """A size that it cannot pass, as a correlation cannot pass 1."""
    orders: Sequence[Order] = ()
    unseen: Sequence[Sequence[float]] = ((), ())
    """For each side, its ordered replicates if one unit of a group with no events had had one."""
    follows: int | None = None
    """The result that it is a monotone function of."""
    exponential: bool = False
    """Whether that function is known to be exp. It then takes that result's limits under every method."""
