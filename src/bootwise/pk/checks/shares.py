"""The visual predictive check of a count or a score: the share of observations in each category, bin by bin."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd

from bootwise.nlme.model.definition import ORDINAL
from bootwise.pk.checks.arrangement import Arrangement, Facet
from bootwise.pk.checks.bands import Misses, SimulatedBand, paged, spread, x_scale
from bootwise.pk.checks.simulated import Simulated
from bootwise.pk.checks.words import in_words
from bootwise.pk.endpoints import Endpoint
from bootwise.resampling.checks import Check
from bootwise.resampling.figures import Layer, Panel

TITLE = "Visual predictive check of the shares"
_MOST_CLASSES, _MOST_CATEGORIES = 6, 12


class _Class(NamedTuple):
    """The values from `low` to `high`."""

    low: float
    high: float

    def __str__(self) -> str:
        if self.high == np.inf:
            return f"{self.low:.0f} or more"
        return f"{self.low:.0f}" + (f" to {self.high:.0f}" if self.high > self.low else "")


@dataclass(frozen=True, eq=False)
class ShareCheck:
    arrangement: Arrangement
    simulated: Simulated

    def table(self) -> pd.DataFrame:
        """A row for each bin and category."""
        return pd.DataFrame(
            band.row(k, category=str(own)) for own, band in self._bands for k in range(len(band.observed))
        )

    def check(self) -> Check:
        misses = Misses.of([band for _, band in self._bands])
        content = misses.content() | {"simulations": len(self.simulated.values), "failed": self.simulated.failed}
        figures = paged("vpc-shares", TITLE, self.description(), [_panel(*each) for each in self._bands])
        notes = self.simulated.notes() + self.arrangement.notes()
        bins = {"bins": self.table().to_dict("records")}
        return Check(
            "vpc",
            TITLE,
            content | bins,
            misses.sentences("shares"),
            [],
            figures,
            notes,
            concern=misses.concern("shares"),
        )

    def description(self) -> str:
        axes = in_words(dict.fromkeys(facet.axis.in_a_sentence for facet in self.arrangement.facets))
        return (
            f"The observed share of each category or range of counts, in bins of {axes}, was compared with its 95% "
            f"interval in {len(self.simulated.values):,} simulations of the study from the estimates."
        )

    @cached_property
    def _bands(self) -> list[tuple[_Class, SimulatedBand]]:
        facets = self.arrangement.facets
        return [(own, self._band(facet, own)) for facet in facets for own in self._classes(facet.endpoint)]

    def _classes(self, endpoint: Endpoint) -> list[_Class]:
        """Each value of a few, and otherwise zero and ranges that are about equally full. Of two, only the higher."""
        y, highest = self.simulated.problem.measured[endpoint.rows], endpoint.highest
        if highest < (_MOST_CATEGORIES if endpoint.family == ORDINAL else _MOST_CLASSES):
            return [_Class(k, k) for k in range(int(highest == 1), int(highest) + 1)]
        cuts = np.quantile(y, np.arange(1, _MOST_CLASSES) / _MOST_CLASSES, method="lower") + 1
        if y.max() < _MOST_CLASSES:
            cuts = np.arange(y.max() + 1)
        lows = np.unique([0, *([1] if y.min() == 0 else []), *cuts[cuts <= y.max()]])
        return [_Class(low, following - 1) for low, following in zip(lows, [*lows[1:], np.inf])]

    def _band(self, facet: Facet, own: _Class) -> SimulatedBand:
        values = (self.simulated.with_observed(part.rows) for part in facet.bins)
        return SimulatedBand(facet, np.array([((y >= own.low) & (y <= own.high)).mean(axis=1) for y in values]).T)


def _panel(own: _Class, shares: SimulatedBand) -> Panel:
    facet, band = shares.facet, SimulatedBand(shares.facet, 100 * shares.values)
    layers = [
        Layer("line", *spread(facet, band.observed), "data", "Observed"),
        band.area("interval", "Simulated, 95% interval"),
        band.misses(),
    ]
    title = ", ".join(filter(None, [facet.title, f"DV {own}"]))
    return Panel(facet.axis.title, "Share, %", layers, title, y_range=[0], **x_scale(facet))
