"""Sections as one self-contained HTML page, alone or in chapters, or as a fragment for a notebook."""

import base64
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from bootwise.report.arrangement import ArrangedPage
from bootwise.report.numbering import KEY, Numbering
from bootwise.report.sections import Section
from bootwise.resampling.figures import Figure


@dataclass(frozen=True)
class Part:
    """What would otherwise be a page of its own. `place` is where that lies in the run folder."""

    title: str
    page: ArrangedPage
    place: str = ""


@dataclass(frozen=True)
class Chapter:
    title: str
    parts: Sequence[Part]


def page_files(title: str, sections: Sequence[Section], name: str, numbering: Numbering) -> dict[str, str | bytes]:
    """The page, and each figure as a file too, by their paths."""
    from bootwise.report.plots import as_svg

    title, sections = numbering.text(title), list(map(numbering.section, sections))
    drawn = {figure.name: as_svg(figure) for section in sections for figure in section.figures}
    images = {key: base64.b64encode(svg).decode() for key, svg in drawn.items()}
    template, key = _templates().get_template("page.html"), KEY if numbering.columns else ""
    page = template.render(title=title, page=ArrangedPage.of(title, sections), images=images, key=key)
    return {**{f"figures/{key}.svg": svg for key, svg in drawn.items()}, name: page}


def gathered_page(title: str, opening: ArrangedPage, chapters: Sequence[Chapter], numbered: bool) -> str:
    """Give one page with contents. `numbered` says whether its sections have numbers in place of labels."""

    def drawn(page: ArrangedPage) -> dict[str, str]:
        return {figure.name: _image(figure) for section in page.sections for figure in section.figures}

    template = _templates().get_template("gathered.html")
    return str(template.render(title=title, page=opening, chapters=chapters, drawn=drawn, key=KEY if numbered else ""))


def _image(figure: Figure) -> str:
    """A figure that was read from a folder may hold anything. One that cannot be drawn gives no text."""
    from bootwise.report.plots import as_svg

    try:
        return base64.b64encode(as_svg(figure)).decode()
    except (ValueError, LookupError, TypeError, ArithmeticError):
        return ""


def fragment(sections: Sequence[Section], numbering: Numbering) -> str:
    """Give the sections as HTML for a notebook, with no figures."""
    sections = list(map(numbering.section, sections))
    return str(_templates().get_template("sections.html").module.headed(sections))


@cache
def _templates() -> Any:
    loader = PackageLoader("bootwise.report")
    return Environment(loader=loader, autoescape=True, undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True)
