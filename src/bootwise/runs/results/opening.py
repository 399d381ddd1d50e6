"""Open a saved run."""

import logging
import os
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any, TypeVar

from bootwise.core.errors import InputError, listing
from bootwise.resampling.capabilities import FitSummary, fit_summary
from bootwise.resampling.intervals.distribution import Distribution
from bootwise.runs.folders import format_1, format_2
from bootwise.runs.folders.folder import PLAN, START, SUMMARY, RunFolder
from bootwise.runs.folders.storage import JACKKNIFE, REPLICATES, read_distribution, read_figures, read_labels
from bootwise.runs.planning.analysis import Analysis, prepare
from bootwise.runs.planning.plan import FORMAT, Plan, of_function
from bootwise.runs.planning.settings import Settings
from bootwise.runs.records.labels import Labels
from bootwise.runs.records.provenance import Provenance, changed_files, changed_plan
from bootwise.runs.results.outcome import Outcome

Opened = TypeVar("Opened", bound=Outcome)
_SAME_OPTIMUM = 0.01
log = logging.getLogger("bootwise")


def opened(kind: type[Opened], path: str | os.PathLike[str]) -> Opened:
    """Open a finished run folder. No replicate is refitted, and no stored code is run."""
    folder = RunFolder.open(path)
    summary, distribution = folder.summary(), saved_distribution(folder)
    labels: Callable[[], Labels]
    if folder.checksums is None:
        format_1.verify(folder, summary, distribution)
        labels = partial(format_1.read_labels, folder, distribution.jackknife.labels)
    else:
        folder.stored(SUMMARY)
        labels = partial(dict, read_labels(folder))
        if "code_sha256" not in summary["provenance"]:
            labels = partial(_with_rare_levels, folder, labels(), distribution.jackknife.labels)
    for name in filter(folder.has_changed, (REPLICATES, JACKKNIFE)):
        log.warning("%s was edited or damaged after the run. The values as first saved are used.", folder.path / name)
    figures, record = read_figures(folder), summary["provenance"]
    description = {key: part for key, part in summary.items() if key not in ("interval", "estimates")}
    has_fit = not of_function(record["estimator"])
    settings, fit_again = Settings(**record["settings"]), partial(_fit_again, folder, description)
    if summary["format"] < 3:
        with folder.reading(SUMMARY):
            distribution = format_2.as_saved(distribution, summary, settings.rule, fit_again if has_fit else None)
    return kind(
        description | {"format": FORMAT},
        distribution,
        settings,
        fit_again,
        folder.path,
        saved_figures=figures if has_fit else figures or [],
        saved_labels=labels,
        has_fit=has_fit,
    )


def _with_rare_levels(folder: RunFolder, saved: Labels, left_out: Sequence[str]) -> Labels:
    """Earlier releases listed only the identifiers, so the rest of what pages hide is found from the folder's data."""
    return {**format_1.read_labels(folder, left_out), **saved}


def saved_distribution(folder: RunFolder) -> Distribution:
    """Read a finished run's distribution, in whichever format it has."""
    return format_1.read_distribution(folder) if folder.checksums is None else read_distribution(folder)


def unchanged(folder: RunFolder, plan: Plan, record: Provenance) -> Plan:
    """The plan, if it and its inputs are those that the run recorded."""
    witness = SUMMARY if folder.finished else START
    remedy = f"by the record in {witness}. Restore it, or run the plan again as a new run."
    if changed := changed_files(plan, record):
        raise InputError(f"Since the run, {changed[0]} has changed, {remedy}")
    if changed := changed_plan(plan, record):
        raise InputError(f"Since the run, {folder.path / PLAN} has changed in {listing(changed)}, {remedy}")
    return plan


def _fit_again(folder: RunFolder, description: Mapping[str, Any]) -> Analysis:
    analysis = prepare(unchanged(folder, folder.plan(), description["provenance"])).after(folder.start().improvements)
    saved: FitSummary | None = description.get("fit")
    then, now = (fit.get("ofv") if fit else None for fit in (saved, fit_summary(analysis.fitted)))
    if then is not None and now is not None and abs(now - then) > _SAME_OPTIMUM:
        log.warning(
            "The fit now ends at an objective of %.3f, but %s was saved at %.3f. Run its plan again.",
            *(now, folder.path, then),
        )
    return analysis
