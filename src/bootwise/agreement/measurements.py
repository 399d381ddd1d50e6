"""From a wide or a long table to measurements by occasion, subject and feature."""

from collections.abc import Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase

import numpy as np
import pandas as pd

from bootwise.core.errors import InputError, RowError, listing, suggestion
from bootwise.resampling.estimator import Request, Study
from bootwise.tables.table import UNCALCULATED, Table, fold

MAX_OCCASIONS = 100


@dataclass(frozen=True)
class Measurements(Study):
    """A study whose `measured` values are by occasion, subject and feature."""

    measured: np.ndarray
    occasions: list[str]
    features: list[str] | None
    """None for a pair of columns or for raters, where each row is a subject. In a long table each unit is."""
    set_aside: Sequence[str] = ()
    """The features that have no logarithms."""


def from_columns(request: Request, columns: Sequence[str], log: bool) -> Measurements:
    """Read the columns that measure one thing, from the rows that have them all."""
    selection = request.select(columns)
    names = [selection.table.column(name) for name in columns]
    for place, name in enumerate(names):
        if name in names[:place]:
            raise InputError(f"The column '{name}' is given twice. Give each method or rater once.")
    study = request.study(selection.complete(columns))
    measured = np.array([_numbers(study.table, name, log) for name in names])[:, :, None]
    return Measurements(study.table, study.design, study.left_out, measured, names, None)


def from_long(request: Request, occasion: str, order: Sequence[str], globs: Sequence[str], log: bool) -> Measurements:
    """Read a table with a row per unit and occasion, keeping the units that have every occasion."""
    unit = request.grouping.unit
    if unit in (None, "row"):
        raise InputError("--occasion needs --unit, the column that says whose each row is. Give it.")
    selection = request.select([occasion, *globs]).complete(labels=[occasion])
    occasions = _occasions(selection.table, occasion, order)
    selection = selection.without(~np.isin(selection.table.labels(occasion), occasions), f"another {occasion}")
    keys = pd.DataFrame({"unit": selection.table.labels(str(unit)), "occasion": selection.table.labels(occasion)})
    if (repeated := keys.duplicated()).any():
        row = int(repeated.argmax())
        raise RowError(
            f"{selection.table.place(row)}: {unit} {keys.unit[row]} has a second row for {occasion} "
            f"{keys.occasion[row]}. Keep one, as with --where, or average them yourself."
        )
    partial = keys.groupby("unit").occasion.transform("size").to_numpy() < len(occasions)
    study = request.study(selection.without(partial, f"{unit} not measured at every {occasion}"))
    table = study.table
    features = _features(table, globs, [occasion, *request.grouping.columns])
    set_aside = [name for name in features if log and (table.numbers(name) <= 0).any()]
    # If none is left, the first is refused by its row.
    features = list(pd.Index(features).difference(set_aside, sort=False)) or features
    measured = np.empty((len(occasions), study.design.units, len(features)))
    places = pd.Index(occasions).get_indexer(table.labels(occasion)), study.design.row_unit
    measured[places] = np.column_stack([_numbers(table, name, log) for name in features])
    return Measurements(table, study.design, study.left_out, measured, occasions, features, set_aside)


def _numbers(table: Table, name: str, log: bool) -> np.ndarray:
    values = table.numbers(name)
    if log and (values <= 0).any():
        row = int((values <= 0).argmax())
        raise RowError(f"{table.place(row)}: {name} is {values[row]:g}, which has no logarithm. Leave out --log.")
    return np.log(values) if log else values


def _occasions(table: Table, column: str, order: Sequence[str]) -> list[str]:
    found = table.ordered_levels(column)
    for label in order:
        if label not in found:
            hint = suggestion(label, found) + table.encoding_hint([label, *found])
            raise InputError(f"No row has {column} '{label}'. {hint}")
    chosen = list(order or found)
    if not 2 <= len(set(chosen)) == len(chosen) <= MAX_OCCASIONS:
        raise InputError(f"Agreement needs from 2 to {MAX_OCCASIONS} different occasions, not: {listing(chosen)}.")
    return chosen


def _is_numeric(table: Table, name: str) -> bool:
    return table.share_of_numbers(name) >= 0.5 or UNCALCULATED in table.levels(name)


def _features(table: Table, globs: Sequence[str], taken: Sequence[str]) -> list[str]:
    """A column that is mostly numbers is a feature, so that stray text in it is refused and not passed over."""
    used = {table.column(name) for name in taken}
    others = [name for name in table.names if name and name not in used]
    chosen = [] if globs else others
    for glob in globs:
        matching = [name for name in others if fold(name) == fold(glob) or fnmatchcase(fold(name), fold(glob))]
        if not matching:
            hint = suggestion(glob, others) + table.encoding_hint([glob, *others])
            raise InputError(f"--features '{glob}' matches no column of {table.source}. {hint}")
        chosen += matching
    named = set(map(fold, globs))
    features = [name for name in dict.fromkeys(chosen) if fold(name) in named or _is_numeric(table, name)]
    if not features:
        raise InputError(f"{table.source} has no column of numbers to compare. Check the file and --features.")
    return features
