"""One subject's deviance d, its derivatives, and the information M that it holds about η.

The deviance is minus twice the log likelihood of the observations, given η: for normal ones, Σ log R + (y - f)² / R.
FOCE-I and Laplace use the model as it is. FOCE takes R at η = 0, and FO also takes f as linear in η.
"""

import math
from dataclasses import field

from bootwise.compiled.jets import Jet, constant, partial, revalued, seeded, value
from bootwise.compiled.kernels import call, inlined, kernel
from bootwise.compiled.matrices import copy, fill
from bootwise.compiled.structs import Floats, Floats2, Ints, Ints2, Jets, Jets2, Jets3, Struct, jets
from bootwise.compiled.vectors import DIRECTIONS
from bootwise.core.reasons import Reason
from bootwise.nlme.engine.solvers.system import System
from bootwise.nlme.engine.solvers.tape import finish, rewind
from bootwise.nlme.engine.subject.course import Course, observe_again
from bootwise.nlme.engine.subject.discrete import discrete_term
from bootwise.nlme.engine.subject.families import family_of, normal_term, term_of, weight_of
from bootwise.nlme.model.definition import BINOMIAL, NORMAL
from bootwise.nlme.model.methods import CONDITIONAL, INTERACTION

KEEP_TYPICAL, ADD_TERM, KEEP, ADD_INFORMATION, ADD_WEIGHTS, ADD_SLOPES = range(6)
"""The tasks in which groups of correlated residuals have a part."""
_NEAR_ZERO = 1e-30
"""Stands for a tied θ of zero, by which its derivatives would be divided."""


class Deviance(Struct):
    """The observations of every subject, and the deviance of the one that is selected."""

    course: Course
    predict: int
    """The address of the routine that runs the `course`."""
    system: System
    method: int
    """The value of the `Method`."""
    kind_varies: bool
    """Whether the model can give a kind other than NORMAL, which is then read after every run."""
    numerical: bool
    """Whether any solver iterates."""
    halted: bool = False
    """Set from another thread, it makes every run of the model fail at once."""
    starts: Ints
    """Each subject's first observation, and then the number of observations."""
    responses: Floats2
    """A row of y, a row of its censoring, and a row of the limit that it cannot pass, or -∞."""
    subject: int = 0
    point: Floats
    """The values z = (η, θ) at which the model is run."""
    directions: Ints2
    counts: Ints2
    """Those of `Directions`: each variable's, and the numbers of effects, solving turns and turns."""
    direction: Ints
    """For each element of z, the direction that holds the selected subject's derivatives by it, or -1."""
    effect: Ints
    effects: int = 0
    """The η in each of its first directions, and how many those are."""
    turns: int = 1
    solving_turns: int = 1
    """Its turns, and how many of them move the amounts. The later ones reuse those amounts."""
    differentiating: bool = True
    """Whether its part's gradient is wanted. If not, it has only the turns that hold its effects."""
    first_ties: Ints
    partners: Ints
    """Where the ties of each element of z begin, and then their number; and the η of each tie."""
    tied_size: Floats
    """For each η, 1 if it has a tie, by which its derivatives then count in the solver's errors."""
    eta_step: Floats
    """For each η, the step by which exact first derivatives are differenced."""
    solved_at: Floats
    """The point at which the amounts were last solved, if any turn reuses them."""

    term: Jets
    """The deviance, by turn."""
    membership: Jets
    """What it holds for being in the assumed subpopulation, by turn."""
    family: Ints
    """The family of each of the subject's observations."""
    all_normal: bool = True
    location: Jets2
    """By observation and turn. It is the prediction f, unless the family has another: see `families`."""
    variance: Jets2
    """The residual variance R, by observation and turn."""
    weight: Floats
    """Each observation's weight in M, which is 1 / R for a normal one."""
    weight_by_location: Floats
    weight_by_log_variance: Floats
    """These two derivatives of the weight are kept only for observations that are not normal."""
    rows: Jets
    """A row of M as jets, by turn."""
    information: Floats2
    """The matrix M."""

    typical_mean: Jets2
    typical_variance: Jets2
    """These two are f and R at η = 0, by observation and turn."""
    typical_slope: Jets3
    """The slope df/dη at η = 0, by observation, turn and direction."""

    correlate: int = 0
    groups: int = 0
    """The addresses of `sum_correlations` and of its struct, if any residuals are correlated."""
    grouped: Jets = field(default_factory=lambda: jets(1))
    """Where that routine adds up the deviance."""


@inlined
def correlate(lik: Deviance, task: int, turn: int, effect: int) -> None:
    """Let any groups of correlated residuals do their part of a task."""
    if lik.correlate:
        call(lik.correlate, lik.groups, task, turn, effect)


@kernel
def observations(lik: Deviance) -> int:
    """How many observations the selected subject has."""
    return lik.starts[lik.subject + 1] - lik.starts[lik.subject]


@kernel
def effect_turns(lik: Deviance) -> int:
    """How many turns hold every derivative by η."""
    return max(1, (lik.effects + DIRECTIONS - 1) // DIRECTIONS)


@inlined
def slope_by(lik: Deviance, row: Jets, k: int) -> float:
    """The derivative by element k of z, from a jet for each turn."""
    if lik.direction[k] >= 0:
        return partial(row, lik.direction[k]) if lik.direction[k] < lik.turns * DIRECTIONS else 0.0
    total = 0.0
    for tie in range(lik.first_ties[k], lik.first_ties[k + 1]):
        if lik.direction[lik.partners[tie]] >= 0:
            total += partial(row, lik.direction[lik.partners[tie]]) * value(lik.system.tie_ratios[tie])
    return total


@kernel
def select_subject(lik: Deviance, subject: int, row: int) -> None:
    """Make this the subject that the model is run for, with a row of the `directions`."""
    lik.subject, lik.course.rounding = subject, False
    lik.effects, lik.solving_turns, lik.turns = lik.counts[row, 0], lik.counts[row, 1], lik.counts[row, 2]
    for k in range(len(lik.direction)):
        lik.direction[k] = lik.directions[row, k]
        if k < len(lik.effect) and lik.direction[k] >= 0:
            lik.effect[lik.direction[k]] = k
    _classify(lik)


@kernel
def take_ratios(lik: Deviance) -> None:
    """Set the system's `tie_ratios`, for the selected subject and the θ in `point`."""
    system, effects = lik.system, len(lik.effect)
    for k in range(effects, len(lik.point)):
        if lik.first_ties[k] < lik.first_ties[k + 1] and lik.point[k] == 0:
            lik.point[k] = _NEAR_ZERO
        system.variables[k] = constant(lik.point[k])
    call(system.measure_ties, system.slots, system.columns[lik.course.starts[lik.subject]])


@kernel
def begin_subject(lik: Deviance, subject: int, differentiating: bool) -> None:
    """Select a subject, and compute what FO and FOCE take at η = 0."""
    select_subject(lik, subject, subject)
    take_ratios(lik)
    lik.course.rounding = lik.course.round_corners != 0
    lik.differentiating, lik.turns = differentiating, lik.turns if differentiating else effect_turns(lik)
    if lik.method & INTERACTION:
        return
    effects, course, linearised = lik.effects, lik.course, not lik.method & CONDITIONAL
    for a in range(len(lik.effect)):
        lik.point[a] = 0.0
    for turn in range(lik.turns):
        dropped = effects - turn * DIRECTIONS
        run_model(lik, turn, turn > 0)
        correlate(lik, KEEP_TYPICAL, turn, 0)
        for j in range(observations(lik)):
            lik.typical_mean[j, turn] = course.mean[j]
            lik.typical_variance[j, turn] = revalued(course.variance[j], value(course.variance[j]), dropped)
        for i in range(effects if linearised else 0):
            a = lik.effect[i]
            if differentiating:
                lik.point[a] = lik.eta_step[a]
                run_model(lik, turn, True)
                lik.point[a] = 0.0
            for j in range(observations(lik)):
                lik.typical_slope[j, turn, i] = (course.mean[j] - lik.typical_mean[j, turn]) * (1 / lik.eta_step[a])
    for j in range(observations(lik) if linearised else 0):
        for turn in range(lik.turns):
            for a in range(effects):
                exact = partial(lik.typical_mean[j], a)
                lik.typical_slope[j, turn, a] = revalued(
                    lik.typical_slope[j, turn, a], exact, effects - turn * DIRECTIONS
                )


@kernel
def run_model(lik: Deviance, turn: int, replay: bool) -> None:
    """Predict the subject's observations at `point`, with one turn's derivatives.

    With `replay`, a numerical solver takes the same steps as in the last run that was not a replay.
    """
    system = lik.system
    rewind(system.tape, replay)
    if lik.numerical:
        system.scales[0] = constant(1.0)
        for k in range(len(lik.point)):
            size = 1e6 * lik.eta_step[k] + lik.tied_size[k] if k < len(lik.eta_step) else abs(lik.point[k])
            system.scales[0] += seeded(0.0, lik.direction[k] - turn * DIRECTIONS) * size
    for k in range(len(lik.point)):
        system.variables[k] = seeded(lik.point[k], lik.direction[k] - turn * DIRECTIONS)
    if lik.halted:
        system.failure = Reason.not_run.value
    elif turn >= lik.solving_turns and replay and _is_solved(lik):
        observe_again(lik.course, lik.subject)
    else:
        call(lik.predict, lik.course, lik.subject)
        if lik.solving_turns < lik.turns:
            copy(lik.point, lik.solved_at)
    finish(system.tape)
    lik.membership[turn] = system.membership[0]
    if lik.kind_varies:
        _classify(lik)
    if system.failure:
        for j in range(observations(lik)):
            lik.course.mean[j] = constant(math.nan)


@kernel
def data_term(lik: Deviance, turn: int, replay: bool) -> Jet:
    """The deviance at `point`. The course's `mean` and `variance` are left as this turn's locations and variances."""
    course, start = lik.course, lik.starts[lik.subject]
    _predict_for_method(lik, turn, replay)
    slopes, total, product = constant(0.0), 0.0, 1.0
    for j in range(observations(lik)):
        if lik.family[j] == NORMAL:
            square, term = normal_term(course.mean[j], course.variance[j], lik.responses[0, start + j])
            slopes, total, product = slopes + term, total + square, product * value(course.variance[j])
            if not 1e-100 < product < 1e100:
                total, product = total + math.log(product), 1.0
    normal = revalued(slopes, total + math.log(product), 0) + lik.membership[turn]
    if lik.correlate:
        lik.grouped[0] = normal
        correlate(lik, ADD_TERM, turn, 0)
        normal = lik.grouped[0]
    return normal if lik.all_normal else normal + _other_terms(lik)


@kernel
def evaluate(lik: Deviance, first_turn: int, end_turn: int) -> None:
    """Compute and keep the deviance, the locations and the variances, for a range of turns."""
    for turn in range(first_turn, end_turn):
        lik.term[turn] = data_term(lik, turn, turn > 0)
        correlate(lik, KEEP, turn, 0)
        for j in range(observations(lik)):
            lik.location[j, turn], lik.variance[j, turn] = lik.course.mean[j], lik.course.variance[j]


@kernel
def sum_information(lik: Deviance) -> None:
    """Add up M over the observations, from the turns that hold the derivatives by η."""
    for a in range(len(lik.effect) if lik.effects < len(lik.effect) else 0):
        fill(lik.information[a], 0.0)
    for j in range(observations(lik)):
        lik.weight[j] = 1 / value(lik.variance[j, 0])
    if not lik.all_normal:
        _weigh_others(lik)
    for a in range(lik.effects):
        sum_row(lik, a, effect_turns(lik))
        for b in range(lik.effects):
            lik.information[lik.effect[a], lik.effect[b]] = partial(lik.rows, b)
    correlate(lik, ADD_INFORMATION, 0, 0)


@inlined
def sum_row(lik: Deviance, direction: int, turns: int) -> None:
    """Put in `rows` the information between one direction and those of the first turns, with no correlations."""
    for turn in range(turns):
        row = constant(0.0)
        for j in range(observations(lik)):
            weight = lik.weight[j]
            row += lik.location[j, turn] * (weight * partial(lik.location[j], direction))
            row += lik.variance[j, turn] * (0.5 * weight * (weight * partial(lik.variance[j], direction)))
        lik.rows[turn] = row


@kernel
def _predict_for_method(lik: Deviance, turn: int, replay: bool) -> None:
    """Put in the course the means and variances as the method approximates them."""
    course = lik.course
    if not lik.method & CONDITIONAL:
        for j in range(observations(lik)):
            course.mean[j] = lik.typical_mean[j, turn]
            for i in range(lik.effects):
                course.mean[j] += lik.typical_slope[j, turn, i] * lik.point[lik.effect[i]]
    else:
        run_model(lik, turn, replay)
    if not lik.method & INTERACTION:
        for j in range(observations(lik)):
            course.variance[j] = lik.typical_variance[j, turn]


@inlined
def _is_solved(lik: Deviance) -> bool:
    """Whether the last solution was at this point. In a replay it was for this subject."""
    same = True
    for k in range(len(lik.point)):
        same &= lik.point[k] == lik.solved_at[k]
    return same


@inlined
def _classify(lik: Deviance) -> None:
    """Find the family of each of the subject's observations, from the model's last word on its kind."""
    start, lik.all_normal = lik.starts[lik.subject], True
    for j in range(observations(lik)):
        lik.family[j] = family_of(lik.course.kind[j], lik.responses[1, start + j], lik.responses[2, start + j])
        lik.all_normal &= lik.family[j] == NORMAL


@kernel
def _other_terms(lik: Deviance) -> Jet:
    """The sum of the terms of the observations that are not normal."""
    course, responses, total = lik.course, lik.responses, constant(0.0)
    for j in range(observations(lik)):
        at = lik.starts[lik.subject] + j
        if lik.family[j] >= BINOMIAL:
            term, course.mean[j], course.variance[j] = discrete_term(
                lik.family[j], course.arguments[j], responses[0, at]
            )
            total += constant(math.nan) if lik.system.failure else term
        elif lik.family[j] != NORMAL:
            term, course.mean[j], course.variance[j] = term_of(
                lik.family[j], course.mean[j], course.variance[j], responses[0, at], responses[1, at], responses[2, at]
            )
            total += term
    return total


@kernel
def _weigh_others(lik: Deviance) -> None:
    """Set the weights of the observations that are not normal, and the derivatives of those weights."""
    for j in range(observations(lik)):
        if lik.family[j] != NORMAL:
            location, variance, at = value(lik.location[j, 0]), value(lik.variance[j, 0]), lik.starts[lik.subject] + j
            lik.weight[j], lik.weight_by_location[j], lik.weight_by_log_variance[j] = weight_of(
                lik.family[j], location, variance, lik.responses[0, at], lik.responses[2, at]
            )


@inlined
def weight_change(lik: Deviance, j: int, turn: int, factor: float) -> Jet:
    """The derivatives of an observation's weight, times a factor. That comes first, lest a squared weight overflow."""
    if lik.family[j] == NORMAL:
        return lik.variance[j, turn] * -(lik.weight[j] * factor * lik.weight[j])
    by_variance = lik.weight_by_log_variance[j] * factor / value(lik.variance[j, 0])
    return lik.location[j, turn] * (lik.weight_by_location[j] * factor) + lik.variance[j, turn] * by_variance
