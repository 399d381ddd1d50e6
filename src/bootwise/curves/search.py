"""The search for the best fit of the original data, from the user's starts and from many on the data's own scale.

A fit may be best at infinity, as where the data reach no plateau. The curve then nears a limiting form: a logistic
becomes a power of x. Some parameters run off, but the curve, the other parameters and whatever is read from it stay
well determined.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from scipy.special import fdtri

from bootwise.core.notes import Note
from bootwise.core.pool import Threads, cores_for_one_fit, in_batches
from bootwise.core.reasons import Reason
from bootwise.core.streams import Streams
from bootwise.curves.least_squares import Ends, LeastSquares
from bootwise.curves.shapes import Expression, Opaque
from bootwise.expressions.evaluation import columns_read, evaluate
from bootwise.expressions.nodes import leaves

_CANDIDATES, _PURSUED, _POLISHED = 600, 60, 4
_MOST_ROWS = 400
"""The search uses this many rows, evenly spread."""
_BATCH_CELLS = 100_000
"""Starts times rows times steps: the least work that is worth a call of the solver."""
_FLAT, _RISEN = 1e-3, 4.0
"""Rises in the sum of squares, in residual variances: one that counts as none, and one that the data rule out."""
_STRIDE, _MOST_STRIDES = 10**0.5, 40
_STEEPEST = _STRIDE**-2.5
"""A limiting curve is neared as a low power is. What levels off faster is a step, which fixes no position."""
_FAR = 1e3
"""The factor by which a replicate's leading parameter is carried on, to see whether its fit is best at infinity."""


class Limit(NamedTuple):
    """For a fit that is best at infinity, two more points on its way there."""

    nearby: np.ndarray
    """A good fit that lies well short of it."""
    onward: np.ndarray
    """One that lies a hundred times farther on."""


@dataclass(frozen=True, eq=False)
class CurveSolution:
    """Where one fit ended: its parameters, its residual sum of squares, and why it is invalid if it is."""

    x: np.ndarray
    rss: float
    reason: int
    notes: tuple[Note, ...] = ()
    limit: Limit | None = None

    @property
    @np.errstate(all="ignore")
    def runs(self) -> np.ndarray:
        """1 for each parameter whose size runs off to infinity, -1 for each that runs off to zero, and otherwise 0."""
        moves = np.zeros(len(self.x)) if self.limit is None else np.log(np.abs(self.limit.onward / self.x))
        return np.asarray(np.sign(moves) * (np.abs(moves) > 0.5))

    @property
    def estimates(self) -> np.ndarray:
        """The parameters, with their limits in the place of any that run off."""
        return np.where(self.runs > 0, np.copysign(np.inf, self.x), np.where(self.runs < 0, 0, self.x))


def best_fit(problem: LeastSquares, given: np.ndarray) -> CurveSolution:
    """Find the best fit.

    `given` has NaN where there is no start, and its fit stays unless another is clearly better.
    """
    known, found = ~np.isnan(given) & ~np.array(problem.held), _search(problem, np.where(problem.held, given, np.nan))
    freedom, own = max(problem.freedom, 1), []
    if known.any():
        own = _search(problem, given)[:1] if np.isnan(given).any() else _polish(problem, given[None])
    everything = own + found
    if not everything:
        return CurveSolution(given, np.nan, Reason.non_finite)
    least = min(solution.rss for solution in everything)
    margin = 1e-3 * least / freedom + 1e-24 * float(problem.weights @ problem.responses**2)
    valid = [solution for solution in everything if solution.reason == Reason.ok]
    # A fit that slides lower without converging has no estimate to offer, unless the valid fit is far worse.
    valid = [solution for solution in valid if solution.rss < least * (1 + 4 / freedom) + margin]
    lowest = min((solution.rss for solution in valid), default=least)
    tied = [solution for solution in valid or everything if solution.rss <= lowest + margin]
    best = min(tied, key=lambda s: (bool(_upside_down(problem, s.x)), s not in own, (s.x < 0).sum()))
    # Another optimum matters only inside the parameters' 95% joint confidence region (Beale 1960).
    plausible = best.rss * (1 + len(given) / freedom * fdtri(len(given), freedom, 0.95))
    notes = []
    if known.any() and not any(solution in tied for solution in own):
        ended = Note("curves.stopped_at", rss=own[0].rss) if own else Note("curves.no_finite_fit")
        notes.append(Note("curves.poor_starts", ended=ended))
    elif others := [s.rss for s in found if s.reason == Reason.ok and best.rss + 10 * margin < s.rss < plausible]:
        notes.append(Note("curves.other_optimum", other=min(others), best=best.rss))
    return CurveSolution(best.x, best.rss, best.reason, tuple(notes))


def _search(problem: LeastSquares, given: np.ndarray) -> list[CurveSolution]:
    """Solve for the linear parameters at many values of the others, and then free them all at the best."""
    rows = len(problem.responses)
    small = problem.take(np.linspace(0, rows - 1, _MOST_ROWS).astype(int)) if rows > _MOST_ROWS else problem
    linear, effort = problem.shape.linear(), 4 if isinstance(problem.shape, Opaque) else 1
    candidates = np.where(np.isnan(given), _candidates(small, ~linear), given)
    first = _in_order(problem, _from_each(small, candidates, 1e-3, 8, ~linear))
    order = np.argsort(first.rss)[: np.isfinite(first.rss).sum()]
    if not len(order):
        return []
    distinct = order[np.sort(np.unique(first.rss[order], return_index=True)[1])]
    half = min(_PURSUED // effort // 2, max(len(candidates) // 8, 1))
    pursued = first.x[[*distinct[:half], *distinct[half :: max(len(distinct) // half, 1)]]]
    second = _in_order(problem, _from_each(small, pursued, 1e-4, 300 // effort))
    ranked = np.lexsort(((second.x < 0).sum(axis=1), np.round(np.log(second.rss + 1e-300), 3)))
    converged = ranked[second.reasons[ranked] == Reason.ok]
    levels = np.unique(np.round(np.log(second.rss[converged] + 1e-300), 3), return_index=True)[1]
    return _polish(problem, second.x[[ranked[0], *converged[levels[:_POLISHED]]]])


def _from_each(
    problem: LeastSquares, starts: np.ndarray, tolerance: float, steps: int, pinned: np.ndarray | None = None
) -> Ends:
    """Fit from many starts, on several cores if there is enough work. No fit depends on another."""

    def solve(batch: range) -> Ends:
        return problem.solve(starts[batch.start : batch.stop], tolerance, steps, pinned=pinned)

    cores = 1 if isinstance(problem.shape, Opaque) else cores_for_one_fit()
    least = len(starts) if cores == 1 else max(_BATCH_CELLS // (len(problem.responses) * steps), 1)
    parts = in_batches(solve, range(len(starts)), Threads(cores), len(starts), least)
    return Ends(*map(np.concatenate, zip(*parts)))


def _in_order(problem: LeastSquares, ends: Ends) -> Ends:
    """Keep the fits in which a named curve's top is above its bottom, if any such fit is defined.

    Otherwise the two could change places to escape a bound on one of them.
    """
    kept = np.isfinite(ends.rss) & ~_upside_down(problem, ends.x)
    return Ends(*(part[kept] for part in ends)) if kept.any() and problem.shape.calls else ends


def _upside_down(problem: LeastSquares, x: np.ndarray) -> np.ndarray:
    """Whether, in each row of parameters, a named curve's bottom is above its top."""
    names, found = list(problem.shape.parameters), np.zeros(x.shape[:-1], bool)
    for call in problem.shape.calls:
        places = [names.index(plateau) for plateau in call.curve.ordered if plateau in names]
        if len(places) == 2:
            found |= x[..., places[0]] > x[..., places[1]]
    return found


@np.errstate(all="ignore")
def upright(problem: LeastSquares, x: np.ndarray, ran_off: np.ndarray) -> None:
    """Put right, in place, each fit whose plateaus changed places, if the opposite slope then gives the same curve."""
    names, rows = list(problem.shape.parameters), np.flatnonzero(_upside_down(problem, x))
    if not len(rows) or "hill" not in names:
        return
    order = [names.index({"bottom": "top", "top": "bottom"}.get(key, key)) for key in names]
    mirrored = x[rows][:, order]
    mirrored[:, names.index("hill")] *= -1
    before, after = problem.curves(x[rows]), problem.curves(mirrored)
    same = np.abs(after - before).max(axis=1) <= 1e-6 * np.ptp(before, axis=1)
    same &= ((problem.lower <= mirrored) & (mirrored <= problem.upper)).all(axis=1)
    x[rows[same]], ran_off[rows[same]] = mirrored[same], ran_off[rows[same]][:, order]


def _polish(problem: LeastSquares, starts: np.ndarray) -> list[CurveSolution]:
    return [end for end in map(CurveSolution, *problem.solve(starts, 1e-18, 3000)) if np.isfinite(end.rss)]


def _candidates(problem: LeastSquares, nonlinear: np.ndarray) -> np.ndarray:
    """Named curves give starts of their own. Only if some other parameter needs them are many more drawn."""
    names, known = np.array(problem.shape.parameters), dict[str, np.ndarray]()
    for call in problem.shape.calls:
        if not leaves([call.argument], "parameter"):
            known |= call.starts(np.atleast_1d(evaluate(call.argument, problem.table)))
    if set(names[nonlinear]) <= known.keys():
        candidates = np.ones((max(map(len, known.values()), default=1), len(names)))
    else:
        candidates = _drawn(problem, _CANDIDATES)
    for k in np.flatnonzero(np.isin(names, list(known))):
        candidates[:, k] = np.resize(known[names[k]], len(candidates))
    return candidates


def _drawn(problem: LeastSquares, count: int) -> np.ndarray:
    """Each parameter is drawn like 1, a value of x or y, or one over a value of x, with some scatter."""
    shape, size = problem.shape, len(problem.lower)
    numeric = columns_read([shape.node])[0] if isinstance(shape, Expression) else shape.predictors
    xs = np.concatenate([[], *(problem.table.numbers(name) for name in numeric)])
    xs = xs[xs != 0] if xs.any() else np.ones(1)
    spans = np.abs(xs - xs.min()) / 3 + 1e-3 * np.abs(xs)
    pools = [np.ones(1), np.ones(1), xs, xs, 1 / xs, 1 / xs, spans, np.log10(np.abs(xs)), problem.responses]
    streams = Streams(0, range(count), "starts")
    which, place = streams.of("pool").integers(len(pools), size), streams.of("place").uniform(size)
    values = np.choose(which, [pool[(place * len(pool)).astype(int)] for pool in pools])
    scatter = np.exp(streams.of("scatter").normal(size) * streams.of("wide").integers(2, size) * 0.8)
    values = values * scatter * np.where(streams.of("sign").uniform(size) < 0.15, -1, 1)
    outside = ((values < problem.lower) | (values > problem.upper)) & np.isfinite(problem.upper - problem.lower)
    with np.errstate(invalid="ignore"):
        values = np.where(outside, problem.lower + place * (problem.upper - problem.lower), values)
    return np.vstack([np.ones(size), values[1:]])


@np.errstate(all="ignore")
def at_limit(problem: LeastSquares, end: CurveSolution) -> CurveSolution:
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
    problem: LeastSquares, first: CurveSolution, leader: int, direction: np.ndarray, strides: int = _MOST_STRIDES
) -> list[CurveSolution]:
    """Hold the leader at one multiple after another of its size, until the fit is clearly worse."""
    pinned, path, step = np.arange(len(first.x)) == leader, list[CurveSolution](), np.ones(len(first.x))
    for _ in range(strides + 1):
        start = (path[-1] if path else first).x * step
        fits = problem.solve(start[None], 1e-12, 300, pinned=pinned)
        if path and (not np.isfinite(fits.rss[0]) or fits.x[0, leader] != start[leader]):
            break
        step = np.abs(fits.x[0] / path[-1].x) if path else _STRIDE**direction
        path.append(CurveSolution(fits.x[0], fits.rss[0], fits.reasons[0]))
        if fits.rss[0] > path[0].rss * (1 + _RISEN / problem.freedom):
            break
    return path


@np.errstate(all="ignore")
def carried_on(
    ends: Ends, start: np.ndarray, numbers: np.ndarray, solve: Callable[[np.ndarray, np.ndarray, np.ndarray], Ends]
) -> tuple[np.ndarray, np.ndarray]:
    """Carry each fit that gave up far along its way from `start`, and keep it there if it is no worse.

    `solve` takes starts, their `numbers` and what each holds. `ends` is changed. Give the parameter at
    which each such fit is held, and all that ran off with it.
    """
    moves, (held, ran_off) = np.log(ends.x / start), np.zeros((2, *ends.x.shape), bool)
    moves = np.where(np.abs(moves) > 0.5, moves, 0)
    rows = np.flatnonzero((ends.reasons == Reason.not_converged) & np.isfinite(ends.rss) & moves.any(axis=1))
    if len(rows):
        sizes = np.abs(moves[rows])
        leaders = np.arange(len(start)) == sizes.argmax(axis=1)[:, None]
        far = solve(ends.x[rows] * _FAR ** (moves[rows] / sizes.max(axis=1, keepdims=True)), numbers[rows], leaders)
        kept = (far.reasons == Reason.ok) & (far.rss <= ends.rss[rows])
        rows = rows[kept]
        held[rows], ran_off[rows] = leaders[kept], np.abs(np.log(np.abs(far.x[kept] / ends.x[rows]))) > np.log(_FAR) / 4
        ends.x[rows], ends.rss[rows], ends.reasons[rows] = far.x[kept], far.rss[kept], Reason.ok
    return held, ran_off
