"""Levenberg-Marquardt as a trust-region method (Moré 1978), with bounds, on QR factors and exact derivatives."""

import math

from bootwise.compiled.jets import constant, revalued, seeded, squared, value
from bootwise.compiled.kernels import Routine, call, inlined, kernel
from bootwise.compiled.matrices import copy, dot, fill
from bootwise.compiled.structs import Floats, Floats2, Floats3, Ints, Ints2, Jets, Jets2, Struct, jets
from bootwise.compiled.vectors import DIRECTIONS
from bootwise.core.reasons import Reason

_DEPENDENT = 1e-11
"""A column is dependent when those before it explain all but this share of it."""
_SPELL = 12


class Jacobian(Struct):
    """A Jacobian with its right-hand side. A row takes one jet in each turn, and every one has that side as its value.

    `numbers` is the memory of `jets`, and `sum_numbers` that of `sums`, for reading one number at a time.
    """

    jets: Jets2
    numbers: Floats3
    sums: Jets
    sum_numbers: Floats2


def new_rows(rows: int, columns: int) -> Jacobian:
    turns = -(-columns // DIRECTIONS)
    table, sums = jets(turns, rows), jets(turns)
    return Jacobian(jets=table, numbers=table, sums=sums, sum_numbers=sums)


@inlined
def place_of(column: int) -> tuple[int, int]:
    """Give the turn and the lane that hold a column."""
    return column // DIRECTIONS, column % DIRECTIONS + 1


@inlined
def multiply(rows: Jacobian, count: int, column: int) -> None:
    """Put in `sums` the products of one column with the right-hand side, with itself and with every later column."""
    own, lane = place_of(column)
    numbers = rows.numbers[own]
    for turn in range(own, len(rows.jets)):
        table, total = rows.jets[turn], constant(0.0)
        for i in range(count):
            total += table[i] * numbers[i, lane]
        rows.sums[turn] = total


@kernel
def orthogonalise(rows: Jacobian, count: int, factor: Floats2) -> int:
    """Find R, and Q'r beside it, by modified Gram-Schmidt. A dependent column's row is zero. Gives the rank."""
    rank, size = 0, len(factor)
    for k in range(size):
        fill(factor[k], 0.0)
        multiply(rows, count, k)
        own, lane = place_of(k)
        rest = explained = rows.sum_numbers[own, lane]
        for j in range(k):
            explained += factor[j, k] ** 2
        if not rest > _DEPENDENT**2 * explained:
            continue
        rank, length, numbers = rank + 1, math.sqrt(rest), rows.numbers[own]
        for j in range(k, size):
            factor[k, j] = rows.sum_numbers[place_of(j)] / length
        factor[k, size] = rows.sum_numbers[own, 0] / length
        # The column's own turn comes last, since that erases it.
        for turn in range(len(rows.jets) - 1 if k < size - 1 else -1, own - 1, -1):
            table, shares = rows.jets[turn], rows.sums[turn] * (1 / rest)
            for i in range(count):
                table[i] -= shares * numbers[i, lane]
    return rank


class Points(Struct):
    """The curve at the rows that have weight. The first `count` rows of its table are in use."""

    slots: Jets
    """The parameters, then the curve's value, then what depends on the parameters alone."""
    columns: Floats2
    prepare: int
    curve: int
    x: Floats
    rows: Ints
    count: int = 0
    table: Jacobian


class Solver(Struct):
    points: Points
    evaluate: int
    tolerance: float = 0.0
    """On the predicted fall in the sum of squares, as a share of it."""
    most_steps: int = 0
    least_progress: float = 0.0
    """It gives up when `_SPELL` steps gain under this share of the predicted fall, as when a parameter runs off."""
    lower: Floats
    upper: Floats
    roots: Floats
    responses: Floats
    """These two are by position in `points.rows`: the square root of the weight, and y."""

    x: Floats
    rss: float = 0.0
    squares: Floats
    """The squared length of each column of the weighted Jacobian, where it was last evaluated."""
    scale: Floats
    held: Ints
    upper_factor: Floats2
    """R, with Q'r as its last column."""
    stacked: Jacobian
    damped: Floats2
    step: Floats
    rank: int = 0


class CurveFits(Struct):
    """A row per fit. `weights`, `responses`, `starts` and `pinned` may instead have one row that all share."""

    weights: Floats2
    responses: Floats2
    starts: Floats2
    pinned: Ints2
    """The parameters that stay at their starts."""
    x: Floats2
    rss: Floats
    reasons: Ints


@Routine
def evaluate_compiled(points: Points) -> None:
    size, slots, columns, rows = len(points.x), points.slots, points.columns, points.rows
    for turn in range(len(points.table.jets)):
        for k in range(size):
            slots[k] = seeded(points.x[k], k - turn * DIRECTIONS)
        call(points.prepare, slots, columns[0])
        curve, table = points.curve, points.table.jets[turn]
        for i in range(points.count):
            call(curve, slots, columns[rows[i]])
            table[i] = slots[size]


@Routine
def fit_all(s: Solver, fits: CurveFits) -> None:
    for fit in range(len(fits.x)):
        weights, responses = fits.weights[fit % len(fits.weights)], fits.responses[fit % len(fits.responses)]
        count = 0
        for row in range(len(weights)):
            s.points.rows[count], s.roots[count], s.responses[count] = row, math.sqrt(weights[row]), responses[row]
            count += weights[row] > 0
        s.points.count = count
        copy(fits.starts[fit % len(fits.starts)], s.x)
        fits.reasons[fit] = _minimise(s, fits.pinned[fit % len(fits.pinned)])
        copy(s.x, fits.x[fit])
        fits.rss[fit] = s.rss


@kernel
def _minimise(s: Solver, pinned: Ints) -> int:
    copy(s.x, s.points.x)
    s.rss = _sum_of_squares(s)
    if not s.rss < math.inf:
        return Reason.non_finite.value
    noise = 0.0
    for i in range(s.points.count):
        noise += 1e-30 * (s.roots[i] * s.responses[i]) ** 2
    fill(s.scale, 0.0)
    radius, fall = math.nan, _factorise(s, pinned)
    earlier = math.inf
    for step in range(s.most_steps):
        if fall <= s.tolerance * s.rss + noise:
            break
        if step % _SPELL == 0:
            if earlier - s.rss < s.least_progress * fall:
                break
            earlier = s.rss
        radius, moved = _try_step(s, 100 * (_length(s, s.x) or math.sqrt(s.rss)) if math.isnan(radius) else radius)
        if moved:
            fall = _factorise(s, pinned)
        elif not radius > 1e-15 * _length(s, s.x):
            break
    if s.rank < len(s.x):
        return Reason.not_identified.value
    if not fall <= max(s.tolerance, 1e-9) * s.rss + 1e4 * noise:
        return Reason.not_converged.value
    _solve(s.upper_factor, s.step)
    _propose(s)
    copy(s.points.x, s.x)
    return Reason.ok.value


@kernel
def _sum_of_squares(s: Solver) -> float:
    """At `points.x`. It leaves the weighted Jacobian and residuals in the table."""
    call(s.evaluate, s.points)
    rows, count, roots, responses = s.points.table, s.points.count, s.roots, s.responses
    for turn in range(len(rows.jets)):
        table, squares = rows.jets[turn], constant(0.0)
        for i in range(count):
            row = revalued(table[i], responses[i] - value(table[i]), 0) * roots[i]
            table[i] = row
            squares += squared(row)
        rows.sums[turn] = squares
    slopes = 0.0
    for k in range(len(s.x)):
        s.squares[k] = rows.sum_numbers[place_of(k)]
        slopes += s.squares[k]
    return rows.sum_numbers[0, 0] if slopes < math.inf else math.nan


@kernel
def _factorise(s: Solver, pinned: Ints) -> float:
    """R from the table, without the parameters that are held. Gives the fall that a Gauss-Newton step predicts."""
    table, size, count = s.points.table, len(s.x), s.points.count
    held = 0
    for k in range(size):
        s.scale[k] = max(s.scale[k], math.sqrt(s.squares[k]))
        (turn, lane), pull = place_of(k), 0.0
        if s.x[k] <= s.lower[k] or s.x[k] >= s.upper[k]:
            multiply(table, count, k)
            pull = table.sum_numbers[turn, 0]
        s.held[k] = int(pinned[k] or pull < 0 and s.x[k] <= s.lower[k] or pull > 0 and s.x[k] >= s.upper[k])
        held += s.held[k]
        for i in range(count if s.held[k] else 0):
            table.numbers[turn, i, lane] = 0.0
    s.rank = held + orthogonalise(table, count, s.upper_factor)
    fall = 0.0
    for k in range(size):
        fall += s.upper_factor[k, size] ** 2
    return fall


@kernel
def _try_step(s: Solver, radius: float) -> tuple[float, bool]:
    """Gives the next radius, and whether the step was taken."""
    _step_within(s, radius)
    length, size = _length(s, s.step), len(s.x)
    _propose(s)
    predicted = 0.0
    for k in range(size):
        change = dot(s.step, s.upper_factor[k])
        predicted += change * (2 * s.upper_factor[k, size] - change)
    rss = _sum_of_squares(s) if predicted > 0 else math.nan
    ratio = (s.rss - rss) / predicted
    if ratio > 1e-4:
        s.rss = rss
        copy(s.points.x, s.x)
    if ratio >= 0.25:
        return max(radius, 2 * length) if ratio > 0.75 else radius, True
    return length * (0.5 if ratio >= 0 else 0.25 if rss < 100 * s.rss else 0.1), ratio > 1e-4


@kernel
def _propose(s: Solver) -> None:
    for k in range(len(s.x)):
        s.points.x[k] = min(max(s.x[k] + s.step[k], s.lower[k]), s.upper[k])
        s.step[k] = s.points.x[k] - s.x[k]


@kernel
def _step_within(s: Solver, radius: float) -> None:
    """The Gauss-Newton step if it is short enough. Otherwise damp it until its length is within 10% of the radius."""
    size = len(s.x)
    _solve(s.upper_factor, s.step)
    if _length(s, s.step) <= 1.1 * radius:
        return
    low, high = 0.0, math.sqrt(s.rss * size) / radius
    for _ in range(60):
        damping = math.sqrt(low * high) if low else 1e-3 * high
        _stack(s, math.sqrt(damping))
        orthogonalise(s.stacked, 2 * size, s.damped)
        _solve(s.damped, s.step)
        length = _length(s, s.step)
        if abs(length - radius) <= 0.1 * radius:
            return
        low, high = (damping, high) if length > radius else (low, damping)


@kernel
def _stack(s: Solver, damping: float) -> None:
    """Put R above the diagonal matrix that damps the step."""
    size, table = len(s.x), s.stacked.jets
    for turn in range(len(table)):
        for k in range(size):
            table[turn, k] = constant(s.upper_factor[k, size])
            table[turn, size + k] = seeded(0.0, k - turn * DIRECTIONS) * (damping * s.scale[k])
    for j in range(size):
        turn, lane = place_of(j)
        for k in range(j + 1):
            s.stacked.numbers[turn, k, lane] = s.upper_factor[k, j]


@kernel
def _solve(factor: Floats2, step: Floats) -> None:
    size = len(step)
    for k in range(size - 1, -1, -1):
        rest = factor[k, size]
        for j in range(k + 1, size):
            rest -= factor[k, j] * step[j]
        step[k] = rest / factor[k, k] if factor[k, k] else 0.0


@kernel
def _length(s: Solver, x: Floats) -> float:
    total = 0.0
    for k in range(len(x)):
        total += (s.scale[k] * x[k]) ** 2
    return math.sqrt(total)
