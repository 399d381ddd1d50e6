"""What the commands on a finished run share: their options, and a folder of tables, figures and a page."""

import secrets
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import pandas as pd
from pydantic import Field

from bootwise.core.build import code_sha256, release
from bootwise.core.errors import InputError, suggestion
from bootwise.report.sections import Section
from bootwise.runs.folders.additions import claimed_for
from bootwise.runs.folders.enclosure import Enclosure
from bootwise.runs.folders.folder import RunFolder, json_text
from bootwise.runs.folders.pages import Page
from bootwise.runs.records.summary import has_estimate
from bootwise.runs.results.outcome import Outcome
from bootwise.runs.results.supplement import Supplement
from bootwise.tables.documents import Schema, checked
from bootwise.tables.writing import csv_text


class Seeded(Schema):
    """The option that every such command has."""

    seed: int = Field(default_factory=lambda: secrets.randbits(32), ge=0, lt=2**63)

    @classmethod
    def read(cls, result: Outcome, given: Mapping[str, Any]) -> Self:
        if not has_estimate(result.distribution):
            raise InputError("This run has no estimate to go on from. Get the original fit to converge.")
        return checked(cls, {key: value for key, value in given.items() if value is not None})

    def record(self) -> dict[str, Any]:
        """What it takes, beside the run, to make the same again."""
        options = self.model_dump(mode="json")
        return {"seed": self.seed, "options": options, "version": release(), "code_sha256": code_sha256()}


@dataclass(frozen=True, eq=False, repr=False)
class FollowUp(Supplement):
    """Further results from a run. Begin with `table`, `plot`, `methods` and `summary`."""

    paragraph: str = ""

    def table(self, name: str | None = None) -> pd.DataFrame:
        """One of its tables, by default the first."""
        chosen = name or next(iter(self.tables))
        if chosen not in self.tables:
            raise InputError(f"There is no table '{chosen}'. {suggestion(chosen, self.tables)}")
        return self.tables[chosen].copy()

    def methods(self) -> str:
        """A paragraph on the methods, for a paper."""
        return self.units.text(self.paragraph)

    def save(self, run: Path | str) -> Path:
        """Add a folder under the run's follow-ups/, beside any earlier ones. Gives the path of its page."""
        saved, files = RunFolder.open(run), self._page_files()
        files |= {f"{name}.csv": csv_text(table) for name, table in self.tables.items()}
        home, name = claimed_for(saved, lambda home: home.claim(f"follow-ups/{self.kind}"))
        folder = Enclosure(home.place(name))
        folder.write(files | {"summary.json": json_text(self.summary())})
        self._keep_key(home)
        return folder.path / "report.html"

    def _page_files(self) -> dict[str, str | bytes]:
        from bootwise.report.page import page_files

        parts = [*self.parts, Section("Methods", paragraphs=[self.paragraph])]
        return page_files(self.title, parts, "report.html", self.units) | Page(self.title, parts).files("report.html")
