"""Any Python function as an estimator."""

import copy
import inspect
import math
import traceback
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from bootwise.core.errors import InputError
from bootwise.core.notes import Note
from bootwise.core.reasons import Reason
from bootwise.core.streams import Streams
from bootwise.resampling.estimator import Estimator, Fitted, Request, Study
from bootwise.resampling.intervals.distribution import Distribution
from bootwise.resampling.intervals.estimate import Estimate
from bootwise.resampling.intervals.reference import UNPAIRED, Reference
from bootwise.resampling.ledger import Ledger
from bootwise.resampling.sampling.draws import Draws
from bootwise.resampling.user_code import describe_function
from bootwise.statistics.opaque import Probes, Variant, with_unseen_events
from bootwise.statistics.samples import Resampler, study_of_samples
from bootwise.tables.frames import as_frame, is_polars, label

SCHEME_HINTS = {
    "bayesian": "A Python function needs a `weights` argument for it.",
    "parametric": "In Python, give simulate=, a function of the data and a NumPy generator.",
}


@dataclass(frozen=True)
class _FunctionStudy(Study):
    sampler: Resampler


@dataclass(frozen=True)
class PythonFunction(Estimator):
    """A user's function of the data, which returns a number, or a sequence or mapping of them."""

    function: Callable[..., Any]
    simulate: Callable[[Any, np.random.Generator], Any] | None = None
    """For the parametric scheme: from the original data and a generator, a new data set."""

    kind = "function"
    scheme_hints = SCHEME_HINTS
    takes_samples = True
    reads_every_column = True

    @property
    def schemes(self) -> Sequence[str]:
        if self.simulate is not None:
            return ["parametric"]
        return ["case", "balanced", "two-stage", *(["bayesian"] if _takes_weights(self.function) else [])]

    def plan(self) -> dict[str, Any]:
        simulator = self.simulate and describe_function(self.simulate)["source"]
        return describe_function(self.function) | {"simulate": simulator}

    def study(self, request: Request) -> Study:
        if isinstance(owner := getattr(self.function, "__self__", None), Estimator):
            owner.study(request)  # built-in statistics check their formulas on the data, and not on a replicate
        if request.grouping.independent:
            study, samples = study_of_samples(request)
            return _FunctionStudy(study.table, study.design, study.left_out, samples)
        study = request.study(request.select([]))
        return _FunctionStudy(study.table, study.design, study.left_out, Resampler.of(request.source, study))

    def fit(self, study: Study) -> "FunctionFit":
        assert isinstance(study, _FunctionStudy)
        return FunctionFit(self, study.sampler)


class FunctionFit(Fitted):
    """A user's function with its data. An exception that it raises spoils that replicate alone."""

    holds_gil = True

    @np.errstate(divide="ignore", invalid="ignore")
    def __init__(self, estimator: PythonFunction, sampler: Resampler) -> None:
        self.function, self.simulator, self.sampler = estimator.function, estimator.simulate, sampler
        self.name = _name(self.function)
        self.title = f"Bootstrap of {self.name}"
        self.procedure = f"The statistic was computed by the Python function '{self.name}'."
        try:
            returned = self._applied(sampler.whole())
        except Exception as error:
            notes = [Note("statistics.raised", error=_described(error))]
            self.estimates = [Estimate(self.name, math.nan, Reason.raised, notes=notes)]
            return
        values = _named(returned, self.name)
        if all(math.isnan(_number(item)) and not isinstance(item, float | np.floating) for item in values.values()):
            raise InputError(
                f"{self.name} returned {repr(returned)[:60]}. Return a number, or a sequence or mapping of them."
            )
        ledger = Ledger.of(np.array([[_number(item) for item in values.values()]]))
        self.estimates = [
            Estimate(*parts) for parts in zip(values, ledger.values[0].tolist(), ledger.reasons[0].tolist())
        ]

    def references(self, run: Distribution) -> list[Reference | None]:
        probes = Probes(self, self.sampler.design, run)
        found = [probes.reference(k) if e.reason == Reason.ok else None for k, e in enumerate(self.estimates)]
        if self.simulator is None:
            found = with_unseen_events(found, run, self.sampler.design, self._with_one_event())
        return [UNPAIRED if needs_pairs else own for own, needs_pairs in zip(found, probes.needing_pairs())]

    def _with_one_event(self) -> Iterator[Variant]:
        for data, rows in self.sampler.with_one_event():
            variant = copy.copy(self)
            variant.sampler = replace(self.sampler, data=data)
            yield variant, rows

    def simulate(self, scheme: str, streams: Streams) -> np.ndarray:
        """Give only each replicate's seed. The simulator runs in `refit`, where an exception spoils one replicate."""
        return streams.raw(4)

    @np.errstate(divide="ignore", invalid="ignore")
    def refit(self, draws: Draws) -> Ledger:
        names, count = [estimate.name for estimate in self.estimates], len(draws)
        values, reasons = np.full((count, len(names)), np.nan), np.zeros((count, len(names)), np.uint8)
        exceptions, scalar = [""] * count, names == [self.name]
        for row in range(count):
            try:
                returned = self._call(draws, row)
            except Exception as error:
                reasons[row], exceptions[row] = Reason.raised, _described(error)
                continue
            if scalar and isinstance(returned, float):
                values[row, 0] = returned
                continue
            found = _named(returned, self.name)
            shifted = len(found) != len(names) and not (
                isinstance(returned, Mapping | pd.Series) or _cell_labels(returned)
            )
            values[row] = [_number(found.get(key)) for key in names]
            reasons[row] = [Reason.missing_result if shifted or key not in found else Reason.ok for key in names]
        return Ledger.of(values, reasons, exception=np.array(exceptions))

    def _applied(self, sample: Any, **weights: Any) -> Any:
        """Each member of a tuple is an argument."""
        return self.function(*(sample if isinstance(sample, tuple) else [sample]), **weights)

    def _call(self, draws: Draws, row: int) -> Any:
        sampler = self.sampler
        if draws.fractional:
            return self._applied(sampler.whole(), weights=sampler.weights(draws.row_weights[row]))
        if draws.responses is None or self.simulator is None:
            return self._applied(sampler.sample(draws.copies(row)))
        simulated = self.simulator(self.sampler.whole(), np.random.Generator(np.random.SFC64(draws.responses[row])))
        copies = draws.copies(row)
        whole = len(copies.units) == draws.design.units
        return self.function(simulated if whole else self.sampler.sample(copies, simulated))


def _named(returned: Any, name: str) -> dict[str, Any]:
    if hasattr(returned, "_fields"):
        return dict(zip(returned._fields, returned))
    if isinstance(returned, Mapping | pd.Series):
        return {str(key): item for key, item in returned.items()}
    items = np.asarray(returned, dtype=object)
    if labels := _cell_labels(returned):
        return {f"{name}[{cell}]": item for cell, item in zip(labels, items.flat)}
    if items.size == 1:
        return {name: items.item()}
    return {f"{name}[{','.join(map(str, index))}]": item for index, item in np.ndenumerate(items)}


def _cell_labels(returned: Any) -> list[str]:
    """Give 'row,column' for each cell of a table, if it has labels and they tell its cells apart."""
    frame = as_frame(returned) if is_polars(returned) and hasattr(returned, "columns") else returned
    if not isinstance(frame, pd.DataFrame):
        return []
    if all(isinstance(axis, pd.RangeIndex) and axis.equals(pd.RangeIndex(len(axis))) for axis in frame.axes):
        return []
    rows, columns = (
        [",".join(map(label, key if isinstance(key, tuple) else [key])) for key in axis] for axis in frame.axes
    )
    labels = [f"{row},{column}" for row in rows for column in columns]
    return labels if len(set(labels)) == len(labels) else []


def _number(item: Any) -> float:
    try:
        return math.nan if isinstance(item, str | complex) else float(item)
    except (TypeError, ValueError, OverflowError):
        return math.nan


def _described(error: Exception) -> str:
    frames = [frame for frame in traceback.extract_tb(error.__traceback__) if frame.filename != __file__]
    place = f" ({Path(frames[0].filename).name}, line {frames[0].lineno})" if frames else ""
    return f"{type(error).__name__}: {str(error)[:200]}{place}"


def _name(function: Callable[..., Any]) -> str:
    name = describe_function(function)["name"]
    return "statistic" if name in ("<lambda>", "on_rows") else str(name)


def _takes_weights(function: Callable[..., Any]) -> bool:
    try:
        return "weights" in inspect.signature(function).parameters
    except (TypeError, ValueError):
        return False
