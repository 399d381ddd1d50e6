"""The check by normalised prediction distribution errors, which are standard normal if the model is right."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import ndtr

from bootwise.core.notes import Note
from bootwise.nlme.engine.workspace import Workspace
from bootwise.nlme.simulation.npde import discrepancies, simulate_uncensored
from bootwise.nlme.simulation.responses import simulation_obstacle
from bootwise.pk.checks.censoring import with_censoring
from bootwise.pk.endpoints import Endpoint
from bootwise.pk.plots.panels import Variable, quantile_panel, residual_panel
from bootwise.pk.plots.sheet import Sheet, scale_notes
from bootwise.resampling.checks import Check
from bootwise.resampling.figures import Figure

_TITLE = "Normalised prediction distribution errors (NPDE)"
_LEVEL, _MOST_BINS, _LEAST_IN_BIN, _FEWEST = 0.05, 10, 10, 20
_DISCRETE = "Counts, scores and events have no NPDE. The table of residuals gives each count or score its NPD."
_SMALL = 0.2
"""A shift of the mean, or a change of the variance, that is too small to matter even if it is beyond chance."""


@dataclass(frozen=True)
class Departure:
    """One way in which the NPDE might differ from a standard normal."""

    words: str
    size: float
    p: float


def npde_check(sheet: Sheet, seed: int, simulations: int) -> Check:
    point = sheet.diagnostics.point
    problem = with_censoring(sheet.problem, point.natural)
    columns = ["line", "ID", "TIME", "TAD", "endpoint", "DV", "PRED", "IPRED", "IWRES", "CWRES"]
    table = sheet.table[columns].assign(censored=(problem.censoring != 0).astype(int), NPD=np.nan, NPDE=np.nan)
    if simulation_obstacle(problem):
        verdict = "There are no NPDE, since this model cannot be simulated."
        return Check("npde", _TITLE, None, verdict, tables={"residuals": table})
    simulated = simulate_uncensored(Workspace(problem, point.coordinates), point.natural, seed, simulations)
    if len(simulated) < _FEWEST:
        verdict = "There are no NPDE, since too few simulations could be solved. Check what η can do to the model."
        return Check("npde", _TITLE, None, verdict, tables={"residuals": table})
    found = discrepancies(problem, simulated, seed)
    table = table.assign(NPD=found.npd, NPDE=found.npde)
    if problem.families.all():
        return Check("npde", _TITLE, None, _DISCRETE, tables={"residuals": table})
    verdict, endpoints = judged(sheet, found.npde)
    rows = [
        ({"Endpoint": each["endpoint"]} if len(endpoints) > 1 else {})
        | {
            "Observations": f"{each['observations']:,}",
            "Mean (0)": f"{each['mean']:.2f}",
            "SD (1)": f"{each['sd']:.2f}",
            "Beyond ±1.96 (5%)": f"{each['outside']:.1%}",
        }
        for each in endpoints
    ]
    notes = [Note("pk_checks.discrete")] if problem.families.any() else []
    if found.simulations < simulations:
        notes.insert(0, Note("pk_checks.fewer_simulations", made=found.simulations, asked=simulations))
    content = {"simulations": found.simulations, "endpoints": endpoints}
    figures = [_figure(sheet, endpoint, found.npde[endpoint.rows], found.simulations) for endpoint in sheet.plotted]
    concern = next((words for each in endpoints for words in each["departures"]), "").replace("they ", "the errors ")
    return Check("npde", _TITLE, content, verdict, rows, figures, notes, tables={"residuals": table}, concern=concern)


def judged(sheet: Sheet, npde: np.ndarray) -> tuple[str, list[dict[str, Any]]]:
    """Give the verdict, and each endpoint's numbers. The tests share one level, by Bonferroni's rule."""
    measured = [endpoint for endpoint in sheet.endpoints if endpoint.kind == "measured"]
    departures = [_departures(sheet, endpoint, npde[endpoint.rows]) for endpoint in measured]
    tests, content, faults, slight = sum(map(len, departures)), [], [], False
    for endpoint, own in zip(measured, departures):
        values, clear = npde[endpoint.rows], sorted((d for d in own if d.p * tests < _LEVEL), key=lambda d: d.p)
        large = [each.words for each in clear if each.size > _SMALL]
        if large:
            faults.append((f"for {endpoint.title}, " if endpoint.title else "") + ", and ".join(large[:2]))
        slight |= bool(clear)
        content.append(
            {
                "endpoint": endpoint.label or "DV",
                "observations": len(values),
                "mean": values.mean(),
                "sd": pd.Series(values).std(),
                "outside": np.mean(np.abs(values) > 1.96),
                "p": min(1.0, tests * min(each.p for each in own)),
                "departures": large,
            }
        )
    if faults:
        return f"The NPDE show a misfit: {'; '.join(faults)}.", content
    if slight:
        return "The NPDE depart from a standard normal by more than chance, but by too little to matter.", content
    return "The NPDE show no misfit: their mean, spread and trends are within what chance would give.", content


def _departures(sheet: Sheet, endpoint: Endpoint, npde: np.ndarray) -> list[Departure]:
    subjects, mean, square = sheet.problem.observation_subject[endpoint.rows], npde.mean(), np.mean(npde**2)
    more = "more" if square > 1 else "less"
    spread = f"the data vary {more} than the model says (root mean square {square**0.5:.2f})"
    found = [
        Departure(f"the model predicts {_side(mean)} overall (mean {mean:+.2f})", abs(mean), _p(npde, subjects, 1)),
        Departure(spread, abs(square - 1), _p(npde**2 - 1, subjects, 2)),
    ]
    for axis in sheet.predictors(endpoint):
        bins = min(_MOST_BINS, np.isfinite(axis.values).sum() // _LEAST_IN_BIN)
        ranks, name = pd.Series(axis.values).rank(pct=True), axis.title[0].lower() + axis.title[1:]
        if ranks.nunique() > 1:
            products = npde * ((ranks - ranks.mean()) / ranks.std(ddof=0)).fillna(0).to_numpy()
            words = f"they {'rise' if products.mean() > 0 else 'fall'} with the {name}"
            # From the lowest rank to the middle one is √3 standard deviations.
            found.append(Departure(words, 3**0.5 * abs(products.mean()), _p(products, subjects, 1)))
        places = np.ceil(ranks * bins)
        for rows in places.groupby(places).indices.values() if places.nunique() > 1 else ():
            ends = dict.fromkeys(map(_digits, (axis.values[rows].min(), axis.values[rows].max())))
            mean, where = npde[rows].mean(), f"{name} is {' to '.join(ends)}"
            words = f"the model predicts {_side(mean)} where the {where} (mean {mean:+.2f})"
            found.append(Departure(words, abs(mean), _p(npde[rows], subjects[rows], 1)))
    return found


def _p(values: np.ndarray, subjects: np.ndarray, variance: float) -> float:
    """Test for a mean of zero. Decorrelation leaves some dependence, so the subjects' own scatter counts if larger."""
    scatter = float(np.sum(np.bincount(subjects, values - values.mean()) ** 2))
    return float(2 * ndtr(-abs(values.sum()) / np.sqrt(max(variance * len(values), scatter))))


def _side(mean: float) -> str:
    return "too low" if mean > 0 else "too high"


def _digits(value: float) -> str:
    return f"{value:,.0f}" if abs(value) >= 100 else np.format_float_positional(value, 3, fractional=False, trim="-")


def _figure(sheet: Sheet, endpoint: Endpoint, npde: np.ndarray, simulations: int) -> Figure:
    predictors, censored = sheet.predictors(endpoint), sheet.censored(endpoint)
    panels = [quantile_panel("NPDE", npde, endpoint.title)]
    panels += [residual_panel(x, Variable("NPDE", npde), endpoint.title, censored) for x in predictors]
    caption = (
        f"Normalised prediction distribution errors, from {simulations:,} simulations. Under a good model they are "
        "standard normal: the quantiles follow the line within its pointwise 95% band, the orange loess smoother "
        "stays level at zero, and about 95% lie in the grey band."
    )
    caption += (" Those of censored values are imputed." if censored.any() else "") + scale_notes(predictors)
    return sheet.figure("npde", "NPDE", caption, panels, endpoint)
