"""The reference of a result that cannot be read, such as a Python function's.

It is Student's, unless a few fixed resamples, which one or two units fill, show it to be a quantile, a proportion or a
spread. No replicate takes part in that choice, so the seed cannot change it.
"""

import math
import warnings
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from itertools import islice

import numpy as np
from scipy.special import betainc, ndtr

from bootwise.core.streams import Streams
from bootwise.resampling.estimator import Fitted
from bootwise.resampling.intervals.distribution import Distribution
from bootwise.resampling.intervals.reference import BOTH_SIDES, Reference, around
from bootwise.resampling.intervals.sample import quantiles
from bootwise.resampling.intervals.spreads import Spread
from bootwise.resampling.sampling.design import Design
from bootwise.resampling.sampling.draws import Draws
from bootwise.resampling.sampling.jackknife import MAX_DELETIONS, Deletions
from bootwise.statistics.references import order_statistics, proportion

Variant = tuple[Fitted, np.ndarray]
"""The study if one unit of a group with no events had had one, and that group's rows."""
_MOST_VARIANTS, _VARIANT_DRAWS = 12, 999
_PAIRS = 6


@dataclass(frozen=True, eq=False)
class Probes:
    """Refits a few extreme resamples, and keeps their values for all the results."""

    fitted: Fitted
    design: Design
    run: Distribution
    _known: dict[tuple[int, ...], np.ndarray] = field(default_factory=dict)

    @np.errstate(all="ignore")
    def reference(self, k: int) -> Reference | None:
        estimate, left_out = self.run.estimates[k].value, self.run.jackknife.values[:, k]
        if self.run.scheme == "parametric" or not np.isfinite([estimate, *left_out]).all():
            return self.run.student(k)
        if self.design.blocks == len(self.design.row_unit) <= MAX_DELETIONS:
            slack = 1e-9 * np.ptp(left_out) + 1e-14 * abs(estimate)
            moving = np.flatnonzero(np.abs(left_out - estimate) > slack)
            order = moving[np.argsort(-left_out[moving], kind="stable")]
            cells = np.split(order, np.flatnonzero(np.diff(left_out[order]) < -slack) + 1)
            if len(moving) == 1 and len(left_out) > 3 and len(self.design.strata.sizes) == 1:
                # Only the least or the greatest value decides it.
                return order_statistics(estimate, np.array([estimate]), float(left_out[moving[0]] < estimate))
            one_sample = len(cells) > 1 and np.ptp(self.run.jackknife.stratum[moving]) == 0
            if one_sample and (found := self._by_ranks(k, cells) or self._spread(k, order)):
                return found
        found = self.run.steadied(k)
        return replace(found, bounds=(-1, 1)) if found and self._is_relative(k) else found

    def needing_pairs(self) -> np.ndarray:
        """Which results change when one of some independent samples is reordered, but not when all are alike."""
        strata, count = self.design.strata, len(self.fitted.estimates)
        if not self.design.grouping.independent or len(strata.sizes) < 2 or np.ptp(strata.sizes):
            return np.zeros(count, bool)
        rows = strata.members.reshape(len(strata.sizes), -1)
        turned = np.roll(rows, 1, axis=1)
        picks = np.array([rows.ravel(), turned.ravel(), np.append(turned[0], rows[1:])])
        first, both, one = _quietly(self.fitted, Draws(self.design, picks))
        return np.isclose(both, first, rtol=1e-7, atol=0) & (np.abs(one - first) > 1e-7 * np.abs(first) + 1e-12)

    def _by_ranks(self, k: int, cells: list[np.ndarray]) -> Reference | None:
        """`cells` hold the deletions that have equal effects, from the lowest units up.

        A proportion has two. So has a quantile, but for a unit or two at it, and it stops moving once one unit
        outweighs the rest.
        """
        estimate, sizes = self.run.estimates[k].value, [len(cell) for cell in cells]
        if len(cells) > 3 + (max(sizes) > 1) or sum(sizes) < 3:
            return None
        low, high = (self._unit(cell[0]) for cell in (cells[0], cells[-1]))
        ends = [float(self._value(0, unit, self.design.blocks)[k]) for unit in (low, high)]
        # The unit is from the end that the quantile is nearer to, which the quantile then reaches.
        nearer = low if sizes[0] < sizes[-1] else high
        heavy, heavier = (self._value(1, nearer, times * self.design.blocks)[k] for times in (2, 3))
        return None if not ends[0] <= estimate <= ends[1] else self._ranked(k, sizes, ends, heavy == heavier)

    def _ranked(self, k: int, sizes: list[int], ends: list[float], plateau: bool) -> Reference | None:
        estimate, n = self.run.estimates[k].value, sum(sizes)
        if not plateau:
            share = (estimate - ends[0]) / (ends[1] - ends[0])
            counts = len(sizes) == 2 and math.isclose(share, sizes[1] / n) and ends[0] == 0 and ends[1] in (1, 100)
            return proportion(share, n, ends=ends) if counts else None
        # The replicates reach each order statistic as often as a resample holds enough of the values below it.
        share = (sizes[0] + n - sizes[-1] - 1) / 2 / (n - 1)
        rank = 1 + share * (n - 1)
        levels = betainc(rank, n + 1 - rank, (np.arange(n) + 0.5) / n)
        return order_statistics(estimate, quantiles(self.run.sample(k).ordered, levels), share)

    def _spread(self, k: int, order: np.ndarray) -> Reference | None:
        """A spread is zero whichever unit fills the resample. Its power shows when two units share it unequally."""
        estimate, (first, last) = self.run.estimates[k].value, map(self._unit, order[[0, -1]])
        quarter = max(self.design.blocks // 4, 3)
        if not all(abs(self._value(0, unit, 4 * quarter)[k]) < 1e-7 * estimate for unit in (first, last)):
            return None
        even, *uneven = (self._value(0, first, a * quarter, last, (4 - a) * quarter)[k] for a in (2, 1, 3))
        power = float(2 * np.log(0.75) / np.log(uneven[0] * uneven[1] / even**2))
        if not 0.4 < power < 4:
            return None
        return Spread(len(order) - 1, len(order) - 1, power).by_jackknife(
            estimate, self.run.jackknife.of(k), len(order)
        )

    def _is_relative(self, k: int) -> bool:
        """Whether it is like a correlation: undefined for one unit, and within ±1 for any two."""
        half, units = max(self.design.blocks // 2, 1), np.linspace(0, self.design.blocks - 1, _PAIRS + 1).astype(int)
        if not abs(self.run.estimates[k].value) <= 1 or len(self.design.strata.sizes) > 1:
            return False
        alone = self._value(0, 0, 2 * half)[k]
        if not (math.isnan(alone) or math.isclose(abs(alone), 1)):
            return False
        pairs = [self._value(0, a, half, b, half)[k] for a, b in zip(units.tolist(), units[1:].tolist())]
        return not (np.abs(pairs) > 1 + 1e-9).any()

    def _unit(self, deletion: int) -> int:
        strata = self.design.strata
        return int(strata.members[np.repeat(strata.sizes > 1, strata.sizes)][deletion])

    def _value(self, base: int, *blocks_and_counts: int) -> np.ndarray:
        """Refit with every block drawn `base` times, but for those that are listed, each with its own count."""
        key = (base, *blocks_and_counts)
        if key not in self._known:
            counts = np.full((1, self.design.blocks), base, np.uint32)
            counts[0, list(blocks_and_counts[::2])] = blocks_and_counts[1::2]
            self._known[key] = _quietly(self.fitted, Draws(self.design, given_counts=counts))[0]
        return self._known[key]


@np.errstate(all="ignore")
def with_unseen_events(
    references: list[Reference | None], run: Distribution, design: Design, variants: Iterable[Variant]
) -> list[Reference | None]:
    """Where a group had no events, reach as far as the resamples would if it had had one."""
    estimates, found = np.array([estimate.value for estimate in run.estimates[: len(references)]]), list(references)
    deletions, draws = Deletions.plan(design), Draws(design, streams=Streams(0, range(_VARIANT_DRAWS), "unseen"))
    for variant, rows in islice(variants, _MOST_VARIANTS):
        # A result that the group's units move as they are is no count of its events.
        positions = design.strata.positions[np.unique(design.unit_block[design.row_unit[rows]])]
        left_out = run.jackknife.values[np.setdiff1d(deletions.of_position[positions], -1), : len(estimates)]
        still = np.isclose(left_out, estimates, rtol=1e-12, atol=0).all(axis=0) | (design.blocks > MAX_DELETIONS)
        moved = np.where(still, _quietly(variant, Draws.original(design))[0], np.nan) if still.any() else estimates
        changed = np.flatnonzero(~np.isnan(moved - estimates) & ~np.isclose(moved, estimates, rtol=1e-12, atol=0))
        for k, values in zip(changed, _quietly(variant, draws).T[changed] if len(changed) else ()):
            side, own = np.sign(moved[k] - estimates[k]), found[k]
            limits = np.full(len(BOTH_SIDES), estimates[k]) if own is None else own.limits(BOTH_SIDES)
            unseen = quantiles(np.sort(values[~np.isnan(values)]), ndtr(BOTH_SIDES))
            limits = np.where(side * BOTH_SIDES > 0, side * np.fmax(side * limits, side * unseen), limits)
            centre = sorted([estimates[k], moved[k] if np.isinf(estimates[k]) else estimates[k]])
            found[k] = Reference("unseen", *around(BOTH_SIDES, limits, centre))
    return found


def _quietly(fitted: Fitted, draws: Draws) -> np.ndarray:
    with warnings.catch_warnings(action="ignore"):
        return fitted.refit(draws).valid_values()
