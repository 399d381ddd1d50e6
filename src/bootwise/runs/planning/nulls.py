"""The null values that results are tested against: one for all, or one for each by name."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

from bootwise.core.errors import InputError, suggestion

Null = float | dict[str, float] | None
OTHERS = "*"
"""In a mapping, it stands for every result that is not named."""


def read_null(given: Any) -> Null:
    """Read a number, a mapping, or the command's words: VALUE and NAME=VALUE."""
    if given is None:
        return None
    if isinstance(given, Mapping):
        pairs: list[Sequence[Any]] = list(given.items())
    else:
        words = given if isinstance(given, list | tuple) else [given]
        pairs = [word.rsplit("=", 1) if isinstance(word, str) and "=" in word else (OTHERS, word) for word in words]
    found: dict[str, float] = {}
    for key, value in pairs:
        name = str(key).strip()
        if name in found:
            whom = "every result" if name == OTHERS else name
            raise InputError(f"--null is given twice for {whom}. Give it once, or name each result, as in ratio=1.")
        found[name] = _number(value)
    return found[OTHERS] if list(found) == [OTHERS] else found or None


def _number(value: Any) -> float:
    try:
        number = float(value)
    except (TypeError, ValueError, OverflowError):
        number = math.nan
    if not math.isfinite(number):
        raise InputError(f"null cannot be {str(value)[:60]!r}. Give a finite number, as in --null 0 or --null ratio=1.")
    return number


def nulls_of(null: Null, names: Sequence[str]) -> dict[str, float]:
    """Give each tested result's null value. A NAME that is no result itself stands for every LEVEL:NAME."""
    if not isinstance(null, dict):
        return {} if null is None else dict.fromkeys(names, null)
    found, known = dict.fromkeys(names, null[OTHERS]) if OTHERS in null else {}, set(names)
    for key in (key for key in null if key not in known and key != OTHERS):
        in_groups = [name for name in names if key and name.partition(":")[2] == key]
        if not in_groups:
            raise InputError(f"--null names '{key}', which is not a result. {suggestion(key, names)}")
        found |= dict.fromkeys(in_groups, null[key])
    return found | {key: value for key, value in null.items() if key in known}
