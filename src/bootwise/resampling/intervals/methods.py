"""Intervals from one result's replicates. t is the estimate, and t* its valid replicates."""

import math
from dataclasses import dataclass, field, replace
from typing import Literal

import numpy as np
from scipy.special import ndtr, ndtri, stdtrit

from bootwise.core.notes import Note
from bootwise.resampling.intervals.reference import OUTWARD, Kind, Reference
from bootwise.resampling.intervals.sample import Sample, quantiles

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
"""It spans the expanded BC interval and the result's reference."""
NESTED = {"studentized": "errors", "double": "ranks"}
"""The methods that refit within each replicate, and what they add to the ledger."""
_EXPANDED = {"expanded-bca": "bca", "expanded-percentile": "percentile"}
Side = Literal["both", "lower", "upper"]
_THINNEST = 0.1
"""The share of its own tail that the default's resampling interval leaves at least. Farther out, a limit would rest on
a handful of replicates, and the reference is the better guide."""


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
    def beside_reference(self) -> "Rule":
        """The rule for the replicates of a result that has a reference too."""
        return self

    @property
    def least_replicates(self) -> int:
        return math.ceil(1 / min(self.tail, 1 - self.tail) - 1 - 1e-9)


@dataclass
class Interval:
    """One result's limits, with the method that really gave them, which may be a fallback."""

    method: str | None
    """How the replicates were read. It is None where the reference stands alone."""
    limits: np.ndarray
    errors: np.ndarray
    """The limits' Monte Carlo errors."""
    tail_limited: bool = False
    notes: list[Note] = field(default_factory=list)
    expanded: bool = False
    reference: Kind | None = None
    """The kind of reference that it reaches as far as."""

    @property
    def name(self) -> str:
        """Such as expanded-bc-jackknife."""
        return "-".join(filter(None, ["expanded" if self.expanded else None, self.method, self.reference]))


@np.errstate(invalid="ignore")
def interval(sample: Sample, rule: Rule, reference: Reference | None = None) -> Interval:
    """Compute one result's interval under the rule, with notes on what would make it mislead.

    Only the default reads the reference.
    """
    found = _default(sample, reference, rule) if rule.method == DEFAULT else _named(sample, rule)
    found.limits, found.errors = (np.where(rule.wanted, pair, np.nan) for pair in (found.limits, found.errors))
    if sample.standards is not None and math.isinf(sample.estimate):
        # Where even the nearer limit is beyond the curve's range, the nearest standard stands in for it.
        limits = np.where(found.limits == -OUTWARD * math.inf, sample.standards[::-1], found.limits)
        return replace(found, limits=limits, tail_limited=False, notes=[])
    if len(sample.values):
        found.notes = _notes_on_ties(sample, found) or found.notes
    return found


def _notes_on_ties(sample: Sample, found: Interval) -> list[Note]:
    """Warn of a limit that stays at the estimate, since no replicate passes it and no reference does."""
    widened = found.limits * OUTWARD > sample.ordered[[0, -1]] * OUTWARD
    stuck = (np.array(sample.shares) == 0) & ~widened & ~np.isinf(found.limits)
    if sample.shares == (0, 0) and stuck.all():
        return [Note("intervals.no_variation")]
    if stuck.any() and sample.shares != (0, 0) and not sample.at_boundary and not sample.selectable:
        return [*found.notes, Note("intervals.one_sided", below=stuck[0])]
    return []


def _default(sample: Sample, reference: Reference | None, rule: Rule) -> Interval:
    """Take each limit from the resampling interval or from the reference, whichever reaches farther.

    Resamples that lost an event or a plateau do not show that the data set no limit. So where theirs is infinite the
    reference decides, unless it only takes a model as linear, and could not tell.
    """
    if reference is None:
        found = _resampled(sample, rule, rule.wanted)
        return replace(found, limits=np.where(np.isinf(found.limits), OUTWARD * math.inf, found.limits))
    limits = reference.limits(ndtri(rule.tails))
    errors = np.nan_to_num(reference.error * np.abs(limits - sample.estimate), posinf=0)
    rule = rule.beside_reference
    if reference.alone or len(sample.values) < rule.least_replicates:
        return Interval(None, limits, errors, reference=reference.kind)
    found = _resampled(sample, rule, rule.wanted, reference.acceleration)
    farther = (found.limits * OUTWARD > limits * OUTWARD) & rule.wanted
    if reference.kind != "t":
        farther &= np.isfinite(found.limits)
    if found.tail_limited:
        # More replicates would not move a limit that many of them share, such as no events.
        untied = sample.ordered[[0, -1]] != sample.ordered[[1, -2]]
        found = _resampled(sample, rule, farther & untied, reference.acceleration)
    limits, errors = np.where(farther, found.limits, limits), np.where(farther, found.errors, errors)
    return replace(found, reference=reference.kind, limits=limits, errors=errors)


def _resampled(sample: Sample, rule: Rule, wanted: np.ndarray, a: float = 0.0) -> Interval:
    """The default's resampling interval. Its acceleration `a` is the reference's, so a monotone function shares it."""
    below, above = sample.shares
    method, z = "percentile", _expanded(sample, rule)
    if not (sample.selectable or sample.at_boundary or 0 in (below, above)):
        method, z = "bca" if a else "bc", _corrected(z, ndtri((1 + below - above) / 2), a)
    levels = np.clip(ndtr(z), _THINNEST * rule.tail, 1 - _THINNEST * rule.tail)
    return _at_levels(method, sample.ordered, levels, wanted, expanded=True)


def _corrected(z: np.ndarray, z0: float, a: float) -> np.ndarray:
    return np.asarray(z0 + (z0 + z) / np.maximum(1 - a * (z0 + z), 1e-300))


def _named(sample: Sample, rule: Rule) -> Interval:
    t, z = sample.estimate, ndtri(rule.tails)
    if rule.method in ("normal", "basic", "studentized") and math.isinf(t):
        return _fallback(sample, rule.tails, rule, Note("intervals.infinite"))
    if rule.method == "normal":
        return _symmetric("normal", sample, z)
    if rule.method == "basic":
        return _pivotal("basic", sample.ordered - t, t, 1.0, rule)
    if rule.method == "studentized":
        return _studentized(sample, rule)
    if rule.method == "double":
        return _double(sample, rule)
    method, expanded = _EXPANDED.get(rule.method, rule.method), rule.method in _EXPANDED
    z = _expanded(sample, rule) if expanded else z
    if method == "percentile":
        return _at_levels(method, sample.ordered, ndtr(z), rule.wanted, expanded)
    return _bias_corrected(sample, rule, z, method == "bca" and sample.acceleration is not None)


def _bias_corrected(sample: Sample, rule: Rule, z: np.ndarray, accelerated: bool) -> Interval:
    """Compute the BC or BCa interval (Efron 1987), or the percentile interval where that is undefined."""
    a = (sample.acceleration or 0.0) if accelerated else 0.0
    below, above = sample.shares
    z0 = ndtri((1 + below - above) / 2)
    if sample.at_boundary:
        obstacle = Note("intervals.on_bound")
    elif 0 in (below, above):
        obstacle = Note("intervals.all_one_side")
    elif math.isnan(a):
        obstacle = Note("intervals.no_acceleration")
    elif (1 - a * (z0 + z) <= 0)[rule.wanted].any():
        obstacle = Note("intervals.too_skewed")
    else:
        levels = ndtr(_corrected(z, z0, a))
        return _at_levels("bca" if accelerated else "bc", sample.ordered, levels, rule.wanted, rule.method in _EXPANDED)
    return _fallback(sample, ndtr(z), rule, obstacle)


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
        return _fallback(sample, rule.tails, rule, Note("intervals.no_errors"))
    return replace(found, notes=found.notes + notes)


def _double(sample: Sample, rule: Rule) -> Interval:
    assert sample.ranks is not None
    ranks, notes = _defined(sample.ranks, rule)
    if ranks is None:
        return _fallback(sample, rule.tails, rule, Note("intervals.no_ranks"))
    found = _at_levels("double", sample.ordered, quantiles(ranks, rule.tails), rule.wanted)
    if found.tail_limited:
        found.notes = [Note("intervals.extreme_rank")]
    return replace(found, notes=found.notes + notes)


def _defined(values: np.ndarray, rule: Rule) -> tuple[np.ndarray | None, list[Note]]:
    """What the refits within the replicates gave, in order, if enough of them gave anything."""
    kept = np.sort(values[~np.isnan(values)])
    enough = len(kept) >= max(rule.min_valid * len(values), rule.least_replicates)
    lost = len(values) - len(kept)
    return kept if enough else None, [Note("intervals.inner_failed", lost=lost)] if lost else []


def _fallback(sample: Sample, levels: np.ndarray, rule: Rule, obstacle: Note) -> Interval:
    found = _at_levels("percentile", sample.ordered, levels, rule.wanted, rule.method in _EXPANDED)
    found.notes.insert(0, Note("intervals.fallback", used=found.name, asked=rule.method, obstacle=obstacle))
    return found


def _pivotal(method: str, pivots: np.ndarray, t: float, scale: float, rule: Rule) -> Interval:
    found = _at_levels(method, pivots, rule.tails[::-1], rule.wanted)
    found.limits, found.errors = t - scale * found.limits, scale * found.errors
    return found


def _at_levels(
    method: str, ordered: np.ndarray, levels: np.ndarray, wanted: np.ndarray, expanded: bool = False
) -> Interval:
    count = len(ordered)
    spread = np.sqrt(levels * (1 - levels) / count)
    low, limits, high = quantiles(ordered, levels + np.array([[-1], [0], [1]]) * spread)
    tails = np.minimum(levels, 1 - levels)
    extreme = ((count + 1) * tails <= 1 + 1e-9) & wanted & np.isfinite(limits)
    found = Interval(
        method, limits, np.where(extreme, np.nan, (high - low) / 2), bool(extreme.any()), expanded=expanded
    )
    if found.tail_limited and (smallest := tails[extreme].min()) > 1e-5:
        enough = min(count for count in (200, 1000, 5000, 10_000, 50_000, 200_000) if count >= 2 / smallest)
        found.notes.append(Note("intervals.extreme", enough=enough))
    elif found.tail_limited:
        found.notes.append(Note("intervals.out_of_reach"))
    return found
