"""Carry out a plan, saving each step so that an interruption loses nothing."""

import logging
import os
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from typing import Any

from bootwise.core.errors import Unfinished, as_unfinished
from bootwise.core.pool import Pool, allowed_cores
from bootwise.core.progress import progress_bar
from bootwise.resampling.intervals.distribution import Distribution
from bootwise.resampling.ledger import Ledger
from bootwise.runs.folders import audit
from bootwise.runs.folders.blocks import Blocks, remove_blocks
from bootwise.runs.folders.folder import RunFolder, Start, refuse_occupied, resuming
from bootwise.runs.permutations.permutation import Permutation
from bootwise.runs.plans.analysis import Analysis, prepare
from bootwise.runs.plans.machine import Machine
from bootwise.runs.plans.plan import Plan, of_function
from bootwise.runs.plans.settings import nulls_of
from bootwise.runs.records.provenance import now, provenance
from bootwise.runs.records.summary import describe, plain
from bootwise.runs.results.outcome import Kept, Outcome
from bootwise.runs.results.saved import finish


@dataclass(frozen=True)
class Output:
    """Where a run is saved, and whether it gets a page."""

    path: str | os.PathLike[str] | None
    """None asks for a new folder under bootwise-runs/."""
    report: bool = True
    origin: Mapping[str, Any] = field(default_factory=dict)
    """For the provenance: the written plan, or the run that this one extends."""


def execute(plan: Plan, machine: Machine, output: Output | None = None) -> Outcome:
    """Fit the original data, make the replicates, and save the run if there is an `output`."""
    refuse_occupied(output.path if output else None)
    token = allowed_cores.set(machine.workers)
    try:
        with machine.connected() as ready:  # A wrong address should not cost the user a whole fit.
            return begin(prepare(plan), ready, output)
    finally:
        allowed_cores.reset(token)


def begin(analysis: Analysis, machine: Machine, output: Output | None, earlier: Ledger | None = None) -> Outcome:
    """Run a prepared analysis from its start. `earlier` holds first attempts that need not be made again."""
    nulls_of(analysis.plan.settings.null, [estimate.name for estimate in analysis.estimates])
    test, record = Permutation.of(analysis), provenance(analysis, saved=output is not None)
    with machine.pool(analysis.holds_gil) as pool:
        if output is None:
            return _result(*_at_best_optimum(analysis, pool, earlier), record, test, pool)
        start = Start({**record, **output.origin}, output.report)
        folder = RunFolder.create(output.path, analysis.plan, start)
        with folder.held():
            audit.append(folder.path, audit.entry("started", folder.path, record))
            return carry_on(analysis, pool, folder, start, earlier, test)


def carry_on(
    analysis: Analysis, pool: Pool, folder: RunFolder, start: Start, earlier: Ledger | None, test: Permutation | None
) -> Outcome:
    """Make the remaining replicates of a run that has its folder, saving them as they come, and finish it."""
    blocks = Blocks(folder, waiting=[] if earlier is None else [earlier])

    def begin_again(better: Analysis) -> None:
        blocks.begin_again(replace(start, improvements=better.improvements), better)

    with _resumable(folder, blocks, analysis.plan):
        blocks.follow(start, analysis)
        found = _at_best_optimum(analysis, pool, earlier, blocks, begin_again)
        blocks.save()
        result = finish(_result(*found, start.provenance, test, pool), folder, start.report)
    remove_blocks(folder)
    return result


def _at_best_optimum(
    analysis: Analysis,
    pool: Pool,
    earlier: Ledger | None,
    blocks: Blocks | None = None,
    begin_again: Callable[[Analysis], None] = lambda better: None,
) -> tuple[Analysis, Distribution]:
    """Make the replicates, and make them again for as long as they lead the original data to a better optimum."""
    while True:
        distribution = _attempts(analysis, pool, earlier, blocks)
        better = analysis.improved(analysis.promising_starts(distribution.ledger))
        if better is None:
            return analysis, distribution
        logging.getLogger("bootwise").warning("A replicate led to a better optimum. The run starts again from there.")
        begin_again(better)
        analysis, earlier = better, None


def _attempts(analysis: Analysis, pool: Pool, earlier: Ledger | None, blocks: Blocks | None) -> Distribution:
    with progress_bar("Refitting", analysis.bootstrap.scheme.replicates, len(earlier or ())) as advance:

        def keep(batch: Ledger) -> None:
            advance(len(batch))
            if blocks is not None:
                blocks.add(batch)

        return analysis.bootstrap.run(pool, earlier, keep)


def _result(
    analysis: Analysis, distribution: Distribution, record: Mapping[str, Any], test: Permutation | None, pool: Pool
) -> Outcome:
    permuted = {} if test is None else {"permutation": plain(test.run(pool))}
    distribution = replace(distribution, estimates=analysis.estimates)
    return Outcome(
        describe(analysis, distribution, {**record, "finished": now()}) | permuted,
        distribution,
        analysis.plan.settings,
        Kept(analysis),
    )


@contextmanager
def _resumable(folder: RunFolder, blocks: Blocks, plan: Plan) -> Iterator[None]:
    remedy = f"Finish the run with: {resuming(folder.path)}"
    if of_function(plan.estimator.plan()):
        remedy = f"Finish the run with: bw.resume({str(folder.path)!r}, data, function)"
    try:
        with as_unfinished():
            yield
    except (KeyboardInterrupt, Unfinished) as error:
        with suppress(Unfinished):
            blocks.save()
        if isinstance(error, Unfinished):
            raise Unfinished(f"{error} {remedy}") from error.__cause__
        logging.getLogger("bootwise").warning("Interrupted. %s", remedy)
        raise
