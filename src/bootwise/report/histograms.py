"""The figure that every analysis has: each result's replicates."""

import numpy as np

from bootwise.core.numbers import percent, rounded
from bootwise.core.reasons import Reason
from bootwise.resampling.figures import Figure, Layer, Panel
from bootwise.resampling.intervals.distribution import Findings, Row

MOST = 24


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
    if np.isinf([row[key] for _, _, row in shown[:count] for key in ("estimate", "se", "lower", "upper")]).any():
        caption += " An arrowhead marks an infinite limit or estimate. Infinite replicates are counted above the bars."
    caption += f" These are the first {count} of {len(shown):,} results." if len(shown) > count else ""
    return [Figure("replicates", "The bootstrap distributions", caption, panels)] if panels else []


def _panel(name: str, row: Row, values: np.ndarray) -> Panel:
    limits = [limit for limit in (row["lower"], row["upper"]) if not np.isnan(limit)]
    near = finite = values[np.isfinite(values)]
    layers = []
    if len(finite):
        low, high = np.quantile(finite, [0.005, 0.995])
        ends = [2 * low - high, 2 * high - low, *filter(np.isfinite, [row["estimate"], *limits])]
        near = finite[(finite >= min(ends)) & (finite <= max(ends))]
        edges = _edges(near)
        layers.append(Layer("bars", edges, np.histogram(near, edges)[0], "faint"))
        if 1e-12 * abs(row["estimate"]) < row["se"] < np.inf:
            x = np.linspace(edges[0], edges[-1], 80)
            density = np.exp(-0.5 * ((x - values.mean()) / row["se"]) ** 2) / (row["se"] * np.sqrt(2 * np.pi))
            layers.append(Layer("line", x, density * len(values) * (edges[1] - edges[0]), "reference", "Normal curve"))
    layers.append(Layer("vertical", [row["estimate"]], role="fit", label="Estimate"))
    layers.append(Layer("vertical", limits, role="interval", label=f"{percent(row['level'])} interval"))
    beyond = f"; {len(finite) - len(near)} beyond the axis" if len(near) < len(finite) else ""
    counts = {rounded(end): np.count_nonzero(values == end) for end in (-np.inf, np.inf)}
    infinite = " and ".join(f"{count:,} at {end}" for end, count in counts.items() if count)
    title = infinite and f"{infinite}, of {len(values):,}"
    return Panel(name + (f" ({row['unit']})" if row["unit"] else "") + beyond, "Replicates", layers, title)


def _edges(values: np.ndarray) -> np.ndarray:
    """About 36 bins. Values on a lattice get whole steps to a bin, so that the bars do not alternate."""
    low, width = values.min(), np.ptp(values)
    if width <= 1e-12 * abs(low):
        return low + (abs(low) * 0.02 or 0.02) * np.arange(-10.5, 11)
    step = np.diff(np.unique(np.round((values - low) / width, 9))).min() * width
    size = step * np.ceil(width / 36 / step)
    return np.asarray(low - step / 2 + size * np.arange(np.ceil((width + step) / size - 1e-6) + 1))
