"""No text of a figure is cut off or overlaps, and no wild value flattens one."""

import re
from itertools import combinations
from xml.etree import ElementTree

import numpy as np
import pytest
from numpy import inf, nan

import bootwise as bw
from bootwise.curves.figures import PredictorAxis
from bootwise.report.layers import OFF_THE_SCALE
from bootwise.report.lettering import folded, width
from bootwise.report.off_scale import on_scale
from bootwise.report.plots import as_svg, draw
from bootwise.resampling.binning import Bins
from bootwise.resampling.figures import Figure, Layer, Panel, interval_rows

LONG = "MEAN WEIGHT OF WOMEN WHO WERE MOWING MEADOWS, in milligrams per square metre"
NAMES = [f"hazard_ratio(treating_hospital[Wm_Wimbledon_Memorial_{k}]):log(bilirubin)" for k in range(12)]
NARROW = Layer("points", [-1234.5001, -1234.5009], [1e-9, 3.3e-9])
CROWDED = {
    "legend": [
        Panel("x", "y", [Layer("line", [0, 1], [k, k], label=f"{LONG[: 7 * k]} {k}", series=k) for k in range(12)])
    ],
    "titles": [Panel(LONG, LONG, [NARROW], LONG)] * 3,
    "rows": [
        Panel(
            LONG,
            "",
            interval_rows(np.arange(36.0).reshape(3, 12)),
            row_labels=NAMES,
            row_notes=["-0.00123 (-0.00456 to 0.00789)"] * 12,
        )
    ]
    * 2,
    "columns": [Panel("Rater", "y", [Layer("points", range(12), range(12))], column_labels=NAMES)],
    "beneath": [
        Panel(
            "x",
            "y",
            [Layer("points", [1e5, 9e5], [1, 2])],
            beneath=Panel(LONG, "Censored, %", [Layer("points", [2e5], [3])]),
        )
    ],
}


def texts(canvas):
    """Those that are drawn, but for the legend's."""
    for axes in canvas.axes:
        yield from (axes.title, axes.xaxis.label, axes.yaxis.label, *axes.texts)
        for axis in (axes.xaxis, axes.yaxis):
            low, high = axis.get_view_interval()
            yield from (text for text, at in zip(axis.get_ticklabels(), axis.get_ticklocs()) if low <= at <= high)


@pytest.mark.parametrize("kind", CROWDED)
def test_every_text_lies_within_the_figure_and_clear_of_the_others(kind):
    canvas = draw(Figure("name", "", "", CROWDED[kind]))
    canvas.draw_without_rendering()
    shown = [text for text in texts(canvas) if text.get_text()]
    boxes = [each.get_window_extent() for each in (*shown, *canvas.legends)]
    assert all(canvas.bbox.contains(*box.min) and canvas.bbox.contains(*box.max) for box in boxes)
    assert not [pair for pair in combinations(boxes, 2) if pair[0].overlaps(pair[1])]
    assert not any("…" in text.get_text() for text in shown)


def test_folding_keeps_every_letter_or_else_both_ends():
    assert re.sub(r"\s", "", lines := folded(NAMES[0], 2)) == NAMES[0] and width(lines) <= 2
    cut = folded(f"start {'w' * 500} end", 2)
    assert cut.startswith("start") and cut.endswith("end") and "…" in cut and width(cut) <= 2


def test_a_file_has_the_same_ticks_as_the_matplotlib_figure():
    figure = Figure("name", "", "", [Panel("x", "y", [Layer("points", [0.02, 70], [-3e7, 1e7])], log_x=True)])
    (canvas := draw(figure)).draw_without_rendering()
    written = [each.text for each in ElementTree.fromstring(as_svg(figure)).iterfind(".//{*}text")]
    assert sorted(written) == sorted(text.get_text() for text in texts(canvas) if text.get_text())
    assert {"0.1", "10", "−3e7"} <= set(written)


def forest(*rows, **options):
    return Panel("x", "", interval_rows(np.array(rows, float).T), row_labels=list("abcdefgh"[: len(rows)]), **options)


@pytest.mark.parametrize("wild", [(1, -1e6, 1e7), (5e5, 4e5, 6e5), (1, -inf, inf), (1, 0.5, nan)])
def test_one_wild_row_leaves_a_forest_plot_its_scale(wild):
    canvas = draw(Figure("name", "", "", [forest((1, -1, 3), (2, 1, 3), wild, (0, -2, 1))]))
    assert canvas.axes[0].get_xlim() == pytest.approx((-2.25, 3.25))
    assert [text.get_text() for text in canvas.legends[0].get_texts()] == [OFF_THE_SCALE]


def test_ordinary_rows_are_all_shown_and_doses_tenfold_apart_get_a_log_axis():
    for panel, logged in (
        (forest((1, 0.9, 1.1), (9, 8.9, 9.1)), False),
        (forest((1.01, 1, 1.02), (1.02, 1, 1.04), (0.99, 0.98, 1), (4, 2, 9), log_x=True), True),
        (forest((1, 0.9, 1.1), (100, 90, 110)), True),
        (forest((1, 0.9, 1.1), (10, 9, 11), (100, 90, 110)), True),
    ):
        scaled = on_scale(panel)
        assert scaled.log_x == logged and all(np.isfinite(layer.x).all() for layer in scaled.layers)


def test_a_histogram_counts_what_it_leaves_out():
    values = np.random.default_rng(1).normal(size=900)
    assert Bins.of(values, 36).counts.sum() == 900 and not Bins.of(values, 36).off_the_scale
    bins = Bins.of(np.concatenate([values, np.geomspace(100, 1e6, 99), [-500]]), 36, [1e5])
    assert bins.counts.sum() == 900 and bins.counts.max() < 100 and bins.placed([0, 1e5]) == [0, inf]
    assert bins.off_the_scale == "100 off the scale, out to -500 and 1e+06"


def test_a_forest_plot_has_the_numbers_of_its_table():
    random = np.random.default_rng(2)
    data = {"y": random.integers(2, size=80), "a": random.normal(size=80), "b": 100 * random.normal(size=80)}
    result = bw.bootstrap(data, bw.Regression("y ~ a + b", family="logistic"), replicates=99, seed=1)
    figure, rows = result.figures()[0], result.sections()[0].grid.rows[-2:]
    assert figure.name == "ratios" and figure.panels[0].row_notes[::-1] == [f"{row[1]} ({row[4]})" for row in rows]


def test_a_curve_is_not_joined_to_zero_across_doses_that_its_group_lacks():
    axis = PredictorAxis("dose", np.array([0, 0.01, 1, 10, 100]))
    np.testing.assert_equal(axis.along(np.array([0, 0.01, 1])), [0.001, 0.01, 1])
    np.testing.assert_equal(axis.along(np.array([0, 1, 100])), [nan, 1, 100])
