"""The numbers along an axis: round ones, written in full, and no more of them than fit."""

from collections.abc import Mapping, Sequence
from itertools import pairwise
from typing import Any

import numpy as np
from matplotlib.artist import Artist
from matplotlib.lines import Line2D
from matplotlib.text import Text
from matplotlib.ticker import FixedFormatter, FixedLocator, Formatter, LogLocator, MaxNLocator, NullLocator
from matplotlib.transforms import IdentityTransform

from bootwise.report.lettering import OVERHANG, width

_STEPS = [1, 2, 5, 10]
_LENGTH = 3.5
"""In points, of a tick and of the gap after it."""


class _PlainNumbers(Formatter):
    """Each stands for itself, with no offset or factor at the end of the axis."""

    def __init__(self, even: bool, zero_at: float | None = None) -> None:
        self.even, self.zero_at = even, zero_at

    def __call__(self, value: float, position: int | None = None) -> str:
        return self.format_ticks([value])[0]

    def format_ticks(self, values: Sequence[float]) -> list[str]:
        if not self.even or len(values) < 2:
            return [
                "0" if value == self.zero_at else _written(value, None, not 1e-4 <= abs(value) < 1e6)
                for value in values
            ]
        step, largest = abs(values[1] - values[0]), max(map(abs, values))
        decimals = max(0, -int(np.floor(np.log10(1.001 * step))))
        powers = not 5e-4 < largest < 2e6
        return [_written(round(value / step) * step, decimals, powers) for value in values]


def _written(value: float, decimals: int | None, powers: bool) -> str:
    if powers and value:
        text = np.format_float_scientific(value, 11, trim="-", exp_digits=1).replace("+", "")
    else:
        text = f"{value + 0:.12g}" if decimals is None or powers else f"{value + 0:.{decimals}f}"
    return text.replace("-", "−")


class QuickTicks(Artist):
    """Stands in for an axis in a file. Matplotlib's own makes five artists for each tick, which is half of the time."""

    def __init__(self, axis: Any) -> None:
        super().__init__()
        self.axis = axis
        axis.set_visible(False)

    def draw(self, renderer: Any) -> None:
        axis, axes, style, ticks = self.axis, self.axis.axes, self.axis.get_tick_params(), shown(self.axis)
        level, turned = axis.axis_name == "x", style.get("rotation", style.get("labelrotation", 0))
        outwards = renderer.points_to_pixels(1) * np.array([0, -1] if level else [-1, 0])
        transform = axes.get_xaxis_transform() if level else axes.get_yaxis_transform()
        starts = transform.transform(np.reshape([(tick, 0) if level else (0, tick) for tick in ticks], (-1, 2)))
        length = style.get("length", _LENGTH)
        marks = np.stack([starts, starts + length * outwards, starts * np.nan], axis=1).reshape(-1, 2)
        Line2D(
            *marks.T, lw=0.8, c="black", solid_capstyle="butt", transform=IdentityTransform(), figure=axes.figure
        ).draw(renderer)
        alignment = {"ha": "center", "va": "top"} if level else {"ha": "right", "va": "center_baseline"}
        label = Text(size=style.get("labelsize"), rotation=turned, figure=axes.figure, **alignment)
        for start, text in zip(starts, ticks.values()):
            label.set_position(start + (length + style.get("pad", _LENGTH)) * outwards)
            label.set_text(text)
            label.draw(renderer)
        axis.label.draw(renderer)


def name(axis: Any, names: Mapping[float, str], **style: Any) -> None:
    """Put these texts at these places."""
    axis.set_major_locator(FixedLocator(list(names)))
    axis.set_major_formatter(FixedFormatter(list(names.values())))
    axis.set_minor_locator(NullLocator())
    axis.set_tick_params(**style)


def mark(axis: Any, inches: float, zero_at: float | None = None) -> None:
    """Choose the ticks of an axis that is so long. `zero_at` is the place on a log axis that stands for zero."""
    axis.set_minor_locator(NullLocator())
    for locator, even in _choices(axis, inches):
        axis.set_major_locator(locator)
        axis.set_major_formatter(_PlainNumbers(even, zero_at))
        if zero_at:
            axis.set_major_locator(FixedLocator([zero_at, *(tick for tick in shown(axis) if tick > 5 * zero_at)]))
        if axis.axis_name == "y" or _are_apart(axis, inches):
            return


def shown(axis: Any) -> dict[float, str]:
    """Give the text at each tick that is in view."""
    (low, high), places = sorted(axis.get_view_interval()), axis.get_majorticklocs()
    slack = 1e-10 * (high - low if axis.get_scale() == "linear" else 0)
    texts = axis.get_major_formatter().format_ticks(places)
    return {place: text for place, text in zip(places, texts) if low - slack <= place <= high + slack}


def _choices(axis: Any, inches: float) -> list[tuple[Any, bool]]:
    """Locators from the closest ticks to the sparsest, each with whether it steps evenly."""
    (low, high), most = axis.get_view_interval(), int(np.clip(inches / 0.3, 3, 9))
    if axis.get_scale() == "function":
        sizes = [float(f"{share * max(-low, high):.1g}") for share in (0.04, 0.18, 0.42, 0.8)]
        return [(FixedLocator([*(-size for size in own), 0, *own]), False) for own in (sizes, sizes[1::2])]
    if axis.get_scale() == "linear" or high < 2.5 * low:
        return [(MaxNLocator(n, steps=_STEPS, min_n_ticks=min(n, 3)), True) for n in range(most, 0, -1)]
    within = {8: (1, 1.5, 2, 3, 5, 7), 100: (1, 2, 5), 1000: (1, 3)}
    between = [LogLocator(subs=steps, numticks=99) for span, steps in within.items() if high < span * low]
    return [(each, False) for each in (*between, *(LogLocator(numticks=n) for n in range(most + 1, 1, -1)))]


def _are_apart(axis: Any, inches: float) -> bool:
    ticks, scale = shown(axis), axis.get_transform()
    low, high = scale.transform(np.array(axis.get_view_interval()))
    places = (scale.transform(np.array(list(ticks))) - low) / (high - low) * inches
    ends = sorted((place - width(text) / 2, place + width(text) / 2) for place, text in zip(places, ticks.values()))
    return all(right[0] - left[1] > 0.08 for left, right in pairwise([*ends, (inches + OVERHANG + 0.08, 0)]))
