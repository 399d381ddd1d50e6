"""How much room a figure's text takes, and how it is folded to fit."""

import re
import unicodedata
from functools import cache
from pathlib import Path
from typing import Any

import matplotlib as mpl
from matplotlib.ft2font import FT2Font

SIZE, SMALL, TITLE = 9.0, 8.0, 9.5
"""In points."""
FONTS = ["DejaVu Sans", "Verdana", "Arial"]
"""Text is measured in the first, which is the widest but for a little."""
OVERHANG = 0.3
"""The inches by which text may pass the right end of an axis."""
_SLACK = 1.04
_PIECES = re.compile(r"[^ :_,/(\[]*[:_,/(\[]* *")


def width(text: str, size: float = SIZE) -> float:
    """The inches that its longest line takes."""
    return max(sum(map(_advance, line)) for line in text.split("\n")) * size / 72 * _SLACK


def height(text: str, size: float = SIZE) -> float:
    """The inches that its lines take."""
    return (text.count("\n") + 1) * 1.25 * size / 72 if text else 0.0


def folded(text: str, room: float, size: float = SIZE, most: int = 4) -> str:
    """Break it into lines of so many inches. What would take more than `most` of them loses its middle."""
    text = "".join(character if character.isprintable() else " " for character in text)
    if width(text, size) <= room:
        return text
    lines = _lines(text.split(" "), " ", room, size)
    if len(lines) > most or any(width(line, size) > room for line in lines):
        pieces = [part for piece in _PIECES.findall(text) for part in (piece if width(piece, size) > room else [piece])]
        lines = _lines(pieces, "", room, size)
    if len(lines) > most:
        ending = _lines(list(text[::-1]), "", room - width("…", size), size)[0][::-1]
        lines = [*lines[: most - 1], f"…{ending}"]
    return "\n".join(lines)


def _lines(pieces: list[str], between: str, room: float, size: float) -> list[str]:
    lines = [pieces[0]]
    for piece in pieces[1:]:
        longer = lines[-1] + between + piece
        lines[-1:] = [longer] if width(longer.rstrip(), size) <= room else [lines[-1], piece]
    return [line.strip() for line in lines]


@cache
def _advance(character: str) -> float:
    """In ems. A letter that the font lacks is left to the browser, which gives most of them a whole em."""
    if unicodedata.combining(character):
        return 0.0
    if not _font().get_char_index(ord(character)):
        return 1.0
    return float(_font().load_char(ord(character)).linearHoriAdvance) / 65536 / 100


@cache
def _font() -> Any:
    font = FT2Font(str(Path(mpl.get_data_path(), "fonts", "ttf", "DejaVuSans.ttf")))
    font.set_size(100, 72)
    return font
