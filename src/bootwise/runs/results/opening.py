"""Open a saved run."""

import logging
import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any, TypeVar

from bootwise.core.errors import InputError, listing
from bootwise.resampling.estimator import FitSummary
from bootwise.resampling.intervals.distribution import Distribution
from bootwise.resampling.intervals.estimate import Estimate
from bootwise.runs.folders import format_1, format_2
from bootwise.runs.folders.fit_files import has_fit_files, restored
from bootwise.runs.folders.folder import PLAN, START, SUMMARY, RunFolder
from bootwise.runs.folders.storage import ESTIMATES, JACKKNIFE, REPLICATES, read_distribution, read_figures, read_labels
from bootwise.runs.planning.analysis import Analysis, prepare
from bootwise.runs.planning.plan import FORMAT, Plan, of_function
from bootwise.runs.planning.settings import Settings
from bootwise.runs.records.labels import Labels
from bootwise.runs.records.provenance import Provenance, changed_files, changed_plan
from bootwise.runs.results.outcome import Outcome

Opened = TypeVar("Opened", bound=Outcome)
_SAME_OBJECTIVE = 0.01
log = logging.getLogger("bootwise")


def opened(kind: type[Opened], path: str | os.PathLike[str]) -> Opened:
    """Open a finished run folder. Nothing is fitted again, and no stored code is run."""
    folder = RunFolder.open(path)
    summary, distribution = folder.summary(), saved_distribution(folder)
    labels: Callable[[], Labels]
    if folder.checksums is None:
        format_1.verify(folder, summary, distribution)
        labels = partial(format_1.read_labels, folder, distribution.jackknife.labels, distribution.estimates)
    else:
        folder.stored(SUMMARY)
        labels = partial(dict, read_labels(folder))
        if "code_sha256" not in summary["provenance"]:
            labels = partial(_with_rare_levels, folder, labels(), distribution)
    for name in filter(folder.has_changed, (REPLICATES, JACKKNIFE)):
        log.warning("%s was edited or damaged after the run. The values as first saved are used.", folder.path / name)
    figures, record = read_figures(folder), summary["provenance"]
    description = {key: part for key, part in summary.items() if key not in ("interval", "estimates")}
    has_fit = not of_function(record["estimator"])
    settings, analysis = Settings(**record["settings"]), _SavedAnalysis(folder, description, distribution.estimates)
    if summary["format"] < 3:
        with folder.reading(SUMMARY):
            distribution = format_2.as_saved(distribution, summary, settings.rule, analysis if has_fit else None)
    return kind(
        description | {"format": FORMAT},
        distribution,
        settings,
        analysis,
        folder.path,
        saved_figures=figures if has_fit else figures or [],
        saved_labels=labels,
        has_fit=has_fit,
    )


def _with_rare_levels(folder: RunFolder, saved: Labels, distribution: Distribution) -> Labels:
    """Earlier releases listed only the identifiers, so the rest of what pages hide is found from the folder's data."""
    return {**format_1.read_labels(folder, distribution.jackknife.labels, distribution.estimates), **saved}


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


@dataclass(eq=False)
class _SavedAnalysis:
    """Gives a finished run's data and fit, which are read from its folder when they are first needed."""

    folder: RunFolder
    description: Mapping[str, Any]
    estimates: Sequence[Estimate]

    def __call__(self) -> Analysis:
        return self._analysis

    def __getstate__(self) -> dict[str, Any]:
        return {name: part for name, part in vars(self).items() if name != "_analysis"}

    @cached_property
    def _analysis(self) -> Analysis:
        folder = self.folder
        plan = unchanged(folder, folder.plan(), self.description["provenance"])
        if has_fit_files(folder):
            return restored(folder, plan, folder.stored)
        with folder.reading(f"{SUMMARY} or {ESTIMATES}"):
            analysis = prepare(plan, format_2.reported(folder, self.description, self.estimates))
        saved: FitSummary | None = self.description.get("fit")
        then, now = (fit.get("ofv") if fit else None for fit in (saved, analysis.fitted.fit))
        if then is not None and now is not None and abs(now - then) > _SAME_OBJECTIVE:
            log.warning(
                "This release gives an objective of %.3f, but %s was saved at %.3f. Run its plan again.",
                *(now, folder.path, then),
            )
        return analysis
