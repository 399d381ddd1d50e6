"""What a noncompartmental analysis says of itself: its facts, its methods, its verdicts and its notes."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from bootwise.core.errors import counted, listing
from bootwise.core.notes import Note
from bootwise.pk.nca.groups import Arms
from bootwise.pk.nca.profiles import DoseProfiles
from bootwise.pk.nca.results import Crossover
from bootwise.pk.nca.summaries import Reported, pairs, within_subject_cv
from bootwise.tables.table import Table

_HIGHLY_VARIABLE = 30
_WIDE_DOSES = 2
_MOST_VERDICTS = 12
_FLAGS = {
    "few_samples": Note("nca.few_samples"),
    "no_dose": Note("nca.no_dose"),
    "all_blq": Note("nca.all_blq"),
    "no_slope": Note("nca.no_slope"),
    "poor_fit": Note("nca.poor_fit"),
    "extrapolated": Note("nca.extrapolated"),
    "carry_over": Note("nca.carry_over"),
    "no_predose": Note("nca.no_predose"),
    "not_steady": Note("nca.not_steady"),
    "late_start": Note("nca.late_start"),
    "blq_between": Note("nca.blq_between"),
}
_QUERIES = {
    "before_dose": Note("nca.before_dose"),
    "same_time": Note("nca.same_time"),
    "out_of_order": Note("nca.out_of_order"),
    "negative": Note("nca.negative"),
    "above_limit": Note("nca.above_limit"),
    "no_time": Note("nca.no_time"),
    "doses_together": Note("nca.doses_together"),
    "odd_dose": Note("nca.odd_dose"),
    "no_samples": Note("nca.no_samples"),
    "jump": Note("nca.jump"),
    "copied": Note("nca.copied"),
    "far_exposure": Note("nca.far_exposure"),
}


@dataclass(frozen=True, eq=False)
class StudyWords:
    table: Table
    profiles: DoseProfiles
    listed: pd.DataFrame
    arms: Arms
    ids: np.ndarray
    sparse: bool

    @property
    def _analysed(self) -> pd.DataFrame:
        return self.listed[self.listed.profile >= 0]

    def title(self) -> str:
        what = "Sparse noncompartmental analysis of" if self.sparse else "Noncompartmental analysis of"
        return f"{what if len(self._analysed) else 'A first look at'} {self.table.title}"

    def facts(self, zeros_kept: bool) -> dict[str, str]:
        samples, doses, own = self.profiles.samples, self.profiles.events.doses, self._analysed
        each, amounts = samples.groupby("subject").size(), doses.amount.dropna()
        sizes = listing(f"{size:.6g}" for size in np.unique(amounts))
        facts = {
            "Samples": f"{len(samples):,} from {counted(len(each), 'subject')} ({_range(each)} each), of which "
            f"{(samples.level == 0).sum():,} are 0 or below the limit",
            "Doses": f"{len(doses):,}, of {_range(amounts) if amounts.nunique() > 6 else sizes or 'unknown amount'}",
        }
        if own.empty:
            return facts
        routes = np.where(own.intravenous.eq(True), np.where(own.bolus.eq(True), "bolus", "infusion"), "extravascular")
        kinds = pd.Series(routes + np.where(own.repeated.eq(True), ", after repeated doses", "")).value_counts()
        facts["Profiles"] = "; ".join(f"{count:,} {kind}" for kind, count in kinds.items())
        if not self.sparse:
            used = pd.MultiIndex.from_frame(own[["dose", "channel"]].astype(int))
            inside = [pd.MultiIndex.from_frame(samples[[key, "channel"]]).isin(used) for key in ("dose", "next")]
            if others := int((~(inside[0] | inside[1] & ~samples.duplicated(["next", "channel"], keep="last"))).sum()):
                facts["Profiles"] += f"; {counted(others, 'sample')} in none"
        return facts | {"Below the limit": self._rule(zeros_kept)}

    def _rule(self, zeros_kept: bool) -> str:
        if self.sparse:
            return "0 in every mean"
        between = "0" if zeros_kept else "left out"
        return f"0 before the first measurable level, {between} between two, and not used after the last"

    def procedure(self, compared: Sequence[Reported], zeros_kept: bool) -> str:
        if self._analysed.empty:
            return "The data were plotted and checked. They were too sparse for noncompartmental analysis."
        text = (
            "Each profile was analysed noncompartmentally, with areas that are linear up and logarithmic down, and the "
            "terminal slope with the best adjusted R². Parameters are summarised by geometric means, and tmax by its "
            "median."
        )
        if self.sparse:
            text = "Areas are linear trapezoids under the mean concentrations (Bailer 1988)."
        text += f" A level below the limit of quantification was {self._rule(zeros_kept)}."
        if compared and not self.sparse:
            crossover = any(isinstance(each.exposure, Crossover) for each in compared)
            effects = "subject, period and treatment" if crossover else "treatment"
            text += f" Ratios are from least squares on the logarithms, with fixed effects of {effects}."
        return text

    def notes(self, queries: pd.Series, reference: str | None) -> list[Note]:
        events, own = self.profiles.events, self._analysed
        notes = list(events.notes)
        if events.endpoint in self.arms.columns:
            notes.append(Note("nca.endpoints", column=events.endpoint))
        if not events.rows.dosed.any():
            notes.append(Note("nca.no_doses", amounts=events.doses.amount.notna().any() or self.sparse))
        if own.empty:
            notes.insert(0, Note("nca.no_nca"))
        else:
            notes += [*self.profiles.notes, *self._on_groups(reference), *self._flags()]
        for kind, found in queries.groupby(queries, sort=False):
            rows = events.rows.loc[found.index]
            ids, word, line = self.ids[rows.subject.unique()], self.table.row_word, rows.line.iloc[0]
            notes.append(Note("nca.query", rows=len(rows), ids=ids, word=word, line=line, what=_QUERIES[kind]))
        return notes

    def _flags(self) -> Iterator[Note]:
        flags = pd.Series(dtype=object) if self.sparse else self.listed["flags"].str.split().explode().dropna()
        for flag, own in flags.groupby(flags, sort=False):
            ids = self.ids[self.listed.subject[own.index].unique()]
            yield Note("nca.flag", profiles=len(own), ids=ids, what=_FLAGS[flag])

    def _on_groups(self, reference: str | None) -> Iterator[Note]:
        arms = self.arms
        doses = arms.profiles.amount.where(arms.profiles.amount > 0).groupby(arms.names).agg(["min", "max"])
        if len(wide := doses[doses["max"] >= _WIDE_DOSES * doses["min"]]):
            yield Note("nca.mixed_doses", least=wide["min"].iloc[0], most=wide["max"].iloc[0])
        if reference is None:
            return
        compared = list(pairs(arms, reference))
        usual = [(a.amount.fillna(0).median(), b.amount.fillna(0).median()) for *_, a, b in compared]
        if unequal := [f"{a:g} against {b:g}" for a, b in usual if abs(a - b) > 0.1 * b]:
            yield Note("nca.unequal_doses", doses=dict.fromkeys(unequal))
        if self.sparse:
            return
        if not self.profiles.events.occasion and arms.profiles.subject.duplicated().any():
            yield Note("nca.periods_in_order")
        for *_, control in compared[:1]:
            for parameter in ("cmax", "auc_last"):
                if (cv := within_subject_cv(control, parameter)) > _HIGHLY_VARIABLE:
                    yield Note("nca.highly_variable", cv=cv, parameter=parameter)


def verdicts(compared: Sequence[Reported], sparse: bool) -> dict[str, str]:
    """The peak and the area decide, as in ICH M13A."""
    by_pair: dict[str, dict[str, Reported]] = {}
    for each in compared:
        by_pair.setdefault(each.comparison, {})[each.parameter] = each
    facts = {}
    for number, (pair, own) in enumerate(list(by_pair.items())[:_MOST_VERDICTS], 1):
        deciding = [own[name] for name in ("cmax", "auc_tau" if "ctrough" in own else "auc_last") if name in own]
        limits = ", ".join(
            "{} {:.2f} to {:.2f}%".format(each.parameter, *100 * each.regulators_limits) for each in deciding
        )
        if len(deciding) < 2 or any(each.textbook is None for each in deciding):
            text = "no verdict, since too few subjects give both the peak and the area an interval."
        else:
            shown = "within" if all(each.is_within_limits for each in deciding) else "NOT shown to be within"
            design = "crossover" if isinstance(deciding[0].exposure, Crossover) else "parallel arms"
            method = "Student's 90% interval" if sparse else f"the regulators' 90% ANOVA interval ({design})"
            text = f"{shown} 80 to 125%, by {method} and not the bootstrap's: {limits}."
        facts["Verdict" + (f" {number}" if len(by_pair) > 1 else "")] = f"{pair}: {text}"
    return facts


def _range(values: pd.Series) -> str:
    return " to ".join(dict.fromkeys(f"{end:.6g}" for end in (values.min(), values.max())))
