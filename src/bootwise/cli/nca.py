"""The command that analyses a study with no model."""

from typing import Annotated, Any

from typer import Option

from bootwise.cli.analyses import analyse, analysis
from bootwise.cli.command import load_libraries
from bootwise.cli.options import DataFile


@analysis
def nca(
    file: DataFile,
    route: Annotated[
        str | None, Option(metavar="oral|iv", help="oral is any extravascular route. By default the data decide.")
    ] = None,
    occasion: Annotated[
        str | None, Option(metavar="COLUMN", help="What tells a subject's profiles apart, such as the period.")
    ] = None,
    compare: Annotated[
        str | None, Option(metavar="COLUMN", help="Give the ratios between these treatments, at 90% by default.")
    ] = None,
    reference: Annotated[
        str | None, Option(metavar="COLUMN=LEVEL", help="The treatment that the others are compared with.")
    ] = None,
    sparse: Annotated[
        bool, Option("--sparse", help="For a few samples from each animal: the area under the mean curve.")
    ] = False,
    dose: Annotated[float | None, Option(metavar="AMOUNT", help="Every dose's amount, in place of AMT.")] = None,
    duration: Annotated[float | None, Option(metavar="TIME", help="Every dose is infused over this time.")] = None,
    tau: Annotated[
        float | None, Option(metavar="TIME", help="The interval at steady state, if earlier doses are not listed.")
    ] = None,
    blq: Annotated[
        str, Option(metavar="omit|zero", help="For a level below the limit between two measurable ones.")
    ] = "omit",
    **options: Any,
) -> None:
    """Look at a PK study, and bootstrap its noncompartmental parameters.

    The page has the concentrations, each terminal fit, the doses and covariates, and what looks like a mistake.
    """
    load_libraries()
    from bootwise.pk.nca.estimator import NCA

    analyse(file, NCA(route, occasion, compare, reference, sparse, dose, duration, tau, blq), options)
