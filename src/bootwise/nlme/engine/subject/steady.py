"""A steady-state dose: as if it had also been given every II before, for ever, each time with its lag.

The amounts just before the record are the fixed point of one period. A diagonalised system gives it mode by mode, and
any other by Newton's method.
"""

import math

import numpy as np

from bootwise.compiled import jets as jet
from bootwise.compiled.jets import Jet, constant, is_zero, largest, value
from bootwise.compiled.kernels import Routine, kernel
from bootwise.compiled.matrices import copy, decompose, solve_decomposed
from bootwise.compiled.structs import Floats2, Ints, Jets, Struct, jets
from bootwise.core.reasons import Reason
from bootwise.nlme.engine.solvers.flow import (
    Flow,
    add_bolus,
    advance_to,
    gather_all,
    relative_growth,
    resume,
    take_inflow,
)
from bootwise.nlme.engine.solvers.history import diverted, forget, note_dose
from bootwise.nlme.engine.solvers.system import NO_STEADY_STATE, UNSETTLED, System, give_up
from bootwise.nlme.engine.solvers.tape import decide
from bootwise.nlme.engine.subject.dosing import ENDING, Queue, infusion_of, push, sum_infusions, take_own_dose

_MAX_ITERATIONS = 40
_PHASE, _REST, _SIZE, _RATE, _BASE = range(5)
"""When in the period a dose enters, for how long beyond whole periods, its amount and rate, and the constant rate."""


class Steady(Struct):
    """The state of the search for the amounts at steady state."""

    queue: Queue
    flow: Flow
    system: System
    restarts_clock: bool
    """Whether the equations see each period as running from 0 to II, as in NONMEM, and not up to the record."""
    compartment: int = 0
    period: float = 0.0
    time: float = 0.0
    given: float = 0.0
    """Each dose's amount, before bioavailability."""
    regime: Jets
    """The dosing within one period, indexed by _PHASE and the rest."""
    before: Jets
    x: Jets
    """The amounts at the start of a period."""
    image: Jets
    """What one period makes of x."""
    step: Jets
    matrix: Floats2
    pivots: Ints


def new_steady(queue: Queue, restarts_clock: bool) -> Steady:
    n = len(queue.flow.modal)
    return Steady(
        queue=queue,
        flow=queue.flow,
        system=queue.system,
        restarts_clock=restarts_clock,
        regime=jets(5),
        before=jets(n),
        x=jets(n),
        image=jets(n),
        step=jets(n),
        matrix=np.zeros((n, n)),
        pivots=np.zeros(n, np.int64),
    )


@Routine
def reach_steady_state(s: Steady, record: int) -> None:
    """Set the amounts just before a record. Its own dose is left to be scheduled as any other is."""
    queue, flow, system = s.queue, s.flow, s.system
    adding = queue.doses.steady[record] == 2
    gather_all(flow)
    for i in range(len(s.x)):
        s.before[i], s.x[i] = system.amounts[i] if adding else constant(0.0), constant(0.0)
    queue.length = queue.length if adding else 0
    if not adding:
        forget(queue.history)
    queue.history.first, s.given = queue.history.length, queue.doses.size[record]
    _set_regime(s, record)
    if system.failure:
        return
    if flow.eigen.found:
        _by_modes(s)
    else:
        _by_newton(s)
    system.clock[0], queue.history.first = constant(s.time), 0
    for i in range(len(s.x)):
        system.amounts[i] += s.before[i]
    resume(flow)
    sum_infusions(queue)


@kernel
def _set_regime(s: Steady, record: int) -> None:
    """Describe one period's dosing, and queue the earlier doses that are yet to enter or are still running."""
    queue, doses, system = s.queue, s.queue.doses, s.system
    s.compartment, s.period, s.time = doses.compartment[record], doses.interval[record], value(system.clock[0])
    for part in range(len(s.regime)):
        s.regime[part] = constant(0.0)
    if doses.size[record] == 0:
        take_own_dose(queue, record)
        s.regime[_BASE] = system.rate[s.compartment] if doses.rate[record] == -1 else constant(doses.rate[record])
        return
    lag, (size, duration) = system.lag[s.compartment], infusion_of(queue, record)
    waiting, running = value(lag) // s.period, value(duration) // s.period
    if not 0 <= waiting + running < len(queue.due):
        system.failure = Reason.non_finite.value
        return
    phase = s.regime[_PHASE] = lag - waiting * s.period
    for k in range(int(waiting)):
        push(queue, phase + (s.time + k * s.period), record, doses.additional[record], phase)
    if value(duration) == 0:
        s.regime[_SIZE] = size
        return
    rate = s.regime[_RATE] = size / duration
    s.regime[_REST], s.regime[_BASE] = duration - running * s.period, rate * running
    for k in range(1, int(running) + 2):
        if value(phase + duration) > k * s.period:
            push(queue, phase + duration + (s.time - k * s.period), record, ENDING, rate)


@kernel
def _one_period(s: Steady) -> None:
    """Advance the system through one period, from the amounts x."""
    flow, system, regime, history = s.flow, s.system, s.regime, s.queue.history
    end = s.period if s.restarts_clock else s.time
    start = end - s.period
    on, off = regime[_PHASE] + start, regime[_PHASE] + regime[_REST] + start
    wraps = value(off) > end
    times = (off - s.period, on, constant(end)) if wraps else (on, off, constant(end))
    copy(s.x, system.amounts)
    system.clock[0], history.length = constant(start), history.first
    note_dose(history, s.compartment, start, s.given)
    diverted(history, s.compartment, on - s.period, regime[_SIZE], s.period)
    resume(flow)
    for part in range(3):
        for i in range(len(s.x)):
            system.infusion[i] = constant(0.0)
        system.infusion[s.compartment] = regime[_BASE] + regime[_RATE] * (1.0 if (part == 1) != wraps else 0.0)
        take_inflow(flow)
        advance_to(flow, times[part])
        if part == 0 and not diverted(history, s.compartment, on, regime[_SIZE], 0.0):
            add_bolus(flow, s.compartment, regime[_SIZE])


@kernel
def _by_modes(s: Steady) -> None:
    """Sum the geometric series of past periods, for each eigenvalue of a linear system."""
    flow = s.flow
    _one_period(s)
    for k in range(len(s.x)):
        exponent: Jet = flow.eigen.reduced[k, k] * s.period
        if not is_zero(flow.modal[k]):
            flow.modal[k] /= -1.0 * exponent * relative_growth(exponent, jet.exp(exponent))
            if not value(exponent) < 0:
                give_up(flow.system, NO_STEADY_STATE)
    flow.current = False
    gather_all(flow)


@kernel
def _by_newton(s: Steady) -> None:
    """Solve for the fixed point, renewing the Jacobian only when the steps stop shrinking fast. There may be none."""
    system, last, first, renew = s.system, math.inf, 0.0, True
    copy(system.initial, s.x)
    for iteration in range(_MAX_ITERATIONS):
        _one_period(s)
        copy(system.amounts, s.image)
        overall = 0.0
        for i in range(len(s.x)):
            overall = max(overall, abs(value(s.image[i])))
        first = first or overall
        if system.failure or not overall <= 1e7 * first:
            break
        if iteration == 0:
            copy(s.image, s.x)
            continue
        if renew:
            _take_jacobian(s, overall)
        distance = _newton_step(s, overall)
        if decide(system.tape, 1.0 * (distance < 2 * system.tolerance)):
            copy(s.x, system.amounts)
            return
        renew, last = decide(system.tape, 1.0 * (distance > 0.1 * min(last, 1.0))) != 0, distance
    if not system.failure:
        give_up(system, NO_STEADY_STATE if overall > 1e3 * first else UNSETTLED)


@kernel
def _take_jacobian(s: Steady, overall: float) -> None:
    """Factorise I minus the derivative of one period, by differences. An amount that nothing moves is left alone."""
    amounts = s.system.amounts
    for j in range(len(s.x)):
        kept, nudge = s.x[j], 1e-3 * (abs(value(s.image[j])) + 1e-3 * overall) or 1.0
        s.x[j] = kept + nudge
        _one_period(s)
        s.x[j] = kept
        for i in range(len(s.x)):
            s.matrix[i, j] = (i == j) - value(amounts[i] - s.image[i]) / nudge
        s.matrix[j, j] = s.matrix[j, j] if abs(s.matrix[j, j]) > 1e-9 else 1e-9
    decompose(s.matrix, s.pivots)


@kernel
def _newton_step(s: Steady, overall: float) -> float:
    """Move x, but no positive amount to below zero, and give the step's relative size."""
    scales, distance = s.system.scales[0], 0.0
    for i in range(len(s.x)):
        s.step[i] = s.image[i] - s.x[i]
    solve_decomposed(s.matrix, s.pivots, s.step)
    for i in range(len(s.x)):
        if not is_zero(s.step[i]):
            distance = max(distance, largest(s.step[i], scales) / (largest(s.image[i], scales) + 1e-7 * overall))
        moved = s.x[i] + s.step[i]
        s.x[i] = s.image[i] * 0.1 if value(moved) < -1e-7 * overall and value(s.image[i]) > 0 else moved
    return distance
