"""The weight of each row and of a new observation. A fit is repeated until weights that follow it settle."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import pandas as pd

from bootwise.core.errors import InputError, RowError
from bootwise.core.reasons import Reason
from bootwise.curves.layout import CurveLayout
from bootwise.curves.least_squares import Ends, LeastSquares, objective
from bootwise.curves.search import CurveSolution, at_limit, carried_on
from bootwise.expressions.evaluation import Columns, evaluate
from bootwise.expressions.nodes import Node, leaves, name, substitute, walk
from bootwise.tables.frames import frame_table
from bootwise.tables.table import Table

FIT = Node("fit")
"""Stands for the fitted value in the weights' expression."""
_REMEDY = 'Leave such rows out with --where, or give the weights a floor, as in "1 / (fit^2 + 0.1^2)".'
GIVING_UP = 0.01
"""A replicate gives up when a dozen steps gain under this share of the predicted fall."""
_ROUNDS = 120
_UNDAMPED, _HALVED = 10, 40
"""After so many rounds the weights go half of the way, and then a quarter, which ends a swing between two fits."""


def usable(weights: np.ndarray) -> np.ndarray:
    return np.isfinite(weights) & (weights > 0)


@dataclass(frozen=True)
class WeightRule:
    """The expressions for the weights and for the response."""

    node: Node
    response: Node

    @classmethod
    def of(cls, weights: Node, response: Node, table: Table) -> "WeightRule":
        """In the weights, `fit` is the fitted value, unless it is a column."""
        return cls(weights if table.find("fit") else substitute(weights, {name("fit"): FIT}), response)

    @property
    def follows_fit(self) -> bool:
        return FIT in walk([self.node])

    @property
    def given(self) -> bool:
        return self.follows_fit or bool(leaves([self.node], "name"))

    def reads_response(self, problem: LeastSquares) -> bool:
        return bool(_columns(self.node, problem) & _columns(self.response, problem) - set(problem.shape.predictors))

    def of_rows(self, data: Columns, fit: np.ndarray) -> np.ndarray:
        """Give the rows' weights, for one curve through them or for a row of curves."""
        return np.broadcast_to(evaluate(self.node, data, {FIT: fit}), fit.shape)

    def first_weights(self, table: Table, responses: np.ndarray) -> list[np.ndarray]:
        """Give the weights or, if they follow the fit, some to begin with: equal ones, and those of the responses."""
        weights = self.of_rows(table, responses)
        if self.follows_fit:
            return [np.ones(len(table)), *([weights] if usable(weights).all() else [])]
        if not usable(weights).all():
            row = int(usable(weights).argmin())
            raise RowError(f"{table.place(row)}: the weight is {weights[row]:g}. It must be positive and finite.")
        return [weights]

    def at(
        self, points: pd.DataFrame, curve: np.ndarray, layout: CurveLayout, fit: np.ndarray, problem: LeastSquares
    ) -> np.ndarray:
        """`curve` is the fit at the points, and `fit` that at the observed rows.

        The weights' expression is used if the predictors, the fit and the response are all that it reads, with the
        curve for the response. Otherwise the rows' own variances are interpolated: along a lone predictor, or else
        along the fit.
        """
        if not self.given:
            return np.full(len(points), problem.weights[0])
        known = points
        if self.response.op == "name":
            known = points.assign(**{problem.table.column(str(self.response.value)): curve})
        weights = np.full(len(points), np.nan)
        if _columns(self.node, problem) <= set(known):
            weights[:] = self.of_rows(frame_table(known), curve)
        if layout.lone and not layout.by:
            curve, fit = points[layout.lone].to_numpy(), layout.columns[layout.lone]
        levels, level = np.unique(fit, return_inverse=True)
        variances = np.bincount(level, 1 / problem.weights) / np.bincount(level)
        return np.where(usable(weights), weights, np.interp(curve, levels, np.sqrt(variances)) ** -2)


def _columns(node: Node, problem: LeastSquares) -> set[str]:
    return set(map(problem.table.column, leaves([node], "name")))


@np.errstate(all="ignore")
def refitted(
    problem: LeastSquares,
    weighting: WeightRule,
    start: np.ndarray,
    tolerance: float,
    steps: int,
    *,
    weights: np.ndarray | None = None,
    responses: np.ndarray | None = None,
    least_progress: float = 0.0,
) -> tuple[Ends, np.ndarray]:
    """Fit many times from one start, each time until any weights that follow the fit have settled.

    They have settled when none changes by a greater share than the square root of `tolerance`. Also give which
    parameters of each fit ran off.
    """
    fit = partial(problem.solve, tolerance=tolerance, steps=steps, least_progress=least_progress)
    size = (max(len(part) for part in (weights, responses, [0]) if part is not None), len(problem.responses))
    drawn = np.broadcast_to(1 if weights is None else weights, size)
    ratios = np.ones(size if weighting.follows_fit else (size[0], 1))

    def solve(starts: np.ndarray, rows: np.ndarray, pinned: np.ndarray) -> Ends:
        own = None if responses is None else responses[rows]
        return fit(starts, weights=drawn[rows] * ratios[rows], responses=own, pinned=pinned)

    ends = fit(start[None], weights=weights, responses=responses)
    held, ran_off = carried_on(ends, start, np.arange(size[0]), solve)
    active = np.flatnonzero(ends.reasons == Reason.ok)
    for turn in range(_ROUNDS if weighting.follows_fit else 0):
        wanted = weighting.of_rows(problem.table, problem.curves(ends.x[active])) / problem.weights
        change = np.log(np.where(drawn[active] > 0, wanted / ratios[active], 1))
        largest = np.abs(change).max(axis=1, initial=0)
        ends.reasons[active[~np.isfinite(largest)]] = Reason.non_finite
        moving = np.isfinite(largest) & (largest > max(tolerance**0.5, 1e-8))
        if not len(active := active[moving]):
            break
        ratios[active] *= np.exp(change[moving] / 2 ** ((turn >= _UNDAMPED) + (turn >= _HALVED)))
        again = solve(ends.x[active], active, held[active])
        newly = carried_on(again, start, active, solve)
        held[active], ran_off[active] = held[active] | newly[0], ran_off[active] | newly[1]
        ends.x[active], ends.rss[active], ends.reasons[active] = again
        active = active[again.reasons == Reason.ok]
    if weighting.follows_fit:
        ends.reasons[active] = Reason.not_converged
    return ends, ran_off


def settled(problem: LeastSquares, weighting: WeightRule, first: CurveSolution) -> tuple[LeastSquares, CurveSolution]:
    """Go on from one fit until its weights settle. Give the problem with the weights that it ended on, too."""
    first = at_limit(problem, first)
    if not weighting.follows_fit or first.reason != Reason.ok:
        return problem, first
    start = first.x if first.limit is None else first.limit.nearby
    ends, ran_off = refitted(problem, weighting, start, 1e-18, 3000)
    if ran_off.any() or ends.reasons[0] != Reason.ok:
        # A fit that is running off must give up early, to be held while its weights settle.
        ends, ran_off = refitted(problem, weighting, start, 1e-12, 3000, least_progress=GIVING_UP)
        ends.reasons[ran_off.any(axis=1)] = Reason.not_converged
    curve = problem.curves(ends.x)[0]
    weights = weighting.of_rows(problem.table, curve)
    if not usable(weights).all():
        row = int(usable(weights).argmin())
        raise InputError(
            f"The weight on {problem.table.row_word} {problem.table.line(row)} is {weights[row]:g}, since the fit is "
            f"{curve[row]:.3g} there. It must be positive and finite. {_REMEDY}"
        )
    if curve.min() < 0 < curve.max() and not usable(weighting.of_rows(problem.table, 0 * curve)).all():
        raise InputError(
            f"The fit runs from {curve.min():.3g} to {curve.max():.3g}, and the weights are infinite at zero, so the "
            f"rows nearest to zero would decide the curve. {_REMEDY}"
        )
    rss = float(weights @ (problem.responses - curve) ** 2)
    problem = replace(problem, weights=weights)
    return problem, at_limit(problem, CurveSolution(ends.x[0], rss, ends.reasons[0], first.notes))


def best_settled(
    attempts: list[tuple[LeastSquares, CurveSolution]], weighting: WeightRule
) -> tuple[LeastSquares, CurveSolution]:
    """Settle fits that began with different weights, and keep the valid one with the greatest likelihood."""
    found, refusals = [], []
    for problem, solution in attempts:
        try:
            found.append(settled(problem, weighting, solution))
        except InputError as error:
            refusals.append(error)
    if refusals and not any(solution.reason == Reason.ok for _, solution in found):
        raise refusals[0]
    return min(found, key=lambda end: (end[1].reason != Reason.ok, np.round(objective(end[0], end[1].rss), 3)))
