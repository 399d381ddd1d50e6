"""Figures, from data to Matplotlib."""

import io
import warnings
from dataclasses import replace
from typing import Any

import matplotlib as mpl
import numpy as np
from matplotlib.figure import Figure as Canvas
from matplotlib.ticker import FixedLocator

from bootwise.report import ticks
from bootwise.report.layers import COLOURS, coordinates, draw_layer, draw_to_the_edge, legend_entries, make_room
from bootwise.report.layout import Box, FigureLayout, Frame
from bootwise.report.lettering import FONTS, SIZE, SMALL, TITLE, width
from bootwise.report.off_scale import on_scale
from bootwise.resampling.figures import Figure, Layer, Panel

_STYLE = {
    "font.family": "sans-serif",
    "font.sans-serif": FONTS,
    "font.size": SIZE,
    "axes.titlesize": TITLE,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.edgecolor": "#7b8794",
    "legend.columnspacing": 1.5,
    "text.parse_math": False,
    "text.usetex": False,
    "svg.fonttype": "none",
    "svg.hashsalt": "bootwise",
}


def draw(figure: Figure) -> Any:
    """Draw a figure. Margins are set in inches, which is several times quicker than Matplotlib's own layout."""
    figure = replace(figure, panels=list(map(on_scale, figure.panels)))
    with mpl.rc_context(_STYLE):
        canvas, rough = Canvas(), FigureLayout(figure, width("0.000"), ())
        stacks = [_stack(canvas, frame) for frame in rough.frames]
        numbers = [text for stack in stacks for axes, own in stack if own for text in ticks.shown(axes.yaxis).values()]
        entries = legend_entries(canvas.axes)
        layout = FigureLayout(figure, max(map(width, numbers), default=0), list(entries))
        canvas.set_size_inches(layout.width, layout.height)
        for index, (stack, frame) in enumerate(zip(stacks, layout.frames)):
            for (axes, _), own, box in zip(stack, filter(None, (frame, frame.beneath)), layout.boxes(index)):
                _place(axes, own, box, layout)
            if frame.beneath:
                ticks.name(stack[0][0].xaxis, dict.fromkeys(ticks.shown(stack[1][0].xaxis), ""))
        if entries:
            style = {"loc": "upper center", "ncols": layout.legend_columns, "frameon": False, "borderaxespad": 0.2}
            canvas.legend(entries.values(), layout.legend, **style)
    return canvas


def as_svg(figure: Figure) -> bytes:
    """Draw a figure, and give the bytes of its SVG file."""
    buffer = io.BytesIO()
    with mpl.rc_context(_STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph")  # the browser draws the text, in its own fonts
        canvas = draw(figure)
        for axes in canvas.axes:
            axes.add_artist(ticks.QuickTicks(axes.xaxis))
            axes.add_artist(ticks.QuickTicks(axes.yaxis))
        canvas.savefig(buffer, format="svg", dpi=150, metadata=dict.fromkeys(("Date", "Creator", "Type")))
    return buffer.getvalue()


def _stack(canvas: Any, frame: Frame) -> list[tuple[Any, bool]]:
    """Draw the marks of a panel and of any beneath it. Gives the axes of each, and whether its height is in numbers."""
    stack = [(axes := _marked(canvas, frame.panel, frame.plot), not frame.panel.row_labels)]
    if low := frame.beneath:
        lower = _marked(canvas, replace(low.panel, x_range=axes.dataLim.intervalx), low.plot)
        lower.set_xlim(axes.get_xlim())
        stack.append((lower, not low.panel.row_labels))
    return stack


def _marked(canvas: Any, panel: Panel, inches: float) -> Any:
    axes = canvas.add_axes((0, 0, 1, 1))
    for logged, scale in ((panel.log_x, axes.set_xscale), (panel.log_y, axes.set_yscale)):
        if logged:
            scale("log", nonpositive="mask")
    if panel.root_x:
        axes.set_xscale("function", functions=(lambda x: np.sign(x) * np.sqrt(np.abs(x)), lambda x: x * np.abs(x)))
    endless = []
    for layer in panel.layers:
        if any(np.isinf(part).any() for part in coordinates(layer)):
            endless.append(layer)
            make_room(axes, layer)
        else:
            draw_layer(axes, layer)
    make_room(axes, Layer("points", panel.x_range, panel.y_range))
    axes.autoscale_view()
    if panel.column_labels:
        axes.set_xlim(-0.6, len(panel.column_labels) - 0.4)
    elif not np.isfinite(axes.dataLim.intervalx).all():
        ticks.name(axes.xaxis, {})
    if panel.row_labels:
        axes.set_ylim(-0.7, len(panel.row_labels) - 0.3)
    elif np.isfinite(axes.dataLim.intervaly).all():
        ticks.mark(axes.yaxis, inches)
    else:
        ticks.name(axes.yaxis, {})
    for order, layer in enumerate(endless):
        draw_to_the_edge(axes, layer, order)
    return axes


def _place(axes: Any, frame: Frame, box: Box, layout: FigureLayout) -> None:
    """Move the axes into their box, and give them their text. A title that is put in its place needs no measuring."""
    panel, (_, _, across, up) = frame.panel, box
    axes.set_position(np.divide(box, [layout.width, layout.height] * 2))
    axes.set_title(panel.title, y=1, pad=4)
    axes.set_xlabel(panel.x_label)
    axes.set_ylabel(panel.y_label)
    axes.xaxis.set_label_coords(0.5, -frame.ticks_below / up)
    axes.yaxis.set_label_coords(-layout.ticks_beside(panel.row_labels) / across, 0.5)
    if panel.row_labels:
        ticks.name(axes.yaxis, dict(enumerate(panel.row_labels)), labelsize=SMALL)
    for row, note in enumerate(panel.row_notes):
        axes.text(1 + 0.12 / across, row, note, transform=axes.get_yaxis_transform(), va="center", fontsize=SMALL)
    if panel.column_labels:
        ticks.name(
            axes.xaxis, dict(enumerate(panel.column_labels)), labelsize=SMALL, labelrotation=90 if frame.upright else 0
        )
    elif not isinstance(axes.xaxis.get_major_locator(), FixedLocator):
        ticks.mark(axes.xaxis, across, panel.zero_at)
    if panel.zero_at:
        style = {"ha": "center", "va": "center", "bbox": {"fc": "white", "lw": 0, "pad": 0}}
        axes.text(2.5 * panel.zero_at, 0, "//", transform=axes.get_xaxis_transform(), c=COLOURS["reference"], **style)
