"""The columns of a raw study: which is which, and what the laboratory wrote in place of a concentration."""

import re
from collections.abc import Iterable

import numpy as np
import pandas as pd

from bootwise.core.errors import InputError, listing
from bootwise.core.notes import Note
from bootwise.core.shell import quoted
from bootwise.nlme.data.records import Records, spelt
from bootwise.tables.header import without_unit
from bootwise.tables.table import CENSORED, Table

USUAL_NAMES = {
    "ID": ("subject", "subj", "subjid", "usubjid", "subjectid", "patient", "patientid", "animal", "animalid"),
    "TIME": ("hours", "hour", "t"),
    "DV": ("conc", "concentration", "cp"),
    "AMT": ("amount", "doseamount", "dose"),
    "DUR": ("tinf", "infusionduration", "infusiontime", "infdur"),
    "CENS": ("blq", "bql", "bloq", "censoring"),
    "DVID": ("ytype", "obsid", "observationid", "analyte"),
}
_ABOVE = re.compile(r"[>≥].*|[au](lq|ql|loq)", re.IGNORECASE)
_BELOW = re.compile(r"(below|blq|bql|bloq|lloq|not detect|undetect).*", re.IGNORECASE)
_NO_SAMPLE = re.compile(r"[-–]+|n\.?[srca]\.?|qns|m|miss(ing|ed)|no sample|not (done|taken|collected|reported)", re.I)


def with_usual_names(table: Table, items: Iterable[str] = USUAL_NAMES) -> Table:
    """Where a standard column is absent, take the one with its usual name, as `Subject` or `conc (mg/L)`."""
    bare = {name: re.sub(r"[\s._-]", "", without_unit(name)) for name in table.names}
    found = {}
    for item in items:
        for spelling in () if table.find(item) else (item.casefold(), *USUAL_NAMES[item]):
            names = [name for name in table.names if bare[name] == spelling]
            if len(names) > 1:
                raise InputError(
                    f"{table.source} has no {item}, and {listing(names)} could each be it. Choose one, as in "
                    f"--column {quoted(f'{item}={names[0]}')}."
                )
            # A dose of "high" or "10 mg" is a label.
            if names and (item != "AMT" or table.holds_numbers(names[0])):
                found[item] = names[0]
                break
    if found:
        table.notes.append(Note("nca.columns", readings=[f"{name} as {item}" for item, name in found.items()]))
    return table.renamed(found)


def concentrations(table: Table) -> pd.DataFrame:
    """By row: `level`, which is 0 below the limit and NaN with no sample, and whether it is `negative` or `above`."""
    words = pd.Series("" if table.holds_numbers("DV") else table.cells("DV"), range(len(table)), dtype=object)
    meaning = words.map({cell: _meaning(cell) for cell in words.unique()}).to_numpy()
    rows, level = np.flatnonzero(meaning == ""), np.full(len(table), np.nan)
    level[rows] = table.take(rows).numbers("DV")
    censoring, limits = _censoring(table), spelt(table, "LLOQ", "LOQ")
    below, above = (meaning == "below") | (censoring > 0), (meaning == "above") | (censoring < 0)
    if limits and table.holds_numbers(limits[0]):
        below |= level < table.numbers(limits[0])
    Records(table).refuse(np.abs(level) > 1e30, "DV cannot be a real value. Correct it.")
    measured = np.where(above, np.nan, np.where(below, 0, np.maximum(level, 0)))
    return pd.DataFrame({"level": measured, "below": below, "negative": (level < 0) & ~below, "above": above})


def _meaning(cell: str) -> str:
    if _ABOVE.fullmatch(cell):
        return "above"
    if CENSORED.fullmatch(cell.strip("()[]")) or _BELOW.fullmatch(cell):
        return "below"
    return "absent" if _NO_SAMPLE.fullmatch(cell) else ""


def _censoring(table: Table) -> np.ndarray:
    """CENS, which a laboratory may write as yes and no."""
    if table.find("CENS") and not table.holds_numbers("CENS"):
        marks = pd.Series(table.cells("CENS"), dtype=object).str.casefold()
        if marks.isin(["y", "yes", "blq", "bql", "n", "no", "", ".", "na"]).all():
            return np.asarray(marks.isin(["y", "yes", "blq", "bql"]), float)
    return Records(table).item("CENS")
