"""Reading an option's value alike, whether it comes from the command, a plan or Python."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from bootwise.core.errors import InputError

NamedNumbers = Mapping[str, float] | Sequence[str]
"""A mapping, or words of the form NAME=VALUE."""


def listed(flag: str, given: Any) -> list[str]:
    """Read an option that can be repeated. One text is a list of one, and None is an empty list."""
    if given is None or isinstance(given, str):
        return [] if given is None else [given]
    if not isinstance(given, Iterable):
        raise InputError(f"{flag} cannot be {given!r}. Give a text, or a list of them.")
    return list(map(str, given))


def all_of(given: Any) -> Any:
    """Join several tests by `and`. Anything else is left as it is."""
    if not isinstance(given, list | tuple) or not all(isinstance(test, str) for test in given):
        return given
    return " and ".join(f"({test})" if len(given) > 1 else test for test in given) or None


def named(flag: str, given: Any) -> dict[str, Any]:
    """Read a mapping, or words of the form NAME=VALUE."""
    if hasattr(given, "items"):
        return dict(given.items())
    found = {}
    for text in listed(flag, given):
        name, equals, value = text.rpartition("=")
        if not equals or not name.strip():
            raise InputError(f"{flag} '{text}' is not of the form NAME=VALUE. Write it so.")
        if name.strip() in found:
            raise InputError(f"{flag} is given twice for {name.strip()}, and only one can count. Give it once.")
        found[name.strip()] = value.strip()
    return found


def named_numbers(flag: str, given: Any) -> dict[str, float]:
    """Read a mapping or NAME=VALUE words whose values are numbers."""
    found = {}
    for name, value in named(flag, given).items():
        try:
            found[name] = float(value)
        except (TypeError, ValueError):
            raise InputError(f"{flag} {name}: '{value}' is not a number. Write it as in {name}=1.5.") from None
    return found


def named_lists(flag: str, given: Any) -> dict[str, list[Any]]:
    """Read a mapping, or words such as WT=50,90. A bare name has an empty list."""
    if isinstance(given, Mapping):
        return {name: _items(values) for name, values in given.items()}
    found: dict[str, list[Any]] = {}
    for text in listed(flag, given):
        name, equals, values = text.partition("=")
        found.setdefault(name.strip(), []).extend(value.strip() for value in values.split(",") if equals)
    return found


def numbers(flag: str, given: Any) -> list[Any]:
    """Read a number, several, or a text of them between commas."""
    try:
        return [float(part) for part in given.split(",")] if isinstance(given, str) else _items(given)
    except ValueError:
        raise InputError(f"{flag} '{given[:40]}' is not a list of numbers. Write it as 5,50,95.") from None


def _items(given: Any) -> list[Any]:
    import numpy as np

    return list(np.ravel(given).tolist())
