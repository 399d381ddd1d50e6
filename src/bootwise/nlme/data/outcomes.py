"""The rows that hold counts, scores and events, and what their families cannot have."""

import numpy as np

from bootwise.expressions.evaluation import evaluate, evaluate_by_row
from bootwise.expressions.nodes import is_model_value, walk
from bootwise.nlme.data.conventions import response_limits
from bootwise.nlme.data.records import Records
from bootwise.nlme.model.definition import BINOMIAL, EVENT, NEGATIVE_BINOMIAL, NORMAL, ORDINAL, POISSON, Model

MOST_COUNTED = 1e12
"""The largest count, in the data or in a simulation."""


def families_of(model: Model, records: Records) -> np.ndarray:
    """Each record's family, if it is an observation of a count, score or event, and otherwise NORMAL."""
    if not model.observation.arguments:
        return np.full(len(records.table), NORMAL)
    return np.where(records.is_observed, evaluate_by_row(model.observation.kind, records), NORMAL).astype(np.int64)


def hazard_compartments(model: Model, records: Records) -> np.ndarray:
    """For each record of an event or its absence, the compartment that sums its hazard. The others have -1."""
    return np.where(records.is_observed, evaluate_by_row(model.observation.summed_in, records), -1).astype(np.int64)


def highest_values(model: Model, records: Records) -> np.ndarray:
    """The greatest DV that each record's family allows."""
    observation, families = model.observation, families_of(model, records)
    highest = np.select(
        [families == EVENT, families == ORDINAL], [1, evaluate_by_row(observation.categories, records) - 1], np.inf
    )
    if (trials := families == BINOMIAL).any():
        n = observation.arguments[2]
        unknown = {node: np.nan for node in walk([n]) if is_model_value(node)}
        highest = np.where(trials, evaluate(n, records, unknown), highest)
    return highest


def check_outcomes(model: Model, records: Records) -> None:
    families, y, refuse = families_of(model, records), records.measured, records.refuse
    if not (discrete := families != NORMAL).any():
        return
    refuse(
        discrete & (records.censoring != 0),
        "CENS marks a count, score or event, and only a normal or lognormal DV can have it. For a follow-up that ends "
        "with no event, set DV to 0. Then set CENS to 0, or rename the column.",
    )
    refuse(
        discrete & np.isfinite(response_limits(model, records)),
        "LIMIT bounds only a normal or lognormal DV. Leave it empty for a count, score or event.",
    )
    highest = highest_values(model, records)
    refuse(
        (families == BINOMIAL) & ~((highest >= 0) & (highest <= MOST_COUNTED) & (np.floor(highest) == highest)),
        lambda row: f"the n of binomial(n, p) is {highest[row]:g}. It must be a whole number of trials, 0 or more.",
    )
    refuse(
        discrete & ((y < 0) | (y % 1 != 0) | (y > np.minimum(highest, MOST_COUNTED))),
        lambda row: f"DV is {y[row]:.15g}, but {_allowed(int(families[row]), highest[row])}",
    )
    if (families == EVENT).any():
        _check_follow_up(model, records, families == EVENT)


def objections_to(families: np.ndarray, arguments: np.ndarray, y: np.ndarray) -> np.ndarray:
    """For each discrete observation, why its family's arguments give it no likelihood, or an empty text."""
    found = np.full(len(y), "", dtype=object)
    for j in np.flatnonzero(families != NORMAL):
        found[j] = _objection(int(families[j]), arguments[j], y[j])
    return found


def _objection(family: int, arguments: np.ndarray, y: float) -> str:
    first, second = arguments[:2]
    if family in (BINOMIAL, ORDINAL):
        chances = arguments[::2] if family == ORDINAL else arguments[:1]
        if len(outside := chances[~((chances >= 0) & (chances <= 1))]):
            return f"A probability is {outside[0]:g}. Keep it between 0 and 1, as expit(...) does."
        if (np.diff(chances) > 1e-15).any():
            return "The probabilities of ordinal(p1, p2, ...) rise. Each is that of k or more, so they must fall."
        if family == BINOMIAL:
            impossible = first == 0 < y or second == 0 and y < arguments[2]
        else:
            impossible = np.diff([1, *chances, 0])[int(y)] == 0 == np.diff([0, *arguments[1::2], 1])[int(y)]
        return f"The model gives a DV of {y:g} no chance. Check the starting values." if impossible else ""
    if family == NEGATIVE_BINOMIAL and not 0 < second < np.inf:
        return f"The size is {second:g}. Keep it positive, with a lower bound or exp(...)."
    if family == EVENT and not -1e-9 < second < np.inf:
        return f"The hazard sums to {second:g} up to this row. Keep it positive, as exp(...) does."
    what = "mean" if family in (POISSON, NEGATIVE_BINOMIAL) else "hazard"
    if first < 0 or not first < np.inf and (y or family != EVENT):
        return f"The {what} is {first:g}. Keep it positive and finite, as exp(...) does."
    return f"The {what} is 0, so a DV of {y:g} cannot occur. Add a baseline to it." if first == 0 < y else ""


def _allowed(family: int, highest: float) -> str:
    if family == EVENT:
        return "an event's DV is 1 for an event and 0 for none. Recode it, and give each event a row of its own."
    if family == ORDINAL:
        return (
            f"this ordinal line has the categories 0 to {highest:g}. Number them from 0, and give a probability for "
            "each one above that."
        )
    if family == BINOMIAL and highest == 1:
        return "the outcome of one trial is 0 or 1. Recode it, or use binomial(n, p) for several."
    if family == BINOMIAL:
        return f"a binomial DV is a whole number from 0 to n, which is {highest:g} here. Give the count, not a share."
    return f"a count is a whole number from 0 to {MOST_COUNTED:g}. For a rate, give the count, and scale the mean."


def _check_follow_up(model: Model, records: Records, events: np.ndarray) -> None:
    """Whatever would disturb the sum of the hazard."""
    refuse, sums = records.refuse, model.observation.sums
    refuse(events & (records.time < 0), "TIME is negative, but a hazard is summed from time 0. Shift TIME.")
    refuse(
        records.resets & ~(records.first & (records.time <= 0)),
        "a reset (EVID 3 or 4) would lose the hazard summed so far. With an event line, let TIME run on with no reset.",
    )
    refuse(
        records.dosed & (records.item("SS") > 0),
        "a summed hazard has no steady state, so SS cannot go with an event line. Give the earlier doses by ADDL, "
        "at negative times if they came before the follow-up.",
    )
    numbers = records.compartment_numbers(model)
    refuse(events & (numbers < 0), "this event's row also empties a compartment. Give that an EVID 2 row of its own.")
    if len(sums) < len(model.compartments):
        refuse(
            (records.dosed | (numbers < 0)) & np.isin(records.compartment(model), sums),
            f"the model has no such compartment. Give CMT a number from 1 to {min(sums):d}, or a name.",
        )
