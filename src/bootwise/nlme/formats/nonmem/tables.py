"""$TABLE: the files that a stream asks for, their items as expressions, and their text. None of it can stop a fit."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import PureWindowsPath

import numpy as np

from bootwise.core.errors import InputError
from bootwise.core.notes import Note
from bootwise.expressions.algebra import derivative
from bootwise.expressions.nodes import ZERO, Node, depending, leaves, name
from bootwise.nlme.formats.nonmem.carried import KEPT, resolve, run_again
from bootwise.nlme.formats.nonmem.code import Code
from bootwise.nlme.formats.nonmem.fortran import Statement
from bootwise.nlme.formats.nonmem.observation import eps, error_terms
from bootwise.nlme.formats.nonmem.stream import Record, RecordOption, Stream
from bootwise.nlme.model.definition import Model

_APPENDED = ("DV", "PRED", "RES", "WRES")
_FLAGS = """NOPRINT PRINT NOHEADER HEADER ONEHEADER ONEHEADERALL ONEHEADERPERFILE NOTITLE NOLABEL FIRSTONLY LASTONLY
FIRSTLASTONLY FIRSTRECORDONLY FIRSTRECONLY LASTRECORDONLY LASTRECONLY NOFORWARD FORWARD NOAPPEND APPEND UNCONDITIONAL
CONDITIONAL OMITTED WRESCHOL BY EXCLUDE_BY"""
_SETTINGS = "FILE NOSUB PARAFILE ESAMPLE SEED CLOCKSEED RANMETHOD VARCALC FIXEDETAS NPDTYPE INTERPTYPE"
_FORMAT = re.compile(r"""(?i)\b(ID|L|R)?FORMAT(?:\s*=\s*|\s+)("[^"]*"|'[^']*'|\S+)""")
_SYNONYM = re.compile(r"(\w+\([\w\s]+\))\s*=\s*(\w+)|(\w+)\s*=\s*(\w+\([\w\s]+\))")
_DESCRIPTOR = re.compile(r"([S,TCQ]?)(?:1P)?([EFGD])([0-9]{1,2})\.([0-9]{1,2})(?:E[0-9])?")
_DEVICES = re.compile(r"(?i)(CON|PRN|AUX|NUL|COM[0-9]|LPT[0-9])(\.|$)")
_TABLE_STEP = {key: name(key) for key in ("COMACT", "NPDE_MODE")}
"""Code that tests these does something else while NONMEM makes its tables."""


@dataclass(frozen=True)
class NumberFormat:
    """A delimiter and a Fortran edit descriptor. A number that is too wide is written in full, and never as stars."""

    delimiter: str = " "
    kind: str = "E"
    width: int = 11
    decimals: int = 4

    @classmethod
    def read(cls, text: str) -> "NumberFormat | None":
        match = _DESCRIPTOR.fullmatch(text.strip("\"'").upper())
        if match is None:
            return None
        delimiter = {"T": "\t", ",": ",", "C": ",", "Q": ","}.get(match[1], " ")
        return cls(delimiter, "F" if match[2] == "F" else "E", int(match[3]), int(match[4]))

    def cells(self, values: np.ndarray, exact: bool) -> list[str]:
        """With `exact` there are as many more digits as it takes to lose none, as an ID needs."""
        distinct, codes = np.unique(values + 0.0, return_inverse=True)
        for decimals in range(self.decimals, self.decimals + 17):
            texts = [f"{v:.{decimals}{self.kind}}" if np.isfinite(v) else "NaN" for v in distinct.tolist()]
            if not exact or np.array_equal(np.array(texts, float), distinct, equal_nan=True):
                break
        return list(np.array([text.rjust(self.width) for text in texts], object)[codes])


@dataclass
class TableRequest:
    place: str
    format: NumberFormat
    file: str = ""
    """A plain name, with no folder. It is empty for a table that NONMEM would only print."""
    columns: list[tuple[str, str]] = field(default_factory=list)
    """Each column's heading, and the item that it shows."""
    flags: set[str] = field(default_factory=set)
    sorted_by: list[str] = field(default_factory=list)
    excluded_by: list[str] = field(default_factory=list)
    notes: list[Note] = field(default_factory=list)

    @property
    def items(self) -> list[str]:
        return [*(item for _, item in self.columns), *self.excluded_by]

    def text(self, number: int, values: Mapping[str, np.ndarray], subject: np.ndarray, continues: bool) -> str:
        """`continues` says that the file already holds a table."""
        first = np.append(True, subject[1:] != subject[:-1])
        ends = [rows for end, rows in (("FIRST", first), ("LAST", np.roll(first, -1))) if end in "".join(self.flags)]
        kept = np.any(ends, axis=0) if ends else np.ones(len(subject), bool)
        for item in self.excluded_by:
            kept &= np.nan_to_num(values[item]) == 0
        rows = np.flatnonzero(kept)
        if self.sorted_by:
            rows = rows[np.lexsort([values[item][rows] for item in reversed(self.sorted_by)])]
        silent = "NOHEADER" in self.flags or continues and bool(self.flags & {"ONEHEADERALL", "ONEHEADERPERFILE"})
        delimiter, lines = self.format.delimiter, []
        if not silent and "NOTITLE" not in self.flags:
            lines.append(f"TABLE NO.{number:3d}")
        if not silent and "NOLABEL" not in self.flags:
            width = self.format.width if delimiter == " " else 0
            lines.append(self._line([heading.ljust(width) for heading, _ in self.columns]).rstrip())
        cells = [self.format.cells(values[item][rows], exact=item == "ID") for _, item in self.columns]
        return "".join(f"{line}\n" for line in [*lines, *map(self._line, zip(*cells))])

    def _line(self, cells: Sequence[str]) -> str:
        delimiter = self.format.delimiter
        return " " + " ".join(cells) if delimiter == " " else delimiter.join(cell.strip() for cell in cells)


@dataclass(frozen=True)
class Vocabulary:
    """The names that a stream has given, which are never taken for an option's abbreviation."""

    variables: frozenset[str]
    data_items: Mapping[str, str]
    replacements: Mapping[str, str]
    effects: int

    def knows(self, word: str) -> bool:
        return word in self.variables or word in self.data_items or word in (*_APPENDED, "NPD")

    def columns(self, word: str) -> list[tuple[str, str]]:
        """One column, or several for a range of ETAS."""
        item = self.replacements.get(word, word)
        if match := re.fullmatch(r"ETAS\((.*)\)", item):
            numbers = [n for part in match[1].split(",") for n in self._range(part)]
            return [column for n in numbers for column in self.columns(f"ETA({n})")] or [("ETAS", word)]
        if not self.knows(item) and (match := re.fullmatch(r"ETA?\(?([0-9]{1,3})\)?", item)):
            own = f"ETA{int(match[1])}" if int(match[1]) < 10 else f"ET{int(match[1])}"
            return [(own if item == word else word.replace("(", "_").rstrip(")"), f"ETA({int(match[1])})")]
        if item in self.data_items:
            column = self.data_items[item]
            return [([name for name, its in self.data_items.items() if its == column][-1], column)]
        return [(word, item)]

    def _range(self, text: str) -> range:
        text = text.replace("LAST", str(self.effects))
        match = re.fullmatch(r"([0-9]{1,3})(?:(?::|TO)([0-9]{1,3})(?:BY(-?[1-9][0-9]?))?)?", text)
        if match is None:
            return range(0)
        first, last = int(match[1]), int(match[2] or match[1])
        step = int(match[3] or (1 if first <= last else -1))
        low, high = sorted((first, last))
        return range(low, high + 1, step) if step > 0 else range(high, low - 1, step)


def read_tables(stream: Stream, vocabulary: Vocabulary) -> list[TableRequest]:
    """Those that go to a file. A FORMAT holds until the next, and a synonym holds in later tables too."""
    tables: list[TableRequest] = []
    names: dict[str, str] = {}
    synonyms: dict[str, str] = {}
    for record in stream.all("TABLE"):
        table = TableRequest(record.place, tables[-1].format if tables else NumberFormat())
        _read_options(table, _without_formats(record, table), vocabulary, synonyms)
        if table.file and table.file not in names:
            names[table.file] = _plain_name(table.file, [name.casefold() for name in names.values()])
        tables.append(replace(table, file=names.get(table.file, "")))
    return [table for table in tables if table.file and table.columns and "OMITTED" not in table.flags]


def _without_formats(record: Record, table: TableRequest) -> Record:
    """Take the formats out first, since one can begin with a comma, and write COM(1)=G11 as one option."""
    for match in (match for line in record.lines for match in _FORMAT.finditer(line.code)):
        if not match[1] and (chosen := NumberFormat.read(match[2])):
            table.format = chosen
        elif (match[1] or "").upper() != "ID":
            table.notes.append(Note("pk.table_option", place=record.place, option=match[0][:40]))

    def joined(match: re.Match[str]) -> str:
        return match[0] if (match[3] or "").upper() == "FILE" else f'{match[2] or match[3]}="{match[1] or match[4]}"'

    return record.rewritten(lambda code: _SYNONYM.sub(joined, _FORMAT.sub("", code)))


def _read_options(table: TableRequest, record: Record, vocabulary: Vocabulary, synonyms: dict[str, str]) -> None:
    options, listing = record.options(), ""
    for option in options:
        own = vocabulary.knows(option.key) or option.key in synonyms
        setting = None if own and option.value is None else option.means(*_SETTINGS.split())
        if setting and (option.key == setting or not own and option.value is not None):
            value = option.value or _following(record, next(options, option))
            table.file = value.strip("\"'") if setting == "FILE" else table.file
        elif not own and option.value is None and (flag := option.means(*_FLAGS.split())):
            table.flags.add(flag)
            listing = flag if flag.endswith("BY") else listing
        else:
            columns = _columns(option, vocabulary, synonyms)
            table.columns += columns if listing != "EXCLUDE_BY" else []
            table.sorted_by += [item for _, item in columns if listing == "BY"]
            table.excluded_by += [item for _, item in columns if listing == "EXCLUDE_BY"]
    table.columns = list(dict.fromkeys(table.columns)) if table.sorted_by else table.columns
    if "NOAPPEND" not in table.flags:
        headings = {item: heading for heading, item in synonyms.items()}
        table.columns = [column for column in table.columns if column[1] not in _APPENDED[1:]]
        table.columns += [*vocabulary.columns("DV"), *((headings.get(item, item), item) for item in _APPENDED[1:])]


def _following(record: Record, option: RecordOption) -> str:
    """A value that had no equals sign before it, in its own letter case."""
    words = (word for line in record.lines for word in line.code.split())
    return next((word for word in words if word.upper() == option.key), option.key)


def _columns(option: RecordOption, vocabulary: Vocabulary, synonyms: dict[str, str]) -> list[tuple[str, str]]:
    value = "".join((option.value or "").strip("\"'").upper().split())
    if option.key in synonyms and not value:
        return [(option.key, synonyms[option.key])]
    if not value or value.startswith("("):
        return vocabulary.columns(option.key + value)
    is_item = vocabulary.knows(value) or "(" in value or re.fullmatch(r"ETA?[0-9]+|[NC]?I?(PRED|W?RES)I?", value)
    heading, word = (option.key, value) if is_item and not vocabulary.knows(option.key) else (value, option.key)
    synonyms[heading] = vocabulary.columns(word)[0][1]
    return [(heading, synonyms[heading])]


def _plain_name(path: str, taken: Sequence[str]) -> str:
    """A name that is safe on any system, and that no other table has."""
    name = re.sub(r"[^\w.+-]", "_", PureWindowsPath(path).name)[-60:].strip(".") or "table"
    name = f"_{name}" if _DEVICES.match(name) else name
    while name.casefold() in taken:
        name = f"_{name}"
    return name


@dataclass(frozen=True, eq=False)
class Tabled:
    """`code` has been run, and `declared` is the model before the values that it keeps were resolved."""

    stream: Stream
    code: Code
    declared: Model
    blocks: Sequence[Sequence[Statement]]
    initial: Mapping[str, Node]
    data_items: Mapping[str, str]
    replacements: Mapping[str, str]

    @cached_property
    def requests(self) -> list[TableRequest]:
        known = frozenset([*self.code.variables, *self.initial, *self._of_table_step])
        effects = len(self.declared.effect_names)
        return read_tables(self.stream, Vocabulary(known, self.data_items, self.replacements, effects))

    @cached_property
    def items(self) -> list[str]:
        return list(dict.fromkeys(item for request in self.requests for item in request.items))

    def defines(self, item: str) -> bool:
        return item in self.code.variables or item in self.data_items or item in self._of_table_step

    @cached_property
    def error_terms(self) -> dict[str, Node]:
        terms = error_terms(self.code.variables["Y"], self.declared.sigma)
        return {f"error term {k}": term for k, term in enumerate(terms)}

    @cached_property
    def posthoc(self) -> bool:
        """Whether the stream asks for modes after FO."""
        return any(option.means("POSTHOC") for option in self.stream.joined("ESTIMATION").options())

    @cached_property
    def model(self) -> Model:
        """Its variables are Y, its error terms and the items that the data and code give, with every EPS at zero."""
        found = {item: node for item in self.items if (node := self._expression(item)) is not None}
        found |= {"Y": self.code.variables["Y"], **self.error_terms}
        previous, carried = resolve(self.code, [*self.declared.dynamics(), *found.values()], self.initial)
        model = replace(self.declared, variables=found, carried=list(carried.values())).replacing(previous)
        return model.replacing({eps(i): ZERO for i in leaves([*found.values(), *carried.values()], "eps")})

    def _expression(self, item: str) -> Node | None:
        code = self.code
        if item in self.data_items or item in ("MDV", "EVID"):
            return code.given.get(item, name(item))
        node = code.variables.get(item) or code.given.get(item)
        match = re.fullmatch(r"HH?([0-9]{1,3})1", item)
        if node is None and match and f"EPS({int(match[1])})" in code.given:
            node = derivative(code.variables["Y"], eps(int(match[1]) - 1))
        if item in self._of_table_step or node is None and item not in self.initial:
            return None
        try:
            resolve(code, [node := node or Node("previous", value=item)], self.initial)
        except InputError:
            return None
        return node

    @cached_property
    def _of_table_step(self) -> set[str]:
        """The variables that rest on a test of COMACT or NPDE_MODE."""
        if not _TABLE_STEP.keys() & self.code.places.keys():
            return set()
        try:
            variables = run_again(self.code, self.blocks, dict(_TABLE_STEP)).variables
        except InputError:
            return set(self.code.variables) - {"Y"}
        sources, found = set(_TABLE_STEP.values()), set[str]()
        while True:
            resting = depending(variables.values(), sources.__contains__)
            if not (more := {key for key, node in variables.items() if node in resting} - found - {"Y"}):
                return found
            found |= more
            sources |= {Node(op, value=key) for op in KEPT for key in more}
