"""The original fit from end to end: the starts, the search, and the check of the solver."""

import logging
import threading
import time
from dataclasses import replace

import numpy as np

from bootwise.compiled.halting import OutOfTime
from bootwise.core.progress import duration, showing
from bootwise.core.reasons import Reason
from bootwise.nlme.engine.cost import evaluation_seconds, visits_in_a_second
from bootwise.nlme.engine.problem import Problem
from bootwise.nlme.engine.watch import Watch, sharing_cores, watching
from bootwise.nlme.engine.workspace import Workspace
from bootwise.nlme.estimation.accuracy import (
    Verified,
    coarsened,
    marginal_fit,
    verified,
    with_coarse_solver,
    with_enough_points,
)
from bootwise.nlme.estimation.data_scale import objective_at_start, on_the_datas_scale
from bootwise.nlme.estimation.mixtures import refuse_impossible_shares
from bootwise.nlme.estimation.multistart import best_fit, displaces
from bootwise.nlme.estimation.optimum import Optimum, Point, evaluate_at
from bootwise.nlme.estimation.starts import starting_point
from bootwise.nlme.estimation.strategy import QUICK_SECONDS, USUAL_EVALUATIONS, USUAL_REFIT
from bootwise.nlme.model.coordinates import Coordinates

_LONG = 30
"""In seconds."""


def original_fit(given: Problem, evaluate: bool, time_limit: float | None = None) -> Verified:
    """Fit the problem, or only `evaluate` it at its starting values.

    The result's problem has the solver's settings that were needed, and another model if the starts were rescaled.
    """
    with watching(given, None if evaluate else time_limit) as watch, showing("Fitting", watch.state), sharing_cores():
        refuse_impossible_shares(given)
        try:
            first, start = with_coarse_solver(
                given.with_first_derivatives() if given.method.sampled else given, not evaluate
            )
            given = given if first.solver == given.solver else given.solved_with(first.solver)
            if evaluate:
                start = start if start and not given.method.sampled else starting_point(given, whole=False)
                start = with_enough_points(start) if given.method.sampled else start
                return verified(start.problem, Optimum(start, np.zeros(0), Reason.ok), fitting=False)
            _say_how_long(given, start)
            return verified(*_by_its_method(given, start, watch), fitting=True)
        except OutOfTime:
            watch.deadline = None
            return _cut_short(watch)


def _say_how_long(problem: Problem, start: Point | None) -> None:
    """Time a few subjects at the starts, and tell the user if the fit will be long. No result depends on this."""
    size = len(problem.layout.names)
    evaluations = USUAL_EVALUATIONS[0] + USUAL_EVALUATIONS[1] * size
    if evaluations * evaluation_seconds(problem) < _LONG or threading.current_thread() is not threading.main_thread():
        return
    counted = np.flatnonzero(problem.weights)
    few = np.isin(np.arange(problem.subjects), counted[:: -(-len(counted) // 8)])
    space = Workspace(problem.with_weights(few), Coordinates.of(problem.layout))
    near, began = (
        evaluate_at(space, space.coordinates.x(problem.layout.start()), start, whole=False),
        time.process_time(),
    )
    evaluate_at(space, near.x, near)
    seconds = (time.process_time() - began) * len(counted) / few.sum()
    if evaluations * seconds > _LONG:
        logging.getLogger("bootwise").warning(
            "This model is slow to solve. On one core, expect roughly %s for the fit, and %s for every 100 replicates.",
            duration(evaluations * seconds),
            duration(100 * USUAL_REFIT * seconds),
        )


def _by_its_method(given: Problem, start: Point | None, watch: Watch) -> tuple[Problem, Optimum]:
    """The marginal likelihood goes on from FOCE-I's search. It also takes over where Laplace's is only the default, and
    ends at a flat mode.
    """
    if not given.method.sampled:
        problem, optimum = coarsened(*_from_either_scale(given, start))
        if given.method_asked or not optimum.point.flat.any():
            return problem, optimum
    watch.turn_to(given.with_first_derivatives())
    problem, rough = coarsened(*_from_either_scale(watch.problem, start if given.method.sampled else None))
    watch.turn_to(problem.sampled_with(given.sampling), rough.point.natural)
    # First derivatives can flatter a likelihood that is not normal, so the given start may be the better.
    reached = evaluate_at(Workspace(watch.problem, rough.point.coordinates), rough.point.x, rough.point)
    if reached.failed_subject is not None or objective_at_start(watch.problem) < reached.ofv:
        reached = starting_point(watch.problem)
    optimum = marginal_fit(reached)
    return optimum.point.problem, replace(optimum, flip_flop_lead=rough.flip_flop_lead)


def _cut_short(watch: Watch) -> Verified:
    """The best values so far, which take one more evaluation."""
    problem, point = watch.problem, None
    if watch.natural is not None:
        coordinates = Coordinates.of(problem.layout).around(watch.natural)
        point = evaluate_at(Workspace(problem, coordinates), coordinates.x(watch.natural))
    if point is None or point.failed_subject is not None:
        point = starting_point(problem)
    return Verified(problem, Optimum(point, np.full(1, np.nan), Reason.not_converged, out_of_time=True))


def _from_either_scale(given: Problem, known: Point | None = None) -> tuple[Problem, Optimum]:
    """Fit from starts that have been brought to the data's scale.

    One wild start looks like a change of units, so the given starts are tried too, if that is quick or the others fail.
    """
    problem = on_the_datas_scale(given)
    optimum = best_fit(problem, known if known and problem is given else starting_point(problem))
    if problem is given:
        return problem, optimum
    space, failed = Workspace(given, Coordinates.of(given.layout)), optimum.reason != Reason.ok
    start = evaluate_at(space, space.coordinates.x(given.layout.start()))
    if start.failed_subject is None and (failed or optimum.visits < QUICK_SECONDS * visits_in_a_second(given)):
        other = best_fit(given, start)
        if other.reason == Reason.ok and displaces(space, other.point, optimum.point, not failed):
            return given, other
    return problem, optimum
