"""What a user is told of how a fit was reached, and of what makes its objective uncertain."""

import math
from collections.abc import Sequence

import numpy as np

from bootwise.core.errors import listing
from bootwise.core.reasons import Reason
from bootwise.nlme.engine.optimiser.search import FLAT
from bootwise.nlme.engine.problem import Problem
from bootwise.nlme.engine.solvers.system import SolverSettings
from bootwise.nlme.engine.workspace import Workspace
from bootwise.nlme.estimation.accuracy import AGREEMENT, allowed_error
from bootwise.nlme.estimation.fit import Fit
from bootwise.nlme.estimation.optimum import Optimum, with_best_modes
from bootwise.nlme.estimation.strategy import FULL, MATERIAL, visits_in_a_second

_SECONDS_FOR_MODES = 5


@np.errstate(all="ignore")
def fit_notes(fit: Fit) -> list[str]:
    point, names = fit.optimum.point, np.array(fit.problem.layout.names)
    problem, optimum = fit.problem, fit.optimum
    notes = _mode_notes(problem, optimum) if fit.evaluated else _search_notes(problem, optimum, fit.rescaled)
    limit = min(FLAT, point.flatness.max()) if optimum.reason == Reason.flat_mode else FLAT
    notes = _solver_notes(problem, fit.solver_difference) + _sampling_notes(fit) + notes
    if problem.method.laplacian and (flat := ~(point.flatness < limit)).any():
        notes.append(
            f"The mode of ID {listing(problem.records.subject_labels[flat])} is flat. Laplace's objective "
            "falls without limit there, so this is no minimum. Use --method imp."
        )
    if not fit.evaluated and not np.ptp(measured := problem.measured):
        notes.append(f"Every DV is {measured[0]:g}, so the data say little. Check the DV column and --where.")
    if fit.converged and problem.subjects == 1:
        notes.append("One subject cannot show how subjects vary, so there is no asymptotic interval.")
    if fit.unidentified.any():
        notes.append(
            f"The model is not identified: other values of {', '.join(names[fit.unidentified])} fit the data "
            "as well. Fix one of them, or simplify the model."
        )
    return notes


def _sampling_notes(fit: Fit) -> list[str]:
    notes = []
    if fit.left_laplace:
        notes.append(
            "Laplace's objective has no minimum for these data: it falls without limit as a subject's mode turns flat. "
            "So the fit went on with --method imp, which takes the marginal likelihood that Laplace's method "
            "approximates. Compare this objective only with others by imp."
        )
    if fit.ofv_error is not None and not fit.ofv_error <= allowed_error(fit.problem):
        notes.append(
            f"WARNING: even with the most points, the objective has an error of about {fit.ofv_error:.2g}. Do not rely "
            "on a difference in objectives that is not several times that."
        )
    return notes


def _solver_notes(problem: Problem, difference: float | None) -> list[str]:
    tolerance = problem.solver.tolerance
    if difference is not None and math.isnan(difference):
        return ["WARNING: the equations could not be solved again more finely, so the solver's error is unchecked."]
    if difference is not None and difference > AGREEMENT:
        return [
            f"WARNING: at a tolerance of {tolerance:g}, a finer solution of the equations still moves the objective by "
            f"{difference:.3g}, so it is no more exact than that. Look for a jump at a test on an amount, or a "
            "residual error near zero."
        ]
    tightened = f"The solver's tolerance was tightened to {tolerance:g}, since a finer solution changed the objective."
    return [tightened] if tolerance < SolverSettings().tolerance else []


def _mode_notes(problem: Problem, optimum: Optimum) -> list[str]:
    """An evaluation seeks the modes from zero alone, as NONMEM does. Where it is quick, others are sought too."""
    space, point = Workspace(problem, optimum.point.coordinates), optimum.point
    visits = 10 * problem.subjects * len(FULL.mode_starts(problem.effects))
    if visits > _SECONDS_FOR_MODES * visits_in_a_second(space):
        return []
    fall = point.ofv - with_best_modes(space, point).ofv
    note = (
        "Each subject's mode was sought from zero, as NONMEM seeks it. Some have a better one, which a fit would "
        f"use, and with those the objective is {fall:.3f} lower."
    )
    return [note] if fall > MATERIAL else []


def _search_notes(problem: Problem, optimum: Optimum, rescaled: bool) -> list[str]:
    notes = []
    if optimum.out_of_time:
        notes.append(
            "The fit reached its time limit. The estimates are the best values so far, and not the optimum. Give them "
            "with --start to go on from there, or raise --time-limit."
        )
    if rescaled:
        notes.append(
            "The starting values imply values or errors of another size than the data's, so they were rescaled. "
            "Check that AMT and DV are in the units that the parameters assume."
        )
    if (first := optimum.first) is not None:
        gap = first.point.ofv - optimum.point.ofv
        ended = f"an objective {gap:+.2f} from this one" if first.reason == Reason.ok else "no convergence"
        notes.append(f"The starting values led to {ended}. This fit came from a search of other starts.")
    if optimum.flip_flop_lead > MATERIAL:
        notes.append(
            "A flip-flop solution, with absorption slower than elimination, has an objective "
            f"{optimum.flip_flop_lead:.1f} lower. Oral data alone cannot settle which is right. To use it, start "
            "close to it."
        )
    if (
        cornered := (optimum.point.modes["usable"] == 0).reshape(problem.subjects, -1).any(axis=1)
    ).any() and problem.corner_parameters:
        notes.append(
            f"The mode of ID {listing(problem.records.subject_labels[cornered])} lies on a corner, as when a "
            "subject's lag equals a sampling time. The objective jumps there, so it is uncertain by a few units "
            "and a fit may not converge. A lag with no random effect, or transit compartments, avoids this."
        )
    if optimum.reason == Reason.ok and optimum.stalled:
        notes.append(
            "The fit stalled: a fall in the objective is still predicted, but no step finds one, as at a corner "
            "that a lag makes. The asymptotic intervals assume a smooth minimum, so prefer the bootstrap's."
        )
    return notes


def boundary_notes(fit: Fit, zero: Sequence[str]) -> list[str]:
    """A spread that is `zero` still has its upper limit, from the profile. Nothing stands in for the rest."""
    bound = [name for name, on in zip(fit.estimates, fit.on_boundary) if on and name not in zero]
    notes = []
    if zero:
        notes.append(
            f"The fit puts {listing(zero)} at zero, or next to it: the data cannot tell that variation from the rest. "
            "That does not show that there is none. The default interval says how large it could be."
        )
    if bound and not fit.evaluated:
        notes.append(
            f"The fit lies on a boundary in {listing(bound)}: a bound, a variance of zero, or a correlation of 1 or "
            "-1. An interval for a value on a boundary may not have its stated coverage."
        )
    return notes
