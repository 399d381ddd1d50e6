"""Doses, and the queue of what is still to happen: lagged and additional doses, and the ends of infusions."""

import math

from bootwise.compiled.jets import Jet, constant, is_zero, value
from bootwise.compiled.kernels import call, kernel
from bootwise.compiled.structs import Floats, Floats2, Ints, Jets, Struct
from bootwise.core.reasons import Reason
from bootwise.nlme.engine.solvers.flow import Flow, add_bolus, advance_to, take_inflow
from bootwise.nlme.engine.solvers.history import History, diverted, next_peak_time, note_dose
from bootwise.nlme.engine.solvers.system import System

ENDING = -1
"""In place of a count of doses given, marks the end of an infusion."""
_NOTING = -2
"""Less a count of doses, marks the time at which the next is given, for a model that reads its last dose."""
_NON_FINITE = int(Reason.non_finite)


class Doses(Struct):
    """The data's dosing items, by record."""

    size: Floats
    rate: Floats
    duration: Floats
    """Positive where the data fix it, so that F scales the rate."""
    interval: Floats
    additional: Ints
    steady: Ints
    compartment: Ints


class Queue(Struct):
    """The events that are still to happen, in no order. The arrays have an element for each."""

    flow: Flow
    system: System
    history: History
    doses: Doses
    due: Jets
    record: Ints
    given: Ints
    """How many of its record's doses have been given, or one of the marks above."""
    detail: Jets
    """An infusion's rate, or the time at which the first of a record's doses enters."""
    length: int = 0
    own_values: Floats2
    own_slots: Jets
    """What the dosing properties read of a dose itself, by its record, and the slots where they read it."""


@kernel
def push(queue: Queue, due: Jet, record: int, given: int, detail: Jet) -> None:
    """Add an event. The run fails if the queue is full, or the time is not finite."""
    at = queue.length
    if at == len(queue.due) or not abs(value(due)) < 1e300:
        queue.system.failure = _NON_FINITE
        return
    queue.due[at], queue.record[at], queue.given[at], queue.detail[at] = due, record, given, detail
    queue.length = at + 1


@kernel
def schedule(queue: Queue, record: int) -> None:
    """Queue a record's doses. Their lag is fixed now."""
    system = queue.system
    lag = system.lag[queue.doses.compartment[record]]
    if value(lag) < 0:
        system.failure = _NON_FINITE
    first = system.clock[0] + lag
    push(queue, first, record, 0, first)
    if len(queue.history.last_size):
        push(queue, system.clock[0], record, _NOTING, system.clock[0])


@kernel
def run_until(queue: Queue, time: float) -> None:
    """Advance to a record's time. What is due then, to within rounding, happens before the record."""
    limit = time + 1e-13 * abs(time)
    while True:
        at = _earliest(queue)
        happening = at >= 0 and value(queue.due[at]) <= limit and not queue.system.failure
        advance_to(queue.flow, queue.due[at] if happening else constant(time))
        if not happening:
            return
        _apply_event(queue, at)


@kernel
def take_own_dose(queue: Queue, record: int) -> None:
    """Compute the dosing properties for this record's doses, under the covariates now in force."""
    if len(queue.own_slots):
        for k in range(len(queue.own_slots)):
            queue.own_slots[k] = constant(queue.own_values[record, k])
        call(queue.system.prepare, queue.system.slots, queue.system.columns[queue.system.record])


@kernel
def infusion_of(queue: Queue, record: int) -> tuple[Jet, Jet]:
    """The amount that enters under the parameters in force, and over how long: zero for a bolus."""
    system, compartment, code = queue.system, queue.doses.compartment[record], queue.doses.rate[record]
    take_own_dose(queue, record)
    size = system.bioavailability[compartment] * queue.doses.size[record]
    if code == 0 or queue.doses.duration[record] > 0:
        return size, constant(queue.doses.duration[record])
    duration = system.duration[compartment]
    if code != -2:
        duration = size / (system.rate[compartment] if code == -1 else constant(code))
    if not 0 <= value(duration) < 1e300:
        system.failure = _NON_FINITE
    return size, duration


@kernel
def revise_rates(queue: Queue) -> None:
    """What is left of an infusion whose rate the model gives goes in at the rate now in force."""
    system, revised = queue.system, False
    for at in range(queue.length):
        if queue.given[at] == ENDING and queue.doses.rate[queue.record[at]] == -1:
            take_own_dose(queue, queue.record[at])
            rate, now = system.rate[queue.doses.compartment[queue.record[at]]], system.clock[0]
            if not value(rate) > 0:
                system.failure = _NON_FINITE
            elif not is_zero(rate - queue.detail[at]):
                queue.due[at] = now + (queue.due[at] - now) * queue.detail[at] / rate
                queue.detail[at], revised = rate, True
    if revised:
        sum_infusions(queue)


@kernel
def sum_infusions(queue: Queue) -> None:
    """Add up the running infusions afresh, since subtracting a rate again would leave a trickle of rounding error."""
    infusion = queue.system.infusion
    for i in range(len(infusion)):
        infusion[i] = constant(0.0)
    for at in range(queue.length):
        if queue.given[at] == ENDING:
            infusion[queue.doses.compartment[queue.record[at]]] += queue.detail[at]
    take_inflow(queue.flow)


@kernel
def next_due(queue: Queue) -> float:
    """Give the time of the next event or peak of a dose in transit, which is infinite if there is none."""
    due = value(queue.due[_earliest(queue)]) if queue.length else math.inf
    return min(due, next_peak_time(queue.history, value(queue.system.clock[0])))


@kernel
def _earliest(queue: Queue) -> int:
    earliest = queue.length - 1
    for at in range(queue.length - 1):
        if value(queue.due[at]) < value(queue.due[earliest]):
            earliest = at
    return earliest


@kernel
def _apply_event(queue: Queue, at: int) -> None:
    """Give a dose or end an infusion, and queue whatever follows from it."""
    record, given, last = queue.record[at], queue.given[at], queue.length - 1
    compartment, now, noting = queue.doses.compartment[record], queue.system.clock[0], given <= _NOTING
    count = _NOTING - given if noting else given
    if given != ENDING and count < queue.doses.additional[record]:
        queue.given[at] = given - 1 if noting else given + 1
        queue.due[at] = queue.detail[at] + (count + 1) * queue.doses.interval[record]
    else:
        queue.due[at], queue.detail[at] = queue.due[last], queue.detail[last]
        queue.record[at], queue.given[at], queue.length = queue.record[last], queue.given[last], last
    if noting:
        note_dose(queue.history, compartment, value(now), queue.doses.size[record])
        return
    if given != ENDING:
        size, duration = infusion_of(queue, record)
        if value(duration) == 0:
            if not (queue.history.send and diverted(queue.history, compartment, now, size, 0.0)):
                add_bolus(queue.flow, compartment, size)
            return
        push(queue, now + duration, record, ENDING, size / duration)
    sum_infusions(queue)
