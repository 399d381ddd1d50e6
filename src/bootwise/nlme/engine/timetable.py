"""A study with rows for events at other times than its own."""

from dataclasses import dataclass, replace

import numpy as np

from bootwise.expressions.nodes import leaves
from bootwise.nlme.data.records import Records
from bootwise.nlme.engine.problem import Problem


@dataclass(frozen=True, eq=False)
class Timetable:
    """A study's records with some more among them. Each array has an element for every record, old or new."""

    rows: np.ndarray
    """The old record that it is, or of which it is a copy."""
    sources: np.ndarray
    """The old record whose covariates are in force: the subject's next one, or else the last."""
    time: np.ndarray
    observed: np.ndarray
    """Whether it is an observation."""
    added: np.ndarray
    """Its place among those that were added, or -1."""

    @classmethod
    def of(cls, records: Records, kept: np.ndarray, copies: np.ndarray, times: np.ndarray) -> "Timetable":
        """With `copies` of some records at these times. Of the old records, those `kept` stay observations."""
        count = len(records.table)
        rows, time = np.append(copies, np.arange(count)), np.append(times, records.time)
        order = np.lexsort((time, records.subject[rows]))
        rows, new = rows[order], order < len(copies)
        following = np.minimum.accumulate(np.where(new, count, rows)[::-1])[::-1]
        sources = np.minimum(following, records.starts[records.subject[rows] + 1] - 1)
        return cls(rows, sources, time[order], new | kept[rows], np.where(new, order, -1))

    def on(self, problem: Problem) -> Problem:
        """The same model and settings, on these records."""
        old = problem.records
        derived = {name: column[self.sources] for name, column in old.derived.items()}
        records = _Retimed(old.table.take(self.rows), old.dialect, derived)
        vars(records).update(old=old, timetable=self, covariates=covariates_of(problem))
        vars(records).update(time=self.time, observed=np.flatnonzero(self.observed))
        return replace(problem, records=records)


def covariates_of(problem: Problem) -> set[str]:
    """The columns that act between records, and so on a hazard."""
    names = set(leaves(problem.model.dynamics(), "name")) - set(leaves([problem.model.observation.endpoint], "name"))
    return {name for name in names if name.upper() != "TIME"}


@dataclass(frozen=True, eq=False)
class Redrawn:
    """A simulated study with events. Its records differ from the original's, so it is more than a row of responses."""

    timetable: Timetable
    measured: np.ndarray
    """DV on the scale of the data, by observation."""
    censoring: np.ndarray

    @np.errstate(all="ignore")
    def on(self, problem: Problem) -> Problem:
        other = self.timetable.on(problem)
        responses = np.where(other.logged, np.log(self.measured), self.measured)
        return other.with_observations(np.array([responses, self.censoring]))


class _Retimed(Records):
    old: Records
    timetable: Timetable
    covariates: set[str]

    def numbers(self, name: str) -> np.ndarray:
        return self.time if name.upper() == "TIME" else np.asarray(self.old.numbers(name)[self._origins(name)])

    def labels(self, name: str) -> np.ndarray:
        return np.asarray(self.old.labels(name)[self._origins(name)])

    def _origins(self, name: str) -> np.ndarray:
        return self.timetable.sources if name in self.covariates or name in self.derived else self.timetable.rows
