"""The objective at a point x, with its gradient: each subject's mode is found, and its part is added to the total.

Modes are remembered in three *slots*. Each evaluation starts from those in one slot and writes another, so that a
rejected point leaves no trace. Slot 0 holds the modes that Python gave, such as those of the original fit.
"""

import math

from bootwise.compiled.jets import value
from bootwise.compiled.kernels import Routine, inlined, kernel
from bootwise.compiled.matrices import copy, dot, factorise, fill, solve
from bootwise.compiled.structs import Floats, Floats2, Floats3, Ints, Struct
from bootwise.core.reasons import Reason
from bootwise.nlme.engine.optimiser.total import Total, add_subject, begin_total
from bootwise.nlme.engine.solvers.system import System
from bootwise.nlme.engine.subject.likelihood import Deviance, begin_subject, slope_by, sum_row
from bootwise.nlme.engine.subject.modes import (
    CORNER,
    FAILED,
    FOUND,
    KNOWN,
    Mode,
    clear_correction,
    find_mode,
    find_mode_from_zero,
    log_determinant,
    nears_known_mode,
    to_standard_scale,
)
from bootwise.nlme.engine.subject.subject_ofv import SubjectOfv, compute_subject_ofv
from bootwise.nlme.model.methods import SAMPLED

COLD, WARM, CHECK, PROBE, VALUE = range(5)
"""Seek the modes from zero; from those remembered; or from `mode_start`, only to see whether any is better.

A PROBE is WARM for the one subject that is `probed`, and gives only its `subject_ofv`. That is ∞ if the search
fails, or runs into a corner that the remembered mode was not at.

A VALUE is WARM with no gradient, so it lacks the correction for each mode's last Newton step. It begins with the
subject that is `probed`, and ends there with a total of NaN if that subject's part is above the `ceiling`.
"""
SLOTS = 3
ROUGH = 100.0
"""How much looser the solver's tolerance is where only the way to a minimum is wanted. That about halves its steps."""
COARSE, _COARSE_NEGLIGIBLE = 10.0, 0.1
"""How much looser the tolerance of a coarse objective is, and the share of a peak under which its error is absolute."""
_SAMPLING_ERROR = 0.5
"""More than that of one subject's part under the marginal likelihood."""
_NON_FINITE = int(Reason.non_finite)


class ModeMemory(Struct):
    """What is remembered at a point. The arrays from `u` on have a row for each slot, subject and subpopulation."""

    x: Floats2
    slope: Floats2
    """The derivative of the natural vector by x."""
    u: Floats2
    inner_ofv: Floats
    part: Floats
    """The subject's part of the objective if it is in this subpopulation, less twice the log of that one's share."""
    mode_ofv: Floats
    """The sum l + log|H|, with H from first derivatives: minus twice the log of the probability round the mode.

    It is NaN at a corner, where H depends on the side.
    """
    usable: Ints
    """Whether the quadratic that the next three define describes the deviance round the mode."""
    offset: Floats2
    """The quadratic's gradient at η = 0, which is ∇d - D η."""
    curvature: Floats3
    """The second derivatives D of the deviance."""
    excess: Floats3
    """What the information lacks of half the Hessian, D / 2 - M."""
    information: Floats3
    pull: Floats2
    """These two define the linearised model of `scoring`, and have no rows where that is not used.

    They are the information about all of z, and half the gradient by η of the linearised deviance at η = 0.
    """


class Objective(Struct):
    """The inputs of an evaluation, down to `x`, and then its results."""

    subject: SubjectOfv
    mode: Mode
    likelihood: Deviance
    system: System
    memory: ModeMemory
    subpopulations: int
    reading: int = 0
    writing: int = 1
    """These two are the slots of `memory` in use."""
    start_spread: Floats
    """Each η's standard deviation at the start. Its differencing step follows the current one, but not far from this.
    """
    weights: Floats
    mode_start: Floats
    """The u from which a CHECK seeks every mode."""
    probed: int = 0
    ceiling: float = math.inf
    mode_tolerance: float = 1e-10
    differentiating: bool = True
    """Whether COLD and WARM give the gradient."""
    looseness: float = 1.0
    """A factor on the solver's tolerance."""
    coarse: bool = False
    x: Floats

    total: Total
    subject_ofv: Floats
    scores: Floats2
    """The gradient of each subject's part by x. Neither it nor the part is weighted."""
    improved: int = 0
    """For how many subjects a CHECK found a better mode."""
    failure: int = 0
    failed_subject: int = 0
    """These two are the `Reason` and the subject, if the total is not finite."""
    shift: Floats
    """How far the natural vector has moved from the remembered point, to first order."""
    flatness: Floats
    """Each subject's `SubjectOfv.flatness`."""


@Routine
def evaluate_objective(o: Objective, task: int) -> None:
    """Evaluate at `x`. The task is one of the five above, and a subject whose warm start fails is tried from cold."""
    system, tolerance, negligible = o.system, o.system.tolerance, o.system.negligible
    system.tolerance *= o.looseness * (COARSE if o.coarse else 1.0)
    system.negligible = _COARSE_NEGLIGIBLE if o.coarse else negligible
    _evaluate_subjects(o, task)
    system.tolerance, system.negligible = tolerance, negligible


@inlined
def _evaluate_subjects(o: Objective, task: int) -> None:
    mode = o.mode
    begin_total(o.total, o.x)
    _set_parameters(o)
    o.improved, mode.checking, mode.tolerance = 0, task == CHECK, o.mode_tolerance
    first = o.probed if task == PROBE or task == VALUE else 0
    for turn in range(1 if task == PROBE else len(o.weights)):
        subject = (first + turn) % len(o.weights)
        if o.weights[subject] == 0:
            continue
        if not _evaluate_subject(o, subject, task):
            return
        if task == VALUE and turn == 0 and o.ceiling < o.subject_ofv[subject] < math.inf:
            o.total.ofv = math.nan
            return


@kernel
def _evaluate_subject(o: Objective, subject: int, task: int) -> bool:
    """Add one subject's part, which in a mixture is from the sum of its likelihoods. Gives whether to go on."""
    differentiating, ofv = o.differentiating and (task == COLD or task == WARM), math.inf
    for member in range(o.subpopulations):
        o.likelihood.course.subpopulations[subject] = member + 1
        begin_subject(o.likelihood, subject, differentiating)
        if task == CHECK and not _start_matters(o):
            continue
        remembered = _row(o, o.reading, subject) + member
        o.mode.hasty = task == PROBE and o.memory.usable[remembered] != 0
        if task == CHECK and o.likelihood.numerical and _returns_to_mode(o, remembered):
            continue
        ending = _seek_mode(o, remembered, task)
        if task == CHECK:
            _keep_if_better(o, remembered, ending)
            continue
        if o.mode.hasty and ending == CORNER:
            ofv = math.inf
            break
        own = _finish(o, _row(o, o.writing, subject) + member, ending)
        if not abs(own + dot(o.subject.score, o.subject.score)) < math.inf:
            o.subject_ofv[subject] = math.inf if task == PROBE else o.subject_ofv[subject]
            o.total.ofv, o.failed_subject = math.inf, subject
            o.failure = o.system.failure or _NON_FINITE
            return False
        ofv = min(ofv, own) - 2 * math.log1p(math.exp(-0.5 * abs(ofv - own))) if member else own
        _mix_score(o, subject, math.exp(0.5 * (ofv - own)) if member else 1.0)
    if task != CHECK:
        o.subject_ofv[subject] = ofv
        add_subject(o.total, o.weights[subject], ofv, o.scores[subject])
    return True


@inlined
def _start_matters(o: Objective) -> bool:
    """Whether a search from `mode_start` differs from one from zero in any effect that the subject has."""
    lik = o.likelihood
    matters = lik.effects > 0 and dot(o.mode_start, o.mode_start) == 0
    for i in range(lik.effects):
        matters |= dot(o.mode_start, o.mode.factor[lik.effect[i]]) != 0
    return matters


@inlined
def is_at_corner(o: Objective, subject: int) -> bool:
    """Whether a remembered mode of the subject's lies where its deviance is not smooth."""
    found = False
    for member in range(o.subpopulations):
        found |= not o.memory.usable[_row(o, o.reading, subject) + member]
    return found


@inlined
def _row(o: Objective, slot: int, subject: int) -> int:
    """Where a subject's modes begin in the memory."""
    return (slot * len(o.weights) + subject) * o.subpopulations


@kernel
def _seek_mode(o: Objective, remembered: int, task: int) -> int:
    ending = FAILED
    for attempt in range(2 if task == WARM or task == VALUE else 1):
        _choose_start(o, remembered, COLD if attempt else task)
        ending = find_mode_from_zero(o.mode) if attempt or task == COLD else find_mode(o.mode)
        if ending != FAILED:
            break
    return ending


@kernel
def _mix_score(o: Objective, subject: int, probability: float) -> None:
    """Take in the last subpopulation's score and flatness, by its probability among those so far."""
    score, own = o.scores[subject], o.subject.score
    for k in range(len(score)):
        before = (1 - probability) * score[k] if probability < 1 else 0.0
        score[k] = before + probability * own[k] * o.total.slope[k]
    if probability > 0.5:
        o.flatness[subject] = o.subject.flatness


@kernel
def _returns_to_mode(o: Objective, remembered: int) -> bool:
    """Whether a rough search from `mode_start` heads for the remembered mode, as nearly all do."""
    tolerance = o.system.tolerance
    o.system.tolerance, o.mode.hasty = ROUGH * tolerance, True
    _choose_start(o, remembered, CHECK)
    ending = find_mode(o.mode)
    o.system.tolerance, o.mode.hasty = tolerance, False
    return ending == KNOWN


@kernel
def _set_parameters(o: Objective) -> None:
    """Give θ to the likelihood and L to the search for modes, and remember the point."""
    mode, lik, memory = o.mode, o.likelihood, o.memory
    size, natural = len(mode.u), o.total.natural
    for k in range(len(o.x)):
        o.shift[k] = memory.slope[o.reading, k] * (o.x[k] - memory.x[o.reading, k])
        memory.x[o.writing, k], memory.slope[o.writing, k] = o.x[k], o.total.slope[k]
    for k in range(size, len(lik.point)):
        lik.point[k] = natural[k - size]
    for a in range(size):
        for b in range(a + 1):
            if o.subject.elements[a, b] >= 0:
                mode.factor[a, b] = natural[o.subject.elements[a, b]]
        spread = math.sqrt(dot(mode.factor[a], mode.factor[a]))
        lik.eta_step[a] = 1e-6 * min(max(spread, 0.01 * o.start_spread[a]), 30 * o.start_spread[a])


@kernel
def _choose_start(o: Objective, remembered: int, task: int) -> None:
    mode = o.mode
    clear_correction(mode)
    if task == COLD:
        fill(mode.u, 0.0)
    elif task == CHECK:
        copy(o.mode_start, mode.u)
        copy(o.memory.u[remembered], mode.known)
    elif not (o.memory.usable[remembered] and _predict_mode(o, remembered)):
        copy(o.memory.u[remembered], mode.u)


@kernel
def _predict_mode(o: Objective, remembered: int) -> bool:
    """Start at the mode of the remembered quadratic, under the new L and θ. Gives whether that is to be trusted."""
    mode, curvature, size = o.mode, o.memory.curvature[remembered], len(o.mode_start)
    to_standard_scale(mode, curvature, 0.5, 1.0, mode.matrix)
    if not factorise(mode.matrix, mode.cholesky, 1e-9):
        return False
    fill(mode.u, 0.0)
    for a in range(size):
        slope = o.memory.offset[remembered, a]
        for k in range(size, len(curvature[a])):
            slope += curvature[a, k] * o.shift[k - size]
        for b in range(a + 1):
            mode.u[b] -= 0.5 * mode.factor[a, b] * slope
    solve(mode.cholesky, mode.u)
    to_standard_scale(mode, o.memory.excess[remembered], 1.0, 0.0, mode.correction)
    return dot(mode.u, mode.u) < 25 + 9 * dot(o.memory.u[remembered], o.memory.u[remembered])


@kernel
def _keep_if_better(o: Objective, remembered: int, ending: int) -> None:
    """Remember a new mode if it holds more of the probability than the old, though it need not be the taller.

    The subject's part is then the lower of two smooth functions, and does not jump where the modes change places.
    """
    mode, memory = o.mode, o.memory
    mode_ofv = mode.inner_ofv + log_determinant(mode) if ending == FOUND or ending == CORNER else math.nan
    if math.isnan(mode_ofv):
        return
    mode_ofv = mode_ofv if ending == FOUND else math.nan
    fill(mode.step, 0.0)
    gain = memory.mode_ofv[remembered] - mode_ofv
    if math.isnan(gain) or nears_known_mode(mode):
        gain = memory.inner_ofv[remembered] - mode.inner_ofv
    if o.likelihood.method & SAMPLED and not nears_known_mode(mode):
        # The points round either mode take in both. The better takes in more, by more than their error.
        gain = memory.part[remembered] - compute_subject_ofv(o.subject, ending == CORNER) - _SAMPLING_ERROR
    if gain > 1e-3:
        copy(mode.u, memory.u[remembered])
        memory.inner_ofv[remembered], memory.mode_ofv[remembered] = mode.inner_ofv, mode_ofv
        memory.usable[remembered] = 0
        o.improved += 1


@kernel
def _finish(o: Objective, row: int, ending: int) -> float:
    """Give the part that belongs to a mode that was just sought, and remember the mode."""
    if ending == FAILED:
        return math.inf
    ofv = o.memory.part[row] = compute_subject_ofv(o.subject, ending == CORNER)
    o.memory.mode_ofv[row] = ofv + o.subject.lowering if ending == FOUND else math.nan
    _remember(o, row, ending == FOUND)
    if len(o.memory.pull) and o.likelihood.differentiating:
        _linearise(o, row)
    return ofv


@kernel
def _remember(o: Objective, row: int, usable: bool) -> None:
    """Keep the mode, and the quadratic round it from which the next one is predicted."""
    mode, lik, memory, curvature = o.mode, o.likelihood, o.memory, o.subject.curvature
    copy(mode.u, memory.u[row])
    memory.inner_ofv[row], memory.usable[row] = mode.inner_ofv, int(usable)
    for a in range(len(mode.u)):
        copy(curvature[a], memory.curvature[row, a])
        memory.offset[row, a] = slope_by(lik, lik.term, a)
        for b in range(len(mode.u)):
            memory.offset[row, a] -= curvature[a, b] * lik.point[b]
            memory.excess[row, a, b] = 0.5 * curvature[a, b] - lik.information[a, b]


@kernel
def _linearise(o: Objective, row: int) -> None:
    """The pull takes in the gradient of log|H|, which makes the part move with the mode much as it really does."""
    lik, information = o.likelihood, o.memory.information[row]
    for k in range(len(lik.point)):
        fill(information[k], 0.0)
        if lik.direction[k] >= 0:
            sum_row(lik, lik.direction[k], lik.turns)
            of_share = 0.25 * slope_by(lik, lik.membership, k)
            for m in range(len(lik.point)):
                information[k, m] = slope_by(lik, lik.rows, m) + of_share * slope_by(lik, lik.membership, m)
        for tie in range(lik.first_ties[k], lik.first_ties[k + 1]):
            for m in range(len(lik.point)):
                information[k, m] += value(lik.system.tie_ratios[tie]) * information[lik.partners[tie], m]
    for a in range(len(o.mode_start)):
        pull = 0.5 * (slope_by(lik, lik.term, a) + slope_by(lik, o.subject.log_det_gradient, a))
        for b in range(len(o.mode_start)):
            pull -= information[a, b] * lik.point[b]
        o.memory.pull[row, a] = pull
