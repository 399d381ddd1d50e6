"""The words for every `Note`: one file for each package, whose `WORDS` holds a template for each code.

A template is as for `str.format`. A field that is a note gives its own words, and there are these further formats:

    {rows:count row}     1 row, or 1,200 rows
    {rows:is|are}        the first for 1 or a list of one, and otherwise the second
    {log:if ratio|bias}  the first if the field is true, and otherwise the second
    {names:list}         the first six between commas, and how many more; `list 4` for four, `list all` for all
    {parts:join ; }      all, with the rest of the format between them
    {level:percent}      97.5%
    {reason:reason}      no convergence, for not_converged
    {method:interval}    widened BCa, for expanded-bca

"WARNING: " begins a note that changes what may be concluded. A table's footnotes are in `report/cautions.py`.
"""

from collections.abc import Callable, Iterable, Mapping
from importlib import import_module
from string import Formatter
from typing import Any

from bootwise.core.errors import counted, listing
from bootwise.core.notes import Note
from bootwise.core.numbers import percent
from bootwise.core.reasons import in_words
from bootwise.report.references import interval_name

_WRITERS: dict[str, Callable[[Any], str]] = {"percent": percent, "reason": in_words, "interval": interval_name}


def worded(note: Note) -> str:
    package, name = note.code.split(".")
    return filled(import_module(f"{__name__}.{package}").WORDS[name], dict(note.fields))


def filled(template: str, fields: Mapping[str, Any]) -> str:
    return _Template().vformat(template, (), fields)


def all_worded(notes: Iterable[Note]) -> list[str]:
    return [worded(note) for note in notes]


class _Template(Formatter):
    def format_field(self, value: Any, spec: str) -> str:
        kind, _, rest = spec.partition(" ")
        if kind == "count":
            return counted(value, rest)
        if kind == "if":
            return rest.split("|")[0 if value else 1]
        if kind in ("list", "join"):
            items = [self.format_field(item, "") for item in value]
            return (
                rest.join(items) if kind == "join" else listing(items, len(items) if rest == "all" else int(rest or 6))
            )
        if kind in _WRITERS:
            return _WRITERS[kind](value)
        if "|" in spec:
            return spec.split("|")[0 if (len(value) if isinstance(value, tuple) else value) == 1 else 1]
        return worded(value) if isinstance(value, Note) else format(value, spec)
