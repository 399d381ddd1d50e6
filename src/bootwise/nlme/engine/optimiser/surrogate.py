"""A polynomial for each subject's part of the objective, whose weighted sum forecasts where a refit will end.

With s the step from the original fit, it is the part's own quadratic there, plus Σ φ'(t) a's over some fixed *sites*.
Here t = s' M (the site's step), and φ(t) = t³ + t⁴ / 4 + t⁵ / 24. That is kernel ridge regression on the scores at the
sites, with a kernel that leaves the value, score and Hessian at the original fit as they are.
"""

import math

from bootwise.compiled.kernels import Routine, kernel
from bootwise.compiled.matrices import copy, dot, factorise, fill, solve
from bootwise.compiled.structs import Floats, Floats2, Floats3, Struct

_RIDGE = 0.3
_STEPS, _LONGEST_STEP, _REACH = 8, 0.6, 2.3
"""Newton's steps on the polynomial, their greatest length, and the distance beyond which it is not trusted."""


class Regression(Struct):
    """The linear system for the coefficients. Its unknowns run by site, and then by coordinate."""

    metric: Floats2
    """M, in which a typical site is at a distance of 1."""
    sites: Floats2
    directions: Floats2
    """These two are each site's step, and M times that."""
    gram: Floats2
    residuals: Floats2
    """For each subject, what its quadratic lacks of its scores. They are replaced by the solution, M⁻¹ a."""
    solved: bool = False


class Surrogate(Struct):
    """The subjects' polynomials. Their last row is the penalty's, whose weight is always 1."""

    metric: Floats2
    directions: Floats2
    scores: Floats2
    hessians: Floats3
    coefficients: Floats3
    """The a, by subject and site."""
    hessian: Floats2
    """That of the original fit, made positive definite."""


class Forecasts(Struct):
    """A row for each refit, and then room to work."""

    weights: Floats2
    steps: Floats2
    """From the original fit to the polynomial's minimum. They are NaN where none is within reach."""
    hessians: Floats3
    """These are positive definite."""

    score: Floats
    quadratic: Floats2
    coefficients: Floats2
    """These three are the weighted sums of the surrogate's."""
    change: Floats
    curvature: Floats2
    matrix: Floats2


@Routine
def regress(r: Regression) -> None:
    """Solve the system for every subject. It is done here so that the result does not depend on BLAS's threads."""
    size = len(r.metric)
    for k in range(len(r.sites)):
        for m in range(k + 1):
            first, second, _ = _slopes(dot(r.sites[k], r.directions[m]))
            for i in range(size):
                for j in range(size):
                    entry = first * r.metric[i, j] + second * r.directions[m, i] * r.directions[k, j]
                    r.gram[k * size + i, m * size + j] = entry * (1 + _RIDGE if m == k else 1.0)
    r.solved = factorise(r.gram, r.gram, 0.0)
    for subject in range(len(r.residuals) if r.solved else 0):
        solve(r.gram, r.residuals[subject])


@Routine
def forecast(s: Surrogate, f: Forecasts) -> None:
    """Minimise the weighted sum of the polynomials, for each row of weights."""
    for row in range(len(f.weights)):
        _add_up(s, f, f.weights[row])
        if not _minimise(s, f, f.steps[row], f.hessians[row]):
            fill(f.steps[row], math.nan)


@kernel
def _slopes(t: float) -> tuple[float, float, float]:
    """The first three derivatives of φ."""
    return t * t * (3 + t * (1 + t * 5 / 24)), t * (6 + t * (3 + t * 5 / 6)), 6 + t * (6 + t * 2.5)


@kernel
def _add_up(s: Surrogate, f: Forecasts, weights: Floats) -> None:
    size = len(f.score)
    copy(s.scores[len(weights)], f.score)
    for i in range(size):
        copy(s.hessians[len(weights), i], f.quadratic[i])
    for site in range(len(s.directions)):
        fill(f.coefficients[site], 0.0)
    for subject in range(len(weights)):
        for i in range(size if weights[subject] else 0):
            f.score[i] += weights[subject] * s.scores[subject, i]
            for j in range(size):
                f.quadratic[i, j] += weights[subject] * s.hessians[subject, i, j]
            for site in range(len(s.directions)):
                f.coefficients[site, i] += weights[subject] * s.coefficients[subject, site, i]


@kernel
def _minimise(s: Surrogate, f: Forecasts, step: Floats, hessian: Floats2) -> bool:
    """Take Newton's steps from the original fit, and give whether they stayed within reach."""
    fill(step, 0.0)
    for _ in range(_STEPS):
        _differentiate(s, f, step)
        if not _make_definite(s, f, hessian):
            return False
        solve(f.matrix, f.change)
        share = _LONGEST_STEP / max(_length(s, f.change), _LONGEST_STEP)
        for i in range(len(step)):
            step[i] -= share * f.change[i]
        if not _length(s, step) < _REACH:
            return False
    return True


@kernel
def _differentiate(s: Surrogate, f: Forecasts, step: Floats) -> None:
    """Put the sum's gradient in `change`, and its Hessian in `curvature`."""
    for i in range(len(step)):
        f.change[i] = f.score[i] + dot(step, f.quadratic[i])
        copy(f.quadratic[i], f.curvature[i])
    for site in range(len(s.directions)):
        u, a = s.directions[site], f.coefficients[site]
        first, second, third = _slopes(dot(step, u))
        along = dot(step, a)
        for i in range(len(step)):
            f.change[i] += first * a[i] + second * along * u[i]
            for j in range(len(step)):
                f.curvature[i, j] += third * along * u[i] * u[j] + second * (a[i] * u[j] + u[i] * a[j])


@kernel
def _make_definite(s: Surrogate, f: Forecasts, hessian: Floats2) -> bool:
    """Blend `curvature` with the original Hessian until it is above a tenth of that. `matrix` is then its factor."""
    for quarters in range(4, -1, -1):
        for i in range(len(hessian)):
            for j in range(len(hessian)):
                hessian[i, j] = 0.25 * (quarters * f.curvature[i, j] + (4 - quarters) * s.hessian[i, j])
                f.matrix[i, j] = hessian[i, j] - 0.1 * s.hessian[i, j]
        if factorise(f.matrix, f.matrix, 0.0):
            return factorise(hessian, f.matrix, 0.0)
    return False


@kernel
def _length(s: Surrogate, step: Floats) -> float:
    total = 0.0
    for i in range(len(step)):
        total += step[i] * dot(step, s.metric[i])
    return math.sqrt(total)
