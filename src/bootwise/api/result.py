"""`Result`: what a bootstrap gives back."""

from dataclasses import dataclass, fields, replace
from pathlib import Path
from typing import Unpack

import pandas as pd

from bootwise.core.errors import InputError
from bootwise.core.options import Place
from bootwise.runs.folders.folder import RunFolder, Start
from bootwise.runs.results.outcome import Outcome, RuleKeywords
from bootwise.runs.results.saved import finish, summarise_again
from bootwise.tools.registry import Tools


@dataclass(frozen=True, eq=False, repr=False)
class Result(Outcome, Tools):
    """A finished run. Begin with `result[name]`, `table`, `plot`, `methods` and `summary`.

    Methods with `**rule` take `interval`, `level`, `side`, `null`, `simultaneous`, `min_valid` and `show_labels`, and
    refit nothing.

    Example:
        result = bw.load("pheno")
        print(result["tvcl"].lower, list(result), result.summary(level=0.9)["estimates"]["tvcl"]["lower"])
    """

    @classmethod
    def of(cls, outcome: Outcome) -> "Result":
        return cls(**{each.name: getattr(outcome, each.name) for each in fields(outcome)})

    @property
    def predictions(self) -> pd.DataFrame:
        """For a PK model, a row for each observation, with its predictions and residuals."""
        return self._pk_table("predictions")

    @property
    def individuals(self) -> pd.DataFrame:
        """For a PK model, a row for each subject, with its random effects."""
        return self._pk_table("individuals")

    @property
    def profiles(self) -> pd.DataFrame:
        """For an NCA, a row for each profile, with its parameters and flags."""
        return self._pk_table("profiles", "an NCA")

    def _pk_table(self, name: str, owner: str = "a PK model") -> pd.DataFrame:
        tables = self.analysis.fitted.tables(self.findings()) if self.has_fit else {}
        if name not in tables:
            raise InputError(f"Only the result of {owner} has `{name}`. For a curve's values, use predict().")
        return tables[name]

    def save(self, path: Place, report: bool = True) -> Path:
        """Write a run folder. One that already holds anything is refused."""
        if self.folder is not None and self.folder.is_dir():
            return RunFolder(self.folder).copy_to(path)
        plan = self.analysis.plan
        record = {**self.description["provenance"], "data_sha256": plan.source.file.sha256}
        folder = RunFolder.create(path, plan, Start(record, report, self.analysis.improvements))
        finish(replace(self, description={**self.description, "provenance": record}), folder, report)
        return folder.path

    def report(self, **rule: Unpack[RuleKeywords]) -> "Result":
        """Add a summary and a page to the run folder, under reports/. Gives the result under that rule."""
        if self.folder is None:
            raise InputError("This result has no folder. Save it first: bw.load(result.save(path)).report()")
        return summarise_again(self, self.folder, rule)
