"""Notice that one subject's part of the objective jumps, and look for that cliff by solving the subject alone.

A part jumps where its mode vanishes, or where its lag passes an observation and so changes log|H|. The other subjects'
parts are smooth there, so their scores say well enough what they would add.
"""

import math

from bootwise.compiled.kernels import call, kernel
from bootwise.compiled.matrices import copy, dot
from bootwise.compiled.structs import Floats, Struct
from bootwise.nlme.engine.optimiser.descent import LEAST_JUMP, Descent
from bootwise.nlme.engine.optimiser.objective import PROBE, Objective, is_at_corner

_NEAR = 0.25
"""A squared distance, in standard errors."""


class Cliffs(Struct):
    """What is known of the cliffs near the best point so far. Only refits look for them."""

    objective: Objective
    descent: Descent
    sought: bool = False
    jumps: Floats
    """How far each subject's weighted part was last seen to jump, or 0."""
    subject: int = -1
    beyond: Floats
    """These two are the subject that last jumped, or -1, and the point at which it did."""
    suspect: int = -1
    """The subject that did most to spoil the last point that was no better, or -1."""
    probes: int = 0
    """How often a subject has been solved alone."""
    offset: Floats
    """From x to the point that is being tried."""


@kernel
def squared_length(cliffs: Cliffs, step: Floats) -> float:
    """In standard errors. It is also what curvature is expected to add to the objective over the step."""
    total = 0.0
    for k in range(len(step)):
        total += 0.5 * step[k] * dot(step, cliffs.descent.initial_hessian[k])
    return total


@kernel
def measure_offset(cliffs: Cliffs) -> float:
    """Set `offset` for `objective.x`, and give its squared length."""
    for k in range(len(cliffs.descent.x)):
        cliffs.offset[k] = cliffs.objective.x[k] - cliffs.descent.x[k]
    return squared_length(cliffs, cliffs.offset)


@kernel
def probe(cliffs: Cliffs, subject: int) -> float:
    """Solve one subject at `objective.x`, and give how far its weighted part lies above its tangent at x."""
    o = cliffs.objective
    o.probed, o.writing = subject, 2 if o.reading == 1 else 1
    call(cliffs.descent.evaluate, o, PROBE)
    cliffs.probes += 1
    return _excess(cliffs, subject)


@kernel
def probe_known(cliffs: Cliffs, curved: float) -> float:
    """The excess over their tangents of the subjects that have jumped or are at a corner, up to the first that jumps.

    A mode that turns into a corner near by is on the cliff's edge, and counts as over it.
    """
    o, total = cliffs.objective, 0.0
    for subject in range(len(cliffs.jumps)):
        if cliffs.jumps[subject] or o.weights[subject] and is_at_corner(o, subject):
            excess = probe(cliffs, subject)
            if excess == math.inf and curved < _NEAR:
                excess = max(cliffs.jumps[subject], 2 * LEAST_JUMP + 4 * curved)
            total += excess
            if _note(cliffs, subject, excess, curved):
                break
    return total


@kernel
def look_for_jump(cliffs: Cliffs) -> None:
    """After an evaluation of every subject, see whether one alone has left its tangent."""
    curved, worst, most, total = measure_offset(cliffs), -1, 0.0, 0.0
    for subject in range(len(cliffs.jumps)):
        excess = _excess(cliffs, subject) if cliffs.objective.weights[subject] else 0.0
        total += excess
        if excess > most:
            worst, most = subject, excess
    if worst >= 0 and most > 0.5 * total:
        cliffs.suspect = worst
        if cliffs.sought:
            _note(cliffs, worst, most, curved)


@kernel
def watch_suspect(cliffs: Cliffs) -> float:
    """Let a VALUE end at the `suspect`, if it rises by far more than the others' tangents can make up for.

    Gives the rise in the objective that is then exceeded.
    """
    o, subject, rise = cliffs.objective, cliffs.suspect, LEAST_JUMP + measure_offset(cliffs)
    o.probed, o.ceiling = max(subject, 0), math.inf
    if subject >= 0 and not cliffs.sought:
        tangent = cliffs.descent.subject_ofv[subject] + dot(cliffs.offset, cliffs.descent.scores[subject])
        o.ceiling = tangent + (rise - dot(cliffs.offset, cliffs.descent.gradient)) / o.weights[subject]
    return rise


@kernel
def _excess(cliffs: Cliffs, subject: int) -> float:
    o = cliffs.objective
    tangent = cliffs.descent.subject_ofv[subject] + dot(cliffs.offset, cliffs.descent.scores[subject])
    return o.weights[subject] * (o.subject_ofv[subject] - tangent)


@kernel
def _note(cliffs: Cliffs, subject: int, excess: float, curved: float) -> bool:
    """Remember a jump, if the excess is far more than curvature explains."""
    if not LEAST_JUMP + 4 * curved < excess < math.inf:
        return False
    cliffs.jumps[subject], cliffs.subject = excess, subject
    cliffs.descent.jumps += 1
    copy(cliffs.objective.x, cliffs.beyond)
    return True
