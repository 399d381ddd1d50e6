"""One thread's memory for one model and data set, and the engine as Python calls it."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from bootwise.compiled.structs import Struct, jets
from bootwise.compiled.vectors import DIRECTIONS, LANES
from bootwise.expressions.machine import MachineCode, compile_functions
from bootwise.pk.coordinates import Coordinates
from bootwise.pk.engine.course import DOSES, EMPTIES, OBSERVES, REFRESHES, RESETS, STEADIES, Course, predict
from bootwise.pk.engine.descent import Descent
from bootwise.pk.engine.dosing import Doses, Queue
from bootwise.pk.engine.eigen import Eigensystem, diagonalise
from bootwise.pk.engine.exponential import advance_exactly, new_exponential
from bootwise.pk.engine.flow import Flow
from bootwise.pk.engine.integration import integrate, new_integrator
from bootwise.pk.engine.likelihood import ADDED, OWN, SCALED, Likelihood
from bootwise.pk.engine.modes import Mode
from bootwise.pk.engine.objective import SHELVES, Objective, Shelves, evaluate_objective
from bootwise.pk.engine.search import Search, minimise
from bootwise.pk.engine.share import Share
from bootwise.pk.engine.steady import Steady, new_steady, reach_steady_state
from bootwise.pk.engine.system import System
from bootwise.pk.engine.tape import Tape
from bootwise.pk.problem import Problem

_MAX_OVERLAP = 1000
"""Infusions that can run at once, beyond one for each dose record."""
_TAPE_LENGTH = 200_000


@dataclass(frozen=True, eq=False)
class Workspace:
    """Builds each struct on first use, from the equations up to the search."""

    problem: Problem
    coordinates: Coordinates

    @cached_property
    def code(self) -> MachineCode:
        return compile_functions(list(self.problem.program.functions.values()))

    @cached_property
    def system(self) -> System:
        program, n = self.problem.program, len(self.problem.model.compartments)
        slots = jets(max(region.stop for region in program.regions.values()))
        slots[list(program.presets), 0] = list(program.presets.values())
        parts: dict[str, Any] = {name: slots[region] for name, region in program.regions.items() if name != "memo"}
        side = n if program.linear else 0
        parts["matrix"] = parts["matrix"].reshape(side, side, LANES)
        parts.update(zip(program.functions, self.code.addresses))
        return System(
            **parts,
            slots=slots,
            infusion=jets(n),
            span=jets(1),
            scales=jets(1) + np.eye(LANES)[0],
            tape=Tape(entries=np.zeros(_TAPE_LENGTH)),
            watched=program.watched,
            columns=program.columns,
        )

    @cached_property
    def solver(self) -> tuple[int, Struct]:
        """The general solver's address, and its state."""
        if self.problem.program.linear:
            return advance_exactly.address, new_exponential(self.system)
        return integrate.address, new_integrator(self.system)

    @cached_property
    def flow(self) -> Flow:
        n = len(self.system.amounts)
        squares = _jets(("matrix", "reduced", "right", "left"), n, n)
        squares["matrix"][:] = np.nan
        return Flow(
            system=self.system,
            eigen=Eigensystem(**squares, found=n == 0),
            diagonalise=diagonalise.address,
            solver=self.solver[0],
            solver_state=self.solver[1].address,
            modal=jets(n),
            drive=jets(n),
        )

    @cached_property
    def queue(self) -> Queue:
        records = self.problem.records
        room = 2 * int(np.bincount(records.subject, records.dosed).max()) + _MAX_OVERLAP
        return Queue(
            flow=self.flow,
            doses=Doses(**self.problem.doses),
            **_jets(("due", "detail"), room),
            record=np.zeros(room, np.int64),
            given=np.zeros(room, np.int64),
        )

    @cached_property
    def steady(self) -> Steady:
        return new_steady(self.queue)

    @cached_property
    def course(self) -> Course:
        problem, records, doses = self.problem, self.problem.records, self.queue.doses
        dynamic = bool(problem.model.compartments)
        actions = REFRESHES * problem.program.refresh + RESETS * (records.first | records.resets)
        actions[records.observed] += OBSERVES
        if dynamic:
            actions += DOSES * (records.dosed & (doses.size > 0)) + STEADIES * (records.dosed & (doses.steady > 0))
            actions += EMPTIES * (records.compartment_numbers(problem.model) < 0)
        most = int(np.diff(problem.observation_starts).max())
        return Course(
            queue=self.queue,
            starts=records.starts,
            time=np.array(records.time) if dynamic else np.zeros(len(actions)),
            actions=actions,
            **_jets(("mean", "variance"), most),
            kind=np.zeros(most, np.int64),
            steady=reach_steady_state.address if (actions & STEADIES).any() else 0,
            steady_state=self.steady.address,
        )

    @cached_property
    def likelihood(self) -> Likelihood:
        problem, q, most = self.problem, self.problem.effects, len(self.course.kind)
        variables = q + problem.layout.thetas
        ties = {q + k: tie for k, tie in problem.ties.items()}
        own = [k for k in range(variables) if k not in ties]
        turns = max(1, -(-len(own) // DIRECTIONS))
        return Likelihood(
            course=self.course,
            predict=predict.address,
            interaction=problem.interaction,
            numerical=not problem.program.linear or bool(self.course.steady),
            linearised=problem.method == "fo",
            starts=problem.observation_starts,
            responses=problem.observations.copy(),
            point=np.zeros(variables),
            direction=np.array([ties[k].effect if k in ties else own.index(k) for k in range(variables)], np.int64),
            tie=np.array(
                [(SCALED if ties[k].scaled else ADDED) if k in ties else OWN for k in range(variables)], np.int64
            ),
            nudge=np.zeros(q),
            term=jets(turns),
            **_jets(("first", "second", "typical_mean", "typical_variance"), most, turns),
            **_zeros(("weight", "weight_slope"), most),
            rows=jets(q, turns),
            information=np.zeros((q, q)),
            typical_slope=jets(most, turns, q),
        )

    @cached_property
    def share(self) -> Share:
        likelihood, q = self.likelihood, self.problem.effects
        factor, elements = self.problem.layout.omega_factor()
        mode = Mode(
            likelihood=likelihood,
            factor=factor,
            diagonal=all(len(block.start) == 1 for block in self.problem.model.omega),
            **_zeros(("u", "gradient", "known", "step", "origin", "change", "residue"), q),
            **_zeros(("fisher", "correction", "matrix", "cholesky"), q, q),
        )
        return Share(
            mode=mode,
            elements=elements,
            laplace=self.problem.method == "laplace",
            curvature=np.zeros((q, len(likelihood.point))),
            **_zeros(("information", "gain", "spread"), q, q),
            tilt=jets(len(likelihood.term)),
            pulls=np.zeros((len(likelihood.weight), 2 * q)),
            rows=jets(q, len(likelihood.term)),
            **_zeros(("adjoint", "moved"), q),
            total=np.zeros(len(likelihood.point)),
        )

    @cached_property
    def objective(self) -> Objective:
        subjects, q, size = self.problem.subjects, self.problem.effects, len(self.coordinates.scale)
        rows = SHELVES * subjects
        shelves = Shelves(
            **_zeros(("x", "slope"), SHELVES, size),
            **_zeros(("u", "offset"), rows, q),
            level=np.zeros(rows),
            usable=np.zeros(rows, np.int64),
            curvature=np.zeros((rows, *self.share.curvature.shape)),
            excess=np.zeros((rows, q, q)),
        )
        spread = np.linalg.norm(self.problem.layout.omega_factor()[0], axis=1)
        return Objective(
            share=self.share,
            shelves=shelves,
            curved=self.coordinates.curved.astype(np.int64),
            anchor=self.coordinates.anchor,
            scale=self.coordinates.scale,
            start_spread=np.where(spread > 0, spread, 1),
            weights=np.ones(subjects),
            scout=np.zeros(q),
            **_zeros(("x", "gradient", "shift"), size),
            **_zeros(("shares", "flatness"), subjects),
            scores=np.zeros((subjects, size)),
        )

    @cached_property
    def descent(self) -> Descent:
        coordinates, size = self.coordinates, len(self.coordinates.scale)
        return Descent(
            objective=self.objective,
            evaluate=evaluate_objective.address,
            lower=coordinates.x(coordinates.lower),
            upper=coordinates.x(coordinates.upper),
            through_zero=coordinates.through_zero.astype(np.int64),
            held=np.zeros(size, np.int64),
            **_zeros(("x", "gradient", "step", "origin", "change", "pushed"), size),
            **_zeros(("guess", "hessian", "matrix", "cholesky"), size, size),
        )

    def search(self, scouts: np.ndarray) -> Search:
        return Search(descent=self.descent, scouts=scouts, minimise=minimise.address)


def _zeros(names: tuple[str, ...], *shape: int) -> dict[str, Any]:
    return {name: np.zeros(shape) for name in names}


def _jets(names: tuple[str, ...], *shape: int) -> dict[str, Any]:
    return {name: jets(*shape) for name in names}
