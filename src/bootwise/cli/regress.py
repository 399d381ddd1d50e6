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
    family: Annotated[str, Option(metavar="linear|logistic|poisson", help="The kind of response.")] = "linear",
    categorical: Categorical = None,
    validate: Annotated[
        bool, Option("--validate", help="Correct R² or the AUC for optimism, and plot the calibration.")
    ] = False,
    **options: Any,
) -> None:
    """Bootstrap a linear, logistic or Poisson regression, with odds or rate ratios.

    a:b is an interaction, a * b is a + b + a:b, and - 1 removes the intercept. I(x^2) is arithmetic, and
    offset(log(time)) makes counts into rates.
    """
    load_libraries()
    from bootwise.regression.estimator import Regression

    analyse(file, Regression(formula, family, categorical or (), validate), options)
