"""Observations against predictions, and the residuals, for each endpoint."""

import numpy as np

from bootwise.pk.endpoints import Endpoint
from bootwise.pk.plots.outcomes import outcome_figures
from bootwise.pk.plots.panels import Axis, quantile_panel, residual_panel, scatter
from bootwise.pk.plots.sheet import Sheet, scale_notes
from bootwise.resampling.figures import Figure, Layer, Panel


def goodness_of_fit(sheet: Sheet) -> list[Figure]:
    """The main plots, which are quick enough for every run's report."""
    return [_goodness(sheet, endpoint) for endpoint in sheet.plotted] + outcome_figures(sheet)


def residual_distributions(sheet: Sheet) -> list[Figure]:
    """QQ plots of CWRES and IWRES, and IWRES against time."""
    caption = (
        "Quantiles of the conditional (CWRES) and individual (IWRES) weighted residuals against a standard normal's, "
        "with a pointwise 95% band. Shrinkage narrows IWRES even under a good model."
    )
    figures = []
    for endpoint in sheet.plotted:
        residuals = {name: sheet.column(name, endpoint) for name in ("CWRES", "IWRES")}
        if all(np.isfinite(values).any() for values in residuals.values()):
            panels = [quantile_panel(name, values, endpoint.title) for name, values in residuals.items()]
            times = sheet.predictors(endpoint)[-2:-1]
            panels += [residual_panel(x, Axis("IWRES", residuals["IWRES"]), endpoint.title) for x in times]
            figures.append(
                sheet.figure(
                    "residuals", "Distribution of the residuals", caption + scale_notes(times), panels, endpoint
                )
            )
    return figures


def _goodness(sheet: Sheet, endpoint: Endpoint) -> Figure:
    observed, typical, own = (sheet.measured(name, endpoint) for name in ("DV", "PRED", "IPRED"))
    places = np.concatenate([axis.places for axis in (observed, typical, own)])
    ends = observed.at(np.quantile(places[np.isfinite(places)], [0, 1]))
    identity, title = Layer("line", ends, ends, "reference"), endpoint.title
    panels: list[Panel] = [scatter(x, observed, [identity], title, sheet.censored(endpoint)) for x in (typical, own)]
    conditional, predictors = Axis("CWRES", sheet.column("CWRES", endpoint)), sheet.predictors(endpoint)
    if np.isfinite(conditional.values).any():
        panels.append(scatter(own, Axis("|IWRES|", np.abs(sheet.column("IWRES", endpoint))), [], title))
        panels += [residual_panel(x, conditional, title) for x in predictors]
        if len(panels) == 5:
            panels.append(quantile_panel("CWRES", conditional.values, title))
    caption = (
        "Observations against population (PRED) and individual (IPRED) predictions, the size of the individual "
        "weighted residuals (IWRES), and the conditional weighted residuals (CWRES). The orange line is a loess "
        "smoother. Under a good model |IWRES| has no trend, and CWRES stays level at zero, with about 95% in the "
        "grey band."
    )
    if sheet.censored(endpoint).any():
        caption += " Censored values are drawn at their limit, and have no residual."
    caption += scale_notes([observed, own, *predictors])
    return sheet.figure("goodness-of-fit", "Goodness of fit", caption, panels, endpoint)
