"""Newton's method for a generalised linear model with its canonical link, for many sets of weights."""

import math

import numpy as np

from bootwise.compiled.kernels import entry, kernel

LINEAR, LOGISTIC, POISSON = range(3)
TOLERANCE = 1e-7
"""The last step's largest change in a linear predictor. The error that it leaves is a twentieth of this, or less."""
_SMALL_STEP = 0.05
"""After a step under this, the information has changed by under 5%, and is used again."""
_SAFE_STEP = 1.5
"""A step that moves no linear predictor farther than this must raise the likelihood, so it is not checked."""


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
def _loss(
    family: int, y: np.ndarray, w: np.ndarray, eta: np.ndarray, change: np.ndarray, share: float, count: int
) -> float:
    """Minus the log likelihood, but for a constant, after a share of the step."""
    total = 0.0
    for i in range(count):
        at = eta[i] + share * change[i]
        cumulant = math.exp(at) if family == POISSON else max(at, 0.0) + math.log1p(math.exp(-abs(at)))
        total += w[i] * (cumulant - y[i] * at)
    return total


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
    for replicate in range(fits):
        own, start, count = weights[replicate % len(weights)], starts[replicate % len(starts)], 0
        if replicate < len(starts):
            _combine(columns, start, rows, first)
        for i in range(rows):
            drawn[count] = i
            count += own[i] > 0
        for i in range(count):
            row = drawn[i]
            y[i], w[i], eta[i] = responses[row], own[row], first[row] + offset[row]
        x = columns if count == rows else gathered
        for j in range(size):
            point[j] = start[j]
            for i in range(count if count < rows else 0):
                gathered[j, i] = columns[j, drawn[i]]
        stale = int(len(borrowed) == 0)
        for j in range(len(borrowed)):
            for k in range(j + 1):
                information[j, k] = borrowed[j, k]
        for turn in range(steps):
            _score(family, y, w, eta, count, residual, variance)
            if stale:
                for j in range(size):
                    for i in range(count):
                        scaled[i] = variance[i] * x[j, i]
                    _dots(scaled, x, j + 1, count, information[j])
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
                leaping += abs(change[i]) > _SAFE_STEP
            if leaping:
                before = _loss(family, y, w, eta, change, 0.0, count)
                while share > 1e-30 and not _loss(family, y, w, eta, change, share, count) <= before:
                    share /= 2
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
def products(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    """Give the matrix product. A library's could round a row differently in batches of other sizes."""
    out = np.empty((len(left), right.shape[1]))
    for row in range(len(left)):
        _combine(right, left[row], right.shape[1], out[row])
    return out
