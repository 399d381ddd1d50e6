"""Where a curve is observed, and where it is drawn: the values of its predictors."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from bootwise.core.errors import InputError, listing
from bootwise.tables.frames import as_frame, frame_table
from bootwise.tables.table import Table, natural

_GRID, _FEW = 100, 12
"""How many points a band has besides the observed ones, and how many in all where there are many groups."""


def spans_decades(x: np.ndarray) -> bool:
    """Whether x is better on a log axis: it covers a 30-fold range, and most of its values lie near the low end."""
    positive = np.unique(x[x > 0])
    wide = len(positive) > 2 and x.min() >= 0 and positive[-1] >= 30 * positive[0]
    return bool(wide and np.median(positive) < 0.15 * positive[-1])


def _grid_over(x: np.ndarray) -> np.ndarray:
    """Give the values of x, and others evenly between them on its own axis."""
    grid = np.geomspace(x[x > 0].min(), x.max(), _GRID) if spans_decades(x) else np.linspace(x.min(), x.max(), _GRID)
    return np.union1d(x, grid[1:-1])


@dataclass(frozen=True, eq=False)
class CurveLayout:
    """The predictors of one fit. Where groups share parameters, their column `by` is the first predictor."""

    table: Table
    predictors: Sequence[str]
    by: str | None = None

    @classmethod
    def of(cls, table: Table, own: Sequence[str], by: str | None) -> "CurveLayout":
        """`own` are the predictors of one group's curve."""
        return cls(table, own if by is None else [by, *own], by)

    @cached_property
    def columns(self) -> dict[str, np.ndarray]:
        """Each predictor's numbers, or else its labels."""
        table = self.table
        numeric = {name: name != self.by and table.share_of_numbers(name) == 1 for name in self.predictors}
        return {name: table.numbers(name) if numeric[name] else table.labels(name) for name in self.predictors}

    @cached_property
    def numeric(self) -> list[str]:
        return [name for name, column in self.columns.items() if column.dtype.kind == "f"]

    @property
    def lone(self) -> str | None:
        """The predictor along which the curve can be drawn, if it has no other but its groups."""
        return self.numeric[0] if len(self.numeric) == len(self.predictors) - bool(self.by) == 1 else None

    @cached_property
    def observed(self) -> pd.DataFrame:
        """The predictors, or a column of zeros if there are none."""
        return pd.DataFrame(self.columns or {"": np.zeros(len(self.table))})

    @cached_property
    def rows(self) -> dict[str, np.ndarray]:
        """The rows of each group, by its level. With no groups, all are under an empty level."""
        if self.by is None:
            return {"": np.arange(len(self.table))}
        labels = self.columns[self.by]
        return {level: np.flatnonzero(labels == level) for level in sorted(set(labels), key=natural)}

    @cached_property
    def points(self) -> pd.DataFrame:
        """The usual points of the bands: the observed values and a lone predictor's grid, for each group in turn."""
        parts = []
        for level, rows in self.rows.items():
            if self.lone is None:
                parts.append(self.observed.iloc[rows].drop_duplicates().sort_values(list(self.observed)))
            else:
                own = {self.lone: _grid_over(self.columns[self.lone][rows])}
                parts.append(pd.DataFrame(own if self.by is None else {self.by: level, **own}))
        return pd.concat(parts, ignore_index=True) if len(parts) > 1 else parts[0].reset_index(drop=True)

    @property
    def few_points(self) -> pd.DataFrame:
        """Up to a dozen of a lone predictor's observed values, evenly chosen."""
        if self.lone is None:
            return self.points
        x = np.unique(self.columns[self.lone])
        return pd.DataFrame({self.lone: x[np.unique(np.linspace(0, len(x) - 1, _FEW).round().astype(int))]})

    def parts(self, points: pd.DataFrame) -> list[np.ndarray]:
        """Give the places of each group's points."""
        if self.by is None:
            return [np.arange(len(points))]
        return [np.flatnonzero(points[self.by] == level) for level in self.rows]

    def new_points(self, new: Any) -> pd.DataFrame:
        """Read the user's points. Those that name no group are given for every group."""
        own = [name for name in self.predictors if name != self.by]
        frame = as_frame(np.atleast_1d(new) if np.isscalar(new) else new)
        if not isinstance(new, Mapping) and not hasattr(new, "columns") and frame.shape[1] == len(own):
            frame = frame.set_axis(own, axis=1)
        if self.by is not None and self.by not in frame:
            frame = pd.concat([frame.assign(**{self.by: level}) for level in self.rows], ignore_index=True)
        table = frame_table(frame, "The new values")
        points = {n: table.numbers(n) if n in self.numeric else table.labels(n) for n in self.predictors}
        if self.by is not None and (unknown := sorted(set(points[self.by]) - set(self.rows))):
            raise InputError(f"There is no fit for {self.by} '{unknown[0]}'. Choose among {listing(self.rows)}.")
        return pd.DataFrame(points)
