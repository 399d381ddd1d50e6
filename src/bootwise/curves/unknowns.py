"""The file of unknowns: samples whose responses were measured, and whose x is to be read from the curve."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import lru_cache

import numpy as np
import pandas as pd

from bootwise.core.errors import InputError, RowError, listing
from bootwise.core.notes import Note
from bootwise.curves.formula import Formula
from bootwise.curves.layout import CurveLayout
from bootwise.curves.plates import SAMPLE
from bootwise.expressions.evaluation import columns_read
from bootwise.expressions.nodes import leaves
from bootwise.expressions.parser import parse
from bootwise.resampling.estimator import Request
from bootwise.tables.files import InputFile
from bootwise.tables.numbers import MISSING
from bootwise.tables.selection import Selection, names_in, passes
from bootwise.tables.source import Source
from bootwise.tables.table import Table, natural

MAXSAMPLES = 2000


@dataclass(frozen=True, eq=False)
class Unknowns:
    """Each sample's name, group, mean response, number of rows, and sum of squares about that mean."""

    samples: pd.DataFrame
    notes: Sequence[Note] = ()

    @property
    def responses(self) -> np.ndarray:
        return self.samples["response"].to_numpy()


def parted(
    selection: Selection, where: str | None, formula: Formula, x: Sequence[str]
) -> tuple[Selection, Table | None] | None:
    """Part the standards from the unknowns of one table, which are the rows that have a response and no x.

    Give None if the whole table has no such row. A test of x in `where` cannot fail an unknown.
    """
    table = selection.table
    whole = replace(table, rows=np.arange(len(table.lines)))
    lacking = np.array([np.isin(whole.cells(name), MISSING) for name in (*x, *leaves([formula.response], "name"))])
    unknown = np.asarray(lacking[: len(x)].all(axis=0) & ~lacking[len(x) :].any(axis=0))
    if not unknown.any():
        return None
    own = table.take(np.flatnonzero(unknown[table.rows]))
    if set(map(table.find, names_in(where))).intersection(x):
        own = whole.take(np.flatnonzero(unknown))
        own = own.take(np.flatnonzero(~passes(own, f"not ({where})")))
    return selection.without(unknown[table.rows], "unknowns"), own if len(own) else None


def unknowns_of(given: InputFile | Table, formula: Formula, request: Request, layout: CurveLayout) -> Unknowns | None:
    """Give the samples that are to be read from one fit, or None if it has none. They are a file, or rows of the data.

    A file is read as the data were. `--where` applies if it tests only its other columns, such as a plate's.
    """
    if layout.lone is None:
        raise InputError(
            f"--unknowns needs a curve of one numeric column, and this has {listing(layout.predictors) or 'none'}. "
            "For a curve on each plate, give the plate's column to --by."
        )
    source, by = request.source, request.grouping.by
    if isinstance(given, Table):
        unknowns = _samples(Selection(given), formula, by, [])
    else:
        unknowns = _read(given, formula, source.decimal, source.encoding, request.where, by)
    samples = unknowns.samples
    if by is not None:
        own, known = samples["level"].to_numpy(), layout.table.levels(by)
        if absent := sorted(set(own) - {"", *known}):
            raise InputError(
                f"The unknowns have {by} '{absent[0]}', which has no standards. The data have {listing(known)}. "
                "Correct it, or remove those rows."
            )
        levels = sorted(set(layout.table.labels(by)), key=natural)
        samples = pd.concat([samples[(own == level) | (own == "")].assign(level=level) for level in levels])
    if len(samples) > MAXSAMPLES:
        raise InputError(
            f"There are {len(samples):,} unknown samples for one fit, and the limit is {MAXSAMPLES:,}. Split the file."
        )
    return replace(unknowns, samples=samples.reset_index(drop=True)) if len(samples) else None


@lru_cache(maxsize=1)
def _read(
    file: InputFile, formula: Formula, decimal: str | None, encoding: str | None, where: str | None, by: str | None
) -> Unknowns:
    responses = leaves([formula.response], "name")
    source = Source(file, decimal)
    table = replace(source, encoding=encoding if source.kind == "text" else None).table([*responses, SAMPLE])
    measured, selection = set(map(table.column, responses)), Selection(table)
    tested = [] if where is None else [table.find(used) for used in leaves([parse(where)], "name")]
    if tested and all(tested) and not measured.intersection(tested):
        selection = selection.where(where)
    return _samples(selection, formula, by, list(table.notes))


def _samples(selection: Selection, formula: Formula, by: str | None, notes: list[Note]) -> Unknowns:
    table = selection.table
    names = table.find(SAMPLE)
    grouped = by and table.find(by)
    selection = selection.complete(columns_read([formula.response])[0])
    kept = selection.table
    for column in filter(None, (names, grouped)):
        if (blank := kept.labels(column) == "").any():
            raise RowError(f"{kept.place(int(blank.argmax()))}: {column} is empty. Fill it in, or remove the row.")
    rows = pd.DataFrame(
        {
            "level": kept.labels(grouped) if grouped else "",
            "sample": kept.labels(names) if names else (kept.rows + 1).astype(str),
            "response": formula.responses(kept),
        }
    )
    each = rows.groupby(["level", "sample"], sort=False)["response"]
    samples = pd.DataFrame({"response": each.mean(), "rows": each.size(), "squares": each.var(ddof=0) * each.size()})
    if selection.left_out:
        why = [f"{count:,} ({reason})" for reason, count in selection.left_out.items()]
        notes.append(Note("curves.unknowns_left_out", rows=len(table), why=why))
    if not names:
        notes.append(Note("curves.unknowns_unnamed"))
    if by and not grouped:
        notes.append(Note("curves.unknowns_ungrouped", by=by))
    return Unknowns(samples.reset_index(), notes)
