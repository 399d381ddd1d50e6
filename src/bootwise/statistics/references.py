"""The reference of each built-in summary, by its kind, and of a formula of them.

Those of a proportion, a quantile and a median survival rest on the binomial distribution.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.special import betainc, betaincinv, ndtr, ndtri

from bootwise.expressions.evaluation import columns_read, evaluate_by_row
from bootwise.expressions.nodes import COMPARISONS, Node, substitute, walk
from bootwise.resampling.intervals.influence import by_jackknife
from bootwise.resampling.intervals.order import MOST_KNOTS, from_ordered, order_statistics
from bootwise.resampling.intervals.propagation import correlation_of, propagated
from bootwise.resampling.intervals.reference import DEVIATES, Bounds, Link, Reference, around
from bootwise.resampling.intervals.spreads import Spread
from bootwise.resampling.sampling.jackknife import Jackknife
from bootwise.resampling.survival import KaplanMeier
from bootwise.statistics.columns import Column, is_binary
from bootwise.statistics.prepared import Prepared, with_one_exception
from bootwise.tables.table import Table

_TESTS = (*COMPARISONS, "and", "or", "not")
_LINKS: dict[str, Link] = {"geomean": "log", "cor": "atanh", "spearman": "atanh"}
"""A pivot beyond any that the data reach. Between the last value and this, a limit is infinite."""


@dataclass(frozen=True, eq=False)
class Operand:
    """One summary in a formula."""

    prepared: Prepared
    table: Table
    known: Jackknife | None = None
    """Its jackknife, if the run has made that."""

    @cached_property
    def left_out(self) -> Jackknife:
        return self.known or self.prepared.jackknife()

    @cached_property
    @np.errstate(all="ignore")
    def reference(self) -> Reference | None:
        own, op = self.prepared, self.prepared.call.op
        if op in ("mean", "sum") and (outcome := self._outcome()):
            return self._count(*outcome)
        if op == "var":
            return self._variance()
        if op in ("min", "median", "max", "quantile"):
            x = own.columns[0].x
            beyond = replace(own, call=replace(own.call, op="mean"), columns=[Column(np.sign(x - own.value))])
            effect = self._effect(beyond, float(np.var(beyond.columns[0].x)) / len(x))
            return order_statistics(
                own.value, own.columns[0].ordered, own.call.shares[0], effect, self._freedom, self._most_effect
            )
        if op == "median_survival":
            return survival_median(own.value, own.columns[0], own.columns[1], self._survival_effect(), self._freedom)
        if op in ("roc_auc", "survival", "restricted_mean", "kappa", "weighted_kappa"):
            return self._share()
        strata, bounds = own.design.strata.sizes, own.call.possible
        if op != "sum":
            strata = np.bincount(own.design.block_stratum[np.unique(self._blocks)], minlength=len(strata))
        found = by_jackknife(own.value, self.left_out, strata.tolist(), _LINKS.get(op, "identity"), bounds)
        return found and replace(found, positive=bool(own.value > 0 and own.columns[0].x.min() >= 0))

    @cached_property
    def _blocks(self) -> np.ndarray:
        """The unit, or cluster, of each of its rows."""
        design = self.prepared.design
        return np.asarray(design.unit_block[design.row_unit[self.prepared.kept]])

    @cached_property
    def _sizes(self) -> np.ndarray:
        """The number of its rows in each unit, or cluster, that has any."""
        return np.unique(self._blocks, return_counts=True)[1]

    @property
    def _freedom(self) -> float:
        """Where rows go together, how far they do must be estimated from the units."""
        return math.inf if self._sizes.max() == 1 else max(len(self._sizes) - 1, 1)

    @property
    def _most_effect(self) -> float:
        """The design effect if the rows of each unit were all alike."""
        return float(self._sizes @ self._sizes / self._sizes.sum())

    def _effect(self, summary: Prepared, independent: float) -> float:
        """Give a summary's variance over the one that `independent` rows would give it: its design effect."""
        most = self._most_effect
        if most == 1 or not independent > 0:
            return most
        return float(
            np.clip(np.nan_to_num(summary.jackknife().standard_errors()[0] ** 2 / independent, nan=most), 1, most)
        )

    def _survival_effect(self) -> float:
        own = self.prepared
        steps = KaplanMeier(own.columns[0].x, own.columns[1].x)
        times, curve, sizes = steps.times, steps.curve, steps.sizes
        if not len(times):
            return self._effect(own, 0)
        k = int(np.abs(curve - 0.5).argmin())
        there = replace(own, call=replace(own.call, op="survival", shares=[float(times[k])]))
        return self._effect(there, float(curve[k] * (1 - curve[k]) / sizes[k]))

    def _outcome(self) -> tuple[float, Bounds] | None:
        """If the column only says whether an event happened: the share of events, and its values without and with one.

        A column that is constant because there was no event, such as `event / years`, counts too.
        """
        own = self.prepared
        x, root = own.columns[0].x, own.call.columns[0]
        if (x != x[0]).any() and len(own.columns[0].distinct) > 2:
            return None
        numbers = columns_read([root])[0]
        for part in reversed(walk([root])):
            if part.op in _TESTS or part.op == "name" and part.value in numbers:
                events = evaluate_by_row(part, self.table)[own.kept]
                ends = [evaluate_by_row(root, self.table, {part: np.float64(k)})[own.kept] for k in (0, 1)]
                decides = np.ptp(x) == 0 or all(np.ptp(end) == 0 for end in ends)
                if is_binary(events) and decides and np.isfinite(ends).all() and ends[0].mean() != ends[1].mean():
                    return float(events.mean()), (float(ends[0].mean()), float(ends[1].mean()))
        return None

    def _count(self, share: float, ends: Bounds) -> Reference:
        """Rows that are drawn one by one from one stratum are exactly binomial."""
        own, rows = self.prepared, len(self._blocks)
        strata = own.design.block_stratum[self._blocks]
        exact, size = self._freedom == math.inf and np.ptp(strata) == 0, float(rows)
        if own.call.op == "sum":
            # A sum over a subset varies with the subset's size too, so every row of its strata is a trial.
            row_strata = own.design.block_stratum[own.design.unit_block[own.design.row_unit]]
            size = float(np.isin(row_strata, strata).sum())
            if size > rows and min(ends) != 0:
                return by_jackknife(own.value, self.left_out, own.design.strata.sizes.tolist()) or proportion(
                    share, size
                )
            if size > rows:
                share, ends = (share if ends[0] == 0 else 1 - share) * rows / size, (0, max(ends))
            ends = (size * ends[0], size * ends[1])
        if exact:
            return replace(proportion(share, size, ends=ends), alone=True)
        seen = self._seen_size(share, ends)
        if math.isnan(seen):
            seen = size * len(self._sizes) / rows
        return proportion(share, max(seen, size) if self._freedom == math.inf else min(seen, size), self._freedom, ends)

    def _share(self) -> Reference:
        """A statistic between two ends is taken as a proportion of as many trials as give it its variance."""
        own, ends = self.prepared, self.prepared.call.possible
        share = (own.value - ends[0]) / (ends[1] - ends[0])
        size = self._seen_size(share, ends)
        if own.call.op == "roc_auc":
            counts = [len(np.unique(self._blocks[own.columns[1].x == label])) for label in (0, 1)]
            # Near 1, a few pairs decide the variance that is seen, so one that is below theory's is averaged with it.
            usual = _size_of_area(share, *counts)
            if math.isnan(size):
                size = usual
            elif self._freedom == math.inf:
                size = min(size, 2 / (1 / size + 1 / usual))
        elif columns := with_one_exception(own.call, own.columns, own.value, self._blocks):
            size = (ends[1] - ends[0]) / abs(replace(own, columns=columns).value - own.value)
        return proportion(share, size if math.isfinite(size) else len(self._sizes), self._freedom, ends)

    def _seen_size(self, share: float, ends: Bounds) -> float:
        """Give the number of trials that would have the jackknife's variance, or NaN at an end, where it shows none."""
        variance = (self.left_out.standard_errors()[0] / (ends[1] - ends[0])) ** 2
        return float(np.minimum(share * (1 - share) / variance + 1, 1e12)) if 0 < share < 1 else math.nan

    def _variance(self) -> Reference | None:
        freedom = max(len(self._blocks) - 1, 1)
        found = Spread(freedom, freedom).by_jackknife(self.prepared.value, self.left_out, len(self._sizes))
        return replace(found, freedom=self._freedom)


def in_variances(formula: Node) -> Node:
    """Write sd and cv by var and mean, so that their spelling cannot matter."""
    spelled = {}
    for node in walk([formula]):
        if node.op in ("sd", "cv"):
            sd = Node("sqrt", Node("var", *node.args))
            spelled[node] = sd if node.op == "sd" else Node("/", sd, Node("mean", *node.args))
    return substitute(formula, spelled)


def formula_reference(formula: Node, parts: Mapping[Node, Operand], bounds: Bounds) -> Reference | None:
    """Give None if some part has no reference."""
    own = {node: part.reference for node, part in parts.items() if part.reference is not None}
    if len(own) < len(parts):
        return None
    first, *others = parts.values()
    correlation, left_out = np.ones((1, 1)), None
    if others:
        left_out = Jackknife(np.hstack([part.left_out.values for part in parts.values()]), first.left_out.stratum)
        correlation = correlation_of(left_out, list(own.values()))
    found = propagated(formula, own, correlation, left_out, first.prepared.design.strata.sizes.tolist())
    return replace(found, bounds=(max(bounds[0], found.bounds[0]), min(bounds[1], found.bounds[1])))


def _size_of_area(area: float, controls: int, cases: int) -> float:
    """The trials that an AUC is worth under Hanley and McNeil's variance, in Newcombe's (2006) symmetrical form."""
    pairs = (1 - area) / (2 - area) + area / (1 + area)
    return controls * cases / (1 + ((controls + cases) / 2 - 1) * pairs)


def proportion(share: float, size: float, freedom: float = math.inf, ends: Bounds = (0, 1)) -> Reference:
    """Give Lancaster's mid-P limits for this share of so many independent trials.

    `ends` are the result's values at shares of 0 and 1. `freedom` is that of a size that had to be estimated.
    """
    if ends[0] > ends[1]:
        return proportion(1 - share, size, freedom, ends[::-1])
    (down, lower), (up, upper) = _lower_limits(share * size, size), _lower_limits((1 - share) * size, size)
    pivots, shares = around(np.append(down[::-1], -up), np.append(lower[::-1], 1 - upper), (share, share))
    return Reference("events", pivots, ends[0] + shares * (ends[1] - ends[0]), freedom, bounds=ends)


def _lower_limits(events: float, size: float) -> tuple[np.ndarray, np.ndarray]:
    """Give falling pivots, and the share at each. Jeffreys's limits place the shares near the usual levels."""
    if events < 1e-9:
        return -DEVIATES, np.zeros(len(DEVIATES))
    rest = max(size - events, 0)
    shares = betaincinv(events + 0.5, rest + 0.5, ndtr(-DEVIATES))
    more = betainc(events + 1, rest, shares) if rest > 1e-9 else 0
    pivots = ndtri((betainc(events, rest + 1, shares) + more) / 2)
    return pivots[pivots < 0], shares[pivots < 0]


@np.errstate(all="ignore")
def survival_median(estimate: float, time: Column, event: Column, effect: float, freedom: float) -> Reference:
    """Give the times at which the curve's own interval holds one half (Brookmeyer and Crowley 1982).

    That interval is Greenwood's, on the arcsine scale. A median that is not reached passes the last follow-up.
    """
    steps = KaplanMeier(time.x, event.x)
    times, curve, sizes = steps.times, steps.curve, steps.sizes
    pivots = 2 * np.sqrt(sizes / effect) * (np.pi / 4 - np.arcsin(np.sqrt(curve)))
    pivots = np.maximum.accumulate(np.append(-math.sqrt(len(time.x) / effect) * np.pi / 2, pivots))
    first, last = max(int(np.searchsorted(pivots, -9)) - 1, 0), min(int(np.searchsorted(pivots, 9)), len(times))
    kept = np.unique(np.linspace(first, last, MOST_KNOTS).round()).astype(int)
    # The limit steps from one event's time to the next.
    limits = np.column_stack(
        [np.append(0, times)[kept], np.append(times, math.inf if curve[-1:].all() else times[-1])[kept]]
    )
    knots, values = (pivots[kept, None] + [0, 1e-12]).ravel(), limits.ravel()
    found = from_ordered(knots, values, (min(estimate, time.distinct[-1]), estimate), freedom)
    return Reference(found.kind, found.pivots, found.values, freedom, bounds=(0, math.inf))
