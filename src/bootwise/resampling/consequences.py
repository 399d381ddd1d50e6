"""Whatever follows from a fit is one more result: at the estimates, at each replicate and at each jackknife fit."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np
from scipy.special import ndtri

from bootwise.core.notes import Note
from bootwise.core.pool import Pool, all_batches
from bootwise.core.reasons import Reason
from bootwise.resampling.bootstrap import Bootstrap
from bootwise.resampling.intervals.distribution import Distribution, Row
from bootwise.resampling.intervals.estimate import Estimate
from bootwise.resampling.intervals.influence import by_jackknife, by_replicates
from bootwise.resampling.intervals.methods import DEFAULT, Method, Rule, interval
from bootwise.resampling.intervals.propagation import Scale, carried
from bootwise.resampling.intervals.reference import ANYWHERE, Reference
from bootwise.resampling.ledger import Ledger
from bootwise.resampling.sampling.draws import Draws
from bootwise.resampling.sampling.schemes import DRAWING_SCHEMES

_RANKED, _PRECISION = 200, 1e-5
"""The replicates whose ranks are compared, and the relative error that a numerical method may leave in each."""


@dataclass(frozen=True, eq=False)
class Consequence:
    """Some further results, as a function of the estimator's own."""

    results: Sequence[Estimate]
    """Their names and bounds. Their values are found here."""
    function: Callable[..., Ledger]
    """Takes rows of the estimator's results. It can be pickled, and a row's outcome depends on that row alone."""
    uses: np.ndarray
    """Which of the estimator's results it depends on. It is invalid wherever one of those is."""
    largest_batch: int = 1000
    covariances: Sequence[tuple[int, int, int]] = ()
    """Where each covariance lies among the estimator's results, and then its two variances."""
    units: np.ndarray | None = None
    """The units whose data it uses directly. The function then also takes their weights, with a row for each fit."""
    shares: Mapping[int, int] = field(default_factory=dict)
    """For each of its results that is a share of simulated cases, how many there are."""

    def at(self, values: np.ndarray, weights: np.ndarray | None = None) -> Ledger:
        """The further results at rows of the estimator's. By default, each unit counts once."""
        if self.units is None:
            return self.function(values)
        return self.function(values, np.ones((len(values), len(self.units))) if weights is None else weights)


@dataclass(frozen=True, eq=False)
class Extended:
    """A run's distribution with further results, which begin at `first`."""

    distribution: Distribution
    first: int
    consequence: Consequence

    @property
    def ledger(self) -> Ledger:
        whole = self.distribution.ledger
        return Ledger(whole.values[:, self.first :], whole.reasons[:, self.first :], whole.flags)

    def rows(self, rule: Rule, references: Sequence[Reference | None] = ()) -> list[Row]:
        """Give each further result's row. `references` are theirs, if the caller knows them."""
        whole, further = self.distribution, range(self.first, len(self.distribution.estimates))
        if rule.method != DEFAULT or len(whole.ledger) < rule.least_replicates:
            return [whole.row(k, rule) for k in further]
        if references:
            return [replace(whole, references=[*[None] * self.first, *references]).row(k, rule) for k in further]
        points, moved = self._at_limits(rule), np.empty((len(further), 0, 2, 2))
        if points:
            moved = self.consequence.at(np.array(points)).valid_values().T.reshape(len(further), -1, 2, 2)
        followers = self._followers(rule)
        references = [followers.get(k) or self._reference(k, rule, own) for k, own in zip(further, moved)]
        whole = replace(whole, references=[*[None] * self.first, *references])
        rows = [whole.row(k, rule) for k in further]
        for row, own in zip(rows, moved):
            if row["status"] == "ok" and np.isnan(own).any():
                row["notes"].append(Note("resampling.no_value_at_limit"))
        return rows

    def _followers(self, rule: Rule) -> dict[int, Reference]:
        """A result whose replicates keep the ranks of one parameter's is computed at that parameter's limits."""
        whole, used = self.distribution, np.flatnonzero(self.consequence.uses)
        values = whole.ledger[:_RANKED].valid_values()
        values = values[~np.isnan(values[:, used]).any(axis=1)]
        orders, found = np.argsort(values[:, used], axis=0, kind="stable").T, {}
        slack = _PRECISION * np.abs(values[:, self.first :]).max(axis=0, initial=0)
        for leader, order in zip(used.tolist(), orders):
            steps = np.diff(values[order, self.first :], axis=0)
            varies = np.abs(steps).sum(axis=0) > len(steps) * slack
            follows = np.flatnonzero(varies & ((steps >= -slack).all(axis=0) | (steps <= slack).all(axis=0)))
            if len(follows) and len(steps) >= rule.least_replicates:
                kind = own.kind if (own := whole.reference(leader)) else "t"
                points = [self._with(leader, limit) for limit in self._limits(leader, rule, DEFAULT)]
                limits = np.sort(self.consequence.at(np.array(points)).valid_values(), axis=0)
                for k in follows[~np.isnan(limits[:, follows]).any(axis=0)].tolist():
                    found[self.first + k] = Reference(kind, ndtri(rule.tails), limits[:, k])
        return found

    def _reference(self, result: int, rule: Rule, moved: np.ndarray) -> Reference | None:
        """Give Student's limits, with those of the variances carried in. They hold for this rule's level alone."""
        whole, sample = self.distribution, self.distribution.sample(result)
        if len(sample.values) < 2:
            return None
        scale = Scale.of(
            np.concatenate([[sample.estimate], sample.values, moved.ravel()]),
            self.consequence.shares.get(result - self.first),
        )
        estimate = float(scale.forward(np.array(sample.estimate)))
        left_out, own = whole.jackknife.of(result), None
        if not whole.estimates[result].noisy and whole.scheme != "parametric":
            own = by_jackknife(estimate, replace(left_out, values=scale.forward(left_out.values)), whole.stratum_sizes)
        own = own or by_replicates(replace(sample, estimate=estimate, values=scale.forward(sample.values)), ANYWHERE)
        resampled = np.array(self._limits(result, rule, "expanded-percentile"))
        return own and carried(own, scale, moved, float(-ndtri(rule.tail)), resampled)

    def _at_limits(self, rule: Rule) -> list[np.ndarray]:
        """The estimates with each variance in turn at its two limits: its replicates', and then the default's."""
        whole = self.distribution
        return [
            self._with(k, limit)
            for k in np.flatnonzero(self.consequence.uses).tolist()
            if whole.estimates[k].is_spread and len(whole.sample(k).values) >= rule.least_replicates
            for limit in [*self._limits(k, rule, "expanded-percentile"), *self._limits(k, rule, DEFAULT)]
        ]

    def _limits(self, k: int, rule: Rule, method: Method) -> list[float]:
        """Both limits of one result, each with this rule's tail."""
        both = replace(rule, method=method, side="both", level=1 - 2 * rule.tail)
        reference = self.distribution.reference(k) if method == DEFAULT else None
        return list(interval(self.distribution.sample(k), both, reference).limits.tolist())

    def _with(self, k: int, value: float) -> np.ndarray:
        """The estimates with one moved. Correlations are held, so that the matrix stays a covariance matrix."""
        estimates = np.array([estimate.value for estimate in self.distribution.estimates[: len(self.consequence.uses)]])
        point = estimates.copy()
        point[k] = value
        for covariance, *variances in self.consequence.covariances:
            if k in variances and estimates[k] > 0:
                point[covariance] *= np.sqrt(value / estimates[k])
        return point


@dataclass(frozen=True, eq=False)
class _Task:
    consequence: Consequence
    values: np.ndarray
    weights: np.ndarray | None

    def __call__(self, rows: range) -> Ledger:
        part = slice(rows.start, rows.stop)
        return self.consequence.at(self.values[part], None if self.weights is None else self.weights[part])


def _weights(bootstrap: Bootstrap, run: Distribution) -> np.ndarray:
    """Each unit's weight in the data, in each replicate and in each jackknife fit.

    A scheme that simulates keeps every unit. They are a sample all the same, so here they are drawn as cases.
    """
    scheme, whole = bootstrap.scheme, Draws.original(bootstrap.design)
    scheme = scheme if scheme.name in DRAWING_SCHEMES else replace(scheme, name="case")
    parts = [whole]
    if len(run.ledger):
        parts.append(scheme.draw(range(len(run.ledger)), bootstrap.fitted))
    if deletions := range(len(run.jackknife.values)):
        parts.append(Draws(bootstrap.design, given_counts=bootstrap.deletions.applied(whole, deletions)))
    return np.vstack([part.weights for part in parts])


def extended(bootstrap: Bootstrap, run: Distribution, consequence: Consequence, pool: Pool, title: str) -> Extended:
    """Compute further results for every fit of a finished run. `title` is for the progress bar."""
    own, replicates = len(consequence.uses), len(run.ledger)
    estimates = np.array([estimate.value for estimate in run.estimates[:own]])
    left_out = run.jackknife.values[:, :own]
    values = np.vstack([estimates, run.ledger.values[:, :own], left_out])
    original, lost = [estimate.reason for estimate in run.estimates[:own]], np.isnan(left_out) * Reason.not_converged
    reasons = np.vstack([original, run.ledger.reasons[:, :own], lost])
    spoilt = reasons[:, consequence.uses].max(axis=1, initial=0)
    # An estimate that is not valid is still shown. What the function does not use need only be a number.
    wanted = np.append(True, spoilt[1:] == Reason.ok)
    weights = None if consequence.units is None else _weights(bootstrap, run)[np.ix_(wanted, consequence.units)]
    task = _Task(consequence, np.where(np.isfinite(values), values, estimates)[wanted], weights)
    parts = all_batches(title, task, len(task.values), pool, consequence.largest_batch)
    made, shape = Ledger.joined(parts), (len(values), len(consequence.results))
    found, why = np.full(shape, np.nan), np.zeros(shape, np.uint8)
    found[wanted], why[wanted] = made.values, made.reasons
    why[spoilt != 0] = spoilt[spoilt != 0, None]
    why[1:, why[0] != Reason.ok] = Reason.not_run
    # The jackknife sees neither a simulation's own error nor a prior's.
    noisy = consequence.units is not None or bool(consequence.shares)
    noisy |= any(estimate.noisy for estimate, used in zip(run.estimates, consequence.uses) if used)
    results = [
        replace(e, value=float(v), reason=int(r), noisy=noisy) for e, v, r in zip(consequence.results, found[0], why[0])
    ]
    drawn, deleted = slice(1, 1 + replicates), slice(1 + replicates, None)
    whole = replace(
        run,
        estimates=[*run.estimates, *results],
        ledger=Ledger(
            np.hstack([run.ledger.values, found[drawn]]), np.hstack([run.ledger.reasons, why[drawn]]), run.ledger.flags
        ),
        jackknife=replace(
            run.jackknife, values=np.hstack([run.jackknife.values, np.where(why == 0, found, np.nan)[deleted]])
        ),
        references=[*run.references, *[None] * len(results)] if run.references else (),
        standard_errors=None,
        saved=None,
        reasons=bootstrap.reasons,
    )
    return Extended(whole, len(run.estimates), consequence)
