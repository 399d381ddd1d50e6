"""What a reader should be told of a result, as a code with fields. `report/notes/` has the words."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

Scalar = bool | int | float | str | None


@dataclass(frozen=True, init=False)
class Note:
    """For example, `Note("pk.flat_mode", subjects=labels)`. The code begins with the package that gives it.

    A field is a number, a text, another note, or a list of those. A `Saved` can hold notes.
    """

    code: str
    fields: "tuple[tuple[str, Scalar | Note | tuple[Scalar | Note, ...]], ...]"

    def __init__(self, code: str, /, **fields: Any) -> None:
        object.__setattr__(self, "code", code)
        object.__setattr__(self, "fields", tuple((name, _frozen(fields[name])) for name in sorted(fields)))

    def __getitem__(self, name: str) -> Any:
        return dict(self.fields)[name]


def verbatim(text: str) -> Note:
    """A note that is words already: an error's message, or what a folder of format 1 or 2 says."""
    return Note("core.verbatim", text=text)


def _frozen(value: Any) -> Any:
    value = value.tolist() if hasattr(value, "tolist") else value
    return tuple(map(_frozen, value)) if isinstance(value, Iterable) and not isinstance(value, str) else value
