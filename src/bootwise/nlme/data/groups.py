"""The groups of observations whose residuals are correlated, which a control stream marks with L2."""

import numpy as np

from bootwise.nlme.data.records import Records

LEVEL_TWO = "L2"
MAX_GROUP = 100


def earlier_in_group(records: Records) -> np.ndarray:
    """For each observation, how many come before it in its group: a run of one subject's records with the same L2."""
    if not records.table.find(LEVEL_TWO):
        return np.zeros(len(records.observed), np.int64)
    marks = records.item(LEVEL_TWO)
    group = np.cumsum(records.first | (marks != np.roll(marks, 1)))[records.observed]
    earlier = np.arange(len(group)) - np.searchsorted(group, group)
    records.refuse(
        np.isin(np.arange(len(marks)), records.observed[earlier >= MAX_GROUP]),
        f"more than the limit of {MAX_GROUP} observations in a row share this L2. Give each group its own value.",
    )
    return np.asarray(earlier)


def groups_by_size(earlier: np.ndarray) -> list[np.ndarray]:
    """For each size of group but 1, an array with a row of observations for each group."""
    first = np.flatnonzero(earlier == 0)
    sizes = np.diff(first, append=len(earlier))
    return [first[sizes == size, None] + np.arange(size) for size in np.unique(sizes[sizes > 1])]
