"""Sections as one self-contained HTML page, or as a fragment for a notebook."""

import base64
from collections.abc import Sequence
from functools import cache
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from bootwise.report.numbering import KEY, Numbering
from bootwise.report.sections import Section


def page_files(title: str, sections: Sequence[Section], name: str, numbering: Numbering) -> dict[str, str | bytes]:
    """The page, and each figure as a file too, by their paths."""
    from bootwise.report.drawing import as_svg

    title, sections = numbering.text(title), list(map(numbering.section, sections))
    drawn = {figure.name: as_svg(figure) for section in sections for figure in section.figures}
    images = {key: base64.b64encode(svg).decode() for key, svg in drawn.items()}
    page = (
        _templates()
        .get_template("page.html")
        .render(title=title, sections=sections, images=images, key=KEY * bool(numbering.columns))
    )
    return {**{f"figures/{key}.svg": svg for key, svg in drawn.items()}, name: page}


def fragment(sections: Sequence[Section], numbering: Numbering) -> str:
    """Give the sections as HTML for a notebook, with no figures."""
    sections = list(map(numbering.section, sections))
    return str(_templates().get_template("sections.html").render(sections=sections, images={}))


@cache
def _templates() -> Any:
    loader = PackageLoader("bootwise.report")
    return Environment(loader=loader, autoescape=True, undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True)
