"""`FollowUp`: what most tools give back, and save as a folder of tables, figures and a page."""

from dataclasses import dataclass, field
from pathlib import Path

import pandas as pd

from bootwise.core.errors import InputError, suggestion
from bootwise.report.sections import Section
from bootwise.runs.folders.enclosure import Enclosure, claimed_for
from bootwise.runs.folders.folder import RunFolder, json_text
from bootwise.runs.folders.pages import Page
from bootwise.runs.results.supplement import Supplement
from bootwise.tables.output import csv_text


@dataclass(frozen=True, eq=False, repr=False)
class FollowUp(Supplement):
    """Further results from a run. Begin with `table`, `plot`, `methods` and `summary`.

    Example:
        found = bw.load("pheno").vpc(seed=1)
        print(found.table(), found.methods(), found.save("pheno"))
    """

    paragraph: str = ""
    apart: str = field(default="", kw_only=True)
    """The name of a folder of its own, if it is not kept with a run."""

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
        """Add a folder to the run, or to any folder if it is a model's or a forecast. Gives the path of its page."""
        saved, files = Enclosure(Path(run).expanduser()) if self.apart else RunFolder.open(run), self._page_files()
        files |= {f"{name}.csv": csv_text(table) for name, table in self.tables.items()}
        home, name = claimed_for(saved, lambda home: home.claim(self.apart or f"follow-ups/{self.kind}"))
        folder = Enclosure(home.place(name))
        folder.write(files | {"summary.json": json_text(self.summary())})
        self._keep_key(folder if self.apart else home)
        return folder.path / "report.html"

    def _page_files(self) -> dict[str, str | bytes]:
        from bootwise.report.page import page_files

        parts = [*self.parts, Section("Methods", paragraphs=[self.paragraph])]
        return page_files(self.title, parts, "report.html", self.units) | Page(self.title, parts).files("report.html")
