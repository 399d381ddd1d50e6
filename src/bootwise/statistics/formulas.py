"""An expression for --of: arithmetic on summaries, which are taken over expressions of the rows."""

from dataclasses import dataclass

import numpy as np

from bootwise.core.errors import InputError
from bootwise.expressions.evaluation import evaluate
from bootwise.expressions.nodes import ONE, Node, depending, leaves, name, substitute, walk
from bootwise.expressions.parser import FUNCTIONS, parse
from bootwise.statistics.summaries import SUMMARIES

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
        if not 0 <= shares[0] <= (summary.largest_share or 0):
            raise InputError(f"The share in {node.op}() must be a number from 0 to {summary.largest_share:.2g}.")
    test = subsets[0].args[1] if subsets else ONE
    return Call(node.op, plain, test, shares, [part for part in walk([*plain, test], stop=inner) if part in inner])
