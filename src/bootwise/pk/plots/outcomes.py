"""Goodness of fit for counts, scores and events, whose single observations show little."""

import numpy as np
import pandas as pd

from bootwise.nlme.simulation.events import EventLine, Individuals, event_lines
from bootwise.pk.endpoints import Endpoint
from bootwise.pk.plots.sheet import MOST_ENDPOINTS, Sheet
from bootwise.resampling.figures import Figure, Layer, Panel

_GROUPS, _TIMES = 8, 150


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
