"""Round the corner that a dose makes in an observation, where a random effect moves its start or end past the sample.

A mode can rest on such a corner over a whole range of parameters. H then differs by side, so the objective would jump,
and be settled by rounding error. With the corner rounded, the mode takes the blend of the two slopes that balances it,
and the objective is continuous however narrow the rounding is. Predictions are never rounded.
"""

from bootwise.compiled.jets import Jet, constant, value
from bootwise.compiled.kernels import Routine, call, kernel
from bootwise.compiled.structs import Floats, Ints2, Jets, Struct
from bootwise.nlme.engine.solvers.flow import gather_all
from bootwise.nlme.engine.subject.dosing import ENDING, Queue, infusion_of, run_until

_WIDTH = 2e-4
"""Half the width of the rounding, as a share of the time since the last record."""


class Corners(Struct):
    queue: Queue
    time: Floats
    """Each record's."""
    moving: Ints2
    """For each compartment, whether a random effect moves the start of its doses, and whether it moves their end."""
    added: Jets
    """What the rounding adds to each amount, at the time of the latest record."""


@Routine
def round_corners(c: Corners, record: int) -> None:
    """Advance to just before a record, and set `added` from the events that are due within the width of its time."""
    queue, time = c.queue, c.time[record]
    width = _WIDTH * (time - value(queue.system.clock[0]))
    for i in range(len(c.added) if width > 0 else 0):
        c.added[i] = constant(0.0)
    near = False
    for at in range(queue.length if width > 0 else 0):
        past, interval = time + width - value(queue.due[at]), queue.doses.interval[queue.record[at]]
        near |= 0 < past < 2 * width or past > 0 and (interval > 0 or queue.doses.rate[queue.record[at]] != 0)
    if not near:
        return
    run_until(queue, time - width)
    for at in range(queue.length):
        gap = (time - queue.due[at]) * (1.0 if value(queue.due[at]) <= time + 1e-13 * abs(time) else -1.0)
        moves = c.moving[queue.doses.compartment[queue.record[at]], int(queue.given[at] == ENDING)]
        if value(gap) < width and queue.given[at] >= ENDING and moves:
            _add_change_of_slope(c, at, (width - gap) * (width - gap) * (0.25 / width))


@kernel
def _add_change_of_slope(c: Corners, at: int, factor: Jet) -> None:
    """Add what an event does to each amount's slope, times a factor."""
    queue, system, into = c.queue, c.queue.system, c.queue.doses.compartment[c.queue.record[at]]
    if queue.given[at] == ENDING:
        c.added[into] -= queue.detail[at] * factor
        return
    size, duration = infusion_of(queue, queue.record[at])
    if value(duration) > 0:
        c.added[into] += size / duration * factor
    elif len(system.matrix):
        for i in range(len(c.added)):
            c.added[i] += system.matrix[i, into] * size * factor
    elif not queue.history.send:
        gather_all(queue.flow)
        before = system.amounts[into]
        for sign in (1.0, -1.0):
            system.amounts[into] = before + size if sign > 0 else before
            call(system.derive, system.slots, system.columns[system.record])
            for i in range(len(c.added)):
                c.added[i] += system.slopes[i] * factor * sign
