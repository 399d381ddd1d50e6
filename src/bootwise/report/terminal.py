"""Sections as text for a terminal."""

import io
import re
import sys
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from rich.cells import cell_len, chop_cells
from rich.console import Console
from rich.table import Table

from bootwise.report.sections import Grid, Section

_PLAIN_WIDTH = 110
_GAP = "  "
_KEPT_WHOLE = 26
"""A cell of up to this width, such as an interval, stays on one line."""


@dataclass(frozen=True)
class _TextBlock:
    """Some of a table's columns, as lines of text."""

    header: list[str]
    rows: list[str]
    width: int


def blocks(header: Sequence[str], rows: Sequence[Sequence[str]], width: int) -> Iterator[_TextBlock]:
    """Lay out a table, with no name or interval broken.

    Columns that do not fit go into further blocks, which repeat those that name the rows.
    """
    rows = [[*row, *[""] * (len(header) - len(row))] for row in rows]
    columns, worded = list(zip(*rows)), Grid(header, rows).worded
    whole = [max(map(cell_len, (heading, *cells))) for heading, cells in zip(header, columns)]
    least = [max(1, _longest_word(heading), *map(_least, cells)) for heading, cells in zip(header, columns)]
    least[0] = min(least[0], max(width // 2, width - len(_GAP) - max(least[1:], default=0)))
    naming = _naming(rows, least, width)
    room = max(1, width - _span(least[:naming]) - len(_GAP))
    least[naming:] = [min(each, room) for each in least[naming:]]
    # A table that is only just too wide gives up a space between its first columns, and so stays in one block.
    excess = _span(least) - width
    tight = excess if 0 < excess <= len(least) // 2 else 0
    for chosen in _parted(least, naming, width + tight):
        widths = _widened([least[i] for i in chosen], [whole[i] for i in chosen], width)
        left = [not i or i in worded for i in chosen]
        lines = [line for row in rows for line in _lines([row[i] for i in chosen], widths, tight, left)]
        yield _TextBlock(
            _lines([header[i] for i in chosen], widths, tight, left, at_foot=True), lines, _span(widths) - tight
        )


def _span(widths: Sequence[int]) -> int:
    return sum(widths) + len(_GAP) * (len(widths) - 1)


def _longest_word(text: str) -> int:
    return max(map(cell_len, text.split()), default=0)


def _least(cell: str) -> int:
    size = cell_len(cell)
    return size if size <= _KEPT_WHOLE else max(_KEPT_WHOLE, _longest_word(cell))


def _naming(rows: Sequence[Sequence[str]], least: Sequence[int], width: int) -> int:
    """Count the leading columns that it takes to tell the rows apart, as far as they leave room for any other."""
    count = 1
    while count + 1 < len(least) and len({tuple(row[:count]) for row in rows}) < len(rows):
        if _span([*least[: count + 1], max(least[count + 1 :])]) > width:
            break
        count += 1
    return count


def _parted(least: Sequence[int], naming: int, width: int) -> Iterator[list[int]]:
    chosen = list(range(naming))
    for column in range(naming, len(least)):
        if len(chosen) > naming and _span([least[i] for i in (*chosen, column)]) > width:
            yield chosen
            chosen = list(range(naming))
        chosen.append(column)
    yield chosen


def _widened(least: Sequence[int], whole: Sequence[int], width: int) -> list[int]:
    """Share out the spare room, first to the columns that need least to stay on one line."""
    widths, spare = list(least), max(0, width - _span(least))
    for done, column in enumerate(sorted(range(len(least)), key=lambda i: whole[i] - least[i])):
        added = max(0, min(whole[column] - least[column], spare // (len(least) - done)))
        widths[column] += added
        spare -= added
    return widths


def _lines(
    cells: Sequence[str], widths: Sequence[int], tight: int, left: Sequence[bool], at_foot: bool = False
) -> list[str]:
    """Lay out one row. Its first `tight` gaps are of one space, and `left` says which cells are flush left."""
    wrapped = [_wrapped(cell, width) for cell, width in zip(cells, widths)]
    height = max(map(len, wrapped))
    padded = []
    for position, (lines, width) in enumerate(zip(wrapped, widths)):
        blank = [""] * (height - len(lines))
        spaced = [(line, " " * (width - cell_len(line))) for line in (blank + lines if at_foot else lines + blank)]
        gap = "" if not position else " " if position <= tight else _GAP
        padded.append([gap + (line + spaces if left[position] else spaces + line) for line, spaces in spaced])
    return ["".join(parts).rstrip() for parts in zip(*padded)]


def _wrapped(text: str, width: int) -> list[str]:
    """Break at spaces. A word that is wider than its column breaks after punctuation, or else where it must."""
    if cell_len(text) <= width and text.isprintable():
        return [text]
    lines = [""]
    for word in text.split():
        parts = [word] if cell_len(word) <= width else re.split(r"(?<=[:_,/])(?=.)", word)
        for position, piece in enumerate(piece for part in parts for piece in chop_cells(part, width)):
            longer = lines[-1] + (" " if not position and lines[-1] else "") + piece
            lines[-1:] = [longer] if cell_len(longer) <= width else [lines[-1], piece]
    return lines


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
        if section.steps:
            console.print("\nWhat to do", style="bold")
            console.print(_pairs([(f"{number}.", step) for number, step in enumerate(section.steps, 1)]))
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
