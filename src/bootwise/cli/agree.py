"""The command that measures agreement."""

from typing import Annotated, Any, cast

from typer import Option

from bootwise.cli.analyses import analyse, analysis
from bootwise.cli.command import load_libraries
from bootwise.cli.options import DataFile


@analysis
def agree(
    file: DataFile,
    pair: Annotated[tuple[str, str] | None, Option(metavar="A B", help="Two columns that measure one thing.")] = None,
    raters: Annotated[
        str | None, Option(metavar="A,B,C", help="A column for each rater. It adds the ICCs of their average.")
    ] = None,
    occasion: Annotated[
        str | None, Option(metavar="COLUMN", help="For a table with a row per unit and occasion.")
    ] = None,
    occasions: Annotated[tuple[str, str] | None, Option(metavar="FIRST SECOND", help="The two to compare.")] = None,
    features: Annotated[
        list[str] | None, Option(metavar="GLOB", help="The columns. By default, every numeric one.")
    ] = None,
    metric: Annotated[
        list[str] | None,
        Option(
            metavar="NAME",
            help="A result to give, such as ccc, trend, deming_slope, deming_intercept, passing_bablok_slope or "
            "passing_bablok_intercept. Repeat it for more.",
        ),
    ] = None,
    error_ratio: Annotated[
        float | None,
        Option(
            metavar="RATIO",
            help="For Deming's line: the first method's error variance over the second's. By default 1.",
        ),
    ] = None,
    deming_weights: Annotated[
        str | None,
        Option(metavar="auto|equal|cv", help="For Deming's line: errors of one size, or in proportion to the level."),
    ] = None,
    log: Annotated[
        bool, Option("--log", help="Work on logarithms, and add ratios, CVs, and the changes in percent that are real.")
    ] = False,
    require: Annotated[
        list[str] | None,
        Option(metavar="TEST", help='Count the features whose whole interval meets a test, such as "ccc > 0.85".'),
    ] = None,
    **options: Any,
) -> None:
    """Bootstrap agreement between methods, raters or occasions.

    It gives CCC, ICCs, limits of agreement and repeatability, and Deming or Passing-Bablok regression.
    """
    load_libraries()
    from bootwise.agreement.estimator import Agreement

    first, second = pair or (None, None)
    chosen = (occasion, occasions or (), features or (), metric or (), log, raters, error_ratio)
    analyse(file, Agreement(first, second, *chosen, cast(Any, deming_weights or None), require), options)
