"""A control stream as records, and a record's options."""

import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field, replace

from bootwise.core.errors import InputError
from bootwise.nlme.formats.nonmem.output import is_listing
from bootwise.tables.files import InputFile

MAX_LENGTH = 1_000_000
_READ = "PROBLEM INPUT DATA SUBROUTINES MODEL PK DES ERROR PRED THETA OMEGA SIGMA ESTIMATION COVARIANCE ABBREVIATED"
_READ += " INFN PRIOR CHAIN MIX"
_HARMLESS = "CONTR TABLE SCATTERPLOT SIZES WARNINGS TOL NONPARAMETRIC ETAS PHIS DEFAULT FORMAT ANNEAL"
PRIOR_VALUES = ("THETAP", "THETAPV", "OMEGAP", "OMEGAPD", "SIGMAP", "SIGMAPD")
_ALIASES = {
    "INFILE": "DATA",
    "ESTM": "ESTIMATION",
    "ESTIMATE": "ESTIMATION",
    "COVR": "COVARIANCE",
    "SUBS": "SUBROUTINES",
    "THTA": "THETA",
    "THETAS": "THETA",
    "OMEGAS": "OMEGA",
    "SIGMAS": "SIGMA",
    "INPT": "INPUT",
    "TABLES": "TABLE",
}
_REMEDIES = {
    "SIM": "Remove it to fit the data as they are. --scheme parametric simulates from the fit.",
    "MSF": "Give the values in $THETA, $OMEGA and $SIGMA.",
    "AES": "Solve the equilibrium in $DES.",
    "BIN": "Give each additional dose a row of its own.",
    "LEV": "Remove it, and use --cluster to draw whole sites.",
}
_RECORD = re.compile(r"\s*\$([A-Z]*)(.*)", re.IGNORECASE | re.DOTALL)
_AFTER_STREAM = re.compile(
    r"(?m)^[ \t]*(?:NM-TRAN MESSAGES|WARNINGS AND ERRORS|License Registered|1?NONLINEAR MIXED|\*{20})"
)
_OPTION = re.compile(r"""([^\s,=()]+)\s*(?:=?\s*(\([^()]*\))|=\s*("[^"]*"|'[^']*'|[^\s,]+))?|(\([^()]*\))|[^\s,]""")


@dataclass(frozen=True)
class StreamLine:
    place: str
    code: str
    comment: str
    number: int = 0
    """In the file, from 1."""


@dataclass(frozen=True)
class RecordOption:
    place: str
    key: str
    """In capitals. It is empty for a group in brackets that stands alone."""
    value: str | None

    def means(self, *words: str, least: int = 3) -> str | None:
        return abbreviated(self.key, words, least)

    def refuse(self, record: str, remedy: str) -> InputError:
        return InputError(f"{self.place}: {self.key or self.value} in ${record} is not supported. {remedy}")


@dataclass(frozen=True)
class Record:
    name: str
    lines: list[StreamLine] = field(default_factory=list)

    @property
    def place(self) -> str:
        return self.lines[0].place

    def without(self, length: int) -> "Record":
        """With its first characters blanked, counting a line's end as one."""
        text = "\n".join(line.code for line in self.lines)
        codes = (re.sub(".", " ", text[:length]) + text[length:]).split("\n")
        return Record(self.name, [replace(line, code=code) for line, code in zip(self.lines, codes)])

    def rewritten(self, change: Callable[[str], str]) -> "Record":
        """With the code of each line changed."""
        return Record(self.name, [replace(line, code=change(line.code)) for line in self.lines])

    def options(self) -> Iterator[RecordOption]:
        text = "\n".join(line.code.rstrip().removesuffix("&") for line in self.lines)
        line, counted = 0, 0
        for match in _OPTION.finditer(text):
            line, counted = line + text.count("\n", counted, match.start()), match.start()
            key = "" if match[4] else match[1] or match[0]
            yield RecordOption(self.lines[line].place, key.upper(), match[2] or match[3] or match[4])


@dataclass(frozen=True)
class Stream:
    """The first problem's records."""

    source: str
    records: list[Record]

    @classmethod
    def read(cls, file: InputFile) -> "Stream":
        records: list[Record] = []
        for number, text in enumerate(stream_lines(file), 1):
            place = f"{file.path}, line {number}"
            if match := _RECORD.fullmatch(text):
                name, text = _record_name(match[1].upper(), place), match[2]
                if name == "PROBLEM" and any(record.name == name for record in records):
                    break
                records.append(Record(name))
            code, _, comment = text.partition(";")
            if not match and re.match(r"(?i)\s*INCLUDE\s+(?!=|.*NONMEM_RESERVED)\S+(\s+[0-9]+)?\s*$", code):
                raise InputError(f"{place}: INCLUDE is not supported. Put the file's text in its place.")
            if records:
                records[-1].lines.append(StreamLine(place, code, comment.strip(" \t;"), number))
        return cls(str(file.path), records)

    def all(self, name: str) -> list[Record]:
        return [record for record in self.records if record.name == name]

    def joined(self, name: str) -> Record:
        """Records of one name continue each other."""
        return Record(name, [line for record in self.all(name) for line in record.lines])

    def needed(self, name: str) -> Record:
        if not self.all(name):
            raise InputError(f"{self.source} has no ${name} record. Add one.")
        return self.joined(name)


def stream_lines(file: InputFile) -> list[str]:
    """NONMEM's printed output begins with the stream, which ends at NM-TRAN's first message."""
    printed = is_listing(file)
    text = file.text().replace("\x1a", "") if printed or len(file.content) <= MAX_LENGTH else None
    if text is not None and printed:
        if not (start := re.search(r"(?im)^[ \t]*\$PROB", text)):
            raise InputError(
                f"{file.path} is NONMEM's output, but does not hold the stream. Give the .mod or .ctl file."
            )
        text = text[: start.end()] + _AFTER_STREAM.split(text[start.end() :], maxsplit=1)[0]
    if text is None or len(text) > MAX_LENGTH:
        raise InputError(f"{file.path} is over the limit of 1 MB for a control stream. Check that it is one.")
    return text.split("\n")


def abbreviated(word: str, words: Iterable[str], least: int = 3) -> str | None:
    return next((full for full in words if full == word or len(word) >= least and full.startswith(word)), None)


def _record_name(word: str, place: str) -> str:
    name = _ALIASES.get(word) or abbreviated(word, [*f"{_READ} {_HARMLESS}".split(), *PRIOR_VALUES])
    if name is None:
        remedy = _REMEDIES.get(word[:3], "Remove it, if the fit does not depend on it.")
        raise InputError(f"{place}: ${word} is not supported, and it could change the likelihood. {remedy}")
    return name
