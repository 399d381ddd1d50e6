"""Save a result in its folder, add later summaries to it, and open it again."""

import logging
import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any, TypeVar

from bootwise.core.errors import InputError, listing
from bootwise.report.notes import worded
from bootwise.resampling.estimator import FitSummary
from bootwise.resampling.intervals.distribution import Distribution
from bootwise.resampling.intervals.estimate import Estimate
from bootwise.runs.folders import audit, format_1, format_2
from bootwise.runs.folders.folder import PLAN, START, SUMMARY, RunFolder, checksum_file, json_text
from bootwise.runs.folders.storage import (
    ESTIMATES,
    JACKKNIFE,
    REPLICATES,
    distribution_files,
    figure_files,
    fit_files,
    has_fit_files,
    label_files,
    read_distribution,
    read_figures,
    read_labels,
    restored,
)
from bootwise.runs.plans.analysis import Analysis, prepare
from bootwise.runs.plans.plan import FORMAT, Plan, of_function
from bootwise.runs.plans.settings import Settings
from bootwise.runs.records.labels import Labels, key_table
from bootwise.runs.records.provenance import Provenance, changed_files, changed_plan
from bootwise.runs.records.summary import description_of
from bootwise.runs.results.outcome import Outcome
from bootwise.tables.output import csv_text

AnyOutcome = TypeVar("AnyOutcome", bound=Outcome)
_SAME_OBJECTIVE = 0.01
log = logging.getLogger("bootwise")


def opened(kind: type[AnyOutcome], path: str | os.PathLike[str]) -> AnyOutcome:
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
    with folder.reading(SUMMARY):
        description = description_of(summary) if summary["format"] >= 3 else format_2.description_of(summary)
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


def finish(result: AnyOutcome, folder: RunFolder, report: bool) -> AnyOutcome:
    """Write all that a run leaves. Gives the result as it was saved, with its folder and its history."""
    fitted, record = result.analysis.fitted, result.description["provenance"]
    line = audit.entry("finished", folder.path, record)
    description = {**result.description, "history": audit.history(folder.path, line)}
    result = replace(result, description=description, folder=folder.path)
    stored = distribution_files(result.distribution) | label_files(result.labels) | fit_files(result.analysis)
    if not fitted.views_follow_rule:
        stored |= figure_files(fitted.figures(result.findings()))
    folder.write(stored)
    for name, text in fitted.exports(result.distribution, result.analysis.bootstrap.scheme).items():
        folder.write({name: text if isinstance(text, str) else "".join(f"{worded(note)}\n" for note in text)})
    files = _summary_files(result, report, with_tables=True)
    folder.write(checksum_file(stored | {START: folder.read(START), SUMMARY: files[SUMMARY]}) | files)
    audit.append(folder.path, line)
    return result


def summarise_again(result: AnyOutcome, run: Path, rule: Mapping[str, Any]) -> AnyOutcome:
    """Write a new summary under reports/, which leaves the first as it is."""
    settings, record = result.settings.under(rule), result.description["provenance"]
    first = audit.entry("finished", run, record) | {"time": record["finished"]}
    line = audit.entry("summarised", run, record, settings.model_dump())
    description = {**result.description, "history": audit.history(run, line, first)}
    again = replace(result, description=description, settings=settings)
    follows = again.saved_figures is None and again.analysis.fitted.views_follow_rule
    files = _summary_files(again, report=True, with_tables=follows)
    folder = RunFolder(run).addition("reports/report")
    folder.write(files)
    audit.append(run, line)
    return replace(again, page=folder.path / "report.html")


def _summary_files(result: Outcome, report: bool, with_tables: bool) -> dict[str, str | bytes]:
    """summary.json comes last, since it marks a run as finished."""
    summary, numbering = result.summary(), result.numbering()
    tables = result.analysis.fitted.tables(result.findings()) if with_tables else {}
    tables = tables | ({"units": key_table(result.labels)} if result.numbering(False).columns else {})
    tables |= {"groups": result.groups()} if "groups" in summary else {}
    files: dict[str, str | bytes] = {f"{name}.csv": csv_text(table) for name, table in tables.items()}
    if report:
        from bootwise.report.page import page_files
        from bootwise.report.run_page import run_sections

        sections = run_sections(numbering.summary(summary), result.figures(), result.distribution.reasons)
        files |= page_files(summary["title"], sections, "report.html", numbering)
    return files | {SUMMARY: json_text(summary)}
