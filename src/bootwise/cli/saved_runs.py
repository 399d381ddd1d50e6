"""The commands that summarise a saved run again, repeat it or go on with it."""

from pathlib import Path
from typing import Annotated, Any

from typer import Exit, Option

from bootwise.cli.command import load_libraries
from bootwise.cli.options import MACHINE, RULE, Json, NoReport, Run, sharing
from bootwise.cli.output import present, present_run


@sharing(RULE)
def report(run: Run, json: Json = False, **rule: Any) -> None:
    """Summarise again, with no refit. The first summary stays as it is."""
    load_libraries()
    from bootwise.api.analyses import load

    present_run(load(run).report(**rule), json)


@sharing(MACHINE)
def replay(run: Run, json: Json = False, **machine: Any) -> None:
    """Run again from the folder alone, and compare. The status is 1 if the result is different."""
    load_libraries()
    from bootwise.api.analyses import replay

    replayed = replay(run, **machine)
    present(replayed, json)
    if replayed.content["outcome"] == "different":
        raise Exit(1)


@sharing(MACHINE)
def resume(
    run: Run,
    replicates: Annotated[
        int | None, Option("-B", "--replicates", metavar="N", help="Extend a finished run to this many.")
    ] = None,
    out: Annotated[Path | None, Option(metavar="DIR", help="The new folder, for a run that is extended.")] = None,
    no_report: NoReport = None,
    json: Json = False,
    **machine: Any,
) -> None:
    """Finish an interrupted run, or extend a finished one."""
    load_libraries()
    from bootwise.api.analyses import resume

    present_run(resume(run, replicates=replicates, out=out, report=False if no_report else None, **machine), json)
