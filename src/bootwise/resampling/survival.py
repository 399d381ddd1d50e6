"""Times to an event: which are tied, Kaplan and Meier's curve, and its figure with the numbers at risk."""

from collections.abc import Mapping
from functools import cached_property

import numpy as np

from bootwise.resampling.figures import SERIES, Figure, Layer, Panel

_TIED = 1.5e-8
"""The share of the mean time by which two times may differ, and still be one. It is that of R's survival package."""
_MOST_STEPS, _MOST_MARKS = 2000, 300


def rounding_of(distinct: np.ndarray) -> float:
    """How far apart two of these times can lie through rounding alone, as 61.3 - 60.1 and 56.5 - 55.3 do."""
    return _TIED * float(np.abs(distinct).mean())


def tied(times: np.ndarray) -> np.ndarray:
    """Make each time that differs from the one before only by rounding equal to it."""
    distinct, levels = np.unique(times, return_inverse=True)
    starts = np.diff(distinct, prepend=-np.inf) > rounding_of(distinct)
    return np.asarray(np.maximum(distinct[starts], 0)[np.cumsum(starts) - 1][levels])


class KaplanMeier:
    """The curve of some rows. `times` are those of the events, and `curve` is the survival just after each."""

    def __init__(self, time: np.ndarray, event: np.ndarray) -> None:
        self.time, self.event = tied(time), event
        distinct, levels = np.unique(self.time, return_inverse=True)
        events, at_risk = np.bincount(levels, event), np.bincount(levels)[::-1].cumsum()[::-1]
        self.times, self.events, self.at_risk = (part[events > 0] for part in (distinct, events, at_risk))
        self.curve = np.cumprod(1 - self.events / self.at_risk)

    def at(self, times: np.ndarray, before: bool = False) -> np.ndarray:
        """Give the survival at these times, or just before them."""
        return np.asarray(np.append(1, self.curve)[np.searchsorted(self.times, times, "left" if before else "right")])

    @cached_property
    @np.errstate(all="ignore")
    def sizes(self) -> np.ndarray:
        """The binomial sample that has Greenwood's variance, at each event's time."""
        curve, at_risk = self.curve, self.at_risk
        sizes = (1 - curve) / (curve * np.cumsum(self.events / (at_risk * (at_risk - self.events))))
        if len(curve) and not curve[-1]:
            sizes[-1] = sizes[-2] if len(sizes) > 1 else at_risk[0]
        return np.asarray(sizes)


def kaplan_meier_figure(curves: Mapping[str, KaplanMeier], time: str, remark: str = "") -> Figure:
    """Draw the curves, by their labels, with the numbers at risk beneath."""
    shown = dict(list(curves.items())[:SERIES])
    end = max(own.time.max() for own in shown.values()) or 1.0
    step = min(size for size in 10 ** np.floor(np.log10(end / 7)) * np.array([1, 2, 2.5, 5, 10]) if 7 * size >= end)
    ticks, layers = np.arange(end // step + 1) * step, []
    for series, (label, own) in enumerate(shown.items()):
        x = np.concatenate([[0], _thinned(own.times, _MOST_STEPS), [own.time.max()]])
        censored = _thinned(np.unique(own.time[own.event == 0]), _MOST_MARKS)
        layers.append(Layer("line", x.repeat(2)[1:], own.at(x).repeat(2)[:-1], label=label, series=series))
        layers.append(Layer("ticks", censored, own.at(censored), series=series))
    counts = [[np.count_nonzero(own.time >= tick * (1 - _TIED)) for tick in ticks] for own in shown.values()]
    at_risk = Panel(time, "", [Layer("counts", ticks, counts[::-1])], "Number at risk", row_labels=list(shown)[::-1])
    caption = "The share who have not yet had the event. A tick marks a censored time." + remark
    if len(curves) > SERIES:
        caption += f" These are the first {SERIES} of {len(curves):,} curves."
    panel = Panel(time, "Survival", layers, y_range=[0, 1], beneath=at_risk)
    return Figure("kaplan-meier", "Kaplan-Meier survival", caption, [panel], leading=True)


def _thinned(values: np.ndarray, most: int) -> np.ndarray:
    return values if len(values) <= most else values[np.linspace(0, len(values) - 1, most).astype(int)]
