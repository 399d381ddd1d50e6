"""`Regression`: the estimator."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from bootwise.core.errors import InputError, listing, suggestion
from bootwise.core.keywords import listed
from bootwise.core.reasons import SHARED_REASONS, numbered
from bootwise.expressions.evaluation import columns_read, refuse_absent_texts
from bootwise.expressions.nodes import Node, leaves
from bootwise.regression.fitted import RegressionFit
from bootwise.regression.formula import ModelFormula
from bootwise.regression.likelihood import FAMILIES, RegressionModel
from bootwise.regression.model_matrix import Category, ModelMatrix, finite
from bootwise.resampling.estimator import Estimator, Fitted, Request, Study
from bootwise.resampling.sampling.schemes import DRAWING_SCHEMES
from bootwise.tables.numbers import MISSING
from bootwise.tables.table import Table

_EXPLANATIONS = {
    "separated": "Some rows were predicted perfectly, so the likelihood had no maximum in this coefficient. Remove a "
    "term, or merge levels.",
    "lost_level": "No row was drawn from a level that this coefficient needs, which may be the reference level. Give "
    "--strata to keep each level's size, or merge rare levels.",
    "not_identified": "The rows could not tell this coefficient from others. Remove a term, or merge levels.",
    "not_converged": "Newton's method found no maximum. Look for extreme values among the predictors and the offset.",
}


@dataclass(frozen=True)
class _RegressionStudy(Study):
    formula: ModelFormula
    categories: list[Node]
    """The variables, and perhaps the response, that are read as labels."""


@dataclass(frozen=True)
class Regression(Estimator):
    """A linear, logistic or Poisson regression.

    Args:
        formula: Such as "y ~ age + arm * sex".
        family: linear, logistic or poisson.
        categorical: Columns whose numbers are labels.
        validate: Correct the model's performance for optimism.

    Example:
        print(bw.bootstrap("examples/trial.csv", bw.Regression("y ~ arm"), replicates=999, seed=1).table())
    """

    formula: str
    family: str = "linear"
    categorical: str | Sequence[str] = ()
    validate: bool = False

    kind = "regress"
    reasons = SHARED_REASONS | numbered(_EXPLANATIONS)
    has_terms = True
    scheme_hints = {"wild": "It is for the linear family, without --validate."}

    def __post_init__(self) -> None:
        if not isinstance(self.formula, str):
            raise InputError('The formula must be text, such as "y ~ age + arm".')
        if self.family not in FAMILIES:
            hint = "Write logistic." if self.family == "binomial" else suggestion(str(self.family), FAMILIES)
            raise InputError(f"'{self.family}' is not a family. {hint}")
        self._read_options(listed, "categorical")

    @property
    def default_replicates(self) -> int:
        return 1999

    @property
    def schemes(self) -> Sequence[str]:
        return [*DRAWING_SCHEMES, "wild"] if self.family == "linear" and not self.validate else DRAWING_SCHEMES

    def default_scheme(self, fitted: Fitted) -> str:
        """Keep every row in every replicate, so that none loses a level or an event. Validation needs new samples."""
        if self.validate:
            return "case"
        return "wild" if self.family == "linear" else "bayesian"

    def study(self, request: Request) -> Study:
        formula = ModelFormula.read(self.formula)
        roots = [formula.response, *formula.variables, *formula.offsets]
        selection = request.select([*leaves(roots, "name"), *self.categorical])
        table = selection.table
        responses = {table.column(used) for used in leaves([formula.response], "name")}
        plain = {v: table.column(v.value) for v in formula.variables if v.op == "name"}
        if not responses or formula.response.op == "name" and responses & set(plain.values()):
            raise InputError("The formula needs a column on its left, which is not also a term on its right.")
        if self.validate and not formula.terms:
            raise InputError("A model with no terms predicts nothing. Add a term, or leave out --validate.")
        declared = [table.column(column) for column in (*self.categorical, *formula.factors)] + [*table.categories]
        if unused := [column for column in map(table.column, self.categorical) if column not in plain.values()]:
            raise InputError(f"--categorical names {unused[0]}, which is not a term. Add it, or leave the option out.")
        if self.family == "logistic" and formula.response.op == "name":
            plain[formula.response] = table.column(formula.response.value)
        # A column of numbers with a few slips in it is refused as numbers, and never taken for a category.
        categories = [v for v, column in plain.items() if column in declared or table.share_of_numbers(column) <= 0.5]
        for column in (plain[v] for v in categories if plain[v] not in declared and v is not formula.response):
            table.refuse_quantities(column, f"If its values are labels, give --categorical {column}.")
        for column in (column for v, column in plain.items() if v not in categories and v is not formula.response):
            try:
                table.numbers(column)
            except InputError as error:
                raise InputError(f"{error} If its values are labels, give --categorical {column}.") from None
        refuse_absent_texts(roots, table)
        for column in (plain[v] for v in categories):
            kept = selection.table
            selection = selection.without(np.isin(kept.labels(column), ["", *MISSING]), f"missing {column}")
        numeric = [root for root in roots if root not in categories] + formula.offsets
        study = request.study(selection.complete(*columns_read(numeric)))
        return _RegressionStudy(study.table, study.design, study.left_out, formula, categories)

    def fit(self, study: Study) -> RegressionFit:
        assert isinstance(study, _RegressionStudy)
        y, response = self._response(study.formula, study.table, study.formula.response in study.categories)
        matrix = ModelMatrix.of(study.formula, study.table, study.categories)
        if not matrix.columns.any():
            raise InputError("Every term is zero in every row, so there is nothing to estimate. Check the columns.")
        problem = RegressionModel.of(FAMILIES[self.family], matrix, y)
        return RegressionFit(problem, study.design, self.formula.strip(), response, self.validate)

    def _response(self, formula: ModelFormula, table: Table, labelled: bool) -> tuple[np.ndarray, str]:
        """Give the responses, and words for them. Of two labels, the second is the event."""
        text = formula.response_text
        if labelled:
            outcome = Category.of(table, formula.response.value)
            if len(outcome.levels) != 2:
                raise InputError(
                    f"A logistic regression needs two outcomes, and {text} has: {listing(outcome.levels)}. Name the "
                    f'event on the left, as in {text} == "{outcome.levels[-1][:60]}" ~ ...'
                )
            return outcome.codes.astype(float), f"{text} = {outcome.levels[1]}"
        y = finite(formula.response, text, table)
        wrong, remedy = np.zeros(len(y), bool), ""
        if self.family == "logistic":
            wrong = (y != 0) & (y != 1)
            remedy = f"0 or 1. Name the event on the left, as in {text} == {y.max():g} ~ ..."
        elif self.family == "poisson":
            wrong, remedy = (y < 0) | (y % 1 != 0), "a count. For a rate, give the count and add offset(log(time))."
        if wrong.any():
            row = int(wrong.argmax())
            raise InputError(f"{table.place(row)}: {text} is {y[row]:g}, and the {self.family} family needs {remedy}")
        if self.family == "logistic" and np.ptp(y) == 0:
            raise InputError(f"{text} is {y[0]:g} in every row. A logistic regression needs both outcomes. Check it.")
        return y, text
