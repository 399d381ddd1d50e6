"""Minimise the objective, and accept a point only when it has passed every test of a minimum."""

import math

from bootwise.compiled.kernels import Routine, call, kernel
from bootwise.compiled.matrices import copy, factorise, fill
from bootwise.compiled.structs import Floats, Floats2, Floats3, Ints, Struct
from bootwise.core.reasons import Reason
from bootwise.nlme.engine.optimiser.cliffs import Cliffs
from bootwise.nlme.engine.optimiser.descent import (
    Descent,
    descend,
    evaluate_here,
    keep_parts,
    newton_step,
    try_point,
)
from bootwise.nlme.engine.optimiser.objective import CHECK, COLD, WARM, Objective
from bootwise.nlme.engine.optimiser.polls import leave_boundaries, poll
from bootwise.nlme.engine.optimiser.shortcuts import Shortcuts
from bootwise.nlme.engine.optimiser.sliding import Slide
from bootwise.nlme.engine.optimiser.total import add_subject, begin_total
from bootwise.nlme.engine.subject.subject_ofv import FLAT
from bootwise.nlme.model.methods import CONDITIONAL

_OK, _NOT_CONVERGED = int(Reason.ok), int(Reason.not_converged)
_ROUNDS = 12
_VANISHED = 0.02
"""A share of its value in the original fit."""
_WELL_ABOVE = 1.0
"""The rise in the objective over one standard error."""


class Minimiser(Struct):
    """The state of a minimisation, and how it ended."""

    descent: Descent
    objective: Objective
    method: int
    """The value of the `Method`."""
    mode_starts: Floats2
    """The values of u from which every subject's mode is sought again."""
    testing: bool = True
    """Whether the end of a descent is tested, by polls, at boundaries and for better modes."""
    refuses_flat: bool = False
    """Whether it fails at a flat mode, as a refit does if the original fit has none."""
    origin: Floats
    """The x of the original fit in a refit, and otherwise zeros."""
    reason: int = 0
    stalled: bool = False
    """Whether it ended because no step helped, though a fall was still predicted."""
    shortcuts: Shortcuts
    cliffs: Cliffs
    sliding: Slide
    score: int
    scoring: int
    """The addresses of that routine and of its struct, or 0 where an evaluation is too cheap for it to pay."""
    minimise: int
    slide: int
    """These two are the addresses of those routines. The second is 0 unless cliffs are sought."""


class Original(Struct):
    """The original fit, subject by subject. Its modes are in slot 0 of the objective's memory."""

    x: Floats
    subject_ofv: Floats
    scores: Floats2
    flatness: Floats
    hessians: Floats3
    hessian: Floats2
    """The Hessian of the whole objective, made positive definite."""
    restarts: Floats2
    """Where to start again, from cold, when the warm start fails."""
    budget: int
    """The most evaluations in each attempt."""
    tolerance: float
    """That of each descent, unless a small change of weights predicts little more fall than this in all."""
    trusts_last_step: bool
    """Whether a refit ends with one more Newton step, which is too short to need an evaluation."""


class Batch(Struct):
    """The inputs and results of some refits, with a row for each."""

    weights: Floats2
    responses: Floats3
    """It has no rows where the observed responses are used."""
    centres: Floats2
    modes: Floats3
    """These two are the `centre` and `mode` of each refit's priors. They have no rows where those are the model's."""
    x: Floats2
    ofvs: Floats
    reasons: Ints
    restarted: Ints
    stalled: Ints


@Routine
def minimise(search: Minimiser, cold: int) -> None:
    """Minimise from `descent.x`. Unless `cold`, the objective, gradient and modes there are already in place."""
    d = search.descent
    search.reason = _NOT_CONVERGED
    if cold and not evaluate_here(d, COLD):
        search.reason = d.objective.failure
        return
    for _ in range(_ROUNDS):
        before, jumps = d.ofv, d.jumps
        search.sliding.settled = False
        for k in range(len(d.x)):
            copy(d.initial_hessian[k], d.hessian[k])
        if search.score:
            call(search.score, search.scoring)
        descend(d, int(d.jumps > jumps))
        if search.refuses_flat and _has_flat_mode(d):
            search.reason = Reason.flat_mode.value
            return
        if d.budget <= 0 or not search.testing:
            search.reason = _OK if d.budget > 0 and d.ofv < math.inf else _NOT_CONVERGED
            return
        predicted_fall = newton_step(d, d.initial_hessian)
        search.stalled = not (d.fall <= d.tolerance and predicted_fall < max(1e-3, 30 * d.tolerance))
        if search.stalled and _has_no_minimum(search):
            d.budget = 0
            return
        if search.stalled:
            if not predicted_fall < 10 * d.tolerance and (_goes_on(search, before, d.jumps > jumps) or poll(d)):
                continue
            if not (predicted_fall < 1e3 or search.cliffs.subject >= 0 and _fall_of_smooth_parts(search.cliffs) < 1e3):
                return
        if not leave_boundaries(d) and not _find_better_modes(search):
            search.reason = _OK if d.ofv < math.inf else _NOT_CONVERGED
            return


@Routine
def refit(search: Minimiser, original: Original, batch: Batch) -> None:
    """Fit each row of the batch from the original fit, and then from each of its `restarts` until one succeeds.

    A minimum well above where the first attempt stopped is no success. The last attempt then goes on from there.
    """
    d, o = search.descent, search.objective
    for row in range(len(batch.weights)):
        copy(batch.weights[row], o.weights)
        if len(batch.responses):
            for part in range(2):
                copy(batch.responses[row, part], o.likelihood.responses[part])
        if len(batch.centres):
            copy(batch.centres[row], o.total.centre)
            for i in range(len(o.total.mode)):
                copy(batch.modes[row, i], o.total.mode[i])
        _start_warm(d, original, len(batch.responses) == 0)
        fall = math.inf if len(batch.responses) else newton_step(d, d.initial_hessian)
        d.tolerance = min(original.tolerance, max((0.02 if original.trusts_last_step else 3e-3) * fall, 1e-6))
        ceiling, too_high, restarts = math.inf, False, len(original.restarts)
        for attempt in range(restarts + 2):
            if attempt > restarts and not too_high:
                break
            if attempt:
                copy(original.restarts[attempt - 1] if attempt <= restarts else batch.x[row], d.x)
            d.budget, batch.restarted[row] = original.budget, attempt
            _minimise_refit(search, attempt + len(batch.responses), attempt == 0 and search.slide != 0)
            if attempt == 0 and search.reason == _NOT_CONVERGED:
                ceiling = d.ofv + _WELL_ABOVE
            if search.reason == _OK and d.ofv > ceiling:
                too_high, search.reason = True, _NOT_CONVERGED
            if search.reason == _OK and not search.stalled and original.trusts_last_step:
                _take_last_step(d)
            if attempt == 0 or search.reason == _OK:
                copy(d.x, batch.x[row])
                batch.ofvs[row], batch.reasons[row] = d.ofv, search.reason
                batch.stalled[row] = int(search.stalled and search.reason == _OK)
            if search.reason == _OK or attempt == 0 and _has_no_minimum(search):
                break


@kernel
def _take_last_step(d: Descent) -> None:
    """A variance of zero stays there."""
    fall = newton_step(d, d.hessian)
    if fall <= d.tolerance:
        d.ofv -= fall
        for k in range(len(d.x)):
            if not (d.through_zero[k] and d.x[k] == 0):
                d.x[k] = min(max(d.x[k] + d.step[k], d.lower[k]), d.upper[k])


@kernel
def _minimise_refit(search: Minimiser, cold: int, following: bool) -> None:
    """Minimise, at first `following` any cliff.

    Its shortcuts can stop short where cliffs lie close together. So unless a slide settled, or no fall is predicted,
    each coordinate is tried without them, and if that helps the search goes on so.
    """
    d, cliffs, shortcuts = search.descent, search.cliffs, search.shortcuts
    d.wary, cliffs.sought, cliffs.subject, search.sliding.settled = following, following, -1, False
    shortcuts.rough, shortcuts.misses, cliffs.suspect = shortcuts.rough_fall < math.inf and not cold, 0, -1
    fill(cliffs.jumps, 0.0)
    call(search.minimise, search, cold)
    d.wary = cliffs.sought = False
    if following and d.ofv < math.inf and d.budget > 0 and search.reason != Reason.flat_mode.value:
        sure = newton_step(d, d.initial_hessian) < max(1e-3, 10 * d.tolerance)
        sure |= not search.stalled or search.sliding.settled
        before = d.ofv
        if search.reason != _OK or not sure and poll(d) and d.ofv < before - max(1e-3, d.tolerance):
            call(search.minimise, search, 0)


@kernel
def _goes_on(search: Minimiser, before: float, at_cliff: bool) -> bool:
    """Slide along any cliff that stalled the descent, and give whether to descend again.

    After a slide that gains little, the next descent is not cut short for another.
    """
    d, stalled_at = search.descent, search.descent.ofv
    if not (at_cliff and d.wary):
        return d.ofv < before - 100 * d.tolerance
    call(search.slide, search.sliding)
    d.wary = search.sliding.settled or d.ofv < stalled_at - 1e-3
    return not search.sliding.settled


@kernel
def _fall_of_smooth_parts(cliffs: Cliffs) -> float:
    """The predicted fall without the subjects that jump, since a score grows without limit as its mode vanishes."""
    d = cliffs.descent
    copy(d.gradient, d.change)
    for subject in range(len(cliffs.jumps)):
        for k in range(len(d.x) if cliffs.jumps[subject] else 0):
            d.gradient[k] -= d.objective.weights[subject] * d.scores[subject, k]
    fall = newton_step(d, d.initial_hessian)
    copy(d.change, d.gradient)
    return fall


@kernel
def _start_warm(d: Descent, original: Original, same_responses: bool) -> None:
    """The subjects' scores and Hessians at the original fit give a first Newton step for any weights, at no cost."""
    o, total, size = d.objective, d.objective.total, len(d.x)
    copy(original.x, d.x)
    begin_total(total, d.x)
    for i in range(size):
        copy(total.penalty_hessian[i], d.hessian[i])
    for subject in range(len(o.weights)):
        weight = o.weights[subject]
        if weight != 0:
            add_subject(total, weight, original.subject_ofv[subject], original.scores[subject])
            for i in range(size):
                for j in range(size):
                    d.hessian[i, j] += weight * original.hessians[subject, i, j]
    d.ofv, o.reading = total.ofv, 0
    copy(total.gradient, d.gradient)
    keep_parts(d, original.subject_ofv, original.scores)
    copy(original.flatness, d.flatness)
    for quarters in range(4 if same_responses else 0, -1, -1):
        for i in range(size):
            for j in range(size):
                d.initial_hessian[i, j] = 0.25 * (quarters * d.hessian[i, j] + (4 - quarters) * original.hessian[i, j])
                d.matrix[i, j] = d.initial_hessian[i, j] - 0.2 * original.hessian[i, j]
        if factorise(d.matrix, d.cholesky, 0.0):
            break


@kernel
def _has_no_minimum(search: Minimiser) -> bool:
    """Whether a positive value has all but vanished, and the objective still moves with its logarithm.

    That is a residual error whose observations can be predicted exactly. No other start would end lower.
    """
    d, found = search.descent, False
    for k in range(len(d.x)):
        vanished = abs(math.sinh(d.x[k])) < _VANISHED * abs(math.sinh(search.origin[k]))
        found |= d.curved[k] != 0 and vanished and abs(math.tanh(d.x[k]) * d.gradient[k]) > 0.5
    return found


@kernel
def _has_flat_mode(d: Descent) -> bool:
    flat = False
    for subject in range(len(d.flatness)):
        flat |= d.objective.weights[subject] != 0 and not d.flatness[subject] <= FLAT
    return flat


@kernel
def _find_better_modes(search: Minimiser) -> bool:
    """Seek every mode again, and give whether any improved. One carried from step to step can be the worse of two."""
    d, o, improved = search.descent, search.objective, 0
    if not search.method & CONDITIONAL or not len(o.mode_start) or not len(search.mode_starts):
        return False
    if o.reading == 0:
        evaluate_here(d, WARM)
    for mode_start in range(len(search.mode_starts)):
        copy(d.x, o.x)
        copy(search.mode_starts[mode_start], o.mode_start)
        try_point(d, CHECK, 0.0)
        improved += o.improved
    return improved > 0 and evaluate_here(d, WARM)
