"""The typical prediction's error in percent, in the bins of the visual predictive check."""

from dataclasses import replace

import numpy as np

from bootwise.pk.checks.arrangement import Arrangement, Facet
from bootwise.pk.checks.bands import Misses, SimulatedBand, paged, spread, x_scale
from bootwise.pk.checks.simulated import Simulated
from bootwise.pk.checks.words import positional
from bootwise.resampling.checks import Check
from bootwise.resampling.figures import Layer, Panel

_TITLE = "Prediction error"
_ENDLESS = 1e12
"""The error against a simulated value that is not positive. It is finite, so that a quantile can be taken."""


def prediction_error(arrangement: Arrangement, simulated: Simulated) -> Check:
    """The median of 100 (PRED - DV) / DV in each bin, over the positive observations. Logarithms are undone first."""
    bands = [band for facet in arrangement.facets if (band := _errors(facet, arrangement.typical, simulated))]
    if not bands:
        return Check("prediction_error", _TITLE, [], "Too few values are positive and measured for a percent error.")
    content = [
        {**band.facet.names, "x": band.facet.axis.key} | dict(zip(("time", "percent", "lower", "upper"), row))
        for band in bands
        for row in zip(band.facet.centres, band.observed, *_limits(band))
    ]
    misses = Misses.of(bands)
    verdict = f"{misses.sentences('median errors')} {_worst(bands)}"
    caption = "The median of 100 (PRED − DV) / DV in each bin. Above zero, the model predicts too much."
    if any(band.facet.endpoint.log_base for band in bands):
        caption += " Logarithms are undone first."
    figures = paged("prediction-error", _TITLE, caption, list(map(_panel, bands)))
    return Check("prediction_error", _TITLE, content, verdict, figures=figures, concern=misses.concern("median errors"))


def _worst(bands: list[SimulatedBand]) -> str:
    """Say where the error is largest, among the bins that lie outside their intervals if any do."""
    bins = [(band, k) for band in bands for k in range(len(band.observed))]
    band, k = max(bins, key=lambda each: (each[0].outside[0, each[1]], abs(each[0].observed[each[1]])))
    facet, error = band.facet, band.observed[k]
    place = " ".join(filter(None, [positional(facet.centres[k]), facet.axis.unit]))
    which = f" of {facet.title}" if facet.title else ""
    largest = all(abs(error) >= np.abs(each.observed).max() for each in bands)
    ending = ", which is outside the range of 95% of the model's own simulations" if band.outside[0, k] else ""
    return (
        f"{'The' if largest else 'Among those outside, the'} typical prediction is furthest from the "
        f"observations{which} where {facet.axis.in_a_sentence} is about {place}. There it is {abs(error):,.0f}% too "
        f"{'high' if error > 0 else 'low'}{ending}."
    )


@np.errstate(all="ignore")
def _errors(facet: Facet, typical: np.ndarray, simulated: Simulated) -> SimulatedBand | None:
    """A bin that is mostly censored has no known median, and is left out."""
    base, censored, bins, medians = facet.endpoint.log_base, simulated.problem.censoring != 0, [], []
    for part in facet.bins:
        values, predicted = (base**e if base else e for e in (simulated.with_observed(part.rows), typical[part.rows]))
        if (used := (values[0] > 0) & (predicted > 0)).any() and np.mean(censored[part.rows]) < 0.5:
            errors = np.where(values > 0, np.minimum(100 * (predicted / values - 1), _ENDLESS), _ENDLESS)
            bins.append(part)
            medians.append(np.median(errors[:, used], axis=1))
    return SimulatedBand(replace(facet, bins=bins), np.array(medians).T) if bins else None


def _limits(band: SimulatedBand) -> np.ndarray:
    return np.where(band.limits > _ENDLESS / 1000, np.inf, band.limits)[[0, 2]]


def _panel(band: SimulatedBand) -> Panel:
    facet = band.facet
    layers = [
        Layer("horizontal", y=[0], role="reference"),
        Layer("band", *spread(facet, _limits(band)), "fit", "95% of simulations"),
        Layer("line", *spread(facet, band.observed), label="Observed"),
    ]
    return Panel(facet.axis.title, "Prediction error, %", layers, facet.title, **x_scale(facet))
