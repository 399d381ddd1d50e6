"""BFGS within bounds, with a weak Wolfe line search, which also copes with the corners that lag times make."""

import math

from bootwise.compiled.kernels import call, kernel
from bootwise.compiled.matrices import copy, dot, factorise, solve
from bootwise.compiled.structs import Floats, Floats2, Ints, Struct
from bootwise.nlme.engine.optimiser.objective import VALUE, WARM, Objective

NEGLIGIBLE_AT_CLIFF = 1e-4
"""A fall that is not worth creeping closer to a cliff for."""
LEAST_JUMP = 0.01
EXACT_MODES = 1e-10
VALUE_ERROR = 1e-4
"""What a VALUE may lack, with exact modes."""
_PLUNGES = 12
"""The objective has no minimum if it falls by over 1 this often, each time half way to a point where it is undefined.

That happens as a residual error nears zero, where an observation is predicted exactly. A refit then gives up.
"""


class Descent(Struct):
    """The state of a descent: its bounds, the best point so far, and room to work."""

    objective: Objective
    evaluate: int
    evaluated: int = 0
    """The addresses of `evaluate_objective` and of the objective, or of what stands in for them."""
    screen: int = 0
    shortcuts: int = 0
    """In a refit, the addresses of a routine that tries each step in place of `try_point`, and of its struct."""
    expected_fall: float = 0.0
    screened: float = 0.0
    """These two are that routine's input and its result."""
    jumps: int = 0
    """How often it has seen the objective jump."""
    wary: bool = False
    """Whether a descent ends when it has twice run into a jump."""
    lower: Floats
    upper: Floats
    curved: Ints
    through_zero: Ints
    tolerance: float = 1e-6
    """A descent ends at this predicted fall, which is the squared distance to the minimum in standard errors."""
    budget: int = 0
    """How many evaluations are left."""
    evaluations: int = 0
    fall: float = 0.0
    """The predicted fall at the end of the last descent."""

    x: Floats
    ofv: float = 0.0
    gradient: Floats
    subject_ofv: Floats
    scores: Floats2
    flatness: Floats
    """These three are each subject's part, its gradient and its mode's flatness, at x."""
    looseness: float = 1.0
    """That of the solver, when x was evaluated."""
    initial_hessian: Floats2
    """The Hessian that each descent starts from."""
    hessian: Floats2

    step: Floats
    origin: Floats
    """The x at which the line search began."""
    change: Floats
    """The gradient there, and afterwards its change over the step."""
    hessian_step: Floats
    inward: Floats
    """For each coordinate that is on a boundary, a short step from it."""
    held: Ints
    """Which coordinates press on a bound."""
    matrix: Floats2
    cholesky: Floats2


@kernel
def try_point(d: Descent, task: int, expected_fall: float) -> float:
    """The objective at `objective.x`. The modes need be no more exact than the fall that is expected."""
    o = d.objective
    o.mode_tolerance = min(max(1e-3 * min(expected_fall, expected_fall**2) / len(o.weights), EXACT_MODES), 1e-4)
    o.writing = 2 if o.reading == 1 else 1
    call(d.evaluate, d.evaluated, task)
    # Only full evaluations are charged. Every move needs one, so a search still ends.
    d.budget, d.evaluations = d.budget - (task != VALUE), d.evaluations + 1
    return o.total.ofv


@kernel
def try_step(d: Descent, expected_fall: float, polling: bool) -> float:
    """The objective at `objective.x` or, from the `screen`, a low estimate that shows the point to be no better."""
    if not d.screen:
        ofv = try_point(d, VALUE, 0.0) if polling else -math.inf
        return ofv if ofv > d.ofv + VALUE_ERROR else try_point(d, WARM, expected_fall)
    d.expected_fall = expected_fall
    call(d.screen, d.shortcuts, int(polling))
    return d.screened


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
    d.ofv, o.reading, d.looseness = o.total.ofv, o.writing, o.looseness
    keep_parts(d, o.subject_ofv, o.scores)
    copy(o.flatness, d.flatness)


@kernel
def keep_parts(d: Descent, subject_ofv: Floats, scores: Floats2) -> None:
    """Take these as the subjects' parts and scores at x."""
    copy(subject_ofv, d.subject_ofv)
    for subject in range(len(subject_ofv)):
        copy(scores[subject], d.scores[subject])


@kernel
def descend(d: Descent, blocked: int) -> None:
    """Go down from x with `hessian`, until the predicted fall is negligible, no step helps, or the budget is spent.

    `blocked` is how many steps have run into a jump already.
    """
    while d.budget > 0 and d.ofv < math.inf:
        before, jumps, d.fall = d.ofv, d.jumps, newton_step(d, d.hessian)
        if not d.fall > d.tolerance or not line_search(d, d.fall, 0.1 * d.tolerance):
            return
        blocked += d.jumps > jumps
        if d.jumps > jumps and (d.wary and blocked == 2 or before - d.ofv < NEGLIGIBLE_AT_CLIFF):
            return
        update_hessian(d)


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
def line_search(d: Descent, fall: float, least_fall: float) -> bool:
    """Move along the step, and give whether the objective fell (Lewis and Overton 2013).

    It does not narrow down on a part of the step that promises less than `least_fall`.
    """
    o, before, slope = d.objective, d.ofv, -2 * fall
    copy(d.x, d.origin)
    copy(d.gradient, d.change)
    step_length, most = _limits(d)
    short, long, moved, jumps = 0.0, math.inf, False, d.jumps
    undefined, jumped, plunges = False, False, 0
    for _ in range(20):
        for k in range(len(d.x)):
            o.x[k] = min(max(d.origin[k] + step_length * d.step[k], d.lower[k]), d.upper[k])
        ofv = try_step(d, step_length * fall, False)
        if ofv <= min(before + 1e-4 * step_length * slope, d.ofv) or step_length == most and ofv < d.ofv + 1e-9:
            plunges = plunges + 1 if undefined and ofv < d.ofv - 1 else 0
            accept(d)
            if plunges == _PLUNGES and d.screen != 0:
                d.budget = 0
                return False
            if dot(d.step, d.gradient) > 0.9 * slope or step_length == most:
                return True
            short, moved = step_length, True
            step_length = 0.5 * (short + long) if long < math.inf else min(3 * step_length, most)
        else:
            undefined, jumped = not ofv < math.inf, d.screen != 0 and before + LEAST_JUMP < ofv < math.inf
            long, parabola = step_length, -0.5 * slope * step_length / (ofv - before - slope * step_length)
            step_length = 0.5 * (short + long) if moved else step_length * min(0.5, max(0.1, parabola))
        if (long - short) * fall < max(least_fall, 0.3 * NEGLIGIBLE_AT_CLIFF if jumped else 0.0):
            break
        if d.jumps > jumps and (moved and d.wary or (long - short) * fall < 0.3 * NEGLIGIBLE_AT_CLIFF):
            break
    return moved


@kernel
def update_hessian(d: Descent) -> None:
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
