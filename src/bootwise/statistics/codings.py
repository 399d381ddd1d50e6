"""How the data must be coded: ratings as categories, outcomes as 0 and 1, and times from zero."""

from collections.abc import Sequence

import numpy as np

from bootwise.core.errors import InputError, RowError, listing
from bootwise.expressions.nodes import Node, number, substitute
from bootwise.statistics.columns import Column
from bootwise.statistics.formulas import Call
from bootwise.statistics.summaries import KAPPAS, SUMMARIES
from bootwise.tables.numbers import MISSING, is_number, read_number
from bootwise.tables.table import Table, fold

MOST_CATEGORIES = 200


def with_categories_numbered(root: Node, table: Table) -> Node:
    """Give kappa() a number for each category of text, and refuse text where its meaning would be a guess."""

    def build(op: str, *args: Node) -> Node:
        outcome = SUMMARIES[op].outcome if op in SUMMARIES else None
        if outcome and (words := _words(args[1], table)):
            raise InputError(
                f"The {outcome} in {op}() must be 0 or 1, and {_column(args[1])} holds {_quoted(words)}. Say which "
                f'value counts as 1, with a test such as {_written(args[1])} == "{words[-1][:40]}".'
            )
        texts = [arg for arg in args if op in KAPPAS and _words(arg, table)]
        if texts and op == "weighted_kappa":
            raise InputError(
                f"weighted_kappa() needs the categories' order, and {_column(texts[0])} holds text: "
                f"{_quoted(_words(texts[0], table))}. Number the categories in their order, or use kappa()."
            )
        return Node(op, *(_numbered(args, table) if texts and all(map(_column, args)) else args))

    return substitute(root, {}, build)


def refuse_miscoded(call: Call, columns: Sequence[Column], kept: np.ndarray, table: Table) -> None:
    """Refuse an outcome that is not 0 or 1, and a negative time. `columns` hold the rows that are `kept`."""
    outcome = SUMMARIES[call.op].outcome
    if outcome is None or not kept.any():
        return
    found, source = columns[1].distinct.tolist(), _column(call.columns[1])
    if found == [1] and source and {_category(level) for level in _levels(source, table)} == {1, 2}:
        found = [1, 2]  # a subset of R's coding, in which all are censored
    if not set(found) <= {0, 1}:
        habit = " R codes a status as 1 for censored and 2 for dead." if found[-1] == 2 and outcome == "event" else ""
        raise InputError(
            f"The {outcome} in {call.op}() must be 0 or 1, and {source or 'it'} holds "
            f"{listing(f'{value:g}' for value in found)}. Say which value counts as 1, with a test such as "
            f"{_written(call.columns[1])} == {found[-1]:g}.{habit}"
        )
    if outcome == "event" and (negative := columns[0].x < -columns[0].rounding).any():
        raise RowError(
            f"{table.place(int(np.flatnonzero(kept)[negative.argmax()]))}: the time in {call.op}() is "
            f"{columns[0].x[negative][0]:g}, and cannot be negative. Correct it, or leave the row out with --where."
        )


def _numbered(ratings: Sequence[Node], table: Table) -> list[Node]:
    """Each rating becomes a sum of tests on its text, so that a missing one is treated as in any other test."""
    names = [_column(rating) for rating in ratings]
    first, second = levels = [_levels(name, table) for name in names]
    spellings = {fold(level): level for level in first}
    for level in second:
        if level not in first and fold(level) in spellings:
            raise InputError(
                f"{names[0]} has '{spellings[fold(level)][:40]}' where {names[1]} has '{level[:40]}'. Spell them alike."
            )
    codes = {category: code for code, category in enumerate(dict.fromkeys(map(_category, first + second)))}
    if len(codes) > MOST_CATEGORIES:
        raise InputError(f"kappa() takes {MOST_CATEGORIES} categories of text, not {len(codes):,}. Number them.")
    if set(map(_category, first)).isdisjoint(map(_category, second)):
        raise InputError(
            f"{names[0]} holds {_quoted(first)}, and {names[1]} holds {_quoted(second)}. They share no category, so "
            "kappa() cannot match them. Code both alike."
        )
    return [_coded(rating, {level: codes[_category(level)] for level in own}) for rating, own in zip(ratings, levels)]


def _coded(rating: Node, codes: dict[str, int]) -> Node:
    if rating.op == "subset":
        return Node("subset", _coded(rating.args[0], codes), rating.args[1])
    total = number(0)
    for level, code in codes.items():
        total = Node("+", total, Node("*", number(code), Node("==", rating, Node("text", value=level))))
    return total


def _category(level: str) -> str | float:
    """1 and 1.0 are one category."""
    value = read_number(level, ".")
    return level if value is None else value


def _column(node: Node) -> str:
    """The column that an argument names, whole or in a subset, or '' if it is any other expression."""
    return _column(node.args[0]) if node.op == "subset" else node.value if node.op == "name" else ""


def _levels(name: str, table: Table) -> list[str]:
    return [level for level in table.levels(name) if level not in MISSING]


def _words(node: Node, table: Table) -> list[str]:
    """The values of a column that are not numbers."""
    name = _column(node)
    if not name or table.holds_numbers(name):
        return []
    return sorted(level for level in _levels(name, table) if not is_number(level))


def _written(node: Node) -> str:
    name = _column(node) or "status"
    return name if name.isidentifier() else f"`{name}`"


def _quoted(levels: Sequence[str]) -> str:
    return listing(f"'{level[:40]}'" for level in levels) or "nothing"
