"""Which columns of a study tell who a unit is, and so are numbered on pages."""

import re
from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd

from bootwise.resampling.drawing.design import ROW
from bootwise.resampling.estimator import Study
from bootwise.runs.planning.plan import Plan
from bootwise.tables.selection import names_in

Labels = Mapping[str, Sequence[str]]
"""For each such column, its labels in the order of the whole data file, with those of the rows left out."""
_PERSONAL = re.compile(
    r"(u?subj(ect)?|pat(ient)?|pt|participant|person|volunteer|donor|animal|mrn|nhs|ssn)"
    r"[\W_]*(id|no|nr|num|number|code|name)?|(p|case|record|study)?[\W_]*id|(sur|first|last|full)?[\W_]*name",
    re.IGNORECASE,
)


def identifies(column: str) -> bool:
    """Say whether a column's name alone shows that it identifies people or animals."""
    return bool(_PERSONAL.fullmatch(column.strip()))


def identifying_labels(plan: Plan, study: Study) -> dict[str, list[str]]:
    """List the labels of the units, the clusters, and any other column in use that is named or acts as an
    identifier.
    """
    table, design = study.table, study.design
    grouping, formulas = design.grouping, repr(plan.estimator.plan())
    columns = [name for name in (grouping.unit, grouping.cluster) if name and name != ROW]
    unique = [name for name in table.names if identifies(name) and table.names.count(name) == 1]
    columns += [name for name in unique if plan.estimator.reads_every_column or name.casefold() in formulas.casefold()]
    columns += [name for name in grouping.strata if identifies(name) or _one_for_each_unit(study, name)]
    if (by := plan.settings.by and table.column(plan.settings.by)) and identifies(by):
        columns.append(by)
    for name in filter(None, map(table.find, names_in(plan.settings.where))):
        if identifies(name) or _picks_units(study, name, plan.settings.where or ""):
            columns.append(name)
    labels = {name: table.levels(name) for name in columns}
    if grouping.unit != ROW:
        unit = str(grouping.unit)
        labels[unit] = list(dict.fromkeys([*labels[unit], *map(str, design.unit_labels)]))
    return labels


def key_table(labels: Labels) -> pd.DataFrame:
    """Give the table of units.csv, which has the label for each number on a page."""
    rows = [(column, i, label) for column, own in labels.items() for i, label in enumerate(own, 1)]
    return pd.DataFrame(rows, columns=["column", "number", "label"])


def _one_for_each_unit(study: Study, column: str) -> bool:
    return np.array_equal(pd.factorize(study.table.cells(column))[0], study.design.row_unit)


def _picks_units(study: Study, column: str, where: str) -> bool:
    """A measurement may also differ in every unit, but is short or has decimals, and is seldom tested for equality."""
    name = re.escape(column)
    tested = re.search(rf"{name}`?\s*[=!]=|[=!]=\s*`?{name}", where, re.IGNORECASE)
    measured = (re.fullmatch(r"-?(\d{1,4}|\d*[.,]\d+([eE].*)?)", cell) for cell in study.table.cells(column))
    return bool(tested) and _one_for_each_unit(study, column) and not all(measured)
