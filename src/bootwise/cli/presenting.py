"""What a command prints when it has run."""

from typing import TYPE_CHECKING

from typer import Exit

from bootwise.core.errors import Unfinished

if TYPE_CHECKING:
    from pathlib import Path

    from bootwise.runs.results.follow_up import FollowUp
    from bootwise.runs.results.result import Result
    from bootwise.runs.results.supplement import Supplement


def present(shown: "Result | Supplement", as_json: bool, saved: "Path | None" = None) -> None:
    """Print a result as JSON, or as text with where it was saved."""
    from bootwise.report.terminal import printable, show
    from bootwise.runs.folders.folder import json_text

    if as_json:
        print(json_text(shown.summary()), end="")
    else:
        show(shown.sections())
        if saved is not None:
            print(printable(f"\nSaved in {saved}"))


def present_check(found: "Supplement", run: "Path", as_json: bool) -> None:
    """Save it under the run, and print it with where that is."""
    present(found, as_json, _saved(found, run, as_json))


def present_follow_up(found: "FollowUp", run: "Path", as_json: bool) -> None:
    """The same, for one that has a folder of its own, which its JSON names."""
    from dataclasses import replace

    page = _saved(found, run, as_json)
    present(replace(found, content={**found.content, "folder": str(page.parent)}), as_json, page)


def _saved(found: "Supplement", run: "Path", as_json: bool) -> "Path":
    """What cannot be saved, as on a full disk, is still printed."""
    try:
        return found.save(run)
    except Unfinished:
        present(found, as_json)
        raise


def present_run(result: "Result", as_json: bool) -> None:
    """Leaves with status 1 if the run has no estimate."""
    from bootwise.runs.records.summary import has_estimate

    present(result, as_json, result.page or result.folder)
    if not has_estimate(result.distribution):
        raise Exit(1)
