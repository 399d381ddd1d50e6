"""The command that measures agreement."""

from typing import Annotated, Any

from typer import Option

from bootwise.cli.analyses import analyse, analysis
from bootwise.cli.loading import load_libraries
from bootwise.cli.options import DataFile


@analysis
def agree(
    file: DataFile,
    pair: Annotated[tuple[str, str] | None, Option(metavar="A B", help="Two columns that measure one thing.")] = None,
    occasion: Annotated[
        str | None, Option(metavar="COLUMN", help="For a table with a row per unit and occasion.")
    ] = None,
    occasions: Annotated[tuple[str, str] | None, Option(metavar="FIRST SECOND", help="The two to compare.")] = None,
    features: Annotated[
        list[str] | None, Option(metavar="GLOB", help="The columns. By default, every numeric one.")
    ] = None,
    metric: Annotated[list[str] | None, Option(metavar="NAME", help="A result to give. Repeat it for more.")] = None,
    log: Annotated[
        bool, Option("--log", help="Work on logarithms, and add the CV and repeatability in percent.")
    ] = False,
    **options: Any,
) -> None:
    """Bootstrap test-retest agreement: CCC, ICCs, limits of agreement and repeatability."""
    load_libraries()
    from bootwise.agreement.estimator import Agreement

    first, second = pair or (None, None)
    analyse(file, Agreement(first, second, occasion, occasions or (), features or (), metric or (), log), options)
