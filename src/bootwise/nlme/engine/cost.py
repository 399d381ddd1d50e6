"""What an evaluation costs in nominal seconds: a guess from the model and data, the same on every machine."""

from bootwise.nlme.engine.problem import Problem
from bootwise.nlme.engine.subject.points import sampling_points

VISITS_FOR_A_MODE = 4
COSTLY = 0.02
"""A problem is costly if one evaluation takes more than these nominal seconds. Its descents end sooner."""
_RECORDS_IN_A_SECOND = 3e6
"""The engine's rough speed, for a linear model with one turn of the jets."""
_SCORING_RATIO, _SCORING_SECONDS = 40, 0.002
"""A descent begins by scoring if an evaluation costs so many of the linearised model's, and takes so long."""


def visits_in_a_second(problem: Problem) -> float:
    """How many subjects are solved in a nominal second."""
    events = (len(problem.records.table) + problem.doses["additional"].sum()) / problem.subjects
    width = problem.directions.turns[:-1].mean() * max(1, len(problem.model.compartments) / 2)
    return float(_RECORDS_IN_A_SECOND / (events * width * problem.record_cost))


def evaluation_seconds(problem: Problem) -> float:
    """The nominal time for the objective and its gradient. The mode takes a few visits, and each effect one or four."""
    visits = VISITS_FOR_A_MODE + problem.directions.effects[:-1].mean() * (4 if problem.method.laplacian else 1)
    if problem.method.sampled:
        visits += sampling_points(problem.effects, problem.sampling)[1].shape[1]
    return float(visits * problem.subjects * (len(problem.model.mixture) or 1) / visits_in_a_second(problem))


def is_costly(problem: Problem) -> bool:
    return evaluation_seconds(problem) > COSTLY


def pays_to_score(problem: Problem) -> bool:
    """The linearised model's cost is that of a few products of matrices by η. Integration always costs more."""
    linearised = (100 + problem.effects**2 * (problem.directions.effects[:-1].mean() + 10)) * 1e-9
    least = max(_SCORING_RATIO * linearised * problem.subjects, _SCORING_SECONDS)
    return not problem.program.linear or bool(evaluation_seconds(problem) > least)
