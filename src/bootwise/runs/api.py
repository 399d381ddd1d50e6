"""`bootstrap`, the way in from Python."""

import os
from collections.abc import Callable, Sequence
from typing import Any

from bootwise.errors import InputError
from bootwise.resampling.estimator import Estimator
from bootwise.runs.execution import Output, execute
from bootwise.runs.machine import Machine
from bootwise.runs.plan import Plan
from bootwise.runs.result import Result
from bootwise.statistics.estimator import Statistics
from bootwise.statistics.functions import PythonFunction


def bootstrap(
    data: Any,
    statistic: Estimator | Callable[..., Any] | str | Sequence[str],
    *,
    workers: int | None = None,
    out: str | os.PathLike[str] | None = None,
    report: bool = True,
    **options: Any,
) -> Result:
    """Bootstrap a statistic or a model.

    `statistic` is a built-in one such as "median", expressions such as "mean(y) / sd(y)", any function of the data,
    or an `Agreement`, `Curve` or `PKModel`.

    `data` is a path, a pandas or polars table, a mapping of columns or a sequence. For a `PKModel` it may be None,
    which means the data that the model names. The options are those of the command, with underscores: `unit`,
    `cluster`, `strata`, `where`, `replicates`, `seed`, `scheme`, `resamples`, `interval`, `level`, `side`, `null`,
    `inner`, `min_valid`, `exclude`, `derive`, `unit_of` and `decimal`. A run folder is written only if `out` is given.
    """
    return execute(
        Plan.of(data, _estimator(statistic, options), options),
        Machine(workers),
        None if out is None else Output(out, report),
    )


def _estimator(statistic: Any, options: dict[str, Any]) -> Estimator:
    if isinstance(statistic, Estimator):
        return statistic
    if callable(statistic):
        return PythonFunction(statistic)
    texts = [statistic] if isinstance(statistic, str) else statistic
    if not isinstance(texts, Sequence) or not all(isinstance(text, str) for text in texts):
        raise InputError(f"A {type(statistic).__name__} is not a statistic. Give a name such as 'mean', or a function.")
    statistics = Statistics(list(texts))
    return PythonFunction(statistics.on_rows) if "simulate" in options else statistics
