"""The numerical solver: adaptive steps, which turn to the stiff method and back by themselves."""

import math

import numpy as np

from bootwise.compiled.jets import Jet, largest, value
from bootwise.compiled.kernels import Routine, kernel
from bootwise.compiled.matrices import copy
from bootwise.compiled.structs import Struct, jets
from bootwise.pk.engine.stepping import (
    STAGES,
    STIFF_ORDER,
    Stepper,
    error_size,
    explicit_error,
    explicit_step,
    stiff_step,
    take_jacobian,
    take_slopes,
)
from bootwise.pk.engine.system import System
from bootwise.pk.engine.tape import abandon, decide
from bootwise.resampling.ledger import Reason

TOLERANCE = 1e-6
"""Relative, on each step's estimate of its error. The step itself is of one order higher."""
MAX_STEPS = 5000
"""In one span. Each subject's run may also take no more than `MAX_STEPS` + 200 steps for each span in it."""


class Integrator(Struct):
    stepper: Stepper
    length: float = 0.0
    """The next step to try."""
    stiff: bool = False
    strain: int = 0
    """How many of the latest explicit steps were held back by stability."""
    credit: int = 0
    """Steps that are left for this subject."""


def new_integrator(system: System) -> Integrator:
    n = len(system.amounts)
    stepper = Stepper(
        system=system,
        x=jets(n),
        slopes=jets(STAGES, n),
        error=jets(n),
        peak=np.zeros(n),
        jacobian=np.zeros((n, n)),
        matrix=np.zeros((n, n)),
        pivots=np.zeros(n, np.int64),
        increment=jets(n),
        table=jets(STIFF_ORDER, n),
    )
    return Integrator(stepper=stepper)


@Routine
def integrate(it: Integrator) -> None:
    s, system = it.stepper, it.stepper.system
    start, span = system.clock[0], system.span[0]
    if system.changed:
        it.length, it.stiff, it.strain, it.credit, system.changed = math.inf, False, 0, MAX_STEPS, False
        for i in range(len(s.x)):
            s.peak[i] = 0.0
    take_slopes(s, start, STAGES - 1)
    _arrive(s)
    if abs(decide(system.tape, value(span)) - value(span)) > 0.1 * abs(value(span)):
        abandon(system.tape)
    if not value(span) > 0:
        for i in range(len(s.x)):
            system.amounts[i] += span * s.slopes[0, i]
        return
    it.credit, done = min(it.credit, MAX_STEPS) + 200, 0.0
    while done < 1 and not system.failure:
        done = _step(it, start + span * done, span, done)


@kernel
def _step(it: Integrator, time: Jet, span: Jet, done: float) -> float:
    """Gives the share of the span that is done. On the tape, that share is negative for a stiff step."""
    s, system = it.stepper, it.stepper.system
    replaying = system.tape.replaying
    taped = decide(system.tape, 1.0) if replaying else 0.0
    stiff = taped < 0 if replaying else it.stiff
    if stiff:
        take_jacobian(s, time)
    while True:
        left = (1 - done) * value(span) / it.length
        reach = abs(taped) if replaying else 1.0 if left < 1.05 else done + (1 - done) / math.ceil(left)
        h = span * (reach - done)
        if stiff:
            stiff_step(s, time, h)
        else:
            explicit_step(s, time, h)
        if replaying or _judge(it, h):
            break
        if system.failure:
            return 1.0
    if not replaying:
        decide(system.tape, -reach if stiff else reach)
    _arrive(s)
    return reach


@kernel
def _judge(it: Integrator, h: Jet) -> bool:
    """Whether the step is accepted. It sets the length and the method of the next."""
    s, length = it.stepper, value(h)
    if not it.stiff:
        explicit_error(s, h)
    error = error_size(s) / TOLERANCE
    factor = min(max(0.85 * error ** (-1 / (STIFF_ORDER if it.stiff else 5)), 0.1), 6.0)
    it.length, it.credit = (
        max(length * factor, it.length if factor > 1 and it.length < math.inf else 0.0),
        it.credit - 1,
    )
    if it.credit < 0 or not length > 0:
        s.system.failure = Reason.not_integrated.value
        return False
    if error > 1:
        return False
    if it.stiff:
        it.stiff = not it.length * _fastest_rate(s) < 3
    else:
        it.strain = it.strain + 1 if s.stiffness > 1.2 else max(it.strain - 1, 0)
        it.stiff = it.strain >= 6
    return True


@kernel
def _fastest_rate(s: Stepper) -> float:
    fastest = 0.0
    for i in range(len(s.x)):
        fastest = max(fastest, abs(s.jacobian[i, i]))
    return fastest


@kernel
def _arrive(s: Stepper) -> None:
    copy(s.system.amounts, s.x)
    copy(s.slopes[STAGES - 1], s.slopes[0])
    for i in range(0 if s.system.tape.replaying else len(s.x)):
        s.peak[i] = max(s.peak[i], largest(s.x[i], s.system.scales[0]))
