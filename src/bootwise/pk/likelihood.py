"""A PK model's held fits, and its fits beside a smaller model."""

from dataclasses import dataclass

import numpy as np

from bootwise.core.errors import InputError
from bootwise.core.reasons import Reason
from bootwise.nlme.engine.problem import Problem
from bootwise.nlme.estimation.fit import Fit
from bootwise.nlme.estimation.held_fits import Holder
from bootwise.nlme.estimation.nested_starts import Embedding, borrowed_starts
from bootwise.nlme.estimation.refits import Refitter
from bootwise.nlme.model.coordinates import Entry
from bootwise.resampling.intervals.likelihood import Axis, Held, Likelihood, Objectives, PairOfFits, Values
from bootwise.resampling.ledger import Ledger

_SECOND_LOOKS = 6


@dataclass(frozen=True, eq=False)
class PKLikelihood(Likelihood):
    found: Fit
    refitter: Refitter
    """It starts from the optimum, with any residual error moved off zero."""
    covariance: np.ndarray | None

    @property
    def holdable(self) -> list[str]:
        return self.found.problem.layout.names

    def axis(self, k: int) -> Axis:
        found, start = self.found, self.refitter.optimum
        layout, holder = found.problem.layout, Holder(found.problem, start)
        item, variance = layout.items[k], np.nan if self.covariance is None else self.covariance[k, k]
        se = float(variance**0.5) if variance > 0 else np.nan

        def hold(value: float, near: Held | None) -> Held:
            point, converged = holder.fit(k, value, start.point if near is None else near.state)
            with np.errstate(all="ignore"):
                return Held(point.ofv - found.optimum.point.ofv, converged, layout.results(point.natural), point)

        if isinstance(item, Entry):
            return Axis(found.estimates[item.name], se, 0.0 if item.row == item.column else -np.inf, np.inf, hold)
        return Axis(found.estimates[item.name], se, item.lower, item.upper, hold)

    def paired_with(self, smaller: "PKLikelihood") -> PairOfFits:
        ours, theirs = self.found, smaller.found
        embedding = Embedding.of(ours.problem, ours.optimum.point, theirs.problem.layout, theirs.optimum.point)
        return NestedModels(smaller.refitter, self.refitter, embedding)

    def promising_starts(self, ledger: Ledger) -> list[Values]:
        """The replicates that ended farthest away are the likeliest to have found another minimum."""
        names = self.holdable
        values = ledger.values[ledger.statuses() == Reason.ok, : len(names)]
        values = values[np.isfinite(values).all(axis=1)]
        if not len(values):
            return []
        departures = np.abs(values - list(self.found.estimates.values()))
        with np.errstate(all="ignore"):
            far = np.nan_to_num(departures / np.quantile(departures, 0.7, axis=0)).max(axis=1)
        return [dict(zip(names, row)) for row in values[np.argsort(-far, kind="stable")[:_SECOND_LOOKS]].tolist()]

    def starts_from(self, other: Likelihood | None) -> list[Values]:
        if not isinstance(other, PKLikelihood) or self.found.evaluated:
            return []
        ours, theirs = self.found, other.found
        return [*borrowed_starts(ours.problem, ours.optimum.point, theirs.problem.layout, theirs.optimum.point)]


@dataclass(frozen=True, eq=False)
class NestedModels:
    """Fits two models to studies that the smaller one simulated."""

    smaller: Refitter
    larger: Refitter
    embedding: Embedding

    def __post_init__(self) -> None:
        small, large = self.smaller.problem, self.larger.problem
        ours, theirs = (np.flatnonzero(each.summed_in >= 0) for each in (small, large))
        if not np.array_equal(ours, theirs) or len(ours) and not np.array_equal(small.records.time, large.records.time):
            raise InputError(
                "The two runs do not have the same records of events, so one cannot be fitted to studies that the "
                "other simulates. Fit both to the same rows, or leave out --calibrate."
            )

    def __call__(self, responses: np.ndarray) -> tuple[Objectives, Objectives]:
        weights = np.ones((len(responses), self.smaller.problem.subjects))
        small = self.smaller.refit(weights, responses)
        carried, usable = responses, small.reasons == Reason.ok
        if responses.dtype != object:
            carried = _carried(responses, self.smaller.problem, self.larger.problem)
            usable &= np.isfinite(carried).all(axis=(1, 2))
        ofv, reasons = np.full(len(responses), np.nan), np.full(len(responses), int(Reason.non_finite))
        if usable.any():
            starts = [None, *self.embedding.starts(small.values[usable])]
            attempts = [self.larger.refit(weights[usable], carried[usable], start) for start in starts]
            best = Objectives.lowest(*(Objectives(each.ofv, each.reasons) for each in attempts))
            ofv[usable], reasons[usable] = best.ofv, best.reasons
        return Objectives(small.ofv, small.reasons), Objectives(ofv, reasons)


@np.errstate(all="ignore")
def _carried(responses: np.ndarray, source: Problem, target: Problem) -> np.ndarray:
    """The same measurements and censoring, on the scale of another model. One that has no logarithm is not finite."""
    carried, y = responses.copy(), responses[:, 0]
    carried[:, 0] = np.where(source.logged == target.logged, y, np.where(target.logged, np.log(y), np.exp(y)))
    return carried
