"""A study's noncompartmental analysis, as the bootstrap sees it."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from bootwise.core.notes import Note
from bootwise.core.reasons import Reason
from bootwise.pk.columns import baseline, covariate_columns
from bootwise.pk.nca import words
from bootwise.pk.nca.figures import FirstLook, ratio_figure
from bootwise.pk.nca.groups import Arms
from bootwise.pk.nca.profiles import FURTHER, MAIN, DoseProfiles
from bootwise.pk.nca.queries import queries
from bootwise.pk.nca.results import Crossover, LogStudent, Median
from bootwise.pk.nca.summaries import Reported, mean_curve, means, of_mean_curve, ratios, sparse_results
from bootwise.resampling.estimator import Fitted, Study
from bootwise.resampling.figures import Figure
from bootwise.resampling.intervals.distribution import Distribution, Findings
from bootwise.resampling.intervals.estimate import Asymptotic, Estimate
from bootwise.resampling.intervals.influence import by_jackknife
from bootwise.resampling.intervals.order import order_statistics
from bootwise.resampling.intervals.reference import ONE_UNIT, Reference
from bootwise.resampling.ledger import Ledger
from bootwise.resampling.sampling.draws import Draws
from bootwise.resampling.sampling.jackknife import Jackknife, jackknife_of
from bootwise.tables.table import Table, natural

_POSITIVE = (0.0, math.inf)


@dataclass(frozen=True)
class NCAStudy(Study):
    whole: Table
    """The rows that `profiles` counts, before any were left out."""
    profiles: DoseProfiles
    listed: pd.DataFrame
    """The profiles, and the occasions that have none."""
    arms: Arms
    by: str | None
    reference: str | None
    sparse: bool

    @property
    def has_profiles(self) -> bool:
        return bool((self.listed.profile >= 0).any())

    @property
    def ids(self) -> np.ndarray:
        """Each subject's label."""
        return np.asarray(pd.unique(self.whole.labels("ID")))


class NCAFit(Fitted):
    """Each profile's parameters are computed once. A replicate only weighs the subjects again."""

    has_figures = views_follow_rule = True
    least_batch = 200

    def __init__(self, study: NCAStudy, zeros_kept: bool) -> None:
        self.study, self.reported = study, list(_reported(study))
        self.batch_cells = max(self.batch_cells * len(study.table) // study.design.units, 1)
        self.measured_names = ["TIME", "DV", "AMT", *filter(None, study.whole.names)]
        values = self._values(Draws.original(study.design))[0]
        textbooks = self._from_jackknife(values) if study.sparse else [None] * len(values)
        self.estimates = []
        for each, value, own in zip(self.reported, values.tolist(), textbooks):
            reason = Reason.empty_group if math.isnan(value) else Reason.ok
            asymptotic = own or (each.textbook.asymptotic if each.textbook else None)
            estimate = Estimate(each.name, value, reason, None, each.label, asymptotic, notes=each.notes)
            self.estimates.append(replace(estimate, bounds=(0, None)))
        self.compared = [each for each in self.reported if each.comparison]
        self.queries = queries(study.profiles, study.arms)
        account = words.StudyWords(study.whole, study.profiles, study.listed, study.arms, study.ids, study.sparse)
        self.title, self.procedure = account.title(), account.procedure(self.compared, zeros_kept)
        self.facts = account.facts(zeros_kept) | words.verdicts(self.compared, study.sparse)
        self.notes = account.notes(self.queries, study.reference)
        if study.reference is not None and not self.compared:
            self.notes = [Note("nca.no_ratio"), *self.notes]

    @np.errstate(all="ignore")
    def _values(self, draws: Draws) -> np.ndarray:
        weights, values = np.array(draws.weights.T, float, order="C"), np.empty((len(draws), len(self.reported)))
        for k, each in enumerate(self.reported):
            values[:, k] = each.exposure.values(weights)
        return values

    def refit(self, draws: Draws) -> Ledger:
        values = self._values(draws)
        return Ledger.of(values, np.where(np.isnan(values), Reason.empty_group, Reason.ok))

    def references(self, run: Distribution) -> list[Reference | None]:
        return [self._reference(run, k) for k in range(len(self.reported))]

    def _reference(self, run: Distribution, k: int) -> Reference | None:
        exposure, value, design = self.reported[k].exposure, self.estimates[k].value, self.study.design
        if not self._varies(k):
            return ONE_UNIT
        blocks = design.unit_block[np.concatenate(exposure.parts())]
        if isinstance(exposure, Median):
            # A subject's profiles are taken to be alike, which can only widen the limits.
            sizes = np.bincount(blocks)
            effect = float(sizes @ sizes) / len(blocks)
            return replace(order_statistics(value, exposure.ordered, 0.5, effect), bounds=_POSITIVE)
        sizes = np.bincount(design.block_stratum[np.unique(blocks)], minlength=len(design.stratum_labels))
        found = by_jackknife(value, run.jackknife.of(k), sizes.tolist(), "log", _POSITIVE)
        if found is None:
            return None
        if self.study.sparse:
            # With two or three animals to a time, Welch's later rule would give too many degrees of freedom.
            return replace(found, freedom=_satterthwaite(run.jackknife.of(k), sizes), positive=True)
        # Logarithms have taken out most of the skew, and what is left is often chance.
        return replace(found, skew=0, acceleration=found.skew, positive=True)

    def _varies(self, k: int) -> bool:
        """Whether each mean in a result has two units or clusters behind it."""
        blocks = self.study.design.unit_block
        return all(len(np.unique(blocks[units])) > 1 for units in self.reported[k].exposure.parts())

    @np.errstate(all="ignore")
    def _from_jackknife(self, values: np.ndarray) -> list[Asymptotic | None]:
        """Bailer's variance with Satterthwaite's degrees of freedom (Nedelman et al. 1995), or Holder's for batches.

        For a sum of means, the jackknife within schedules is just that. A ratio has it on the scale of logarithms.
        """
        design, found = self.study.design, list[Asymptotic | None]([None] * len(values))
        if design.strata.sizes.max() < 2 or not len(values):
            return found
        left_out = jackknife_of(design, self._values)
        for k, se in enumerate(left_out.standard_errors()):
            if se > 0 and self._varies(k):
                freedom = _satterthwaite(left_out.of(k), design.strata.sizes)
                if self.reported[k].comparison:
                    textbook = LogStudent(math.log(values[k]), se / values[k], freedom)
                    self.reported[k] = replace(self.reported[k], textbook=textbook)
                else:
                    found[k] = Asymptotic.wald(values[k], se, (freedom,))
        return found

    def summary_entries(self, ledger: Ledger) -> dict[str, dict[str, Any]]:
        study, entries = self.study, dict[str, dict[str, Any]]()
        if study.by:
            levels = sorted(study.arms.labels[study.by].unique(), key=natural)
            entries["groups"] = {"column": study.by, "levels": levels, "notes": {}}
        flags = study.listed.get("flags", pd.Series(dtype=object)).str.split().explode().value_counts()
        entries["nca"] = {
            "profiles": int((study.listed.profile >= 0).sum()),
            "flags": flags.to_dict() if study.has_profiles else {},
            "queries": self.queries.value_counts().to_dict(),
            "ratios": {each.name: _anova(each) for each in self.compared},
        }
        return entries

    def figures(self, findings: Findings) -> list[Figure]:
        study = self.study
        look = FirstLook(study.profiles, study.arms, study.ids, self.given_units)
        figures = [ratio_figure(self.compared, findings)] if self.compared else []
        figures += [*look.concentrations(study.sparse, study.has_profiles), *look.whole_study()]
        if study.has_profiles and not study.sparse:
            figures += look.terminal_fits()
        figures += [look.design(), *look.covariates(dict(self._covariates()))]
        return [replace(figure, leading=True, of_data=True) for figure in figures]

    def _covariates(self) -> Iterator[tuple[str, pd.Series]]:
        table, events = self.study.whole, self.study.profiles.events
        rows = events.rows.sort_values("subject", kind="stable")
        rows = rows[rows.subject.isin(events.samples.subject)]
        items = [table.cells(item) for item in ("ID", "TIME", "DV", "AMT", "CENS") if table.find(item)]
        for name, cells in covariate_columns(table.take(rows.index.to_numpy())):
            if name != events.occasion and not any(np.array_equal(table.cells(name), item) for item in items):
                first = baseline(cells, rows.subject.to_numpy(), np.flatnonzero(rows.sampled))
                yield from [] if first is None else [(name, first)]

    def tables(self, findings: Findings) -> dict[str, pd.DataFrame]:
        study, rows = self.study, self.study.profiles.events.rows.loc[self.queries.index]
        about = {"line": rows.line, "ID": study.ids[rows.subject], "TIME": rows.time, "query": self.queries}
        tables = {"queries": pd.DataFrame({name: np.asarray(column) for name, column in about.items()})}
        if self.compared:
            found = [{"result": each.name, **_anova(each)} for each in self.compared]
            ours = [
                {key: findings.rows[each.name][key] for key in ("level", "lower", "upper")} for each in self.compared
            ]
            tables["ratios"] = pd.DataFrame(found).join(pd.DataFrame(ours))
        if study.sparse and study.has_profiles:
            return tables | _mean_curves(study)
        return tables | {"profiles": _profile_table(study)}


def _satterthwaite(left_out: Jackknife, sizes: np.ndarray) -> float:
    """The degrees of freedom of one result's jackknife variance. `sizes` count its units by stratum."""
    parts = left_out.stratum_variances[:, 0]
    shares = parts / parts.sum() if parts.any() else np.ones(1)
    return float(1 / np.sum(shares**2 / np.maximum(sizes[: len(shares)] - 1, 1)))


def _reported(study: NCAStudy) -> Iterator[Reported]:
    if not study.has_profiles:
        return
    if study.sparse:
        yield from sparse_results(study.arms, study.profiles.courses, study.reference)
        return
    if study.reference is not None:
        yield from ratios(study.arms, study.reference)
    yield from means(study.arms)


def _anova(ratio: Reported) -> dict[str, Any]:
    """What the verdict rests on. In a crossover, the CV is that within subjects."""
    fit, (lower, upper) = ratio.textbook or LogStudent(*[math.nan] * 3), ratio.regulators_limits
    return {
        "design": "crossover" if isinstance(ratio.exposure, Crossover) else "parallel",
        "ratio": math.exp(fit.centre),
        "lower_90": lower,
        "upper_90": upper,
        "df": fit.freedom,
        "cv_percent": 100 * math.sqrt(math.expm1(fit.variance)),
        "within_limits": ratio.is_within_limits,
    }


def _profile_table(study: NCAStudy) -> pd.DataFrame:
    """Columns that no profile has are left out, but for the main ones."""
    listed, events = study.listed.reset_index(drop=True), study.profiles.events
    analysed, labels = listed.profile >= 0, events.labels.loc[listed.row].reset_index(drop=True)
    routes = np.where(listed.intravenous.eq(True), np.where(listed.bolus.eq(True), "bolus", "infusion"), "oral")
    own = {
        "occasion": listed.period if not events.occasion and listed.period.max() > 1 else np.nan,
        "dose_time": listed.time,
        "dose": listed.amount,
        "route": pd.Series(routes).where(analysed),
        "dosing": listed.repeated.map({True: "repeated", False: "first"}),
        "samples": listed["count"].astype("Int64"),
    }
    further = listed.reindex(columns=list(FURTHER)).astype({"lambda_points": "Int64"})
    further["profile"] = analysed.cumsum().where(analysed).astype("Int64")
    before, after = (part.dropna(axis=1, how="all") for part in (pd.DataFrame(own), further))
    parts = [pd.DataFrame({"ID": study.ids[listed.subject]}), labels, before, listed.reindex(columns=MAIN), after]
    table = pd.concat([*parts, listed.reindex(columns=["flags"])], axis=1)
    return table.loc[:, ~table.columns.duplicated()]


def _mean_curves(study: NCAStudy) -> dict[str, pd.DataFrame]:
    """A sparse design's one profile for each group, and the means that make it."""
    arms, whole, profiles, points = study.arms, np.ones((study.design.units, 1)), [], []
    for _, own in arms.split(arms.every_column):
        curve, labels = mean_curve(own, study.profiles.courses), arms.labels.loc[own.index[0], arms.every_column]
        at_times = pd.Series(curve.levels).groupby(curve.times).agg(["size", "mean", "std"])
        found = {name: exposure.values(whole)[0] for name, exposure in of_mean_curve(curve, True).items()}
        profiles.append({**labels, "subjects": own.unit.nunique(), "tmax": at_times["mean"].idxmax(), **found})
        points += [
            {**labels, "time": time, "n": int(n), "mean": mean, "sd": sd} for time, n, mean, sd in at_times.itertuples()
        ]
    return {"profiles": pd.DataFrame(profiles), "means": pd.DataFrame(points)}
