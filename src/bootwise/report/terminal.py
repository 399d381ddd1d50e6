"""Sections as text for a terminal."""

import io
import re
import sys
from collections.abc import Sequence

from rich.console import Console
from rich.table import Table

from bootwise.report.columns import blocks
from bootwise.report.sections import Grid, Section

_PLAIN_WIDTH = 110


def printable(text: str) -> str:
    """Replace the control characters by which a label could drive the terminal."""
    return re.sub(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]", "\ufffd", text)


def as_text(sections: Sequence[Section]) -> str:
    """Give the sections as plain text of a fixed width."""
    buffer = io.StringIO()
    _show(
        sections,
        _console(file=buffer, width=_PLAIN_WIDTH, force_jupyter=False, force_terminal=False, legacy_windows=False),
    )
    return "\n".join(line.rstrip() for line in buffer.getvalue().splitlines())


def show(sections: Sequence[Section]) -> None:
    """Print the sections, styled only if the output is a terminal."""
    if sys.stdout.isatty():
        _show(sections, _console())
    else:
        print(as_text(sections))


def _console(**options: object) -> Console:
    return Console(markup=False, emoji=False, highlight=False, **options)  # type: ignore[arg-type]


def _show(sections: Sequence[Section], console: Console) -> None:
    for index, section in enumerate(sections):
        console.print(("\n" if index else "") + printable(section.heading), style="bold")
        if section.lead:
            console.print(printable(section.lead))
        if section.facts:
            console.print(_pairs(list(section.facts.items())))
        if section.grid and section.grid.rows:
            _show_grid(section.grid, console)
        for paragraph in section.paragraphs:
            console.print("\n" + printable(paragraph))
        if section.notes:
            console.line()
            console.print(_pairs([("•", note) for note in section.notes]))


def _pairs(pairs: list[tuple[str, str]]) -> Table:
    table = Table.grid(padding=(0, 1))
    table.add_column(style="dim", no_wrap=True)
    table.add_column(overflow="fold")
    for heading, text in pairs:
        table.add_row(printable(heading), printable(text))
    return table


def _show_grid(grid: Grid, console: Console) -> None:
    rows = [list(map(printable, row)) for row in grid.rows]
    for block in blocks(list(map(printable, grid.header)), rows, console.width):
        console.line()
        console.out("\n".join(block.header), style="bold")
        console.out(("-" if console.options.ascii_only else "─") * block.width)
        console.out("\n".join(block.rows))
