"""The marks of one layer on Matplotlib's axes. Infinite values are drawn at the edge."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import matplotlib as mpl
import numpy as np
from matplotlib.collections import LineCollection
from matplotlib.lines import Line2D
from matplotlib.patches import Polygon

from bootwise.report import ticks
from bootwise.resampling.figures import Layer

COLOURS = {
    "data": "#3d4852",
    "fit": "#0b5394",
    "interval": "#d55e00",
    "second": "#009e73",
    "third": "#8e6bbf",
    "reference": "#7b8794",
    "faint": "#b8cfe5",
    "failure": "#c0152f",
    "trend": "#d55e00",
}
_SERIES = [*mpl.color_sequences["tab10"], "#1a1a1a", "#e6ab02"]
_MARKERS = "osD^vP"
OFF_THE_SCALE = "Off the scale"
_MANY_MARKS = 600
"""Beyond this, a layer is drawn as pixels, to keep the file small."""


def draw_layer(axes: Any, layer: Layer) -> None:
    """Draw a layer that has no infinite values."""
    x, y = coordinates(layer)
    if layer.y is not None and np.isnan(y).all():
        return
    style: dict[str, Any] = {"color": _colour(layer), "label": layer.label}
    marker = "o" if layer.series is None else _MARKERS[layer.series % len(_MARKERS)]
    dashes = "--" if layer.role in ("interval", "second", "third") else "-"
    if layer.kind in ("points", "estimates"):
        many = x.size > _MANY_MARKS
        size, alpha = (2.5, 0.35) if many else (4, 0.75) if x.size > 1 else (8, 1)
        size, alpha = (5.5, 1) if layer.kind == "estimates" else (size, alpha)
        axes.plot(
            x,
            y,
            marker,
            ms=size,
            mew=0,
            alpha=alpha,
            rasterized=many,
            zorder=3 + 2 * (layer.kind == "estimates"),
            **style,
        )
    elif layer.kind == "specks":
        many = x.size > _MANY_MARKS
        axes.plot(
            x, y, "o", ms=2 if many else 3, mew=0, alpha=0.3 if many else 0.55, rasterized=many, zorder=0, **style
        )
    elif layer.kind == "ticks":
        axes.plot(x, y, "|", ms=6, mew=0.9, zorder=3, **style)
    elif layer.kind == "counts":
        _draw_counts(axes, x, y)
    elif layer.kind == "dashes":
        axes.plot(x, y, "--", lw=1.2, zorder=4, **style)
    elif layer.kind == "line":
        axes.plot(x, y, dashes, lw=1 if layer.role == "reference" else 1.6, zorder=4, **style)
    elif layer.kind == "lines":
        segments = np.stack(np.broadcast_arrays(x, y), axis=-1)
        axes.add_collection(LineCollection(segments, lw=0.6, alpha=0.5, rasterized=True, **style))
    elif layer.kind == "bars":
        _draw_bars(axes, x, y, style)
    elif layer.kind == "band":
        axes.fill_between(x, y[0], y[1], alpha=0.6 if layer.role == "faint" else 0.22, lw=0, **style)
    elif layer.kind == "ranges":
        axes.hlines(y, x[0], x[1], lw=1.4, zorder=2.5, rasterized=y.size > _MANY_MARKS, **style)
    elif layer.kind == "spans":
        axes.hlines(y, x[0], x[1], lw=10, zorder=1, **style)
    elif layer.kind == "boxes":
        axes.bar(x, y[2] - y[0], 0.6, y[0], fill=False, edgecolor=style["color"], lw=1, zorder=4)
        axes.hlines(y[1], x - 0.3, x + 0.3, lw=2, zorder=4, **style)
        axes.use_sticky_edges = False
    elif layer.kind == "strip":
        axes.axhspan(y[0], y[1], alpha=0.15, lw=0, **style)
    elif layer.kind == "zone":
        axes.axvspan(x[0], x[1], alpha=0.15, lw=0, **style)
    elif layer.kind == "horizontal" and layer.x is not None:
        _draw_named_line(axes, layer, dashes)
    else:
        for position in x if layer.kind == "vertical" else y:
            (axes.axvline if layer.kind == "vertical" else axes.axhline)(position, ls=dashes, lw=1.3, **style)


def _draw_bars(axes: Any, edges: np.ndarray, heights: np.ndarray, style: dict[str, Any]) -> None:
    """As one outline, which is several times quicker than `stairs`."""
    outline = np.column_stack([edges.repeat(2), np.pad(heights.repeat(2), 1)])
    axes.add_artist(Polygon(outline, lw=0, **style)).sticky_edges.y.append(0)
    axes.update_datalim(outline)


def _draw_counts(axes: Any, x: np.ndarray, counts: np.ndarray) -> None:
    for (row, column), count in np.ndenumerate(counts):
        axes.text(x[column], row, f"{count:,.0f}", ha="center", va="center", fontsize=8)
    ticks.name(axes.xaxis, {tick: f"{tick:.10g}" for tick in x})
    axes.spines["left"].set_visible(False)
    axes.tick_params(axis="y", length=0, pad=7)


def _draw_named_line(axes: Any, layer: Layer, dashes: str) -> None:
    """A horizontal line that is given an x carries its label there, and not in the legend."""
    colour, place = COLOURS[layer.role], (layer.x[0], layer.y[0])
    axes.axhline(place[1], ls=dashes, lw=1.3, color=colour)
    axes.update_datalim([place])
    axes.annotate(layer.label, place, (0, 3), textcoords="offset points", ha="right", color=colour, zorder=6)


def make_room(axes: Any, layer: Layer) -> None:
    """Widen the axes to hold the layer's finite values."""
    for along, part in enumerate(coordinates(layer)):
        finite = part[np.isfinite(part)]
        axes.update_datalim(np.column_stack([finite, finite]), updatex=along == 0, updatey=along == 1)


def draw_to_the_edge(axes: Any, layer: Layer, order: int) -> None:
    """An area or a range runs to the edge. An infinite point, line or end of a range is an arrowhead there."""
    views = axes.set_xlim(axes.get_xlim()), axes.set_ylim(axes.get_ylim())
    given = coordinates(layer)
    edged = [np.where(np.isinf(part), np.clip(part, *view), part) for part, view in zip(given, views)]
    kept = (
        edged
        if layer.kind in ("band", "strip", "ranges", "spans")
        else [np.where(np.isinf(p), np.nan, p) for p in given]
    )
    draw_layer(axes, replace(layer, x=None if layer.x is None else kept[0], y=None if layer.y is None else kept[1]))
    if layer.kind in ("vertical", "horizontal"):
        across = int(layer.kind == "vertical")
        edged[across] = np.interp(0.55 + 0.15 * order, [0, 1], views[across])
    elif layer.kind not in ("points", "specks", "estimates", "ranges"):
        return
    x, y, edge_x, edge_y = np.broadcast_arrays(*given, *edged)
    for marker, at in (("<", x == -np.inf), (">", x == np.inf), ("v", y == -np.inf), ("^", y == np.inf)):
        if count := np.count_nonzero(at):
            size = 7 if count < 40 and layer.kind != "specks" else 4
            style = {"color": _colour(layer), "rasterized": count > _MANY_MARKS, "label": OFF_THE_SCALE}
            axes.plot(edge_x[at], edge_y[at], marker, ms=size, mew=0, clip_on=False, zorder=5, **style)


def legend_entries(panels: Sequence[Any]) -> dict[str, Any]:
    """Give a mark for each label in these axes. Arrowheads of every colour share the last."""
    entries = {label: mark for axes in panels for mark, label in zip(*axes.get_legend_handles_labels())}
    if arrowhead := entries.pop(OFF_THE_SCALE, None):
        entries[OFF_THE_SCALE] = Line2D([], [], ls="", marker=arrowhead.get_marker(), mew=0, c=COLOURS["reference"])
    return entries


def _colour(layer: Layer) -> Any:
    return COLOURS[layer.role] if layer.series is None else _SERIES[layer.series % len(_SERIES)]


def coordinates(layer: Layer) -> tuple[np.ndarray, np.ndarray]:
    """Give the layer's x and y as arrays. One that it lacks is NaN."""
    return np.asarray(layer.x, dtype=float), np.asarray(layer.y, dtype=float)
