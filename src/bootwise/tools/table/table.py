"""`table`: a run's results as the table of a manuscript."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any

from bootwise.core.errors import InputError, suggestion
from bootwise.report.documents import ENDINGS, TEXT_FORMATS, document
from bootwise.report.manuscript import Manuscript
from bootwise.report.sections import Grid, Section
from bootwise.runs.folders.folder import RunFolder, json_text
from bootwise.runs.folders.pages import Page
from bootwise.runs.results.outcome import Outcome
from bootwise.tables.output import write_atomically
from bootwise.tools.options import RuleOptions
from bootwise.tools.table import ResultsTable
from bootwise.tools.table.layout import RunTable


@dataclass(frozen=True)
class Document:
    """The table in one format."""

    table: Manuscript
    kind: str
    content: bytes
    page: Page
    """The table with the units' labels, for `gather`."""

    @classmethod
    def of(cls, result: Outcome, kind: str | None, to: Path | None, rule: Mapping[str, Any]) -> "Document":
        """With no format given, it is that of the file's ending, or Markdown if there is no file."""
        by_ending = {ending: name for name, ending in ENDINGS.items()}.get(to.suffix.lower()) if to else "markdown"
        if kind is None and by_ending is None:
            raise InputError(f"The format cannot be told from {to}. End it in {', '.join(ENDINGS.values())}.")
        kind = kind or by_ending
        if kind not in ENDINGS:
            raise InputError(f"'{kind}' is not a format. {suggestion(str(kind), ENDINGS)}")
        if to and by_ending not in (None, kind):
            raise InputError(f"{to} would not open, since the format is {kind}. End its name in {ENDINGS[kind]}.")
        labelled = RunTable(result, rule).manuscript(by_name=kind == "csv")
        table = labelled.mapped(result.numbering(rule.get("show_labels")).text)
        return cls(table, kind, document(table, kind), _as_page(labelled))

    @property
    def text(self) -> str | None:
        """None for Word and Excel."""
        return self.content.decode("utf-8-sig") if self.kind in TEXT_FORMATS else None

    def write(self, path: Path) -> Path:
        """A file that is there may have been edited by hand, so it is never replaced."""
        if os.path.lexists(path) and not (path.is_file() and path.read_bytes() == self.content):
            raise InputError(f"{path} already exists. Give another name, or delete it first.")
        write_atomically(path, self.content)
        return path

    def save(self, run: Path) -> Path:
        """Add it to a new folder under the run's follow-ups/."""
        folder = RunFolder.open(run).addition("follow-ups/table")
        folder.write(self.page.files("report.html"))
        return self.write(folder.place(f"table{ENDINGS[self.kind]}"))


def table(result: Outcome, options: ResultsTable) -> Any:
    """Give the plain table or, with a format or a file, the manuscript's."""
    if options.format is None and options.to is None:
        return result.estimates_table(**_rule(options))
    path = None if options.to is None else Path(options.to).expanduser()
    made = Document.of(result, options.format, path, _rule(options))
    return made.write(path) if path else made.text or made.content


def command(result: Outcome, options: ResultsTable, as_json: bool) -> None:
    """Keep the manuscript's table with the run, and print it or say where it is."""
    from bootwise.report.terminal import printable

    assert result.folder is not None
    path = None if options.to is None else Path(options.to)
    made = Document.of(result, options.format, path, _rule(options))
    written = path and made.write(path)
    kept = made.save(result.folder)
    if as_json:
        places = {"folder": str(kept.parent), "file": str(written or kept), "format": made.kind}
        print(json_text(places | vars(made.table)), end="")
    elif made.text is None or written:
        print(printable(f"Saved in {written or kept}"))
    else:
        print(made.text, end="")


def _rule(options: ResultsTable) -> dict[str, Any]:
    return {each.name: getattr(options, each.name) for each in fields(RuleOptions)}


def _as_page(table: Manuscript) -> Page:
    """A subheading is a row that fills only its first cell."""
    rows: list[Sequence[str]] = []
    for heading, own in table.groups.items():
        rows += [*([[heading, *[""] * (len(table.header) - 1)]] if heading else []), *own]
    return Page(
        table.title,
        [Section(table.title, grid=Grid(table.header, rows), paragraphs=[*table.equations, *table.footnotes])],
    )
