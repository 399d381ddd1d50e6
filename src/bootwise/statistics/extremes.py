"""The range that a statistic can take, and what to do when it lies at an end, where no resample can move it."""

import math
from collections.abc import Mapping, Sequence

import numpy as np

from bootwise.core.errors import counted
from bootwise.expressions.nodes import Node, walk
from bootwise.statistics.clinical import at_risk, is_past_follow_up
from bootwise.statistics.columns import Column
from bootwise.statistics.formulas import Call, is_summary
from bootwise.statistics.prepared import Prepared
from bootwise.statistics.samples import is_binary
from bootwise.statistics.summaries import KAPPAS, SUMMARIES

_FEW_AT_RISK = 5
_ANY = (-math.inf, math.inf)


def possible_range(root: Node, summaries: Mapping[Node, Prepared]) -> tuple[float | None, float | None]:
    """The least and greatest values of a formula, as far as its summaries and plain arithmetic show them."""
    ranges: dict[Node, tuple[float, float]] = {}
    for node in walk([root], stop=set(filter(is_summary, walk([root])))):
        if node.op == "sum" and node in summaries and (summaries[node].columns[0].x >= 0).all():
            ranges[node] = (0, math.inf)
        elif node.op == "/" and _is_part_of(node.args[0], node.args[1], summaries):
            ranges[node] = (0, 1)
        elif is_summary(node):
            ranges[node] = SUMMARIES[node.op].possible
        elif node.op == "number":
            ranges[node] = (node.value, node.value)
        else:
            ranges[node] = _combined(node.op, ranges[node.args[0]], ranges[node.args[-1]]) if node.args else _ANY
    least, most = (float(end) if math.isfinite(end) else None for end in ranges[root])
    return least, most


def _is_part_of(top: Node, bottom: Node, summaries: Mapping[Node, Prepared]) -> bool:
    """Whether one sum or mean counts only part of what another does, as true positives are part of all positives."""
    if top.op != bottom.op or top.op not in ("sum", "mean") or not {top, bottom} <= summaries.keys():
        return False
    part, whole = np.zeros((2, len(summaries[top].kept)))
    part[summaries[top].kept], whole[summaries[bottom].kept] = (summaries[n].columns[0].x for n in (top, bottom))
    comparable = top.op == "sum" or np.array_equal(summaries[top].kept, summaries[bottom].kept)
    return bool(comparable and is_binary(whole) and (part >= 0).all() and (part <= whole).all())


@np.errstate(all="ignore")
def _combined(op: str, a: tuple[float, float], b: tuple[float, float]) -> tuple[float, float]:
    if op == "neg":
        return -a[1], -a[0]
    if op == "/" and a[0] >= 0 and b[0] == 0:
        return 0, math.inf
    if op not in ("+", "-", "*", "/") or op == "/" and b[0] <= 0 <= b[1]:
        return _ANY
    operation = {"+": np.add, "-": np.subtract, "*": np.multiply, "/": np.divide}[op]
    corners = operation(np.array(a)[:, None], np.array(b))
    return _ANY if np.isnan(corners).any() else (corners.min(), corners.max())


def with_one_exception(call: Call, columns: Sequence[Column], value: float, block: np.ndarray) -> list[Column] | None:
    """For a survival or a kappa at an end of its range, give its columns if one unit had gone the other way.

    `block` numbers each row's unit or cluster. A statistic that is not at an end gives None.
    """
    if not _is_extreme(call, value):
        return None
    first, second = (column.x for column in columns)

    def one_of(rows: np.ndarray) -> np.ndarray:
        return np.asarray(rows & (block == block[rows.argmax()]))

    if call.op == "survival" and value == 1:
        rows = one_of(at_risk(columns[0], call.shares[0]))
        first, second = np.where(rows, call.shares[0], first), np.where(rows, 1.0, second)
    elif call.op == "survival":
        rows = one_of(first == first.max())
        first, second = np.where(rows, call.shares[0], first), np.where(rows, 0.0, second)
    else:
        categories, counts = np.unique(first, return_counts=True)
        commonest = categories[counts.argmax()]
        first = np.where(one_of(first == commonest), categories[np.abs(categories - commonest).argmax()], first)
    return [Column(first), Column(second)]


def cautions(call: Call, columns: Sequence[Column], value: float) -> list[str]:
    """Say what a reader could mistake in one summary's value on the original data."""
    notes, first = [], columns[0]
    if _is_extreme(call, value):
        notes.append(
            f"{call.op}() is exactly {value:.0f} in these data, and so in every resample. That is not certainty: "
            "the population may hold exceptions that so many units would miss."
        )
    if call.op == "roc_auc" and len(columns[1].distinct) == 1:
        notes.append(f"roc_auc() needs both labels, and every one of its rows has {columns[1].x[0]:g}.")
    if call.op == "weighted_kappa":
        gaps = np.diff(np.union1d(first.distinct, columns[1].distinct))
        if len(gaps) and not np.allclose(gaps, gaps[0]):
            notes.append("The ratings are unevenly spaced. weighted_kappa() weighs by their values, not their ranks.")
    if call.op == "median_survival" and math.isinf(value):
        notes.append(
            f"The median survival is not reached by the last follow-up, at {first.distinct[-1]:g}. An infinite "
            "median or limit means only that it lies beyond the follow-up."
        )
    if call.op == "survival":
        t, followed = call.shares[0], int(at_risk(first, call.shares[0]).sum())
        if is_past_follow_up(first, columns[1], t):
            end = first.distinct[-1]
            notes.append(f"Follow-up ends at {end:g}, so survival at {t:g} is unknown. Choose an earlier time.")
        elif 0 < followed < _FEW_AT_RISK and value > 0:
            notes.append(f"Coverage may be short: the survival at {t:g} rests on {counted(followed, 'row')} at risk.")
    return notes


def _is_extreme(call: Call, value: float) -> bool:
    if call.op in KAPPAS:
        return value == 1
    return call.op in ("roc_auc", "survival") and value in (0, 1)
