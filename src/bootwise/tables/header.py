"""Find a text table's header: the row, and the separator, under which the analysis's column names appear."""

import csv
import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass

from bootwise.tables.numbers import is_number
from bootwise.tables.table import fold

SEARCHED_LINES = 200
GAPS = (r" {2,}", r"[ \t]+")
"""The separators of aligned text. The first lets a cell hold single spaces."""


@dataclass(frozen=True)
class Header:
    line: int
    separator: str
    names: list[str]


def find_header(lines: Sequence[str], wanted: Collection[str]) -> Header | None:
    folded = {fold(name) for name in wanted}
    filled = [(i, line.removeprefix("#")) for i, line in enumerate(lines) if line.strip(" \t,;|")]
    ranked = []
    for separator in ("\t", ";", ",", "|", *GAPS):
        rows = [(i, split(line, separator)) for i, line in filled]
        for position, (i, cells) in enumerate(rows):
            found = len(folded.intersection(map(fold, cells))) if folded else 0
            fits = all(len(other) == len(cells) for _, other in rows[position + 1 : position + 4])
            words = sum(bool(cell) and not is_number(cell) for cell in cells)
            merit = (found, separator not in GAPS and len(cells) > 1, fits and len(cells) > 1, words, -i)
            ranked.append((merit, Header(i, separator, cells)))
    return max(ranked, key=lambda pair: pair[0])[1] if ranked else None


def split(line: str, separator: str) -> list[str]:
    if separator in GAPS:
        line, separator = tabbed(line, separator), "\t"
    try:
        return [cell.strip() for cell in next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])]
    except csv.Error:
        return []


def tabbed(text: str, gap: str) -> str:
    """Aligned text with tabs in place of the gaps, other than those between quotes."""
    text = re.sub(r"(?m)^[ \t]+|[ \t]+$", "", text)
    if '"' not in text:
        return re.sub(gap, "\t", text)
    return re.sub(rf'("[^"\n]*")|{gap}', lambda match: match[1] or "\t", text)
