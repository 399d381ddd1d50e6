"""Follow the true curves of some expressions between a subject's records, and take their exposures.

The clock is the jets' one variable here, so each look at a curve gives its slope too. Steps never cross a dose, and are
shortened until a quintic describes each of them.
"""

import math

from bootwise.compiled.jets import constant, partial, revalued, seeded, value
from bootwise.compiled.kernels import Routine, call, inlined, kernel
from bootwise.compiled.matrices import copy, dot, fill
from bootwise.compiled.structs import Floats, Floats2, Floats3, Ints, Ints2, Jets, Struct
from bootwise.compiled.vectors import DIRECTIONS
from bootwise.nlme.engine.solvers.flow import Flow, advance_to, gather_all, gather_watched
from bootwise.nlme.engine.solvers.system import OUT_OF_STEPS, System, give_up
from bootwise.nlme.engine.solvers.tape import rewind
from bootwise.nlme.engine.subject.course import Course
from bootwise.nlme.engine.subject.dosing import next_due, run_until
from bootwise.nlme.engine.subject.quintic import fit_line, fit_quintic, height, length_above, mean_of, turn_within
from bootwise.nlme.model.definition import FIRST_TRACED

AUC, PEAK, TROUGH, TIME_ABOVE, SWITCH = range(5)
"""A switch measures nothing. Steps close in on each time at which its curve passes zero."""
_TOLERANCE = 1e-3
"""On a cubic's relative error over a step. That of the quintic, which is used, is then about a millionth."""
_NEGLIGIBLE = 1e-4
"""Below this share of its greatest size, a curve's error is absolute."""
_SHORTEST = 1e-8
"""A step's least length, as a share of the time between two events, or of that in which a dose has long gone."""
_FEWEST_LINES = 500
"""Between two events, where no quintic will do."""
_MOST_STEPS = 100_000


class Windows(Struct):
    """What is measured of which curve, and between which two of the tracer's stops."""

    kind: Ints
    curve: Ints
    first: Ints
    last: Ints
    level: Floats


class Tracer(Struct):
    """The state of one subject's tracing."""

    course: Course
    flow: Flow
    system: System
    predict: int
    windows: Windows
    stops: Floats
    """The rising times at which every curve is read. The first is 0."""
    next_stop: int = 0
    readings: Floats2
    """By stop and curve. Doses at time 0 come before its reading, and any other dose after the reading at its time."""
    exposures: Floats
    """By window."""
    values: Floats2
    slopes: Floats2
    """These two are by curve: at the step's start, middle and end."""
    coefficients: Floats2
    greatest: Floats
    saved: Jets
    halted: bool = False
    """Set from another thread, to end the work at once."""


class Cohorts(Struct):
    """The inputs and results of `trace_all`. The first axis of all but `draws` runs over sets of parameters."""

    thetas: Floats2
    factors: Floats3
    """The Cholesky factor of Ω."""
    draws: Floats2
    """Each subject's standardised random effects."""
    subpopulations: Ints2
    results: Floats3
    """By subject: its readings, and then its exposures. They are NaN where it could not be solved."""
    failures: Ints
    """A `Reason`, if any subject could not be solved."""


@Routine
def trace_all(tracer: Tracer, cohorts: Cohorts) -> None:
    """Take every subject through its records, at each set of parameters."""
    system, kinds, curves = tracer.system, tracer.windows.kind, len(tracer.values)
    for row in range(len(cohorts.thetas)):
        factor = cohorts.factors[row]
        for k in range(len(cohorts.thetas[row])):
            system.variables[len(factor) + k] = constant(cohorts.thetas[row, k])
        for subject in range(len(cohorts.draws)):
            if tracer.halted:
                return
            for a in range(len(factor)):
                system.variables[a] = constant(dot(factor[a], cohorts.draws[subject]))
            for m in range(len(kinds)):
                tracer.exposures[m] = -math.inf if kinds[m] == PEAK else math.inf if kinds[m] == TROUGH else 0.0
            tracer.next_stop, tracer.course.subpopulations[subject] = 0, cohorts.subpopulations[row, subject]
            fill(tracer.greatest, 0.0)
            rewind(system.tape, False)
            call(tracer.predict, tracer.course, subject)
            results = cohorts.results[row, subject]
            for stop in range(len(tracer.stops)):
                for curve in range(curves):
                    results[stop * curves + curve] = tracer.readings[stop, curve]
            for m in range(len(kinds)):
                results[len(tracer.stops) * curves + m] = tracer.exposures[m]
            if system.failure:
                fill(results, math.nan)
                cohorts.failures[row] = system.failure


@Routine
def follow(tracer: Tracer, record: int) -> None:
    """Advance to a record's time, from event to event. What is due at that very time is left to happen."""
    system, queue, end = tracer.system, tracer.course.queue, tracer.course.time[record]
    while _before(value(system.clock[0]), end) and tracer.next_stop < len(tracer.stops) and not system.failure:
        if tracer.halted:
            give_up(system, OUT_OF_STEPS)
            return
        if tracer.next_stop == 0 and value(system.clock[0]) >= 0:
            _read(tracer)
            continue
        stop = tracer.stops[tracer.next_stop]
        goal = min(end, stop, next_due(queue))
        if _any_open(tracer) and _before(value(system.clock[0]), goal):
            _trace(tracer, goal)
        else:
            advance_to(tracer.flow, constant(goal))
        if tracer.next_stop and not _before(goal, stop):
            _read(tracer)
        if _before(goal, end):
            run_until(queue, goal)


@inlined
def _before(time: float, other: float) -> bool:
    """Whether a time is earlier than another by more than rounding."""
    return time + 2e-13 * abs(time) < other


@inlined
def _is_open(tracer: Tracer, window: int) -> bool:
    return tracer.windows.first[window] < tracer.next_stop <= tracer.windows.last[window]


@inlined
def _any_open(tracer: Tracer) -> bool:
    found = False
    for window in range(len(tracer.exposures)):
        found |= _is_open(tracer, window)
    return found


@kernel
def _read(tracer: Tracer) -> None:
    system = tracer.system
    gather_watched(tracer.flow)
    call(system.observe, system.slots, system.columns[system.record])
    for curve in range(len(tracer.values)):
        tracer.readings[tracer.next_stop, curve] = value(system.outputs[FIRST_TRACED + curve])
    tracer.next_stop += 1


@kernel
def _trace(tracer: Tracer, goal: float) -> None:
    """Advance to a time with no event before it, and add each step to the open windows."""
    system, flow = tracer.system, tracer.flow
    state = flow.modal if flow.eigen.found else system.amounts
    now = value(system.clock[0])
    span, step = goal - now, _begin(tracer)
    least = _SHORTEST * min(span, max(1e4 * step, 1e-6 * span))
    shortest = max(least, 1e-12 * abs(now))
    step = max(step, shortest)
    for _ in range(_MOST_STEPS):
        end = goal if 1.1 * step >= goal - now else now + step
        length = end - now
        copy(state, tracer.saved)
        for point in range(1, 3):
            advance_to(flow, seeded(end - (2 - point) * length / 2, 0))
            gather_watched(flow)
            _look(tracer, point)
        error = _error(tracer, length / 2)
        if error <= 1 or step <= shortest:
            _add_step(tracer, length / 2, error <= 1)
            # Where a curve is only rounding error, or undefined, no step would do. So the least one grows.
            shortest = least if error <= 1 else min(2 * shortest, span / _FEWEST_LINES)
            now, shortest = end, max(shortest, 1e-12 * abs(end))
        else:
            copy(tracer.saved, state)
            system.clock[0] = seeded(now, 0)
        if now == goal or system.failure or tracer.halted:
            break
        step = max(length * (min(max(0.85 / math.sqrt(math.sqrt(error)), 0.1), 3.0) if error >= 0 else 0.1), shortest)
    if now < goal and not system.failure:
        give_up(system, OUT_OF_STEPS)
    for i in range(len(state)):
        state[i] = constant(value(state[i]))
    system.clock[0] = constant(goal)


@inlined
def _begin(tracer: Tracer) -> float:
    """Look at the curves as they leave an event. Gives a first step too short to pass over what a dose does."""
    system, flow, step = tracer.system, tracer.flow, math.inf
    gather_all(flow)
    copy(system.amounts, tracer.saved)
    advance_to(flow, seeded(value(system.clock[0]), 0))
    gather_all(flow)
    for i in range(len(system.amounts)):
        amount, slope = value(tracer.saved[i]), partial(system.amounts, i * DIRECTIONS)
        system.amounts[i] = revalued(system.amounts[i], amount, 0)
        if amount * slope < 0:
            step = min(step, -0.6 * amount / slope)
    _look(tracer, 0)
    return step


@inlined
def _look(tracer: Tracer, point: int) -> None:
    system = tracer.system
    call(system.observe, system.slots, system.columns[system.record])
    for curve in range(len(tracer.values)):
        found = tracer.values[curve, point] = value(system.outputs[FIRST_TRACED + curve])
        tracer.slopes[curve, point] = partial(system.outputs, (FIRST_TRACED + curve) * DIRECTIONS)
        if tracer.greatest[curve] < abs(found) < math.inf:
            tracer.greatest[curve] = abs(found)


@inlined
def _error(tracer: Tracer, half: float) -> float:
    """Fit the open windows' curves over the step, and give the worst error as a share of what is allowed."""
    windows, worst = tracer.windows, 0.0
    for window in range(len(tracer.exposures)):
        if _is_open(tracer, window) and not math.isnan(tracer.exposures[window]):
            curve = windows.curve[window]
            values, c = tracer.values[curve], tracer.coefficients[curve]
            fit_quintic(values, tracer.slopes[curve], half, c)
            floor = min(_NEGLIGIBLE * tracer.greatest[curve], abs(windows.level[window]) or math.inf)
            size = max(abs(values[0]), abs(values[1]), abs(values[2]), floor, 1e-300)
            error = (abs(c[4]) + abs(c[5])) / (_TOLERANCE * size)
            if windows.kind[window] == SWITCH:
                # One that is undefined lies in a branch that is not taken.
                error = 0.0 if not error < math.inf else max(error, 16.0) if 1e-7 < _above(c, 0.0) < 2 - 1e-7 else error
            worst = max(worst, error) if error < math.inf else math.inf
    return worst


@inlined
def _add_step(tracer: Tracer, half: float, smooth: bool) -> None:
    windows, exposures = tracer.windows, tracer.exposures
    for window in range(len(exposures)):
        if _is_open(tracer, window) and windows.kind[window] != SWITCH:
            values, c = tracer.values[windows.curve[window]], tracer.coefficients[windows.curve[window]]
            if not smooth:
                fit_line(values, c)
            kind, level = windows.kind[window], windows.level[window]
            exposures[window] = _measured(kind, exposures[window], values, c, half, level)
    for curve in range(len(tracer.values)):
        tracer.values[curve, 0], tracer.slopes[curve, 0] = tracer.values[curve, 2], tracer.slopes[curve, 2]


@kernel
def _above(c: Floats, level: float) -> float:
    """Measure the part of a step, whose length is 2, that lies above a level."""
    early, late = turn_within(c, -1.0, 0.0), turn_within(c, 0.0, 1.0)
    above = length_above(c, level, -1.0, early) + length_above(c, level, early, late)
    return above + length_above(c, level, late, 1.0)


@inlined
def _measured(kind: int, so_far: float, values: Floats, c: Floats, half: float, level: float) -> float:
    """Give an exposure with one more step in it."""
    if math.isnan(c[0]) or math.isnan(so_far):
        return math.nan
    if kind == AUC:
        return so_far + 2 * half * mean_of(c)
    if kind == TIME_ABOVE:
        return so_far + half * _above(c, level)
    early, late = turn_within(c, -1.0, 0.0), turn_within(c, 0.0, 1.0)
    sign = 1.0 if kind == PEAK else -1.0
    so_far = max(sign * so_far, sign * values[0], sign * values[2])
    if early < 0:
        so_far = max(so_far, sign * height(c, early))
    return sign * (max(so_far, sign * height(c, late)) if late < 1 else so_far)
