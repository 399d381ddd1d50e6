"""Whether a column follows from the observed DV, so that a predictive check cannot be set out by it.

Simulated values keep their rows' observed groups, where those of a real study would move with them. So groups that
DV chose make a true model look wrong.
"""

import numpy as np
import pandas as pd
from scipy.special import gammaln

from bootwise.nlme.engine.problem import Problem
from bootwise.nlme.model.definition import NORMAL

_BEYOND_CHANCE = np.log(1e5)
"""A pattern counts if the column's values can be put in more orders than this, so that chance would seldom give it."""
_MANY = 8


def follows_dv(problem: Problem, typical: np.ndarray, values: np.ndarray) -> bool:
    """`values` has a number or a label for each observation. `typical` is PRED, which the design alone gives."""
    rows = pd.DataFrame({"x": values, "dv": problem.measured, "pred": typical, "censoring": problem.censoring})
    rows = rows.assign(subject=problem.observation_subject, family=problem.families)
    if rows.x.nunique(dropna=False) < 2:
        return False
    if values.dtype.kind != "f":
        # Labels have no order of their own, and a label for each row would fit any.
        if rows.x.nunique() > _MANY:
            return False
        rows["x"] = rows.dv.groupby(values).transform("mean").rank(method="dense")
    return any(
        _marks_censoring(own) or _is_ordered_by_dv(own.dropna()) or _copies_dv(own.dropna())
        for _, own in rows.groupby(problem.endpoints)
    )


def _marks_censoring(rows: pd.DataFrame) -> bool:
    """As BLQ does. A placebo's rows may be the only censored ones too, but then they have the lowest PRED."""
    censored, measured = rows[rows.censoring != 0], rows[rows.censoring == 0]
    if not len(censored) or measured.x.nunique(dropna=False) != 1 or censored.x.isin(measured.x).any():
        return False
    return bool(censored.pred.max() >= measured.pred.min())


def _is_ordered_by_dv(rows: pd.DataFrame) -> bool:
    """In everyone, as a logarithm or a class of DV is, or within each subject, as DV over the dose is."""
    rows = rows[rows.censoring == 0]
    if rows.subject.duplicated().any() and rows.x.groupby(rows.subject).nunique().max() == 1:
        return False  # A covariate can be strong enough to part all of its subjects' values.
    for groups in (0 * rows.subject, rows.subject):
        if _orders(rows.x, groups) > _BEYOND_CHANCE and _rises_with(rows, "dv", groups):
            return bool(not _rises_with(rows, "pred", groups) or np.allclose(rows.x, rows.dv))
    return False


def _copies_dv(rows: pd.DataFrame) -> bool:
    """As a subject's baseline, peak or previous value does, or a flag for whether it had the event."""
    by_subject = rows.groupby("subject")
    if (rows.family == NORMAL).all():
        own = pd.MultiIndex.from_frame(rows[["subject", "x"]]).isin(pd.MultiIndex.from_frame(rows[["subject", "dv"]]))
        return bool(rows.x[own].nunique() >= _MANY and own[by_subject.cumcount() > 0].all())
    summaries = by_subject.dv.agg(["first", "last", "max", "sum"]).rank(method="dense")
    first = by_subject.x.first().rank(method="dense")
    return bool(_orders(first, 0 * first) > _BEYOND_CHANCE and summaries.eq(first, axis=0).all().any())


def _rises_with(rows: pd.DataFrame, other: str, groups: pd.Series) -> bool:
    """Whether the column rises or falls with another in every group. With few values, it must be a function of it."""
    if rows[other].nunique() < _MANY and rows.x.groupby([groups, rows[other]]).nunique().max() > 1:
        return False
    for x in (rows.x, -rows.x):
        order = np.lexsort((x, rows[other], groups))
        if (np.diff(x.to_numpy()[order]) >= 0)[np.diff(groups.to_numpy()[order]) == 0].all():
            return True
    return False


def _orders(values: pd.Series, groups: pd.Series) -> float:
    """The logarithm of the number of different orders of the values, within their groups."""
    ties, sizes = values.groupby([groups.to_numpy(), values.to_numpy()]).size(), groups.value_counts()
    return float(gammaln(sizes + 1).sum() - gammaln(ties + 1).sum())
