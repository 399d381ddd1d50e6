"""Split the rows into groups, fit each alone, and form the one design from which all are drawn."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
import pandas as pd

from bootwise.core.errors import InputError, RowError
from bootwise.core.groups import Groups
from bootwise.core.reasons import Reason
from bootwise.resampling.estimator import Estimator, Fitted, Request, Study
from bootwise.resampling.sampling.design import Design, form_design, in_stretches
from bootwise.resampling.sampling.draws import Copies, Draws
from bootwise.tables.selection import Selection
from bootwise.tables.table import natural

MAX_GROUPS = 5000


@dataclass(frozen=True, eq=False)
class Group:
    """One group's own study and fit, and where its rows, units and blocks lie in the whole design."""

    level: str
    study: Study
    fitted: Fitted
    rows: np.ndarray
    units: np.ndarray
    blocks: np.ndarray

    @classmethod
    def within(cls, whole: Study, level: str, study: Study, fitted: Fitted) -> "Group":
        design, rows = study.design, np.searchsorted(whole.table.rows, study.table.rows)
        units, blocks = np.empty(design.units, int), np.empty(design.blocks, int)
        units[design.row_unit] = whole.design.row_unit[rows]
        blocks[design.unit_block] = whole.design.unit_block[units]
        return cls(level, study, fitted, rows, units, blocks)

    @cached_property
    def varies(self) -> bool:
        """Whether its resamples can differ."""
        return bool(self.study.design.strata.sizes.max() > 1)

    @cached_property
    def runnable(self) -> bool:
        return self.varies and any(estimate.reason == Reason.ok for estimate in self.fitted.estimates)

    def share(self, draws: Draws, chosen: np.ndarray, responses: np.ndarray | None = None) -> Draws:
        """Give this group's part of the chosen draws."""
        design = self.study.design
        if responses is not None and draws.given_counts is None:
            # Responses with counts would stand for the deletions within one replicate, which all have its responses.
            return Draws.original(design, len(chosen), responses)
        if draws.given_weights is None:
            return Draws(design, given_counts=draws.counts[np.ix_(chosen, self.blocks)], responses=responses)
        copies = draws.given_copies and [self._copies(draws.given_copies[row]) for row in chosen]
        return Draws(design, given_weights=draws.weights[np.ix_(chosen, self.units)], given_copies=copies)

    def _copies(self, whole: Copies) -> Copies:
        units = pd.Index(self.units).get_indexer(pd.Index(whole.units))
        return Copies(units[units >= 0], whole.blocks[units >= 0])


@dataclass(frozen=True, eq=False)
class GroupedStudy:
    """The whole study, and its groups."""

    column: str
    study: Study
    levels: Sequence[str]
    groups: Sequence[Group]
    refused: dict[str, str]
    """Why each of the other levels has no fit."""
    paired: bool
    """Whether some unit or cluster lies in several groups. If none does, the groups are strata."""


@dataclass
class _Rows:
    """The rows of each group. They are read when the estimator first names its columns, which may choose the sheet."""

    request: Request
    whole: Selection | None = None
    by_level: dict[str, Selection] = field(default_factory=dict)
    levels: list[str] = field(default_factory=list)

    def of(self, number: int, wanted: Iterable[str]) -> Selection:
        if self.whole is None:
            whole, column = self.request.select(wanted), str(self.request.grouping.by)
            codes, levels = pd.factorize(whole.table.labels(column))
            if len(levels) > MAX_GROUPS:
                raise InputError(
                    f"--by {column} makes {len(levels):,} groups, and the limit is {MAX_GROUPS:,}. Choose a column "
                    "of categories, or fewer rows with --where."
                )
            groups = Groups.of(codes)
            for level, rows in zip(levels, np.split(groups.members, groups.starts[1:-1])):
                self.by_level[level] = Selection(whole.table.take(rows))
            self.whole, self.levels = whole, sorted(levels, key=natural)
        return self.by_level[self.levels[number]]


@dataclass(frozen=True, kw_only=True)
class _GroupRequest(Request):
    rows: _Rows
    number: int

    def select(self, wanted: Iterable[str]) -> Selection:
        return self.rows.of(self.number, wanted)


def split(estimator: Estimator, request: Request) -> GroupedStudy:
    """Fit every group, or take its fit from a saved run.

    One that the estimator refuses is set aside, unless a row is at fault or all are refused.
    """
    if estimator.by_hint is not None:
        raise InputError(f"This analysis has no --by. {estimator.by_hint}")
    rows, fits, refused = _Rows(request), dict[str, tuple[Study, Fitted]](), dict[str, str]()
    while (number := len(fits) + len(refused)) < max(len(rows.levels), 1):
        try:
            study = estimator.study(_GroupRequest(**vars(request), rows=rows, number=number))
            level, earlier = rows.levels[number], request.earlier
            if earlier is None:
                fits[level] = study, estimator.fit(study)
            elif (refusal := earlier.refusal(level)) is None:
                fits[level] = study, estimator.restore(study, earlier.of_group(level))
            else:
                refused[level] = refusal
        except InputError as error:
            if rows.whole is None or isinstance(error, RowError):
                raise
            refused[rows.levels[number]] = str(error).replace(rows.whole.table.source, rows.whole.table.title)
    assert rows.whole is not None
    column = rows.whole.table.column(str(request.grouping.by))
    if not fits:
        raise InputError(f"No group of {column} can be analysed. For '{rows.levels[0]}': {refused[rows.levels[0]]}")
    for level, reason in _coded_otherwise(fits).items():
        refused[level] = reason
        del fits[level]
    left_out = Counter(rows.whole.left_out)
    for study, _ in fits.values():
        left_out.update(study.left_out)
    left_out[f"{column} could not be analysed"] = sum(len(rows.by_level[level].table) for level in refused)
    table = replace(rows.whole.table, rows=np.sort(np.concatenate([study.table.rows for study, _ in fits.values()])))
    whole = Study(table, form_design(table, replace(request.grouping, strata=(), block=None)), dict(+left_out))
    groups = [Group.within(whole, level, *fit) for level, fit in fits.items()]
    paired = sum(len(np.unique(whole.design.unit_block[g.units])) for g in groups) > whole.design.blocks
    if not paired:
        whole = replace(whole, design=_stratified(whole.design, groups, column))
    elif request.grouping.block or any(group.study.design.grouping.strata for group in groups):
        whole = replace(whole, design=form_design(table, request.grouping))
    groups = [Group.within(whole, level, *fit) for level, fit in fits.items()]
    if (
        paired
        and request.grouping.block
        and any(not np.array_equal(g.units, range(whole.design.units)) for g in groups)
    ):
        raise InputError(
            f"With --block, groups of {column} that share units must each have them all, in one order. Keep the units "
            "that every group has, with --where."
        )
    return GroupedStudy(column, whole, rows.levels, groups, refused, paired)


def _coded_otherwise(fits: dict[str, tuple[Study, Fitted]]) -> dict[str, str]:
    """Find the groups in which a result's name would mean something other than it does for most rows."""
    codings = {level: fit.coding for level, (_, fit) in fits.items()}
    rows = Counter[str]()
    for level, coding in codings.items():
        rows[coding] += len(fits[level][0].table)
    usual = max(rows, key=rows.__getitem__, default="")
    return {
        level: f"It would have {own} where others have {usual}, so its results would mean something else. Merge or "
        "leave out the levels that it lacks, or analyse it alone with --where."
        for level, own in codings.items()
        if own != usual
    }


def _stratified(design: Design, groups: Sequence[Group], column: str) -> Design:
    """Give the design whose strata are those of each group in turn."""
    stratum, labels = np.empty(design.blocks, int), list[str]()
    columns = list(dict.fromkeys(name for group in groups for name in group.study.design.grouping.strata))
    for group in groups:
        own = group.study.design
        stratum[design.unit_block[group.units]] = len(labels) + own.block_stratum[own.unit_block]
        labels += [
            label if column in columns and label else " / ".join(filter(None, (group.level, label)))
            for label in own.stratum_labels
        ]
    grouping = replace(design.grouping, strata=columns if column in columns else [column, *columns])
    design = replace(design, grouping=grouping, block_stratum=stratum, stratum_labels=np.array(labels, dtype=object))
    length = groups[0].study.design.grouping.block
    return design if length is None else in_stretches(design, length)
