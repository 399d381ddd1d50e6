"""A curve's fit as a run folder keeps it, and the same fit again with no search."""

from dataclasses import replace

import numpy as np

from bootwise.core.notes import Note
from bootwise.core.reasons import Reason
from bootwise.core.saved import ReasonCode, Saved, shaped
from bootwise.curves.groups import SharedParameters
from bootwise.curves.least_squares import LeastSquares
from bootwise.curves.search import CurveSolution, Limit
from bootwise.curves.weights import WeightRule, usable
from bootwise.resampling.saved_fits import EarlierFit, ReportedFit, StoredFit


class SavedCurve(Saved):
    """A `CurveSolution`, with what else the search settled."""

    x: np.ndarray
    rss: float
    reason: ReasonCode
    notes: tuple[Note, ...]
    limit: tuple[np.ndarray, np.ndarray] | None
    weights: np.ndarray | None
    """Those that it ended on, if they follow the fit."""
    set_aside: list[str]
    """The groups that were left out of a joint fit."""


def restored(problem: LeastSquares, weighting: WeightRule, earlier: EarlierFit) -> tuple[LeastSquares, CurveSolution]:
    """Give the problem with the weights that its fit ended on, and that fit."""
    if isinstance(earlier, ReportedFit):
        return _as_reported(problem, weighting, earlier)
    saved, size = SavedCurve.model_validate(earlier.content), len(problem.lower)
    if saved.weights is not None:
        problem = replace(problem, weights=shaped(saved.weights, len(problem.responses)))
    limit = None if saved.limit is None else Limit(*(shaped(point, size) for point in saved.limit))
    return problem, CurveSolution(shaped(saved.x, size), np.float64(saved.rss), saved.reason, saved.notes, limit)


def set_aside(sharing: SharedParameters, earlier: EarlierFit) -> list[str]:
    """Give the groups that a saved joint fit left out. `sharing` is of them all."""
    if isinstance(earlier, StoredFit):
        return SavedCurve.model_validate(earlier.content).set_aside
    names = np.array(sharing.names, dtype=object)[sharing.places]
    return [level for level, own in zip(sharing.levels, names) if any(name not in earlier.estimates for name in own)]


@np.errstate(all="ignore")
def _as_reported(
    problem: LeastSquares, weighting: WeightRule, reported: ReportedFit
) -> tuple[LeastSquares, CurveSolution]:
    estimates = [reported.estimate(name) for name in problem.shape.parameters]
    x, reason = np.array([estimate.value for estimate in estimates]), estimates[0].reason
    curve = problem.curves(x[None])[0]
    if weighting.follows_fit and reason == Reason.ok:
        weights = weighting.of_rows(problem.table, curve)
        problem = replace(problem, weights=weights) if usable(weights).all() else problem
    return problem, CurveSolution(x, (problem.weights * (problem.responses - curve) ** 2).sum(), reason)
