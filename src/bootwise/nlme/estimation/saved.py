"""A fit as plain numbers, and the same fit from them to the last bit, with nothing evaluated."""

from dataclasses import fields, replace
from typing import Self

import numpy as np

from bootwise.core.saved import ReasonCode, Saved, shaped
from bootwise.nlme.engine.optimiser.objective import ModeMemory
from bootwise.nlme.engine.problem import Problem
from bootwise.nlme.engine.solvers.system import SolverSettings
from bootwise.nlme.engine.subject.points import Sampling, levels
from bootwise.nlme.engine.workspace import Workspace, new_memory
from bootwise.nlme.estimation.accuracy import is_reachable
from bootwise.nlme.estimation.fit import Fit
from bootwise.nlme.estimation.optimum import Optimum, Point, evaluate_at
from bootwise.nlme.model.coordinates import Coordinates, Entry, Layout
from bootwise.nlme.model.methods import Method

_FOR_SCORING = {"information", "pull"}
"""Only a costly fit keeps these. If it did not count as one when it was saved, they take one evaluation."""


class SavedMethod(Saved):
    """How the objective was computed in the end, which may not be how it was first asked for."""

    name: str
    solver: SolverSettings
    sampling_level: int

    @classmethod
    def of(cls, problem: Problem) -> Self:
        return cls(name=problem.method.name, solver=problem.solver, sampling_level=problem.sampling.level)

    def applied(self, problem: Problem) -> Problem:
        if self.name not in Method.__members__ or self.sampling_level not in range(levels(problem.effects)):
            raise ValueError("it has a method that no fit uses")
        if not is_reachable(self.solver):
            raise ValueError("it has settings for the solver that no fit uses")
        used = replace(problem, method=Method[self.name], solver=self.solver, sampling=Sampling(self.sampling_level))
        return problem.computed_as(used)


class SavedPoint(Saved):
    """A `Point` at which the objective is defined. Its coordinates follow from the model and `scale`."""

    scale: np.ndarray
    x: np.ndarray
    ofv: float
    gradient: np.ndarray
    penalty_hessian: np.ndarray
    subject_ofv: np.ndarray
    scores: np.ndarray
    modes: dict[str, np.ndarray]
    flatness: np.ndarray

    @classmethod
    def of(cls, point: Point) -> Self:
        own = {name: getattr(point, name) for name in cls.model_fields if name != "scale"}
        own["modes"] = {name: part for name, part in point.modes.items() if len(part) or name not in _FOR_SCORING}
        return cls(scale=point.coordinates.scale, **own)

    def restored(self, problem: Problem) -> Point:
        size, subjects = len(problem.layout.names), problem.subjects
        coordinates = replace(Coordinates.of(problem.layout), scale=shaped(self.scale, size))
        memory, modes = new_memory(problem, slots=1), {}
        for part in fields(ModeMemory):
            slot = getattr(memory, part.name)
            if part.name not in _FOR_SCORING or len(slot) and part.name in self.modes:
                modes[part.name] = shaped(self.modes[part.name], *slot.shape).astype(slot.dtype)
        point = Point(
            problem=problem,
            coordinates=coordinates,
            x=shaped(self.x, size),
            ofv=self.ofv,
            gradient=shaped(self.gradient, size),
            penalty_hessian=shaped(self.penalty_hessian, size, size),
            subject_ofv=shaped(self.subject_ofv, subjects),
            scores=shaped(self.scores, subjects, size),
            modes=modes,
            flatness=shaped(self.flatness, subjects),
        )
        if len(memory.pull) and not modes.keys() >= _FOR_SCORING:
            return replace(point, modes=evaluate_at(Workspace(problem, coordinates), point.x, point).modes | modes)
        return point


class SavedOptimum(Saved):
    """An `Optimum`. Where the starting values alone led is left out, since only a note tells of that."""

    point: SavedPoint
    hessians: np.ndarray | None
    """None if the model was only evaluated, or the fit ran out of time."""
    reason: ReasonCode
    stalled: bool
    visits: int
    out_of_time: bool
    flip_flop_lead: float

    @classmethod
    def of(cls, optimum: Optimum) -> Self:
        return cls(
            point=SavedPoint.of(optimum.point),
            hessians=optimum.hessians if optimum.hessians.ndim == 3 else None,
            reason=int(optimum.reason),
            stalled=bool(optimum.stalled),
            visits=int(optimum.visits),
            out_of_time=optimum.out_of_time,
            flip_flop_lead=optimum.flip_flop_lead,
        )

    def restored(self, problem: Problem) -> Optimum:
        point = self.point.restored(problem)
        if self.hessians is None:
            hessians = np.full(1, np.nan) if self.out_of_time else np.zeros(0)
        else:
            hessians = shaped(self.hessians, problem.subjects, len(point.x), len(point.x))
        lead = self.flip_flop_lead
        return Optimum(point, hessians, self.reason, self.stalled, self.visits, None, self.out_of_time, lead)


class SavedFit(Saved):
    """A `Fit`. Its covariance follows from the subjects' scores and Hessians."""

    starts: dict[str, float]
    """By the estimates' names, in their order. They are the model's own unless they were rescaled."""
    method: SavedMethod
    optimum: SavedOptimum
    evaluated: bool
    rescaled: bool
    solver_difference: float | None
    left_laplace: bool

    @classmethod
    def of(cls, fit: Fit) -> Self:
        return cls(
            starts=_starts(fit.problem.layout),
            method=SavedMethod.of(fit.problem),
            optimum=SavedOptimum.of(fit.optimum),
            evaluated=fit.evaluated,
            rescaled=fit.rescaled,
            solver_difference=fit.solver_difference,
            left_laplace=fit.left_laplace,
        )

    def restored(self, problem: Problem) -> Fit:
        """`problem` is the one that was given to be fitted."""
        if list(self.starts) != problem.layout.names:
            raise ValueError("its estimates are not those of the model")
        if self.optimum.hessians is None and not (self.evaluated or self.optimum.out_of_time):
            raise ValueError("it lacks the subjects' Hessians")
        if self.starts != _starts(problem.layout):
            problem = replace(problem, model=problem.model.starting_at(self.starts))
        problem = self.method.applied(problem)
        optimum = self.optimum.restored(problem)
        return Fit(problem, optimum, self.evaluated, self.rescaled, self.solver_difference, self.left_laplace)


def _starts(layout: Layout) -> dict[str, float]:
    return {
        item.name: float(item.block.start[item.row, item.column] if isinstance(item, Entry) else item.start)
        for item in layout.items
    }
