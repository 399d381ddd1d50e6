"""What the equations can read of earlier doses: the last into each compartment, and those that are in transit.

Through n transit compartments of rate k = (n + 1) / mtt, a dose arrives as a gamma density of shape n + 1 (Savic 2007).
It keeps the mtt and n with which it set out, so all of it arrives even if they change.
"""

import math

from bootwise.compiled import jets
from bootwise.compiled.jets import Jet, chain, constant, value
from bootwise.compiled.kernels import Routine, call, kernel
from bootwise.compiled.structs import Ints, Jets, Jets2, Struct
from bootwise.core.reasons import Reason
from bootwise.nlme.engine.solvers.system import System

PARTS = 6
_START, _SIZE, _RATE, _COUNT, _LOG_SCALE, _PEAK = range(PARTS)
"""When a dose sets out, its amount, k, n, the log of its density's constant, and when it arrives fastest."""


class History(Struct):
    """One subject's doses so far. Its arrays are empty if the model reads nothing of them."""

    system: System
    last_time: Jets
    last_size: Jets
    """These two are by compartment, as the data give them: before any lag or bioavailability."""
    arrival: Jets
    arrival_slope: Jets
    shapes: Jets
    """These three are by route, and the last has its mtt and n. All down to the next are slots."""
    arrival_clock: Jets
    routes: Ints
    """The compartment of each route."""
    travelling: Jets2
    """The doses in transit, each indexed by _START and the rest."""
    route: Ints
    first: int = 0
    length: int = 0
    """The doses that count. A steady state that is added to others is found without theirs."""
    leaving: Jets
    """The time and the amount of the dose that `send_doses` is to send."""
    period: float = 0.0
    """If it is not 0, that dose was also given at this interval for ever before."""
    measure_shapes: int
    send: int
    solver: int
    solver_state: int
    """These four are addresses: of what fills `shapes`, of `send_doses`, and of the general solver and its struct."""


@kernel
def forget(history: History) -> None:
    """Begin again, with no dose."""
    history.first, history.length = 0, 0
    for i in range(len(history.last_size)):
        history.last_size[i] = constant(0.0)


@kernel
def note_dose(history: History, compartment: int, time: float, size: float) -> None:
    """Make this the last dose into a compartment."""
    if len(history.last_size):
        history.last_time[compartment], history.last_size[compartment] = constant(time), constant(size)


@kernel
def diverted(history: History, compartment: int, time: Jet, size: Jet, period: float) -> bool:
    """Put a dose in transit if that is the way into its compartment, and give whether it is."""
    for route in range(len(history.routes)):
        if history.routes[route] == compartment:
            history.leaving[0], history.leaving[1], history.period = time, size, period
            call(history.send, history, compartment)
            return True
    return False


@kernel
def next_peak(history: History, time: float) -> int:
    """The dose in transit that is the next to arrive at its fastest, or -1."""
    found, soonest = -1, math.inf
    for at in range(history.first, history.length):
        peak = value(history.travelling[at, _PEAK])
        if time + 1e-9 * abs(time) < peak < soonest:
            found, soonest = at, peak
    return found


@kernel
def next_peak_time(history: History, time: float) -> float:
    """When that is. It is infinite if there is none."""
    at = next_peak(history, time)
    return value(history.travelling[at, _PEAK]) if at >= 0 else math.inf


@Routine
def send_doses(history: History, compartment: int) -> None:
    """Send the dose that is `leaving` along each of a compartment's routes."""
    system = history.system
    _drop_arrived(history)
    call(history.measure_shapes, system.slots, system.columns[system.record])
    for route in range(len(history.routes)):
        if history.routes[route] == compartment:
            mtt, count = history.shapes[2 * route], history.shapes[2 * route + 1]
            if 0 < value(mtt) < math.inf and 0 <= value(count) < math.inf:
                _send(history, route, (count + 1.0) / mtt, count)
            else:
                system.failure = Reason.non_finite.value


@Routine
def sum_arrivals(history: History) -> None:
    """Fill in each route's rate of arrival, and its slope, at the time on the clock."""
    now = history.arrival_clock[0] = history.system.clock[0]
    for route in range(len(history.routes)):
        history.arrival[route], history.arrival_slope[route] = constant(0.0), constant(0.0)
    for at in range(history.first, history.length):
        dose, route = history.travelling[at], history.route[at]
        elapsed = now - dose[_START]
        if value(elapsed) > 0:
            rate = dose[_SIZE] * jets.exp(dose[_LOG_SCALE] + dose[_COUNT] * _log(elapsed) - dose[_RATE] * elapsed)
            history.arrival[route] += rate
            history.arrival_slope[route] += rate * (dose[_COUNT] / elapsed - dose[_RATE])
        elif value(dose[_COUNT]) == 0:
            history.arrival[route] += dose[_SIZE] * dose[_RATE]


@Routine
def advance_by_peaks(history: History) -> None:
    """Advance by the system's `span`, with a stop at each dose's peak, so that no step can pass over a brief one."""
    system = history.system
    now, left = system.clock[0], system.span[0]
    end = value(now + left)
    while not system.failure:
        at = next_peak(history, value(now))
        stops = at >= 0 and value(history.travelling[at, _PEAK]) < end - 1e-9 * abs(end)
        span = system.span[0] = history.travelling[at, _PEAK] - now if stops else left
        system.clock[0] = now
        call(history.solver, history.solver_state)
        if not stops:
            return
        now, left = history.travelling[at, _PEAK], left - span


@kernel
def _send(history: History, route: int, rate: Jet, count: Jet) -> None:
    shape, start = count + 1.0, history.leaving[0]
    log_scale = shape * _log(rate) - chain(shape, math.lgamma(value(shape)), _digamma(value(shape)))
    while not _has_arrived(value(history.system.clock[0] - start), value(rate), value(count)):
        at = history.length
        if at == len(history.route):
            history.system.failure = Reason.non_finite.value
            return
        dose, history.route[at], history.length = history.travelling[at], route, at + 1
        dose[_START], dose[_SIZE], dose[_RATE], dose[_COUNT] = start, history.leaving[1], rate, count
        dose[_LOG_SCALE], dose[_PEAK] = log_scale, start + count / rate
        if history.period == 0:
            return
        start = start - history.period


@kernel
def _drop_arrived(history: History) -> None:
    kept, now = history.first, history.system.clock[0]
    for at in range(history.first, history.length):
        dose = history.travelling[at]
        if not _has_arrived(value(now - dose[_START]), value(dose[_RATE]), value(dose[_COUNT])):
            for part in range(PARTS):
                history.travelling[kept, part] = dose[part]
            history.route[kept], kept = history.route[at], kept + 1
    history.length = kept


@kernel
def _has_arrived(elapsed: float, rate: float, count: float) -> bool:
    """Whether under exp(-32) of a dose is still to come, by Bernstein's bound on the tail of a gamma variable."""
    return rate * elapsed > count + 33 + 8 * math.sqrt(count + 1)


@kernel
def _log(x: Jet) -> Jet:
    return chain(x, math.log(value(x)), 1 / value(x))


@kernel
def _digamma(x: float) -> float:
    """By its recurrence up to 15, and then its asymptotic series."""
    total = 0.0
    while x < 15:
        total, x = total - 1 / x, x + 1
    y = 1 / (x * x)
    return total + math.log(x) - 0.5 / x - y * (1 / 12 - y * (1 / 120 - y * (1 / 252 - y / 240)))
