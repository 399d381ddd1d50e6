"""The panels of the visual predictive check of a continuous response."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from bootwise.nlme.model.definition import ABOVE, BELOW
from bootwise.pk.checks.arrangement import Facet
from bootwise.pk.checks.bands import Band, spread, x_scale
from bootwise.pk.checks.simulated import Simulated
from bootwise.pk.checks.wording import percentiles_in_words
from bootwise.pk.endpoints import Endpoint
from bootwise.resampling.figures import Layer, Panel

_WIDE_RANGE = 20
_USUAL_LIMIT = 0.1
"""A limit of quantification is drawn if this share of a panel's observations have it."""


@dataclass(frozen=True, eq=False)
class Compared:
    """One facet's percentiles and censored shares, each set against its simulations."""

    facet: Facet
    percentiles: list[Band]
    known: np.ndarray
    """By percentile and bin, whether the observed one is clear of the censored values."""
    shares: dict[int, Band]
    """The share that is censored, on each side where the endpoint has any."""
    points: np.ndarray
    """x and y of the observations that are not censored."""


@dataclass(frozen=True, eq=False)
class Panels:
    """A panel for each facet. Those of one endpoint share a scale."""

    compared: Sequence[Compared]
    percentiles: Sequence[float]
    corrections: Mapping[Endpoint, str | None]
    simulated: Simulated
    log_y: bool | None

    def all(self) -> list[Panel]:
        return list(map(self._panel, self.compared))

    @cached_property
    def logged(self) -> dict[Endpoint, bool]:
        """By default the scale is logarithmic where the percentiles are positive and span a wide range."""
        found = {}
        for endpoint in self.corrections:
            bands = [band for each in self.compared if each.facet.endpoint is endpoint for band in each.percentiles]
            levels = np.concatenate([band.observed for band in bands])
            wide = 0 < _WIDE_RANGE * levels.min() < levels.max() and all(band.limits.min() > 0 for band in bands)
            wanted = wide if self.log_y is None else self.log_y and levels.max() > 0
            found[endpoint] = bool(wanted and not endpoint.log_base)
        return found

    def _y_range(self, endpoint: Endpoint) -> list[float]:
        """What all of an endpoint's bands span, so that its groups can be compared by eye."""
        bands = [band for each in self.compared if each.facet.endpoint is endpoint for band in each.percentiles]
        levels = np.concatenate([band.limits.ravel() for band in bands])
        levels = levels[levels > 0] if self.logged[endpoint] else levels
        return [levels.min(), levels.max()] if len(levels) else []

    def _panel(self, compared: Compared) -> Panel:
        facet, log_y, scale = compared.facet, self.logged[compared.facet.endpoint], x_scale(compared.facet)
        corrected = self.corrections[facet.endpoint]
        outer = percentiles_in_words([each for each in self.percentiles if each != 50])
        (x, y), log_x = compared.points, scale["log_x"]
        drawn = np.concatenate([np.ravel([band.observed, *band.limits]) for band in compared.percentiles])
        kept = (~np.array(log_x) | (x > 0)) & (~np.array(log_y) | (y > 0))
        x, y = _within_reach(x[kept], facet.centres, log_x), _within_reach(y[kept], drawn, log_y)
        lines, areas = [], []
        each_percentile = zip(self.percentiles, compared.percentiles, compared.known)
        for percentile, band, known in sorted(each_percentile, key=lambda each: each[0] != 50):
            middle, observed = percentile == 50, spread(facet, np.where(known, band.observed, np.nan))
            name = "median" if middle else outer
            lines.append(Layer("line" if middle else "dashes", *observed, "data", f"Observed {name}"))
            areas.append(band.area("interval" if middle else "fit", f"Simulated {name}, 95% interval", log_y))
        layers = [
            Layer("specks", x, y, "reference"),
            *lines,
            *areas,
            *(b.misses(k) for b, k in zip(compared.percentiles, compared.known)),
        ]
        for side, limits in zip((BELOW, ABOVE), self.simulated.limits):
            if side in compared.shares and not corrected:
                rows = np.concatenate([part.rows for part in facet.bins])
                own, counts = np.unique(limits[rows], return_counts=True)
                usual = own[np.isfinite(own) & (counts >= _USUAL_LIMIT * len(rows)) & (~np.array(log_y) | (own > 0))]
                layers += [Layer("horizontal", y=[y], role="second", label="Limit of quantification") for y in usual]
        name = facet.endpoint.variable or "DV"
        y_label = facet.endpoint.axis(f"Prediction-corrected {name}" if corrected else name)
        return Panel(
            facet.axis.title,
            y_label,
            layers,
            facet.title,
            log_y=log_y,
            y_range=self._y_range(facet.endpoint),
            beneath=_beneath(compared),
            **scale,
        )


def _beneath(compared: Compared) -> Panel | None:
    layers = []
    for share in compared.shares.values():
        band = Band(compared.facet, 100 * share.values)
        layers += [band.area("second", "Simulated share censored, 95% interval"), band.misses()]
        layers.append(Layer("line", *spread(compared.facet, band.observed)))
    panel = Panel(compared.facet.axis.title, "Censored, %", layers, y_range=[0], **x_scale(compared.facet))
    return panel if layers else None


def _within_reach(points: np.ndarray, drawn: np.ndarray, logged: bool) -> np.ndarray:
    """A few points far beyond the bands would crush them, so those become arrowheads at the edge."""
    with np.errstate(all="ignore"):
        own, ends = (np.log(each) if logged else each for each in (points, drawn))
    ends = ends[np.isfinite(ends)]
    if not len(ends) or not np.ptp(ends):
        return points
    side = np.sign(own - np.clip(own, ends.min() - np.ptp(ends) / 2, ends.max() + np.ptp(ends) / 2))
    return points if np.count_nonzero(side) > 0.05 * len(side) else np.where(side, np.copysign(np.inf, side), points)
