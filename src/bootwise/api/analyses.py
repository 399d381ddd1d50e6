"""The functions that start a run, and those that open, compare, repeat or go on with saved ones."""

from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Any

from bootwise.api.options import AnalysisOptions, Out, Report, Simulator, Statistic
from bootwise.api.result import Result
from bootwise.core.errors import InputError
from bootwise.core.options import Option, Place, public, taking
from bootwise.resampling.estimator import Estimator
from bootwise.runs.execution import Output, execute
from bootwise.runs.folders.folder import RunFolder
from bootwise.runs.plans.machine import Machine
from bootwise.runs.plans.plan import Plan
from bootwise.runs.plans.settings import Settings
from bootwise.runs.replay import replayed
from bootwise.runs.results.outcome import Outcome
from bootwise.runs.results.saved import opened
from bootwise.runs.results.supplement import Supplement
from bootwise.runs.resume import complete, extend
from bootwise.statistics.estimator import Statistics
from bootwise.statistics.functions import PythonFunction
from bootwise.tables.files import InputFile
from bootwise.tools.options import Client, Scheduler, Workers
from bootwise.tools.registry import Tools

_Folder = Annotated[Place, Option("", "A run folder.")]
_DataAgain = Annotated[Any, Option("", "For the run of a Python function, its data again.")]
_FunctionAgain = Annotated[Statistic | None, Option("", "For the run of a Python function, that function again.")]

compare, power, validate = Tools.compare, Tools.power, Tools.validate
forecast, forest, simulate = Tools.forecast, Tools.forest, Tools.simulate


@taking(AnalysisOptions)
def bootstrap(options: AnalysisOptions) -> Result:
    """Bootstrap a statistic or a model.

    A tuple of samples, as in `bootstrap((x, y), f)`, draws each by itself and calls `f(x, y)`.

    Example:
        print(bw.bootstrap([4.1, 5.3, 2.2, 6.8, 5.0, 3.9, 7.4, 4.6], "m = median(x)", seed=1)["m"].upper)
        bw.bootstrap(None, bw.PKModel.read("examples/phenobarbital.toml"), replicates=199, seed=1, out="pheno")
    """
    machine = Machine(options.workers, options.scheduler, options.client)
    settings = {key: getattr(options, key) for key in (*Settings.model_fields, "resamples", "simulate")}
    plan = Plan.of(options.data, _estimator(options.statistic, options.simulate), settings)
    return Result.of(execute(plan, machine, None if options.out is None else Output(options.out, options.report)))


@public
def load(path: _Folder) -> Result:
    """Open a finished run folder. Nothing is fitted again, and no stored code is run.

    Example:
        print(bw.load("pheno"))
    """
    return opened(Result, path)


@public
def run(
    plan: Annotated[Place, Option("", "A plan.toml, which holds every setting.")],
    *,
    out: Out = None,
    report: Report = True,
    workers: Workers = None,
    scheduler: Scheduler = None,
    client: Client = None,
) -> Result:
    """Run an analysis that was written down beforehand.

    Example:
        print(bw.run("pheno/plan.toml").table())
    """
    output = None if out is None else Output(out, report)
    return Result.of(run_plan(Path(plan), Machine(workers, scheduler, client), output))


def run_plan(path: Path, machine: Machine, output: Output | None) -> Outcome:
    """Run a written plan, and record its name and hash in the provenance."""
    path = path.expanduser()
    origin = {"written_plan": {"name": path.name, "sha256": InputFile.read(path).sha256}}
    return execute(Plan.read(path), machine, output and Output(output.path, output.report, origin))


@public
def replay(
    folder: _Folder,
    data: _DataAgain = None,
    statistic: _FunctionAgain = None,
    *,
    simulate: Simulator = None,
    workers: Workers = None,
    scheduler: Scheduler = None,
    client: Client = None,
) -> Supplement:
    """Run a saved run again from its folder, and compare.

    Example:
        print(bw.replay("pheno").summary()["outcome"])
    """
    machine, saved = Machine(workers, scheduler, client), RunFolder.open(folder)
    with machine.connected() as ready:
        return replayed(saved, _saved_plan(saved, data, statistic, simulate), ready)


@public
def resume(
    folder: _Folder,
    data: _DataAgain = None,
    statistic: _FunctionAgain = None,
    *,
    simulate: Simulator = None,
    replicates: Annotated[int | None, Option("", "Extend a finished run to this many.")] = None,
    out: Annotated[Place | None, Option("", "The longer run's folder. By default it is under bootwise-runs/.")] = None,
    report: Annotated[bool | None, Option("", "Whether the longer run has a report. By default, as the first.")] = None,
    workers: Workers = None,
    scheduler: Scheduler = None,
    client: Client = None,
) -> Result:
    """Finish an interrupted run, or extend a finished one.

    Example:
        longer = bw.resume("pheno", replicates=299, out="longer", report=False)
    """
    machine, saved = Machine(workers, scheduler, client), RunFolder.open(folder)
    plan = _saved_plan(saved, data, statistic, simulate)
    if replicates is not None:
        output = Output(out, saved.start().report if report is None else report)
        return Result.of(extend(saved, plan, machine, replicates, output))
    if report is not None:
        raise InputError("An interrupted run is finished as it began. Leave out --no-report, or give a larger -B too.")
    if out is not None:
        raise InputError("An interrupted run is finished in its own folder. Leave out --out, or give a larger -B too.")
    return Result.of(complete(saved, plan, machine))


def _saved_plan(folder: RunFolder, data: Any, statistic: Statistic | None, simulate: Simulator) -> Plan:
    estimator = None if statistic is None else _estimator(statistic, simulate)
    if simulate is not None and isinstance(estimator, PythonFunction):
        estimator = PythonFunction(estimator.function, simulate)
    return folder.plan(data, estimator)


def _estimator(statistic: Any, simulate: Simulator) -> Estimator:
    if isinstance(statistic, Estimator):
        return statistic
    if callable(statistic):
        return PythonFunction(statistic)
    texts = [statistic] if isinstance(statistic, str) else statistic
    if not isinstance(texts, Sequence) or not all(isinstance(text, str) for text in texts):
        raise InputError(f"A {type(statistic).__name__} is not a statistic. Give a name such as 'mean', or a function.")
    statistics = Statistics(list(texts))
    return PythonFunction(statistics.on_rows) if simulate is not None else statistics
