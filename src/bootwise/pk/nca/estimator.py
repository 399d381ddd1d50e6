"""`NCA`: noncompartmental analysis of a raw study, with its options."""

import math
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from bootwise.core.errors import InputError, listing, suggestion
from bootwise.core.keywords import named
from bootwise.core.notes import Note
from bootwise.nlme.data.records import ITEMS, Records, require, without_ignored
from bootwise.pk.nca.columns import USUAL_NAMES, with_usual_names
from bootwise.pk.nca.events import Events, read_events
from bootwise.pk.nca.fitted import NCAFit, NCAStudy
from bootwise.pk.nca.groups import Arms, stratified
from bootwise.pk.nca.profiles import DoseProfiles, find_profiles
from bootwise.pk.nca.summaries import curve_points
from bootwise.resampling.estimator import Estimator, Request, Study
from bootwise.resampling.sampling.design import Design, form_design
from bootwise.tables.frames import label
from bootwise.tables.selection import Selection, names_in
from bootwise.tables.table import fold

_CHOICES = {"route": ("oral", "iv"), "blq": ("omit", "zero")}


@dataclass(frozen=True)
class NCA(Estimator):
    """Noncompartmental analysis, with a first look at the data on its page.

    Args:
        route: oral, for any extravascular dose, or iv. By default a ROUTE column or the levels' course decides.
        occasion: The column that tells a subject's profiles apart, such as the period.
        compare: The column of treatments, whose ratios are wanted.
        reference: The treatment that the others are compared with, as "COLUMN=LEVEL" or a mapping.
        sparse: Take the area under the mean curve, for a few samples from each animal.
        dose: The amount of every dose, where the data do not give it.
        duration: The duration of every infusion, where the data do not give it.
        tau: The dosing interval at steady state, where the data do not list the earlier doses.
        blq: omit or zero, for a level below the limit between two measurable ones.

    Example:
        print(bw.bootstrap("examples/theophylline.csv", bw.NCA(route="oral"), seed=1)["auc_inf"].estimate)
    """

    route: str | None = None
    occasion: str | None = None
    compare: str | None = None
    reference: dict[str, str] | str | None = None
    sparse: bool = False
    dose: float | None = None
    duration: float | None = None
    tau: float | None = None
    blq: str = "omit"

    kind = "nca"
    block_refusal = "--block is for a series, and a study's subjects are drawn whole. Leave it out."
    permute_refusal = "--permute is not for nca. To test a ratio, give --null 1."
    reads_every_column = True

    def __post_init__(self) -> None:
        for option, choices in _CHOICES.items():
            if (given := getattr(self, option)) is not None and given not in choices:
                raise InputError(f"--{option} cannot be '{given}'. Give {' or '.join(choices)}.")
        for option in ("dose", "duration", "tau"):
            if (given := getattr(self, option)) is not None and not (np.isreal(given) and 0 < given < math.inf):
                raise InputError(f"--{option} cannot be {given!r}. Give a positive number.")
        if self.reference is not None:
            bare = isinstance(self.reference, str) and "=" not in self.reference
            levels = {str(self.compare): self.reference} if bare else named("--reference", self.reference)
            if self.compare is None or list(map(fold, levels)) != [fold(self.compare)]:
                raise InputError("--reference names a level of --compare. Write --compare FORM --reference FORM=R.")
            object.__setattr__(self, "reference", {name: label(level) for name, level in levels.items()})

    @property
    def default_replicates(self) -> int:
        return 1999

    @property
    def default_level(self) -> float:
        return 0.9 if self.compare else 0.95

    @property
    def joins_groups(self) -> bool:
        return True

    def study(self, request: Request) -> Study:
        selection = self._rows(request)
        table = selection.table
        occasion, by, compare = (
            name and table.column(name) for name in (self.occasion, request.grouping.by, self.compare)
        )
        if by and by == compare:
            raise InputError(f"--compare gives the results of each {by} already. Leave out --by.")
        events = read_events(table, request.where, occasion, list(filter(None, [by, compare])), bool(compare))
        profiles = find_profiles(table, self._with_given_doses(events), self.route, self.blq == "zero")
        listed = _in_periods(_sampled_doses(profiles) if self.sparse else profiles.table(), events)
        analysed = listed[listed.profile >= 0]
        shown = analysed if len(analysed) else profiles.about.assign(profile=profiles.about.index, repeated=False)
        selection, kept = _rows_in_use(selection, events, shown.subject)
        design = form_design(selection.table, replace(request.grouping, unit="ID", by=None))
        units = pd.Series(design.row_unit).groupby(events.rows.subject.to_numpy()[kept]).first()
        shown = shown.assign(unit=shown.subject.map(units)).astype({"repeated": bool, "intravenous": bool})
        several = events.endpoint and events.labels[events.endpoint][shown.row].nunique() > 1
        arms = Arms.of(shown, events.labels, list(filter(None, [by, several and events.endpoint])), compare)
        reference = None
        if len(analysed):
            design, reference = self._stratified(design, arms, profiles), self._reference(arms)
        whole = table, profiles, listed, arms
        return NCAStudy(selection.table, design, selection.left_out, *whole, by, reference, self.sparse)

    def fit(self, study: Study) -> NCAFit:
        assert isinstance(study, NCAStudy)
        return NCAFit(study, self.blq == "zero")

    def _rows(self, request: Request) -> Selection:
        usual = [spelling for spellings in USUAL_NAMES.values() for spelling in spellings]
        own = filter(None, [self.occasion, self.compare, *request.grouping.columns, *names_in(request.where)])
        table = with_usual_names(request.source.table([*ITEMS, *usual, *own]))
        if self.sparse and not table.find("ID"):
            table = table.with_values("ID", np.arange(1, len(table) + 1))
            table.notes.append(Note("nca.no_id"))
        require(table, "TIME", "DV", "ID")
        unit = request.grouping.unit
        if unit and not (table.find(unit) and np.array_equal(table.labels(unit), table.labels("ID"))):
            raise InputError("nca draws whole subjects. Name their column by --column ID=NAME, or give --cluster.")
        selection = without_ignored(Selection(table))
        for name in filter(None, [request.grouping.cluster, *request.grouping.strata]):
            Records(selection.table).refuse(selection.table.labels(name) == "", f"{name} is missing. Fill it in.")
        return selection

    def _with_given_doses(self, events: Events) -> Events:
        doses = events.doses
        if self.dose:
            doses = doses.assign(amount=self.dose)
        if self.duration:
            doses = doses.assign(duration=self.duration, input_time=self.duration / 2, sudden=False)
        if self.tau:
            doses = doses.assign(tau=self.tau, steady=doses.steady | ~doses.clock.duplicated(keep=False))
        return replace(events, doses=doses)

    def _reference(self, arms: Arms) -> str | None:
        if arms.compare is None:
            return None
        levels = list(arms.labels[arms.compare].unique())
        if len(levels) < 2:
            raise InputError(
                f"Every profile has {arms.compare} '{levels[0]}', so there is nothing to compare. Check it."
            )
        if not isinstance(self.reference, dict):
            if len(usual := [level for level in levels if fold(level) in ("r", "ref", "reference")]) == 1:
                return usual[0]
            raise InputError(f"Which of {listing(levels)} is the reference? Give --reference {arms.compare}=LEVEL.")
        (given,) = self.reference.values()
        alike = [level for level in levels if _plain(level) == _plain(given)]
        if given not in levels and len(alike) != 1:
            raise InputError(f"No profile has {arms.compare} '{given}'. {suggestion(given, levels)}")
        return given if given in levels else alike[0]

    def _stratified(self, design: Design, arms: Arms, profiles: DoseProfiles) -> Design:
        """By group and, in a crossover, by sequence or, in a sparse design, by the times of sampling."""
        own = arms.profiles.sort_values("period", kind="stable")
        parts = arms.labels.loc[own.index, arms.every_column]
        if self.sparse:
            times = curve_points(own, profiles.courses).since
            parts = parts.loc[times.index].assign(**{"sampling times": times.map("{:g}".format)})
        elif arms.compare:
            crossed = parts[arms.compare].groupby(own.unit).nunique().max() > 1
            parts = parts.rename(columns={arms.compare: "sequence"} if crossed else {}).assign(_period=own.period)
        return stratified(design, own.unit[parts.index].to_numpy(), parts, dropouts=not self.sparse)


def _plain(level: str) -> str:
    """The form in which 10 is 10.0, and R is r."""
    try:
        return label(float(level))
    except ValueError:
        return fold(level)


def _sampled_doses(profiles: DoseProfiles) -> pd.DataFrame:
    """The profiles of a sparse design. A dose that only troughs follow, in every subject, has no curve."""
    about, doses = profiles.about, profiles.events.doses
    turn = about.dose.map(doses.groupby("clock").cumcount())
    points = curve_points(about.assign(profile=about.index), profiles.courses).query("since > 0")
    times = points.since.groupby(turn[points.index].to_numpy()).nunique()
    return about.assign(profile=about.index)[turn.isin(times.index[times >= min(times.max(), 2)])]


def _in_periods(listed: pd.DataFrame, events: Events) -> pd.DataFrame:
    """A profile's period is its occasion or, with no such column, its place among its subject's."""
    if events.occasion:
        return listed.assign(period=events.labels[events.occasion][listed.row].to_numpy())
    first_rows = listed.row.groupby(listed.dose).transform("min").fillna(listed.row)
    return listed.assign(period=first_rows.groupby(listed.subject).rank("dense").astype(int))


def _rows_in_use(selection: Selection, events: Events, subjects: pd.Series) -> tuple[Selection, np.ndarray]:
    """Count the rows that are left out. Give the selection, and the places of its rows among the events'."""
    rows, kept = events.rows, np.arange(len(events.rows))
    unchosen = ~rows.chosen & (~rows.dosed | ~rows.subject.isin(events.samples.subject))
    for why, gone in {
        "where": unchosen,
        "above the assay's range": rows.above,
        "no concentration": rows.valueless,
        "missing TIME": rows.untimed,
        "subject with no profile": ~rows.subject.isin(subjects),
    }.items():
        selection, kept = selection.without(gone.to_numpy()[kept], why), kept[~gone.to_numpy()[kept]]
    return selection, kept
