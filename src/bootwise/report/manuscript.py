"""A table for a manuscript, as text that any format can hold, and the one that suits any analysis."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

from bootwise.core.numbers import ABSENT
from bootwise.report.methods import methods_paragraph
from bootwise.report.sections import Summary
from bootwise.report.view import all_notes, page_row, without_failed_fits


@dataclass(frozen=True)
class Manuscript:
    """The first column names the rows, and the others hold numbers."""

    title: str
    header: Sequence[str]
    groups: Mapping[str, Sequence[Sequence[str]]]
    """The rows under each subheading, which is empty if there is none."""
    footnotes: Sequence[str]

    @classmethod
    def of(cls, title: str, groups: Mapping[str, Sequence[Mapping[str, str]]], notes: Sequence[str]) -> "Manuscript":
        """Make one from rows of cells by heading. Columns and groups that hold nothing are left out."""
        rows = [row for group in groups.values() for row in group]
        headings = dict.fromkeys(key for row in rows for key in row)
        header = [key for key in headings if any(row.get(key, "") not in ("", ABSENT) for row in rows)]
        cells = {name: [[row.get(key, "") for key in header] for row in own] for name, own in groups.items() if own}
        return cls(title, header, cells, [note for note in notes if note])

    def mapped(self, change: Callable[[str], str]) -> "Manuscript":
        """Give the table with each of its texts changed."""
        groups = {change(name): [list(map(change, row)) for row in rows] for name, rows in self.groups.items()}
        return Manuscript(change(self.title), list(map(change, self.header)), groups, list(map(change, self.footnotes)))


def plain_manuscript(summary: Summary) -> Manuscript:
    """Give a row for each result, with the run's methods and notes beneath."""
    summary, left_out = without_failed_fits(summary), ("CV%", "%RSE", "Asymptotic")
    rows = [page_row(name, row, summary) for name, row in summary["estimates"].items()]
    kept = [{heading: cell for heading, cell in row.items() if heading not in left_out} for row in rows]
    meaning = "SE is the standard deviation of the bootstrap replicates." if summary["replicates"]["attempted"] else ""
    return Manuscript.of(summary["title"], {"": kept}, [meaning, methods_paragraph(summary), *all_notes(summary)])
