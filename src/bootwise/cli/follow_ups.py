"""The commands that take a run folder."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Exit, Option

from bootwise.cli.options import FOLLOW_UP, MACHINE, RULE, Json, NoReport, Run, Seed, ShowLabels, sharing
from bootwise.cli.presenting import present, present_check, present_follow_up, present_run


@sharing(MACHINE)
def check(
    run: Run,
    ppc: Annotated[list[str] | None, Option(metavar="STATISTIC", help="auc(FROM,TO), conc(TIME) or cmax.")] = None,
    simulations: Annotated[
        int | None, Option(metavar="N", help="For each predictive check. The default is 250.")
    ] = None,
    seeds: Annotated[int | None, Option(metavar="N", help="Further seeds to run. The default is 3.")] = None,
    seed: Seed = None,
    show_labels: ShowLabels = None,
    json: Json = False,
    **machine: Any,
) -> None:
    """Does the model describe the data, and what do the results hang on?"""
    from bootwise.runs.results.loading import load

    checked = load(run).check(
        ppc=ppc, simulations=simulations, seeds=seeds, seed=seed, show_labels=show_labels, **machine
    )
    present_check(checked, run, json)


@sharing(MACHINE)
def vpc(
    run: Run,
    x: Annotated[
        str | None,
        Option("--x", metavar="AXIS", help="time, tad (after dose), tfd (after the first), pred or a column."),
    ] = None,
    bins: Annotated[int | None, Option(metavar="N", help="How many bins.")] = None,
    edges: Annotated[str | None, Option(metavar="A,B,...", help="The edges of bins, closed on the left.")] = None,
    by: Annotated[list[str] | None, Option(metavar="COLUMN", help="A panel for each level. Repeat to cross.")] = None,
    percentiles: Annotated[str | None, Option(metavar="A,B,C", help="Such as 5,50,95.")] = None,
    correct: Annotated[bool | None, Option("--correct/--no-correct", help="Prediction correction.")] = None,
    log_y: Annotated[bool | None, Option("--log-y/--no-log-y", help="A logarithmic scale.")] = None,
    simulations: Annotated[
        int | None, Option(metavar="N", help="How many studies to simulate. The default is 250.")
    ] = None,
    unit_of: Annotated[
        list[str] | None, Option(metavar="NAME=TEXT", help="The unit of TIME, DV, a variable or a column.")
    ] = None,
    seed: Seed = None,
    show_labels: ShowLabels = None,
    json: Json = False,
    **machine: Any,
) -> None:
    """Do the model's simulations look like the data? What you leave open is chosen to suit the design."""
    from bootwise.runs.results.loading import load

    layout = {"x": x, "bins": bins, "edges": edges, "by": by, "log_y": log_y, "unit_of": unit_of}
    found = load(run).vpc(
        percentiles=percentiles,
        correct=correct,
        simulations=simulations,
        seed=seed,
        show_labels=show_labels,
        **layout,
        **machine,
    )
    present_follow_up(found, run, json)


@sharing(FOLLOW_UP)
def coverage(
    run: Run,
    studies: Annotated[int | None, Option(metavar="N", help="How many to simulate. The default is 200.")] = None,
    replicates: Annotated[
        int | None,
        Option("-B", "--replicates", metavar="N", help="The replicates of each study. The default is the run's."),
    ] = None,
    json: Json = False,
    **options: Any,
) -> None:
    """Do the intervals cover the truth, in this design?"""
    from bootwise.runs.results.loading import load

    covered = load(run).coverage(studies=studies, replicates=replicates, **options)
    present_check(covered, run, json)


@sharing(MACHINE)
def compare(
    runs: Annotated[list[Path], Argument(help="Run folders of one data set.")],
    nested: Annotated[bool, Option("--nested", help="Each is a special case of the next larger: test them.")] = False,
    calibrate: Annotated[
        int | None, Option(metavar="N", help="Also test against this many studies, simulated from the smaller model.")
    ] = None,
    seed: Seed = None,
    json: Json = False,
    **machine: Any,
) -> None:
    """Put objective values side by side."""
    from bootwise.runs.comparison import compare

    present(compare(*runs, nested=nested, calibrate=calibrate, seed=seed, **machine), json)


@sharing(FOLLOW_UP)
def profile(
    run: Run,
    of: Annotated[list[str] | None, Option(metavar="NAME", help="An estimated value. The default is all.")] = None,
    json: Json = False,
    **options: Any,
) -> None:
    """Which values does the likelihood allow? Its intervals, beside the bootstrap's."""
    from bootwise.runs.results.loading import load

    present_follow_up(load(run).profile(of or (), **options), run, json)


@sharing(RULE)
def report(run: Run, json: Json = False, **rule: Any) -> None:
    """Summarise again, with no refit. The first summary stays as it is."""
    from bootwise.runs.results.loading import load

    present_run(load(run).report(**rule), json)


@sharing(MACHINE)
def replay(run: Run, json: Json = False, **machine: Any) -> None:
    """Run again from the folder alone, and compare. The status is 1 if the result is different."""
    from bootwise.runs.api import replay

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
    from bootwise.runs.api import resume

    present_run(resume(run, replicates=replicates, out=out, report=False if no_report else None, **machine), json)
