"""Where a figure's panels and legend go, in inches. The margins follow the text, so that none is cut off."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache

import numpy as np

from bootwise.report.lettering import OVERHANG, SMALL, TITLE, folded, height, width
from bootwise.resampling.figures import Figure, Panel

_PAGE, _LONGEST_NAME, _LEAST_PLOT, _LEGEND_MARK = 9.6, 2.8, 2.0, 0.62
_TICKS, _GAP, _EDGE = 0.1, 0.06, 0.1
"""The room for a tick with its padding, that between two texts, and that left clear around a panel."""
Box = tuple[float, float, float, float]
"""Left, bottom, width and height."""


@dataclass(frozen=True)
class Frame:
    """A panel whose text is folded to fit, and the room that it takes. Any panel beneath it has a frame too."""

    panel: Panel
    plot: float
    """The height inside its axes."""
    upright: bool
    """Whether the names of its columns read upwards."""
    beneath: "Frame | None"

    @property
    def above(self) -> float:
        return _EDGE + (height(self.panel.title, TITLE) + _GAP if self.panel.title else 0)

    @property
    def ticks_below(self) -> float:
        """From the axis down to its title."""
        measure = width if self.upright else height
        return _TICKS + max((measure(name, SMALL) for name in self.panel.column_labels), default=height("0")) + _GAP

    @property
    def total(self) -> float:
        below = self.beneath.total + _GAP if self.beneath else self.ticks_below + height(self.panel.x_label) + _EDGE
        return self.above + self.plot + below


@dataclass(frozen=True)
class FigureLayout:
    """`scale` is the width of the widest number on a vertical axis, and `entries` are those of the legend."""

    figure: Figure
    scale: float
    entries: Sequence[str]

    @cached_property
    def columns(self) -> int:
        """Panels with long names beside them stand fewer to a row."""
        count = len(self.figure.panels)
        usual = self.figure.columns or (1 if count == 1 else 2 if count in (2, 4) else 3)
        return max(1, min(usual, int(_PAGE // self._least_cell))) if self._names else usual

    @cached_property
    def width(self) -> float:
        usual = 7.0 if self.columns == 1 else max(_PAGE, 2.8 * self.columns)
        usual = min(2 + 2.6 * self.columns, usual) if self.figure.square else usual
        if self.columns == 1 and self._names:
            usual = max(usual, self._least_cell + _LEAST_PLOT)
        return max(usual, self.columns * self._least_cell)

    @cached_property
    def height(self) -> float:
        return self._legend_height + sum(self._row_heights)

    @cached_property
    def frames(self) -> list[Frame]:
        return [self._frame(panel, self._plot_height(panel)) for panel in self.figure.panels]

    @cached_property
    def legend(self) -> list[str]:
        return [folded(entry, self.width - _LEGEND_MARK - 2 * _EDGE) for entry in self.entries]

    @cached_property
    def legend_columns(self) -> int:
        """As few as give the fewest rows that fit."""
        widths = np.array([width(entry) + _LEGEND_MARK for entry in self.legend])
        counts = (math.ceil(len(widths) / rows) for rows in range(1, len(widths)))
        return next((n for n in counts if sum(map(max, np.array_split(widths, n))) <= self.width - _EDGE), 1)

    def ticks_beside(self, names: Sequence[str]) -> float:
        """From a vertical axis across to its title. `names` are those of its rows, if any, as they are folded."""
        return _TICKS + max((width(name, SMALL) for name in names), default=self.scale) + _GAP

    @property
    def plot_width(self) -> float:
        return self.width / self.columns - self._left - self._right

    def boxes(self, index: int) -> list[Box]:
        """Give the box of a panel's axes, and then that of any beneath it."""
        (row, column), frame = divmod(index, self.columns), self.frames[index]
        left = column * self.width / self.columns + self._left
        bottom = sum(self._row_heights[row:]) - max(each.above for each in self._rows[row]) - frame.plot
        boxes = [(left, bottom, self.plot_width, frame.plot)]
        if low := frame.beneath:
            boxes.append((left, bottom - _GAP - low.above - low.plot, self.plot_width, low.plot))
        return boxes

    @cached_property
    def _panels(self) -> list[Panel]:
        return [each for panel in self.figure.panels for each in (panel, panel.beneath) if each]

    @cached_property
    def _names(self) -> list[str]:
        return [name for panel in self._panels for name in _row_names(panel)]

    @cached_property
    def _left(self) -> float:
        """An axis's title is measured in the lowest panel that it could have, where it takes the most lines."""
        titles = [height(_y_title(panel, self._least_height(panel))) for panel in self._panels]
        return _EDGE + max(title + self.ticks_beside(_row_names(panel)) for title, panel in zip(titles, self._panels))

    @cached_property
    def _right(self) -> float:
        notes = (width(note, SMALL) + 2 * _EDGE for panel in self._panels for note in panel.row_notes)
        return max(notes, default=OVERHANG)

    @property
    def _least_cell(self) -> float:
        return self._left + (_LEAST_PLOT if self._names else 1.5) + self._right

    def _least_height(self, panel: Panel) -> float:
        if panel.row_labels:
            return _rows_height(panel)
        return 1.5 if any(panel is each for each in self.figure.panels) else 0.75

    def _plot_height(self, panel: Panel) -> float:
        if panel.row_labels:
            return max(_rows_height(panel), 3.0 if panel.column_labels else 0.6)
        small = 1.5 if len(self.figure.panels) > self.columns else 2.0
        return ((3.0, 2.4, 2.05) if self.figure.square else (3.2, 2.2, small))[min(self.columns, 3) - 1]

    def _frame(self, panel: Panel, plot: float) -> Frame:
        room = self.plot_width + 0.4
        names, upright = _column_names(panel.column_labels, self.plot_width)
        fitted = replace(
            panel,
            title=folded(panel.title, room, TITLE),
            x_label="" if panel.beneath else folded(panel.x_label, room),
            y_label=_y_title(panel, plot),
            row_labels=_row_names(panel),
            column_labels=names,
        )
        low = panel.beneath
        return Frame(fitted, plot, upright, self._frame(low, self._least_height(low)) if low else None)

    @cached_property
    def _rows(self) -> list[list[Frame]]:
        return [self.frames[first : first + self.columns] for first in range(0, len(self.frames), self.columns)]

    @cached_property
    def _row_heights(self) -> list[float]:
        return [max(f.above for f in row) + max(f.total - f.above for f in row) for row in self._rows]

    @property
    def _legend_height(self) -> float:
        if not self.legend:
            return 0.0
        return _EDGE + math.ceil(len(self.legend) / self.legend_columns) * (max(map(height, self.legend)) + _GAP)


def _row_names(panel: Panel) -> list[str]:
    return [_row_name(name) for name in panel.row_labels]


@lru_cache(1000)
def _row_name(name: str) -> str:
    return folded(name, _LONGEST_NAME, SMALL)


def _rows_height(panel: Panel) -> float:
    tallest = max(height(name or " ", SMALL) for name in _row_names(panel))
    return (len(panel.row_labels) + 0.4) * (tallest + (0.1 if panel.row_notes else 0.04))


def _y_title(panel: Panel, plot: float) -> str:
    return folded(panel.y_label, plot + 0.25)


def _column_names(names: Sequence[str], room: float) -> tuple[list[str], bool]:
    """Fold each at its spaces into its share of the axis. If that fails they stand upright, as many as fit."""
    share = room / (len(names) + 0.2) - _GAP
    if all(width(word, SMALL) <= share for name in names for word in name.split()):
        level = [folded(name, share, SMALL, 99) for name in names]
        if all(name.count("\n") < 3 for name in level):
            return level, False
    line = height("0", SMALL)
    step, most = math.ceil(line / (share + _GAP)), max(1, min(3, int(share / line)))
    return ["" if k % step else folded(name, _LONGEST_NAME, SMALL, most) for k, name in enumerate(names)], True
