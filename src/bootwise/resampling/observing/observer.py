"""Gather each result's behaviour, once its replicates and its jackknife are made."""

import warnings
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import islice

import numpy as np

from bootwise.core.streams import Streams
from bootwise.resampling.capabilities import Modelled, UserDefined
from bootwise.resampling.drawing.draws import Draws
from bootwise.resampling.drawing.jackknife import MAX_DELETIONS, Deletions
from bootwise.resampling.drawing.schemes import DRAWING_SCHEMES, Scheme
from bootwise.resampling.estimator import Fitted
from bootwise.resampling.intervals.behaviour import Behaviour
from bootwise.resampling.intervals.distribution import Distribution
from bootwise.resampling.intervals.following import leaders
from bootwise.resampling.intervals.scales import EXACT, straightest_scales
from bootwise.resampling.ledger import Ledger
from bootwise.resampling.observing.probing import Prober
from bootwise.resampling.observing.unseen import MOST_REPLICATES, MOST_VARIANTS, unseen_replicates

_FEWEST, FITTED = 19, 128
"""Replicates: the fewest that give any interval, and those from which a scale is chosen."""


@dataclass(frozen=True, eq=False)
class Observer:
    """Finds the behaviour of each result of one finished bootstrap."""

    distribution: Distribution
    fitted: Fitted
    scheme: Scheme
    deletions: Deletions
    refit: Callable[[Draws, Fitted], Ledger]
    largest_batch: int
    precision: float = 0
    """The results' relative error, if a numerical method gives them."""

    def behaviours(self) -> list[Behaviour]:
        """Give one for each result, or none if there are too few replicates for any interval."""
        if len(self.distribution.ledger) < _FEWEST:
            return []
        found = [Behaviour()] * len(self._estimates)
        if self.scheme.name in DRAWING_SCHEMES:
            found = self._with_scales() if self.scheme.design.blocks <= MAX_DELETIONS else found
            if not isinstance(self.fitted, Modelled):
                found = self._with_unseen(self._probed(found))
        found = self._with_leaders(found)
        for k, own in enumerate(self.distribution.estimates):
            if offset := own.exponential_of or own.monotone_of:
                found[k] = replace(found[k], follows=k + offset, exponential=bool(own.exponential_of))
        return found

    @property
    def _opaque(self) -> bool:
        return isinstance(self.fitted, UserDefined)

    @cached_property
    def _estimates(self) -> np.ndarray:
        return np.array([estimate.value for estimate in self.distribution.estimates])

    def _values(self, result: int) -> np.ndarray:
        ledger = self.distribution.ledger
        return np.asarray(ledger.values[ledger.reasons[:, result] == 0, result])

    def _with_scales(self) -> list[Behaviour]:
        design, ledger = self.scheme.design, self.distribution.ledger[:FITTED]
        if design.grouping.block:
            # The jackknife leaves out stretches, so it can predict only replicates that are made of whole ones.
            draws = Draws(design, streams=Streams(self.scheme.seed, range(len(ledger)), "stretches"))
            ledger = self.refit(draws, self.fitted)
        else:
            draws = self.scheme.draw(range(len(ledger)), self.fitted)
        weights = draws.weights[:, design.block_units.members]
        by_block = np.add.reduceat(weights, design.block_units.starts[:-1], axis=1, dtype=float)
        by_deletion = (by_block / design.block_units.sizes)[:, design.strata.members[self.deletions.of_position >= 0]]
        found = straightest_scales(self._estimates, ledger.valid_values(), by_deletion, self.distribution.jackknife)
        return [Behaviour(s if np.isfinite(s.estimate) else None, float(missed)) for s, missed in zip(*found)]

    def _probed(self, found: list[Behaviour]) -> list[Behaviour]:
        """Probe the results with extreme resamples.

        A model is spared: it names its spreads, and cannot fit one unit.
        """
        prober = Prober(
            self.scheme.design,
            self.deletions,
            self.distribution.jackknife,
            lambda draws: self.refit(draws, self.fitted).valid_values(),
        )
        found = [
            prober.described(k, estimate, self._values(k), known, self._opaque)
            for k, (estimate, known) in enumerate(zip(self._estimates.tolist(), found))
        ]
        return [replace(b, orders=()) if e.censored else b for b, e in zip(found, self.distribution.estimates)]

    def _with_unseen(self, found: list[Behaviour]) -> list[Behaviour]:
        """Add the replicates of variants with one more event.

        Each concerns the results that no unit of its group moves.
        """
        if not isinstance(self.fitted, UserDefined):
            return found
        design, left_out = self.scheme.design, self.distribution.jackknife.values
        variants, estimates = [], []
        with np.errstate(all="ignore"), warnings.catch_warnings(action="ignore"):
            for variant, rows in islice(self.fitted.with_one_event(), MOST_VARIANTS):
                positions = design.strata.positions[np.unique(design.unit_block[design.row_unit[rows]])]
                deletions = np.setdiff1d(self.deletions.of_position[positions], -1)
                still = np.isclose(left_out[deletions], self._estimates, rtol=1e-12, atol=0)
                still = still.all(axis=0) if design.blocks <= MAX_DELETIONS else True
                if np.any(still):
                    variants.append(variant)
                    estimates.append(
                        np.where(still, self.refit(Draws.original(design), variant).valid_values(), np.nan)
                    )
            unseen = unseen_replicates(self._estimates, estimates, lambda k: self._replicates(variants[k]))
        return [replace(known, unseen=own) if any(own) else known for known, own in zip(found, unseen)]

    def _replicates(self, variant: Fitted) -> np.ndarray:
        numbers = range(min(len(self.distribution.ledger), MOST_REPLICATES))
        batches = (numbers[start : start + self.largest_batch] for start in numbers[:: self.largest_batch])
        return np.vstack([self.refit(self.scheme.draw(batch, variant), variant).valid_values() for batch in batches])

    def _with_leaders(self, found: list[Behaviour]) -> list[Behaviour]:
        """An estimator's own results lead, unless they are the user's. Then one that is a plain mean does."""
        own = 0 if self._opaque else len(self.fitted.estimates)
        if len(found) < 2 or own >= len(found):
            return found

        def rank(k: int) -> tuple[bool, ...]:
            scale = found[k].scale
            plain = scale is not None and not scale.kappa and scale.origin is None
            return k >= own, not found[k].spread_of, not (plain and found[k].unexplained < EXACT)

        preferred = sorted(range(len(found)), key=rank)
        values = self.distribution.ledger.valid_values()
        for result, leader in leaders(values, preferred, preferred[own:], self.precision).items():
            found[result] = replace(found[result], follows=leader)
        return found
