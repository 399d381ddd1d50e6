"""Residuals that are correlated within groups of records, as under NONMEM's L2.

A group's residuals e have the covariance R = h h', where each row of h holds an observation's error terms. With P for
the inverse of R, and a subscript for a slope in η, the group has

    deviance = log|R| + e' P e,    information M[a, b] = f_a' P f_b + tr(P R_a P R_b) / 2.

The rest of the engine takes every observation alone. So each sum here adds a group, and takes away its members.
"""

import math

import numpy as np

from bootwise.compiled.jets import Jet, constant, revalued, value
from bootwise.compiled.kernels import Routine, kernel
from bootwise.compiled.matrices import fill
from bootwise.compiled.structs import Floats, Floats2, Floats3, Ints, Jets2, Jets3, Struct, jets
from bootwise.compiled.vectors import DIRECTIONS
from bootwise.nlme.engine.subject.likelihood import (
    ADD_INFORMATION,
    ADD_SLOPES,
    ADD_TERM,
    ADD_WEIGHTS,
    KEEP,
    KEEP_TYPICAL,
    Deviance,
    observations,
    slope_by,
)
from bootwise.nlme.engine.subject.subject_ofv import SubjectOfv
from bootwise.nlme.model.definition import NORMAL
from bootwise.nlme.model.methods import INTERACTION

_SINGULAR = 1e-12
"""The share of a variance under which what the earlier residuals leave of it is only rounding error."""


class ResidualGroups(Struct):
    """The selected subject's covariances. Their first axes are an observation, and how far before it the other is."""

    likelihood: Deviance
    subject: SubjectOfv
    earlier: Ints
    """For every observation in the data, how many come before it in its group."""
    covariance: Jets2
    """From the last run of the model."""
    kept: Jets3
    typical: Jets3
    """These two are by turn: where the likelihood was last evaluated, and at η = 0."""
    by_slope: Floats3
    """The derivatives of log|H| by the covariances' slopes in each η."""
    members: Ints
    size: int = 0
    """The normal observations of the group in hand. A censored value or a given likelihood stands alone."""
    precision: Floats2
    scaled: Floats
    """These two are P and P e."""
    mean_slopes: Floats2
    covariance_slopes: Floats3
    """These two are P f_a and P R_a, by η."""
    along: Floats2


def new_groups(subject: SubjectOfv, earlier: np.ndarray) -> ResidualGroups:
    """It also tells the subject's likelihood to call on the groups, for as long as they live."""
    lik, widest = subject.likelihood, int(earlier.max()) + 1
    most, effects = len(lik.weight), len(lik.eta_step)
    groups = ResidualGroups(
        likelihood=lik,
        subject=subject,
        earlier=earlier,
        covariance=jets(most, widest),
        kept=jets(most, widest, len(lik.term)),
        typical=jets(most, widest, len(lik.term)),
        by_slope=np.zeros((most, widest, effects)),
        members=np.zeros(widest, np.int64),
        precision=np.zeros((widest, widest)),
        scaled=np.zeros(widest),
        mean_slopes=np.zeros((effects, widest)),
        covariance_slopes=np.zeros((effects, widest, widest)),
        along=np.zeros((widest, widest)),
    )
    lik.correlate, lik.groups = sum_correlations.address, groups.address
    return groups


@Routine
def sum_correlations(groups: ResidualGroups, task: int, turn: int, effect: int) -> None:
    """Do the groups' part of one of the tasks that `likelihood` names."""
    lik = groups.likelihood
    if task == KEEP_TYPICAL or task == ADD_TERM:
        _take_covariances(groups, task == KEEP_TYPICAL, turn)
    start, count = lik.starts[lik.subject], observations(lik)
    if task == KEEP or task == ADD_SLOPES:
        for j in range(count):
            for gap in range(groups.earlier[start + j] + 1):
                if task == KEEP:
                    groups.kept[j, gap, turn] = groups.covariance[j, gap]
                else:
                    change = groups.covariance[j, gap] - groups.kept[j, gap, turn]
                    weight = groups.by_slope[j, gap, effect] / lik.eta_step[effect]
                    groups.subject.log_det_gradient[turn] += change * weight
    elif task != KEEP_TYPICAL:
        _sum_groups(groups, task)


@kernel
def _take_covariances(groups: ResidualGroups, typical: bool, turn: int) -> None:
    lik = groups.likelihood
    terms = lik.course.arguments
    for j in range(observations(lik)):
        for gap in range(groups.earlier[lik.starts[lik.subject] + j] + 1):
            total = constant(0.0)
            for k in range(len(terms[j])):
                total += terms[j, k] * terms[j - gap, k]
            if typical:
                groups.typical[j, gap, turn] = revalued(total, value(total), lik.effects - turn * DIRECTIONS)
            else:
                groups.covariance[j, gap] = total if lik.method & INTERACTION else groups.typical[j, gap, turn]


@kernel
def _sum_groups(groups: ResidualGroups, task: int) -> None:
    lik = groups.likelihood
    start, count = lik.starts[lik.subject], observations(lik)
    for j in range(count if task == ADD_WEIGHTS else 0):
        for gap in range(groups.earlier[start + j] + 1):
            fill(groups.by_slope[j, gap], 0.0)
    last = count - 1
    while last >= 0:
        first, size = last - groups.earlier[start + last], 0
        for j in range(first, last + 1):
            if lik.family[j] == NORMAL:
                groups.members[size], size = j, size + 1
        for k in range(size + 1 if size > 1 else 0):
            # First the whole group, and then each member alone.
            groups.size, sign = (1, -1.0) if k else (size, 1.0)
            groups.members[0] = groups.members[max(k - 1, 0)]
            if task == ADD_TERM:
                lik.grouped[0] += _deviance(groups) * sign
            else:
                _take_slopes(groups)
                if task == ADD_INFORMATION:
                    _add_information(groups, sign)
                else:
                    _add_weights(groups, sign)
        last = first - 1


@kernel
def _place(groups: ResidualGroups, i: int, k: int) -> tuple[int, int]:
    """Where the covariance of two members lies."""
    return groups.members[max(i, k)], abs(groups.members[i] - groups.members[k])


@kernel
def _invert(groups: ResidualGroups) -> float:
    """Turn the covariance in `precision` into its inverse, by Gauss and Jordan's method, and give log|R|."""
    matrix, size, total = groups.precision, groups.size, 0.0
    for i in range(size):
        groups.scaled[i] = matrix[i, i]
    for p in range(size):
        pivot = matrix[p, p] if matrix[p, p] > _SINGULAR * groups.scaled[p] else math.nan
        total, matrix[p, p] = total + math.log(pivot), 1.0
        for k in range(size):
            matrix[p, k] /= pivot
        for i in range(size):
            if i != p:
                factor, matrix[i, p] = matrix[i, p], 0.0
                for k in range(size):
                    matrix[i, k] -= factor * matrix[p, k]
    return total


@kernel
def _deviance(groups: ResidualGroups) -> Jet:
    lik, size, members = groups.likelihood, groups.size, groups.members
    mean, start = lik.course.mean, lik.starts[lik.subject]
    for i in range(size):
        for k in range(size):
            j, gap = _place(groups, i, k)
            groups.precision[i, k] = value(groups.covariance[j, gap])
    total, slopes = _invert(groups), constant(0.0)
    for i in range(size):
        groups.scaled[i] = 0.0
        for k in range(size):
            groups.scaled[i] += groups.precision[i, k] * (
                lik.responses[0, start + members[k]] - value(mean[members[k]])
            )
    for i in range(size):
        total += groups.scaled[i] * (lik.responses[0, start + members[i]] - value(mean[members[i]]))
        slopes += mean[members[i]] * (-2 * groups.scaled[i])
        for k in range(size):
            j, gap = _place(groups, i, k)
            slopes += groups.covariance[j, gap] * (groups.precision[i, k] - groups.scaled[i] * groups.scaled[k])
    return revalued(slopes, total, 0)


@kernel
def _take_slopes(groups: ResidualGroups) -> None:
    """Set P, and its products with the slopes, where the likelihood was last evaluated."""
    lik, size = groups.likelihood, groups.size
    for i in range(size):
        for k in range(size):
            j, gap = _place(groups, i, k)
            groups.precision[i, k] = value(groups.kept[j, gap, 0])
    _invert(groups)
    for a in range(len(lik.eta_step)):
        for i in range(size):
            groups.mean_slopes[a, i] = 0.0
            for k in range(size):
                groups.mean_slopes[a, i] += groups.precision[i, k] * slope_by(lik, lik.location[groups.members[k]], a)
                groups.covariance_slopes[a, i, k] = 0.0
                for m in range(size):
                    j, gap = _place(groups, m, k)
                    groups.covariance_slopes[a, i, k] += groups.precision[i, m] * slope_by(lik, groups.kept[j, gap], a)


@kernel
def _add_information(groups: ResidualGroups, sign: float) -> None:
    lik, slopes = groups.likelihood, groups.covariance_slopes
    for a in range(len(lik.eta_step)):
        for b in range(len(lik.eta_step)):
            total = 0.0
            for i in range(groups.size):
                total += groups.mean_slopes[a, i] * slope_by(lik, lik.location[groups.members[i]], b)
                for k in range(groups.size):
                    total += 0.5 * slopes[a, i, k] * slopes[b, k, i]
            lik.information[a, b] += sign * total


@kernel
def _add_weights(groups: ResidualGroups, sign: float) -> None:
    """Add what tr(A dM) has from the change in P, and how it depends on the slopes of f and of R."""
    lik, subject, size = groups.likelihood, groups.subject, groups.size
    for a in range(len(lik.eta_step)):
        _weigh_along(groups, a, sign)
        for i in range(size):
            subject.by_location_slope[groups.members[i], a] += 2 * groups.scaled[i]
            for k in range(size):
                j, gap = _place(groups, i, k)
                groups.by_slope[j, gap, a] += groups.along[i, k]
                by_covariance = groups.mean_slopes[a, i] * groups.scaled[k]
                for m in range(size):
                    by_covariance += groups.covariance_slopes[a, i, m] * groups.along[m, k]
                for turn in range(lik.turns):
                    subject.log_det_gradient[turn] -= groups.kept[j, gap, turn] * by_covariance


@kernel
def _weigh_along(groups: ResidualGroups, a: int, sign: float) -> None:
    """Put the sums over b of A[a, b] P f_b in `scaled`, and of A[a, b] P R_b P in `along`."""
    weights, size = groups.subject.covariance[a], groups.size
    for i in range(size):
        groups.scaled[i] = 0.0
        fill(groups.along[i], 0.0)
        for b in range(len(weights)):
            groups.scaled[i] += sign * weights[b] * groups.mean_slopes[b, i]
            for m in range(size):
                for k in range(size):
                    groups.along[i, k] += sign * weights[b] * groups.covariance_slopes[b, i, m] * groups.precision[m, k]
