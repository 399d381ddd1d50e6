"""How a predictive check sets out the observations: along which axis, in which groups, and in which bins.

Simulated values keep their rows' observed groups, where those of a real study would move with them. So groups that
DV chose make a true model look wrong, and a column that follows from DV is refused.
"""

import math
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import gammaln

from bootwise.core.errors import InputError, listing
from bootwise.core.notes import Note
from bootwise.nlme.data.doses import time_after_dose
from bootwise.nlme.data.missing import missing_values
from bootwise.nlme.engine.problem import Problem
from bootwise.nlme.model.definition import NORMAL
from bootwise.pk.checks.words import positional
from bootwise.pk.endpoints import Endpoint, Kind, endpoints_of, with_unit

_NAMES = {"time": "Time", "tad": "Time after dose", "tfd": "Time after the first dose", "pred": "PRED"}
_MOST_LEVELS, _MOST_GROUPS = 20, 60
_THIRDS = {2: ["lower part", "upper part"], 3: ["lowest third", "middle third", "highest third"]}
MOST_BINS = 25
_LEAST_IN_BIN = 8
_CANDIDATES = 200
_NEGLIGIBLE = 1e-6
_CLUSTERED = 0.35
"""Values are clustered if bins leave under this share of the scatter that they would leave of evenly spread ones."""
_BEYOND_CHANCE = np.log(1e5)
"""A pattern counts if the column's values can be put in more orders than this, so that chance would seldom give it."""
_MANY = 8


@dataclass(frozen=True, eq=False)
class Abscissa:
    key: str
    """The axis's name, as --x takes it."""
    values: np.ndarray
    """There is a value for each observation."""
    unit: str | None

    @property
    def name(self) -> str:
        return _NAMES.get(self.key, self.key)

    @property
    def title(self) -> str:
        return with_unit(self.name, self.unit)

    @property
    def in_a_sentence(self) -> str:
        return self.name.lower() if self.name.startswith("Time") else self.name


@dataclass(frozen=True, eq=False)
class Bin:
    start: float
    end: float
    rows: np.ndarray
    """Its places among the observations."""
    centre: float
    """The median of their values on the axis."""


@dataclass(frozen=True, eq=False)
class Facet:
    """One group's observations of one endpoint, which make one panel."""

    endpoint: Endpoint
    group: str
    title: str
    axis: Abscissa
    bins: Sequence[Bin]

    @property
    def names(self) -> dict[str, Any]:
        return {"endpoint": self.endpoint.label, "group": self.group}

    @property
    def centres(self) -> np.ndarray:
        return np.array([each.centre for each in self.bins])


@dataclass(frozen=True, eq=False)
class Arrangement:
    """What the user leaves open is chosen from the design."""

    problem: Problem
    typical: np.ndarray
    """PRED, on the scale of DV."""
    subject_stratum: np.ndarray
    x: str | None = None
    bins: int | None = None
    edges: Sequence[float] = ()
    by: Sequence[str] = ()
    units: Mapping[str, str] = field(default_factory=dict)
    identifiers: Collection[str] = ()
    """The columns whose numbers are no measurements, and so are kept off the page."""
    kind: Kind | None = None
    """If it is given, only such endpoints are set out."""

    def of(self, kind: Kind) -> "Arrangement":
        return replace(self, kind=kind)

    @cached_property
    def endpoints(self) -> list[Endpoint]:
        return [each for each in endpoints_of(self.problem, self.units) if self.kind in (None, each.kind)]

    @cached_property
    def facets(self) -> list[Facet]:
        found = []
        for endpoint in self.endpoints:
            axis = self._axis(self.x, endpoint) if self.x else self._suited_axis(endpoint)
            for group, title, within in self.groups:
                rows = np.intersect1d(within, endpoint.rows[np.isfinite(axis.values[endpoint.rows])])
                if len(rows) and (bins := self._binned(axis, rows)):
                    found.append(Facet(endpoint, group, ", ".join(filter(None, [endpoint.title, title])), axis, bins))
        if not found:
            known = axis.values[np.isfinite(axis.values)]
            if not len(known):
                raise InputError(f"No observation has a value of {axis.in_a_sentence}. Give another --x.")
            span = f"{positional(known.min())} to {positional(known.max())}"
            raise InputError(f"No observation lies within --edges. Give edges for {axis.in_a_sentence}, from {span}.")
        return found

    @cached_property
    def left_out(self) -> int:
        observations = sum(len(endpoint.rows) for endpoint in self.endpoints)
        return observations - sum(len(each.rows) for facet in self.facets for each in facet.bins)

    @cached_property
    def times(self) -> dict[str, np.ndarray]:
        """By observation: TIME, the time after dose, and the time after the first dose since any reset."""
        records = self.problem.records
        time = pd.Series(records.time if records.table.find("TIME") else np.zeros(len(records.table)))
        origin = time.where(records.dosed).groupby(records.period).transform("min")
        found = {"time": time, "tad": time_after_dose(records), "tfd": time - origin.fillna(0)}
        # A difference of two times is rounded, so that 26.1 - 24 and 2.1 are one value.
        return {key: np.round(np.asarray(values)[records.observed], 9) for key, values in found.items()}

    def notes(self) -> list[Note]:
        notes = []
        if self.left_out:
            notes.append(Note("pk_checks.left_out", count=self.left_out, edges=bool(self.edges)))
        if self.bins and any(len(facet.bins) < self.bins for facet in self.facets):
            notes.append(Note("pk_checks.fewer_bins", bins=self.bins))
        return notes

    def unit(self, name: str) -> str | None:
        known = {**self.problem.model.units, **self.units}
        return {key.casefold(): unit for key, unit in known.items()}.get(name.casefold())

    def _axis(self, key: str, endpoint: Endpoint) -> Abscissa:
        table = self.problem.records.table
        if key.lower() == "time" or key.lower() in _NAMES and (key.islower() or not table.find(key)):
            if key.lower() == "pred":
                return Abscissa("pred", self.typical, endpoint.unit)
            table.column("TIME")
            return Abscissa(key.lower(), self.times[key.lower()], self.unit("TIME"))
        column, observed = table.column(key), table.take(self.problem.records.observed)
        if observed.share_of_numbers(column) < 0.5:
            raise InputError(f"--x needs numbers, and {column} holds text. For a panel of each, give --by {column}.")
        if column in self.identifiers:
            raise InputError(f"{column} identifies subjects, and an axis would show its values. Give --show-labels.")
        observed.numbers(column)  # This refuses any text among them.
        return Abscissa(column, self._values("--x", column), self.unit(column))

    def _values(self, option: str, column: str) -> np.ndarray:
        """A column at the observations, as labels or as numbers with NaN for those that are missing."""
        table, observed = self.problem.records.table, self.problem.records.observed
        values = table.take(observed).labels(column)
        if table.take(observed).share_of_numbers(column) == 1:
            missing = missing_values(self.problem.model, self.problem.records, column)
            values = np.where(missing[observed], np.nan, table.take(observed).numbers(column))
        if column.upper() in ("DV", "CENS") or follows_dv(self.problem, self.typical, values):
            raise InputError(
                f"{option} {column} would set the observations out by their own outcome, and then even a true model "
                "fails the check. Give a column of the design or a covariate, or use --x pred."
            )
        return values

    def _suited_axis(self, endpoint: Endpoint) -> Abscissa:
        """Time after dose where doses are repeated, unless the predictions follow the course of the whole study."""
        if not self.problem.records.table.find("TIME"):
            return self._axis("pred", endpoint)
        time, tad, tfd = (self.times[key][endpoint.rows] for key in ("time", "tad", "tfd"))
        key = "time" if np.array_equal(time, tfd) else "tfd"
        if self._doses_repeat and not np.array_equal(tad, tfd) and np.ptp(tad) > 0:
            subjects = self.problem.observation_subject[endpoint.rows]
            ranks = pd.Series(self.typical[endpoint.rows]).groupby(subjects).rank()
            course = (ranks - ranks.groupby(subjects).transform("mean")).to_numpy()
            key = key if _explained(course, tfd) > max(0.5, _explained(course, tad) + 0.1) else "tad"
        return self._axis(key, endpoint)

    @cached_property
    def _doses_repeat(self) -> bool:
        """Infusions that follow one another with no pause are one dose."""
        records, doses = self.problem.records, self.problem.doses
        rows = np.flatnonzero(records.dosed)
        size, rate, time = doses["size"][rows], doses["rate"][rows], records.time[rows]
        lengths = np.divide(size, rate, out=np.maximum(doses["duration"][rows], 0.0), where=rate > 0)
        paused = (np.diff(records.period[rows]) == 0) & (np.diff(time) > 1.05 * lengths[:-1])
        return bool(paused.any() or doses["additional"][rows].any())

    def _binned(self, axis: Abscissa, rows: np.ndarray) -> list[Bin]:
        x = axis.values[rows]
        edges = np.array(self.edges) if self.edges else edges_for(x, self.bins)
        if axis.key == "tad" and not (self.edges or self.bins):
            edges = without_zigzags(edges, x, self.typical[rows])
        parts = zip(edges.tolist(), edges[1:].tolist(), members(x, edges))
        return [Bin(start, end, rows[part], float(np.median(x[part]))) for start, end, part in parts if len(part)]

    @cached_property
    def groups(self) -> list[tuple[str, str, np.ndarray]]:
        """Each group's levels, title and observations. By default, they are any strata that DV did not choose."""
        columns = {column: self._levels(column) for column in map(self.problem.records.table.column, self.by)}
        if not columns:
            strata = self.subject_stratum[self.problem.observation_subject]
            columns = {"": pd.Categorical(np.where(follows_dv(self.problem, self.typical, strata), "", strata))}
        groups = pd.DataFrame(columns).groupby(list(columns), observed=True)
        if self.by and groups.ngroups > _MOST_GROUPS:
            raise InputError(
                f"--by {listing(columns)} makes {groups.ngroups:,} groups, and the limit is {_MOST_GROUPS}. Give "
                "columns with fewer levels."
            )
        return [
            (",".join(levels), ", ".join(f"{c} {v}".strip() for c, v in zip(columns, levels)), part.index.to_numpy())
            for levels, part in groups
        ]

    def _levels(self, column: str) -> pd.Categorical:
        """A column of many different numbers is cut into thirds."""
        table, values = self.problem.records.table.take(self.problem.records.observed), self._values("--by", column)
        numeric = values.dtype.kind == "f"
        missing = np.isnan(values) if numeric else table.missing(column)
        if missing.all():
            raise InputError(
                f"{column} is empty at every observation. Give --by a column that is filled on those rows."
            )
        labels = table.labels(column)
        order = sorted(set(labels[~missing]))
        if numeric:
            order = list(pd.unique(labels[~missing][np.argsort(values[~missing])]))
            if len(order) > _MOST_LEVELS:
                cuts = np.unique(np.nanquantile(values, [1 / 3, 2 / 3], method="higher"))
                words = [positional(cut, 12) for cut in cuts]
                order = [f"< {words[0]}", *(f"{a} to < {b}" for a, b in zip(words, words[1:])), f"≥ {words[-1]}"]
                order = _THIRDS[len(order)] if column in self.identifiers else order
                labels = np.array(order)[np.searchsorted(cuts, values, "right")]
        return pd.Categorical(np.where(missing, "missing", labels), list(dict.fromkeys([*order, "missing"])))


def _explained(values: np.ndarray, x: np.ndarray) -> float:
    """The share of the values' sum of squares that lies between the bins of x. Their mean is zero."""
    between = sum(values[part].sum() ** 2 / len(part) for part in members(x, edges_for(x)))
    return float(between / ((values**2).sum() or 1))


def edges_for(x: np.ndarray, count: int | None = None) -> np.ndarray:
    """Round edges for `count` bins, closed on the left, or for fewer if there are too few different values.

    The bins have the least scatter within them (Fisher 1958), on a scale that is linear near zero and logarithmic
    beyond, as sampling times are. By default there is one for each cluster of values, or else more as the data grow.
    """
    values, sizes = np.unique(x, return_counts=True)
    usual = count or int(np.clip(round(math.sqrt(len(x)) / 2.5), 3, 14))
    least = max(len(x) // (5 * usual), 1 if count else _LEAST_IN_BIN)
    scaled = np.arcsinh(values / (np.quantile(np.abs(x[x != 0]), 0.25) if x.any() else 1))
    scatters, cuts = _partitions(scaled, sizes, min(least, len(x)), count or MOST_BINS)
    if count and len(cuts) < count:
        scatters, cuts = _partitions(scaled, sizes, 1, count)
    chosen = min(usual, len(cuts)) - 1
    if not count:
        counts = np.arange(1, len(cuts) + 1)
        if (scatters * counts**2)[chosen:].min() < _CLUSTERED * scatters[0]:
            # The third power keeps stray samples between two clusters from getting bins of their own.
            chosen += int((np.maximum(scatters, _NEGLIGIBLE * scatters[0]) * counts**3)[chosen:].argmin())
    margin = 0.02 * (np.ptp(values) or abs(values[0]) or 1)
    inner = [_roundest(values[cut - 1], values[cut]) for cut in cuts[chosen]]
    return np.array([values[0], *inner, _roundest(values[-1], values[-1] + margin)])


def without_zigzags(edges: np.ndarray, x: np.ndarray, typical: np.ndarray) -> np.ndarray:
    """Join two bins wherever the typical prediction turns at both, which shows who was sampled and not the curve."""
    while True:
        steps = np.diff([np.median(typical[part]) for part in members(x, edges)])
        turns = steps[:-1] * steps[1:] < 0
        zigzags = np.flatnonzero(turns[:-1] & turns[1:]) + 1
        if not len(zigzags):
            return edges
        edges = np.delete(edges, zigzags[np.abs(steps[zigzags]).argmin()] + 1)


def members(x: np.ndarray, edges: np.ndarray) -> list[np.ndarray]:
    """The places in x of each bin's values."""
    index = np.searchsorted(edges, x, "right")
    return [np.flatnonzero(index == k) for k in range(1, len(edges))]


def _partitions(values: np.ndarray, sizes: np.ndarray, least: int, most: int) -> tuple[np.ndarray, list[list[int]]]:
    """For one bin, two and on, the least sum of squares within them, and the values that begin all but the first."""
    widest = np.argsort(-np.diff(values), kind="stable")[:_CANDIDATES] + 1
    even = np.searchsorted(np.cumsum(sizes), np.linspace(0, sizes.sum(), _CANDIDATES))
    bounds = np.unique([0, *widest, *even, len(values)])
    centred = values - values.mean()
    sums = (np.append(0, np.cumsum(sizes * centred**power))[bounds] for power in range(3))
    count, total, squares = (each - each[:, None] for each in sums)
    cost = np.where(count >= least, np.maximum(squares - total**2 / np.maximum(count, 1), 0), np.inf)
    best, paths, scatters, cuts = cost[0], [[] for _ in bounds], [], []  # type: ignore[var-annotated]
    while len(cuts) < most and np.isfinite(best[-1]):
        scatters.append(best[-1])
        cuts.append(paths[-1])
        longer = best[:, None] + cost
        best, paths = longer.min(axis=0), [[*paths[last], int(bounds[last])] for last in longer.argmin(axis=0)]
    return np.array(scatters), cuts


def _roundest(below: float, above: float) -> float:
    """The number of fewest digits between two others."""
    middle, coarsest = float(below + above) / 2, -math.ceil(math.log10(above - below))
    rounded = (round(middle, digits) for digits in range(coarsest, coarsest + 3))
    return next((each + 0 for each in rounded if below < each < above), float(above))


def follows_dv(problem: Problem, typical: np.ndarray, values: np.ndarray) -> bool:
    """`values` has a number or a label for each observation. `typical` is PRED, which the design alone gives."""
    rows = pd.DataFrame({"x": values, "dv": problem.measured, "pred": typical, "censoring": problem.censoring})
    rows = rows.assign(subject=problem.observation_subject, family=problem.families)
    if rows.x.nunique(dropna=False) < 2:
        return False
    if values.dtype.kind != "f":
        # Labels have no order of their own, and a label for each row would fit any.
        if rows.x.nunique() > _MANY:
            return False
        rows["x"] = rows.dv.groupby(values).transform("mean").rank(method="dense")
    return any(
        _marks_censoring(own) or _is_ordered_by_dv(own.dropna()) or _copies_dv(own.dropna())
        for _, own in rows.groupby(problem.endpoints)
    )


def _marks_censoring(rows: pd.DataFrame) -> bool:
    """As BLQ does. A placebo's rows may be the only censored ones too, but then they have the lowest PRED."""
    censored, measured = rows[rows.censoring != 0], rows[rows.censoring == 0]
    if not len(censored) or measured.x.nunique(dropna=False) != 1 or censored.x.isin(measured.x).any():
        return False
    return bool(censored.pred.max() >= measured.pred.min())


def _is_ordered_by_dv(rows: pd.DataFrame) -> bool:
    """In everyone, as a logarithm or a class of DV is, or within each subject, as DV over the dose is."""
    rows = rows[rows.censoring == 0]
    if rows.subject.duplicated().any() and rows.x.groupby(rows.subject).nunique().max() == 1:
        return False  # A covariate can be strong enough to part all of its subjects' values.
    for groups in (0 * rows.subject, rows.subject):
        if _orders(rows.x, groups) > _BEYOND_CHANCE and _rises_with(rows, "dv", groups):
            return bool(not _rises_with(rows, "pred", groups) or np.allclose(rows.x, rows.dv))
    return False


def _copies_dv(rows: pd.DataFrame) -> bool:
    """As a subject's baseline, peak or previous value does, or a flag for whether it had the event."""
    by_subject = rows.groupby("subject")
    if (rows.family == NORMAL).all():
        own = pd.MultiIndex.from_frame(rows[["subject", "x"]]).isin(pd.MultiIndex.from_frame(rows[["subject", "dv"]]))
        return bool(rows.x[own].nunique() >= _MANY and own[by_subject.cumcount() > 0].all())
    summaries = by_subject.dv.agg(["first", "last", "max", "sum"]).rank(method="dense")
    first = by_subject.x.first().rank(method="dense")
    return bool(_orders(first, 0 * first) > _BEYOND_CHANCE and summaries.eq(first, axis=0).all().any())


def _rises_with(rows: pd.DataFrame, other: str, groups: pd.Series) -> bool:
    """Whether the column rises or falls with another in every group. With few values, it must be a function of it."""
    if rows[other].nunique() < _MANY and rows.x.groupby([groups, rows[other]]).nunique().max() > 1:
        return False
    for x in (rows.x, -rows.x):
        order = np.lexsort((x, rows[other], groups))
        if (np.diff(x.to_numpy()[order]) >= 0)[np.diff(groups.to_numpy()[order]) == 0].all():
            return True
    return False


def _orders(values: pd.Series, groups: pd.Series) -> float:
    """The logarithm of the number of different orders of the values, within their groups."""
    ties, sizes = values.groupby([groups.to_numpy(), values.to_numpy()]).size(), groups.value_counts()
    return float(gammaln(sizes + 1).sum() - gammaln(ties + 1).sum())
