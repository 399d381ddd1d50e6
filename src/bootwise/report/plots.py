"""Figures, from data to Matplotlib: the layout of their panels, and each panel's axes."""

import io
import math
import textwrap
import warnings
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import matplotlib as mpl
import numpy as np
from matplotlib.figure import Figure as Canvas
from matplotlib.ticker import FuncFormatter, LogLocator, MaxNLocator, NullLocator

from bootwise.report.layers import COLOURS, coordinates, draw_layer, draw_to_the_edge, make_room
from bootwise.resampling.figures import Figure, Layer, Panel

_STYLE = {
    "font.size": 9,
    "axes.titlesize": 9.5,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.edgecolor": "#7b8794",
    "axes.formatter.limits": (-4, 6),
    "text.parse_math": False,
    "text.usetex": False,
    "svg.fonttype": "none",
    "svg.hashsalt": "bootwise",
}


def draw(figure: Figure) -> Any:
    """Draw a figure. Margins are set in inches, which is several times quicker than Matplotlib's own layout."""
    count = len(figure.panels)
    columns = figure.columns or (1 if count == 1 else 2 if count in (2, 4) else 3)
    rows = math.ceil(count / columns)
    labelled = max(len(panel.row_labels) for panel in figure.panels)
    legend = 0.7 if any(len(layer.label or "") > 25 for panel in figure.panels for layer in panel.layers) else 0.25
    series = {layer.label for panel in figure.panels for layer in panel.layers if layer.series is not None} - {None}
    if series:
        legend = 0.05 + 0.2 * math.ceil(len(series) / (2 if legend > 0.25 else 4))
    elif any(panel.beneath for panel in figure.panels):
        legend += 0.2
    width, height = (
        (7.0 if count == 1 else max(9.6, 2.8 * columns)),
        max((4.0, 3.0, 2.3)[min(columns, 3) - 1], 0.17 * labelled + 0.9),
    )
    if figure.square:
        width, height, legend = (4.6, 7.2, 9.6)[columns - 1], (3.8, 3.2, 2.85)[columns - 1], legend + 0.1
    if any(panel.row_notes for panel in figure.panels):
        columns, rows, width, height = 1, count, 7.6, 0.27 * labelled + 1.1
    lower = [panel.beneath for panel in figure.panels if panel.beneath]
    height += max((_table_height(panel) or 0.9 for panel in lower), default=0)
    with mpl.rc_context(_STYLE):
        canvas = Canvas(figsize=(width, rows * height + legend))
        left = 0.8 + 0.068 * max(
            (len(_short(name)) for p in (*figure.panels, *lower) for name in p.row_labels), default=0
        )
        right = 0.2 + 0.068 * max((len(note) + 2 for p in figure.panels for note in p.row_notes), default=0)
        cell, total = width / columns, rows * height + legend
        for index, panel in enumerate(figure.panels):
            row, column = divmod(index, columns)
            corner = ((column * cell + left) / width, ((rows - 1 - row) * height + 0.52) / total)
            _place(canvas, (*corner, (cell - left - right) / width, (height - 0.8) / total), panel)
        entries = {label: mark for axes in canvas.axes for mark, label in zip(*axes.get_legend_handles_labels())}
        if entries:
            canvas.legend(
                entries.values(),
                entries,
                loc="upper center",
                ncols=min(len(entries), 2 if max(map(len, entries)) > 25 else 4),
                frameon=False,
            )
    return canvas


def as_svg(figure: Figure) -> bytes:
    """Draw a figure, and give the bytes of its SVG file."""
    buffer = io.BytesIO()
    with mpl.rc_context(_STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph")  # the browser draws the text, in its own fonts
        draw(figure).savefig(buffer, format="svg", dpi=150, metadata=dict.fromkeys(("Date", "Creator", "Type")))
    return buffer.getvalue()


def _place(canvas: Any, box: tuple[float, float, float, float], panel: Panel) -> None:
    """The lowest quarter of the box goes to any panel that lies beneath, but a table takes just what it needs."""
    (left, bottom, width, height), share, low = box, 0.3 if panel.beneath else 0.0, 0.25
    if panel.beneath and (inches := _table_height(panel.beneath)):
        share, low = (np.array([inches, inches - 0.35]) / canvas.get_figheight() / height).tolist()
    axes = canvas.add_axes((left, bottom + share * height, width, (1 - share) * height))
    _draw_panel(axes, panel)
    if panel.beneath:
        lower = canvas.add_axes((left, bottom, width, height * low))
        _draw_panel(lower, replace(panel.beneath, x_range=axes.dataLim.intervalx))
        lower.set_xlim(axes.get_xlim())
        axes.set_xlabel("")
        if panel.beneath.row_labels:
            axes.set_xticks(lower.get_xticks())
        axes.tick_params(labelbottom=False)


def _table_height(panel: Panel) -> float:
    """The inches for a low panel that has named rows, with its title. Any other has 0."""
    return 0.45 + 0.17 * len(panel.row_labels) if panel.row_labels else 0.0


def _draw_panel(axes: Any, panel: Panel) -> None:
    axes.set(xlabel=_short(panel.x_label), ylabel=_short(panel.y_label))
    axes.set_title(_short(panel.title), y=1)
    for axis, logged, scale in ((axes.xaxis, panel.log_x, axes.set_xscale), (axes.yaxis, panel.log_y, axes.set_yscale)):
        if logged:
            scale("log", nonpositive="mask")
            axis.set_major_formatter(FuncFormatter(lambda value, position: f"{value:g}"))
            axis.set_minor_locator(NullLocator())
        else:
            axis.set_major_locator(MaxNLocator("auto", steps=[1, 2, 5, 10], min_n_ticks=3))
    if panel.root_x:
        axes.set_xscale("function", functions=(lambda x: np.sign(x) * np.sqrt(np.abs(x)), lambda x: x * np.abs(x)))
    endless = []
    for layer in panel.layers:
        if any(np.isinf(part).any() for part in coordinates(layer)):
            endless.append(layer)
            make_room(axes, layer)
        else:
            draw_layer(axes, layer)
    if panel.row_labels:
        axes.set_yticks(range(len(panel.row_labels)), [_short(name) for name in panel.row_labels], fontsize=8)
    if panel.column_labels:
        _name_columns(axes, panel.column_labels)
    if panel.row_notes:
        axes.set_ylim(-0.6, len(panel.row_notes) - 0.4)
        axes.tick_params(axis="y", length=0)
    for row, note in enumerate(panel.row_notes):
        axes.text(1.03, row, note, transform=axes.get_yaxis_transform(), va="center", fontsize=8)
    make_room(axes, Layer("points", panel.x_range, panel.y_range))
    axes.autoscale_view()
    for axis, logged in ((axes.xaxis, panel.log_x), (axes.yaxis, panel.log_y)):
        if logged:
            _mark_logarithms(axis)
    if panel.root_x:
        _mark_roots(axes)
    if panel.zero_at:
        _mark_zero(axes, panel.zero_at)
    for order, layer in enumerate(endless):
        draw_to_the_edge(axes, layer, order)


def _name_columns(axes: Any, labels: Sequence[str]) -> None:
    """Each name is folded into its share of the axis."""
    room = max(38 // len(labels), 4)
    names = [textwrap.fill(_short(name, 2 * room), room, max_lines=2, placeholder="…") for name in labels]
    axes.set_xticks(range(len(labels)), names, fontsize=8)
    axes.set_xlim(-0.6, len(labels) - 0.4)


def _mark_zero(axes: Any, place: float) -> None:
    """Label that place on a log axis as zero, and break the axis after it."""
    ticks = [tick for tick in axes.get_xticks() if 5 * place < tick <= axes.get_xlim()[1]]
    axes.set_xticks([place, *ticks], ["0", *(f"{tick:g}" for tick in ticks)])
    style = {"ha": "center", "va": "center", "color": COLOURS["reference"], "bbox": {"fc": "white", "lw": 0, "pad": 0}}
    axes.text(2.5 * place, 0, "//", transform=axes.get_xaxis_transform(), **style)


def _mark_roots(axes: Any) -> None:
    """Round numbers, about evenly spaced along a square-root axis."""
    low, high = axes.get_xlim()
    far = max(-low, high)
    sizes = [float(f"{share * far:.1g}") for share in (0.04, 0.18, 0.42, 0.8)]
    ticks = [tick for tick in (*(-size for size in sizes), 0, *sizes) if low <= tick <= high]
    axes.set_xticks(ticks, [f"{tick:g}" for tick in ticks])


def _mark_logarithms(axis: Any) -> None:
    """An axis of under three decades gets round numbers between the powers of ten."""
    low, high = axis.get_view_interval()
    if high < 2.5 * low:
        axis.set_major_locator(MaxNLocator(6, steps=[1, 2, 5, 10]))
    elif high < (100 if axis.axis_name == "x" and high > 1000 else 1000) * low:
        steps = (1, 1.5, 2, 3, 5, 7) if high < 8 * low else (1, 2, 5) if high < 100 * low else (1, 3)
        axis.set_major_locator(LogLocator(subs=steps, numticks=99))
    elif high < 1e5 * low:
        axis.set_major_locator(LogLocator(numticks=99))


def _short(text: str, most: int = 48) -> str:
    text = "".join(character if character.isprintable() else " " for character in text)
    return text if len(text) <= most else f"{text[: most // 2 - 1]}…{text[-most // 2 :]}"
