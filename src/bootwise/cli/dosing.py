"""The commands that carry a PK run's uncertainty into doses and covariates."""

from pathlib import Path
from typing import Annotated, Any

from typer import Option

from bootwise.cli.options import FOLLOW_UP, Json, Run, ShowLabels, option, sharing
from bootwise.cli.presenting import present_follow_up

_SUBJECTS = {
    "of": option(
        list[str],
        "'NAME = EXPRESSION'",
        "A parameter or an exposure: auc(X, FROM, TO), peak(X, FROM, TO), trough(X, FROM, TO), at(X, TIME) or "
        "time_above(X, LEVEL, FROM, TO).",
    ),
    "set": option(list[str], "COLUMN=VALUE", "Give every simulated subject this covariate."),
    "unit_of": option(list[str], "NAME=TEXT", "The unit of a variable, a column, TIME or an --of, for the figures."),
    "show_labels": ShowLabels,
}
_REGIMEN = "'[NAME:] AMOUNT [into COMPARTMENT] [over DURATION] [every II (x DOSES | ss)] [at TIME]', parted by ;."


@sharing(_SUBJECTS, FOLLOW_UP)
def simulate(
    run: Run,
    regimen: Annotated[list[str] | None, Option(metavar="TEXT", help=f"{_REGIMEN} Repeat it to compare.")] = None,
    target: Annotated[
        list[str] | None, Option(metavar="'NAME = TEST'", help="A test that a subject on target passes.")
    ] = None,
    by: Annotated[str | None, Option(metavar="COLUMN", help="Simulate each level of a covariate apart.")] = None,
    subjects: Annotated[int | None, Option(metavar="N", help="How many in each group. The default is 1,000.")] = None,
    design: Annotated[
        Path | None, Option(metavar="FILE", help="In place of regimens, simulate data sets for these doses and times.")
    ] = None,
    simulations: Annotated[int | None, Option(metavar="N", help="Data sets for --design. The default is 100.")] = None,
    json: Json = False,
    **options: Any,
) -> None:
    """Which dose? Exposures and target attainment under new regimens, with their uncertainty."""
    from bootwise.runs.results.loading import load

    given = {"target": target, "by": by, "subjects": subjects, "design": design, "simulations": simulations}
    present_follow_up(load(run).simulate(regimen or (), **given, **options), run, json)


@sharing(_SUBJECTS, FOLLOW_UP)
def forest(
    run: Run,
    regimen: Annotated[str | None, Option(metavar="TEXT", help=_REGIMEN)] = None,
    vary: Annotated[
        list[str] | None,
        Option(metavar="COLUMN=V1,V2", help="The values to try. By default, every covariate's levels or extremes."),
    ] = None,
    range: Annotated[
        tuple[float, float] | None,
        Option(metavar="LOW HIGH", help="Ratios of no concern: by default 0.8 1.25."),
    ] = None,
    json: Json = False,
    **options: Any,
) -> None:
    """Which covariates matter? Their effects on a parameter or an exposure, as ratios."""
    from bootwise.runs.results.loading import load

    present_follow_up(load(run).forest(regimen=regimen, vary=vary, range=range, **options), run, json)
