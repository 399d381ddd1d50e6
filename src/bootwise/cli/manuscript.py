"""The command that writes a manuscript's table."""

from pathlib import Path
from typing import Annotated, Any

from typer import Option

from bootwise.cli.options import MACHINE, RULE, Json, Run, Seed, sharing


@sharing(RULE, {"seed": Seed}, MACHINE)
def table(
    run: Run,
    format: Annotated[
        str | None,
        Option(metavar="F", help="csv, markdown, latex, docx or xlsx. By default, as --to ends, or markdown."),
    ] = None,
    to: Annotated[Path | None, Option(metavar="FILE", help="A new file to write. The run folder keeps a copy.")] = None,
    json: Json = False,
    **options: Any,
) -> None:
    """The table for a manuscript, with footnotes that give the method."""
    from bootwise.report.terminal import printable
    from bootwise.runs.folders.folder import json_text
    from bootwise.runs.planning.machine import Machine
    from bootwise.runs.results.loading import load
    from bootwise.runs.results.table import Document

    Machine.among(options)
    options.pop("seed")  # Nothing is drawn or refitted.
    made = Document.of(load(run), format, to, options)
    written = to and made.write(to)
    kept = made.save(run)
    if json:
        places = {"folder": str(kept.parent), "file": str(written or kept), "format": made.kind}
        print(json_text(places | vars(made.table)), end="")
    elif made.text is None or written:
        print(printable(f"Saved in {written or kept}"))
    else:
        print(made.text, end="")
