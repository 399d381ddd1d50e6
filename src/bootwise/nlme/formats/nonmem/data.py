"""$INPUT and $DATA, and a data file read by their rules."""

import operator
import os
import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path, PureWindowsPath
from typing import Any

import numpy as np
import pandas as pd

from bootwise.core.errors import InputError, suggestion
from bootwise.core.notes import Note
from bootwise.nlme.data.clock import DATE_ORDERS
from bootwise.nlme.data.records import LEVEL_TWO, SUBJECT, StreamTable
from bootwise.nlme.formats.nonmem.reserved import ITEMS
from bootwise.nlme.formats.nonmem.stream import Record, RecordOption, Stream
from bootwise.tables.files import InputFile
from bootwise.tables.frames import label
from bootwise.tables.numbers import MISSING
from bootwise.tables.selection import Selection
from bootwise.tables.table import Table

AS_WRITTEN = " as written"
"""After the name of a column that is rewritten, as CMT is where it holds 100, names the one that code reads."""
_RESERVED = (*ITEMS, LEVEL_TWO, *DATE_ORDERS)
_REFUSED = re.compile(r"CONT|CALL|XVID[1-5]|RAW_|MRG_|REPL_")
_HARMLESS: tuple[str, ...] = (
    "WIDE",
    "NOWIDE",
    "REWIND",
    "NOREWIND",
    "LRECL",
    "BLANKOK",
    "NOOPEN",
    "NOFDATACSV",
    "FDATACSV",
    "CHECKOUT",
)
_HARMLESS += ("PRED_IGNORE_DATA",)
_TRANSLATION = re.compile(r"(TIME|II)/([0-9]*\.([0-9]*)|[0-9]+)(?:/([0-9]{1,9})(?:\.[0-9]*)?)?")
_CONDITION = re.compile(
    r"""\s*(\w+)\s*(\.[A-Z]{2,3}\.|[=/<>]=|[=<>]|\s)\s*("[^"]*"|'[^']*'|[^\s,]+)[\s,]*""", re.IGNORECASE
)
_TEXT_TESTS = {"": True, "=": True, "==": True, ".EQ.": True, "/=": False, ".NE.": False}
_NUMBER_TESTS = {".EQN.": "eq", ".NEN.": "ne", ".GT.": "gt", ".GE.": "ge", ".LT.": "lt", ".LE.": "le"}
_NUMBER_TESTS |= {">": "gt", ">=": "ge", "<": "lt", "<=": "le"}
_NUMBER = re.compile(r"([+-]?(?:[0-9]+\.?[0-9]*|\.[0-9]+))(?:[EeDd]([+-]?[0-9]+)|([+-][0-9]+))?")
_LONE_QUOTE = re.compile(r"""(?i)(\bIGN\w*\s*=\s*)(["'])(?=[\s,]|$)(?!.\2)""")
"""As in IGNORE=", where the mark is the character itself and opens no text."""
_NULLS = ("", ".", "+", "-")


@dataclass
class DataRules:
    columns: list[list[str]]
    """Each column's names. The first is NONMEM's own, if it has one."""
    dropped: set[int]
    path: str = ""
    skip: str = "#"
    null: str = "0"
    most: int | None = None
    accepting: bool = False
    conditions: list[tuple[str, str, str]] = field(default_factory=list)
    divisors: dict[str, tuple[float, int]] = field(default_factory=dict)
    """From TRANSLATE: what to divide an item by, and how many decimals to keep."""
    missing: list[float] = field(default_factory=list)
    """From MISDAT: values that read as 0."""

    @classmethod
    def read(cls, stream: Stream) -> "DataRules":
        rules = cls([], set())
        for option in stream.needed("INPUT").options():
            names = ["ID" if word == "L1" else word for word in (option.key, (option.value or "").upper()) if word]
            kept = sorted((word for word in names if word not in ("DROP", "SKIP")), key=lambda w: w not in _RESERVED)
            if len(kept) < len(names) and not set(kept) & set(DATE_ORDERS):
                rules.dropped.add(len(rules.columns))
            elif any(map(_REFUSED.fullmatch, kept)):
                raise option.refuse("INPUT", "Mark it DROP, if the fit does not depend on it.")
            rules.columns.append(kept)
        for needed in ("ID", "DV"):
            if needed not in rules.items:
                raise InputError(
                    f"{stream.needed('INPUT').place}: $INPUT has no {needed}, which population data need. Add it."
                )
        rules._read_data(stream.needed("DATA"))
        return rules

    @cached_property
    def items(self) -> dict[str, str]:
        """By each name that code can use, the column's first name."""
        return {n: names[0] for i, names in enumerate(self.columns) if i not in self.dropped for n in names}

    def locate(self, folder: Path) -> Path:
        """Where the stream says or, since paths go stale, under the same name beside the stream."""
        path = folder / os.path.expanduser(self.path.replace("\\", "/"))
        base = PureWindowsPath(self.path).name.casefold()
        try:
            beside = (other for other in sorted(folder.iterdir()) if other.name.casefold() == base)
            return path if path.is_file() else next(beside, path)
        except (OSError, ValueError):
            return path

    def select(self, file: InputFile, covariates: Collection[str], output: int) -> Selection:
        """The rows that $DATA keeps. `covariates` are those in use, and `output` is the output compartment's number."""
        rows = [
            (number, text) for number, text in enumerate(file.text().replace("\x1a", "").split("\n"), 1) if text.strip()
        ]
        rows = [row for row in rows if not self._skips(row[1])][: self.most]
        if not rows:
            raise InputError(f"{file.path} has no data records. Check the file, and IGNORE in $DATA.")
        width = len(self.columns)
        fields = [
            (re.split(r" *[,\t] *| +", text.strip(" "), maxsplit=width) + [""] * width)[:width] for _, text in rows
        ]
        cells, lines = np.array(fields, dtype=object), np.array([number for number, _ in rows])
        kept = self._passing(cells, lines, file)
        left_out = {} if kept.all() else {"$DATA": int((~kept).sum())}
        return Selection(self._table(cells[kept], lines[kept], str(file.path), covariates, output), left_out)

    def _skips(self, text: str) -> bool:
        return bool(re.match(r'\s*"?[#@A-Za-z]' if self.skip == "@" else rf"\s*#|{re.escape(self.skip)}", text))

    def _passing(self, cells: np.ndarray, lines: np.ndarray, file: InputFile) -> np.ndarray:
        """Conditions are tried in turn, and a row that has met one is not read by the next."""
        met = np.zeros(len(cells), bool)
        for item, test, value in self.conditions:
            column = pd.Series(cells[:, next(i for i, names in enumerate(self.columns) if item in names)])
            if test in _TEXT_TESTS:
                if not value.isascii() and value not in column.values and not all(map(str.isascii, column)):
                    raise InputError(
                        f"No row of {file.path} has {item} '{value[:40]}', which $DATA tests for. If the letters are "
                        "misread, save the stream and the data as UTF-8. Otherwise remove the test."
                    )
                met |= ((column.replace("", ".") == value) == _TEXT_TESTS[test]).to_numpy()
                continue
            numbers = _numbers(column.to_numpy(), self.null)
            if (unreadable := np.isnan(numbers) & ~met).any():
                row = unreadable.argmax()
                raise InputError(
                    f"{file.path}, line {lines[row]}: {item} holds '{column[row][:40]}', which $DATA compares as a "
                    "number. Correct it."
                )
            met |= getattr(operator, _NUMBER_TESTS[test])(numbers, _number(value, "0"))
        if (met != self.accepting).all():
            raise InputError(f"$DATA keeps no row of {file.path}. Note that .EQ. compares text, and .EQN. numbers.")
        return np.asarray(met == self.accepting)

    def _table(
        self, cells: np.ndarray, lines: np.ndarray, source: str, covariates: Collection[str], output: int
    ) -> Table:
        """A dropped column is there for --strata and --where, unless it has the name of one of NONMEM's items."""
        places = {
            n: i for i in sorted(range(len(self.columns)), key=lambda i: i not in self.dropped) for n in self.columns[i]
        }
        places = {n: i for n, i in places.items() if i not in self.dropped or n not in _RESERVED}
        read = {name: _column(cells[:, i], self.null, dict.fromkeys(self.missing, 0)) for name, i in places.items()}
        outputs = {sign * alias: sign * output for sign in (1, -1) for alias in (100, 1000)}
        for item in (item for item in ("CMT", "PCMT") if output and item in places):
            read[item + AS_WRITTEN], read[item] = read[item], _column(read[item][1], self.null, outputs)
        nulls = {
            name: lines[np.isin(cells[:, i], _NULLS)]
            for name, i in places.items()
            if name == "DV" or name not in _RESERVED
        }
        notes = [
            Note("formats.empty_cells", column=name, rows=len(nulls[name]), null=self.null)
            for name in covariates
            if len(nulls.get(name, ()))
        ]
        ids = read["ID"][1]
        begins = np.append(True, ids[1:] != ids[:-1])
        turns = pd.Series(ids[begins]).groupby(ids[begins]).cumcount()
        blocks = [f"{own}#{turn + 1}" if turn else own for own, turn in zip(ids[begins], turns)]
        read[SUBJECT] = None, np.array(blocks, dtype=object)[np.cumsum(begins) - 1]
        parsed, texts = map(list, zip(*read.values()))
        rows = np.arange(len(lines))
        table = StreamTable(
            source, list(read), parsed.__getitem__, texts.__getitem__, lines, rows, notes=notes, nulls=nulls
        )
        table.numbers("ID")
        return table

    def _read_data(self, record: Record) -> None:
        record = record.rewritten(lambda code: _LONE_QUOTE.sub(lambda match: match[1] + repr(match[2]), code))
        text = "\n".join(line.code for line in record.lines)
        match = re.match(r"""\s*(?:"([^"]*)"|'([^']*)'|([^\s,]+))""", text)
        if match is None:
            raise InputError(f"{record.place}: $DATA names no file. Add one.")
        self.path, bare = match[1] or match[2] or match[3] or "", None
        for option in record.without(match.end()).options():
            if bare is not None:
                option, bare = RecordOption(option.place, bare, option.value or option.key), None
            elif option.value is None and option.means("IGNORE", "NULL", "RECORDS"):
                bare = option.key
                continue
            self._read_option(option, (option.value or "").strip("\"'") or (option.value or "")[1:2])

    def _read_option(self, option: RecordOption, value: str) -> None:
        word = option.means("IGNORE", "ACCEPT", "NULL", "RECORDS", "NRECORDS", "NRECS", "RECS", "TRANSLATE", "MISDAT")
        if word in ("IGNORE", "ACCEPT") and len(value) > 2 and value.startswith("("):
            if self.conditions and self.accepting != (word == "ACCEPT"):
                raise InputError(f"{option.place}: $DATA has both IGNORE and ACCEPT lists. Use one kind.")
            self.accepting = word == "ACCEPT"
            self._read_conditions(option.place, value[1:-1])
        elif word in ("IGNORE", "NULL") and len(value) == 1:
            self.skip, self.null = (value, self.null) if word == "IGNORE" else (self.skip, value.replace(".", "0"))
        elif word in ("RECORDS", "NRECORDS", "NRECS", "RECS") and re.fullmatch("[0-9]{1,9}", value):
            self.most = int(value)
        elif word == "TRANSLATE":
            for part in re.findall(r"[^\s,()]+", value.upper()):
                match = _TRANSLATION.fullmatch(part)
                if match is None or not _number(match[2], "0") > 0:
                    raise option.refuse("DATA", "Write it as in TRANSLATE=(TIME/24/4).")
                decimals = int(match[4]) if match[4] else len(match[3] or "")
                self.divisors[match[1]] = float(match[2]), min(decimals or 2, 12)
        elif word == "MISDAT" and not np.isnan(_number(value, "0")):
            self.missing.append(_number(value, "0"))
        elif not option.means(*_HARMLESS):
            raise option.refuse("DATA", "Save the data so that they do not need it.")

    def _read_conditions(self, place: str, text: str) -> None:
        known = [name for names in self.columns for name in names]
        text = re.sub(r"(?i)\.OR\.", ",", text)
        while text.strip():
            match = _CONDITION.match(text)
            item, test, value = match.groups() if match else ("", "?", "")
            item, test, value = item.upper(), test.strip().upper(), value.strip("\"'")
            readable = test in _TEXT_TESTS or test in _NUMBER_TESTS and not np.isnan(_number(value, "0"))
            if not match or not readable or ".AND." in value.upper():
                raise InputError(
                    f"{place}: cannot read the condition '{text.strip()[:40]}' in $DATA. Write it as in ID.EQ.1."
                )
            if item not in known:
                raise InputError(f"{place}: {item} in $DATA is not in $INPUT. {suggestion(item, known)}")
            self.conditions.append((item, test, value))
            text = text[match.end() :]


def _number(cell: str, null: str) -> float:
    match = _NUMBER.fullmatch(null if cell in _NULLS else cell.strip('"'))
    return float(f"{match[1]}e{match[2] or match[3] or 0}") if match else np.nan


def _numbers(cells: np.ndarray, null: str) -> np.ndarray:
    codes, distinct = pd.factorize(cells)
    return np.array([_number(cell, null) for cell in distinct])[codes]


def _column(cells: np.ndarray, null: str, recoded: Mapping[Any, float]) -> tuple[np.ndarray | None, np.ndarray]:
    """The numbers, if all are, and the text, with each number written one way."""
    codes, distinct = pd.factorize(cells)
    numbers = np.array([recoded.get(number, number) for number in _numbers(distinct, null)], dtype=float)
    words = [f"'{cell}'" if cell in MISSING else cell for cell in distinct]  # NONMEM has no missing value
    texts = [word if np.isnan(number) else label(number) for word, number in zip(words, numbers)]
    return None if np.isnan(numbers).any() else numbers[codes], np.array(texts, dtype=object)[codes]
