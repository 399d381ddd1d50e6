"""Which rows are drawn together: units, the clusters that hold them, and the strata that hold those."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
import pandas as pd

from bootwise.core.errors import InputError, RowError
from bootwise.core.groups import Groups
from bootwise.tables.table import Table

ROW = "row"
FEWEST_STRETCHES = 3
"""The whole blocks that a series must hold."""
_SUBJECT = (
    r"u?subj(ect)?|patient|participant|animal|person|mouse|rat|volunteer|donor|individual|respondent|proband|"
    r"paciente|paziente|sujet|mrn"
)
_OWNER = rf"{_SUBJECT}|pat|pt|ppt|sub|case|child|infant|dog|pig|rabbit|monkey|hospital|nhs|chart|(medical[\W_]*)?record"
_IDENTIFIER = re.compile(
    rf"({_SUBJECT})\W*|({_SUBJECT})[\W_]*(name|identifier)|(?!hospital[\W_]*(id|code))({_OWNER})[\W_]*"
    rf"(id|no|nr|num|number|code|mrn|#)\.?|[ps]?[\W_]*id|id[\W_]*({_SUBJECT}|no|nr|number)\.?",
    re.IGNORECASE,
)
_ABBREVIATION = re.compile(r"(?!pT)(?i:pt|pat|ppt)\.?")
"""A patient, unless it holds fractions, as a prothrombin time does. pT is a tumour's stage."""


@dataclass(frozen=True)
class Grouping:
    """The columns that the user named for the units, the clusters and the strata."""

    unit: str | None = None
    cluster: str | None = None
    strata: Sequence[str] = ()
    by: str | None = field(default=None, kw_only=True)
    """The column whose groups are each analysed."""
    block: int | None = None
    """For a series, how many consecutive units are drawn together."""
    independent: bool = False
    """Whether each column is a sample of its own."""

    @property
    def columns(self) -> list[str]:
        unit = None if self.unit == ROW else self.unit
        return [name for name in (unit, self.cluster, *self.strata, self.by) if name]


@dataclass(frozen=True, eq=False)
class Design:
    """Which rows are drawn together.

    A *block* is what is drawn at the top level: a cluster if there are clusters, and otherwise a unit.
    A series is cut into *stretches* of about a circular block's length, which do not overlap. They stand where clusters
    would, so the jackknife leaves out a stretch, and the degrees of freedom count stretches.
    """

    grouping: Grouping
    row_unit: np.ndarray
    unit_block: np.ndarray
    block_stratum: np.ndarray
    unit_labels: np.ndarray
    block_labels: np.ndarray
    stratum_labels: np.ndarray

    @property
    def units(self) -> int:
        return len(self.unit_block)

    @property
    def blocks(self) -> int:
        return len(self.block_stratum)

    @property
    def clustered(self) -> bool:
        """Whether a block may hold several units."""
        return self.grouping.cluster is not None or self.grouping.block is not None

    @cached_property
    def strata(self) -> "Groups":
        """The blocks in each stratum."""
        return Groups.of(self.block_stratum)

    @cached_property
    def block_units(self) -> "Groups":
        return Groups.of(self.unit_block)

    @cached_property
    def unit_rows(self) -> "Groups":
        return Groups.of(self.row_unit)


def form_design(table: Table, grouping: Grouping, unit_labels: np.ndarray | None = None) -> Design:
    """Group the table's rows.

    Units are ordered by first appearance. `unit_labels` gives each row's unit, where no column does.
    """
    if grouping.unit is None and grouping.cluster is None:
        _refuse_repeated_subjects(table)
    if grouping.unit in (None, ROW):
        unit, row_unit, labels = ROW, np.arange(len(table)), np.arange(1, len(table) + 1)
    else:
        unit = table.column(str(grouping.unit))
        row_unit, labels = pd.factorize(table.labels(unit) if unit_labels is None else unit_labels)
    unit_block, block_labels, cluster = np.arange(len(labels)), labels, None
    if grouping.cluster is not None:
        cluster = table.column(grouping.cluster)
        unit_block, block_labels = _nest(table, row_unit, labels, unit, [cluster], "cluster")
    strata = [table.column(name) for name in grouping.strata]
    block_stratum, stratum_labels = np.zeros(len(block_labels), dtype=int), np.array([""])
    if strata:
        row_block = unit_block[row_unit]
        block_stratum, stratum_labels = _nest(table, row_block, block_labels, cluster or unit, strata, "stratum")
    named = Grouping(unit, cluster, strata)
    design = Design(named, row_unit, unit_block, block_stratum, labels, block_labels, stratum_labels)
    return design if grouping.block is None else in_stretches(design, grouping.block)


def in_stretches(design: Design, length: int) -> Design:
    """Cut each stratum's units into as many stretches, of nearly equal size, as it holds whole blocks."""
    strata, stratum = design.strata, design.block_stratum
    counts, shortest = strata.sizes // length, int(strata.sizes.min())
    if counts.min() < FEWEST_STRETCHES:
        most = shortest // FEWEST_STRETCHES
        raise InputError(
            f"--block {length} is too long for {'a stratum' if len(counts) > 1 else 'a series'} of {shortest:,}. It "
            f"must hold at least {FEWEST_STRETCHES} blocks, or the replicates hardly differ from the data. "
            + (f"Give --block {most} or less, or --block auto." if most else "Give a longer series.")
        )
    place = strata.positions - strata.starts[stratum]
    return replace(
        design,
        grouping=replace(design.grouping, block=length),
        unit_block=(np.cumsum(counts) - counts)[stratum] + place * counts[stratum] // strata.sizes[stratum],
        block_stratum=np.repeat(np.arange(len(counts)), counts),
        block_labels=np.arange(1, counts.sum() + 1),
    )


def _nest(
    table: Table, row_inner: np.ndarray, inner_labels: np.ndarray, inner: str, columns: list[str], outer: str
) -> tuple[np.ndarray, np.ndarray]:
    """The outer group of each inner group, and the outer groups' labels."""
    codes, crossed = pd.MultiIndex.from_arrays([table.labels(name) for name in columns]).factorize()
    labels = np.array([" / ".join(parts) for parts in crossed], dtype=object)
    nested = codes[np.unique(row_inner, return_index=True)[1]]
    strays = np.flatnonzero(codes != nested[row_inner])
    if len(strays):
        row = strays[0]
        raise RowError(
            f"{table.place(row)}: {inner} {inner_labels[row_inner[row]]} has {' / '.join(columns)} "
            f"'{labels[codes[row]]}' here and '{labels[nested[row_inner[row]]]}' above, but it must lie in one "
            f"{outer}. Choose a column that is constant within each {inner}, or make reused labels unique."
        )
    return nested, labels


def _whole(table: Table, position: int) -> bool:
    numbers = table.parsed(position)
    return numbers is None or not (numbers % 1 > 0).any()


def _refuse_repeated_subjects(table: Table) -> None:
    for position, name in enumerate(table.names):
        if _IDENTIFIER.fullmatch(name.strip()) or _ABBREVIATION.fullmatch(name.strip()) and _whole(table, position):
            labels = pd.Series(table.text(position)[table.rows])
            repeated = labels[labels.duplicated() & (labels != "")]
            if len(repeated):
                raise RowError(
                    f"{table.place(repeated.index[0])}: {name} {repeated.iloc[0]} has more than one row. Rows from "
                    "one subject are not independent, and drawing them one by one gives intervals that are too "
                    f"narrow. Give --unit {name} to draw whole subjects, or --unit row if the rows are independent."
                )
