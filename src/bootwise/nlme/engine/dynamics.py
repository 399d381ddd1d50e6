"""One thread's memory for taking a model's subjects through their records."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np

from bootwise.compiled.structs import Struct, jets, named_jets, named_zeros
from bootwise.compiled.vectors import LANES
from bootwise.expressions.machine import MachineCode, compile_functions
from bootwise.nlme.engine.equations.program import Program
from bootwise.nlme.engine.problem import Problem
from bootwise.nlme.engine.solvers.eigen import Eigensystem, diagonalise
from bootwise.nlme.engine.solvers.exponential import advance_exactly, new_exponential
from bootwise.nlme.engine.solvers.flow import Flow
from bootwise.nlme.engine.solvers.history import PARTS, History, advance_by_peaks, send_doses, sum_arrivals
from bootwise.nlme.engine.solvers.integration import Integrator, integrate, new_integrator
from bootwise.nlme.engine.solvers.scanning import Scanner
from bootwise.nlme.engine.solvers.splitting import Splitter, integrate_split
from bootwise.nlme.engine.solvers.system import System
from bootwise.nlme.engine.solvers.tape import Tape
from bootwise.nlme.engine.subject.course import DOSES, EMPTIES, OBSERVES, REFRESHES, RESETS, STEADIES, Course
from bootwise.nlme.engine.subject.dosing import Doses, Queue
from bootwise.nlme.engine.subject.steady import Steady, new_steady, reach_steady_state
from bootwise.nlme.model.definition import EVENT

_MAX_OVERLAP = 1000
"""Infusions that can run at once, beyond one for each dose record."""
_TAPE_LENGTH = 200_000
_CODE: WeakKeyDictionary[Program, MachineCode] = WeakKeyDictionary()
"""Shared by every thread. It is kept apart from the programs, which can be pickled."""


@dataclass(frozen=True, eq=False)
class Dynamics:
    """Builds each struct on first use, from the equations up to the records."""

    problem: Problem

    @cached_property
    def code(self) -> MachineCode:
        program = self.problem.program.origin or self.problem.program
        if program not in _CODE:
            _CODE.setdefault(program, compile_functions(list(program.functions.values())))
        return _CODE[program]

    @cached_property
    def compiled(self) -> dict[str, Any]:
        """The slots, each region of them by name, and the address of each compiled function."""
        program = self.problem.program
        slots = jets(max(region.stop for region in program.regions.values()))
        slots[list(program.presets), 0] = list(program.presets.values())
        parts: dict[str, Any] = {name: slots[region] for name, region in program.regions.items()}
        side = len(self.problem.model.compartments) if program.linear else 0
        parts["matrix"] = parts["matrix"].reshape(side, side, LANES)
        return parts | dict(zip(program.functions, self.code.addresses), slots=slots)

    @cached_property
    def system(self) -> System:
        program, n = self.problem.program, len(self.problem.model.compartments)
        return System(
            **self._compiled_for(System),
            infusion=jets(n),
            span=jets(1),
            scales=jets(1) + np.eye(LANES)[0],
            tape=Tape(entries=np.zeros(_TAPE_LENGTH)),
            watched=program.watched,
            columns=program.columns,
            tolerance=self.problem.solver.tolerance,
        )

    @cached_property
    def solver(self) -> tuple[int, Struct]:
        """The general solver's address, and its state."""
        program = self.problem.program
        if program.linear:
            return advance_exactly.address, new_exponential(self.system)
        whole = self._integrator(self.system, program.timed)
        if program.split is None:
            return integrate.address, whole
        split, parts, size = program.split, self.compiled, len(program.split.block.members)
        own = {"amounts": parts["driven_amounts"], "slopes": parts["driven_slopes"], "derive": parts["derive_driven"]}
        own |= {"jacobian": parts["driven_jacobian"], "linearise": parts["linearise_driven"]}
        driven = replace(self.system, **own, infusion=jets(len(split.driven)))
        shapes = {"block_matrix": (size, size, LANES), "amplitudes": (len(split.read), size, LANES)}
        return integrate_split.address, Splitter(
            **self._compiled_for(Splitter) | {name: parts[name].reshape(shape) for name, shape in shapes.items()},
            system=self.system,
            driven=driven,
            whole=whole,
            part=self._integrator(driven, timed=True),
            integrate=integrate.address,
            diagonalise=diagonalise.address,
            eigen=_eigensystem(size),
            block=np.array(split.block.members, np.int64),
            others=np.array(split.driven, np.int64),
            read=np.array(split.read, np.int64),
            **named_jets(("excess", "settled"), size),
        )

    def _integrator(self, system: System, timed: bool) -> Integrator:
        settings, inputs = self.problem.solver, len(self.compiled["input_values"])
        scanner = Scanner(
            **self._compiled_for(Scanner),
            system=system,
            turn=jets(1),
            states=np.zeros(len(self.compiled["switch_bounds"]) // 2),
            samples=np.zeros((6, inputs)),
            **named_zeros(("least", "most", "greatest"), inputs),
        )
        return new_integrator(scanner, timed, settings.max_steps, settings.least_steps)

    @cached_property
    def history(self) -> History:
        return new_history(self.problem, self.system, self.compiled, self.solver)

    @cached_property
    def flow(self) -> Flow:
        n = len(self.system.amounts)
        solver, state = (advance_by_peaks.address, self.history) if self.problem.program.routes else self.solver
        return Flow(
            system=self.system,
            eigen=_eigensystem(n),
            diagonalise=diagonalise.address,
            solver=solver,
            solver_state=state.address,
            modal=jets(n),
            drive=jets(n),
        )

    @cached_property
    def queue(self) -> Queue:
        records = self.problem.records
        room = 3 * int(np.bincount(records.subject, records.dosed).max()) + _MAX_OVERLAP
        return Queue(
            flow=self.flow,
            system=self.system,
            history=self.history,
            doses=Doses(**self.problem.doses),
            **named_jets(("due", "detail"), room),
            record=np.zeros(room, np.int64),
            given=np.zeros(room, np.int64),
            own_values=self.problem.program.own_dose,
            own_slots=self.compiled["own_dose"],
        )

    @cached_property
    def steady(self) -> Steady:
        return new_steady(self.queue, restarts_clock=self.problem.records.dialect.nonmem)

    @cached_property
    def course(self) -> Course:
        problem, records, doses = self.problem, self.problem.records, self.queue.doses
        dynamic = bool(problem.model.compartments)
        actions = REFRESHES * problem.program.refresh + RESETS * (records.first | records.resets)
        actions[records.observed] += OBSERVES
        if dynamic:
            actions += DOSES * (records.dosed & (doses.size > 0)) + STEADIES * (records.dosed & (doses.steady > 0))
            actions += EMPTIES * ((records.compartment_numbers(problem.model) < 0) | (problem.summed_in >= 0))
        most = int(np.diff(problem.observation_starts).max())
        return Course(
            queue=self.queue,
            flow=self.flow,
            system=self.system,
            starts=records.starts,
            time=np.array(records.time) if dynamic else np.zeros(len(actions)),
            actions=actions,
            subpopulations=problem.subpopulations.copy(),
            **named_jets(("mean", "variance"), most),
            kind=np.zeros(most, np.int64),
            arguments=jets(most, len(problem.model.observation.further)),
            latest_start=0.0 if (problem.families == EVENT).any() else np.inf,
            steady=reach_steady_state.address if (actions & STEADIES).any() else 0,
            steady_state=self.steady.address,
        )

    def _compiled_for(self, struct: type[Struct]) -> dict[str, Any]:
        return {name: part for name, part in self.compiled.items() if name in struct.__annotations__}


def _eigensystem(size: int) -> Eigensystem:
    """It holds a matrix that equals no other, so that the first one is diagonalised."""
    squares = named_jets(("matrix", "reduced", "right", "left"), size, size)
    squares["matrix"][:] = np.nan
    return Eigensystem(**squares, found=size == 0)


_MOST_EARLIER = 2000
"""Doses in transit at a steady state, beyond those of the records."""


def new_history(problem: Problem, system: System, compiled: dict[str, Any], solver: tuple[int, Struct]) -> History:
    """It also tells the compiled equations how to bring the arrivals up to date."""
    routes, records, room = problem.program.routes, problem.records, 0
    if routes:
        given = np.bincount(records.subject, records.dosed * (1 + problem.doses["additional"])).max()
        room = len(routes) * (int(given) + _MOST_EARLIER)
    shared = ("last_time", "last_size", "arrival", "arrival_slope", "arrival_clock", "shapes", "measure_shapes")
    history = History(
        **{name: compiled[name] for name in shared},
        system=system,
        routes=np.array(routes, np.int64),
        travelling=jets(room, PARTS),
        route=np.zeros(room, np.int64),
        leaving=jets(2),
        send=send_doses.address if routes else 0,
        solver=solver[0],
        solver_state=solver[1].address,
    )
    if routes:
        compiled["hook"][0].view(np.int64)[:2] = sum_arrivals.address, history.address
    return history
