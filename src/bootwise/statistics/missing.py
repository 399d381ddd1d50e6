"""Which rows a summary cannot use, since they lack one of its own values."""

from collections.abc import Collection

import numpy as np

from bootwise.expressions.evaluation import columns_read, compares_text, evaluate, evaluate_by_row
from bootwise.expressions.nodes import ONE, Node, leaves, substitute, walk
from bootwise.statistics.formulas import Call
from bootwise.statistics.summaries import KAPPAS, SUMMARIES
from bootwise.tables.numbers import MISSING
from bootwise.tables.selection import Selection
from bootwise.tables.table import Table


def lacking(call: Call, table: Table) -> np.ndarray:
    """A value that is undefined, such as log(-1), is not missing. Nor is one in the branch that is not taken.

    Where there is a summary inside, the branch may differ by replicate, so a row needs every column.
    """
    roots = [call.test, *call.columns]
    gaps = np.any([np.zeros(len(table), bool), *_gaps([call], table).values()], axis=0)
    if call.inner or not gaps.any():
        return gaps
    values: dict[Node, np.ndarray] = {}
    lacks: dict[Node, np.ndarray] = {}
    tests = set(filter(compares_text, walk(roots)))
    for node in tests:
        values[node] = evaluate(node, table)
        lacks[node] = np.isnan(values[node])
    for node in walk(roots, stop=tests):
        if node in tests:
            continue
        values[node] = evaluate_by_row(node, table, values)
        causes = [lacks[arg] for arg in node.args]
        if node.op == "if":
            causes = [causes[0], np.where(values[node.args[0]] != 0, causes[1], causes[2])]
        lacks[node] = np.isnan(values[node]) & (np.any(causes, axis=0) if causes else True)
    return np.any([*(lacks[root] for root in roots), *_unrecorded(call, table).values()], axis=0)


def usable(selection: Selection, calls: Collection[Call]) -> Selection:
    """Leave out the rows that no summary can use. Each is counted under the first column that it lacks."""
    unused = np.all([lacking(call, selection.table) for call in calls], axis=0)
    kept = np.ones(len(unused), bool)
    for column, gaps in _gaps(calls, selection.table).items() if unused.any() else ():
        selection = selection.without((unused & gaps)[kept], f"missing {column}")
        kept &= ~(unused & gaps)
    return selection


def columns_lacked(call: Call, table: Table, rows: np.ndarray) -> list[str]:
    """Name the summary's columns that have no value in some of these rows."""
    return [column for column, gaps in _gaps([call], table).items() if gaps[rows].any()]


def own_columns(call: Call, table: Table) -> dict[str, np.ndarray]:
    """Give the columns that a summary reads row by row, each with the rows where it has no value."""
    return _gaps([call], table)


def _gaps(calls: Collection[Call], table: Table) -> dict[str, np.ndarray]:
    """The rows with no value, by column. The columns of a summary inside another are its own affair."""
    numbers: list[str] = []
    labels: list[str] = []
    for call in calls:
        roots = [substitute(root, dict.fromkeys(call.inner, ONE)) for root in (*call.columns, call.test)]
        own = columns_read(roots)
        numbers, labels = numbers + own[0], labels + own[1]
    gaps = {table.column(column): table.labels(column) == "" for column in labels}
    for call in calls:
        gaps |= _unrecorded(call, table)
    return gaps | {table.column(column): np.isnan(table.numbers(column)) for column in numbers}


def _unrecorded(call: Call, table: Table) -> dict[str, np.ndarray]:
    """A rating or an outcome that is written NA is missing, though a group may have that label."""
    judged = call.columns if call.op in KAPPAS else call.columns[1:] if SUMMARIES[call.op].outcome else []
    spellings = sorted(set(MISSING) - set(leaves(judged, "text")))
    return {table.column(column): np.isin(table.labels(column), spellings) for column in columns_read(judged)[1]}
