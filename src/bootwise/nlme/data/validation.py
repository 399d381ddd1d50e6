"""Refuse data that a model cannot be fitted to, naming the row."""

import numpy as np
import pandas as pd

from bootwise.core.errors import InputError, suggestion
from bootwise.expressions.evaluation import columns_read, evaluate, refuse_absent_texts
from bootwise.expressions.nodes import ZERO, Node, depending, frontier, is_model_value, leaves, walk
from bootwise.nlme.data.conventions import check_conventions, convention_notes, infusions, response_limits
from bootwise.nlme.data.doses import describes_dose
from bootwise.nlme.data.outcomes import check_outcomes
from bootwise.nlme.data.records import Records, require
from bootwise.nlme.model.definition import Model
from bootwise.nlme.model.dose_functions import transits
from bootwise.tables.table import Table

MAX_DOSES, MAX_INFUSIONS = 100_000, 1000
_ABSURD = 1e30
"""No measurement, dose, time or covariate is this large, in any unit."""
_RXODE2_EVENTS = {5: "replaces an amount", 6: "multiplies an amount", 7: "is a phantom dose, for transit()"}


def validate(model: Model, records: Records, study: Table | None = None) -> None:
    if model.compartments:
        require(records.table, "TIME")
    _check_columns(model, records)
    _check_labels(model, records, study)
    _check_events(records)
    _check_sizes(model, records)
    _check_observations(model, records)
    check_outcomes(model, records)
    if not records.dialect.nonmem:
        check_conventions(model, records)
        records.table.notes.extend(note for note in convention_notes(model, records) if note not in records.table.notes)
    if model.compartments:
        _check_times(records)
        _check_doses(model, records)
        _check_infusions(model, records)
        _check_transits(model, records)


def _check_columns(model: Model, records: Records) -> None:
    known = [*records.table.names, *model.variables, *model.effect_names, *(p.name for p in model.parameters)]
    for name, place in model.mentions.items():
        if not records.provides(name):
            raise InputError(
                f"{place}: '{name}' is not defined in the model, and is not a column of {records.table.source}. "
                + suggestion(name, [*filter(None, known), *(part.name for part in model.compartments)])
            )
    everywhere = leaves([*model.dynamics(), *model.carried], "name") + [b.per for b in model.omega if b.per]
    observing = leaves([*model.outputs(), model.observation.endpoint], "name")
    between = leaves([node for part in model.compartments for node in (part.slope, part.initial)], "name")
    beyond_doses = {*observing, *between, *(block.per for block in model.omega)}
    for name in everywhere + observing:
        wrong = records.missing(name) & (records.is_observed | (name in everywhere))
        if wrong.any() and name not in beyond_doses and describes_dose(records, name):
            wrong &= records.dosed
        if wrong.any() and name not in everywhere:
            wrong &= _read_by_own_line(model, records, name)
        records.refuse(
            wrong & ~_provided_for(model, records, name) if wrong.any() else wrong,
            f"{name} is missing, and the model needs it here. Fill it in: a missing covariate is never taken as 0.",
        )


def _read_by_own_line(model: Model, records: Records, column: str) -> np.ndarray:
    """The rows whose DV line reads a column. The n of a binomial, say, is not needed on a concentration's row."""
    tests = {node.args[0] for node in walk([model.observation.endpoint]) if node.op == "if"}
    reading = np.zeros(len(records.table), bool)
    for root in [*model.outputs(), model.observation.endpoint]:
        open_rows = np.ones(len(reading), bool)
        while root.op == "if" and root.args[0] in tests and column not in leaves(root.args[:1], "name"):
            passed = open_rows & (evaluate(root.args[0], records) != 0)
            reading |= passed & (column in leaves(root.args[1:2], "name"))
            open_rows, root = open_rows & ~passed, root.args[2]
        reading |= open_rows & (column in leaves([root], "name"))
    return reading


def _provided_for(model: Model, records: Records, column: str) -> np.ndarray:
    """The rows where the model asks whether the column is missing, and has a value for all that it makes from it."""
    roots, leaf = [*model.roots(), model.observation.endpoint], Node("name", value=column)
    asking = {Node("missing", leaf), *(Node(op, leaf, Node("text", value="")) for op in ("==", "!="))}
    provided = np.full(
        len(records.table), bool(asking & set(walk(roots))) and all(b.per != column for b in model.omega)
    )
    live = depending(roots, is_model_value)
    for part in frontier(roots, live) if provided.any() else ():
        if leaf in walk([part]):
            provided &= ~np.isnan(evaluate(part, records))
    return provided


def _check_labels(model: Model, records: Records, study: Table | None) -> None:
    """A label that is misspelt, in the model or in a design, would send every row one way."""
    roots = [*model.roots(), model.observation.endpoint, *model.variables.values()]
    refuse_absent_texts(roots, study or records.table)
    if not study:
        return
    for column in filter(records.table.find, columns_read(roots)[1]):
        known, labels = study.levels(column), records.labels(column)
        for unknown in set(labels) - {"", *known}:
            records.refuse(labels == unknown, f"the study has no {column} '{unknown}'. {suggestion(unknown, known)}")


def _check_events(records: Records) -> None:
    event = records.event
    for code, meaning in _RXODE2_EVENTS.items():
        records.refuse(event == code, f"rxode2's EVID {code} {meaning}, which is not supported. Use EVID 0 to 4.")
    records.refuse(
        (event > 100) & (event < 1e6),
        lambda row: (
            f"EVID {event[row]:g} is one of rxode2's classic codes. Write each dose as one row with EVID 1, its "
            "whole amount in AMT, and CMT, RATE and SS as it needs."
        ),
    )
    records.refuse(~np.isin(event, range(5)), "EVID must be 0, 1, 2, 3 or 4. Correct it.")


def _check_sizes(model: Model, records: Records) -> None:
    """Before anything is computed from an absurd value, which would fail on some other row."""
    read = columns_read([*model.roots(), model.observation.endpoint])[0]
    items = ["TIME", "AMT", "RATE", "II", "ADDL"] if model.compartments else []
    columns = {name: records.numbers(name) for name in [*items, *read]}
    columns |= {"DV": records.measured, "LIMIT": response_limits(model, records)}
    for name, values in columns.items():
        _refuse_absurd(records, name, values, np.abs(values) > _ABSURD)
    if model.compartments:
        for name, values in {"RATE": columns["RATE"], "II": columns["II"]}.items():
            _refuse_absurd(records, name, values, records.dosed & (values > 0) & (values < 1 / _ABSURD))
        durations = infusions(model, records)[1]
        _refuse_absurd(records, "DUR", durations, (durations > _ABSURD) | (durations > 0) & (durations < 1 / _ABSURD))


def _refuse_absurd(records: Records, name: str, values: np.ndarray, wrong: np.ndarray) -> None:
    records.refuse(wrong, lambda row: f"{name} is {values[row]:g}, which cannot be a real value. Correct it.")


def _check_observations(model: Model, records: Records) -> None:
    observed = records.is_observed
    records.refuse(
        observed & (evaluate(model.observation.endpoint, records) < 0),
        "this observation passes the test of no DV line. Add a line for it, or leave it out with --where.",
    )
    records.refuse(~np.isin(records.censoring, (-1, 0, 1)), "CENS must be 0, 1 (below DV) or -1 (above). Correct it.")
    logged = (evaluate(model.observation.logged, records) != 0) & observed
    records.refuse(
        (records.measured <= 0) & logged,
        'DV is not positive, as a lognormal one must be. Use normal, mark it in CENS, or add --where "DV > 0".',
    )


def _check_times(records: Records) -> None:
    time = records.time
    records.refuse(np.isnan(time), "TIME is missing. Fill it in, or delete the row.")
    records.refuse(
        (np.diff(time, prepend=time[0]) < 0) & ~records.first & ~records.resets,
        lambda row: (
            f"TIME falls from {time[row - 1]:g}, on {records.table.row_word} {records.table.line(row - 1)}, to "
            f"{time[row]:g} within one subject. Sort each subject's rows by TIME, or begin a new period or occasion "
            "with a reset (EVID 3 or 4). If a column numbers the occasions, give --column OCC=NAME."
        ),
    )


def _check_doses(model: Model, records: Records) -> None:
    dosed, refuse = records.dosed, records.refuse
    size, more, gap, steady = (records.item(name) for name in ("AMT", "ADDL", "II", "SS"))
    rate = infusions(model, records)[0]
    if dosed.any():
        require(records.table, "AMT")
        refuse(dosed & records.table.missing("AMT") & (steady == 0), "this dose has no AMT. Fill it in.")
    refuse(size < 0, "AMT is negative. A dose must be 0 or more.")
    refuse(~dosed & (size > 0), "this row has an AMT, but its EVID is not a dose's. Set EVID to 1, or AMT to 0.")
    refuse(dosed & (rate < 0) & ~np.isin(rate, (-1, -2)), "RATE must be 0, positive, -1 or -2. Correct it.")
    refuse(dosed & ((more < 0) | (more % 1 != 0)), "ADDL must be a whole number, 0 or more. Correct it.")
    refuse(dosed & (more > 0) & (gap <= 0), "ADDL needs a positive II, the time between doses. Add it.")
    refuse(dosed & ~np.isin(steady, range(3)), lambda row: f"SS must be 0, 1 or 2, not {steady[row]:g}. Correct it.")
    constant = dosed & (steady > 0) & (size == 0)
    refuse(constant & ((rate == -2) | (more > 0)), "a constant infusion (SS with no AMT) needs a RATE, and no ADDL.")
    refuse(dosed & (steady > 0) & (size > 0) & (gap <= 0), "SS needs a positive II, the time between doses. Add it.")
    given = pd.Series(dosed * (1 + more)).groupby(records.subject).cumsum().to_numpy()
    refuse(
        given > MAX_DOSES, f"this subject has more than the limit of {MAX_DOSES:,} doses. Use SS for a long regimen."
    )
    target = records.compartment(model)
    for code, needed in ((-1, "rate"), (-2, "duration")):
        lacking = [i for i, part in enumerate(model.compartments) if getattr(part, needed) is ZERO]
        refuse(
            dosed & (rate == code) & np.isin(target, lacking),
            f"{'RATE' if (records.item('RATE') == code).any() else 'DUR'} is {code}, but the model gives no {needed} "
            "for this dose's compartment. Add it to the model.",
        )


def _check_transits(model: Model, records: Records) -> None:
    """Refuse an infusion into a compartment whose doses pass through `transit`."""
    for target in {route.args[0].value for route in transits(model.roots())}:
        records.refuse(
            records.dosed & (records.compartment(model) == target) & (infusions(model, records)[0] != 0),
            f"transit() cannot take an infusion, as this dose into {model.compartments[target].name} is. Give it as "
            "a bolus or into another compartment, or write the transit compartments out.",
        )


def _check_infusions(model: Model, records: Records) -> None:
    """Count the infusions that ADDL and SS have running at once, where the data alone say how long they last."""
    size, more, gap, steady = (records.item(name) for name in ("AMT", "ADDL", "II", "SS"))
    rate, duration = infusions(model, records)
    known = [part.bioavailability.value if part.bioavailability.op == "number" else 0 for part in model.compartments]
    entering = size * np.array(known)[np.where(records.dosed, records.compartment(model), 0)]
    duration = np.divide(entering, rate, out=duration.copy(), where=(rate > 0) & (duration == 0))
    spanned = np.divide(duration, gap, out=np.zeros(len(gap)), where=records.dosed & (gap > 0))
    earlier = np.floor(np.minimum(spanned, MAX_INFUSIONS + 1)) * (steady > 0)
    most = np.minimum(np.ceil(spanned), earlier + more)
    period = np.cumsum(records.first | records.resets | records.dosed & (steady == 1))
    for crowded in np.flatnonzero(np.bincount(period, most) > MAX_INFUSIONS):
        rows = np.flatnonzero((period == crowded) & (most > 0))
        turns = [np.setdiff1d(np.arange(-earlier[row], more[row] + 1), 0) for row in rows]
        owner = np.repeat(rows, list(map(len, turns)))
        starts = records.time[owner] + gap[owner] * np.concatenate(turns)
        ends, starts = np.sort(starts + duration[owner]), np.maximum(starts, records.time[owner])
        running = np.searchsorted(np.sort(starts), starts, "right") - np.searchsorted(ends, starts, "right")
        last = np.flatnonzero(period == crowded)[-1]
        records.refuse(
            np.isin(np.arange(len(gap)), owner[(running > MAX_INFUSIONS) & (starts <= records.time[last])]),
            f"with this dose, more than the limit of {MAX_INFUSIONS:,} infusions run at once. Check that RATE or DUR, "
            "and II, are in the unit of TIME.",
        )
