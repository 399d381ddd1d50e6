"""The figure that every analysis has: each result's replicates."""

import numpy as np

from bootwise.core.numbers import percent, rounded
from bootwise.core.reasons import Reason
from bootwise.resampling.binning import Bins
from bootwise.resampling.figures import Figure, Layer, Panel
from bootwise.resampling.intervals.distribution import Findings, Row

MOST, _BINS = 24, 36


def histograms(findings: Findings) -> list[Figure]:
    """Give a histogram of each result's replicates, or of the first few where there are many."""
    ledger = findings.distribution.ledger
    shown = [(k, name, row) for k, (name, row) in enumerate(findings.rows.items()) if row["valid"] > 1]
    shown = [each for each in shown if findings.distribution.estimates[each[0]].naive_of is None]
    count = MOST if len(shown) <= 2 * MOST else 6
    panels = [_panel(name, row, ledger.values[ledger.reasons[:, k] == Reason.ok, k]) for k, name, row in shown[:count]]
    caption = (
        "The valid replicates of each result, with the original estimate and the interval. The curve is the normal "
        "distribution with the replicates' mean and standard deviation: where it fits badly, so does estimate ± 2 SE."
    )
    if any(panel.title for panel in panels):
        caption += " Replicates that are infinite or off the scale are counted above the bars, and in the interval."
    caption += f" These are the first {count} of {len(shown):,} results." if len(shown) > count else ""
    return [Figure("replicates", "The bootstrap distributions", caption, panels)] if panels else []


def _panel(name: str, row: Row, values: np.ndarray) -> Panel:
    marks = [row["estimate"], *(limit for limit in (row["lower"], row["upper"]) if not np.isnan(limit))]
    finite, layers, unseen = values[np.isfinite(values)], [], []
    if len(finite):
        bins = Bins.of(finite, _BINS, marks)
        edges, marks = bins.edges, bins.placed(marks)
        layers.append(Layer("bars", edges, bins.counts, "faint"))
        unseen.append(bins.off_the_scale)
        if 1e-12 * abs(row["estimate"]) < row["se"] < np.inf:
            x = np.linspace(edges[0], edges[-1], 80)
            density = np.exp(-0.5 * ((x - values.mean()) / row["se"]) ** 2) / (row["se"] * np.sqrt(2 * np.pi))
            layers.append(Layer("line", x, density * len(values) * (edges[1] - edges[0]), "reference", "Normal curve"))
    layers.append(Layer("vertical", marks[:1], role="fit", label="Estimate"))
    layers.append(Layer("vertical", marks[1:], role="interval", label=f"{percent(row['level'])} interval"))
    counts = {rounded(end): np.count_nonzero(values == end) for end in (-np.inf, np.inf)}
    infinite = " and ".join(f"{count:,} at {end}" for end, count in counts.items() if count)
    title = "; ".join(filter(None, [*unseen, infinite and f"{infinite}, of {len(values):,}"]))
    return Panel(name + (f" ({row['unit']})" if row["unit"] else ""), "Replicates", layers, title)
