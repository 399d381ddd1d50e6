"""The commands that start an analysis."""

import json
import os
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from bootwise.cli.command import load_libraries
from bootwise.cli.options import (
    ANALYSIS,
    MACHINE,
    OUTPUT,
    Data,
    DataFile,
    Method,
    Starts,
    TimeLimit,
    sharing,
    take,
)
from bootwise.cli.output import present_run
from bootwise.core.errors import InputError
from bootwise.core.keywords import named_numbers
from bootwise.core.shell import quoted

if TYPE_CHECKING:
    from bootwise.resampling.estimator import Estimator

analysis = sharing(OUTPUT, ANALYSIS)


@analysis
def pk(
    model: Annotated[Path, Argument(help="A model file, or a NONMEM control stream.")],
    data: Data = None,
    method: Method = None,
    start: Starts = None,
    evaluate: Annotated[
        bool | None, Option(help="Compute the objective at the starting values, and do not fit.")
    ] = None,
    time_limit: TimeLimit = None,
    **options: Any,
) -> None:
    """Bootstrap a population PK model, subject by subject."""
    load_libraries()
    from bootwise.pk.estimator import PKModel

    analyse(data, PKModel.read(model, method=method, start=start, evaluate=evaluate, time_limit=time_limit), options)


@analysis
def stat(
    file: DataFile,
    of: Annotated[
        list[str], Option(metavar="EXPRESSION", help="A statistic, such as 'median(x)'. Repeat it for more.")
    ],
    **options: Any,
) -> None:
    """Bootstrap any statistic.

    Those of one column are mean, median, sd, var, cv, geomean, sum, min, max, quantile(x, p) and trimmed_mean(x, p).
    Those of two are cor(x, y), spearman(x, y), roc_auc(score, label), kappa(a, b), weighted_kappa(a, b),
    survival(time, event, t), median_survival(time, event) and restricted_mean(time, event, tau).

    They can be combined, as in sd(x) / mean(x). x[test] is a subset, and NAME = ... names the result.
    """
    load_libraries()
    from bootwise.statistics.estimator import Statistics

    analyse(file, Statistics(of), options)


@analysis
def curve(
    file: DataFile,
    formula: Annotated[str, Argument(help='Such as "y ~ a * x^2 + b". A name that is not a column is a parameter.')],
    start: Starts = None,
    lower: Annotated[list[str] | None, Option(metavar="NAME=VALUE", help="A parameter's lower bound.")] = None,
    upper: Annotated[list[str] | None, Option(metavar="NAME=VALUE", help="A parameter's upper bound.")] = None,
    fix: Annotated[list[str] | None, Option(metavar="NAME=VALUE", help="Hold a parameter at this value.")] = None,
    weights: Annotated[
        str | None, Option(metavar="EXPRESSION", help='Each row\'s weight, such as "1 / sd^2" or "1 / fit^2".')
    ] = None,
    share: Annotated[
        list[str] | None, Option(metavar="NAME", help="With --by, a parameter that has one value for all groups.")
    ] = None,
    unknowns: Annotated[
        Path | None,
        Option(
            metavar="FILE",
            help="Responses whose x is read from the curve, named by a column 'sample'. It may be the data.",
        ),
    ] = None,
    layout: Annotated[
        Path | None,
        Option(metavar="FILE", help="For a plate reader's grid, a grid of the standards' x and the unknowns' names."),
    ] = None,
    **options: Any,
) -> None:
    """Fit a curve by least squares, with bootstrap bands.

    The named curves are logistic4(x), logistic5(x), emax(x), michaelis_menten(x) and decay(x).
    """
    load_libraries()
    from bootwise.curves.estimator import Curve

    given = (named_numbers("--start", start), named_numbers("--lower", lower), named_numbers("--upper", upper))
    curve = Curve(formula, *given, weights, fix=named_numbers("--fix", fix), share=share or ())
    analyse(file, curve, options | {"unknowns": unknowns, "layout": layout})


def examples() -> None:
    """Write the example data and models to examples/, in the working folder. No file is overwritten."""
    from bootwise.api.examples import examples

    print(f"The examples are in {examples()}{os.sep}. Try: bootwise pk examples/theophylline.toml")


def new(
    name: Annotated[Path, Argument(help="The file to write. .toml is added.")],
    compartments: Annotated[int, Option(min=1, max=4, help="How many, besides a depot.")] = 1,
    oral: Annotated[bool, Option("--oral", help="First-order absorption from a depot.")] = False,
    saturable: Annotated[bool, Option("--saturable", help="Michaelis-Menten elimination.")] = False,
    transit: Annotated[bool, Option("--transit", help="Absorption through transit compartments.")] = False,
    tmdd: Annotated[bool, Option("--tmdd", help="Target-mediated disposition, at quasi-steady state.")] = False,
    turnover: Annotated[bool, Option("--turnover", help="Add a response whose production the drug inhibits.")] = False,
    event: Annotated[bool, Option("--event", help="Add events whose hazard follows the concentration.")] = False,
) -> None:
    """Write a commented starter model file."""
    from bootwise.nlme.formats.starter import Starter
    from bootwise.tables.output import write_atomically

    path = name if name.suffix == ".toml" else Path(f"{name}.toml")
    starter = Starter(compartments, oral, saturable, transit, tmdd, turnover, event)
    text = starter.text(json.dumps(path.stem, ensure_ascii=False))
    if os.path.lexists(path):
        raise InputError(f"{path} already exists, and is never overwritten. Choose another name.")
    write_atomically(path, text)
    print(f"Wrote {path}. Set its data file and starting values, and then run: bootwise pk {quoted(path)}")


@sharing(MACHINE, OUTPUT)
def run(plan: Annotated[Path, Argument(help="A plan.toml.")], **options: Any) -> None:
    """Run an analysis that was written down beforehand."""
    from bootwise.api.analyses import run_plan
    from bootwise.runs.execution import Output
    from bootwise.runs.plans.machine import Machine

    output = Output(options["out"], not options["no_report"])
    present_run(run_plan(plan, Machine(**take(options, MACHINE)), output), options["json"])


def analyse(data: Path | None, estimator: "Estimator", options: dict[str, Any]) -> None:
    from bootwise.runs.execution import Output, execute
    from bootwise.runs.plans.machine import Machine
    from bootwise.runs.plans.plan import Plan

    machine, output = Machine(**take(options, MACHINE)), take(options, OUTPUT)
    plan = Plan.of(data, estimator, options)
    present_run(execute(plan, machine, Output(output["out"], not output["no_report"])), output["json"])
