"""One subject's compartments as they stand: what the compiled equations and every solver share."""

from dataclasses import dataclass

from bootwise.compiled.kernels import kernel
from bootwise.compiled.structs import Floats2, Ints, Jets, Jets2, Struct
from bootwise.core.reasons import Reason
from bootwise.nlme.engine.solvers.tape import Tape

RUNAWAY, UNDEFINED, NO_STEADY_STATE, OUT_OF_STEPS, TOO_STEEP, UNSETTLED = range(1, 7)
"""Why a solver gave up. The equations are at fault in the first three cases, and the solver in the others."""


class System(Struct):
    """The slots of the compiled equations, their addresses, and the outcome of the run so far."""

    slots: Jets
    """All that the compiled equations read and write. The arrays down to `initial` are parts of it."""
    variables: Jets
    """The values z = (η, θ)."""
    amounts: Jets
    clock: Jets
    memory: Jets
    lasting: Jets
    tie_ratios: Jets
    subpopulation: Jets
    membership: Jets
    """One jet each: the number of the subpopulation that is assumed, and minus twice the log of its share."""
    outputs: Jets
    slopes: Jets
    jacobian: Jets
    """The derivatives of each slope in turn: by every amount, and then by time."""
    matrix: Jets2
    source: Jets
    lag: Jets
    bioavailability: Jets
    rate: Jets
    duration: Jets
    initial: Jets

    infusion: Jets
    """The rate at which infusions are entering each compartment."""
    span: Jets
    """The length of time that a solver is asked to advance by."""
    scales: Jets
    """One jet: 1, and then the typical size of each variable, by which a solver weighs errors in derivatives."""
    tape: Tape
    watched: Ints
    columns: Floats2
    record: int = 0
    """The record whose covariates are in force."""
    failure: int = 0
    """A `Reason`, once anything has gone wrong."""
    trouble: int = 0
    failed_record: int = 0
    """Why and where, if the reason is `not_integrated`."""
    tolerance: float
    """The relative tolerance on each step's estimate of its error. The step itself is of one order higher."""
    negligible: float = 1e-10
    """The share of its own peak under which an amount need not be followed closely."""
    changed: bool = True
    """Whether the general solver must begin afresh: the matrix has changed or, if there is none, the subject."""
    begin: int
    measure_ties: int
    prepare: int
    observe: int
    derive: int
    linearise: int
    remember: int


@kernel
def give_up(system: System, trouble: int) -> None:
    """Fail the run, noting why and at which record."""
    system.failure, system.trouble, system.failed_record = Reason.not_integrated.value, trouble, system.record


@dataclass(frozen=True)
class SolverSettings:
    tolerance: float = 1e-6
    least_steps: int = 1
    max_steps: int = 5000
    """These two are counted between one record, dose or switch and the next."""
    coarse: bool = False
    """Whether the objective, though no prediction, is solved less finely, since for these data that changes nothing."""
