"""The command that gathers a study into one page."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument

from bootwise.cli.options import MACHINE, Json, Run, Seed, ShowLabels, sharing
from bootwise.cli.presenting import present_follow_up


@sharing({"show_labels": ShowLabels, "seed": Seed}, MACHINE)
def gather(
    run: Run,
    earlier: Annotated[
        list[Path] | None, Argument(help="Runs that led to it, such as the base model. They come first on the page.")
    ] = None,
    json: Json = False,
    **options: Any,
) -> None:
    """One page for a reviewer, with a run, all that followed from it, and what was not done."""
    from bootwise.runs.results.loading import load

    present_follow_up(load(run).gather(*earlier or (), **options), run, json)
