"""The subjects' random effects: their distributions, and their relations to covariates and to each other."""

from dataclasses import dataclass
from itertools import combinations

import numpy as np
import pandas as pd
from scipy.special import chdtrc, stdtr

from bootwise.nlme.data.missing import missing_values
from bootwise.nlme.estimation.diagnostics import Diagnostics
from bootwise.nlme.simulation.covariates import StudyCovariates
from bootwise.pk.columns import baseline, covariate_columns
from bootwise.pk.plots.panels import ZERO_LINE, Variable, quantile_panel, scatter
from bootwise.pk.plots.sheet import Sheet
from bootwise.resampling.figures import Figure, Layer, Panel

_MOST_EFFECTS, _MOST_PAIRS, _MOST_PANELS = 18, 15, 48
_FEWEST = 4


@dataclass(frozen=True, eq=False)
class Effect:
    name: str
    values: pd.Series
    """By subject, once for each occasion. An effect that is exactly zero had no data, and is left out."""
    sd: float
    shrinkage: float

    @property
    def title(self) -> str:
        return f"{self.name} (shrinkage {round(100 * self.shrinkage)}%)"


@dataclass(frozen=True, eq=False)
class Association:
    """An effect beside a covariate, or beside another effect."""

    effect: Effect
    other: str
    x: pd.Series
    y: pd.Series
    r: float
    """Spearman's correlation or, for categories, the correlation ratio of the ranks."""
    p: float

    @classmethod
    def of(cls, effect: Effect, other: str, values: pd.Series) -> "Association | None":
        both = pd.concat({"x": values, "y": effect.values}, axis=1).dropna()
        count, ranks = len(both), both.y.rank()
        if count < _FEWEST or both.nunique().min() < 2:
            return None
        if both.x.dtype == "category":
            share = ranks.groupby(both.x, observed=True).transform("mean").var() / ranks.var()
            return cls(effect, other, both.x, both.y, share**0.5, chdtrc(both.x.nunique() - 1, (count - 1) * share))
        r = ranks.corr(both.x.rank())
        p = 2 * stdtr(count - 2, -abs(r) * np.sqrt((count - 2) / max(1 - r * r, 1e-12)))
        return cls(effect, other, both.x, both.y, r, p)


def effects_of(diagnostics: Diagnostics) -> list[Effect]:
    """The effects that vary, with the occasions of each one pooled."""
    shrinkage, parts = diagnostics.shrinkage(), dict[str, list[int]]()
    for a, name in enumerate(diagnostics.problem.model.effect_names):
        parts.setdefault(name.partition("[")[0], []).append(a)
    found = []
    for name, columns in parts.items():
        values = pd.concat([pd.Series(diagnostics.effects[:, a]) for a in columns])
        sd = float(np.linalg.norm(diagnostics.factor[columns[0]]))
        if np.isfinite(shrinkage.get(name, np.nan)):
            found.append(Effect(name, values[values != 0], sd, shrinkage[name]))
    return found


def relations_of(effects: list[Effect], covariates: dict[str, pd.Series]) -> list[Association]:
    """Each effect with each covariate. Effects by occasion have no one value for a subject, and are passed over."""
    found = (Association.of(effect, *each) for effect in _by_subject(effects) for each in covariates.items())
    return [relation for relation in found if relation]


def distribution_figure(effects: list[Effect]) -> Figure:
    panels = [quantile_panel(each.name, each.values.to_numpy(), each.title, each.sd) for each in effects]
    caption = (
        "Quantiles of the subjects' estimated effects against the normal distribution that the model gives them, with "
        "a pointwise 95% band. Shrinkage flattens the points' slope even under a good model."
    )
    if len(effects) > _MOST_EFFECTS:
        caption += f" These are the first {_MOST_EFFECTS} of {len(effects)}."
    return Figure("random-effects", "Distribution of the random effects", caption, panels[:_MOST_EFFECTS], square=True)


def pair_figures(effects: list[Effect]) -> list[Figure]:
    found = (Association.of(b, a.title, a.values) for a, b in combinations(_by_subject(effects), 2))
    pairs = [pair for pair in found if pair]
    caption = (
        "Each random effect against each other, with a loess smoother and Spearman's correlation. A clear trend "
        "suggests a covariance, if the model lacks one. Shrinkage can make a trend or hide one."
    )
    if len(pairs) > _MOST_PAIRS:
        caption += f" These are the {_MOST_PAIRS} strongest of {len(pairs)} pairs."
    panels = [_panel(pair, pair.other) for pair in _strongest(pairs, _MOST_PAIRS)]
    return [Figure("effect-pairs", "Random effects against each other", caption, panels, square=True)] if pairs else []


def covariate_figures(sheet: Sheet, relations: list[Association]) -> list[Figure]:
    """A figure for each effect."""
    shown, figures = _strongest(relations, _MOST_PANELS), list[Figure]()
    for effect in dict.fromkeys(relation.effect for relation in shown):
        own, count = [each for each in shown if each.effect is effect], sum(each.effect is effect for each in relations)
        caption = (
            "Each subject's effect against its first value of each covariate. Numbers have a loess smoother and "
            "Spearman's correlation, and categories have their medians and quartiles."
        )
        if len(own) < count:
            caption += f" These are the {len(own)} most related of {count} covariates."
        panels = [_panel(each, sheet.titled(each.other, each.other)) for each in own]
        name = f"covariates-{len(figures) + 1}"
        figures.append(Figure(name, f"{effect.name} against the covariates", caption, panels, square=True))
    return figures


def _by_subject(effects: list[Effect]) -> list[Effect]:
    return [effect for effect in effects if effect.values.index.is_unique]


def _strongest(relations: list[Association], most: int) -> list[Association]:
    kept = set(sorted(relations, key=lambda relation: relation.p)[:most])
    return [relation for relation in relations if relation in kept]


def _panel(relation: Association, x_label: str) -> Panel:
    y = Variable(relation.effect.title, relation.y.to_numpy())
    if relation.x.dtype != "category":
        return scatter(Variable(x_label, relation.x.to_numpy()), y, [ZERO_LINE], f"r = {round(relation.r, 2) + 0:.2f}")
    levels = relation.x.cat.remove_unused_categories().cat
    quartiles = relation.y.groupby(levels.codes).quantile([0.25, 0.5, 0.75]).unstack().to_numpy().T
    # Steps of the golden ratio spread the points evenly across a box, with no random numbers.
    across = 0.4 * (np.arange(len(y.values)) * 0.618034 % 1 - 0.5)
    layers = [
        ZERO_LINE,
        Layer("points", levels.codes.to_numpy() + across, y.values),
        Layer("boxes", np.arange(len(levels.categories)), quartiles, "trend"),
    ]
    # The title is the column's name alone, by which a page knows labels that it must number.
    return Panel(relation.other, y.title, layers, column_labels=list(levels.categories))


def baseline_covariates(sheet: Sheet) -> dict[str, pd.Series]:
    """Each covariate's first value, by subject. Categories are categorical, and the rest are numbers."""
    problem, records, found = sheet.problem, sheet.problem.records, {}
    read = StudyCovariates(problem.model, records).read_by(problem.model.roots())
    grouping = sheet.design.grouping
    unit, cluster = (column and records.table.find(column) for column in (grouping.unit, grouping.cluster))
    for name, cells in covariate_columns(records.table):
        if name == unit:
            continue
        if cells.dtype.kind != "O" and (absent := missing_values(problem.model, records, name)).any():
            cells = cells.mask(absent)
        if (first := baseline(cells, records.subject, records.observed, name in read, name == cluster)) is not None:
            found[name] = first
    return found
