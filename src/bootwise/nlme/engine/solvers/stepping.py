"""One step of dx/dt = f(t, x) in jets, with an estimate of its error: what both methods share, and the explicit one."""

from bootwise.compiled.jets import Jet, largest, revalued, value
from bootwise.compiled.kernels import call, inlined, kernel
from bootwise.compiled.structs import Floats, Ints, Ints2, Jets, Jets2, Struct
from bootwise.nlme.engine.solvers.system import System

STAGES, STIFF_STAGES = 7, 8
_UNSTABLE = 10.0
"""A step's length times the fastest rate. The explicit method is stable up to 3.3."""


class Stepper(Struct):
    """The inputs, stages and results of one step."""

    system: System
    timed: bool
    """Whether the equations read the clock."""
    earliest: float = 0.0
    latest: float = 0.0
    """They read it only between these times, so that no stage falls on the far side of a switch."""
    x: Jets
    """The amounts where the step begins. It ends in `system.amounts`."""
    slopes: Jets2
    """The values of f, by stage. The first is f at x."""
    error: Jets
    peak: Floats
    """The greatest size that each amount has had."""
    negligible: float = 0.0
    """The share of its own peak under which an amount need not be followed closely."""
    stiffness: float = 0.0
    """The last explicit step's length, times the fastest rate in the system."""
    increment: Jets
    factors: Jets2
    drift: Jets
    changes: Jets2
    """These three are the stiff method's factors of W, its h ∂f/∂t, and its k by stage."""
    filled: Ints2
    counts: Ints
    before: Ints
    """By row of the factors: the columns off the diagonal that are not zero, their count, and that before it."""


@inlined
def set_clock(s: Stepper, time: Jet) -> None:
    s.system.clock[0] = revalued(time, max(min(value(time), s.latest), s.earliest), 0) if s.timed else time


@inlined
def take_slopes(s: Stepper, time: Jet, stage: int) -> None:
    """Evaluate f at `system.amounts`, and keep it as one stage's slopes."""
    system = s.system
    set_clock(s, time)
    call(system.derive, system.slots, system.columns[system.record])
    for i in range(len(s.x)):
        s.slopes[stage, i] = system.slopes[i] + system.infusion[i]


@kernel
def explicit_step(s: Stepper, time: Jet, h: Jet) -> None:
    """Take a step of Dormand and Prince's method (1980). The last stage is f where the step ends."""
    x, k, y, size = s.x, s.slopes, s.system.amounts, len(s.x)
    for i in range(size):
        y[i] = x[i] + h * (0.2 * k[0, i])
    take_slopes(s, time + 0.2 * h, 1)
    for i in range(size):
        y[i] = x[i] + h * (3 / 40 * k[0, i] + 9 / 40 * k[1, i])
    take_slopes(s, time + 0.3 * h, 2)
    for i in range(size):
        y[i] = x[i] + h * (44 / 45 * k[0, i] - 56 / 15 * k[1, i] + 32 / 9 * k[2, i])
    take_slopes(s, time + 0.8 * h, 3)
    for i in range(size):
        y[i] = x[i] + h * (
            19372 / 6561 * k[0, i] - 25360 / 2187 * k[1, i] + 64448 / 6561 * k[2, i] - 212 / 729 * k[3, i]
        )
    take_slopes(s, time + 8 / 9 * h, 4)
    for i in range(size):
        early = 9017 / 3168 * k[0, i] - 355 / 33 * k[1, i] + 46732 / 5247 * k[2, i]
        y[i] = s.increment[i] = x[i] + h * (early + 49 / 176 * k[3, i] - 5103 / 18656 * k[4, i])
    take_slopes(s, time + h, 5)
    for i in range(size):
        early = 35 / 384 * k[0, i] + 500 / 1113 * k[2, i] + 125 / 192 * k[3, i]
        y[i] = x[i] + h * (early - 2187 / 6784 * k[4, i] + 11 / 84 * k[5, i])
    take_slopes(s, time + h, 6)


@inlined
def explicit_error(s: Stepper, h: Jet) -> None:
    """Estimate the step's error, and the stiffness from two values of f at its end (Hairer and Wanner 1996, IV.2)."""
    k, scales, rise, run = s.slopes, s.system.scales[0], 0.0, 0.0
    for i in range(len(s.x)):
        early = 71 / 57600 * k[0, i] - 71 / 16695 * k[2, i] + 71 / 1920 * k[3, i]
        s.error[i] = h * (early - 17253 / 339200 * k[4, i] + 22 / 525 * k[5, i] - 1 / 40 * k[6, i])
        if s.peak[i] > 0:
            size = abs(value(s.x[i])) + s.negligible * s.peak[i]
            rise = max(rise, largest(k[6, i] - k[5, i], scales) / size)
            run = max(run, largest(s.system.amounts[i] - s.increment[i], scales) / size)
    s.stiffness = value(h) * rise / run if run > 0 else 0.0


@kernel
def is_unstable(s: Stepper, length: float) -> bool:
    """Whether an explicit step was so far past its limit of stability that even the size of its result is wrong."""
    rise, run = 0.0, 0.0
    for i in range(len(s.x)):
        rise += abs(value(s.slopes[6, i] - s.slopes[5, i]))
        run += abs(value(s.system.amounts[i] - s.increment[i]))
    return not length * rise <= _UNSTABLE * run
