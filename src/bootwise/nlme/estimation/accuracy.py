"""Check that the solver and the points of the marginal likelihood are fine enough, and refine them if not."""

import math
from dataclasses import dataclass, replace

import numpy as np

from bootwise.core.reasons import Reason
from bootwise.nlme.engine.cost import is_costly
from bootwise.nlme.engine.problem import Problem
from bootwise.nlme.engine.solvers.system import OUT_OF_STEPS, SolverSettings
from bootwise.nlme.engine.subject.points import SETS, Sampling, is_quadrature, levels
from bootwise.nlme.engine.workspace import Workspace
from bootwise.nlme.estimation.optimum import Optimum, Point, converge, descend, evaluate_at
from bootwise.nlme.estimation.strategy import GLANCE
from bootwise.nlme.model.coordinates import Coordinates

AGREEMENT = 0.01
"""How far the finer solution may differ, in the objective and in each subject's part of it."""
_ASTRAY = 0.1
"""A coarse solver that is out by more for any subject may have led its search astray, as in a tail that it ignores."""
MOST_STEPS = 500_000
_ACCURACIES = ((1e-6, 1), (1e-8, 4), (1e-9, 16), (1e-10, 64), (1e-11, 256))
"""Each tolerance, with its least number of steps. A fit is checked against the one two further on.

A coarse solver stands before the first.
"""


@dataclass(frozen=True, eq=False)
class Verified:
    """A fit, with the problem whose solver's settings gave it."""

    problem: Problem
    optimum: Optimum
    difference: float | None = None
    """How far the finer solution differs. It is NaN if there was none, and None if the equations are solved exactly."""


def with_enough_steps(problem: Problem, whole: bool = False) -> tuple[Problem, Point | None]:
    """The problem with ten times the steps that its start needs, if a long gap needs more than are first allowed.

    If it is the same problem, and its start was evaluated on the way, that comes with it.
    """
    coordinates, needed, start = Coordinates.of(problem.layout), problem, None
    while not problem.program.linear and needed.solver.max_steps < MOST_STEPS:
        space = Workspace(needed, coordinates)
        start = evaluate_at(space, coordinates.x(problem.layout.start()), whole=whole)
        if start.reason != Reason.not_integrated or space.system.trouble != OUT_OF_STEPS:
            break
        needed = _allowed_more(needed)
    if needed is not problem:
        return _allowed_more(needed), None
    return problem, start if start and start.failed_subject is None else None


def with_coarse_solver(problem: Problem, fitting: bool) -> tuple[Problem, Point | None]:
    """Find the modes of a costly problem's start with a coarse solver. A fit keeps that, if the usual one agrees."""
    if problem.program.linear or not is_costly(problem):
        return with_enough_steps(problem, fitting)
    coarse, coordinates = problem.solved_with(replace(problem.solver, coarse=True)), Coordinates.of(problem.layout)
    rough = evaluate_at(Workspace(coarse, coordinates), coordinates.x(problem.layout.start()), whole=False)
    if rough.failed_subject is not None or (usual := _solved_again(problem, rough, whole=False)) is None:
        return with_enough_steps(problem, fitting)
    gaps = np.abs(rough.subject_ofv - usual.subject_ofv)
    if gaps.max() > _ASTRAY:
        return with_enough_steps(problem, fitting)
    if not fitting:
        return problem, usual
    chosen = coarse if problem.weights @ gaps < AGREEMENT else problem
    return chosen, _solved_again(chosen, usual)


def coarsened(problem: Problem, optimum: Optimum) -> tuple[Problem, Optimum]:
    """Go on with a coarse solver if it agrees at the optimum, though it did not at a start that was far away."""
    settled = optimum.reason == Reason.ok and not optimum.stalled and problem.solver == SolverSettings()
    if problem.program.linear or not (settled and is_costly(problem)):
        return problem, optimum
    coarse = problem.solved_with(replace(problem.solver, coarse=True))
    point = _solved_again(coarse, optimum.point)
    if point is None or not problem.weights @ np.abs(point.subject_ofv - optimum.point.subject_ofv) < AGREEMENT:
        return problem, optimum
    return coarse, replace(optimum, point=point)


def verified(problem: Problem, optimum: Optimum, fitting: bool) -> Verified:
    """Tighten the solver until a finer one agrees with it. If `fitting`, the fit is repeated at each setting."""
    if problem.program.linear:
        return Verified(problem, optimum)
    first = [tolerance for tolerance, _ in _ACCURACIES].index(problem.solver.tolerance) - problem.solver.coarse
    for accuracy in range(first, len(_ACCURACIES) - 2):
        finer = (_solved_again(_at_accuracy(problem, accuracy + further), optimum.point, False) for further in (2, 1))
        fine = next((point for point in finer if point is not None), None)
        if fine is None:
            return Verified(problem, optimum, np.nan)
        gaps = fine.subject_ofv - optimum.point.subject_ofv
        difference = float(max(abs(fine.ofv - optimum.point.ofv), np.abs(gaps).max()))
        if difference <= AGREEMENT or accuracy == len(_ACCURACIES) - 3:
            break
        tighter = _at_accuracy(problem, accuracy + 1)
        start = _solved_again(tighter, optimum.point, fitting)
        if start is None:
            break
        again = converge(tighter, start) if fitting else replace(optimum, point=start)
        problem, optimum = tighter, replace(again, flip_flop_lead=optimum.flip_flop_lead)
    return Verified(problem, optimum, difference)


def tightened_to(problem: Problem, tolerance: float) -> Problem:
    """The problem with the settings that `verified` has reached when it stops at this tolerance."""
    for accuracy, (own, _) in enumerate(_ACCURACIES):
        if tolerance <= own < problem.solver.tolerance:
            problem = _at_accuracy(problem, accuracy)
    return problem


def is_reachable(solver: SolverSettings) -> bool:
    """Whether a fit can end with these settings. Tightening allows under a hundred times the steps."""
    return (solver.tolerance, solver.least_steps) in _ACCURACIES and 0 < solver.max_steps <= 100 * MOST_STEPS


def _solved_again(problem: Problem, point: Point, whole: bool = True) -> Point | None:
    again = evaluate_at(Workspace(problem, point.coordinates), point.x, point, whole)
    return again if again.failed_subject is None else None


def _at_accuracy(problem: Problem, accuracy: int) -> Problem:
    """The problem with one of the _ACCURACIES. Steps shorten as the fifth root of the tolerance."""
    tolerance, least_steps = _ACCURACIES[accuracy]
    more = (problem.solver.tolerance / tolerance) ** 0.2
    return problem.solved_with(SolverSettings(tolerance, least_steps, round(2 * more * problem.solver.max_steps)))


def _allowed_more(problem: Problem) -> Problem:
    return problem.solved_with(replace(problem.solver, max_steps=min(10 * problem.solver.max_steps, MOST_STEPS)))


_SHIFTS = 3


def allowed_error(problem: Problem) -> float:
    """The error in the objective that does not matter. A quadrature's is a bias, and is cheap to keep smaller."""
    return (0.03 if is_quadrature(problem.effects) else 0.3) * math.sqrt(max(problem.subjects / 50, 1))


def sampling_error(point: Point) -> float:
    """How far a finer quadrature moves the objective, or its standard deviation over other sets of Sobol points."""
    problem = point.problem
    if is_quadrature(problem.effects):
        return abs(_with_points(point, Sampling(problem.sampling.level + 1), False).ofv - point.ofv)
    others = [_with_points(point, replace(problem.sampling, shift=shift + 1), False) for shift in range(_SHIFTS)]
    if any(other.failed_subject is not None for other in others):
        return math.inf
    sets = np.arange(problem.subjects) % SETS
    parts = [np.bincount(sets, problem.weights * each.subject_ofv) for each in (point, *others)]
    return float(np.sqrt(np.var(parts, axis=0, ddof=1).sum()))


def with_enough_points(point: Point) -> Point:
    """The same x, with points added until their error does not matter or there can be no more."""
    for level in range(point.problem.sampling.level + 1, levels(point.problem.effects)):
        if sampling_error(point) <= allowed_error(point.problem):
            break
        finer = _with_points(point, Sampling(level))
        if finer.failed_subject is not None:
            break
        point = finer
    return point


def marginal_fit(start: Point) -> Optimum:
    """Descend from a start, and again with more points if the optimum needs them.

    A costly fit first goes only near the optimum to learn that, since each whole fit measures a Hessian.
    """
    if is_costly(start.problem):
        start = with_enough_points(descend(Workspace(start.problem, start.coordinates), start, GLANCE).point)
    optimum = converge(start.problem, start)
    while (finer := with_enough_points(optimum.point)) is not optimum.point:
        optimum = converge(finer.problem, finer)
    return optimum


def _with_points(point: Point, sampling: Sampling, whole: bool = True) -> Point:
    return evaluate_at(Workspace(point.problem.sampled_with(sampling), point.coordinates), point.x, point, whole)
