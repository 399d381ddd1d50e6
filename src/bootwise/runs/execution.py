"""Carry out a plan."""

import os
from dataclasses import dataclass, replace

from bootwise.report.terminal import progress_bar
from bootwise.runs.analysis import prepare
from bootwise.runs.folder import RunFolder, refuse_occupied
from bootwise.runs.machine import Machine
from bootwise.runs.plan import Plan
from bootwise.runs.result import Result
from bootwise.runs.summary import describe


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
