"""A manuscript's table as CSV, Markdown, LaTeX, Word or Excel. In each, a user's text stays text."""

import io
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import Any

import pandas as pd

from bootwise.report.manuscript import Manuscript
from bootwise.report.terminal import printable
from bootwise.tables.output import csv_text

_NUMBER = re.compile(r"-?\d+(?:\.(\d+))?(e[+-]\d+)?")
_LATEX = {mark: rf"\{mark}" for mark in "&%$#_{}"} | {mark: f"{{{mark}}}" for mark in "[]*"}
_LATEX |= {
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "`": r"\textasciigrave{}",
    '"': r"\texttt{\char34}",
}
_GREEK = (
    "alpha beta gamma delta epsilon zeta eta theta iota kappa lambda mu nu xi - pi rho varsigma sigma tau upsilon phi"
)
_SYMBOLS = {chr(ord("α") + i): name for i, name in enumerate(f"{_GREEK} chi psi omega".split()) if name != "-"}
_SYMBOLS |= {"µ": "mu", "Δ": "Delta", "Σ": "Sigma", "Ω": "Omega", "∞": "infty", "≥": "geq", "≤": "leq", "√": "surd"}
_SYMBOLS |= {"×": "times", "≠": "neq", "±": "pm", "·": "cdot"}
_LATEX |= {mark: rf"$\{name}$" for mark, name in _SYMBOLS.items()}
_LATEX |= {"−": "$-$", "–": "--", "²": r"\textsuperscript{2}", "½": r"$_{1/2}$"}
_MINUS = re.compile(r"(?<![\w.)\]])-(?=[\d∞])")
_EXPONENT = re.compile(r"\^(\d+(?:\.\d+)?(?![\w.]\w)|\(-\d+(?:\.\d+)?\))")


def document(table: Manuscript, kind: str) -> bytes:
    """Write the table in one of the `WRITERS`' formats."""
    content = WRITERS[kind](table.mapped(lambda text: printable(" ".join(text.split()))))
    return content.encode() if isinstance(content, str) else content


def _lines(table: Manuscript) -> Iterator[tuple[bool, Sequence[str]]]:
    """Each line of the body, and whether it is a subheading."""
    for heading, rows in table.groups.items():
        if heading:
            yield True, [heading, *[""] * (len(table.header) - 1)]
        yield from ((False, row) for row in rows)


def _beneath(table: Manuscript) -> list[str]:
    return [*table.equations, *table.footnotes]


def _pieces(equation: str) -> Iterator[tuple[str, bool]]:
    """An equation's text in turn, with true minus signs, and whether each piece is an exponent."""
    for place, text in enumerate(_EXPONENT.split(equation)):
        yield _MINUS.sub("−", text.strip("()") if place % 2 else text), bool(place % 2)


def _signed(table: Manuscript) -> Manuscript:
    """With true minus signs in the cells of numbers."""
    groups = {
        heading: [[row[0], *(_MINUS.sub("−", cell) for cell in row[1:])] for row in rows]
        for heading, rows in table.groups.items()
    }
    return replace(table, groups=groups)


def _csv(table: Manuscript) -> str:
    """Subheadings and footnotes are rows that fill only their first cell."""
    rows = [row for _, row in _lines(table)] + [[note, *[""] * (len(table.header) - 1)] for note in _beneath(table)]
    return "\ufeff" + csv_text(pd.DataFrame(rows, columns=table.header))


def _markdown(table: Manuscript) -> str:
    table = table.mapped(lambda text: re.sub(r"[\\`*\[\]<>|#&~$@^]|(?<![^\W_])_|_(?![^\W_])", r"\\\g<0>", text))
    rule = ["---", *["---:"] * (len(table.header) - 1)]
    body = [[f"**{row[0]}**", *row[1:]] if heads else row for heads, row in _lines(table)]
    grid = "\n".join(f"| {' | '.join(row)} |" for row in (table.header, rule, *body))
    return "\n\n".join([f"**{table.title}**", grid, *_beneath(table)]) + "\n"


def _latex(table: Manuscript) -> str:
    """Write the table as LaTeX that needs no package. A comment after each row names its results in the run."""

    def escaped(text: str) -> str:
        return text.translate(str.maketrans(_LATEX))

    equations = [
        "".join(rf"\textsuperscript{{{escaped(text)}}}" if raised else escaped(text) for text, raised in _pieces(each))
        for each in table.equations
    ]
    table, width = replace(_signed(table).mapped(escaped), equations=equations), len(table.header)
    results = iter(table.results)
    body = [
        rf"\multicolumn{{{width}}}{{l}}{{\textit{{{row[0]}}}}} \\"
        if heads
        else rf"{' & '.join(row)} \\ % {next(results)}"
        for heads, row in _lines(table)
    ]
    lines = [r"\begin{table}", r"\centering\footnotesize\setlength{\tabcolsep}{4pt}", rf"\caption{{{table.title}}}"]
    lines += [rf"\begin{{tabular}}{{l{'r' * (width - 1)}}}", r"\hline", " & ".join(table.header) + r" \\", r"\hline"]
    lines += [*body, r"\hline", r"\end{tabular}", r"\par\smallskip"]
    lines += [r"\begin{minipage}{\linewidth}", *(rf"{note}\par" for note in _beneath(table))]
    return "\n".join([*lines, r"\end{minipage}", r"\end{table}"]) + "\n"


def _word(table: Manuscript) -> bytes:
    import docx
    from docx.enum.text import WD_ALIGN_PARAGRAPH
    from docx.shared import Inches, Pt

    paper, lines = docx.Document(), [(False, table.header), *_lines(_signed(table))]
    paper.core_properties.author = paper.core_properties.comments = ""
    paper.sections[0].left_margin = paper.sections[0].right_margin = Inches(0.8)
    paper.styles["Normal"].font.name, paper.styles["Normal"].font.size = "Times New Roman", Pt(9)
    paper.add_paragraph().add_run(table.title).bold = True
    grid = paper.add_table(0, len(table.header))
    inches = [0.063 * length for length in _widths(table)[1:]]
    for column, width in zip(grid.columns, [max(6.9 - sum(inches), 1), *inches]):
        column.width = Inches(width)
    indented = False
    for number, (heads, texts) in enumerate(lines):
        cells, indented = grid.add_row().cells, indented or heads
        for position, (cell, text) in enumerate(zip([cells[0].merge(cells[-1])] if heads else cells, texts)):
            paragraph = cell.paragraphs[0]
            paragraph.alignment = WD_ALIGN_PARAGRAPH.RIGHT if position else WD_ALIGN_PARAGRAPH.LEFT
            paragraph.paragraph_format.space_before = paragraph.paragraph_format.space_after = Pt(1.5)
            paragraph.paragraph_format.left_indent = Pt(8 if indented and not (position or heads) else 0)
            run = paragraph.add_run(text)
            run.bold, run.italic = not number, heads
            _rule(cell, (["top"] if not number else []) + (["bottom"] if number in (0, len(lines) - 1) else []))
    for pieces in [*map(_pieces, table.equations), *([(_MINUS.sub("−", note), False)] for note in table.footnotes)]:
        paragraph = paper.add_paragraph()
        paragraph.paragraph_format.space_before, paragraph.paragraph_format.space_after = Pt(4), Pt(0)
        for text, raised in pieces:
            font = paragraph.add_run(text).font
            font.size, font.superscript = Pt(8), raised or None
    paper.save(buffer := io.BytesIO())
    return buffer.getvalue()


def _rule(cell: Any, edges: Sequence[str]) -> None:
    """Draw lines on some edges of a cell in Word."""
    from docx.oxml import OxmlElement
    from docx.oxml.ns import qn

    if edges:
        borders = OxmlElement("w:tcBorders")
        borders.extend(OxmlElement(f"w:{edge}", {qn("w:val"): "single", qn("w:sz"): "6"}) for edge in edges)
        cell._tc.get_or_add_tcPr().append(borders)


def _excel(table: Manuscript) -> bytes:
    """A cell that is one number is stored as a number, and shows the same digits."""
    import xlsxwriter

    with xlsxwriter.Workbook(buffer := io.BytesIO(), {"in_memory": True}) as book:
        sheet, lines = book.add_worksheet("Table"), [(False, table.header), *_lines(table)]
        sheet.write_string(0, 0, table.title, book.add_format({"bold": True}))
        for position, width in enumerate(_widths(table)):
            sheet.set_column(position, position, width)
        for number, (heads, texts) in enumerate(lines):
            style = {"bold": not number, "italic": heads, "top": not number, "bottom": number in (0, len(lines) - 1)}
            for position, text in enumerate(texts):
                own = {**{key: int(on) for key, on in style.items()}, "align": "right" if position else "left"}
                if number and position and (match := _NUMBER.fullmatch(text)):
                    digits = f"0.{'0' * len(match[1] or '')}".rstrip(".") + ("E+00" if match[2] else "")
                    sheet.write_number(number + 1, position, float(text), book.add_format(own | {"num_format": digits}))
                else:
                    sheet.write_string(number + 1, position, text, book.add_format(own))
        for number, note in enumerate(_beneath(table), len(lines) + 2):
            sheet.write_string(number, 0, note)
    return buffer.getvalue()


def _widths(table: Manuscript) -> list[int]:
    """Each column's width in characters. A heading may break between its words."""
    rows = [row for heads, row in _lines(table) if not heads]
    bold = [max(map(len, re.split(r" (?!\(%)", heading))) + 2 for heading in table.header]
    return [min(max([least, *map(len, cells)]), 60) + 3 for least, *cells in zip(bold, *rows)]


WRITERS: dict[str, Callable[[Manuscript], str | bytes]] = {
    "csv": _csv,
    "markdown": _markdown,
    "latex": _latex,
    "docx": _word,
    "xlsx": _excel,
}
ENDINGS = {"csv": ".csv", "markdown": ".md", "latex": ".tex", "docx": ".docx", "xlsx": ".xlsx"}
TEXT_FORMATS = ("csv", "markdown", "latex")
