"""Solve a linear block exactly, and integrate only the compartments that it drives.

In a PK/PD model the fast PK rates then no longer set the step. Where the block's rates coincide or are complex, the
whole system is integrated instead.
"""

import math

from bootwise.compiled import jets
from bootwise.compiled.jets import Jet, constant, is_zero, value
from bootwise.compiled.kernels import Routine, call, kernel
from bootwise.compiled.structs import Ints, Jets, Jets2, Struct
from bootwise.nlme.engine.solvers.eigen import Eigensystem
from bootwise.nlme.engine.solvers.integration import Integrator
from bootwise.nlme.engine.solvers.system import System
from bootwise.nlme.engine.solvers.tape import abandon, decide

_SLOWEST = 1e-4
"""A mode with an inflow must decay by this much over a span, or its plateau would cancel its digits."""
_FADED = 1e-4
"""A mode with less than this share of an amount no longer limits the first step."""


class Splitter(Struct):
    system: System
    driven: System
    """The driven compartments. It shares the whole system's slots, clock and tape."""
    whole: Integrator
    part: Integrator
    integrate: int
    diagonalise: int
    eigen: Eigensystem
    block: Ints
    others: Ints
    read: Ints
    """The block's compartments, the driven ones, and the places in the block of those that are read."""
    block_matrix: Jets2
    block_source: Jets
    rates: Jets
    amplitudes: Jets2
    plateaus: Jets
    lowest: Jets
    origin: Jets
    """These seven are slots. An amount that is read is its plateau plus Σ amplitude exp(rate (t - origin))."""
    excess: Jets
    settled: Jets
    """In the basis of the eigenvectors: what decays, and what the inflow would bring it to."""
    whole_is_stale: bool = True


@Routine
def integrate_split(s: Splitter) -> None:
    """Advance the amounts by the system's `span`."""
    system, driven, span = s.system, s.driven, s.system.span[0]
    if system.changed:
        driven.changed, s.whole_is_stale, system.changed = True, True, False
    exact = _diagonalised(s) and _project(s, value(span))
    if decide(system.tape, -1.0 - exact) != -1.0 - exact:
        abandon(system.tape)
    if not exact:
        system.changed, s.whole_is_stale = s.whole_is_stale, False
        call(s.integrate, s.whole)
        return
    s.origin[0], driven.record, driven.failure, driven.tolerance = system.clock[0], system.record, 0, system.tolerance
    driven.negligible = system.negligible
    for i in range(len(s.others)):
        driven.amounts[i], driven.infusion[i] = system.amounts[s.others[i]], system.infusion[s.others[i]]
    s.part.first_step = _write_inputs(s)
    call(s.integrate, s.part)
    system.failure, system.trouble, system.failed_record = driven.failure, driven.trouble, driven.failed_record
    for i in range(len(s.others)):
        system.amounts[s.others[i]] = driven.amounts[i]
    _advance_block(s, span)


@kernel
def _diagonalised(s: Splitter) -> bool:
    changed, positive = False, True
    for i in range(len(s.block)):
        for j in range(len(s.block)):
            changed |= not is_zero(s.block_matrix[i, j] - s.eigen.matrix[i, j])
            positive &= i == j or value(s.block_matrix[i, j]) >= 0
            s.eigen.matrix[i, j] = s.block_matrix[i, j]
        positive &= value(s.system.amounts[s.block[i]]) >= 0 and value(s.block_source[i]) >= 0
    if changed:
        call(s.diagonalise, s.eigen)
    # An amount that cannot be negative must not become so by rounding, since a power of it may be taken.
    s.lowest[0] = constant(0.0 if positive else -math.inf)
    return s.eigen.found


@kernel
def _project(s: Splitter, span: float) -> bool:
    """Gives whether the modes can be used over this span."""
    system, left = s.system, s.eigen.left
    for k in range(len(s.block)):
        now, inflow = constant(0.0), constant(0.0)
        for i in range(len(s.block)):
            now += left[k, i] * system.amounts[s.block[i]]
            inflow += left[k, i] * (s.block_source[i] + system.infusion[s.block[i]])
        s.rates[k], s.settled[k] = s.eigen.reduced[k, k], constant(0.0)
        if not is_zero(inflow):
            if not abs(value(s.rates[k]) * span) > _SLOWEST:
                return False
            s.settled[k] = inflow / s.rates[k] * -1.0
        s.excess[k] = now - s.settled[k]
    return True


@kernel
def _write_inputs(s: Splitter) -> float:
    """Gives the longest first step that cannot pass over a brief peak in them."""
    longest = math.inf
    for row in range(len(s.read)):
        plateau, size = constant(0.0), 0.0
        for k in range(len(s.block)):
            weight = s.eigen.right[s.read[row], k]
            s.amplitudes[row, k], plateau = weight * s.excess[k], plateau + weight * s.settled[k]
            size += abs(value(s.amplitudes[row, k]))
        s.plateaus[row] = plateau
        for k in range(len(s.block)):
            if abs(value(s.amplitudes[row, k])) > _FADED * size:
                longest = min(longest, 2 / abs(value(s.rates[k])))
    return longest


@kernel
def _advance_block(s: Splitter, span: Jet) -> None:
    """A block with no amounts and no inflow stays exactly empty."""
    amounts = s.system.amounts
    for k in range(len(s.block)):
        s.excess[k] = s.excess[k] * jets.exp(s.rates[k] * span) + s.settled[k]
    for i in range(len(s.block)):
        total = constant(0.0)
        for k in range(len(s.block)):
            total += s.eigen.right[i, k] * s.excess[k]
        amounts[s.block[i]] = s.lowest[0] if value(total) < value(s.lowest[0]) else total
