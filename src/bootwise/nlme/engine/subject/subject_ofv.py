"""A subject's part of the OFV, l + log|H| at its mode, and the gradient of that part. `modes` defines l and H.

l is stationary at the mode. log|H| is not, so its gradient needs how the mode moves. The implicit function theorem
gives that from D, the derivatives of ∇d by η (Almquist, Leander and Jirstrand 2015). First derivatives are exact. D,
and the higher derivatives in the gradient of log|H|, are differences of them.

The same terms correct the part and its gradient for the last Newton step to the mode, which is therefore never taken.
"""

import math

from bootwise.compiled.jets import constant, partial
from bootwise.compiled.kernels import call, kernel
from bootwise.compiled.matrices import copy, dot, factorise, fill, solve, solve_lower
from bootwise.compiled.structs import Floats, Floats2, Ints2, Jets, Jets2, Struct
from bootwise.nlme.engine.subject.likelihood import (
    ADD_SLOPES,
    ADD_WEIGHTS,
    Deviance,
    correlate,
    data_term,
    effect_turns,
    evaluate,
    observations,
    slope_by,
    weight_change,
)
from bootwise.nlme.engine.subject.modes import Mode, log_determinant, to_standard_scale
from bootwise.nlme.engine.subject.sampling import Sampler
from bootwise.nlme.model.methods import LAPLACIAN, SAMPLED

FLAT = 3.0
"""A mode is flat where |H| is under exp(-3), a twentieth, of its value from first derivatives."""
_THIRD_STEP = 4e-3
"""The step for third derivatives, in the mode's own standard deviations."""


class SubjectOfv(Struct):
    """What is computed at a subject's mode."""

    mode: Mode
    likelihood: Deviance
    elements: Ints2
    """For each entry of L, its element of the natural vector, or -1."""
    sampler: Sampler
    sample: int
    """The address of `sample_subject`, or 0 if the method takes no points."""
    flatness: float = 0.0
    """Under Laplace, how far log|H| lies below its value from first derivatives. NaN if H is not positive definite."""
    lowering: float = 0.0
    """How far the part lies below FOCE-I's. It is the flatness, unless Laplace's mode is flat."""
    information: Floats2
    """The information M or, under Laplace, half the Hessian of the deviance by η."""
    curvature: Floats2
    """The second derivatives D of the deviance, with a row for each η and a column for each z."""
    gain: Floats2
    """The product L H⁻¹."""
    covariance: Floats2
    """The conditional covariance of η, A = L H⁻¹ L'. While L stays, d log|H| = tr(A dM)."""
    log_det_gradient: Jets
    """The derivatives of log|H| by z, which are tr(A dM/dz), by turn."""
    by_location_slope: Floats2
    by_variance_slope: Floats2
    """These two are the derivatives of log|H| by each observation's slopes in η, by observation and η."""
    rows: Jets2
    """The rows of D as jets, by η and turn."""
    eta: Floats
    """The mode, kept while the model is run round it."""
    adjoint: Floats
    eta_adjoint: Floats
    """These two are the v and L v of `_solve_adjoint`."""
    by_variables: Floats
    """The gradient by z, allowing for how the mode moves."""
    exact_score: Floats
    score: Floats
    """The gradient of the subject's part, by the natural vector."""


@kernel
def compute_subject_ofv(subject: SubjectOfv, at_corner: bool) -> float:
    """Give the subject's part and, if `differentiating`, write its `score`. The mode must just have been found."""
    mode, lik = subject.mode, subject.likelihood
    sampled = lik.method & SAMPLED != 0 and len(mode.u) > 0
    if sampled:
        call(subject.sample, subject.sampler)
    else:
        evaluate(lik, effect_turns(lik), lik.turns)
    for a in range(len(mode.u)):
        copy(lik.information[a], subject.information[a])
    part = mode.inner_ofv + _invert(subject)
    if lik.method & LAPLACIAN:
        return part + _by_laplace(subject, part - mode.inner_ofv, at_corner)
    if sampled:
        subject.lowering = -subject.sampler.correction
        _follow_points(subject)
    return part + subject.sampler.correction + _differentiate(subject, False, at_corner)


@kernel
def _by_laplace(subject: SubjectOfv, first_order: float, at_corner: bool) -> float:
    """Give what the exact Hessian adds to the part. Where a mode is flat, the score is a blend of both methods'."""
    lik = subject.likelihood
    _take_exact_hessian(subject)
    subject.flatness = first_order - _invert(subject)
    subject.lowering, share = _guarded(subject.flatness)
    last_step = _differentiate(subject, True, at_corner) if share else 0.0
    if share == 1:
        return last_step - subject.lowering
    copy(subject.score, subject.exact_score)
    for a in range(len(subject.adjoint)):
        copy(lik.information[a], subject.information[a])
    to_standard_scale(subject.mode, lik.information, 1.0, 1.0, subject.mode.fisher)
    _invert(subject)
    last_step = share * last_step + (1 - share) * _differentiate(subject, False, at_corner)
    for k in range(len(subject.score) if share else 0):
        subject.score[k] += share * (subject.exact_score[k] - subject.score[k])
    return last_step - subject.lowering


@kernel
def _guarded(flatness: float) -> tuple[float, float]:
    """How far log|H| is taken to lie below its value from first derivatives, and the slope of that by the flatness.

    Laplace's log|H| falls without limit as a mode turns flat, which would draw the search in. So past FLAT the fall is
    a cubic in |H|, which turns smoothly back to FLAT - 1, and stays there where H is not positive definite.
    """
    if flatness <= FLAT:
        return flatness, 1.0
    t = math.exp(FLAT - flatness) if flatness < math.inf else 0.0
    return FLAT - 1 + t * t * (4 - 3 * t), t * t * (9 * t - 8)


@kernel
def _differentiate(subject: SubjectOfv, exact: bool, at_corner: bool) -> float:
    """Write the score, for the `exact` Hessian or the information. Give the change in the part over the last step."""
    if not subject.likelihood.differentiating:
        _guess_curvature(subject)
        return 0.0
    if exact:
        _take_third_derivatives(subject)
    else:
        _differentiate_weights(subject)
        _differentiate_slopes(subject)
    return _assemble_gradient(subject, at_corner)


@kernel
def _guess_curvature(subject: SubjectOfv) -> None:
    """Where D is not measured, twice the information stands for it, so that the next mode can still be predicted."""
    for a in range(len(subject.adjoint)):
        fill(subject.curvature[a], 0.0)
        for b in range(len(subject.adjoint)):
            subject.curvature[a, b] = 2 * subject.information[a, b]
    fill(subject.score, 0.0)


@kernel
def _follow_points(subject: SubjectOfv) -> None:
    """H also scales the points. So in `gain` and `covariance`, the part's whole derivative by H takes H⁻¹'s place."""
    factor, size = subject.mode.factor, len(subject.adjoint)
    for a in range(size):
        for b in range(size):
            subject.gain[a, b] = dot(factor[a], subject.sampler.by_hessian[b])
        for b in range(size):
            subject.covariance[a, b] = dot(subject.gain[a], factor[b])


@kernel
def _invert(subject: SubjectOfv) -> float:
    """Set `gain` and `covariance`, and give log|H|."""
    mode, size = subject.mode, len(subject.adjoint)
    total = log_determinant(mode)
    for a in range(size):
        copy(mode.factor[a], subject.gain[a])
        solve(mode.cholesky, subject.gain[a])
        for b in range(size):
            subject.covariance[a, b] = dot(subject.gain[a], mode.factor[b])
    return total


@kernel
def _differentiate_weights(subject: SubjectOfv) -> None:
    """Start the gradient of log|H| with what comes from M's weights, and find how it depends on M's slopes."""
    lik = subject.likelihood
    for turn in range(lik.turns):
        subject.log_det_gradient[turn] = constant(0.0)
    for j in range(observations(lik)):
        weight, of_location, of_variance = lik.weight[j], 0.0, 0.0
        for i in range(lik.effects):
            a, along_location, along_variance = lik.effect[i], 0.0, 0.0
            for k in range(lik.effects):
                along_location += subject.covariance[a, lik.effect[k]] * partial(lik.location[j], k)
                along_variance += subject.covariance[a, lik.effect[k]] * partial(lik.variance[j], k)
            of_location += along_location * partial(lik.location[j], i)
            of_variance += along_variance * weight * partial(lik.variance[j], i)
            subject.by_location_slope[j, a] = 2 * weight * along_location
            subject.by_variance_slope[j, a] = weight * (weight * along_variance)
        for turn in range(lik.turns):
            subject.log_det_gradient[turn] += weight_change(lik, j, turn, of_location + of_variance)
    correlate(lik, ADD_WEIGHTS, 0, 0)


@kernel
def _differentiate_slopes(subject: SubjectOfv) -> None:
    """Step each η in turn. The change in the exact first derivatives gives D and the rest of log|H|'s gradient."""
    lik, size = subject.likelihood, len(subject.adjoint)
    for a in range(size):
        if lik.direction[a] < 0:
            fill(subject.curvature[a], 0.0)
            continue
        at, per_step = lik.point[a], 1 / lik.eta_step[a]
        lik.point[a] = at + lik.eta_step[a]
        for turn in range(lik.turns):
            subject.rows[a, turn] = (data_term(lik, turn, True) - lik.term[turn]) * per_step
            change = constant(0.0)
            for j in range(observations(lik)):
                change += (lik.course.mean[j] - lik.location[j, turn]) * subject.by_location_slope[j, a]
                change += (lik.course.variance[j] - lik.variance[j, turn]) * subject.by_variance_slope[j, a]
            subject.log_det_gradient[turn] += change * per_step
            correlate(lik, ADD_SLOPES, turn, a)
        lik.point[a] = at
        for k in range(len(lik.point)):
            subject.curvature[a, k] = slope_by(lik, subject.rows[a], k)


@kernel
def _take_exact_hessian(subject: SubjectOfv) -> None:
    """Take D by central differences, since Laplace needs it in the objective itself, and make H from it."""
    mode, lik, size = subject.mode, subject.likelihood, len(subject.adjoint)
    for a in range(size):
        at, step = lik.point[a], 30 * lik.eta_step[a]
        for turn in range(lik.turns):
            subject.rows[a, turn] = constant(0.0)
        for side in range(2 if lik.direction[a] >= 0 else 0):
            sign = 2.0 * side - 1
            lik.point[a] = at + sign * step
            for turn in range(lik.turns):
                subject.rows[a, turn] += data_term(lik, turn, True) * (0.5 * sign / step)
        lik.point[a] = at
        for k in range(len(lik.point)):
            subject.curvature[a, k] = slope_by(lik, subject.rows[a], k)
        for b in range(a + 1):
            subject.information[a, b] = subject.information[b, a] = 0.25 * (
                subject.curvature[a, b] + subject.curvature[b, a]
            )
    to_standard_scale(mode, subject.information, 1.0, 1.0, mode.fisher)


@kernel
def _take_third_derivatives(subject: SubjectOfv) -> None:
    """With A = C C', log|H|'s gradient is half the sum of the second differences of ∇d along the columns of C."""
    mode, lik, size = subject.mode, subject.likelihood, len(subject.adjoint)
    for a in range(size):
        subject.eta[a] = lik.point[a]
        copy(mode.factor[a], subject.covariance[a])
        solve_lower(mode.cholesky, subject.covariance[a])
    for turn in range(lik.turns):
        subject.log_det_gradient[turn] = constant(0.0)
    for side in range(2 * size):
        step = _THIRD_STEP if side % 2 else -_THIRD_STEP
        for a in range(size):
            lik.point[a] = subject.eta[a] + step * subject.covariance[a, side // 2]
        moved = False
        for i in range(lik.effects):
            moved |= subject.covariance[lik.effect[i], side // 2] != 0
        for turn in range(lik.turns if moved else 0):
            subject.log_det_gradient[turn] += (data_term(lik, turn, True) - lik.term[turn]) * (0.5 / _THIRD_STEP**2)
    copy(subject.eta, lik.point)


@kernel
def _assemble_gradient(subject: SubjectOfv, at_corner: bool) -> float:
    """Write the `score`, and give the change in the subject's part over the last Newton step."""
    mode, lik, size = subject.mode, subject.likelihood, len(subject.adjoint)
    gradient, last_step = subject.score, _solve_adjoint(subject, at_corner)
    for k in range(len(lik.point)):
        subject.by_variables[k] = slope_by(lik, lik.term, k) + slope_by(lik, subject.log_det_gradient, k)
        for a in range(size):
            subject.by_variables[k] += 0.5 * subject.eta_adjoint[a] * subject.curvature[a, k]
    for k in range(len(gradient)):
        gradient[k] = subject.sampler.gradient[k] + (subject.by_variables[size + k] if size + k < len(lik.point) else 0)
    for a in range(size):
        for b in range(a + 1):
            if subject.elements[a, b] >= 0:
                slope = subject.by_variables[a] * mode.u[b] + 0.5 * subject.adjoint[b] * slope_by(lik, lik.term, a)
                for c in range(size):
                    slope += 2 * subject.information[a, c] * subject.gain[c, b]
                gradient[subject.elements[a, b]] += slope
    return last_step


@kernel
def _solve_adjoint(subject: SubjectOfv, at_corner: bool) -> float:
    """Find v = 2δ - J⁻¹ t and L v, and give the change in the subject's part over δ.

    Here δ is the last Newton step, J is l's exact Hessian, and t is the gradient of log|H| by u. The marginal
    likelihood does not hold l at the mode, and so lacks the 2δ, but its t has the points' own gradient too.
    """
    mode, size = subject.mode, len(subject.adjoint)
    holds_mode = 0.0 if subject.likelihood.method & SAMPLED else 1.0
    to_standard_scale(mode, subject.curvature, 0.5, 1.0, mode.matrix)
    if not factorise(mode.matrix, mode.cholesky, 1e-9):
        factorise(mode.fisher, mode.cholesky, 0.0)
    for b in range(size):
        mode.step[b], subject.adjoint[b] = -mode.gradient[b], subject.sampler.by_mode[b]
        for a in range(b, size):
            subject.adjoint[b] += mode.factor[a, b] * slope_by(subject.likelihood, subject.log_det_gradient, a)
    solve(mode.cholesky, mode.step)
    change = holds_mode * dot(mode.step, mode.gradient) + dot(mode.step, subject.adjoint)
    if at_corner or not abs(change) < 1:
        change = 0.0
        fill(mode.step, 0.0)
    solve(mode.cholesky, subject.adjoint)
    for b in range(size):
        subject.adjoint[b] = 2 * holds_mode * mode.step[b] - subject.adjoint[b]
    for a in range(size):
        subject.eta_adjoint[a] = dot(subject.adjoint, mode.factor[a])
    return change
