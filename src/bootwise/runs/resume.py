"""`resume`: finish an interrupted run, or extend a finished one in a new folder.

A fit and its replicates are kept together or not at all: where the replicates must be made again, so is the fit.
"""

import logging
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from bootwise.core.errors import InputError, listing
from bootwise.resampling.ledger import Ledger
from bootwise.runs.execution import Output, begin, carry_on
from bootwise.runs.folders import audit
from bootwise.runs.folders.blocks import read_blocks, remove_blocks
from bootwise.runs.folders.folder import START, RunFolder, Start, refuse_occupied
from bootwise.runs.folders.storage import FIT, has_fit_files, restored
from bootwise.runs.permutations.permutation import Permutation
from bootwise.runs.plans.analysis import Analysis, prepare
from bootwise.runs.plans.machine import Machine
from bootwise.runs.plans.plan import Plan
from bootwise.runs.records.provenance import Provenance, changed_software, provenance
from bootwise.runs.results.outcome import Outcome
from bootwise.runs.results.saved import opened, unchanged

log = logging.getLogger("bootwise")


def complete(folder: RunFolder, plan: Plan, machine: Machine) -> Outcome:
    """Finish an interrupted run in its own folder, keeping the saved replicates where that is safe."""
    if not folder.finished:
        with folder.held():
            if not folder.finished:  # The command that held it may have finished it.
                return _completed(folder, plan, machine)
    log.warning("The run in %s had already finished. To extend it, give a larger -B.", folder.path)
    return opened(Outcome, folder.path)


def _completed(folder: RunFolder, plan: Plan, machine: Machine) -> Outcome:
    start = folder.start()
    with folder.reading(START):
        unchanged(folder, plan, start.provenance)
        earlier, began = read_blocks(folder, start), str(start.provenance["started"])
        origin = {key: dict(start.provenance[key]) for key in ("written_plan", "extends") if key in start.provenance}
    # A block vouches for the start and the fit that it follows from. With none, neither is relied on.
    analysis, earlier = _continued(folder, plan, earlier, start.provenance, folder.read if folder.has(FIT) else None)
    record = provenance(analysis, saved=True)
    if earlier is None:
        remove_blocks(folder)
        start = Start({**record, "started": began, **origin}, start.report)
        folder.write(start.files())
    folder.remove_partial_files()
    with machine.pool(analysis.holds_gil) as pool:
        audit.append(folder.path, audit.entry("resumed", folder.path, record))
        return carry_on(analysis, pool, folder, start, earlier, Permutation.of(analysis))


def extend(folder: RunFolder, plan: Plan, machine: Machine, replicates: int, output: Output) -> Outcome:
    """Run to more replicates, in a new folder. The result is that of a run with this many replicates from the start."""
    refuse_occupied(output.path)
    saved = opened(Outcome, folder.path)
    before, had = saved.description["provenance"], saved.settings.replicates or 0
    if replicates <= had:
        raise InputError(f"The run in {folder.path} has {had:,} replicates. To extend it, give a larger -B.")
    plan = unchanged(folder, plan, before).with_settings(replicates=replicates)
    # More replicates may lead to another optimum than fewer did, so a run that went on from one begins afresh. So
    # does one with no checksums to show that its values are those that were saved.
    kept = None if folder.start().improvements or folder.checksums is None else saved.distribution.ledger
    analysis, earlier = _continued(folder, plan, kept, before, folder.stored if has_fit_files(folder) else None)
    origin = {"extends": {"run": folder.path.resolve().name, "replicates": had}}
    return begin(analysis, machine, replace(output, origin=origin), earlier)


def _continued(
    folder: RunFolder, plan: Plan, earlier: Ledger | None, before: Provenance, read_fit: Callable[[str], bytes] | None
) -> tuple[Analysis, Ledger | None]:
    """The saved fit with the saved attempts, or else a new fit with none. `read_fit` is None if no fit was saved."""
    if not earlier:
        return prepare(plan), None
    analysis = prepare(plan) if read_fit is None else restored(folder, plan, read_fit)
    if _is_reusable(earlier, analysis, before):
        return analysis, earlier
    return analysis if read_fit is None else prepare(plan), None


def _is_reusable(earlier: Ledger, analysis: Analysis, before: Provenance) -> bool:
    """Whether the saved attempts are what this run would make: so that no result mixes two kinds of arithmetic."""
    settings, last = analysis.plan.settings, range(len(earlier) - 1, len(earlier))
    if changed := changed_software(before, provenance(analysis, saved=True)):
        obstacle = f"this differs from the saved run in {listing(changed)}"
    elif settings.scheme == "balanced" and settings.replicates != before["settings"]["replicates"]:
        obstacle = "balanced draws depend on their number"
    elif not np.array_equal(analysis.bootstrap.attempt(last).values, earlier.values[-1:], equal_nan=True):
        obstacle = "the last saved replicate came out differently here"
    else:
        return True
    log.warning("Every replicate is fitted again, since %s.", obstacle)
    return False
