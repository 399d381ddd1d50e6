"""A fitted subject's predictions between its observations."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from bootwise.expressions.algebra import build
from bootwise.expressions.evaluation import evaluate_by_row
from bootwise.expressions.nodes import Node, depending, is_model_value, leaves, name, number, substitute, walk
from bootwise.nlme.data.conventions import ENDPOINT_COLUMNS
from bootwise.nlme.engine.exposures import Tracing
from bootwise.nlme.engine.problem import Problem
from bootwise.nlme.estimation.diagnostics import Diagnostics
from bootwise.nlme.model.definition import CLOCK

_EVEN, _MOST_DOSES = 200, 150
_AFTER_DOSE = np.array([0, 1e-6, 0.005, 0.01, 0.02, 0.035, 0.05, 0.075, 0.1, 0.15, 0.2, 0.3, 0.45, 0.6, 0.8])
"""Where else a curve is read, as shares of the time from each dose to the next."""


class IndividualCurve(NamedTuple):
    """Predictions on the scale of DV, from one reset to the next."""

    times: np.ndarray
    typical: np.ndarray
    individual: np.ndarray
    traced: bool
    """False if it has only the observations' own predictions."""


@dataclass(frozen=True, eq=False)
class Curves:
    """Traces one endpoint, whose `rows` are its places among the observations."""

    diagnostics: Diagnostics
    rows: np.ndarray

    def of(self, subject: int) -> list[IndividualCurve]:
        """A curve for each of the subject's periods in which the endpoint was observed."""
        records = self.diagnostics.problem.records
        first, end = records.starts[subject : subject + 2]
        begins = first + np.flatnonzero((records.first | records.resets)[first:end])
        at = records.observed[self.rows]
        periods = ((begin, self.rows[(at >= begin) & (at < stop)]) for begin, stop in zip(begins, [*begins[1:], end]))
        return [self._curve(subject, begin, rows) for begin, rows in periods if len(rows)]

    def _curve(self, subject: int, begin: int, rows: np.ndarray) -> IndividualCurve:
        """The traced curve is kept only if it passes through the observations' own predictions."""
        found, problem = self.diagnostics, self._problem
        records, table = problem.records, found.predictions.iloc[rows]
        known = IndividualCurve(table.TIME.to_numpy(), table.PRED.to_numpy(), table.IPRED.to_numpy(), False)
        end, start = records.observed[rows[-1]] + 1, max(records.time[begin], 0)
        if not known.times[-1] > start or self._has_steps(begin, end):
            return known
        doses = self._dose_times(begin, end)
        times = _grid(start, known.times, doses)
        tracing = Tracing(problem, np.append(0, times[1:]), [], np.array([begin, end]))
        natural, draws = found.point.natural[None], found.standardised_effects[[subject]]
        member = problem.subpopulations[[subject]]
        readings = np.array([tracing.run(natural, u, member).readings.ravel() for u in (0 * draws, draws)])
        typical, individual = np.exp(readings) if found.problem.logged[rows[0]] else readings
        between = (known.times > start) & ~np.isin(known.times, doses)
        # A lagged dose can arrive at an observation's very time, and then shows only in the next reading.
        places = np.minimum(np.searchsorted(times, known.times[between]) + [[0], [1]], len(times) - 1)
        close = np.isclose(individual[places], known.individual[between], 1e-2, 1e-3 * np.abs(known.individual).max())
        if not close.any(axis=0).all():
            return known
        unlisted = self._before_steady_state(times, begin, end)
        typical[unlisted] = individual[unlisted] = np.nan
        early = known.times < start
        parts = (np.append(given[early], traced) for given, traced in zip(known[:3], (times, typical, individual)))
        return IndividualCurve(next(parts), next(parts), next(parts), True)

    @cached_property
    def _problem(self) -> Problem:
        """The problem that traces this endpoint's prediction, whichever endpoint the next record is of."""
        problem = self.diagnostics.problem
        records, mean = problem.records, problem.model.observation.mean
        live = depending([mean], is_model_value)
        choices = {node.args[0] for node in walk([mean]) if node.op == "if"} - live
        settled: dict[Node, Node] = {}
        for column in leaves([mean], "name"):
            if column.upper() == "TIME":
                settled[name(column)] = CLOCK
            elif column.upper() in ENDPOINT_COLUMNS and records.table.share_of_numbers(column) == 1:
                choices.add(name(column))
        for node in choices:
            values = evaluate_by_row(node, records)[records.observed[self.rows]]
            if np.all(values == values[0]):
                settled[node] = number(values[0])
        return replace(problem, model=replace(problem.model, traced=[substitute(mean, settled, build)]))

    def _has_steps(self, begin: int, end: int) -> bool:
        """Whether a model with no compartments reads a column that changes, and so is unknown between records."""
        model, records = self._problem.model, self._problem.records
        read = filter(None, map(records.table.find, leaves(model.traced, "name")))
        return not model.compartments and any(len(set(records.table.cells(c)[begin:end])) > 1 for c in read)

    def _before_steady_state(self, times: np.ndarray, begin: int, end: int) -> np.ndarray:
        """A steady-state record stands for doses that are not listed, and without which the curve would wash out."""
        time, doses, found = self._problem.records.time, self._problem.doses, np.zeros(len(times), bool)
        listed = self._dose_times(begin, end)
        for row in begin + 1 + np.flatnonzero(doses["steady"][begin + 1 : end] == 1):
            known = max(time[row - 1], listed[listed < time[row]].max(initial=-np.inf) + doses["interval"][row])
            found |= (times > known) & (times <= time[row])
        return found

    def _dose_times(self, begin: int, end: int) -> np.ndarray:
        records, doses = self._problem.records, self._problem.doses
        series = [
            records.time[row] + doses["interval"][row] * np.arange(min(doses["additional"][row], 10_000) + 1)
            for row in begin + np.flatnonzero(records.dosed[begin:end])
        ]
        return np.unique(np.concatenate([np.zeros(0), *series]))


def _grid(start: float, observed: np.ndarray, doses: np.ndarray) -> np.ndarray:
    """Even times, those of the observations, and more after each of the latest doses, where a curve turns quickly."""
    end = observed[-1]
    doses = doses[doses < end][-_MOST_DOSES:]
    after = doses[:, None] + np.diff(doses, append=end)[:, None] * _AFTER_DOSE
    times = np.unique([*np.linspace(start, end, _EVEN), *observed, *(observed + 1e-7 * (end - start)), *after.ravel()])
    return np.asarray(times[(times >= start) & (times <= end)])
