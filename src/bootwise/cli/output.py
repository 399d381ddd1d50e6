"""What a command prints when it has run."""

from typing import TYPE_CHECKING

from typer import Exit

from bootwise.core.errors import Unfinished

if TYPE_CHECKING:
    from pathlib import Path

    from bootwise.runs.results.outcome import Outcome
    from bootwise.runs.results.supplement import Supplement


def present(shown: "Outcome | Supplement", as_json: bool, saved: "Path | None" = None) -> None:
    """Print a result as JSON, or as text with where it was saved."""
    from bootwise.report.terminal import printable, show
    from bootwise.runs.folders.folder import json_text

    if as_json:
        print(json_text(shown.summary()), end="")
    else:
        show(shown.sections())
        if saved is not None:
            print(printable(f"\nSaved in {saved}"))


def present_saved(found: "Supplement", run: "Path", as_json: bool) -> None:
    """Save it under the run, and print it with where that is. What cannot be saved, as on a full disk, is printed."""
    from dataclasses import replace

    from bootwise.tools.follow_up import FollowUp

    try:
        page = found.save(run)
    except Unfinished:
        present(found, as_json)
        raise
    if isinstance(found, FollowUp):
        found = replace(found, content={**found.content, "folder": str(page.parent)})
    present(found, as_json, page)


def present_run(result: "Outcome", as_json: bool) -> None:
    """Leaves with status 1 if the run has results, and none of them has an estimate."""
    from bootwise.runs.records.summary import has_estimate

    present(result, as_json, result.page or result.folder)
    if result.distribution.estimates and not has_estimate(result.distribution):
        raise Exit(1)
