"""The numerical solver: adaptive steps, which turn to the stiff method and back by themselves.

A span is cut into *segments* at the times when a switch turns. Those times carry derivatives, and so do the steps.
"""

import math

import numpy as np

from bootwise.compiled.jets import Jet, value
from bootwise.compiled.kernels import Routine, call, inlined, kernel
from bootwise.compiled.matrices import copy, fill
from bootwise.compiled.structs import Floats, Jets, Struct, jets, named_jets, named_zeros
from bootwise.nlme.engine.solvers.accuracy import (
    Errors,
    begin_segment,
    error_size,
    guess_size,
    kept_accuracy,
    record_error,
    record_sizes,
)
from bootwise.nlme.engine.solvers.rosenbrock import fastest_rate, stiff_error, stiff_step, take_jacobian
from bootwise.nlme.engine.solvers.scanning import Scanner, find_input, find_switch, margin
from bootwise.nlme.engine.solvers.stepping import (
    STAGES,
    STIFF_STAGES,
    Stepper,
    explicit_error,
    explicit_step,
    is_unstable,
    take_slopes,
)
from bootwise.nlme.engine.solvers.system import OUT_OF_STEPS, RUNAWAY, TOO_STEEP, UNDEFINED, System, give_up
from bootwise.nlme.engine.solvers.tape import abandon, decide

_PASSES = 12
"""Through one segment, while the amounts that start from rest find their scale."""
_NOISE = 1e-6
"""The share of an amount's peak that is negligible after many steps, when its tail may be only rounding error."""
_ENTER_STIFF, _LEAVE_STIFF = 1.2, 0.3
"""The step times the fastest rate, at which the method changes. Between the two, stiff steps are the more exact."""
_SHORTEST = 8.0
"""A step's least length, in margins of the clock."""


class Integrator(Struct):
    """The state of the numerical solver, which lasts from one span of a subject to the next."""

    system: System
    stepper: Stepper
    errors: Errors
    scanner: Scanner
    find_switch: int
    find_input: int
    """The addresses of those routines, or 0 where the equations have nothing for them to find."""
    max_steps: int
    """The most steps in one segment. A subject's run may take no more than this, and 200 for each of its segments."""
    least_steps: int
    """The fewest steps in one segment."""
    first_step: float = math.inf
    """The longest that a span's first step may be."""
    length: float = 0.0
    """The next step to try."""
    stiff: bool = False
    stiff_signs: int = 0
    """How many of the latest explicit steps were held back by stability."""
    steps_left: int = 0
    """Steps that are left for this subject."""
    opening: float = 0.0
    """The earliest time at which the equations may be read in this segment."""
    origin: Jets
    """The amounts where the segment begins."""
    exceeded: Floats
    """`scanner.thresholds` where the step begins."""


def new_integrator(scanner: Scanner, timed: bool, max_steps: int, least_steps: int) -> Integrator:
    n = len(scanner.system.amounts)
    stepper = Stepper(
        system=scanner.system,
        timed=timed,
        **named_jets(("x", "error", "increment", "drift"), n),
        slopes=jets(STAGES, n),
        peak=np.zeros(n),
        factors=jets(n, n),
        filled=np.zeros((n, n), np.int64),
        counts=np.zeros(n, np.int64),
        before=np.zeros(n, np.int64),
        changes=jets(STIFF_STAGES, n),
    )
    return Integrator(
        system=scanner.system,
        stepper=stepper,
        errors=Errors(
            stepper=stepper,
            established=np.zeros(n, np.int64),
            **named_zeros(("ceiling", "spent", "forced", "outset"), n),
        ),
        scanner=scanner,
        find_switch=find_switch.address if len(scanner.states) else 0,
        find_input=find_input.address if len(scanner.least) else 0,
        max_steps=max_steps,
        least_steps=least_steps,
        origin=jets(n),
        exceeded=np.zeros(len(scanner.thresholds)),
    )


@Routine
def integrate(it: Integrator) -> None:
    """Advance the amounts by the system's `span`. A switch on its very end belongs to it, so as to count once."""
    s, system, scan = it.stepper, it.system, it.scanner
    start, left = system.clock[0], system.span[0]
    if system.changed:
        it.length, it.stiff, it.stiff_signs, it.steps_left, system.changed = math.inf, False, 0, it.max_steps, False
        fill(s.peak, 0.0)
        fill(it.errors.ceiling, 0.0)
        fill(it.errors.forced, 0.0)
    end, it.length = value(start + left), min(it.length, it.first_step)
    it.opening = value(start) + margin(value(start))
    for _ in range(it.max_steps):
        scan.found = False
        if it.find_switch and value(left) > 0:
            scan.start, scan.end = it.opening if value(start) else margin(end), end + margin(end)
            call(it.find_switch, scan)
        switched, turn, reopening = scan.found, scan.turn[0], scan.end
        s.latest = max(scan.start if switched else end - margin(end), it.opening)
        span = turn - start if switched else left
        _segment(it, start, span)
        if not switched or system.failure:
            return
        start, left, it.opening = turn, left - span, reopening
    give_up(system, OUT_OF_STEPS)


@inlined
def _segment(it: Integrator, start: Jet, span: Jet) -> None:
    """Advance through one segment. One that is too short to hold a step still has derivatives."""
    s, system, tape = it.stepper, it.system, it.system.tape
    length = value(span) if value(span) > 2 * margin(value(start)) else 0.0
    if abs(decide(tape, length) - length) > 0.1 * length:
        abandon(tape)
    copy(system.amounts, it.origin)
    fill(it.scanner.greatest, 0.0)
    position, first_length, steps_left = tape.position, it.length, min(it.steps_left, it.max_steps) + 200
    if length and not tape.replaying and begin_segment(it.errors):
        first_length = math.inf if it.find_input else it.first_step
    for _ in range(_PASSES):
        s.earliest = it.opening
        take_slopes(s, start, STAGES - 1)
        _begin_next_step(it)
        if not length:
            for i in range(len(s.x)):
                system.amounts[i] += span * s.slopes[0, i]
            return
        it.length, it.steps_left, done = first_length, steps_left, 0.0
        while done < 1 and not system.failure:
            s.negligible = max(system.negligible, _NOISE * (steps_left - it.steps_left >= 500 * it.least_steps))
            done = _step(it, start + span * done, span, done)
        if tape.replaying or kept_accuracy(it.errors):
            return
        tape.position, system.failure = position, 0
        copy(it.origin, system.amounts)
    give_up(system, TOO_STEEP)


@inlined
def _step(it: Integrator, time: Jet, span: Jet, done: float) -> float:
    """Take one step, and give the share of the span that is done. On the tape, that is negative for a stiff step."""
    s, system = it.stepper, it.system
    replaying = system.tape.replaying
    taped = decide(system.tape, 1.0) if replaying else 0.0
    has_jacobian = False
    while True:
        stiff = taped < 0 if replaying else it.stiff
        reach = abs(taped) if replaying else _next_step_end(it, value(time), value(span), done)
        h = span * (reach - done)
        if s.timed and done == 0:
            # An input may be undefined or infinite at the very instant when it starts, as a Weibull hazard is.
            s.earliest = max(it.opening, value(time) + 1e-3 * system.tolerance * value(h))
            copy(s.x, system.amounts)
            take_slopes(s, time, 0)
            has_jacobian = False
        if stiff:
            if not has_jacobian:
                take_jacobian(s, time)
            has_jacobian = True
            stiff_step(s, time, h)
        else:
            explicit_step(s, time, h)
        if replaying or _accept_step(it, time, h, value(span), done):
            break
        if system.failure:
            return 1.0
    if not replaying:
        decide(system.tape, -reach if stiff else reach)
    _begin_next_step(it)
    return reach


@inlined
def _next_step_end(it: Integrator, time: float, span: float, done: float) -> float:
    """The share of the span at which the next step is to end."""
    s, scan, shortest = it.stepper, it.scanner, _SHORTEST * margin(time)
    left = (1 - done) * span / max(min(it.length, span / it.least_steps), shortest)
    reach = 1.0 if left < 1.05 else done + (1 - done) / (math.ceil(left) if left < 1e6 else left)
    if it.find_input:
        scan.start, scan.end = max(time, it.opening), min(time + (reach - done) * span, s.latest)
        scan.stiff, scan.found = it.stiff, True
        while scan.found and scan.end - scan.start > 2 * shortest:
            call(it.find_input, scan)
            reach = done + max(scan.end - time, shortest) / span if scan.found else reach
    return min(reach, 1.0)


@inlined
def _accept_step(it: Integrator, time: Jet, h: Jet, span: float, done: float) -> bool:
    """Whether the step is accepted. It sets the length and the method of the next."""
    s, length = it.stepper, value(h)
    if it.stiff:
        stiff_error(s, h)
    else:
        explicit_error(s, h)
    if it.errors.guessing and (it.stiff or not is_unstable(s, length)):
        guess_size(it.errors)
    error = error_size(it.errors) / s.system.tolerance
    factor = 6.0 if error < (0.85 / 6) ** 5 else max(0.85 * error**-0.2, 0.1)
    it.length = max(length * factor, it.length if factor > 1 and it.length < math.inf else 0.0)
    it.steps_left -= 1
    shortest = length < 1.1 * _SHORTEST * margin(value(time))
    forced = shortest and error < math.inf and done * span < 1e4 * margin(value(time))
    if it.steps_left < 0 or shortest and error > 1 and not forced:
        give_up(s.system, _trouble(it, error, shortest))
        return False
    if error > 1 and not forced:
        it.stiff = it.stiff and it.length * fastest_rate(s) > _LEAVE_STIFF
        return False
    if len(it.exceeded) and length > 1e-6 * span and _skips_threshold(it):
        it.length = length / 2
        return False
    record_error(it.errors, error > 1)
    for k in range(len(it.scanner.greatest)):
        seen = max(abs(it.scanner.least[k]), abs(it.scanner.most[k]))
        it.scanner.greatest[k] = max(it.scanner.greatest[k], seen if seen < math.inf and done else 0.0)
    if it.stiff:
        it.stiff = it.length * fastest_rate(s) > _LEAVE_STIFF
    else:
        it.stiff_signs = it.stiff_signs + 1 if s.stiffness > _ENTER_STIFF else max(it.stiff_signs - 1, 0)
        it.stiff = it.stiff_signs >= 6
    return True


@kernel
def _trouble(it: Integrator, error: float, shortest: bool) -> int:
    """Why the solver can go no further. The equations are at fault only in the first two cases."""
    s = it.stepper
    for i in range(len(s.x)):
        if abs(value(s.x[i])) > 1e100 or shortest and abs(value(s.x[i])) > 1e6 * abs(value(it.origin[i])) > 0:
            return RUNAWAY
    return UNDEFINED if error == math.inf else TOO_STEEP if shortest else OUT_OF_STEPS


@kernel
def _skips_threshold(it: Integrator) -> bool:
    """Whether the step took a tested amount past two levels, and so over whatever happens between them."""
    system, counts = it.system, it.scanner.thresholds
    call(it.scanner.count_thresholds, system.slots, system.columns[system.record])
    skips = False
    for k in range(len(counts)):
        skips |= abs(value(counts[k]) - it.exceeded[k]) > 1
    return skips


@inlined
def _begin_next_step(it: Integrator) -> None:
    s = it.stepper
    copy(s.system.amounts, s.x)
    copy(s.slopes[STAGES - 1], s.slopes[0])
    if not s.system.tape.replaying:
        record_sizes(it.errors)
        if len(it.exceeded):
            _skips_threshold(it)
            for k in range(len(it.exceeded)):
                it.exceeded[k] = value(it.scanner.thresholds[k])
