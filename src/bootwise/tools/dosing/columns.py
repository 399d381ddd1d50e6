"""The columns that a prediction reads, who lends their values, and the notes that say so."""

from collections.abc import Collection, Sequence

import pandas as pd

from bootwise.core.errors import InputError, located
from bootwise.core.notes import Note
from bootwise.expressions.nodes import Node, leaves, walk
from bootwise.nlme.simulation.quantities import Quantities
from bootwise.nlme.simulation.regimens import Regimen
from bootwise.nlme.simulation.trial import tracing_model
from bootwise.tools.dosing.source import ModelSource


def lent_covariates(source: ModelSource, columns: Sequence[str]) -> pd.DataFrame:
    """A row for each subject of the population, with these columns and those that are set."""
    frame = source.covariates.study(columns, source.set.first, source.population)
    for column in frame if source.population_table else ():
        if column not in (*source.set.first, *source.covariates.endpoint_columns):
            with located(source.population.records.table.source):
                read = {cell: source.covariates.value(column, cell) for cell in frame[column].dropna().unique()}
            frame[column] = frame[column].map(read)
    return frame


def columns_read(
    source: ModelSource, regimens: Sequence[Regimen], varied: Collection[str] = (), quantities: Quantities | None = None
) -> list[str]:
    """The covariates on which the quantities can depend under these regimens, with any that are `varied`."""
    following, dosed, found = source.scheduler.following, bool(regimens[0].parts), list(varied)
    roots = tracing_model(source.model, (quantities or source.quantities).curves).roots()
    items = list(map(str.upper, source.covariates.columns_in(roots)))
    if "AMT" in items and not dosed and not source.patients:
        remedy = "Give --regimen." if source.model.compartments else "With no compartment to dose, give --design."
        raise InputError(f"What is asked depends on AMT. {remedy}")
    if "DV" in items:
        raise InputError(
            "What is asked depends on DV, as through an observed baseline, and simulated subjects have none. Put "
            "that value in a column of its own, and fit the model again."
        )
    if _observes_nothing(source, roots):
        raise InputError("What is asked depends on CMT, and no data show which is observed. Give --set CMT=...")
    for column in source.covariates.read_by(roots):
        rule = None if column in (*source.set.first, *varied) else following.rule(column, dosed)
        if rule is None:
            if column not in (*source.set.first, *varied) and (obstacle := following.obstacle(column, dosed)):
                raise InputError(obstacle)
            found.append(column)
        elif isinstance(rule, Node):
            found += leaves([rule], "name")
    found += [source.covariates.covariate(source.column(used)) for regimen in regimens for used in regimen.columns]
    found += (
        [column for each in source.choices for column in columns_read(each, regimens, varied)]
        if quantities is None
        else []
    )
    return list(dict.fromkeys(found))


def _observes_nothing(source: ModelSource, roots: Sequence[Node]) -> bool:
    """With no data, CMT is 0. A stream's F knows what that means, and the user's own tests of it do not."""
    if source.fits.study or "CMT" in source.set.first or source.study.records.compartment_numbers(source.model).any():
        return False
    own = walk(roots, stop=[node for key, node in source.model.variables.items() if key == "F"])
    return not (source.patients and len(source.patients.observed)) and any(
        node.op == "name" and node.value.upper().startswith("CMT") for node in own
    )


def subject_notes(
    source: ModelSource, regimens: Sequence[Regimen], study: pd.DataFrame, varied: Collection[str] = ()
) -> list[Note]:
    """Say how the simulated subjects, who are like those of `study`, were made, dosed and observed."""
    covariates, roots = source.covariates, tracing_model(source.model, source.quantities.curves).roots()
    lent = [column for column in columns_read(source, regimens, varied) if column not in varied]
    observed = [column for column in covariates.columns_in(roots) if column.upper() == "CMT"]
    given = {c: sorted(study[c].dropna().unique()) for c in lent if source.population_table} | source.set.columns
    notes = population_notes(source) + [
        note for column, values in given.items() for note in covariates.unusual(column, values)
    ]
    notes += covariates.notes(study, [*lent, *observed], source.set.first, varied)
    return list(dict.fromkeys(notes + dosing_notes(source, regimens, varied)))


def dosing_notes(source: ModelSource, regimens: Sequence[Regimen], varied: Collection[str] = ()) -> list[Note]:
    """Say how the regimens are given, and which columns follow them."""
    following, dosed = source.scheduler.following, bool(regimens[0].parts)
    read = source.covariates.read_by(tracing_model(source.model, source.quantities.curves).roots())
    notes = []
    for column in (column for column in read if column not in (*source.set.first, *varied)):
        if following.rule(column, dosed) is not None:
            notes.append(following.description(column, dosed))
        elif dosed:
            notes += following.warnings(column)
    return list(dict.fromkeys(notes + [note for regimen in regimens for note in source.routes.notes(regimen)]))


def population_notes(source: ModelSource) -> list[Note]:
    """Say that a run on a patient's own levels does not make the simulated subjects that patient."""
    if (fitted := source.fits.fitted) and fitted.problem.subjects == 1:
        return [Note("simulation.one_patient")]
    return [Note("simulation.evaluated")] if fitted and fitted.found.evaluated else []
