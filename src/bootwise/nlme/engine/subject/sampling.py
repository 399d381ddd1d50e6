"""A subject's marginal likelihood itself, from fixed points that are centred and scaled at its mode.

With H = R R' from `modes`, a point z stands for u = û + R⁻ᵀ z, and the subject's part is

    l(û) + log|H| - 2 log Σ w exp(-(l(u) - l(û)) / 2).

The first two terms are FOCE-I's. The points move with û and H, and the gradient allows for that exactly, so the sum is
as smooth as FOCE-I's objective however few the points are. Means below are over the points, weighted by their terms.
"""

import math

from bootwise.compiled.jets import constant, value
from bootwise.compiled.kernels import Routine, inlined, kernel
from bootwise.compiled.matrices import dot, factorise, fill, solve_lower
from bootwise.compiled.structs import Floats, Floats2, Floats3, Ints2, Jets, Struct
from bootwise.nlme.engine.subject.likelihood import Deviance, data_term, evaluate, slope_by
from bootwise.nlme.engine.subject.modes import Mode

_NEGLIGIBLE = 1e-14
"""A point that adds less than this to a sum of about 1 is left out."""


class Sampler(Struct):
    """The points, and from `correction` on what they give for the subject whose mode was just found."""

    mode: Mode
    likelihood: Deviance
    elements: Ints2
    """For each entry of L, its element of the natural vector, or -1."""
    points: Floats3
    log_weights: Floats2
    """The subjects take these sets of points in turn."""

    correction: float = 0.0
    """The last term of the subject's part."""
    gradient: Floats
    """That term's gradient by the natural vector, while û and H stay."""
    by_mode: Floats
    """The part's derivatives by û, while H stays."""
    by_hessian: Floats2
    """Its derivatives by H, while û stays. For FOCE-I they would be H⁻¹."""

    scale: Floats2
    """The matrix R⁻ᵀ."""
    u: Floats
    term: Jets
    mean_term: Jets
    by_factor: Floats2
    """The mean of the deviance's derivatives by L."""
    moments: Floats2
    """The mean of z times the gradient of l by u."""
    bracket: Floats2
    """R' `by_hessian` R."""


@Routine
def sample_subject(s: Sampler) -> None:
    """Add up the points. The likelihood is left evaluated at the mode, as it was found."""
    mode, lik, size = s.mode, s.likelihood, len(s.u)
    if not factorise(mode.fisher, mode.cholesky, 0.0):
        s.correction = math.nan
        return
    for a in range(size):
        fill(s.scale[a], 0.0)
        s.scale[a, a] = 1.0
        solve_lower(mode.cholesky, s.scale[a])
        fill(s.by_factor[a], 0.0)
        fill(s.moments[a], 0.0)
    fill(s.by_mode, 0.0)
    for turn in range(lik.turns):
        s.mean_term[turn] = constant(0.0)
    own, total = lik.subject % len(s.points), 0.0
    for point in range(len(s.points[own])):
        total += _add_point(s, s.points[own, point], s.log_weights[own, point])
    mode.visits += len(s.points[own])
    for a in range(size):
        lik.point[a] = dot(mode.u, mode.factor[a])
    evaluate(lik, 0, lik.turns)
    s.correction = -2 * math.log(total)
    _write_derivatives(s, 1 / total)


@inlined
def _add_point(s: Sampler, z: Floats, log_weight: float) -> float:
    """Give the point's term of the sum. Where the model has no value, it has no likelihood."""
    mode, lik, size = s.mode, s.likelihood, len(s.u)
    for a in range(size):
        s.u[a] = mode.u[a] + dot(z, s.scale[a])
    for a in range(size):
        lik.point[a] = dot(s.u, mode.factor[a])
    s.term[0] = data_term(lik, 0, False)
    weight = math.exp(log_weight - 0.5 * (value(s.term[0]) + dot(s.u, s.u) - mode.inner_ofv))
    if not weight > _NEGLIGIBLE:
        return 0.0
    for turn in range(lik.turns):
        if turn:
            s.term[turn] = data_term(lik, turn, True)
        s.mean_term[turn] += s.term[turn] * weight
    for b in range(size):
        slope = 2 * s.u[b]
        for a in range(b, size):
            by_eta = slope_by(lik, s.term, a)
            slope += mode.factor[a, b] * by_eta
            s.by_factor[a, b] += weight * by_eta * s.u[b]
        s.by_mode[b] += weight * slope
        for j in range(size):
            s.moments[j, b] += weight * slope * z[j]
    return weight


@kernel
def _write_derivatives(s: Sampler, per_total: float) -> None:
    """Turn the sums into means, and take from them what l(û) already gives."""
    mode, lik, size = s.mode, s.likelihood, len(s.u)
    fill(s.gradient, 0.0)
    for k in range(size, len(lik.point)):
        s.gradient[k - size] = per_total * slope_by(lik, s.mean_term, k) - slope_by(lik, lik.term, k)
    for a in range(size):
        s.by_mode[a] *= per_total
        for b in range(a + 1):
            if s.elements[a, b] >= 0:
                s.gradient[s.elements[a, b]] += per_total * s.by_factor[a, b] - slope_by(lik, lik.term, a) * mode.u[b]
            # The derivative of a Cholesky factor takes the lower triangle, and half the diagonal.
            moment = 0.0
            for c in range(size):
                moment += s.moments[a, c] * s.scale[c, b]
            s.bracket[a, b] = s.bracket[b, a] = (a == b) - 0.5 * per_total * moment
    for a in range(size):
        for j in range(size):
            s.u[j] = dot(s.scale[a], s.bracket[j])
        for b in range(size):
            s.by_hessian[a, b] = dot(s.u, s.scale[b])
