"""The results of a study: each group's means or mean curve, and the ratios between treatments."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from scipy.special import stdtrit

from bootwise.core.errors import InputError
from bootwise.core.notes import Note
from bootwise.pk.nca.groups import Arms
from bootwise.pk.nca.parameters import SampledCourse
from bootwise.pk.nca.results import (
    Crossover,
    Exposure,
    GeometricMean,
    LogStudent,
    MeanCurve,
    Median,
    OfMeanCurve,
    Quotient,
)

LIMITS = (0.8, 1.25)
_SUMMARISED = [
    "cmax",
    "tmax",
    "auc_last",
    "auc_inf",
    "auc_tau",
    "ctrough",
    "cavg",
    "lambda_z",
    "half_life",
    "cl",
    "vz",
    "vss",
]
_COMPARED = ("cmax", "auc_last", "auc_inf", "auc_tau", "ctrough")
_MOST_PERIODS, _MOST_LONE_TIMES = 20, 12


@dataclass(frozen=True, eq=False)
class Reported:
    """One result, as `prefix` and `parameter` name it."""

    prefix: str
    parameter: str
    exposure: Exposure
    notes: Sequence[Note] = ()
    label: str | None = None
    comparison: str = ""
    """For a ratio, what is compared with what."""
    textbook: LogStudent | None = None

    @property
    def name(self) -> str:
        return self.prefix + (f"ratio({self.parameter})" if self.comparison else self.parameter)

    @property
    def regulators_limits(self) -> np.ndarray:
        """The textbook's 90% interval, rounded to two decimals of a percent as the guidelines ask."""
        if self.textbook is None:
            return np.full(2, np.nan)
        reach = stdtrit(self.textbook.freedom, 0.95) * self.textbook.se
        return np.asarray(np.exp(self.textbook.centre + np.array([-reach, reach])).round(4))

    @property
    def is_within_limits(self) -> bool:
        lower, upper = self.regulators_limits
        return bool(LIMITS[0] <= lower and upper <= LIMITS[1])


def means(arms: Arms) -> Iterator[Reported]:
    """Geometric means, and the median of tmax. A flagged profile counts, and one that lacks a value is counted.

    What only one subject of several has is no mean, and is left to the table of profiles.
    """
    for prefix, own in arms.split(arms.every_column):
        for parameter in _SUMMARISED:
            kept = own[own.tmax.notna() if parameter == "tmax" else own[parameter] > 0]
            alone = kept.unit.nunique() < min(own.unit.nunique(), 2)
            if alone or parameter in ("ctrough", "cavg") and not own.repeated.any():
                continue
            notes = [Note("nca.some_profiles", used=len(kept), profiles=len(own))] if len(kept) < len(own) else []
            if parameter == "tmax":
                kept = kept.sort_values("tmax")
                yield Reported(prefix, parameter, Median(kept.unit.to_numpy(), kept.tmax.to_numpy()), notes, "(median)")
                continue
            mean = _geometric(kept, parameter)
            label = "(over F)" if parameter in ("cl", "vz") and not own.intravenous.all() else None
            yield Reported(prefix, parameter, mean, notes, label, textbook=mean.textbook())


def _geometric(profiles: pd.DataFrame, parameter: str) -> GeometricMean:
    return GeometricMean(profiles.unit.to_numpy(), np.log(profiles[parameter].to_numpy(float)))


def pairs(arms: Arms, reference: str) -> Iterator[tuple[str, str, pd.DataFrame, pd.DataFrame]]:
    """In each group, each treatment beside the reference: its prefix, its description, and the profiles of each."""
    treatments = arms.labels[arms.compare]
    several = treatments.nunique() > 2
    for group, own in arms.split(arms.columns):
        control = own[treatments[own.index] == reference]
        for level, tested in replace(arms, profiles=own, labels=arms.labels.loc[own.index]).split([str(arms.compare)]):
            if (level := level.removesuffix(":")) != reference and len(control):
                words = [arms.title(own, arms.columns), f"{arms.compare} {level} against {arms.compare} {reference}"]
                yield group + (f"{level}:" if several else ""), ", ".join(filter(None, words)), tested, control


def ratios(arms: Arms, reference: str) -> Iterator[Reported]:
    """Each comparison leaves out the other treatments, as ICH M13A asks."""
    for prefix, words, tested, control in pairs(arms, reference):
        crossed = len(np.intersect1d(tested.unit, control.unit)) > 1
        for parameter in _COMPARED:
            a, b = (own[own[parameter] > 0] for own in (tested, control))
            if a.empty or b.empty or parameter == "ctrough" and not tested.repeated.any():
                continue
            ratio: Exposure = Quotient(_geometric(a, parameter), _geometric(b, parameter))
            used, notes = len(a) + len(b), list[Note]()
            if crossed:
                ratio, notes = _crossover(a, b, parameter)
            if used < (count := len(tested) + len(control)):
                notes.append(Note("nca.some_profiles", used=used, profiles=count))
            yield Reported(prefix, parameter, ratio, notes, comparison=words, textbook=ratio.textbook())


def _crossover(tested: pd.DataFrame, control: pd.DataFrame, parameter: str) -> tuple[Crossover, list[Note]]:
    both, notes = pd.concat([tested, control]), []
    periods = pd.factorize(both.period)[0]
    if periods.max() >= _MOST_PERIODS:
        raise InputError(
            f"The crossover has {periods.max() + 1:,} periods, and the limit is {_MOST_PERIODS}. Give --occasion the "
            "column that numbers each subject's periods."
        )
    mean = _geometric(both, parameter)
    found = Crossover(mean.units, mean.logs, np.arange(len(both)) < len(tested), periods)
    if found.is_confounded or not periods.any():
        found = replace(found, periods=0 * periods)
        notes.append(Note("nca.no_period_effects"))
    if len(alone := np.setxor1d(tested.unit, control.unit)):
        notes.append(Note("nca.one_treatment", subjects=len(alone)))
    return found, notes


def within_subject_cv(profiles: pd.DataFrame, parameter: str) -> float:
    """In percent, from the subjects that had one treatment more than once, with effects of subject and period."""
    kept = profiles[profiles[parameter] > 0]
    mean = _geometric(kept, parameter)
    fit = Crossover(mean.units, mean.logs, np.zeros(len(kept)), pd.factorize(kept.period)[0]).textbook()
    return 100 * math.sqrt(math.expm1(fit.variance)) if fit else math.nan


def curve_points(profiles: pd.DataFrame, courses: Sequence[SampledCourse], with_predose: bool = True) -> pd.DataFrame:
    """A row for each sample of these profiles, under its profile's index. A predose sample is at time 0."""
    points = []
    for index, course in zip(profiles.index, (courses[k] for k in profiles.profile)):
        if with_predose and course.predose >= 0 and not course.bolus:
            points.append((index, 0.0, course.predose))
        points += [(index, *point) for point in zip(course.times.tolist(), course.levels.tolist())]
    return pd.DataFrame(points, columns=["index", "since", "level"]).set_index("index")


def mean_curve(profiles: pd.DataFrame, courses: Sequence[SampledCourse]) -> MeanCurve:
    points = curve_points(profiles, courses)
    units, bolus, repeated = profiles.unit[points.index].to_numpy(), profiles.bolus.all(), profiles.repeated.any()
    curve = MeanCurve(units, points.since.to_numpy(), points.level.to_numpy(), bool(bolus), bool(repeated))
    if (points.since.value_counts() == 1).sum() > _MOST_LONE_TIMES:
        raise InputError(
            f"--sparse needs samples at shared times, and {len(points):,} are at {len(curve.grid):,} different times "
            "after the dose. Give the planned times, as in --column TIME=NOMTIME."
        )
    return curve


def of_mean_curve(curve: MeanCurve, to_the_end: bool) -> dict[str, OfMeanCurve]:
    """`auc_last` ends at the last mean above 0. `auc_all` goes on to the last sample."""
    if not (measurable := curve.times[curve.levels > 0]).any():
        return {}
    found = {"cmax": OfMeanCurve(curve), "auc_last": OfMeanCurve(curve, measurable.max())}
    return found | ({"auc_all": OfMeanCurve(curve, curve.grid[-1])} if to_the_end else {})


def sparse_results(arms: Arms, courses: Sequence[SampledCourse], reference: str | None) -> Iterator[Reported]:
    curves = {own.index[0]: (prefix, mean_curve(own, courses)) for prefix, own in arms.split(arms.every_column)}
    trailing = any(not curve.levels[curve.times == curve.grid[-1]].any() for _, curve in curves.values())
    found = {key: of_mean_curve(curve, trailing) for key, (_, curve) in curves.items()}
    for prefix, words, tested, control in pairs(arms, reference) if reference is not None else ():
        a, b = found[tested.index[0]], found[control.index[0]]
        for parameter in (name for name in a if name in b):
            notes = [Note("nca.unequal_ends")] if a[parameter].end != b[parameter].end else []
            yield Reported(prefix, parameter, Quotient(a[parameter], b[parameter]), notes, comparison=words)
    for key, own in found.items():
        yield from (Reported(curves[key][0], parameter, exposure) for parameter, exposure in own.items())
