"""The objective at the starting values, and why it is undefined there if it is."""

import numpy as np

from bootwise.core import reasons
from bootwise.core.errors import InputError
from bootwise.core.reasons import Reason
from bootwise.nlme.data.outcomes import objections_to
from bootwise.nlme.engine.problem import Problem
from bootwise.nlme.engine.residual_groups import fully_determined
from bootwise.nlme.engine.solvers.system import NO_STEADY_STATE, OUT_OF_STEPS, RUNAWAY, TOO_STEEP, UNDEFINED, UNSETTLED
from bootwise.nlme.engine.workspace import Workspace
from bootwise.nlme.estimation.diagnostics import Diagnostics
from bootwise.nlme.estimation.optimum import Point, evaluate_at, with_best_modes
from bootwise.nlme.model.coordinates import Coordinates
from bootwise.nlme.model.definition import GIVEN, NORMAL

_TROUBLES = {
    RUNAWAY: "The amounts grow without limit. Check the signs in the equations, and the starting values.",
    UNDEFINED: "A differential equation has no value there. Look for a division by zero, the log of zero, or a "
    "fractional power of a negative number.",
    NO_STEADY_STATE: "The doses reach no steady state: the amounts keep growing. Start with a higher capacity for "
    "elimination, or give the doses by ADDL.",
    OUT_OF_STEPS: "The solver reached its limit of steps, which need not be a fault in the equations. They may "
    "oscillate fast, or switch back and forth on an amount. Smooth any such test, or add EVID 2 rows in long gaps.",
    TOO_STEEP: "The solver could not follow an input that changes faster than its clock resolves. If the input is "
    "infinite where it starts, add a small number to the time since its start.",
    UNSETTLED: "The solver's search for the steady state did not settle, though there may be one. Give the earlier "
    "doses by ADDL in place of SS.",
}


def starting_point(problem: Problem, whole: bool = True) -> Point:
    """The objective at the starting values. If it is undefined, an InputError names the row and the cause."""
    space = Workspace(problem, Coordinates.of(problem.layout))
    x = space.coordinates.x(problem.layout.start())
    point = evaluate_at(space, x, whole=whole)
    if point.flat.any():
        # The search from zero can stop short of a true mode. FOCE needs no curvature, and has the same modes.
        plain = Workspace(problem.with_first_derivatives(), space.coordinates)
        if (best := with_best_modes(plain, evaluate_at(plain, x, whole=False), whole=False)).failed_subject is None:
            point = evaluate_at(space, x, best, whole)
    if point.failed_subject is None:
        return point
    records, subject = problem.records, point.failed_subject
    if point.reason == Reason.not_integrated:
        place = records.table.place(space.system.failed_record)
        raise InputError(
            f"{place}: at the starting values, the equations for ID {records.subject_labels[subject]} could not be "
            f"solved up to this row. {_TROUBLES[space.system.trouble]}"
        )
    typical = Diagnostics(problem, point).typical
    wrong = ~(np.isfinite(typical.mean) & ((typical.variance > 0) | (typical.family == GIVEN)))
    objections = objections_to(problem.families, typical.arguments, problem.responses)
    wrong = np.where(problem.families == NORMAL, wrong, objections != "")
    j = problem.observation_starts[subject] + int(wrong[problem.observation_subject == subject].argmax())
    if point.reason != Reason.non_finite:
        cause = f"{EXPLANATIONS[Reason(point.reason).name]} Check the equations and the starting values."
    elif problem.families[j] != NORMAL:
        cause = objections[j] or "Check that no random effect can take a probability, mean or hazard out of its range."
    elif not wrong[j] and (bound := fully_determined(problem, typical.arguments, subject)) is not None:
        j = bound
        cause = (
            "This row's residual is fixed by those of the earlier rows with its L2, since they share every EPS. Give "
            "each row of a group an EPS of its own as well, or give independent rows different values of L2."
        )
    elif typical.variance[j] == 0 and np.isfinite(typical.mean[j]):
        cause = (
            f"The prediction is {typical.mean[j]:g} and its standard deviation is 0. Add an additive error, or leave "
            'out the samples taken before any drug arrives, as with --where "TIME > 0".'
        )
    else:
        cause = (
            f"The prediction is {typical.mean[j]:g}, with variance {typical.variance[j]:g}. Look for a division by "
            "zero, the log of zero, or a negative lag, rate or duration."
        ) + (" In transit(), mtt must be positive, and n at least 0." if problem.program.routes else "")
    raise InputError(
        f"{records.table.place(records.observed[j])}: at the starting values, the objective for ID "
        f"{records.subject_labels[subject]} is undefined. {cause}"
    )


EXPLANATIONS = reasons.EXPLANATIONS | {
    "not_integrated": "The solver gave up: the amounts grew without limit, reached no steady state, or needed "
    "more steps than it may take.",
    "swapped": "Two subpopulations changed places, and so their parameters' names. Order them, as by making "
    "one a multiple of the other with a bound of 1.",
    "flat_mode": "A subject's mode turned flat, where Laplace's approximation fails. Try --method imp.",
}
