"""Findings about a run, which show themselves and can be saved beside it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import pandas as pd

from bootwise.core.errors import InputError, suggestion
from bootwise.core.symbols import encodable
from bootwise.report.numbering import Numbering
from bootwise.report.sections import Section
from bootwise.resampling.figures import Figure
from bootwise.runs.folders.enclosure import Enclosure, claimed_for
from bootwise.runs.folders.folder import RunFolder, json_text
from bootwise.runs.folders.pages import Page
from bootwise.runs.records.labels import key_table
from bootwise.runs.records.summary import plain
from bootwise.tables.output import csv_text


class Shown:
    """Shows its sections in a terminal and in a notebook."""

    def sections(self) -> Sequence[Section]:
        raise NotImplementedError

    def numbering(self) -> Numbering:
        """How its pages and figures show the units."""
        raise NotImplementedError

    def __repr__(self) -> str:
        from bootwise.report.terminal import as_text

        return encodable(as_text(self.sections()))

    def _repr_html_(self) -> str:
        from bootwise.report.page import fragment

        return fragment(self.sections(), self.numbering())


def plotted(figures: Sequence[Figure], name: str | None, numbering: Numbering) -> Any:
    """Draw the figure of this name, or the first, with the units numbered."""
    from bootwise.report.plots import draw

    named = {figure.name: figure for figure in figures}
    chosen = name or next(iter(named), "")
    if chosen not in named:
        raise InputError(f"There is no figure '{chosen}'. {suggestion(chosen, named)}")
    return draw(numbering.figure(named[chosen]))


@dataclass(frozen=True, eq=False, repr=False)
class Supplement(Shown):
    """Findings about a run: `content` for JSON, and `parts` for people.

    Example:
        checked = bw.load("pheno").check(seeds=0, seed=1)
        print(checked.summary()["verdicts"], checked.save("pheno"))
    """

    kind: str
    title: str
    content: dict[str, Any]
    parts: Sequence[Section]
    units: Numbering = field(default_factory=Numbering)
    tables: Mapping[str, pd.DataFrame] = field(default_factory=dict)
    """What is saved as CSV, by file name without its ending."""

    def summary(self) -> dict[str, Any]:
        """What the command prints with --json."""
        return dict(plain(self.content))

    def sections(self) -> Sequence[Section]:
        return self.parts

    def numbering(self) -> Numbering:
        return self.units

    def plot(self, name: str | None = None) -> Any:
        """One of the page's figures, by default the first, as a Matplotlib figure."""
        return plotted([figure for part in self.parts for figure in part.figures], name, self.units)

    def save(self, run: Path | str) -> Path:
        """Add a page under a run folder's checks/, beside any earlier ones. Gives its path."""
        from bootwise.report.page import page_files

        home, name = claimed_for(RunFolder.open(run), lambda home: home.claim_page(f"checks/{self.kind}"))
        folder, stem = Enclosure(home.place("checks")), name.removeprefix("checks/")
        files = page_files(self.title, self.parts, f"{stem}.html", self.units)
        folder.write(Page(self.title, self.parts).files(f"{stem}.html"))
        folder.write({name.replace("figures/", f"figures/{stem}-"): content for name, content in files.items()})
        serial = stem.removeprefix(self.kind)
        folder.write({f"{name}{serial}.csv": csv_text(table) for name, table in self.tables.items()})
        folder.write({f"{stem}.json": json_text(self.summary())})
        self._keep_key(home)
        return folder.path / f"{stem}.html"

    def _keep_key(self, home: Enclosure) -> None:
        """See that the folder holds the key to the units' numbers."""
        if self.units.columns and not home.has("units.csv"):
            home.write({"units.csv": csv_text(key_table(self.units.labels))})
