"""The checks that are mostly plots: goodness of fit with its outliers, individual fits, and the random effects."""

import numpy as np

from bootwise.core.errors import counted, listing
from bootwise.pk.plots.effects import (
    Association,
    baseline_covariates,
    covariate_figures,
    distribution_figure,
    effects_of,
    pair_figures,
    relations_of,
)
from bootwise.pk.plots.goodness import goodness_of_fit, residual_distributions
from bootwise.pk.plots.individuals import SHOWN, individual_fits
from bootwise.pk.plots.sheet import Sheet
from bootwise.resampling.checks import Check, exclusion, how_to_exclude

_OUTLYING = 4
_SHRUNK = 0.3
"""Beyond this shrinkage, plots of an effect mislead (Savic and Karlsson 2009)."""


def plotted_checks(sheet: Sheet, where: str | None) -> list[Check]:
    """`where` is the run's choice of rows."""
    return [_outliers(sheet, where), *_individuals(sheet), *_random_effects(sheet)]


def _outliers(sheet: Sheet, chosen: str | None) -> Check:
    table = sheet.table
    found = table[table.CWRES.abs() > _OUTLYING].sort_values("CWRES", key=abs, ascending=False)
    verdict = f"{counted(len(found), 'observation')} of {table.CWRES.count():,} had a CWRES beyond ±{_OUTLYING}."
    if not table.CWRES.count():
        verdict = "No observation has a CWRES, so none can be called an outlier."
    rows = [
        {"Line": str(r.line), "ID": r.ID}
        | ({"Endpoint": r.endpoint} if len(sheet.endpoints) > 1 else {})
        | {"TIME": f"{r.TIME:g}", "DV": f"{r.DV:g}", "PRED": _digits(r.PRED), "CWRES": f"{r.CWRES:+.1f}"}
        for r in found.head(8).itertuples()
    ]
    where = exclusion("line", list(map(str, found.line[:20])), chosen) if len(found) else None
    content = {"observations": found.to_dict("records"), "where": where}
    figures = [*goodness_of_fit(sheet), *residual_distributions(sheet)]
    concern = f"{counted(len(found), 'observation')} with a CWRES beyond ±{_OUTLYING}" if len(found) else ""
    remarks, judged = [how_to_exclude(where)] if where else [], concern if table.CWRES.count() else None
    return Check("outliers", "Goodness of fit", content, verdict, rows, figures, remarks, concern=judged)


def _individuals(sheet: Sheet) -> list[Check]:
    figures = individual_fits(sheet)
    verdict = (
        f"The page draws up to {SHOWN} subjects{' for each endpoint' if len(figures) > 1 else ''}, from the "
        "closest fit to the worst. Look for a shape that the curves miss."
    )
    return [Check("individual_fits", "Individual fits", None, verdict, figures=figures)] if figures else []


def _random_effects(sheet: Sheet) -> list[Check]:
    effects = effects_of(sheet.diagnostics)
    if not effects:
        return []
    relations = relations_of(effects, baseline_covariates(sheet))
    clear = sorted((each for each in relations if each.p < 0.05 / len(relations)), key=lambda each: each.p)
    verdict, concern = "No covariate could be set against a random effect.", None
    if clear:
        pairs = listing(f"{each.effect.name} with {each.other}" for each in clear)
        verdict = f"The model may lack a covariate, since an effect varies by more than chance would give: {pairs}."
        concern = listing((f"{each.effect.name} goes with {each.other}" for each in clear), 3)
    elif relations:
        verdict, concern = "No random effect varies with a covariate by more than chance would give.", ""
    if shrunk := [each.name for each in effects if each.shrinkage > _SHRUNK]:
        verdict += f" Shrinkage is over {_SHRUNK:.0%} for {listing(shrunk)}, whose plots can hide a trend or make one."
        concern = concern or None
    content = {
        "shrinkage": {each.name: each.shrinkage for each in effects},
        "covariates": [
            {"effect": each.effect.name, "covariate": each.other, "r": each.r, "p": each.p, "flagged": each in clear}
            for each in relations
        ],
    }
    figures = [distribution_figure(effects), *pair_figures(effects), *covariate_figures(sheet, relations)]
    return [
        Check(
            "random_effects", "Random effects", content, verdict, list(map(_row, clear[:8])), figures, concern=concern
        )
    ]


def _row(relation: Association) -> dict[str, str]:
    return {
        "Effect": relation.effect.name,
        "Covariate": relation.other,
        "Rank correlation": f"{relation.r:.2f}",
        "Shrinkage": f"{round(100 * relation.effect.shrinkage)}%",
    }


def _digits(value: float) -> str:
    return str(np.format_float_positional(value, 4, fractional=False, trim="-"))
