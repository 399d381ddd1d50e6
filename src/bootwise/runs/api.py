"""`bootstrap`, the way in from Python."""

import os
from typing import Any

from bootwise.resampling.estimator import Estimator
from bootwise.runs.execution import Machine, Output, execute
from bootwise.runs.plan import Plan
from bootwise.runs.result import Result


def bootstrap(
    data: Any,
    statistic: Estimator,
    *,
    workers: int | None = None,
    out: str | os.PathLike[str] | None = None,
    report: bool = True,
    **options: Any,
) -> Result:
    """Bootstrap a statistic or a model.

    `data` is a path, a pandas or polars table, a mapping of columns or a sequence. For a `PKModel` it may be None,
    which means the data that the model names. The options are those of the command, with underscores: `unit`,
    `cluster`, `strata`, `where`, `replicates`, `seed`, `scheme`, `resamples`, `interval`, `level`, `side`, `null`,
    `min_valid`, `exclude`, `derive`, `unit_of` and `decimal`. A run folder is written only if `out` is given.
    """
    return execute(Plan.of(data, statistic, options), Machine(workers), None if out is None else Output(out, report))
