"""What code does before the fit: its calls with ICALL 0 and 1, and the pass that PRED_IGNORE_DATA asks for."""

import re
from collections.abc import Collection, Sequence
from dataclasses import replace

from bootwise.core.errors import InputError
from bootwise.expressions.nodes import ONE, ZERO, Node, name, number, walk
from bootwise.nlme.formats.nonmem.code import Code
from bootwise.nlme.formats.nonmem.fortran import Statement
from bootwise.nlme.formats.nonmem.reserved import ITEMS

_IGNORE = "PRED_IGNORE_DATA"
_READING = re.compile(r"CALL\s+(PASS|SUPP)\b.*")
"""These change nothing themselves."""


def refuse_unfollowed(code: Code, items: Collection[str]) -> None:
    """`items` are the names of NONMEM's own columns."""
    for s, key in code.reached:
        if s.kind == "other" or s.kind == "pseudo" and not code.predpp:
            raise InputError(f"{s.place}: '{s.text[:40]}' is not supported. Write it as assignments and IFs.")
        if key in items:
            raise _changes_data(s, key)


def initial_values(code: Code, blocks: Sequence[Sequence[Statement]], items: Collection[str]) -> dict[str, Node]:
    """The variables that are assigned only before the fit. `code` has been run, and `items` names every column."""
    later, initial = {id(s) for s, _ in code.reached}, {}
    for call in (0, 1):
        early = run_again(code, blocks, {"ICALL": number(call)})
        for s, key in early.reached:
            if id(s) in later:
                continue
            if key in items:
                raise _changes_data(s, key)
            if s.kind == "other" and not _READING.fullmatch(s.text):
                raise InputError(
                    f"{s.place}: '{s.text[:40]}' is not supported, and it could change the data. Remove it."
                )
            if key is not None:
                initial[key] = early.variables[key]
    return initial


def ignored_rows(code: Code, blocks: Sequence[Sequence[Statement]]) -> Node:
    """The test on the data that takes a row out."""
    places = [s.place for block in blocks for s in block if s.target is name(_IGNORE)]
    if not places:
        return ZERO
    test = run_again(code, blocks, {"ICALL": number(-1), f"{_IGNORE}_TEST": ONE, _IGNORE: ZERO}).variables.get(
        _IGNORE, ZERO
    )
    if any(not node.args and node.op not in ("number", "name") for node in walk([test])):
        raise InputError(f"{places[0]}: {_IGNORE} is supported where it depends on the row's data alone. Rewrite it.")
    return test


def own_items(items: dict[str, str]) -> list[str]:
    return [key for key, column in items.items() if column in ITEMS]


def run_again(code: Code, blocks: Sequence[Sequence[Statement]], given: dict[str, Node]) -> Code:
    """The code from its start, with other values for some of NONMEM's variables."""
    other = replace(Code(code.given | given), predpp=code.predpp, protect=code.protect, integers=code.integers)
    for block in blocks:
        other.run(block)
    return other


def _changes_data(s: Statement, key: str | None) -> InputError:
    return InputError(f"{s.place}: a change to the data item {key} is not supported. Make it in the data file.")
