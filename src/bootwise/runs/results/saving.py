"""Write a result into its folder: its first summary, and any later one."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any, TypeVar

from bootwise.runs.folders import audit
from bootwise.runs.folders.checksums import checksum_file
from bootwise.runs.folders.fit_files import fit_files
from bootwise.runs.folders.folder import START, SUMMARY, RunFolder, json_text
from bootwise.runs.folders.storage import distribution_files, figure_files, label_files
from bootwise.runs.records.labels import key_table
from bootwise.runs.results.outcome import Outcome
from bootwise.tables.output import csv_text

Saved = TypeVar("Saved", bound=Outcome)


def finish(result: Saved, folder: RunFolder, report: bool) -> Saved:
    """Write all that a run leaves. Gives the result as it was saved, with its folder and its history."""
    fitted, record = result.analysis.fitted, result.description["provenance"]
    line = audit.entry("finished", folder.path, record)
    description = {**result.description, "history": audit.history(folder.path, line)}
    result = replace(result, description=description, folder=folder.path)
    stored = distribution_files(result.distribution) | label_files(result.labels) | fit_files(result.analysis)
    if not fitted.views_follow_rule:
        stored |= figure_files(fitted.figures(result.findings()))
    folder.write(stored)
    folder.write(fitted.exports(result.distribution, result.analysis.bootstrap.scheme))
    files = _summary_files(result, report, with_tables=True)
    folder.write(checksum_file(stored | {START: folder.read(START), SUMMARY: files[SUMMARY]}) | files)
    audit.append(folder.path, line)
    return result


def summarise_again(result: Saved, run: Path, rule: Mapping[str, Any]) -> Saved:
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
