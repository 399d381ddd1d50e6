"""One step of dx/dt = f(t, x) in jets, with an estimate of its error: explicit, or for a stiff system."""

import math

from bootwise.compiled.jets import Jet, largest, partial, seeded, value
from bootwise.compiled.kernels import call, inlined, kernel
from bootwise.compiled.matrices import copy, decompose, solve_decomposed
from bootwise.compiled.structs import Floats, Floats2, Ints, Jets, Jets2, Struct
from bootwise.compiled.vectors import DIRECTIONS
from bootwise.pk.engine.system import System

STIFF_ORDER = 6
STAGES = 7


class Stepper(Struct):
    system: System
    x: Jets
    """The amounts where the step begins. It ends in `system.amounts`."""
    slopes: Jets2
    """By stage. The first is f at x."""
    error: Jets
    peak: Floats
    """The greatest size that each amount has had."""
    stiffness: float = 0.0
    """The last explicit step's length, times the fastest rate in the system."""
    jacobian: Floats2
    matrix: Floats2
    pivots: Ints
    increment: Jets
    table: Jets2


@inlined
def take_slopes(s: Stepper, time: Jet, stage: int) -> None:
    """f at `system.amounts`."""
    system = s.system
    system.clock[0] = time
    call(system.derive, system.slots, system.columns[system.record])
    for i in range(len(s.x)):
        s.slopes[stage, i] = system.slopes[i] + system.infusion[i]


@kernel
def explicit_step(s: Stepper, time: Jet, h: Jet) -> None:
    """Dormand and Prince 1980. The last stage is f where the step ends."""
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


@kernel
def explicit_error(s: Stepper, h: Jet) -> None:
    """Also the stiffness, from two values of f at the step's end (Hairer and Wanner 1996, IV.2)."""
    k, scales, rise, run = s.slopes, s.system.scales[0], 0.0, 0.0
    for i in range(len(s.x)):
        early = 71 / 57600 * k[0, i] - 71 / 16695 * k[2, i] + 71 / 1920 * k[3, i]
        s.error[i] = h * (early - 17253 / 339200 * k[4, i] + 22 / 525 * k[5, i] - 1 / 40 * k[6, i])
        if s.peak[i] > 0:
            rise = max(rise, largest(k[6, i] - k[5, i], scales) / s.peak[i])
            run = max(run, largest(s.system.amounts[i] - s.increment[i], scales) / s.peak[i])
    s.stiffness = value(h) * rise / run if run > 0 else 0.0


@kernel
def take_jacobian(s: Stepper, time: Jet) -> None:
    """Exactly: it is what seeding the amounts adds to the derivatives of f."""
    for first in range(0, len(s.x), DIRECTIONS):
        for j in range(len(s.x)):
            s.system.amounts[j] = s.x[j] + seeded(0.0, j - first)
        take_slopes(s, time, 1)
        for i in range(len(s.x)):
            s.increment[0] = s.slopes[1, i] - s.slopes[0, i]
            for j in range(first, min(first + DIRECTIONS, len(s.x))):
                s.jacobian[i, j] = partial(s.increment, j - first)


@kernel
def stiff_step(s: Stepper, time: Jet, h: Jet) -> None:
    """The linearly implicit Euler method in 2, 3, 4 and more substeps, extrapolated to zero (Deuflhard 1985)."""
    y, size = s.system.amounts, len(s.x)
    for level in range(STIFF_ORDER):
        _implicit_euler(s, time, h * (1 / (level + 2)), level + 2)
        for i in range(size):
            s.table[level, i] = y[i] - s.x[i]
            for lower in range(level - 1, -1, -1):
                change = (s.table[lower + 1, i] - s.table[lower, i]) * ((lower + 2) / (level - lower))
                s.table[lower, i], s.error[i] = s.table[lower + 1, i] + change, change
    for i in range(size):
        y[i] = s.x[i] + s.table[0, i]
    take_slopes(s, time + h, STAGES - 1)


@kernel
def _implicit_euler(s: Stepper, time: Jet, h: Jet, substeps: int) -> None:
    y, size = s.system.amounts, len(s.x)
    for i in range(size):
        for j in range(size):
            s.matrix[i, j] = (i == j) - value(h) * s.jacobian[i, j]
    decompose(s.matrix, s.pivots)
    copy(s.x, y)
    for substep in range(substeps):
        if substep:
            take_slopes(s, time + h * float(substep), 1)
        for i in range(size):
            s.increment[i] = h * s.slopes[min(substep, 1), i]
        solve_decomposed(s.matrix, s.pivots, s.increment)
        for i in range(size):
            y[i] += s.increment[i]


@kernel
def error_size(s: Stepper) -> float:
    """Relative to each amount with its derivatives. An amount that is negligible beside its own peak is let go.

    One that is leaving zero is measured against the others, since its first steps have no relative accuracy.
    """
    scales, worst, overall = s.system.scales[0], 0.0, 0.0
    for i in range(len(s.x)):
        overall = max(overall, s.peak[i], abs(value(s.system.amounts[i])))
    for i in range(len(s.x)):
        size = max(largest(s.system.amounts[i], scales), abs(value(s.x[i]))) + 1e-10 * s.peak[i]
        error = largest(s.error[i], scales) + 0 * value(s.error[i])
        if error != 0:
            share = error / (size if s.peak[i] else size + 1e-6 * overall)
            worst = max(worst, share) if share < math.inf else math.inf
    return worst
