"""Individual fits: some subjects' observations on their predicted curves."""

import numpy as np

from bootwise.nlme.estimation.curves import Curves, IndividualCurve
from bootwise.pk.endpoints import Endpoint
from bootwise.pk.plots.sheet import Sheet
from bootwise.resampling.figures import Figure, Layer, Panel

SHOWN = 12
_ENOUGH = 3
"""A subject with fewer observations is fitted closely by any model."""


def individual_fits(sheet: Sheet) -> list[Figure]:
    timed = [endpoint for endpoint in sheet.plotted if np.isfinite(sheet.column("TIME", endpoint)).all()]
    return [_figure(sheet, endpoint) for endpoint in timed]


def ranked_subjects(sheet: Sheet, endpoint: Endpoint) -> tuple[np.ndarray, bool]:
    """Subjects from the closest fit to the worst, and whether those with few observations were passed over."""
    rows = sheet.predicted(endpoint)
    squares = (sheet.table.IWRES.iloc[rows] ** 2).groupby(sheet.problem.observation_subject[rows])
    misfit, rich = squares.mean(), squares.count() >= _ENOUGH
    narrowed = bool(SHOWN <= rich.sum() < len(rich))
    misfit = misfit[rich] if narrowed else misfit
    return misfit.sort_values(kind="stable", na_position="first").index.to_numpy(), narrowed


def _figure(sheet: Sheet, endpoint: Endpoint) -> Figure:
    subjects, narrowed = ranked_subjects(sheet, endpoint)
    curves = Curves(sheet.diagnostics, sheet.predicted(endpoint))
    ranks = np.unique(np.linspace(0, len(subjects) - 1, SHOWN).round().astype(int))
    design, panels, traced = sheet.design, [], True
    labels = design.unit_labels[design.row_unit[sheet.problem.records.first]]
    for rank in ranks:
        own = curves.of(subjects[rank])
        title = f"{design.grouping.unit} {labels[subjects[rank]]} (rank {rank + 1:,} of {len(subjects):,})"
        panels.append(_panel(sheet, endpoint, subjects[rank], own, title))
        traced &= all(curve.traced or len(curve.times) == 1 for curve in own)
    caption = (
        f"Subjects{f' with {_ENOUGH} or more observations' if narrowed else ''} are ranked by the root mean "
        "square of their IWRES, from the closest fit to the worst."
    )
    if len(subjects) > SHOWN:
        caption += f" These {SHOWN} are evenly spaced in that order."
    if not traced:
        caption += " Where the model has no curve between records, the predictions are joined by lines."
    if (sheet.problem.records.item("SS") == 1).any():
        caption += " A curve breaks off before a steady-state record, where the data do not list the doses."
    return sheet.figure("individual-fits", "Individual fits", caption, panels, endpoint)


def _panel(sheet: Sheet, endpoint: Endpoint, subject: int, curves: list[IndividualCurve], title: str) -> Panel:
    own, observed = sheet.problem.observation_subject[endpoint.rows] == subject, sheet.measured("DV", endpoint)
    own &= np.isfinite(sheet.column("IPRED", endpoint))
    times, values, censored = sheet.column("TIME", endpoint)[own], observed.values[own], sheet.censored(endpoint)[own]
    logged = observed.logged and values.min() > 0
    # A curve that starts from nothing would stretch a logarithmic axis without end.
    floor = values.min() / 10 if logged else -np.inf
    x = _joined([curve.times for curve in curves])
    typical, individual = _joined([c.typical for c in curves]), _joined([c.individual for c in curves])
    layers = [
        Layer("estimates", times[~censored], values[~censored], label="Observed"),
        Layer("line", x, np.where(individual > floor, individual, np.nan), "fit", "Individual prediction"),
        Layer("line", x, np.where(typical > floor, typical, np.nan), "reference", "Population prediction"),
    ]
    if censored.any():
        layers.append(Layer("estimates", times[censored], values[censored], "second", "Censored, at the limit"))
    if lone := [curve for curve in curves if len(curve.times) == 1]:
        layers.append(Layer("points", [c.times[0] for c in lone], [c.individual[0] for c in lone], "fit"))
    y_label = endpoint.axis(endpoint.variable or "DV")
    return Panel(sheet.titled("Time", "TIME"), y_label, layers, title, log_y=bool(logged))


def _joined(parts: list[np.ndarray]) -> np.ndarray:
    """One line, with a break after each part."""
    return np.concatenate([np.append(part, np.nan) for part in parts])
