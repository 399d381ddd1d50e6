"""The inner problem: a subject's mode is the u that minimises l = d(L u) + u'u, where d is its deviance.

Gradients and Hessians here are halved: g = u + L' ∇d / 2, and H = I + L' M L. Far from the mode the steps use H alone.
Near it they add a secant estimate of what H lacks (Dennis, Gay and Welsch 1981).
"""

import math

from bootwise.compiled.jets import partial, value
from bootwise.compiled.kernels import kernel
from bootwise.compiled.matrices import copy, dot, factorise, fill, solve
from bootwise.compiled.structs import Floats, Floats2, Struct
from bootwise.nlme.engine.subject.likelihood import Deviance, effect_turns, evaluate, sum_information

FOUND, CORNER, FAILED, KNOWN = range(4)
"""How a search ends. At a corner no step goes down, though the gradient is not zero."""
_MAX_STEPS = 200
_SLOW = 3
"""A search of more steps than this may be on a shoulder, where a mode has nearly formed or just vanished."""
_CREEPING = 15
"""After so many steps, each that succeeds doubles the next."""
_HASTY_STEPS, _HASTY_RETREATS = 30, 6
_LOST, _STRIDES, _STRIDE = 1e10, 4, 2.0
"""No corner of a model has so great an l. The strides are in standard deviations of an effect."""


class Mode(Struct):
    """The state of the search for one subject's mode."""

    likelihood: Deviance
    factor: Floats2
    """The Cholesky factor L of Ω."""
    diagonal: bool
    """Whether L is diagonal."""
    tolerance: float = 1e-10
    """The search ends when l is predicted to fall by no more than this."""
    u: Floats
    inner_ofv: float = 0.0
    """The value of l at u."""
    gradient: Floats
    fisher: Floats2
    """The matrix H, which needs only first derivatives."""
    correction: Floats2
    """The secant estimate of what H lacks."""
    known: Floats
    """A mode that was found before. A search that is `checking` stops when it is heading there."""
    checking: bool = False
    hasty: bool = False
    """Whether a search that has to creep ends early, as at a corner."""
    retreats: int = 0
    """How often this search has had to shorten a step."""
    visits: int = 0
    """How often a subject has been solved: a measure of work that does not depend on the clock."""

    step: Floats
    origin: Floats
    change: Floats
    residue: Floats
    matrix: Floats2
    cholesky: Floats2


@kernel
def find_mode(mode: Mode) -> int:
    """Search from `u`, with `correction` as given, and say how that ended. The likelihood is left evaluated there."""
    _evaluate_inner(mode)
    mode.retreats, stretch = 0, 1.0
    for steps in range(_HASTY_STEPS if mode.hasty else _MAX_STEPS):
        fall = _newton_step(mode)
        if not fall < math.inf or not abs(mode.inner_ofv) < math.inf:
            return FAILED
        if fall <= mode.tolerance:
            return FOUND
        if mode.checking and nears_known_mode(mode):
            return KNOWN
        # Where a prediction is far above a value with a proportional error, l is nearly flat and the steps creep.
        retreats, stretch = mode.retreats, stretch if steps >= _CREEPING and fall > 1 else 1.0
        if not _line_search(mode, fall, stretch):
            return FOUND if fall < 1e-7 else CORNER
        stretch = 2 * stretch if mode.retreats == retreats else 1.0
        if steps >= _SLOW and fall < 1:
            _update_matrix(mode)
        else:
            _update_correction(mode, fall < 1)
    return CORNER


@kernel
def find_mode_from_zero(mode: Mode) -> int:
    """As `find_mode`, where `u` is zero. A search is lost if predictions are too small to be solved for a slope.

    It then begins again, with long strides along whichever effect lowers l most.
    """
    ending = find_mode(mode)
    if ending != CORNER or mode.inner_ofv < _LOST:
        return ending
    fill(mode.u, 0.0)
    for _ in range(_STRIDES):
        lowest, best = math.inf, 0
        for side in range(2 * len(mode.u)):
            mode.u[side // 2] += _STRIDE if side % 2 else -_STRIDE
            _evaluate_inner(mode)
            mode.u[side // 2] -= _STRIDE if side % 2 else -_STRIDE
            if mode.inner_ofv < lowest:
                lowest, best = mode.inner_ofv, side
        mode.u[best // 2] += _STRIDE if best % 2 else -_STRIDE
        if lowest < _LOST:
            break
    clear_correction(mode)
    return find_mode(mode)


@kernel
def log_determinant(mode: Mode) -> float:
    """That of `fisher`, whose factor is left in `cholesky`. It is NaN if the matrix is not positive definite."""
    if not factorise(mode.fisher, mode.cholesky, 0.0):
        return math.nan
    product = 1.0
    for a in range(len(mode.u)):
        product *= mode.cholesky[a, a]
    return -2 * math.log(product)


@kernel
def to_standard_scale(mode: Mode, matrix: Floats2, scale: float, identity: float, out: Floats2) -> None:
    """Write identity I + scale L' matrix L, which takes a matrix by η to one by u. Further columns are ignored."""
    factor, size = mode.factor, len(mode.u)
    for a in range(size):
        for b in range(a + 1):
            total = 0.0
            for i in range(a, a + 1 if mode.diagonal else size):
                if factor[i, a] != 0:
                    for j in range(b, b + 1 if mode.diagonal else size):
                        total += factor[i, a] * matrix[i, j] * factor[j, b]
            out[a, b] = out[b, a] = scale * total
        out[a, a] += identity


@kernel
def _evaluate_inner(mode: Mode) -> None:
    """Compute l, its gradient and H at `u`."""
    lik, size = mode.likelihood, len(mode.u)
    for a in range(size):
        lik.point[a] = dot(mode.u, mode.factor[a])
    mode.visits += 1
    evaluate(lik, 0, effect_turns(lik))
    sum_information(lik)
    mode.inner_ofv = value(lik.term[0]) + dot(mode.u, mode.u)
    copy(mode.u, mode.gradient)
    for i in range(lik.effects):
        for b in range(lik.effect[i] + 1):
            mode.gradient[b] += 0.5 * mode.factor[lik.effect[i], b] * partial(lik.term, i)
    to_standard_scale(mode, lik.information, 1.0, 1.0, mode.fisher)


@kernel
def _newton_step(mode: Mode) -> float:
    """Set `step`, and give the fall in l that it predicts."""
    size = len(mode.u)
    for _ in range(2):
        for a in range(size):
            mode.step[a] = -mode.gradient[a]
            for b in range(a + 1):
                mode.matrix[a, b] = mode.fisher[a, b] + mode.correction[a, b]
        if factorise(mode.matrix, mode.cholesky, 0.0):
            solve(mode.cholesky, mode.step)
            return -dot(mode.step, mode.gradient)
        clear_correction(mode)
    return math.nan


@kernel
def clear_correction(mode: Mode) -> None:
    for a in range(len(mode.u)):
        fill(mode.correction[a], 0.0)


@kernel
def nears_known_mode(mode: Mode) -> bool:
    """Whether the step ends within half a standard deviation of the `known` mode."""
    distance = 0.0
    for a in range(len(mode.u)):
        mode.residue[a] = mode.u[a] + mode.step[a] - mode.known[a]
    for a in range(len(mode.u)):
        distance += mode.residue[a] * dot(mode.residue, mode.fisher[a])
    return distance < 0.25


@kernel
def _line_search(mode: Mode, fall: float, stretch: float) -> bool:
    """Back off from so many steps until l falls. `step` ends as the step taken, and `change` as the old gradient."""
    copy(mode.u, mode.origin)
    copy(mode.gradient, mode.change)
    before = mode.inner_ofv
    step_length = min(stretch, math.sqrt((4 + dot(mode.u, mode.u)) / dot(mode.step, mode.step)))
    for attempt in range(20):
        giving_up = attempt == 19 or step_length * fall < 1e-13 * (1 + abs(before))
        for a in range(len(mode.u)):
            mode.u[a] = mode.origin[a] + (0.0 if giving_up else step_length * mode.step[a])
        _evaluate_inner(mode)
        if giving_up:
            break
        excess = mode.inner_ofv - before + 2 * step_length * fall
        if excess <= 1.8 * step_length * fall and abs(mode.inner_ofv + dot(mode.gradient, mode.gradient)) < math.inf:
            for a in range(len(mode.u)):
                mode.step[a] *= step_length
            return True
        mode.retreats += 1
        if mode.hasty and mode.retreats > _HASTY_RETREATS:
            break
        step_length *= min(0.5, max(0.1, step_length * fall / excess)) if excess > 0 else 0.25
    return False


@kernel
def _update_correction(mode: Mode, near: bool) -> None:
    """Learn from the last step, if it was `near` the mode and met positive curvature. Otherwise start afresh."""
    size, step, change, residue = len(mode.u), mode.step, mode.change, mode.residue
    for a in range(size):
        change[a] = mode.gradient[a] - change[a]
        residue[a] = change[a] - dot(step, mode.fisher[a]) - dot(step, mode.correction[a])
    curvature, missed = dot(step, change), dot(step, residue)
    if not near or not curvature > 0:
        clear_correction(mode)
        return
    for a in range(size):
        for b in range(size):
            both = residue[a] * change[b] + change[a] * residue[b]
            mode.correction[a, b] += (both - missed * change[a] * change[b] / curvature) / curvature


@kernel
def _update_matrix(mode: Mode) -> None:
    """Make a damped BFGS update of the last step's whole matrix, and keep as `correction` what H lacks of the result.

    On a shoulder the true curvature is far below H. The usual update is slow to learn that, and any change in H
    swamps what it has learnt, so the search would creep.
    """
    size, step, change, pushed = len(mode.u), mode.step, mode.change, mode.residue
    for a in range(size):
        change[a], pushed[a] = mode.gradient[a] - change[a], 0.0
        for b in range(size):
            pushed[a] += mode.matrix[max(a, b), min(a, b)] * step[b]
    expected, found = dot(step, pushed), dot(step, change)
    if found < 0.2 * expected:
        blend = 0.8 * expected / (expected - found)
        for a in range(size):
            change[a] = blend * change[a] + (1 - blend) * pushed[a]
        found = 0.2 * expected
    for a in range(size):
        for b in range(a + 1):
            updated = mode.matrix[a, b] + change[a] * change[b] / found - pushed[a] * pushed[b] / expected
            mode.correction[a, b] = mode.correction[b, a] = updated - mode.fisher[a, b]
