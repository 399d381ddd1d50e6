"""The fit of a run of format 1 or 2, from the estimates that it reported. They are measured, and never moved."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from bootwise.core.errors import InputError
from bootwise.core.progress import showing
from bootwise.core.reasons import Reason
from bootwise.nlme.engine.problem import Problem
from bootwise.nlme.engine.subject.points import Sampling, levels, sampling_points
from bootwise.nlme.engine.watch import sharing_cores
from bootwise.nlme.engine.workspace import Workspace
from bootwise.nlme.estimation.accuracy import tightened_to, with_enough_steps
from bootwise.nlme.estimation.data_scale import on_the_datas_scale
from bootwise.nlme.estimation.fit import Fit
from bootwise.nlme.estimation.optimum import Optimum, Point, evaluate_at, subject_hessians, with_best_modes
from bootwise.nlme.model.coordinates import Coordinates
from bootwise.resampling.saved_fits import ReportedFit

_SAME_MODES = 1e-3
"""Modes that give the reported objective to within this are taken for those that the fit had."""


@np.errstate(all="ignore")
def reported_fit(given: Problem, names: Sequence[str], reported: ReportedFit) -> Fit:
    """`names` are the results that the problem's estimated values were reported as."""
    summary, estimates = reported.summary["fit"], [reported.estimate(name) for name in names]
    evaluated = bool(summary["evaluated_only"])
    with showing("Opening", lambda: "the saved estimates"), sharing_cores():
        stepped = with_enough_steps(given)[0]
        scaled = stepped if evaluated else on_the_datas_scale(stepped)
        problem = _computed_as(scaled, summary)
        natural = _natural(problem, np.array([estimate.value for estimate in estimates], float))
        space = Workspace(problem, Coordinates.of(problem.layout).around(natural))
        point = _as_reported(space, space.coordinates.x(natural), reported)
        hessians = np.zeros(0) if evaluated else subject_hessians(space, point)
    reason: int = Reason.ok
    if not (evaluated or summary["converged"]):
        failures = (each.reason for each in estimates if each.reason not in (Reason.ok, Reason.not_identified))
        reason = next(failures, Reason.not_converged)
    difference = None
    if "solver" in summary:
        difference = np.nan if summary["solver"]["difference"] is None else summary["solver"]["difference"]
    optimum = Optimum(point, hessians, reason, bool(summary.get("stalled")))
    left_laplace = problem.method.sampled and not given.method.sampled
    return Fit(problem, optimum, evaluated, scaled is not stepped, difference, left_laplace)


def _computed_as(problem: Problem, summary: Mapping[str, Any]) -> Problem:
    """With the solver's tolerance, the method and the number of points that the fit ended with."""
    if "solver" in summary:
        problem = tightened_to(problem, summary["solver"]["tolerance"])
    if summary["method"] != "imp":
        return problem
    for level in range(levels(problem.effects)):
        if sampling_points(problem.effects, Sampling(level))[1].shape[1] >= summary["points"]:
            break
    return problem.sampled_with(Sampling(level))


def _natural(problem: Problem, values: np.ndarray) -> np.ndarray:
    """A correlation of 1 is a zero on the factor's diagonal, which rounding would take off its boundary."""
    natural = problem.layout.natural(values)
    return np.where(Coordinates.of(problem.layout).through_zero & (natural**2 < 1e-13 * values), 0, natural)


def _as_reported(space: Workspace, x: np.ndarray, reported: ReportedFit) -> Point:
    """The point at x with the modes that come nearest to giving the reported objective."""
    ofv, found = reported.summary["fit"]["ofv"], []
    for point in _with_each_set_of_modes(space, x, reported):
        if point.failed_subject is None:
            if ofv is None or abs(point.reported_ofv - ofv) < _SAME_MODES:
                return point
            found.append(point)
    if not found:
        raise InputError("The objective is undefined at the estimates that this run saved. Run its plan again.")
    return min(found, key=lambda point: abs(point.reported_ofv - ofv))


def _with_each_set_of_modes(space: Workspace, x: np.ndarray, reported: ReportedFit) -> Iterator[Point]:
    """The modes are sought from zero, then from the run's table of them, and last from every start."""
    problem = space.problem
    yield (cold := evaluate_at(space, x))
    effects = _effects(problem, reported.individuals())
    if effects is not None:
        u = effects @ np.linalg.pinv(problem.layout.omega_factor_at(cold.natural)).T
        modes = {"u": np.repeat(u, len(problem.model.mixture) or 1, axis=0), "usable": 0 * cold.modes["usable"]}
        yield evaluate_at(space, x, replace(cold, modes=cold.modes | modes))
    yield with_best_modes(space, cold)


def _effects(problem: Problem, individuals: pd.DataFrame | None) -> np.ndarray | None:
    """Each subject's random effects, with zero for any that the table lacks."""
    if individuals is None or not problem.effects:
        return None
    own = individuals.reindex(index=problem.records.subject_labels, columns=list(problem.model.effect_names))
    return np.nan_to_num(own.apply(pd.to_numeric, errors="coerce").to_numpy(float), posinf=0, neginf=0)
