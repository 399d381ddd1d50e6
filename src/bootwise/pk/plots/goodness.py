"""Observations against predictions, and the residuals. Counts, scores and events are shown in aggregate."""

import numpy as np
import pandas as pd

from bootwise.nlme.simulation.events import EventLine, Individuals, event_lines
from bootwise.pk.endpoints import Endpoint
from bootwise.pk.plots.panels import Variable, quantile_panel, residual_panel, scatter
from bootwise.pk.plots.sheet import MOST_ENDPOINTS, Sheet, scale_notes
from bootwise.resampling.figures import Figure, Layer, Panel

_GROUPS, _TIMES = 8, 150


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
            panels += [residual_panel(x, Variable("IWRES", residuals["IWRES"]), endpoint.title) for x in times]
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
    conditional, predictors = Variable("CWRES", sheet.column("CWRES", endpoint)), sheet.predictors(endpoint)
    if np.isfinite(conditional.values).any():
        panels.append(scatter(own, Variable("|IWRES|", np.abs(sheet.column("IWRES", endpoint))), [], title))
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


def outcome_figures(sheet: Sheet) -> list[Figure]:
    counted = [each for each in sheet.endpoints if each.kind == "counted"][:MOST_ENDPOINTS]
    figures = [_means(sheet, endpoint, place) for place, endpoint in enumerate(counted, 1)]
    if lines := event_lines(sheet.problem)[:MOST_ENDPOINTS]:
        caption = (
            "The number of events so far, and the number expected: the hazards of the subjects at risk, summed. Under "
            "a good model the two stay close. An event has no weighted residual, and the visual predictive check has "
            "its Kaplan-Meier curve."
        )
        if sheet.problem.effects:
            caption += " The hazards are at each subject's likeliest η, which tends to expect too few."
        figures.append(Figure("events-so-far", "Goodness of fit: events", caption, [_events(sheet, e) for e in lines]))
    return figures


def _means(sheet: Sheet, endpoint: Endpoint, place: int) -> Figure:
    table = sheet.table.iloc[endpoint.rows]
    y_label = "Observed share" if endpoint.highest == 1 else "Observed mean"
    panels = []
    for name, words in (("PRED", "Population"), ("IPRED", "Individual"))[: 1 + bool(sheet.problem.effects)]:
        means = _grouped(table, name)
        ends = np.quantile(means[["DV", name]], [0, 1])
        layers = [Layer("line", ends, ends, "reference"), Layer("estimates", means[name].values, means.DV.values)]
        panels.append(Panel(f"{words} prediction", y_label, layers, endpoint.title))
    if table.TIME.nunique() > 1:
        means = _grouped(table, "TIME")
        layers = [Layer("estimates", means.TIME.values, means.DV.values, label="Observed")]
        layers.append(Layer("line", means.TIME.values, means.IPRED.values, "fit", "Individual prediction"))
        panels.append(Panel(sheet.titled("Time", "TIME"), y_label, layers, endpoint.title))
    caption = (
        f"Observations against their expected values, as means in up to {_GROUPS} groups of about equal size. Counts "
        "and scores have no CWRES."
    )
    if sheet.problem.effects:
        caption += (
            " PRED is at η = 0, and is not the population's mean. IPRED is shrunk towards it, so the points can be "
            "steeper than the line under a good model. Judge the model by its visual predictive check."
        )
    title = "Goodness of fit" + (f": {endpoint.title}" if endpoint.title else "")
    return Figure("observed-means" + (f"-{place}" if place > 1 else ""), title, caption, panels, square=True)


def _grouped(table: pd.DataFrame, by: str) -> pd.DataFrame:
    groups = table[by] if table[by].nunique() <= _GROUPS else np.ceil(table[by].rank(pct=True) * _GROUPS)
    return table[["TIME", "DV", "PRED", "IPRED"]].groupby(groups.to_numpy()).mean()


def _events(sheet: Sheet, line: EventLine) -> Panel:
    found, history = sheet.diagnostics, line.observed
    who = Individuals(found.point.natural[None], found.effects[None], found.problem.subpopulations[None])
    times = np.linspace(0, history.ends.max(), _TIMES)
    subjects = zip(history.ends, line.grid, line.on_grid(who)[0])
    expected = np.sum([np.interp(np.minimum(times, end), grid, sums) for end, grid, sums in subjects], axis=0)
    steps = np.concatenate([[0], np.repeat(np.sort(history.times), 2), times[-1:]])
    layers = [
        Layer("line", steps, np.repeat(np.arange(len(history.times) + 1), 2), "data", "Observed"),
        Layer("line", times, expected, "fit", "Expected"),
    ]
    title = next(each.title for each in sheet.endpoints if line.rows[0] in each.rows)
    return Panel(sheet.titled("Time", "TIME"), "Events so far", layers, title)
