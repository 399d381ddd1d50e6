"""One bootstrap: refit every draw, then the jackknife, and gather them into a distribution."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from bootwise.core.groups import Groups
from bootwise.core.pool import Pool, all_batches, in_batches
from bootwise.core.reasons import SHARED_REASONS, Reason, Reasons
from bootwise.core.streams import Streams
from bootwise.resampling.derived import Derived
from bootwise.resampling.estimator import Fitted
from bootwise.resampling.intervals.distribution import Distribution
from bootwise.resampling.intervals.estimate import Estimate
from bootwise.resampling.intervals.methods import DEFAULT, NESTED, Method
from bootwise.resampling.intervals.sample import rounding_error
from bootwise.resampling.ledger import Ledger
from bootwise.resampling.sampling.design import Design
from bootwise.resampling.sampling.draws import Draws
from bootwise.resampling.sampling.jackknife import Deletions, Jackknife
from bootwise.resampling.sampling.schemes import Scheme, as_draws, circular_blocks, series_of

EARLY_ATTEMPTS = 50
"""If this many attempts fail from the start, the rest are not made."""
MAX_INNER_DELETIONS = 50


@dataclass(frozen=True, eq=False)
class Nested:
    """Makes the refits within one replicate at a time."""

    design: Design
    deletions: Deletions
    refit: Callable[[Draws], np.ndarray]
    """Gives the values, with NaN where they are invalid."""
    largest_batch: int

    def standard_errors(self, draw: Draws) -> np.ndarray:
        """Give each result's jackknife standard error, within this one draw."""

        def deleted(batch: range) -> Draws:
            if self.design.grouping.block:
                stretches = self.design.unit_block[series_of(self.design).members]
                deletion = self.deletions.of_position[self.design.strata.positions[stretches]]
                return as_draws(self.design, [draw.copies(0).units[deletion != k] for k in batch])
            responses = None if draw.responses is None else np.repeat(draw.responses, len(batch), axis=0)
            return Draws(self.design, given_counts=self.deletions.applied(draw, batch), responses=responses)

        values = self._values(len(self.deletions), deleted)
        endless = np.isinf(values).any(axis=0) & np.isfinite(values).any(axis=0)
        return np.where(endless, np.inf, Jackknife(values, self.deletions.stratum).standard_errors())

    def ranks(self, draw: Draws, estimates: np.ndarray, streams: Streams) -> np.ndarray:
        """The share of the inner replicates below each original estimate, with ties counted as half."""
        positions = Groups(np.arange(self.design.blocks), self.design.strata.starts)

        def inner(batch: range) -> Draws:
            if self.design.grouping.block:
                return circular_blocks(self.design, replace(streams, replicates=batch), draw.copies(0).units)
            return Draws(self.design, draw.picks[0, replace(streams, replicates=batch).with_replacement(positions)])

        values = self._values(len(streams.replicates), inner)
        shifts = np.subtract(values, estimates, out=np.zeros(values.shape), where=values != estimates)
        slack = rounding_error(_finite(estimates), np.abs(_finite(shifts)).mean(axis=0))
        valid = np.count_nonzero(~np.isnan(shifts), axis=0)
        balance = (shifts < -slack).sum(axis=0) - (shifts > slack).sum(axis=0)
        return np.where(valid > 0, (1 + balance / np.maximum(valid, 1)) / 2, np.nan)

    def _values(self, count: int, draws: Callable[[range], Draws]) -> np.ndarray:
        batches = (range(count)[start : start + self.largest_batch] for start in range(0, count, self.largest_batch))
        return np.concatenate([self.refit(draws(batch)) for batch in batches])


def _finite(values: np.ndarray) -> np.ndarray:
    return np.where(np.isfinite(values), values, 0)


@dataclass(frozen=True, eq=False)
class Bootstrap:
    """A fit and a scheme for drawing from its data, ready to run."""

    fitted: Fitted
    scheme: Scheme
    derived: Derived
    method: Method = DEFAULT
    """The interval method, which matters here only if it needs refits within each replicate."""
    inner: int = 199
    exclude: Sequence[str] = ()
    """The flags that count as failures."""
    reasons: Reasons = field(default_factory=SHARED_REASONS.copy)
    """The estimator's words for why a result is invalid."""

    @property
    def design(self) -> Design:
        return self.scheme.design

    @cached_property
    def deletions(self) -> Deletions:
        return Deletions.plan(self.design)

    @cached_property
    def estimates(self) -> list[Estimate]:
        return self.derived.estimates(self.fitted)

    @cached_property
    def runnable(self) -> np.ndarray:
        """Which results have an original estimate, and so can be bootstrapped."""
        return np.array([estimate.reason == Reason.ok for estimate in self.estimates])

    @cached_property
    def noisy(self) -> bool:
        """Whether some result has an error that the draws do not show."""
        return any(estimate.noisy for estimate in self.fitted.estimates)

    @property
    def possible(self) -> bool:
        """Whether there are replicates to make, a result to bootstrap, and a stratum with more than one unit."""
        return bool(self.scheme.replicates and self.runnable.any() and self.design.strata.sizes.max() > 1)

    def run(self, pool: Pool, done: Ledger | None = None, keep: Callable[[Ledger], None] | None = None) -> Distribution:
        """Make every replicate and the jackknife.

        `done` holds the attempts that an earlier run made, and `keep` is given each new batch.
        """
        parts = [Ledger.empty(len(self.runnable)) if done is None else done]
        left_out = Ledger.empty(len(self.runnable))
        if self.possible:
            hopeless = (parts[0].statuses() != Reason.ok).all()
            numbers = range(len(parts[0]), self.scheme.replicates)
            for batch in in_batches(self.attempt, numbers, pool, self._largest_batch, self._least_batch):
                parts.append(batch)
                if keep is not None:
                    keep(batch)
                hopeless = hopeless and (batch.statuses() != Reason.ok).all()
                if hopeless and sum(map(len, parts)) >= EARLY_ATTEMPTS:
                    break
            left_out = self._jackknife(pool)
        ledger = Ledger.joined(parts)
        if (ledger[:EARLY_ATTEMPTS].statuses() != Reason.ok).all():
            ledger = ledger[:EARLY_ATTEMPTS]
        made = slice(len(left_out))
        jackknife = Jackknife(
            left_out.valid_values(), self.deletions.stratum[made], self.deletions.labels(self.design)[made]
        )
        sizes = self.design.strata.sizes.tolist()
        errors = None
        if self.possible and self.method == "studentized":
            errors = self._nested.standard_errors(self._whole)
        ledger = ledger.excluding(self.exclude)
        found = Distribution(
            self.estimates,
            ledger,
            jackknife,
            self.scheme.name,
            sizes,
            self.fitted.parameters,
            errors,
            reasons=self.reasons,
        )
        if self.scheme.name == "wild":
            found = replace(found, unbiased=self.fitted.corrects_for_leverage)
        return self.referenced(found)

    def referenced(self, distribution: Distribution) -> Distribution:
        """Give a distribution from these draws with each result's reference."""
        if not len(distribution.ledger):
            return distribution
        return replace(distribution, references=self.derived.references(self.fitted, distribution))

    def attempt(self, replicates: range) -> Ledger:
        """Draw and refit one batch of replicates, with the refits within each that a nested interval needs."""
        own_errors = Streams(self.scheme.seed, replicates, "own errors")
        draws = replace(self.scheme.draw(replicates, self.fitted), own_errors=own_errors)
        own = self.fitted.refit(draws)
        if self.noisy:
            own = self.fitted.with_own_errors(own, own_errors)
        ledger = self._completed(own)
        if self.method in NESTED:
            found = ledger.extras[NESTED[self.method]] = np.full((len(ledger), len(self._originals)), np.nan)
            for row in np.flatnonzero(ledger.statuses() == Reason.ok).tolist():
                found[row] = self._within(draws.one(row), replicates[row])
        return ledger

    @property
    def _nested(self) -> Nested:
        return Nested(
            self.design,
            self._inner_deletions,
            lambda draws: self._accompanied(self._refit(draws).valid_values()),
            self._largest_batch,
        )

    @cached_property
    def _whole(self) -> Draws:
        return Draws.original(self.design)

    @cached_property
    def _inner_deletions(self) -> Deletions:
        return Deletions.plan(self.design, MAX_INNER_DELETIONS)

    @cached_property
    def _originals(self) -> np.ndarray:
        return np.asarray(self._accompanied(np.array([[estimate.value for estimate in self.estimates]]))[0])

    def _accompanied(self, values: np.ndarray) -> np.ndarray:
        """Add the points of the estimator's bands, if it has any, to rows of results."""
        return np.hstack([values, self.fitted.companions(values)])

    def _within(self, draw: Draws, replicate: int) -> np.ndarray:
        """Refit within one replicate, to give its standard errors or its ranks."""
        if self.method == "studentized":
            return self._nested.standard_errors(draw)
        streams = Streams(self.scheme.seed, range(self.inner), "inner").of(replicate)
        return self._nested.ranks(draw, self._originals, streams)

    def _jackknife(self, pool: Pool) -> Ledger:
        sizes = self._largest_batch, self._least_batch
        parts = all_batches("Jackknife", self._leave_out, len(self.deletions), pool, *sizes)
        return Ledger.joined([Ledger.empty(len(self.runnable)), *parts])

    def _leave_out(self, deletions: range) -> Ledger:
        draws = Draws(self.design, given_counts=self.deletions.applied(self._whole, deletions))
        return self._completed(self.fitted.refit_left_out(draws))

    def _refit(self, draws: Draws) -> Ledger:
        return self._completed(self.fitted.refit(draws))

    def _completed(self, own: Ledger) -> Ledger:
        ledger = self.derived.extended(own)
        ledger.reasons[:, np.flatnonzero(~self.runnable)] = Reason.not_run
        return ledger

    @property
    def _least_batch(self) -> int:
        return 1 if self.method in NESTED else self.fitted.least_batch

    @property
    def _largest_batch(self) -> int:
        return max(1, self.fitted.batch_cells // (len(self.design.row_unit) + 2 * len(self.runnable)))
