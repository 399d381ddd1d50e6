"""Whatever follows from a fit is one more result: at the estimates, at each replicate and at each jackknife fit."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from bootwise.core.pool import Pool, in_batches
from bootwise.core.progress import progress_bar
from bootwise.core.reasons import Reason
from bootwise.resampling.bootstrap import Bootstrap
from bootwise.resampling.drawing.draws import Draws
from bootwise.resampling.drawing.schemes import DRAWING_SCHEMES
from bootwise.resampling.intervals.distribution import Distribution, Row
from bootwise.resampling.intervals.estimate import Estimate
from bootwise.resampling.intervals.methods import DEFAULT, Rule, interval
from bootwise.resampling.ledger import Ledger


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
    precision: float = 0
    """Its relative error, if it comes from a numerical method."""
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

    def rows(self, rule: Rule) -> list[Row]:
        """Give each further result's row."""
        rows = self._rows(rule)
        for k, cases in self.consequence.shares.items():
            if rule.method == DEFAULT and rows[k]["status"] == "ok":
                _allow_for_unseen(rows[k], cases, rule)
        return rows

    def _rows(self, rule: Rule) -> list[Row]:
        """The default interval takes in the floors of the variances that a result uses."""
        whole, further = self.distribution, range(self.first, len(self.distribution.estimates))
        points = self._at_limits(rule) if rule.method == DEFAULT else []
        if not points:
            return [whole.row(k, rule) for k in further]
        moved = self.consequence.at(np.array(points)).valid_values().T.reshape(len(further), -1, 2, 2)
        whole = replace(whole, moved=dict(zip(further, moved)))
        rows = [whole.row(k, rule) for k in further]
        for row, own in zip(rows, moved):
            if row["status"] == "ok" and np.isnan(own).any():
                row["notes"].append("It has no value at the limit of a variance, so the interval may be too narrow.")
        return rows

    def _at_limits(self, rule: Rule) -> list[np.ndarray]:
        """The estimates with each variance in turn at its two limits, before its floor and then after it."""
        whole, uses = self.distribution, self.consequence.uses
        estimates = np.array([estimate.value for estimate in whole.estimates[: len(uses)]])
        both, points = replace(rule, side="both", level=1 - 2 * rule.tail), []
        for k in np.flatnonzero(uses).tolist():
            if whole.estimates[k].spread is None or len((sample := whole.sample(k)).values) < rule.least_replicates:
                continue
            limits = [interval(sample, replace(both, method=method)).limits for method in ("expanded-bca", DEFAULT)]
            points += [self._with_variance(estimates, k, limit) for limit in np.ravel(limits).tolist()]
        return points

    def _with_variance(self, estimates: np.ndarray, k: int, variance: float) -> np.ndarray:
        """Correlations are held, so that the matrix stays a covariance matrix."""
        point = estimates.copy()
        point[k] = variance
        for covariance, *variances in self.consequence.covariances:
            if k in variances and estimates[k] > 0:
                point[covariance] *= np.sqrt(variance / estimates[k])
        return point


def _allow_for_unseen(row: Row, cases: int, rule: Rule) -> None:
    """Reach as far as a share that all the simulated cases could have missed, which no weights on them can show."""
    unseen = 1 - rule.tail ** (1 / cases)
    row["lower"] = float(np.minimum(row["lower"], max(row["estimate"] - unseen, 0)))
    row["upper"] = float(np.maximum(row["upper"], min(row["estimate"] + unseen, 1)))
    if row["se"] == 0:
        row["notes"] = ["Every replicate has the same share, so the interval shows only the simulation's own error."]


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
    parts = []
    with progress_bar(title, len(task.values)) as advance:
        for batch in in_batches(task, range(len(task.values)), pool, consequence.largest_batch):
            parts.append(batch)
            advance(len(batch))
    made, shape = Ledger.joined(parts), (len(values), len(consequence.results))
    found, why = np.full(shape, np.nan), np.zeros(shape, np.uint8)
    found[wanted], why[wanted] = made.values, made.reasons
    why[spoilt != 0] = spoilt[spoilt != 0, None]
    why[1:, why[0] != Reason.ok] = Reason.not_run
    results = [replace(e, value=float(v), reason=int(r)) for e, v, r in zip(consequence.results, found[0], why[0])]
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
        standard_errors=None,
        reasons=bootstrap.reasons,
    )
    return Extended(bootstrap.observed(whole, consequence.precision), len(run.estimates), consequence)
