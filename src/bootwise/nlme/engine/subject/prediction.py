"""Predictions for every observation, at given parameters and random effects."""

from bootwise.compiled.jets import value
from bootwise.compiled.kernels import Routine
from bootwise.compiled.matrices import copy
from bootwise.compiled.structs import Floats2, Floats3, Ints2, Jets2, Jets3, Struct
from bootwise.nlme.engine.subject.likelihood import Deviance, observations, run_model, select_subject, take_ratios


class Predictions(Struct):
    """The inputs and results of `predict_all`. The first axis of each array runs over sets of values."""

    points: Floats3
    """The values z = (η, θ), by subject."""
    subpopulations: Ints2
    mean: Floats2
    variance: Floats2
    family: Ints2
    arguments: Floats3
    """Those of a discrete family, by observation."""
    mean_jets: Jets2
    """By observation and turn, for the last set. It has no rows if derivatives are not wanted."""
    variance_jets: Jets2
    argument_jets: Jets3
    """By observation, argument and turn."""
    ratios: Jets2
    """Each subject's `tie_ratios`, if derivatives are wanted."""


@Routine
def predict_all(lik: Deviance, out: Predictions) -> None:
    """Run the model for each set of values and each subject."""
    course = lik.course
    for row in range(len(out.points)):
        for subject in range(len(out.points[row])):
            select_subject(lik, subject, len(lik.directions) - 1)
            course.subpopulations[subject] = out.subpopulations[row, subject]
            start = lik.starts[subject]
            copy(out.points[row, subject], lik.point)
            if len(out.mean_jets):
                take_ratios(lik)
                copy(lik.system.tie_ratios, out.ratios[subject])
            for turn in range(len(lik.term) if len(out.mean_jets) else 1):
                run_model(lik, turn, turn > 0)
                for j in range(observations(lik)):
                    at = start + j
                    out.mean[row, at], out.variance[row, at] = value(course.mean[j]), value(course.variance[j])
                    out.family[row, at] = lik.family[j]
                    for k in range(len(course.arguments[j])):
                        out.arguments[row, at, k] = value(course.arguments[j, k])
                        if len(out.mean_jets):
                            out.argument_jets[at, k, turn] = course.arguments[j, k]
                    if len(out.mean_jets):
                        out.mean_jets[at, turn], out.variance_jets[at, turn] = course.mean[j], course.variance[j]
