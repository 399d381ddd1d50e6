"""BFGS within bounds, with a weak Wolfe line search, which also copes with the corners that lag times make."""

import math

from bootwise.compiled.kernels import call, kernel
from bootwise.compiled.matrices import copy, dot, factorise, solve
from bootwise.compiled.structs import Floats, Floats2, Ints, Struct
from bootwise.nlme.engine.optimiser.cliffs import (
    LEAST_JUMP,
    Cliffs,
    keep_parts,
    look_for_jump,
    measure_offset,
    probe_known,
    watch_suspect,
)
from bootwise.nlme.engine.optimiser.objective import ROUGH, VALUE, WARM, Objective, has_quick_value

TOLERANCE = 1e-6
"""A descent ends at this predicted fall in the objective: the squared distance to the minimum in standard errors."""
SOBOL_TOLERANCE = 1e-3
"""The same with Sobol's points, whose own error in the objective is a hundred times this."""
NEGLIGIBLE_AT_CLIFF = 1e-4
"""A fall that is not worth creeping closer to a cliff for."""
_EXACT_MODES = 1e-10
_VALUE_ERROR = 1e-4
"""What a VALUE may lack, with exact modes."""
_PLUNGES = 12
"""The objective has no minimum if it falls by over 1 this often, each time half way to a point where it is undefined.

That happens as a residual error nears zero, where an observation is predicted exactly. A refit then gives up.
"""


class Descent(Struct):
    """The state of a descent: its bounds, the best point so far, and room to work."""

    objective: Objective
    evaluate: int
    """The address of `evaluate_objective`."""
    cliffs: Cliffs
    refitting: bool = False
    """Whether this is a refit, which keeps the subjects' parts in `cliffs`."""
    wary: bool = False
    """Whether a descent ends when it has twice run into a cliff, and leaves the rest to a slide along it."""
    rough_fall: float = math.inf
    """The predicted fall above which a ROUGH solution serves, since the step gains far more than its error."""
    rough: bool = False
    """Whether the solver may still be loosened."""
    inexact: bool = False
    """Whether it was loosened at x. A descent never ends so."""
    misses: int = 0
    """Rises with each trial point that is no better, and falls with each that is."""
    lower: Floats
    upper: Floats
    curved: Ints
    through_zero: Ints
    tolerance: float
    """The predicted fall at which a descent ends."""
    budget: int = 0
    """How many evaluations are left."""
    evaluations: int = 0
    fall: float = 0.0
    """The predicted fall at the end of the last descent."""

    x: Floats
    ofv: float = 0.0
    gradient: Floats
    initial_hessian: Floats2
    """The Hessian that each descent starts from."""
    hessian: Floats2

    step: Floats
    origin: Floats
    """The x at which the line search began."""
    change: Floats
    """The gradient there, and afterwards its change over the step."""
    hessian_step: Floats
    held: Ints
    """Which coordinates press on a bound."""
    matrix: Floats2
    cholesky: Floats2


@kernel
def try_point(d: Descent, task: int, expected_fall: float) -> float:
    """The objective at `objective.x`. The modes need be no more exact than the fall that is expected."""
    o = d.objective
    o.mode_tolerance = min(max(1e-3 * min(expected_fall, expected_fall**2) / len(o.weights), _EXACT_MODES), 1e-4)
    o.writing = 2 if o.reading == 1 else 1
    call(d.evaluate, o, task)
    d.budget, d.evaluations = d.budget - 1, d.evaluations + 1
    return o.total.ofv


@kernel
def try_near_cliffs(d: Descent, expected_fall: float, polling: bool) -> float:
    """Like `try_point`, but the subjects that have jumped are solved first, and may show that the point is no better.

    The result is then a low estimate. In a line search only a jump can show that; in a poll the others' slope can too.
    """
    cliffs, o = d.cliffs, d.objective
    if cliffs.sought and (cliffs.subject >= 0 or polling):
        met, curved, o.mode_tolerance = cliffs.met, measure_offset(cliffs), _EXACT_MODES
        estimate = d.ofv + dot(cliffs.offset, d.gradient) + 0.25 * curved + probe_known(cliffs, curved)
        if d.ofv < estimate < math.inf and (polling or cliffs.met > met):
            return estimate
    if not d.refitting:
        return try_point(d, WARM, expected_fall)
    ofv = _try_value(d) if (polling or d.misses >= 2) and has_quick_value(o) else math.inf
    if not d.ofv + _VALUE_ERROR < ofv < math.inf:
        ofv = try_point(d, WARM, expected_fall)
    if d.ofv < o.total.ofv < math.inf:
        look_for_jump(cliffs)
    d.misses = max(d.misses - 1, 0) if ofv < d.ofv else min(d.misses + 1, 4)
    return ofv


@kernel
def _try_value(d: Descent) -> float:
    """The objective without its gradient, which costs several times as much, or a low estimate that is no better."""
    o, rise = d.objective, watch_suspect(d.cliffs, d.gradient)
    ofv = try_point(d, VALUE, 0.0)
    if math.isnan(ofv):
        ofv = d.ofv + rise + o.weights[o.probed] * (o.subject_ofv[o.probed] - o.ceiling)
    # Only full evaluations are charged. Every move needs one, so a search still ends.
    d.budget += 1
    return ofv


@kernel
def standard_error(d: Descent, k: int) -> float:
    """That of coordinate k with the others held, but no more than 1."""
    return min(math.sqrt(2 / d.initial_hessian[k, k]), 1.0)


@kernel
def accept(d: Descent) -> None:
    """Move to the point that was last tried."""
    o = d.objective
    copy(o.x, d.x)
    copy(o.total.gradient, d.gradient)
    d.ofv, o.reading, d.inexact = o.total.ofv, o.writing, o.looseness > 1
    if d.refitting:
        keep_parts(d.cliffs, o.subject_ofv, o.scores)


@kernel
def descend(d: Descent) -> None:
    """Go down from x until the predicted fall is negligible, no step helps, or the budget is spent."""
    for k in range(len(d.x)):
        copy(d.initial_hessian[k], d.hessian[k])
    blocked = _approach(d) if d.rough else 0
    while d.budget > 0 and d.ofv < math.inf:
        before, met, d.fall = d.ofv, d.cliffs.met, newton_step(d, d.hessian)
        if not d.fall > d.tolerance or not _line_search(d, d.fall, 0.1 * d.tolerance):
            return
        blocked += d.cliffs.met > met
        if d.cliffs.met > met and (d.wary and blocked == 2 or before - d.ofv < NEGLIGIBLE_AT_CLIFF):
            return
        _update_hessian(d)


@kernel
def _approach(d: Descent) -> int:
    """Take the first, long steps with a loosened solver. Gives how many of them ran into a cliff."""
    o, met = d.objective, d.cliffs.met
    while d.rough:
        d.fall = newton_step(d, d.hessian)
        looseness = ROUGH * min(d.fall / d.rough_fall, 1.0) ** 2
        o.looseness = looseness if looseness > 3 else 1.0
        moved = d.fall > d.tolerance and (d.inexact or o.looseness > 1) and _line_search(d, d.fall, d.rough_fall)
        if moved:
            _update_hessian(d)
        d.rough = moved and d.inexact and d.cliffs.met == met and d.budget > 0
    o.looseness = 1.0
    if d.inexact:
        evaluate_here(d, WARM)
    return int(d.cliffs.met > met)


@kernel
def evaluate_here(d: Descent, task: int) -> bool:
    """Evaluate afresh at the descent's own x, and give whether the objective is finite."""
    copy(d.x, d.objective.x)
    try_point(d, task, 0.0)
    accept(d)
    return d.ofv < math.inf


@kernel
def newton_step(d: Descent, hessian: Floats2) -> float:
    """Set the step, with the coordinates that press on a bound held still, and give the predicted fall."""
    size = len(d.x)
    for k in range(size):
        d.held[k] = int(_blocked(d, k, -d.gradient[k]))
    blocked = True
    while blocked:
        for i in range(size):
            d.step[i] = 0.0 if d.held[i] else -d.gradient[i]
            for j in range(i + 1):
                d.matrix[i, j] = 0.0 if i != j and (d.held[i] or d.held[j]) else hessian[i, j]
        if not factorise(d.matrix, d.cholesky, 0.0):
            return math.nan
        solve(d.cholesky, d.step)
        blocked = False
        for k in range(size):
            if _blocked(d, k, d.step[k]):
                d.held[k], blocked = 1, True
    return -0.5 * dot(d.step, d.gradient)


@kernel
def _blocked(d: Descent, k: int, direction: float) -> bool:
    return direction < 0 and d.x[k] <= d.lower[k] or direction > 0 and d.x[k] >= d.upper[k]


@kernel
def _limits(d: Descent) -> tuple[float, float]:
    """The share of the step to try first, which moves no coordinate by more than 1, and the most that is allowed.

    A long step can pay for one coordinate while it throws another far out, so none grows by more than e^1.5.
    """
    first, most = 1.0, math.inf
    for k in range(len(d.x)):
        if d.step[k] != 0:
            first = min(first, 1 / abs(d.step[k]))
            most = min(most, 1.5 / abs(d.step[k])) if d.curved[k] else most
            most = min(most, ((d.upper[k] if d.step[k] > 0 else d.lower[k]) - d.x[k]) / d.step[k])
    most *= 1 + 1e-12
    return min(first, most), most


@kernel
def _line_search(d: Descent, fall: float, least_fall: float) -> bool:
    """Move along the step, and give whether the objective fell (Lewis and Overton 2013).

    It does not narrow down on a part of the step that promises less than `least_fall`.
    """
    o, before, slope = d.objective, d.ofv, -2 * fall
    copy(d.x, d.origin)
    copy(d.gradient, d.change)
    step_length, most = _limits(d)
    short, long, moved, met = 0.0, math.inf, False, d.cliffs.met
    undefined, jumped, plunges = False, False, 0
    for _ in range(20):
        for k in range(len(d.x)):
            o.x[k] = min(max(d.origin[k] + step_length * d.step[k], d.lower[k]), d.upper[k])
        ofv = try_near_cliffs(d, step_length * fall, False)
        if ofv <= min(before + 1e-4 * step_length * slope, d.ofv) or step_length == most and ofv < d.ofv + 1e-9:
            plunges = plunges + 1 if undefined and ofv < d.ofv - 1 else 0
            accept(d)
            if plunges == _PLUNGES and d.refitting:
                d.budget = 0
                return False
            if dot(d.step, d.gradient) > 0.9 * slope or step_length == most:
                return True
            short, moved = step_length, True
            step_length = 0.5 * (short + long) if long < math.inf else min(3 * step_length, most)
        else:
            undefined, jumped = not ofv < math.inf, d.refitting and before + LEAST_JUMP < ofv < math.inf
            long, parabola = step_length, -0.5 * slope * step_length / (ofv - before - slope * step_length)
            step_length = 0.5 * (short + long) if moved else step_length * min(0.5, max(0.1, parabola))
        if (long - short) * fall < max(least_fall, 0.3 * NEGLIGIBLE_AT_CLIFF if jumped else 0.0):
            break
        if d.cliffs.met > met and (moved and d.wary or (long - short) * fall < 0.3 * NEGLIGIBLE_AT_CLIFF):
            break
    return moved


@kernel
def _update_hessian(d: Descent) -> None:
    """Make the BFGS update, with Powell's damping to keep the Hessian positive definite."""
    size = len(d.x)
    for k in range(size):
        d.step[k], d.change[k] = d.x[k] - d.origin[k], d.gradient[k] - d.change[k]
    for k in range(size):
        d.hessian_step[k] = dot(d.step, d.hessian[k])
    expected, found = dot(d.step, d.hessian_step), dot(d.step, d.change)
    if not expected > 0:
        return
    if found < 0.2 * expected:
        blend = 0.8 * expected / (expected - found)
        for k in range(size):
            d.change[k] = blend * d.change[k] + (1 - blend) * d.hessian_step[k]
        found = 0.2 * expected
    for i in range(size):
        for j in range(size):
            d.hessian[i, j] += d.change[i] * d.change[j] / found - d.hessian_step[i] * d.hessian_step[j] / expected
