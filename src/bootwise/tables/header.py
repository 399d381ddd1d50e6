"""The rows of a table that are not data: its header, units below that, and totals at the foot."""

import csv
import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from bootwise.core.errors import RowError
from bootwise.tables.numbers import MISSING, is_number
from bootwise.tables.table import CENSORED, Table, fold

SEARCHED_LINES = 200
GAPS = (r" {2,}", r"[ \t]+")
"""The separators of aligned text. The first lets a cell hold single spaces."""
_SYMBOL = (
    r"(?:[kdcmµμunpf]?(?:g|l|m|mol|s|v|a|pa|hz|gy|bq|j|w|i?u|eq)|h|hrs?|hours?|min|minutes?|sec|seconds?|d|days?|"
    r"weeks?|months?|y|yrs?|years?|mmhg|bpm|%|°[cf]?|a\.u\.|units?|counts?|pp[mb]|1)(?:\^?-?[123²³])?"
)
_UNIT = re.compile(rf"[-–]|[(\[].*[)\]]|{_SYMBOL}(?: ?[/*·. ] ?{_SYMBOL})*", re.IGNORECASE)
_SUMMARY = re.compile(
    r"(grand |sub)?(totals?|sum|mean|average|avg|median|sd|stdev|summe|gesamt|mittelwert|totale?|somme|moyenne)\W*",
    re.IGNORECASE,
)


@dataclass(frozen=True)
class Header:
    line: int
    separator: str
    names: list[str]
    found: int
    """How many of the wanted names it has."""


def find_header(lines: Sequence[str], wanted: Collection[str]) -> Header | None:
    filled = [(i, line.removeprefix("#")) for i, line in enumerate(lines) if line.strip(" \t,;|")]
    text = "".join(line for _, line in filled)
    separators = ["\t", *(mark for mark in ";,|" if mark in text), *GAPS * (" " in text or "\t" in text)]
    return best_header({mark: [(i, split(line, mark)) for i, line in filled] for mark in separators}, wanted)


def best_header(readings: Mapping[str, Sequence[tuple[int, list[str]]]], wanted: Collection[str]) -> Header | None:
    """Choose the likeliest header row and separator. `readings` has the numbered rows as each separator splits them."""
    folded, ranked = {fold(name) for name in wanted}, []
    for separator, rows in readings.items():
        for position, (i, cells) in enumerate(rows):
            found = len(folded.intersection([*map(fold, cells), *map(without_unit, cells)])) if folded else 0
            fits = all(len(other) == len(cells) for _, other in rows[position + 1 : position + 4])
            words = sum(bool(cell) and not is_number(cell) for cell in cells)
            merit = (found, separator not in GAPS and len(cells) > 1, fits and len(cells) > 1, words, -i)
            ranked.append((merit, Header(i, separator, cells, found)))
    return max(ranked, key=lambda pair: pair[0])[1] if ranked else None


def without_unit(name: str) -> str:
    """Fold a column's name, and drop any unit in brackets at its end."""
    name = fold(name)
    return name[: max(name.rfind("("), name.rfind("["), 0)].rstrip() if name.endswith((")", "]")) else name


def split(line: str, separator: str) -> list[str]:
    if separator in GAPS:
        line, separator = tabbed(line, separator), "\t"
    try:
        return [cell.strip() for cell in next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])]
    except csv.Error:
        return []


def tabbed(text: str, gap: str) -> str:
    """Put tabs in place of the gaps between aligned columns, except between quotes."""
    text = re.sub(r"(?m)^[ \t]+|[ \t]+$", "", text)
    if '"' not in text:
        return re.sub(gap, "\t", text)
    return re.sub(rf'("[^"\n]*")|{gap}', lambda match: match[1] or "\t", text)


def is_units_row(rows: list[list[str]]) -> bool:
    """Whether the first row holds no number, and a unit or nothing above each column of numbers."""
    if len(rows) < 2 or any(map(is_number, rows[0])):
        return False
    numeric = {i for row in rows[1:6] for i, cell in enumerate(row) if is_number(cell)}
    cells = [cell for i, cell in enumerate(rows[0]) if i in numeric and cell not in MISSING]
    censored = any(CENSORED.fullmatch(cell.strip("()[]")) or cell.upper() == "N/A" for cell in cells)
    return not censored and any(_UNIT.fullmatch(cell) for cell in cells)


def refuse_totals(table: Table, last: list[str]) -> None:
    """Refuse a last row that is labelled as a total, or that is the sum of the rows above. `last` is its text."""
    if len(table) < 3:
        return
    positions = range(len(table.names))
    numeric = [column for column in map(table.parsed, positions) if column is not None]
    worded = {i: cell for i, cell in zip(positions, last) if table.parsed(i) is None}
    labelled = any(_SUMMARY.fullmatch(cell) and (table.text(i) == cell).sum() == 1 for i, cell in worded.items())
    foot, numeric = table.rows[-1], [] if any(worded.values()) else numeric
    filled = [c[: foot + 1] for c in numeric if np.isfinite(c[foot]) and (np.abs(c[:foot]) > 0).sum() > 2]
    with np.errstate(all="ignore"):
        sums = [column[-1] != 0 and abs(np.nansum(column[:-1]) / column[-1] - 1) < 1e-9 for column in filled]
    if labelled or sums and all(sums) and (len(table.names) > 1 or len(table) > 8):
        raise RowError(f"{table.place(-1)} looks like a row of totals, and not an observation. Delete that row.")
