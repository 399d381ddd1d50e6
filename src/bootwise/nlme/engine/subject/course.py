"""Take one subject through its records, and predict each observation."""

from dataclasses import field

from bootwise.compiled.jets import constant, value
from bootwise.compiled.kernels import Routine, call, inlined, kernel
from bootwise.compiled.structs import Floats, Ints, Jets, Jets2, Struct, jets
from bootwise.nlme.engine.solvers.flow import Flow, gather_all, gather_watched, resume, take_parameters
from bootwise.nlme.engine.solvers.history import forget
from bootwise.nlme.engine.solvers.system import System
from bootwise.nlme.engine.subject.dosing import Queue, revise_rates, run_until, schedule

OBSERVES, DOSES, RESETS, REFRESHES, STEADIES, EMPTIES = 1, 2, 4, 8, 16, 32
"""What a record does, as bits. A subject's first record resets."""


class Course(Struct):
    """The records of every subject, and the predictions for the one that was last run."""

    queue: Queue
    flow: Flow
    system: System
    starts: Ints
    """Each subject's first record, and then the number of records."""
    time: Floats
    actions: Ints
    """What each record does."""
    subpopulations: Ints
    """The one that each subject is taken to be in, from 1."""
    mean: Jets
    variance: Jets
    kind: Ints
    """These three are what the model gives for each of the subject's observations."""
    arguments: Jets2
    """Those of a discrete family, by observation. They are the last of the model's outputs."""
    latest_start: float
    """The clock starts here if a subject's first record is later, as it must for a hazard."""
    seen_amounts: Jets2 = field(default_factory=lambda: jets(0, 0))
    """The watched amounts at each of those observations. It has no rows unless `observe_again` is to be used."""
    steady: int
    """The address of `reach_steady_state`, or 0 if the data have no steady-state dose."""
    steady_state: int
    """The address of that routine's struct."""
    rounding: bool = False
    round_corners: int = 0
    corners: int = 0
    added: Jets = field(default_factory=lambda: jets(0))
    """Whether corners are being rounded, the addresses of that routine and of its struct, and what it adds."""
    follow: int = 0
    tracer: int = 0
    """The addresses of `follow` and of its struct, if the curves between the records are wanted."""


@Routine
def predict(course: Course, subject: int) -> None:
    """Fill `mean`, `variance` and `kind`, at the values in the system's `variables`."""
    queue, flow, system = course.queue, course.flow, course.system
    system.failure, flow.current, seen = 0, True, 0
    system.subpopulation[0] = constant(course.subpopulations[subject])
    system.changed |= not len(system.matrix)
    for i in range(len(system.memory)):
        system.memory[i] = constant(0.0)
    _begin(course, subject)
    for record in range(course.starts[subject], course.starts[subject + 1]):
        actions, system.record = course.actions[record], record
        if actions & (REFRESHES | RESETS):
            take_parameters(flow, record)
            if actions & RESETS:
                _reset(queue, min(course.time[record], course.latest_start))
            resume(flow)
            if queue.length:
                revise_rates(queue)
        if course.follow:
            call(course.follow, course.tracer, record)
        if course.rounding:
            for i in range(len(course.added) if actions & RESETS else 0):
                course.added[i] = constant(0.0)
            call(course.round_corners, course.corners, record)
        for turn in range(2 if actions & (DOSES | STEADIES) else 1):
            if turn and actions & STEADIES:
                call(course.steady, course.steady_state, record)
            if turn and actions & DOSES:
                schedule(queue, record)
            run_until(queue, course.time[record])
        if actions & OBSERVES or len(system.memory):
            gather_watched(flow)
        if actions & OBSERVES:
            _add_rounding(course, 1.0)
            _observe(course, record, seen)
            for i in range(len(system.watched) if len(course.seen_amounts) else 0):
                course.seen_amounts[seen, i] = system.amounts[system.watched[i]]
            _add_rounding(course, -1.0)
            seen += 1
        if len(system.memory):
            call(system.remember, system.slots, system.columns[record])
        if actions & EMPTIES:
            gather_all(flow)
            system.amounts[queue.doses.compartment[record]] = constant(0.0)
            resume(flow)


@kernel
def observe_again(course: Course, subject: int) -> None:
    """Repeat the last `predict` without solving, for derivatives by variables on which no amount depends."""
    system, seen = course.system, 0
    _begin(course, subject)
    for record in range(course.starts[subject], course.starts[subject + 1]):
        if course.actions[record] & (REFRESHES | RESETS):
            call(system.prepare, system.slots, system.columns[record])
        if course.actions[record] & OBSERVES:
            system.clock[0] = constant(course.time[record])
            for i in range(len(system.watched)):
                system.amounts[system.watched[i]] = constant(value(course.seen_amounts[seen, i]))
            _observe(course, record, seen)
            seen += 1


@inlined
def _begin(course: Course, subject: int) -> None:
    if len(course.system.lasting):
        call(course.system.begin, course.system.slots, course.system.columns[course.starts[subject]])


@inlined
def _add_rounding(course: Course, sign: float) -> None:
    for i in range(len(course.added) if course.rounding else 0):
        course.system.amounts[i] += course.added[i] * sign


@inlined
def _observe(course: Course, record: int, seen: int) -> None:
    system = course.system
    call(system.observe, system.slots, system.columns[record])
    course.mean[seen], course.variance[seen] = system.outputs[0], system.outputs[1]
    course.kind[seen] = int(value(system.outputs[2]))
    count = len(course.arguments[seen])
    for k in range(count):
        course.arguments[seen, k] = system.outputs[len(system.outputs) - count + k]


@kernel
def _reset(queue: Queue, time: float) -> None:
    system = queue.system
    queue.length, system.clock[0] = 0, constant(time)
    forget(queue.history)
    for i in range(len(system.amounts)):
        system.amounts[i], system.infusion[i] = system.initial[i], constant(0.0)
