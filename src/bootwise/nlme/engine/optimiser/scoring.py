"""Begin a costly descent by scoring: each step goes to the minimum of the `linearised` model, within a trust region.

The true objective judges every step, and secants teach the model the curvature that it lacks (Dennis, Gay and Welsch
1981). The plain descent then goes on from where this ends, so nothing is accepted on the model's word.
"""

import math

from bootwise.compiled.kernels import Routine, kernel
from bootwise.compiled.matrices import copy, dot
from bootwise.compiled.structs import Floats, Floats2, Struct
from bootwise.nlme.engine.optimiser.descent import (
    Descent,
    accept,
    descend,
    evaluate_here,
    try_point,
    try_step,
    update_hessian,
)
from bootwise.nlme.engine.optimiser.linearised import LinearisedModel
from bootwise.nlme.engine.optimiser.objective import COLD, ROUGH, WARM
from bootwise.nlme.engine.optimiser.polls import leave_boundaries
from bootwise.nlme.engine.optimiser.shortcuts import Shortcuts

_FIRST_RADIUS, _WIDEST = 0.7, 1.5
"""How far any coordinate may move in a step."""
_MISSES = 3.0
"""Scoring ends when so many steps have gained under a tenth of what was predicted. A good one undoes half a miss."""
_FAITHFUL = 0.3
"""If the last step's gain was out by a greater share, the model is not believed when it says that little is left."""
_WILD = 100.0
"""A rise of so many times the predicted fall is from too far away to teach anything."""


class Scoring(Struct):
    descent: Descent
    shortcuts: Shortcuts
    model: LinearisedModel
    inner: Descent
    """That on the model. It shares the objective's `x` and `total`."""
    first_correction: Floats2
    step: Floats
    missed: Floats
    """The change in the true gradient over the step, less that in the model's."""


@Routine
def score(s: Scoring) -> None:
    """Go down from the descent's x, and leave it the model's Hessian."""
    d, o, jumps = s.descent, s.descent.objective, s.descent.jumps
    for k in range(len(d.x)):
        copy(s.first_correction[k], s.model.correction[k])
        copy(d.initial_hessian[k], s.inner.hessian[k])
    _expand(s)
    radius, misses, gain = _FIRST_RADIUS, 0.0, 1.0
    while d.budget > 0 and misses < _MISSES and d.jumps == jumps:
        fall, size = _plan_step(s, radius)
        if not fall > d.tolerance * (1.0 if abs(gain - 1) < _FAITHFUL else 0.1):
            break
        looseness = ROUGH * min(fall / s.shortcuts.rough_fall, 1.0) ** 2 if s.shortcuts.rough else 1.0
        o.looseness, s.shortcuts.rough = looseness if looseness > 3 else 1.0, looseness > 3
        gain = _take_step(s, fall) / fall
        if not gain > 0.1:
            misses, radius = misses + 1, size / 2.5
        else:
            held_back = gain > 0.6 and size > 0.99 * radius
            misses, radius = max(misses - 0.5, 0.0), min(2 * radius, _WIDEST) if held_back else radius
    o.looseness = 1.0
    if d.looseness > 1:
        evaluate_here(d, WARM)
    for k in range(len(d.x) if misses < _MISSES else 0):
        copy(s.inner.hessian[k], d.hessian[k])


@kernel
def _expand(s: Scoring) -> None:
    """Take the model round the descent's x, with the true value and gradient there."""
    d, model = s.descent, s.model
    copy(d.x, d.objective.x)
    model.own_ofv, model.true_ofv = try_point(s.inner, COLD, 0.0), d.ofv
    copy(d.objective.total.gradient, model.own_gradient)
    copy(d.gradient, model.true_gradient)


@kernel
def _plan_step(s: Scoring, radius: float) -> tuple[float, float]:
    """Minimise the model, and give the fall and the longest move. Newton's step by the inner Hessian is then this."""
    d, inner, size = s.descent, s.inner, 0.0
    for k in range(len(d.x)):
        inner.lower[k], inner.upper[k] = max(d.lower[k], d.x[k] - radius), min(d.upper[k], d.x[k] + radius)
    copy(d.x, inner.x)
    copy(d.gradient, inner.gradient)
    inner.ofv, inner.tolerance, inner.budget = d.ofv, 0.02 * d.tolerance, 50 + 5 * len(d.x)
    for _ in range(3):
        descend(inner, 0)
        if not leave_boundaries(inner):
            break
    for k in range(len(d.x)):
        s.step[k] = inner.x[k] - d.x[k]
        size = max(size, abs(s.step[k]))
    copy(d.x, inner.origin)
    copy(d.gradient, inner.change)
    update_hessian(inner)
    return d.ofv - inner.ofv, size


@kernel
def _take_step(s: Scoring, fall: float) -> float:
    """Try the step, learn from it if the gradient was taken, and give what it gained."""
    d, inner, total = s.descent, s.inner, s.descent.objective.total
    before, budget = d.ofv, d.budget
    copy(inner.x, d.objective.x)
    ofv = try_step(d, fall, False)
    if d.budget == budget or not ofv < before + _WILD * fall:
        return -math.inf
    for k in range(len(d.x)):
        s.missed[k] = total.gradient[k] - inner.gradient[k]
    if ofv < before:
        # The next step is by the new point's model, so that is the one to be corrected, on the way back.
        copy(d.x, inner.origin)
        copy(d.gradient, s.missed)
        accept(d)
        _expand(s)
        copy(inner.origin, d.objective.x)
        if not try_point(inner, WARM, 0.0) < math.inf:
            return before - ofv
        for k in range(len(d.x)):
            s.missed[k] = total.gradient[k] - s.missed[k]
    _correct(s)
    return before - ofv


@kernel
def _correct(s: Scoring) -> None:
    """Make the BFGS update of the inner Hessian for what the model missed, and keep that change as a correction."""
    inner, correction = s.inner, s.model.correction
    for k in range(len(s.step)):
        inner.origin[k], inner.x[k] = 0.0, s.step[k]
        inner.change[k], inner.gradient[k] = 0.0, dot(s.step, inner.hessian[k]) + s.missed[k]
        copy(inner.hessian[k], inner.matrix[k])
    update_hessian(inner)
    for i in range(len(s.step)):
        for j in range(len(s.step)):
            correction[i, j] += inner.hessian[i, j] - inner.matrix[i, j]
