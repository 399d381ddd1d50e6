"""Numbers as they are typed: with decimal points or commas, and perhaps with separators between thousands."""

import re
from collections.abc import Collection, Iterable

MISSING = ("", ".", "NA", "#N/A", "NaN", "nan", "N/A", "n/a", "NULL")
LOGICAL = {**dict.fromkeys(("TRUE", "True", "true", "T"), 1.0), **dict.fromkeys(("FALSE", "False", "false", "F"), 0.0)}

_GROUPERS = {".": ",' \u00a0\u202f\u2019", ",": ".' \u00a0\u202f\u2019"}
_PATTERNS = {
    mark: re.compile(
        rf"[+\-\u2212]?(?:(?:[0-9]+|[1-9][0-9]{{0,2}}(?:[{groupers}][0-9]{{3}})+)(?:[{mark}][0-9]*)?|[{mark}][0-9]+)"
        r"(?:[eE][+\-\u2212]?[0-9]+)?"
    )
    for mark, groupers in _GROUPERS.items()
}
_PLAIN = {mark: str.maketrans(mark + "\u2212", ".-", groupers) for mark, groupers in _GROUPERS.items()}
_RANGE = r"[0-9.,]+ ?(?:[-–]|to) ?[0-9.,]+(?![-0-9.,])"
_QUANTITY = re.compile(rf"(?!{_RANGE})[<>≤≥=~≈$€£¥ ]*[+\-\u2212]?[.,]?[0-9].*")


def read_number(cell: str, decimal: str) -> float | None:
    """The number in a cell, for one decimal mark, or None if it is not one."""
    return float(cell.translate(_PLAIN[decimal])) if _PATTERNS[decimal].fullmatch(cell) else None


def is_number(cell: str) -> bool:
    return any(pattern.fullmatch(cell) for pattern in _PATTERNS.values())


def is_quantity(cell: str) -> bool:
    """Whether a cell starts with a number, as 50 kg, <0.1, 12% and a date do. A range, such as 25-29, is a label."""
    return bool(_QUANTITY.fullmatch(cell))


def is_logical(cells: Collection[str]) -> bool:
    """Whether the filled cells all say true or false. F alone may be a sex, so T and F count only together."""
    if not all(cell in LOGICAL or cell in MISSING for cell in cells):
        return False
    return set(cells) - set(MISSING) not in (set(), {"T"}, {"F"})


def marks_shown(cells: Iterable[str]) -> set[str]:
    """The decimal marks that some cell needs: 1,5 needs a comma, whereas 1,500 can be read either way."""
    shown: set[str] = set()
    for cell in cells:
        possible = [mark for mark, pattern in _PATTERNS.items() if pattern.fullmatch(cell)]
        if len(possible) == 1:
            shown.update(possible)
    return shown
