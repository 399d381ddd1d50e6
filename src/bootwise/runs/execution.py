"""Carry out a plan."""

import os
from dataclasses import dataclass, replace

from bootwise.errors import InputError
from bootwise.report.terminal import progress_bar
from bootwise.resampling.runner import Pool, Threads, available_cores
from bootwise.runs.analysis import prepare
from bootwise.runs.folder import RunFolder, refuse_occupied
from bootwise.runs.plan import Plan
from bootwise.runs.result import Result
from bootwise.runs.summary import describe


@dataclass(frozen=True)
class Machine:
    """Where to run. No result depends on it."""

    workers: int | None = None

    def __post_init__(self) -> None:
        if self.workers is not None and not (isinstance(self.workers, int) and 1 <= self.workers <= 1024):
            raise InputError(f"workers cannot be {self.workers!r}. Give a whole number from 1 to 1024.")

    def pool(self, holds_gil: bool = False) -> Pool:
        if holds_gil:
            from bootwise.resampling.processes import Processes

            return Processes(self.workers or available_cores())
        return Threads(self.workers or available_cores())


@dataclass(frozen=True)
class Output:
    path: str | os.PathLike[str] | None
    """None asks for a new folder under bootwise-runs/."""
    report: bool = True


def execute(plan: Plan, machine: Machine, output: Output | None = None) -> Result:
    refuse_occupied(output.path if output else None)
    analysis = prepare(plan)
    folder = RunFolder.create(output.path, analysis.plan) if output else None
    settings = analysis.plan.settings
    with progress_bar("Refitting", settings.replicates or 0) as advance:
        distribution = analysis.bootstrap.run(
            machine.pool(analysis.fitted.holds_gil), keep=lambda batch: advance(len(batch))
        )
    ledger = distribution.ledger.excluding(settings.exclude)
    distribution = replace(distribution, estimates=analysis.estimates, ledger=ledger)
    result = Result(
        describe(analysis, distribution), distribution, settings, lambda: analysis, folder.path if folder else None
    )
    if folder and output:
        result.finish(folder, output.report)
    return result
