"""Each observation's limits of quantification, at which its simulated values are censored."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np
import pandas as pd

from bootwise.nlme.data.records import ITEMS, SUBJECT, Records, StreamTable
from bootwise.nlme.engine.problem import Problem
from bootwise.nlme.model.definition import ABOVE, BELOW, NORMAL

COLUMNS = {BELOW: "LLOQ", ABOVE: "ULOQ"}
CODED = {BELOW: "lower limit in the code", ABOVE: "upper limit in the code"}
"""Derived columns, which hold the limits that a control stream's own likelihood reads."""
_ROUNDING = 0.01


@dataclass(frozen=True, eq=False)
class Assay:
    """One side of one endpoint. Values are on the scale of DV, times `side`, so that every limit is a lower one."""

    problem: Problem
    side: int
    rows: np.ndarray
    """Its places among the observations."""

    @cached_property
    def limits(self) -> np.ndarray:
        """A censored value is its own limit, and one that was measured lay within its limit. -∞ is no limit."""
        found = self._own.fillna(self.stated)
        if found.isna().any() and self._own.notna().any():
            found = found.fillna(self._inferred())
        return np.asarray(np.minimum(found.fillna(-np.inf), self._values))

    @property
    def guessed(self) -> bool:
        """Whether the limits differ, and nothing in the data says who has which."""
        unknown = self._own.fillna(self.stated).isna()
        return bool(self._own.notna().any() and unknown.any() and self._groups is None)

    @cached_property
    def _values(self) -> pd.Series:
        return pd.Series(self.side * self.problem.measured[self.rows])

    @cached_property
    def _own(self) -> pd.Series:
        return self._values.where(self.problem.censoring[self.rows] == self.side)

    @cached_property
    def stated(self) -> pd.Series:
        """From a stream's code or from the column. Data that go beyond it, and are never censored, do not use it."""
        records = self.problem.records
        rows, name = records.observed[self.rows], COLUMNS[self.side]
        table, given = records.table.take(rows), np.full(len(rows), np.nan)
        if table.find(name) and table.share_of_numbers(name) == 1:
            empty = table.empty(name) if isinstance(table, StreamTable) else False
            given = self._on_scale_of_dv(np.where(empty, np.nan, table.numbers(name)))
        if CODED[self.side] in records.derived:
            coded = records.derived[CODED[self.side]][rows]
            # Code for a study with no censored value was dropped as unused, so one number may not be everyone's.
            if np.ptp(coded) != 0 or self._groups is None:
                given = np.where(np.isnan(coded), given, coded)
        stated = pd.Series(self.side * given)
        return stated * np.nan if self._own.isna().all() and (self._values < stated).any() else stated

    @np.errstate(all="ignore")
    def _on_scale_of_dv(self, given: np.ndarray) -> np.ndarray:
        """The censored values show whether DV is a logarithm, or has another unit. Zero is otherwise no limit."""
        own, positive = self.side * self._own.to_numpy(), np.where(given == 0, np.nan, given)
        both = np.isfinite(own + given)
        if not both.any():
            return positive
        scaled = positive * np.abs(np.median(own[both] / given[both]))
        scales = (positive, given, np.log(positive), np.log10(positive), scaled)
        return next((each for each in scales if np.allclose(each[both], own[both], _ROUNDING, 0)), positive)

    @cached_property
    def _groups(self) -> np.ndarray | None:
        """Everyone, if one limit suits them all. Otherwise the coarsest column, if any, that tells the limits apart."""
        everyone, subjects = np.zeros(len(self.rows), int), self.problem.observation_subject[self.rows]
        if self._explains(everyone):
            return everyone
        table = self.problem.records.table.take(self.problem.records.observed[self.rows])
        names = [name for name in table.names if table.names.count(name) == 1 and name.upper() not in ITEMS]
        columns = [pd.factorize(table.cells(name))[0] for name in names if name and name != SUBJECT]
        few = [codes for codes in columns if 2 * codes.max() < len(set(subjects))]
        # A column that marks the censored rows, as BLQ does, has no measured value beside any limit.
        mixed = [codes for codes in few if np.isin(codes[self._own.isna()], codes[self._own.notna()]).any()]
        return min(filter(self._explains, mixed), key=np.max, default=None)

    def _explains(self, groups: np.ndarray) -> bool:
        """Whether no value lies beyond a limit of its own group."""
        highest = self._own.groupby(groups).transform("max")
        return not (self._values < highest - _ROUNDING * highest.abs()).any()

    def _inferred(self) -> pd.Series:
        """A group with no censored value has the highest known limit that it lies within."""
        groups = self.problem.observation_subject[self.rows] if self._groups is None else self._groups
        known, lowest = np.unique(self._own.dropna()), self._values.groupby(groups).transform("min")
        within = pd.Series(np.append(-np.inf, known)[np.searchsorted(known, lowest, "right")])
        if self._groups is None:
            # A subject who lies within every limit shows nothing, and is taken to be like its neighbour in the file.
            within = within.where(lowest < known[-1])
        return self._own.groupby(groups).transform("median").fillna(within).ffill().bfill()


def assays(problem: Problem) -> list[Assay]:
    """Both sides of each endpoint that is measured."""
    normal = problem.families == NORMAL
    endpoints = [np.flatnonzero(normal & (problem.endpoints == label)) for label in set(problem.endpoints[normal])]
    return [Assay(problem, side, rows) for side in COLUMNS for rows in endpoints]


def assay_range(problem: Problem) -> tuple[np.ndarray, np.ndarray]:
    """Below and above which each observation would be censored, on the scale of DV."""
    found = {side: np.full(len(problem.responses), -side * np.inf) for side in COLUMNS}
    for assay in assays(problem):
        found[assay.side][assay.rows] = assay.side * assay.limits
    return found[BELOW], found[ABOVE]


@np.errstate(all="ignore")
def design_limits(design: Records, side: int, study: Problem | None) -> np.ndarray:
    """Each of a design's observations' limits on one side, or NaN.

    They are in the column LLOQ or ULOQ, or in the one that a stream's M3 code reads. The study shows whether that
    needs a logarithm or another unit to be on the scale of DV. A limit that is a number in the code holds for all.
    """
    table = design.table.take(design.observed)
    names, stated = [COLUMNS[side]], np.full(len(study.responses) if study else 0, np.nan)
    for assay in assays(study) if study else ():
        if assay.side == side:
            stated[assay.rows] = side * assay.stated
    if study and CODED[side] in study.records.derived:
        stated = np.where(np.isnan(stated), study.records.derived[CODED[side]][study.records.observed], stated)
    known = np.isfinite(stated)
    if study and known.any():
        own, coded = study.records.table.take(study.records.observed[known]), CODED[side] in study.records.derived
        names += [name for name in own.names if coded and name.upper() not in ITEMS and own.names.count(name) == 1]
        for name in names:
            if table.find(name) and own.find(name) and own.holds_numbers(name):
                values = own.numbers(name)
                scales: list[Callable[[np.ndarray], np.ndarray]] = [np.asarray, np.log, np.log10]
                scales += [partial(np.multiply, np.median(stated[known] / values))] if name == names[0] else []
                for scale in (each for each in scales if np.allclose(each(values), stated[known], _ROUNDING, 0)):
                    return scale(np.where(table.numbers(name) == 0, np.nan, table.numbers(name)))
        if coded and known.all() and np.ptp(stated) == 0 and not table.find(names[0]):
            return np.full(len(table), stated[0])
    given = table.numbers(names[0]) if table.find(names[0]) else np.full(len(table), np.nan)
    return np.where(given == 0, np.nan, given)
