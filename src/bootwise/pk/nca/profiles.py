"""A study's profiles: the samples that follow each dose, by which route, and whether earlier doses remain."""

import math
import re
from dataclasses import dataclass

import numpy as np
import pandas as pd

from bootwise.core.errors import InputError
from bootwise.core.notes import Note
from bootwise.pk.nca.events import LEAST_SAMPLES, Events
from bootwise.pk.nca.parameters import GivenDose, SampledCourse, parameters
from bootwise.tables.table import Table

_INTRAVENOUS = re.compile(r"(?i)i\.?v\b.*|iv[_a-z]*|intraven.*|.*(bolus|infusion).*")
_WASHOUT = 5
"""Half-lives, after which an earlier dose is gone."""
_JUST_BEFORE = 0.1
"""A sample within this share of the interval before a dose is its predose sample."""
_RICH = 5
"""Where most subjects are sampled sparsely, a profile needs this many samples."""
MAIN = ["cmax", "tmax", "auc_last", "auc_inf", "lambda_z", "half_life", "cl"]
FURTHER = [
    "vz",
    "vss",
    "mrt",
    "tau",
    "auc_tau",
    "ctrough",
    "cmin",
    "cavg",
    "fluctuation",
    "c0",
    "tlast",
    "clast",
    "extrapolated",
    "lambda_points",
    "lambda_from",
    "adjusted_r2",
    "span",
]


@dataclass(frozen=True, eq=False)
class DoseProfiles:
    """Each dose and channel that has a sample after it or just before it."""

    events: Events
    samples: pd.DataFrame
    """With the `dose` that each follows, the `next` one, and the time `since` the first of those."""
    about: pd.DataFrame
    """For each profile, its dose's columns, a `row` that has its labels, and whether the dose is `repeated`."""
    courses: list[SampledCourse]
    notes: list[Note]
    """What was assumed of the route."""

    def table(self) -> pd.DataFrame:
        """The parameters of each profile that has enough samples, and a flagged row for each occasion that has none."""
        about, rows = self.about, self.events.rows
        enough = about["count"] >= LEAST_SAMPLES
        if about.subject[enough].nunique() < about.subject.nunique() / 2:
            enough = about["count"] >= _RICH
        doses = about.loc[enough, list(GivenDose._fields)].itertuples(index=False)
        found = [parameters(self.courses[k], GivenDose(*dose)) for k, dose in zip(about.index[enough], doses)]
        values = pd.DataFrame([own for own, _ in found], about.index[enough], [*MAIN, *FURTHER], float)
        rich = about[enough].drop(columns="tau").join(values).assign(flags=[" ".join(own) for _, own in found])
        wanted = rows[rows.sampled | rows.unsampled & rows.dosed].drop_duplicates(["occasion", "channel"])
        keys = pd.MultiIndex.from_frame(wanted[["occasion", "channel"]])
        lacking = wanted[~keys.isin(pd.MultiIndex.from_frame(rich[["occasion", "channel"]]))]
        flags = np.where(lacking.clock.isin(self.events.doses.clock), "few_samples", "no_dose")
        poor = lacking[["subject", "occasion", "channel", "line"]].assign(row=lacking.index, flags=flags, profile=-1)
        whole = pd.concat([part for part in (rich.assign(profile=rich.index), poor) if len(part)], ignore_index=True)
        whole = whole.reindex(columns=[*rich.columns, "profile"])
        return whole.sort_values(["subject", "occasion", "time", "channel"], ignore_index=True)


def find_profiles(table: Table, events: Events, route: str | None, keep_zeros: bool) -> DoseProfiles:
    doses, samples = events.doses.copy(), _between_doses(events)
    doses["intravenous"], notes = _routes(table, doses, samples, route)
    doses["bolus"] = doses.intravenous & doses.sudden
    by_clock = doses.time.groupby(doses.clock)
    doses["gap"], doses["next_gap"] = by_clock.diff(), -by_clock.diff(-1)
    steady = doses.steady.groupby(doses.clock).cummax()
    doses["since_first"] = (doses.time - by_clock.transform("first")).mask(steady, math.inf)
    samples = _with_first_levels(samples, doses)
    samples["since"] = (samples.time - samples.dose.map(doses.time)).round(9)
    # Where time runs on, the next occasion's predose sample is no part of this profile.
    after = samples[samples.dose >= 0]
    after = after[after.occasion == after.groupby(["dose", "channel"]).occasion.transform("first")]
    points = after.groupby(["dose", "channel", "since"]).agg(level=("level", "mean"), row=("row", "first"))
    ahead = samples.next.map(doses.time) - samples.time
    before = samples[(samples.next >= 0) & ~(ahead > _JUST_BEFORE * samples.next.map(doses.gap))]
    before = before[before.time == before.groupby(["next", "channel"]).time.transform("max")]
    predose = before.groupby(["next", "channel"]).agg(predose=("level", "mean"), row=("row", "first"))
    counts = points.groupby(["dose", "channel"]).agg(count=("row", "size"), row=("row", "first"))
    about = counts.combine_first(predose.rename_axis(counts.index.names)).sort_index().reset_index()
    if about.empty:
        raise InputError(f"No subject of {table.source} has both a dose and a sample. Check ID, AMT and EVID.")
    about = about.fillna({"count": 0}).astype({"count": int, "row": int}).join(doses.drop(columns="row"), on="dose")
    about = about.join(events.rows[["subject", "occasion", "line"]], on="row")
    cuts = about["count"].cumsum().to_numpy()[:-1]
    parts = zip(np.split(points.index.get_level_values(2).to_numpy(), cuts), np.split(points.level.to_numpy(), cuts))
    courses = [
        SampledCourse(times, levels, predose, bolus, duration, keep_zeros)
        for (times, levels), predose, bolus, duration in zip(
            parts, about.predose, about.bolus, about.duration.fillna(0)
        )
    ]
    return DoseProfiles(events, samples, _with_intervals(about, courses), courses, notes)


def _between_doses(events: Events) -> pd.DataFrame:
    """The samples in order, each with the last dose before its time and the first at or after it, or -1."""
    samples = events.samples[["subject", "occasion", "clock", "channel", "time", "level", "line"]]
    samples = samples.assign(row=samples.index, time=samples.time.round(9)).sort_values("time")
    doses = events.doses[["clock", "time"]].assign(dose=events.doses.index).sort_values("time")
    samples = pd.merge_asof(samples, doses, on="time", by="clock", allow_exact_matches=False)
    samples = pd.merge_asof(samples, doses.rename(columns={"dose": "next"}), on="time", by="clock", direction="forward")
    samples = samples.fillna({"dose": -1, "next": -1}).astype({"dose": int, "next": int})
    return samples.sort_values(["clock", "channel", "time", "level"], ignore_index=True)


def _routes(
    table: Table, doses: pd.DataFrame, samples: pd.DataFrame, route: str | None
) -> tuple[np.ndarray, list[Note]]:
    """Whether each dose is intravenous: by --route, by a column ROUTE of words, or else by how the levels begin."""
    if route is not None:
        return np.full(len(doses), route == "iv"), []
    if table.find("ROUTE") and not table.holds_numbers("ROUTE"):
        words = pd.Series(table.labels("ROUTE")[doses.row])
        meant = {word: bool(_INTRAVENOUS.fullmatch(word)) for word in words.unique()}
        readings = [f"'{word}' as {'intravenous' if iv else 'extravascular'}" for word, iv in meant.items()]
        return words.map(meant).to_numpy(), [Note("nca.route_column", readings=readings)]
    if (doses.duration > 0).all():
        return np.ones(len(doses), bool), []
    column = next(filter(table.find, ("ROUTE", "ADM", "CMT")), None)
    kinds = pd.Series(table.cells(column)[doses.row] if column else "", doses.index)
    after = samples[(samples.dose >= 0) & (samples.channel == samples.channel.iloc[0])]
    intravenous = (doses.duration > 0).to_numpy(copy=True)
    for kind, own in after.groupby(after.dose.map(kinds)):
        by_dose = own.level.groupby(own.dose)
        falls = (by_dose.first() == by_dose.max())[(by_dose.size() >= LEAST_SAMPLES) & (by_dose.max() > 0)]
        means = own.level.groupby(own.time - own.dose.map(doses.time)).mean()
        intravenous |= (kinds == kind).to_numpy() & (falls.mean() >= 0.8 if len(falls) else means.argmax() == 0)
    guesses = np.where(intravenous, np.where(doses.sudden, "an intravenous bolus", "an infusion"), "oral")
    return intravenous, [Note("nca.route_guessed", routes=np.unique(guesses))]


def _with_first_levels(samples: pd.DataFrame, doses: pd.DataFrame) -> pd.DataFrame:
    """A sample at the very time of a bolus came after it if the levels peak there. Any other came before its dose."""
    levels = samples.level.groupby([samples.clock, samples.channel])
    at_bolus = samples.time == samples.next.map(doses.time[doses.bolus])
    after = at_bolus & (samples.level > levels.shift(fill_value=0)) & (samples.level >= levels.shift(-1, fill_value=0))
    return samples.assign(dose=samples.dose.mask(after, samples.next), next=samples.next.mask(after, -1))


def _with_intervals(about: pd.DataFrame, courses: list[SampledCourse]) -> pd.DataFrame:
    """A dose is repeated unless the last was washed out, by the study's usual half-life and its usual sampling."""
    rates = pd.Series([course.terminal.rate for course in courses]).groupby(about.channel).transform("median")
    reach = pd.Series([course.times[-1] if len(course.times) >= LEAST_SAMPLES else np.nan for course in courses])
    to_the_end = (reach / about.gap).dropna().median() >= 1 - _JUST_BEFORE if about.gap.notna().any() else False

    def close(gap: pd.Series) -> pd.Series:
        return gap.where(about.tau.notna() | to_the_end | ~(gap * rates > _WASHOUT * math.log(2)))

    before, after = close(about.gap), close(about.next_gap)
    return about.assign(repeated=about.steady | before.notna(), tau=about.tau.fillna(np.fmin(before, after)))
