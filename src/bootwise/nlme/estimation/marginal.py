"""Fit by the marginal likelihood, with as many points as it takes for their error not to matter."""

import math
from dataclasses import replace

import numpy as np

from bootwise.nlme.engine.problem import Problem
from bootwise.nlme.engine.subject.points import SETS, Sampling, is_quadrature, levels
from bootwise.nlme.engine.workspace import Workspace
from bootwise.nlme.estimation.fitting import Optimum, Point, evaluate_at, fit

_SHIFTS = 3


def allowed_error(problem: Problem) -> float:
    """The error in the objective that does not matter. A quadrature's is a bias, and is cheap to keep smaller."""
    return (0.03 if is_quadrature(problem.effects) else 0.3) * math.sqrt(max(problem.subjects / 50, 1))


def sampling_error(point: Point) -> float:
    """How far a finer quadrature moves the objective, or its standard deviation over other sets of Sobol points."""
    problem = point.problem
    if is_quadrature(problem.effects):
        return abs(_with_points(point, Sampling(problem.sampling.level + 1)).ofv - point.ofv)
    others = [_with_points(point, replace(problem.sampling, shift=shift + 1)) for shift in range(_SHIFTS)]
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
    """Descend from a start, and again with more points if the optimum needs them."""
    optimum = fit(start.problem, start)
    while (finer := with_enough_points(optimum.point)) is not optimum.point:
        optimum = fit(finer.problem, finer)
    return optimum


def _with_points(point: Point, sampling: Sampling) -> Point:
    return evaluate_at(Workspace(point.problem.sampled_with(sampling), point.coordinates), point.x, point)
