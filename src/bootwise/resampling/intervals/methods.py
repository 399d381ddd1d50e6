"""Intervals from one result's replicates. t is the estimate, and t* its valid replicates."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Literal

import numpy as np
from scipy.special import ndtr, ndtri, stdtrit

from bootwise.resampling.intervals.carrying import carried_limits
from bootwise.resampling.intervals.floors import floors
from bootwise.resampling.intervals.sample import Sample, quantiles
from bootwise.resampling.intervals.scales import EXACT

Method = Literal[
    "auto",
    "expanded-bca",
    "bca",
    "bc",
    "percentile",
    "expanded-percentile",
    "basic",
    "normal",
    "studentized",
    "double",
]
DEFAULT: Method = "auto"
"""It is expanded-bca, widened to the floors that the result's behaviour calls for."""
NESTED = {"studentized": "errors", "double": "ranks"}
"""The methods that refit within each replicate, and what they add to the ledger."""
Side = Literal["both", "lower", "upper"]


@dataclass(frozen=True)
class Rule:
    """How to turn replicates into an interval."""

    method: Method = DEFAULT
    level: float = 0.95
    side: Side = "both"
    min_valid: float = 0.8

    @property
    def tail(self) -> float:
        return (1 - self.level) / (2 if self.side == "both" else 1)

    @property
    def tails(self) -> np.ndarray:
        return np.array([self.tail, 1 - self.tail])

    @property
    def wanted(self) -> np.ndarray:
        """Whether there is a lower limit, and an upper."""
        return np.array([self.side != "upper", self.side != "lower"])

    @property
    def unnested(self) -> "Rule":
        """The rule for results that are computed after a run, and so have no refits within each replicate."""
        return replace(self, method=DEFAULT) if self.method in NESTED else self

    @property
    def least_replicates(self) -> int:
        return math.ceil(1 / min(self.tail, 1 - self.tail) - 1 - 1e-9)


@dataclass
class Interval:
    """One result's limits, with the method that really gave them, which may be a fallback."""

    method: str
    limits: np.ndarray
    errors: np.ndarray
    """The limits' Monte Carlo errors."""
    tail_limited: bool = False
    notes: list[str] = field(default_factory=list)


@np.errstate(invalid="ignore")
def interval(sample: Sample, rule: Rule) -> Interval:
    """Compute one result's interval under the rule, with notes on what would make it mislead."""
    found = _interval(sample, rule)
    found.limits, found.errors = (np.where(rule.wanted, pair, np.nan) for pair in (found.limits, found.errors))
    if sample.reading is not None and math.isinf(sample.estimate):
        return _beyond_the_curve(found, sample.reading.standards)
    extremes = sample.ordered[[0, -1]]
    widened = (found.limits * [-1, 1] > extremes * [-1, 1]) & (rule.method == "auto") | np.isinf(found.limits)
    stuck = (np.array(sample.shares) == 0) & ~widened
    if sample.included and rule.method == "auto" and 0 in sample.shares:
        found.notes = [] if widened.any() else found.notes
    elif sample.shares == (0, 0) and (stuck.all() or extremes[0] == found.limits[0] == found.limits[1]):
        found.notes = [
            "There is no variation: every replicate equals the estimate. The interval has no width, which shows "
            "that these data cannot measure the uncertainty, and not that there is none."
        ]
    elif any(sample.behaviour.unseen) and rule.method == "auto":
        found.notes = ["A group has only one outcome, as when it has no events. The interval allows for the other."]
    elif stuck.any() and sample.shares != (0, 0) and not sample.at_boundary:
        found.notes.append(
            f"No replicate lies {'below' if stuck[0] else 'above'} the estimate, as with a minimum, a "
            "maximum or a few tied values. A resample cannot go beyond the data, so the true value may well lie "
            "beyond that limit, and the interval does not have its stated coverage."
        )
    if "binomial" in found.method and np.isinf(found.limits).any():
        found.notes.append("Too few units lie beyond this quantile for the data to set a limit on that side.")
    return found


def _beyond_the_curve(found: Interval, standards: Sequence[float]) -> Interval:
    """Where even the nearer limit is beyond the curve's range, the nearest standard stands in for it."""
    passed = found.limits == [math.inf, -math.inf]
    return replace(found, limits=np.where(passed, standards[::-1], found.limits), notes=[], tail_limited=False)


def _interval(sample: Sample, rule: Rule) -> Interval:
    t, z = sample.estimate, ndtri(rule.tails)
    if rule.method == "auto":
        # Few deletions move a censored median, so its acceleration would be mostly chance.
        plain = sample.selectable or sample.censored
        return _automatic(sample, replace(rule, method="expanded-percentile" if plain else "expanded-bca"))
    if rule.method in ("normal", "basic", "studentized") and math.isinf(t):
        return _fallback("percentile", sample, rule.tails, rule, "the estimate is infinite")
    if rule.method == "normal":
        return _symmetric("normal", sample, z)
    if rule.method == "basic":
        return _pivotal("basic", sample.ordered - t, t, 1.0, rule)
    if rule.method == "studentized":
        return _studentized(sample, rule)
    if rule.method == "double":
        return _double(sample, rule)
    prefix = "expanded-" if rule.method.startswith("expanded") else ""
    z = _expanded(sample, rule) if prefix else z
    if rule.method.endswith("percentile"):
        return _at_levels(rule.method, sample.ordered, ndtr(z), rule.wanted)
    return _bias_corrected(sample, rule, z, prefix)


def _bias_corrected(sample: Sample, rule: Rule, z: np.ndarray, prefix: str) -> Interval:
    """Compute the BC or BCa interval (Efron 1987), or the percentile interval where that is undefined."""
    accelerated = rule.method.endswith("bca") and sample.acceleration is not None
    a = (sample.acceleration or 0.0) if accelerated else 0.0
    below, above = sample.shares
    z0 = ndtri((1 + below - above) / 2)
    if sample.at_boundary:
        obstacle = "the estimate lies on a bound"
    elif 0 in (below, above):
        obstacle = "the replicates lie on one side of the estimate"
    elif math.isnan(a):
        obstacle = "leaving out one unit either never changes the estimate or gives an invalid one"
    elif (1 - a * (z0 + z) <= 0)[rule.wanted].any():
        obstacle = "the skewness is too great for so few units"
    else:
        levels = ndtr(z0 + (z0 + z) / np.maximum(1 - a * (z0 + z), 1e-300))
        return _at_levels(prefix + ("bca" if accelerated else "bc"), sample.ordered, levels, rule.wanted)
    return _fallback(prefix + "percentile", sample, ndtr(z), rule, obstacle)


def _automatic(sample: Sample, rule: Rule) -> Interval:
    """Each limit is the farthest out of expanded-bca's and the floors'. One that gives way takes its notes with it."""
    if sample.behaviour.spread_of or sample.behaviour.unexplained < EXACT:
        sample = sample.straightened
    plain, outward = _interval(sample, rule), np.array([-1, 1])
    limits, errors, names = plain.limits.copy(), plain.errors.copy(), ""
    for floor in floors(sample, rule.tail):
        farther = (floor.limits * outward > limits * outward) & rule.wanted
        limits[farther], errors[farther] = floor.limits[farther], floor.errors[farther]
        if farther.any() or floor.always_named and not np.isnan(floor.limits[rule.wanted]).all():
            names += f"-{floor.name}"
    if sample.moved is not None:
        carried = carried_limits(sample.estimate, limits, sample.moved, sample.bounds)
        farther = (carried * outward > limits * outward) & rule.wanted
        limits[farther] = carried[farther]
        names += "-mover" * bool(farther.any())
    infinite = np.array([np.mean(sample.values == end) > rule.tail for end in (-math.inf, math.inf)])
    limits[infinite], errors[infinite] = math.inf * outward[infinite], math.nan
    kept = (limits == plain.limits) & rule.wanted
    if sample.behaviour.counts or sample.behaviour.spread_of:
        # No events, or no spread, is the least there can be. More replicates would not move such a limit.
        kept &= quantiles(sample.ordered, rule.tails) != sample.ordered[[0, -1]]
    if not kept.any():
        plain = Interval(rule.method if names else plain.method, limits, errors)
    elif not np.array_equal(kept, rule.wanted):
        plain = _interval(sample, replace(rule, side="lower" if kept[0] else "upper", level=1 - rule.tail))
    if sample.pooled is not None and plain.tail_limited:
        # A limit that was kept lies beyond Student's from the model, so it is not too narrow.
        plain.notes = [note for note in plain.notes if not note.startswith("A limit is the most extreme")]
    return replace(plain, method=plain.method + names, limits=limits, errors=errors)


def _expanded(sample: Sample, rule: Rule) -> np.ndarray:
    """Give the wider quantiles that stand in for the normal ones in a small sample (Hesterberg 2015)."""
    return np.asarray(math.sqrt(sample.inflation) * stdtrit(sample.freedom, rule.tails))


def _symmetric(method: str, sample: Sample, z: np.ndarray) -> Interval:
    errors = abs(z) * sample.se / math.sqrt(2 * len(sample.values) - 2 or 1)
    return Interval(method, sample.estimate + z * sample.se, errors)


def _studentized(sample: Sample, rule: Rule) -> Interval:
    assert sample.errors is not None
    with np.errstate(all="ignore"):
        shifts = sample.values - sample.estimate
        pivots, notes = _defined(np.where(shifts == 0, 0, shifts / sample.errors), rule)
        found = (
            None if pivots is None else _pivotal("studentized", pivots, sample.estimate, sample.standard_error, rule)
        )
    if found is None or not sample.standard_error > 0 or not np.isfinite(found.limits[rule.wanted]).all():
        return _fallback(
            "percentile", sample, rule.tails, rule, "too many standard errors are zero, infinite or undefined"
        )
    return replace(found, notes=found.notes + notes)


def _double(sample: Sample, rule: Rule) -> Interval:
    assert sample.ranks is not None
    ranks, notes = _defined(sample.ranks, rule)
    if ranks is None:
        return _fallback("percentile", sample, rule.tails, rule, "too many inner bootstraps had no valid replicate")
    found = _at_levels("double", sample.ordered, quantiles(ranks, rule.tails), rule.wanted)
    if found.tail_limited:
        found.notes = ["A limit is the most extreme replicate. Raise --inner and -B, though the units may be too few."]
    return replace(found, notes=found.notes + notes)


def _defined(values: np.ndarray, rule: Rule) -> tuple[np.ndarray | None, list[str]]:
    """What the refits within the replicates gave, in order, if enough of them gave anything."""
    kept = np.sort(values[~np.isnan(values)])
    enough = len(kept) >= max(rule.min_valid * len(values), rule.least_replicates)
    lost = len(values) - len(kept)
    notes = [f"The refits within {lost:,} valid replicates failed, and the interval rests on the others."] * bool(lost)
    return kept if enough else None, notes


def _fallback(method: str, sample: Sample, levels: np.ndarray, rule: Rule, obstacle: str) -> Interval:
    found = _at_levels(method, sample.ordered, levels, rule.wanted)
    found.notes.insert(0, f"The interval is {method}, since {rule.method} is undefined: {obstacle}.")
    return found


def _pivotal(method: str, pivots: np.ndarray, t: float, scale: float, rule: Rule) -> Interval:
    found = _at_levels(method, pivots, rule.tails[::-1], rule.wanted)
    found.limits, found.errors = t - scale * found.limits, scale * found.errors
    return found


def _at_levels(method: str, ordered: np.ndarray, levels: np.ndarray, wanted: np.ndarray) -> Interval:
    count = len(ordered)
    spread = np.sqrt(levels * (1 - levels) / count)
    low, limits, high = quantiles(ordered, levels + np.array([[-1], [0], [1]]) * spread)
    tails = np.minimum(levels, 1 - levels)
    extreme = ((count + 1) * tails <= 1 + 1e-9) & wanted & np.isfinite(limits)
    found = Interval(method, limits, np.where(extreme, np.nan, (high - low) / 2), bool(extreme.any()))
    if found.tail_limited:
        smallest = tails[extreme].min()
        remedy = "No practical number of replicates would reach it: there are too few units for this level."
        if smallest > 1e-5:
            enough = min(count for count in (200, 1000, 5000, 10_000, 50_000, 200_000) if count >= 2 / smallest)
            remedy = f"Use {enough:,} replicates or more."
        found.notes.append(f"A limit is the most extreme replicate, so the interval may be too narrow. {remedy}")
    return found
