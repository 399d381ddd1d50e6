"""The final estimates and the objective in NONMEM's printed output: a .lst, .res or .out file."""

import re

from bootwise.tables.files import InputFile

SUFFIXES = (".lst", ".res", ".out")
_BANNER = "NONLINEAR MIXED EFFECTS MODEL PROGRAM"
_HEADING = re.compile(r"(THETA) - VECTOR|(OMEGA|SIGMA) - (COV|CORR) MATRIX|\*{20}")
_PRINTED = re.compile(r"-?[0-9]?\.[0-9]+E[+-][0-9]{2,3}|-?[0-9]\.[0-9]+[+-][0-9]{3}|\.{9}|NaN")
_OBJECTIVE = re.compile(r"\*{5} +(-?[0-9]*\.[0-9]+(?:E[+-][0-9]+)?) +\*{5}")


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
    headings = list(_HEADING.finditer(text, max(text.find("THETA - VECTOR"), 0)))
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
