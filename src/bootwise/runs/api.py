"""The ways in from Python. Each takes `workers`, `scheduler` or `client` to say where it runs."""

import os
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from bootwise.core.errors import InputError
from bootwise.resampling.estimator import Estimator
from bootwise.runs import replaying, resuming
from bootwise.runs.execution import Output, execute
from bootwise.runs.folders.folder import RunFolder
from bootwise.runs.planning.machine import Machine
from bootwise.runs.planning.plan import Plan
from bootwise.runs.results.result import Result
from bootwise.runs.results.supplement import Supplement
from bootwise.statistics.estimator import Statistics
from bootwise.statistics.functions import PythonFunction
from bootwise.tables.files import InputFile

Place = str | os.PathLike[str]
Statistic = Estimator | Callable[..., Any] | str | Sequence[str]

_COMMAND_ONLY = {
    "B": "write replicates=",
    "no_report": "write report=False",
    "json": "call summary() on the result",
    "of": "give the statistics as the second argument",
}


def bootstrap(
    data: Any, statistic: Statistic, *, out: Place | None = None, report: bool = True, **options: Any
) -> Result:
    """Bootstrap a statistic or a model.

    `statistic` is a built-in one such as "median", expressions such as "mean(y) / sd(y)", any function of the data,
    or an `Agreement`, `Curve`, `Regression`, `PKModel` or `Covariates`.

    `data` is a path, a pandas or polars table, a mapping of columns or a sequence. For a `PKModel` it may be None,
    which means the data that the model names. The options are those of the command, with underscores:

    - What is drawn: `unit`, `cluster`, `strata`, `by`, `block`, `independent`, `paired`, `replicates`, `seed`,
      `scheme`, `resamples` and `inner`.
    - What is reported: `interval`, `level`, `side`, `null`, `min_valid`, `show_labels`, `permute`, `exclude`, `derive`
      and `unit_of`.
    - Reading the data: `where`, `decimal`, `sheet` and `encoding`.
    - Where it runs: `workers`, `scheduler` or a Dask `client`. A run folder is written only if `out` is given.

    A tuple of samples, as in `bootstrap((x, y), f)`, draws each by itself and calls `f(x, y)`. With `paired=True` its
    members are drawn together. `independent=True` draws a table's columns apart. `block`, a length or "auto", draws
    circular blocks from a series.
    """
    machine = _machine(options)
    plan = Plan.of(data, _estimator(statistic, options), options)
    return execute(plan, machine, None if out is None else Output(out, report))


def run(plan: Place, *, out: Place | None = None, report: bool = True, **options: Any) -> Result:
    """Run an analysis that a plan.toml describes. A run folder is written only if `out` is given."""
    machine = _machine(options)
    if options:
        raise InputError(f"'{next(iter(options))}' cannot be given here: a plan holds its own settings. Put it there.")
    return run_plan(Path(plan), machine, None if out is None else Output(out, report))


def run_plan(path: Path, machine: Machine, output: Output | None) -> Result:
    """Run a written plan, and record its name and hash in the provenance."""
    path = path.expanduser()
    origin = {"written_plan": {"name": path.name, "sha256": InputFile.read(path).sha256}}
    return execute(Plan.read(path), machine, output and Output(output.path, output.report, origin))


def replay(folder: Place, data: Any = None, statistic: Statistic | None = None, **options: Any) -> Supplement:
    """Run a saved run again, and compare. One of a Python function needs its data and the function again."""
    machine, saved = _machine(options), RunFolder.open(folder)
    return replaying.replay(saved, _saved_plan(saved, data, statistic, options), machine)


def resume(
    folder: Place,
    data: Any = None,
    statistic: Statistic | None = None,
    *,
    replicates: int | None = None,
    out: Place | None = None,
    report: bool | None = None,
    **options: Any,
) -> Result:
    """Finish an interrupted run. With more `replicates`, extend a finished one, into `out` or under bootwise-runs/.

    The longer run has a report if the first did, unless `report` says otherwise. A run of a Python function needs its
    data and the function again.
    """
    machine, saved = _machine(options), RunFolder.open(folder)
    plan = _saved_plan(saved, data, statistic, options)
    if replicates is not None:
        output = Output(out, saved.start().report if report is None else report)
        return resuming.extend(saved, plan, machine, replicates, output)
    if report is not None:
        raise InputError("An interrupted run is finished as it began. Leave out --no-report, or give a larger -B too.")
    if out is not None:
        raise InputError("An interrupted run is finished in its own folder. Leave out --out, or give a larger -B too.")
    return resuming.complete(saved, plan, machine)


def _machine(options: dict[str, Any]) -> Machine:
    """Take the machine out of the options, and refuse those of the command that Python has another way to say."""
    for key, remedy in _COMMAND_ONLY.items():
        if key in options:
            raise InputError(f"'{key}' is the command's spelling. In Python, {remedy}.")
    return Machine.among(options)


def _saved_plan(folder: RunFolder, data: Any, statistic: Statistic | None, options: dict[str, Any]) -> Plan:
    if refused := [key for key in options if key != "simulate"]:
        raise InputError(f"'{refused[0]}' cannot be given here: a saved run keeps its settings. Leave it out.")
    estimator = None if statistic is None else _estimator(statistic, options)
    if options and isinstance(estimator, PythonFunction):
        estimator = PythonFunction(estimator.function, options["simulate"])
    return folder.plan(data, estimator)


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
