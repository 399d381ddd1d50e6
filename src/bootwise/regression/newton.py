"""Newton's method for a generalised linear model with its canonical link, or Cox's, for many sets of weights.

Cox's rows are taken stratum by stratum, from the last time to the first, so that each risk set is a running sum.
"""

import math
from typing import NamedTuple

import numpy as np

from bootwise.compiled.kernels import entry, kernel

LINEAR, LOGISTIC, POISSON, COX = range(4)
TOLERANCE = 1e-7
"""The last step's largest change in a linear predictor. The error that it leaves is a twentieth of this, or less."""
_SMALL_STEP = 0.05
"""After a step under this, the information has changed by under 5%, and is used again."""
_SAFE_STEP = 1.5
"""A step that moves no linear predictor farther than this must raise the likelihood, so it is not checked.

Cox's likelihood compares two rows, so it is allowed half as much.
"""
_NEW_TIME, _NEW_STRATUM = 1, 2


class Risk(NamedTuple):
    """The rows in the order of their risk sets. The arrays are empty for any other family."""

    order: np.ndarray
    times: np.ndarray
    strata: np.ndarray
    """In that order, a number for each different time of each stratum, and for each stratum."""
    copies: bool = False
    """Whether the weights count copies of rows, which are then tied with each other."""


NO_RISK = Risk(*np.empty((3, 0), np.int64))


def _plain_dot(a: np.ndarray, b: np.ndarray, count: int) -> float:
    total = 0.0
    for i in range(count):
        total += a[i] * b[i]
    return total


_dot = kernel(_plain_dot, fastmath={"reassoc", "contract"})


def _plain_four_dots(a: np.ndarray, x: np.ndarray, first: int, count: int, out: np.ndarray) -> None:
    """Four products at once, so that each number of `a` is loaded once for all of them."""
    p, q, r, s = x[first], x[first + 1], x[first + 2], x[first + 3]
    ap = aq = ar = at = 0.0
    for i in range(count):
        ap, aq, ar, at = ap + a[i] * p[i], aq + a[i] * q[i], ar + a[i] * r[i], at + a[i] * s[i]
    out[first], out[first + 1], out[first + 2], out[first + 3] = ap, aq, ar, at


_four_dots = kernel(_plain_four_dots, fastmath={"reassoc", "contract"})


@kernel
def _dots(a: np.ndarray, x: np.ndarray, wanted: int, count: int, out: np.ndarray) -> None:
    """Set the products of `a` with the first rows of `x`. A few more than are wanted may be set."""
    for first in range(0, wanted, 4):
        if len(x) >= 4 and first + 1 < wanted:
            _four_dots(a, x, min(first, len(x) - 4), count, out)
        else:
            for k in range(first, wanted):
                out[k] = _dot(a, x[k], count)


@kernel
def _exp(x: float) -> float:
    """exp(x) to 13 digits for |x| up to 64, in plain arithmetic, so that a loop over rows can use SIMD."""
    r = min(max(x, -64.0), 64.0) / 256
    value = 1.0
    for k in range(12, 0, -1):
        value = 1 + value * (r * (1 / k))
    for _ in range(8):
        value *= value
    return value


@kernel
def _score(
    family: int, y: np.ndarray, w: np.ndarray, eta: np.ndarray, count: int, residual: np.ndarray, variance: np.ndarray
) -> None:
    """Set each row's weighted residual and variance."""
    if family == LOGISTIC:
        for i in range(count):
            # The chance of the other outcome stays exact where 1 - p would round to 0, and feign convergence.
            sign = 2 * y[i] - 1
            other = 1 / (1 + _exp(sign * eta[i]))
            residual[i], variance[i] = w[i] * sign * other, w[i] * other * (1 - other)
    elif family == POISSON:
        for i in range(count):
            mean = _exp(eta[i])
            residual[i], variance[i] = w[i] * (y[i] - mean), w[i] * mean
    else:
        for i in range(count):
            residual[i], variance[i] = w[i] * (y[i] - eta[i]), w[i]


@kernel
def _loss(family: int, y: np.ndarray, w: np.ndarray, eta: np.ndarray, count: int) -> float:
    """Minus the log likelihood, but for a constant."""
    total = 0.0
    for i in range(count):
        at = eta[i]
        cumulant = math.exp(at) if family == POISSON else max(at, 0.0) + math.log1p(math.exp(-abs(at)))
        total += w[i] * (cumulant - y[i] * at)
    return total


@kernel
def _mark(risk: Risk, places: np.ndarray, count: int, marks: np.ndarray) -> None:
    """Mark the rows that begin a time or a stratum, among those at these places in the order."""
    marks[0] = marks[count] = _NEW_STRATUM
    for i in range(1, count):
        here, last = places[i], places[i - 1]
        marks[i] = _NEW_STRATUM if risk.strata[here] != risk.strata[last] else risk.times[here] != risk.times[last]


@kernel
def _efron(
    y: np.ndarray,
    w: np.ndarray,
    eta: np.ndarray,
    marks: np.ndarray,
    count: int,
    copies: bool,
    logs: bool,
    terms: np.ndarray,
) -> float:
    """Sum over each time's events, which leave the risk set by equal parts (Efron 1977). `logs` asks for the loss.

    Row 0 of `terms` gets each row's weighted risk. At the last row of a time, row 1 gets the hazard, row 2 the part
    that its events are spared, and rows 3 to 5 the factors from which `_less_means` makes the risk sets' means.
    """
    loss = total = failing = weight = number = 0.0
    for i in range(count):
        if marks[i]:
            total, failing, weight, number = (0.0 if marks[i] == _NEW_STRATUM else total), 0.0, 0.0, 0.0
        own = w[i] * math.exp(eta[i])
        total, failing, weight, number = total + own, failing + y[i] * own, weight + y[i] * w[i], number + y[i]
        loss -= y[i] * w[i] * eta[i]
        hazard = spared = a = b = c = 0.0
        if marks[i + 1] and number:
            events = weight if copies else number
            for k in range(int(events + 0.5)):
                gone = k / events
                inverse = 1 / (total - gone * failing)
                rise = weight / events * inverse
                hazard, spared = hazard + rise, spared + rise * gone
                a, b, c = a + rise * inverse, b + rise * inverse * gone, c + rise * inverse * gone * gone
                if logs:
                    loss -= weight / events * math.log(inverse)
            a = math.sqrt(a)
            b /= a
            c = math.sqrt(max(c - b * b, 0.0))
        terms[0, i], terms[1, i], terms[2, i], terms[3, i], terms[4, i], terms[5, i] = own, hazard, spared, a, b, c
    return loss


@kernel
def _expected(y: np.ndarray, marks: np.ndarray, count: int, terms: np.ndarray, out: np.ndarray) -> None:
    """Set each row's weighted number of expected events."""
    hazard = spared = 0.0
    for i in range(count - 1, -1, -1):
        if marks[i + 1]:
            hazard, spared = (0.0 if marks[i + 1] == _NEW_STRATUM else hazard) + terms[1, i], terms[2, i]
        out[i] = terms[0, i] * (hazard - y[i] * spared)


@kernel
def _less_means(
    x: np.ndarray,
    y: np.ndarray,
    marks: np.ndarray,
    count: int,
    terms: np.ndarray,
    means: np.ndarray,
    information: np.ndarray,
) -> None:
    """Take the products of the risk sets' means from the lower triangle. `means` has room for two to each row."""
    for j in range(len(x)):
        total = failing = 0.0
        made = 0
        for i in range(count):
            if marks[i]:
                total, failing = (0.0 if marks[i] == _NEW_STRATUM else total), 0.0
            own = terms[0, i] * x[j, i]
            total, failing = total + own, failing + y[i] * own
            means[j, made] = terms[3, i] * total - terms[4, i] * failing
            made += terms[3, i] > 0
            means[j, made] = terms[5, i] * failing
            made += terms[5, i] > 0
        for k in range(j + 1):
            information[j, k] -= _dot(means[j], means[k], made)


@kernel
def _factor(matrix: np.ndarray, least_pivot: float) -> bool:
    """Put Cholesky's factor in the lower triangle. Give False if the matrix is nearly singular."""
    size, largest = len(matrix), 0.0
    for j in range(size):
        largest = max(largest, matrix[j, j])
    for j in range(size):
        for k in range(j):
            matrix[j, k] = (matrix[j, k] - _dot(matrix[j], matrix[k], k)) / matrix[k, k]
        pivot = matrix[j, j] - _dot(matrix[j], matrix[j], j)
        if not pivot > least_pivot * largest:
            return False
        matrix[j, j] = math.sqrt(pivot)
    return True


@kernel
def _solve(matrix: np.ndarray, vector: np.ndarray) -> None:
    """Solve in place, given Cholesky's factor."""
    size = len(vector)
    for j in range(size):
        vector[j] = (vector[j] - _dot(matrix[j], vector, j)) / matrix[j, j]
    for j in range(size - 1, -1, -1):
        vector[j] /= matrix[j, j]
        for k in range(j):
            vector[k] -= matrix[j, k] * vector[j]


@kernel
def _keep(factor: np.ndarray, held: np.ndarray, pull: np.ndarray, step: np.ndarray) -> None:
    """Change Newton's step into the best one that leaves a sum of the coefficients as it is."""
    size = len(step)
    for j in range(size):
        pull[j] = held[j]
    _solve(factor, pull)
    share = _dot(held, step, size) / _dot(held, pull, size)
    for j in range(size):
        step[j] -= share * pull[j]


@kernel
def _combine(x: np.ndarray, coefficients: np.ndarray, count: int, out: np.ndarray) -> None:
    for i in range(count):
        out[i] = 0.0
    for j in range(len(coefficients)):
        column, coefficient = x[j], coefficients[j]
        for i in range(count):
            out[i] += coefficient * column[i]


@entry
def maximise(
    family: int,
    columns: np.ndarray,
    responses: np.ndarray,
    offset: np.ndarray,
    weights: np.ndarray,
    starts: np.ndarray,
    held: np.ndarray,
    borrowed: np.ndarray,
    steps: int,
    least_pivot: float,
    risk: Risk,
) -> np.ndarray:
    """Give the coefficients for each row of `weights`, or NaN where no maximum was found.

    `columns` has a row for each coefficient, and these should be near orthonormal. Under separation each step moves
    some linear predictor by about 1, so a fit that converges shows that there is none.

    `weights` or `starts` may have one row that all the fits share. `held` is empty, or has for each fit a sum of the
    coefficients that stays as it starts. `borrowed` is empty, or is Cholesky's factor of an information matrix that
    is near enough for the first step.
    """
    size, rows = columns.shape
    fits = max(len(weights), len(starts))
    found = np.full((fits, size), np.nan)
    gathered, information, step, point = np.empty((size, rows)), np.empty((size, size)), np.empty(size), np.empty(size)
    y, w, eta, change = np.empty(rows), np.empty(rows), np.empty(rows), np.empty(rows)
    residual, variance, scaled, drawn = np.empty(rows), np.empty(rows), np.empty(rows), np.empty(rows, np.uint32)
    first, pull = np.empty(rows), np.empty(size)
    cox = family == COX
    room = rows if cox else 0
    marks, places = np.empty(room + 1, np.uint8), np.empty(rows, np.uint32)
    terms, means = np.empty((6, room)), np.empty((size, 2 * room))
    for replicate in range(fits):
        own, start, count = weights[replicate % len(weights)], starts[replicate % len(starts)], 0
        if replicate < len(starts):
            _combine(columns, start, rows, first)
        for i in range(rows):
            row = risk.order[i] if cox else i
            drawn[count], places[count] = row, i
            count += own[row] > 0
        if cox:
            _mark(risk, places, count, marks)
        for i in range(count):
            row = drawn[i]
            y[i], w[i], eta[i] = responses[row], own[row], first[row] + offset[row]
        moved = count < rows or cox
        x = gathered if moved else columns
        for j in range(size):
            point[j] = start[j]
            for i in range(count if moved else 0):
                gathered[j, i] = columns[j, drawn[i]]
        stale = int(len(borrowed) == 0)
        for j in range(len(borrowed)):
            for k in range(j + 1):
                information[j, k] = borrowed[j, k]
        for turn in range(steps):
            if cox:
                _efron(y, w, eta, marks, count, risk.copies, False, terms)
                _expected(y, marks, count, terms, variance)
                for i in range(count):
                    residual[i] = w[i] * y[i] - variance[i]
            else:
                _score(family, y, w, eta, count, residual, variance)
            if stale:
                for j in range(size):
                    for i in range(count):
                        scaled[i] = variance[i] * x[j, i]
                    _dots(scaled, x, j + 1, count, information[j])
                if cox:
                    _less_means(x, y, marks, count, terms, means, information)
                if not _factor(information, least_pivot):
                    break
            _dots(residual, x, size, count, step)
            _solve(information, step)
            if len(held):
                _keep(information, held[replicate], pull, step)
            _combine(x, step, count, change)
            moving = stale = int(turn == 0 and len(borrowed) > 0)
            leaping, share = 0, 1.0
            for i in range(count if family != LINEAR else 0):
                moving += not abs(change[i]) < TOLERANCE
                stale += abs(change[i]) > _SMALL_STEP
                leaping += abs(change[i]) > (_SAFE_STEP / 2 if cox else _SAFE_STEP)
            before, tried = math.nan, 0.0
            while leaping and share > 1e-30:
                for i in range(count):
                    scaled[i] = eta[i] + tried * change[i]
                if cox:
                    loss = _efron(y, w, scaled, marks, count, risk.copies, True, terms)
                else:
                    loss = _loss(family, y, w, scaled, count)
                if not tried:
                    before = loss
                elif -math.inf < loss <= before:
                    break
                else:
                    share /= 2
                tried = share
            for j in range(size):
                point[j] += share * step[j]
            for i in range(count):
                eta[i] += share * change[i]
            if not moving:
                for j in range(size):
                    found[replicate, j] = point[j]
                break
    return found


@entry
def cox_derivatives(
    x: np.ndarray, y: np.ndarray, eta: np.ndarray, emphasis: np.ndarray, risk: Risk
) -> tuple[float, np.ndarray, np.ndarray]:
    """Give minus the log partial likelihood, each row's residual, and the lower triangle of the information.

    The rows come in the order of their risk sets. In the last two, each time counts by its `emphasis`.
    """
    size, count = x.shape
    marks, terms, expected = np.empty(count + 1, np.uint8), np.empty((6, count)), np.empty(count)
    information, scaled = np.zeros((size, size)), np.empty(count)
    _mark(risk, np.arange(count).astype(np.uint32), count, marks)
    loss = _efron(y, np.ones(count), eta, marks, count, False, True, terms)
    for row in range(1, 6):
        for i in range(count):
            terms[row, i] *= emphasis[i] if row < 3 else math.sqrt(emphasis[i])
    _expected(y, marks, count, terms, expected)
    for j in range(size):
        for i in range(count):
            scaled[i] = expected[i] * x[j, i]
        _dots(scaled, x, j + 1, count, information[j])
    _less_means(x, y, marks, count, terms, np.empty((size, 2 * count)), information)
    for i in range(count):
        expected[i] = y[i] * emphasis[i] - expected[i]
    return loss, expected, information


@entry
def products(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    """Give the matrix product. A library's could round a row differently in batches of other sizes."""
    out = np.empty((len(left), right.shape[1]))
    for row in range(len(left)):
        _combine(right, left[row], right.shape[1], out[row])
    return out
