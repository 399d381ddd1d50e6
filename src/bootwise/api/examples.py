"""The data and models that the help and the manual use. A wheel carries a copy of the repository's examples/."""

import logging
import os
from pathlib import Path

from bootwise.core.errors import listing

FOLDER = Path("examples")
_PACKAGE = Path(__file__).parents[1]


def examples() -> Path:
    """Write the example data and models to examples/, in the working folder. No file is overwritten.

    Example:
        print(bw.examples())
    """
    from bootwise.tables.output import write_atomically

    kept = []
    for source in _shipped():
        target, content = FOLDER / source.name, source.read_bytes()
        if not os.path.lexists(target):
            write_atomically(target, content)
        elif not target.is_file() or target.read_bytes().splitlines() != content.splitlines():
            kept.append(target.name)
    if kept:
        logging.getLogger("bootwise").warning(
            "Your own %s in %s stayed in place of the example. To get the example, move yours away first.",
            listing(kept),
            FOLDER,
        )
    return FOLDER


def _shipped() -> list[Path]:
    """Source that runs from a clone, as an editable install does, has them beside src/."""
    installed = _PACKAGE / "example_files"
    home = installed if installed.is_dir() else _PACKAGE.parents[1] / FOLDER
    return sorted(path for path in home.iterdir() if path.suffix in (".csv", ".toml", ".mod"))
