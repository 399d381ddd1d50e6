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
    try_point,
)
from bootwise.nlme.engine.optimiser.objective import VALUE, WARM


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
