"""Weights that follow the fitted value: the fit is repeated until they settle."""

from dataclasses import replace
from functools import partial

import numpy as np

from bootwise.core.errors import InputError
from bootwise.core.reasons import Reason
from bootwise.curves.likelihood import objective
from bootwise.curves.solving import Ends, LeastSquares
from bootwise.curves.starts import Solution
from bootwise.curves.weighting import Weighting, usable

_REMEDY = 'Leave such rows out with --where, or give the weights a floor, as in "1 / (fit^2 + 0.1^2)".'
_ROUNDS = 120
_UNDAMPED, _HALVED = 10, 40
"""After so many rounds the weights go half of the way, and then a quarter, which ends a swing between two fits."""


@np.errstate(all="ignore")
def refitted(
    problem: LeastSquares,
    weighting: Weighting,
    starts: np.ndarray,
    tolerance: float,
    steps: int,
    *,
    weights: np.ndarray | None = None,
    responses: np.ndarray | None = None,
    least_progress: float = 0.0,
) -> Ends:
    """Fit many times, as `problem.solve` does, but each time until any weights that follow the fit have settled.

    They have settled when none changes by a greater share than the square root of `tolerance`.
    """
    solve = partial(problem.solve, tolerance=tolerance, steps=steps, least_progress=least_progress)
    ends = Ends.of(solve(starts, weights=weights, responses=responses))
    if not weighting.follows_fit:
        return ends
    size = (len(ends.x), len(problem.responses))
    drawn = np.broadcast_to(1 if weights is None else weights, size)
    observed = np.broadcast_to(problem.responses if responses is None else responses, size)
    active, ratios = np.flatnonzero(ends.reasons == Reason.ok), np.ones(size)
    for turn in range(_ROUNDS):
        wanted = weighting.of_rows(problem.table, problem.curves(ends.x[active])) / problem.weights
        change = np.log(np.where(drawn[active] > 0, wanted / ratios[active], 1))
        largest = np.abs(change).max(axis=1, initial=0)
        ends.reasons[active[~np.isfinite(largest)]] = Reason.non_finite
        moving = np.isfinite(largest) & (largest > max(tolerance**0.5, 1e-8))
        if not len(active := active[moving]):
            break
        ratios[active] *= np.exp(change[moving] / 2 ** ((turn >= _UNDAMPED) + (turn >= _HALVED)))
        fits = solve(ends.x[active], weights=drawn[active] * ratios[active], responses=observed[active])
        ends.x[active], ends.rss[active], ends.reasons[active] = fits.x, fits.rss, fits.reasons
        active = active[fits.reasons == Reason.ok]
    ends.reasons[active] = Reason.not_converged
    return ends


def settled(problem: LeastSquares, weighting: Weighting, first: Solution) -> tuple[LeastSquares, Solution]:
    """Go on from one fit until its weights settle. Give the problem with the weights that it ended on, too."""
    if not weighting.follows_fit or first.reason != Reason.ok:
        return problem, first
    ends = refitted(problem, weighting, first.x[None], 1e-18, 3000)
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
    return replace(problem, weights=weights), Solution(ends.x[0], rss, ends.reasons[0], first.notes)


def best_settled(attempts: list[tuple[LeastSquares, Solution]], weighting: Weighting) -> tuple[LeastSquares, Solution]:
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
