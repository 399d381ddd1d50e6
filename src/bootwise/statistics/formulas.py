"""An expression for --of: arithmetic on summaries, each taken over the rows that have its own values."""

from collections.abc import Collection
from dataclasses import dataclass

import numpy as np

from bootwise.core.errors import InputError
from bootwise.expressions.evaluation import columns_read, compares_text, evaluate, evaluate_by_row
from bootwise.expressions.nodes import ONE, Node, depending, leaves, name, substitute, walk
from bootwise.expressions.parser import FUNCTIONS, parse
from bootwise.statistics.summaries import KAPPAS, SUMMARIES
from bootwise.tables.numbers import MISSING
from bootwise.tables.selection import Selection
from bootwise.tables.table import Table

_ARGUMENTS = {key: summary.columns + (summary.largest_share is not None) for key, summary in SUMMARIES.items()}
_FUNCTIONS = FUNCTIONS | {key: range(count, count + 1) for key, count in _ARGUMENTS.items()}
_FUNCTIONS |= {"min": range(1, 100), "max": range(1, 100), "subset": range(2, 3)}


@dataclass(frozen=True)
class Call:
    """One summary in an expression."""

    op: str
    columns: list[Node]
    test: Node
    shares: list[float]
    inner: list[Node]
    """Summaries inside it, as in mean(x > mean(x)), which make its columns differ from replicate to replicate."""

    @property
    def possible(self) -> tuple[float, float]:
        return (0, self.shares[0]) if self.op == "restricted_mean" else SUMMARIES[self.op].possible


def is_summary(node: Node) -> bool:
    """min(x) is a summary, and min(x, y) is arithmetic."""
    return _ARGUMENTS.get(node.op) == len(node.args)


def parse_statistic(text: str, earlier: dict[str, Node]) -> Node:
    """Parse and check one --of. `earlier` are the statistics that are already named."""
    root = substitute(parse(text, _FUNCTIONS), {name(key): node for key, node in earlier.items()})
    summaries = set(filter(is_summary, walk([root])))
    for node in walk([root], stop=summaries):
        if node.op == "name":
            raise InputError(f"'{node.value}' has a value for each row. Summarise it, as in mean({node.value}).")
    if not summaries:
        raise InputError("This does not use the data. Write a statistic, such as mean(x).")
    for node in summaries:
        call_of(node)
    return root


def call_of(node: Node) -> Call:
    """Take a summary apart into its columns, its subset and its share or time."""
    summary = SUMMARIES[node.op]
    columns, rest = node.args[: summary.columns], node.args[summary.columns :]
    inner = set(filter(is_summary, walk(columns)))
    subsets = [part for part in walk(columns, stop=inner) if part.op == "subset"]
    if len({part.args[1] for part in subsets}) > 1:
        raise InputError(f"One {node.op}() holds different subsets, whose rows do not pair up. Summarise each apart.")
    plain = [substitute(column, {part: part for part in inner} | {s: s.args[0] for s in subsets}) for column in columns]
    shares = [] if summary.share is None else [summary.share]
    for given in rest:
        constant = not leaves([given], "name") and not depending([given], is_summary)
        shares.append(float(evaluate(given)) if constant else np.nan)
        if summary.outcome and not 0 <= shares[0] < np.inf:
            raise InputError(f"The last argument of {node.op}() is the time to read the curve at: a number, 0 or more.")
        if node.op == "restricted_mean" and not shares[0]:
            raise InputError("restricted_mean() is the area up to its last argument. Give a time above 0.")
        if not 0 <= shares[0] <= (summary.largest_share or 0):
            raise InputError(f"The share in {node.op}() must be a number from 0 to {summary.largest_share:.2g}.")
    test = subsets[0].args[1] if subsets else ONE
    return Call(node.op, plain, test, shares, [part for part in walk([*plain, test], stop=inner) if part in inner])


def lacking(call: Call, table: Table) -> np.ndarray:
    """A value that is undefined, such as log(-1), is not missing. Nor is one in the branch that is not taken.

    Where there is a summary inside, the branch may differ by replicate, so a row needs every column.
    """
    roots = [call.test, *call.columns]
    gaps = np.any([np.zeros(len(table), bool), *gaps_of([call], table).values()], axis=0)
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
    for column, gaps in gaps_of(calls, selection.table).items() if unused.any() else ():
        selection = selection.without((unused & gaps)[kept], f"missing {column}")
        kept &= ~(unused & gaps)
    return selection


def gaps_of(calls: Collection[Call], table: Table) -> dict[str, np.ndarray]:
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
