"""Figures as plain data, so that an estimator can supply them without knowing how they are drawn."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

Kind = Literal[
    "points",
    "estimates",
    "line",
    "lines",
    "bars",
    "band",
    "ranges",
    "spans",
    "vertical",
    "horizontal",
    "strip",
    "zone",
    "boxes",
    "specks",
    "dashes",
    "ticks",
    "counts",
]
Role = Literal["data", "fit", "interval", "second", "third", "reference", "faint", "failure", "trend"]
SERIES = 12
"""How many groups can be told apart in one panel."""


@dataclass(frozen=True)
class Layer:
    """One set of marks.

    `points`, the bolder `estimates` and `line` take x and y; `lines` takes x and a row of y for each line;
    `bars` takes edges and heights;
    `band` takes x, and y as (lower, upper); `ranges` and the thicker `spans` take x as (lower, upper), and y;
    `vertical` takes x, and `horizontal` y, as the positions of lines; `strip` takes y as (lower, upper), and `zone` x.
    `boxes` takes x, and y as (lower quartiles, medians, upper quartiles).
    `specks` are points that lie faintly behind all else, and `dashes` is a broken line.
    `ticks` are short upright marks. `counts` makes a table: it takes x, and a row of y for each position from 0.
    A `horizontal` line that is also given an x carries its label there. What is infinite runs to the edge of the panel,
    or is an arrowhead there.
    """

    kind: Kind
    x: Any = None
    y: Any = None
    role: Role = "data"
    label: str | None = None
    series: int | None = None
    """Which of several groups it shows. That gives its colour and its marker, in place of its role."""


@dataclass(frozen=True)
class Panel:
    """One pair of axes, with its marks."""

    x_label: str
    y_label: str
    layers: Sequence[Layer]
    title: str = ""
    log_x: bool = False
    log_y: bool = False
    row_labels: Sequence[str] = ()
    """Names for the positions 0, 1, 2 and on of the vertical axis."""
    row_notes: Sequence[str] = ()
    """Text to the right of each of those rows."""
    x_range: Sequence[float] = ()
    y_range: Sequence[float] = ()
    """Values that each axis must reach, so that panels can share a scale."""
    column_labels: Sequence[str] = ()
    """Names for the positions 0, 1, 2 and on of the horizontal axis."""
    root_x: bool = False
    """Whether the horizontal axis has a square-root scale, which spreads early times and can show zero."""
    zero_at: float | None = None
    """Where zero is drawn, on a horizontal log axis that has it."""
    beneath: "Panel | None" = None
    """A low panel under this one, on the same horizontal axis."""


@dataclass(frozen=True)
class Figure:
    """One figure of a page. Its `name` is that of its file."""

    name: str
    title: str
    caption: str
    panels: Sequence[Panel]
    leading: bool = False
    """Whether it comes before the histograms. The first such is its page's main figure."""
    square: bool = False
    """Whether its panels are about as tall as they are wide, as suits scatter plots."""
    columns: int | None = None
    """How many panels make a row, if they are to line up."""
    of_data: bool = False
    """Whether it is a first look at the data, which comes before the details of the bootstrap."""


def interval_rows(numbers: np.ndarray, role: Role = "fit", label: str | None = None) -> list[Layer]:
    """Mark estimates and their intervals, from the top row down. `numbers` has the estimates, and then each limit."""
    rows, limits = np.arange(numbers.shape[1])[::-1], numbers[1:]
    # An interval that has one side runs to the edge on the other.
    limits = np.where(np.isnan(limits) & ~np.isnan(limits[::-1]), [[-np.inf], [np.inf]], limits)
    return [Layer("ranges", limits, rows, role), Layer("estimates", numbers[0], rows, role, label)]
