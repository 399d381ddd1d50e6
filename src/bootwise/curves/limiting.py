"""Fits that are best at infinity, as where the data reach no plateau.

The curve then nears a limiting form: a logistic becomes a power of x. Some parameters run off, but the curve, the other
parameters and whatever is read from it stay well determined.
"""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from bootwise.core.reasons import Reason
from bootwise.curves.solving import Ends, LeastSquares
from bootwise.curves.starts import Limit, Solution

_FLAT, _RISEN = 1e-3, 4.0
"""Rises in the sum of squares, in residual variances: one that counts as none, and one that the data rule out."""
_STRIDE, _MOST_STRIDES = 10**0.5, 40
_STEEPEST = _STRIDE**-2.5
"""A limiting curve is neared as a low power is. What levels off faster is a step, which fixes no position."""
_FAR = 1e3
"""The factor by which a replicate's leading parameter is carried on, to see whether its fit is best at infinity."""


@np.errstate(all="ignore")
def at_limit(problem: LeastSquares, end: Solution) -> Solution:
    """If a fit that failed was running off, give the nearest point that is as good as infinity. Otherwise give `end`.

    It was if the sum of squares stays level as one parameter goes on, and rises in the other direction.
    """
    if end.reason not in (Reason.not_converged, Reason.not_identified) or not 0 < end.rss < np.inf:
        return end
    sized = problem.linearised(end.x)[1] * np.sqrt(problem.weights)[:, None] * end.x
    if not np.isfinite(sized).all() or not end.x.all():
        return end
    free = np.flatnonzero((end.x > problem.lower) & (end.x < problem.upper) & ~np.array(problem.held))
    if not len(free):
        return end
    valley = np.zeros(len(end.x))
    valley[free] = np.linalg.svd(sized[:, free], full_matrices=False)[2][-1]
    leader, variance = int(np.abs(valley).argmax()), end.rss / problem.freedom
    for direction in (-valley / valley[leader], valley / valley[leader]):
        path = _path(problem, end, leader, direction)
        least = path[0].rss
        rises = np.array([(point.rss - least) / variance for point in path])
        level = [point for point, rise in zip(path, rises) if rise < _FLAT]
        if rises[-1] > _RISEN and rises.min() > -_FLAT and level[-1].reason == Reason.ok:
            onward = _path(problem, level[-1], leader, -direction, strides=4)
            left = np.array([point.rss - onward[-1].rss for point in onward])
            if len(onward) > 2 and 0 < left[0] < 2 * _FLAT * variance and left[1] > _STEEPEST * left[0]:
                limit = Limit(path[int(np.argmax(rises > 1))].x, onward[-1].x)
                return replace(level[-1], notes=end.notes, limit=limit)
    return end


def _path(
    problem: LeastSquares, first: Solution, leader: int, direction: np.ndarray, strides: int = _MOST_STRIDES
) -> list[Solution]:
    """Hold the leader at one multiple after another of its size, until the fit is clearly worse."""
    pinned, path, step = np.arange(len(first.x)) == leader, list[Solution](), np.ones(len(first.x))
    for _ in range(strides + 1):
        start = (path[-1] if path else first).x * step
        fits = problem.solve(start[None], 1e-12, 300, pinned=pinned)
        if path and (not np.isfinite(fits.rss[0]) or fits.x[0, leader] != start[leader]):
            break
        step = np.abs(fits.x[0] / path[-1].x) if path else _STRIDE**direction
        path.append(Solution(fits.x[0], fits.rss[0], fits.reasons[0]))
        if fits.rss[0] > path[0].rss * (1 + _RISEN / problem.freedom):
            break
    return path


@np.errstate(all="ignore")
def carried_on(
    ends: Ends, start: np.ndarray, solve: Callable[[np.ndarray, np.ndarray, np.ndarray], Ends]
) -> tuple[np.ndarray, np.ndarray]:
    """Carry each fit that gave up far along its way from `start`, and keep it there if it is no worse.

    `solve` takes starts, the rows that they are for, and what each holds. `ends` is changed. Give the parameter at
    which each such fit is held, and all that ran off with it.
    """
    moves, (held, ran_off) = np.log(ends.x / start), np.zeros((2, *ends.x.shape), bool)
    moves = np.where(np.abs(moves) > 0.5, moves, 0)
    rows = np.flatnonzero((ends.reasons == Reason.not_converged) & np.isfinite(ends.rss) & moves.any(axis=1))
    if len(rows):
        sizes = np.abs(moves[rows])
        leaders = np.arange(len(start)) == sizes.argmax(axis=1)[:, None]
        far = solve(ends.x[rows] * _FAR ** (moves[rows] / sizes.max(axis=1, keepdims=True)), rows, leaders)
        kept = (far.reasons == Reason.ok) & (far.rss <= ends.rss[rows])
        rows = rows[kept]
        held[rows], ran_off[rows] = leaders[kept], np.abs(np.log(np.abs(far.x[kept] / ends.x[rows]))) > np.log(_FAR) / 4
        ends.x[rows], ends.rss[rows], ends.reasons[rows] = far.x[kept], far.rss[kept], Reason.ok
    return held, ran_off
