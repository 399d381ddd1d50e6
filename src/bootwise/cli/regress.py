"""The command that fits a regression."""

from typing import Annotated, Any

from typer import Argument, Option

from bootwise.cli.analyses import analyse, analysis
from bootwise.cli.command import load_libraries
from bootwise.cli.options import Categorical, DataFile


@analysis
def regress(
    file: DataFile,
    formula: Annotated[str, Argument(help='Such as "y ~ log(dose) + arm * sex".')],
    family: Annotated[str, Option(metavar="linear|logistic|poisson|cox", help="The kind of response.")] = "linear",
    categorical: Categorical = None,
    validate: Annotated[
        bool, Option("--validate", help="Correct R², the AUC or the C-index for optimism, and plot the calibration.")
    ] = False,
    trials: Annotated[
        str | None,
        Option(metavar="COLUMN", help="With logistic, the number of trials among which the response counts."),
    ] = None,
    reference: Annotated[
        list[str] | None, Option(metavar="COLUMN=LEVEL", help="The level that a category's others are compared with.")
    ] = None,
    **options: Any,
) -> None:
    """Bootstrap a linear, logistic, Poisson or Cox regression, with odds, rate or hazard ratios.

    a:b is an interaction, a * b is a + b + a:b, and - 1 removes the intercept. I(x^2) is arithmetic, and
    offset(log(time)) makes counts into rates. A Cox model is survival(time, event) ~ arm + strata(site).
    """
    load_libraries()
    from bootwise.regression.estimator import Regression

    analyse(file, Regression(formula, family, categorical or (), validate, trials, reference), options)
