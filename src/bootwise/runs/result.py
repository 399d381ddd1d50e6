"""`Result`: what a bootstrap gives back."""

import os
import shutil
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

import pandas as pd

from bootwise.errors import InputError, suggestion
from bootwise.report.histograms import histograms
from bootwise.report.view import Section, overview
from bootwise.resampling.distribution import Distribution, Findings
from bootwise.resampling.figures import Figure
from bootwise.runs import checks
from bootwise.runs.analysis import Analysis
from bootwise.runs.folder import RunFolder, json_text, refuse_occupied
from bootwise.runs.machine import Machine
from bootwise.runs.settings import Settings
from bootwise.runs.storage import distribution_files, replicates_frame
from bootwise.runs.summary import summarise, tested
from bootwise.runs.supplement import Shown, Supplement, plotted
from bootwise.tables.documents import checked
from bootwise.tables.writing import csv_text

_RULE_OPTIONS = ("interval", "level", "side", "null", "min_valid")
_COLUMNS = ["estimate", "se", "bias", "lower", "upper", "method", "valid", "status"]


@dataclass(frozen=True, eq=False, repr=False)
class Result(Shown):
    """Methods with `**rule` take `interval`, `level`, `side`, `null` and `min_valid`, and refit nothing."""

    description: Mapping[str, Any]
    distribution: Distribution
    settings: Settings
    get_analysis: Callable[[], Analysis]
    folder: Path | None = None
    """Where the run is saved, if it is."""
    has_fit: bool = True
    """False for a loaded run of a Python function, whose fit cannot be made again."""
    _findings: dict[Any, Findings] = field(default_factory=dict)

    @cached_property
    def analysis(self) -> Analysis:
        """The data and the original fit. A loaded run makes them again from its folder when they are first needed."""
        return self.get_analysis()

    @cached_property
    def replicates(self) -> pd.DataFrame:
        """A row per attempt."""
        return replicates_frame(self.distribution)

    def table(self, **rule: Any) -> pd.DataFrame:
        """A row per result."""
        rows = tested(self.findings(**rule).rows, self._settings(rule).null)
        table = pd.DataFrame.from_dict(rows, orient="index").rename_axis("name")
        table = table[_COLUMNS + ["excludes_null"] * ("excludes_null" in table)]
        return table.astype(dict.fromkeys(_COLUMNS[:5], float))

    def summary(self, **rule: Any) -> dict[str, Any]:
        """What summary.json holds."""
        return summarise(self.description, self.findings(**rule), self._settings(rule).null)

    def predict(self, new: Any, **rule: Any) -> pd.DataFrame:
        """A curve's fit and bands at new values of its predictors: a sequence, a mapping of columns or a table."""
        return self.analysis.fitted.predict(self.findings(**rule), new)

    def findings(self, **rule: Any) -> Findings:
        chosen = self._settings(rule).rule
        return self._findings.setdefault(chosen, Findings(self.distribution, chosen))

    def figures(self, **rule: Any) -> list[Figure]:
        findings = self.findings(**rule)
        own = self.analysis.fitted.figures(findings) if self.has_fit else []
        return sorted([*histograms(findings), *own], key=lambda figure: not figure.leading)

    def plot(self, name: str | None = None, **rule: Any) -> Any:
        """One of the report's figures, by default the first, as a Matplotlib figure."""
        return plotted(self.figures(**rule), name)

    def check(self, *, workers: int | None = None, **options: Any) -> Supplement:
        """Model checks, influence and seed sensitivity. The options are `ppc`, `simulations`, `seeds` and `seed`."""
        return checks.check(self, Machine(workers), options)

    def coverage(self, *, workers: int | None = None, **options: Any) -> Supplement:
        """How often each interval covers, in simulated studies. The options are `studies`, `replicates` and `seed`."""
        return checks.coverage(self, Machine(workers), options)

    def save(self, path: str | os.PathLike[str], report: bool = True) -> Path:
        """Write a run folder. One that already holds anything is refused."""
        if self.folder is not None and self.folder.is_dir():
            refuse_occupied(path)
            return Path(shutil.copytree(self.folder, path, dirs_exist_ok=True))
        folder = RunFolder.create(path, self.analysis.plan)
        self.finish(folder, report)
        return folder.path

    def finish(self, folder: RunFolder, report: bool) -> None:
        folder.write(distribution_files(self.distribution))
        folder.write(self.analysis.fitted.exports(self.distribution, self.analysis.bootstrap.scheme))
        # Data in memory have a file, and so a hash, only from now on.
        self.description["provenance"]["data_sha256"] = self.analysis.plan.source.file.sha256
        folder.write(self.summary_files(report))

    def summary_files(self, report: bool, **rule: Any) -> dict[str, str | bytes]:
        """The files that depend on the rule for intervals, with summary.json last."""
        summary = self.summary(**rule)
        tables = self.analysis.fitted.tables(self.findings(**rule)) if self.has_fit else {}
        files: dict[str, str | bytes] = {f"{name}.csv": csv_text(table) for name, table in tables.items()}
        if report:
            from bootwise.report.page import page_files
            from bootwise.report.run_page import run_sections

            files |= page_files(summary["title"], run_sections(summary, self.figures(**rule)), "report.html")
        return files | {"summary.json": json_text(summary)}

    def sections(self, **rule: Any) -> list[Section]:
        return [overview(self.summary(**rule))]

    def _settings(self, rule: Mapping[str, Any]) -> Settings:
        for key in rule.keys() - set(_RULE_OPTIONS):
            raise InputError(f"'{key}' cannot be changed after a run. {suggestion(key, _RULE_OPTIONS)}")
        changes = {key: value for key, value in rule.items() if value is not None}
        return checked(Settings, self.settings.model_dump() | changes) if changes else self.settings
