"""What a user is told of how a fit was reached, and of what makes its objective uncertain."""

import math
from collections.abc import Iterator, Sequence

import numpy as np

from bootwise.core.notes import Note
from bootwise.core.reasons import Reason
from bootwise.nlme.engine.cost import visits_in_a_second
from bootwise.nlme.engine.problem import Problem
from bootwise.nlme.engine.solvers.system import SolverSettings
from bootwise.nlme.engine.workspace import Workspace
from bootwise.nlme.estimation.accuracy import AGREEMENT, allowed_error
from bootwise.nlme.estimation.fit import Fit
from bootwise.nlme.estimation.optimum import Optimum, with_best_modes
from bootwise.nlme.estimation.strategy import FULL, MATERIAL

_SECONDS_FOR_MODES = 5


@np.errstate(all="ignore")
def fit_notes(fit: Fit) -> list[Note]:
    problem, optimum = fit.problem, fit.optimum
    own = _mode_notes(problem, optimum) if fit.evaluated else _search_notes(problem, optimum, fit.rescaled)
    return [*_accuracy_notes(fit), *own, *_data_notes(fit)]


def _data_notes(fit: Fit) -> Iterator[Note]:
    problem, flat = fit.problem, fit.optimum.point.flat
    if flat.any():
        yield Note("fit.flat_mode", subjects=problem.records.subject_labels[flat])
    if not fit.evaluated and not np.ptp(problem.measured):
        yield Note("fit.one_response", value=problem.measured[0])
    if fit.converged and problem.subjects == 1:
        yield Note("fit.one_subject")
    if fit.unidentified.any():
        yield Note("fit.unidentified", names=np.array(problem.layout.names)[fit.unidentified])


def _accuracy_notes(fit: Fit) -> Iterator[Note]:
    tolerance, difference = fit.problem.solver.tolerance, fit.solver_difference or 0.0
    if math.isnan(difference):
        yield Note("fit.solver_unchecked")
    elif difference > AGREEMENT:
        yield Note("fit.solver_error", tolerance=tolerance, difference=difference)
    elif tolerance < SolverSettings().tolerance:
        yield Note("fit.solver_tightened", tolerance=tolerance)
    if fit.left_laplace:
        yield Note("fit.left_laplace")
    if fit.ofv_error is not None and not fit.ofv_error <= allowed_error(fit.problem):
        yield Note("fit.sampling_error", error=fit.ofv_error)


def _mode_notes(problem: Problem, optimum: Optimum) -> Iterator[Note]:
    """An evaluation seeks the modes from zero alone, as NONMEM does. Where it is quick, others are sought too."""
    space, point = Workspace(problem, optimum.point.coordinates), optimum.point
    visits = 10 * problem.subjects * len(FULL.mode_starts(problem.effects))
    quick = visits <= _SECONDS_FOR_MODES * visits_in_a_second(problem)
    if quick and (fall := point.ofv - with_best_modes(space, point, whole=False).ofv) > MATERIAL:
        yield Note("fit.better_modes", fall=fall)


def _search_notes(problem: Problem, optimum: Optimum, rescaled: bool) -> Iterator[Note]:
    if optimum.out_of_time:
        yield Note("fit.out_of_time")
    if rescaled:
        yield Note("fit.rescaled")
    if (first := optimum.first) is not None:
        gap = first.point.ofv - optimum.point.ofv
        yield Note("fit.other_starts", gap=gap) if first.reason == Reason.ok else Note("fit.starts_failed")
    if optimum.flip_flop_lead > MATERIAL:
        yield Note("fit.flip_flop", lead=optimum.flip_flop_lead)
    cornered = optimum.point.at_corner
    if cornered.any() and problem.corner_parameters:
        yield Note("fit.corner", subjects=problem.records.subject_labels[cornered])
    if optimum.reason == Reason.ok and optimum.stalled:
        yield Note("fit.stalled")


def boundary_notes(fit: Fit, zero: Sequence[str]) -> Iterator[Note]:
    """A spread that is `zero` still has its upper limit, from the profile. Nothing stands in for the rest."""
    bound = [name for name, on in zip(fit.estimates, fit.on_boundary) if on and name not in zero]
    if zero:
        yield Note("fit.zero_spread", names=zero)
    if bound and not fit.evaluated:
        yield Note("fit.boundary", names=bound)
