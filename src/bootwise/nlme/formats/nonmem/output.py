"""NONMEM's own result, from the .ext file or the printed output beside a control stream."""

import re
from dataclasses import dataclass, replace
from pathlib import PureWindowsPath

import numpy as np

from bootwise.nlme.model.coordinates import Layout
from bootwise.nlme.model.definition import Block, Model
from bootwise.tables.files import InputFile
from bootwise.tables.numbers import read_number

SUFFIXES = (".mod", ".ctl")
_CLASSICAL = ("First Order", "Laplacian")
LISTINGS = (".lst", ".res", ".out")
_BANNER = "NONLINEAR MIXED EFFECTS MODEL PROGRAM"
_HEADING = re.compile(r"(THETA) - VECTOR|(OMEGA|SIGMA) - (COV|CORR) MATRIX|\*{20}")
_PRINTED = re.compile(r"-?[0-9]?\.[0-9]+E[+-][0-9]{2,3}|-?[0-9]\.[0-9]+[+-][0-9]{3}|\.{9}|NaN")
_OBJECTIVE = re.compile(r"\*{5} +(-?[0-9]*\.[0-9]+(?:E[+-][0-9]+)?) +\*{5}")


def find_output(stream: InputFile, named: str | None) -> InputFile | None:
    """The one with the stream's name, the one that $ESTIMATION names, or the only one beside the only stream.

    An .ext file comes first, since it has more digits. A printed output that serves as the stream is its own.
    """
    beside = [path for path in sorted(stream.path.parent.iterdir()) if path.is_file()]
    by_name = {path.name.casefold(): path for path in beside}
    stem, only_stream = stream.path.stem.casefold(), sum(path.suffix.lower() in SUFFIXES for path in beside) == 1
    if is_listing(stream):
        return InputFile.read(by_name[f"{stem}.ext"]) if f"{stem}.ext" in by_name else stream
    given = PureWindowsPath(named or "").name.casefold()
    for suffixes in ((".ext",), LISTINGS):
        outputs = [name for name in by_name if name.endswith(suffixes)]
        names = [*(stem + suffix for suffix in suffixes), given, *outputs * (only_stream and len(outputs) == 1)]
        for file in (InputFile.read(by_name[name]) for name in names if name in outputs):
            if suffixes == (".ext",) or is_listing(file):
                return file
    return None


@dataclass(frozen=True)
class NonmemResult:
    name: str
    estimates: dict[str, float]
    ofv: float | None
    """None after a sampling method, whose objective is another quantity."""
    rounded: bool = False
    """Whether the estimates have only the three digits of the printed output."""

    @classmethod
    def read(cls, file: InputFile, steps: int) -> "NonmemResult":
        """The first problem's last estimation, among its first `steps`. It has no estimates if none finished."""
        if is_listing(file):
            method, estimates, ofv = last_estimation(file.text(), steps)
            classical = not method or any(name in method for name in _CLASSICAL)
            return cls(file.path.name, estimates, ofv if classical else None, rounded=True)
        found, title, header, seen = cls(file.path.name, {}, None), "", [""], 0
        for line in file.text().split("\n"):
            words = re.findall(r"\w+\([^)]*\)|[^\s,]+", line)
            if line.startswith("TABLE"):
                title, seen = line, seen + 1
                if seen > steps:
                    break
            elif words[:1] == ["ITERATION"]:
                header = words
            elif words[:1] == ["-1000000000"] and ("Problem=1 " in title or "Problem=" not in title):
                numbers = [read_number(word, ".") for word in words]
                if len(numbers) == len(header) and None not in numbers:
                    ofv = numbers[-1] if any(method in title for method in _CLASSICAL) else None
                    found = replace(found, estimates=dict(zip(header[1:-1], np.array(numbers[1:-1]).tolist())), ofv=ofv)
        return found

    def starts(self, model: Model) -> dict[str, float]:
        """Its estimates of what the model estimates, or nothing if it is the output of another model."""
        layout = Layout(model)
        thetas = sum(name.startswith("THETA") for name in self.estimates)
        if thetas != len(model.parameters) or not set(layout.names) <= set(self.estimates):
            return {}
        bounded = {p.name: float(np.clip(self.estimates[p.name], p.lower, p.upper)) for p in layout.parameters}
        starts = {name: self.estimates[name] for name in layout.names} | bounded
        if not self.rounded:
            return starts
        own = dict(zip(layout.names, layout.results(layout.start()).tolist()))
        if all(abs(own[name] - self.estimates[name]) <= 1.001 * self.rounding(name) for name in own):
            return own
        for block in (block for block in (*model.omega, *model.sigma) if not block.fixed):
            if (entries := _definite(block, starts)) is None:
                return {}
            starts |= entries
        return starts

    def rounding(self, name: str) -> float:
        """How far NONMEM's estimate can lie from the printed one."""
        value = abs(self.estimates[name])
        return 0.005 * 10.0 ** int(f"{value:e}".partition("e")[2]) if self.rounded and value else 0.0


def _definite(block: Block, values: dict[str, float]) -> dict[str, float] | None:
    """Rounding can take a matrix that was nearly singular past it. Its covariances then shrink until it is not."""
    for share in (1, 0.999, 0.998, 0.996, 0.992, 0.984, 0.968):
        entries = {name: values[name] * (1 if i == j else share) for (i, j), name in block.names.items()}
        matrix = np.zeros_like(block.start)
        for place, name in block.names.items():
            matrix[place] = entries[name]
        varying = np.diag(matrix) != 0
        if (np.linalg.eigvalsh(matrix[varying][:, varying]) > 0).all():
            return entries
    return None


def is_listing(file: InputFile) -> bool:
    """Whether it has NONMEM's banner, outside a comment."""
    return bool(re.search(rf"(?m)^[ 1\f]*{_BANNER}".encode(), file.content.replace(b"\0", b"").replace(b"\r", b"\n")))


def last_estimation(text: str, steps: int) -> tuple[str, dict[str, float], float | None]:
    """The method, estimates and objective of the last to finish, among the first `steps`.

    Before version 7 the method is not printed, and is empty here.
    """
    before, *sections = text.partition(_BANNER)[2].split("#METH:")
    for section in reversed(sections[:steps] or ["\n" + before]):
        search, found, rest = section.partition("FINAL PARAMETER ESTIMATE")
        if found and (estimates := _estimates(rest)):
            objectives = _OBJECTIVE.findall(search)
            return section.partition("\n")[0].strip(), estimates, float(objectives[-1]) if objectives else None
    return "", {}, None


def _estimates(text: str) -> dict[str, float]:
    """A row of a matrix can run over several lines, so values are placed by counting. Dots stand for a zero."""
    found: dict[str, float] = {}
    first = next((heading for heading in _HEADING.finditer(text) if heading[1] or heading[2]), None)
    headings = list(_HEADING.finditer(text, first.start())) if first else []
    for heading, end in zip(headings, [*(other.start() for other in headings[1:]), len(text)]):
        kind = heading[1] or heading[2]
        if kind is None or heading[3] == "CORR" or f"{kind}1" in found or f"{kind}(1,1)" in found:
            break
        body = re.split(r"\n\s*(?:Elapsed|#|Stop Time)", text[heading.end() : end])[0]
        row = column = 1
        for count, word in enumerate(_PRINTED.findall(body), 1):
            if word == "NaN":
                return {}
            value = float(re.sub(r"(?<=[0-9])(?=[+-])", "E", word)) if word.strip(".") else 0.0
            found[f"THETA{count}" if kind == "THETA" else f"{kind}({row},{column})"] = value
            row, column = (row + 1, 1) if column == row else (row, column + 1)
    return found
