"""What spares a refit work: long steps with a loosened solver, and steps that are judged with no gradient."""

import math

from bootwise.compiled.kernels import Routine, kernel
from bootwise.compiled.matrices import dot
from bootwise.compiled.structs import Struct
from bootwise.nlme.engine.optimiser.cliffs import Cliffs, look_for_jump, measure_offset, probe_known, watch_suspect
from bootwise.nlme.engine.optimiser.descent import (
    EXACT_MODES,
    VALUE_ERROR,
    Descent,
    evaluate_here,
    line_search,
    newton_step,
    try_point,
    update_hessian,
)
from bootwise.nlme.engine.optimiser.objective import ROUGH, VALUE, WARM


class Shortcuts(Struct):
    descent: Descent
    cliffs: Cliffs
    rough_fall: float = math.inf
    """The predicted fall above which a ROUGH solution serves, since the step gains far more than its error."""
    rough: bool = False
    """Whether the solver may still be loosened."""
    misses: int = 0
    """Rises with each trial point that is no better, and falls with each that is."""


@Routine
def screen(s: Shortcuts, polling: int) -> None:
    """Try a step for the descent. The subjects that have jumped are solved first, and may show that it is no better.

    In a line search only a jump can show that; in a poll the others' slope can too.
    """
    d, cliffs, o = s.descent, s.cliffs, s.descent.objective
    if cliffs.sought and (cliffs.subject >= 0 or polling):
        jumps, curved, o.mode_tolerance = d.jumps, measure_offset(cliffs), EXACT_MODES
        d.screened = d.ofv + dot(cliffs.offset, d.gradient) + 0.25 * curved + probe_known(cliffs, curved)
        if d.ofv < d.screened < math.inf and (polling or d.jumps > jumps):
            return
    d.screened = _try_value(s) if polling or s.misses >= 2 else math.inf
    if not d.ofv + VALUE_ERROR < d.screened < math.inf:
        d.screened = try_point(d, WARM, d.expected_fall)
    if d.ofv < o.total.ofv < math.inf:
        look_for_jump(cliffs)
    s.misses = max(s.misses - 1, 0) if d.screened < d.ofv else min(s.misses + 1, 4)


@kernel
def _try_value(s: Shortcuts) -> float:
    """The objective without its gradient, which costs several times as much, or a low estimate that is no better."""
    d, o, rise = s.descent, s.descent.objective, watch_suspect(s.cliffs)
    ofv = try_point(d, VALUE, 0.0)
    if math.isnan(ofv):
        ofv = d.ofv + rise + o.weights[o.probed] * (o.subject_ofv[o.probed] - o.ceiling)
    return ofv


@kernel
def approach(s: Shortcuts) -> int:
    """Take the first, long steps with a loosened solver. Gives how many of them ran into a cliff."""
    d, o, jumps = s.descent, s.descent.objective, s.descent.jumps
    while s.rough:
        d.fall = newton_step(d, d.hessian)
        looseness = ROUGH * min(d.fall / s.rough_fall, 1.0) ** 2
        o.looseness = looseness if looseness > 3 else 1.0
        moved = d.fall > d.tolerance and max(d.looseness, o.looseness) > 1 and line_search(d, d.fall, s.rough_fall)
        if moved:
            update_hessian(d)
        s.rough = moved and d.looseness > 1 and d.jumps == jumps and d.budget > 0
    o.looseness = 1.0
    if d.looseness > 1:
        evaluate_here(d, WARM)
    return int(d.jumps > jumps)
