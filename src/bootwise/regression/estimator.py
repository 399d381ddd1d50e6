"""`Regression`: the estimator."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from bootwise.core.errors import InputError, RowError, listing, suggestion
from bootwise.core.keywords import listed, named
from bootwise.core.reasons import SHARED_REASONS, numbered
from bootwise.expressions.evaluation import columns_read, refuse_absent_texts
from bootwise.expressions.nodes import Node, leaves
from bootwise.regression.cox import CoxModel
from bootwise.regression.fitted import Annotations, RegressionFit
from bootwise.regression.formula import ModelFormula
from bootwise.regression.likelihood import FAMILIES, RegressionModel
from bootwise.regression.model_matrix import Category, ModelMatrix, crossed, finite
from bootwise.regression.trials import TrialSource, outcomes
from bootwise.resampling.estimator import Estimator, Fitted, Request, Study
from bootwise.resampling.sampling.schemes import DRAWING_SCHEMES
from bootwise.resampling.survival import rounding_of, tied
from bootwise.tables.frames import label
from bootwise.tables.numbers import MISSING
from bootwise.tables.source import Source
from bootwise.tables.table import Table

_EXPLANATIONS = {
    "separated": "Some rows were predicted perfectly, so the likelihood had no maximum in this coefficient. Remove a "
    "term, or merge levels.",
    "lost_level": "No row was drawn from a level that this coefficient needs, which may be the reference level. Give "
    "--strata to keep each level's size, or merge rare levels.",
    "not_identified": "The rows could not tell this coefficient from others. Remove a term, or merge levels.",
    "not_converged": "Newton's method found no maximum. Look for extreme values among the predictors and the offset.",
}
_EVENT = "The event must be 0 or 1, and {0} holds {1}. Say which value counts as 1, as in survival(time, {0} == {2})."
_MOST_CURVES = 6


@dataclass(frozen=True)
class _RegressionStudy(Study):
    formula: ModelFormula
    categories: list[Node]
    """The variables, and perhaps the response, that are read as labels."""


@dataclass(frozen=True)
class Regression(Estimator):
    """A linear, logistic, Poisson or Cox regression.

    Args:
        formula: Such as "y ~ age + arm * sex" or, for Cox's, "survival(time, event) ~ arm + strata(site)".
        family: linear, logistic, poisson or cox.
        categorical: Columns whose numbers are labels.
        validate: Correct the model's performance for optimism.
        trials: For a logistic regression, the column of trials among which the response counts the events.
        reference: The level that a category's others are compared with, by column.

    Example:
        print(bw.bootstrap("examples/trial.csv", bw.Regression("y ~ arm"), replicates=999, seed=1).table())
    """

    formula: str
    family: str = "linear"
    categorical: str | Sequence[str] = ()
    validate: bool = False
    trials: str | None = None
    reference: Mapping[str, Any] | str | Sequence[str] | None = None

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
        levels = {str(column): label(level) for column, level in named("--reference", self.reference).items()}
        object.__setattr__(self, "reference", levels or None)
        if self.trials is not None and self.family != "logistic":
            raise InputError("--trials is for events out of a number of trials. Add --family logistic.")

    def source(self, given: Source) -> Source:
        return given if self.trials is None else TrialSource(**vars(given), column=self.trials)

    @property
    def row_word(self) -> str:
        return "row" if self.trials is None else "trial"

    @property
    def default_replicates(self) -> int:
        return super().default_replicates if self.family == "cox" else 1999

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
        if (formula.time is None) == (self.family == "cox") or formula.strata and formula.time is None:
            raise InputError(
                'A time to an event is written as "survival(time, event) ~ arm + strata(site)", with --family cox. '
                "The three go together, though strata() may be left out."
            )
        left = [formula.response, *filter(None, [formula.time])]
        roots = [*left, *formula.variables, *formula.offsets]
        selection = request.select([*leaves(roots, "name"), *self.categorical, *formula.strata])
        table = selection.table
        responses = {table.column(used) for used in leaves(left, "name")}
        plain = {v: table.column(v.value) for v in formula.variables if v.op == "name"}
        if not responses or {table.column(v.value) for v in left if v.op == "name"} & set(plain.values()):
            raise InputError("The formula needs a column on its left, which is not also a term on its right.")
        if self.validate and not formula.terms:
            raise InputError("A model with no terms predicts nothing. Add a term, or leave out --validate.")
        declared = [table.column(column) for column in (*self.categorical, *formula.factors)] + [*table.categories]
        if unused := [column for column in map(table.column, self.categorical) if column not in plain.values()]:
            raise InputError(f"--categorical names {unused[0]}, which is not a term. Add it, or leave the option out.")
        if self.family == "logistic" and formula.response.op == "name" and self.trials is None:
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
        if stray := [key for key in self._references(table) if key not in (plain[v] for v in categories)]:
            raise InputError(
                f"--reference names {stray[0]}, which is not a categorical term. If its numbers are labels, write "
                f"factor({stray[0]}) in the formula."
            )
        if (
            formula.time is not None
            and formula.response.op == "name"
            and not table.holds_numbers(formula.response.value)
        ):
            levels = table.levels(formula.response.value)
            raise InputError(_EVENT.format(formula.response.value, listing(levels), f'"{levels[0][:40]}"'))
        refuse_absent_texts(roots, table)
        if self.trials is not None:
            selection = selection.complete([self.trials])
            selection = selection.without(selection.table.numbers(self.trials) == 0, f"{self.trials} is 0")
        for column in [*(plain[v] for v in categories), *map(table.column, formula.strata)]:
            kept = selection.table
            selection = selection.without(np.isin(kept.labels(column), ["", *MISSING]), f"missing {column}")
        numeric = [root for root in roots if root not in categories] + formula.offsets
        study = request.study(selection.complete(*columns_read(numeric)))
        return _RegressionStudy(study.table, study.design, study.left_out, formula, categories)

    def fit(self, study: Study) -> RegressionFit:
        assert isinstance(study, _RegressionStudy)
        formula, table = study.formula, study.table
        y, response = self._response(formula, table, formula.response in study.categories)
        matrix = ModelMatrix.of(formula, table, study.categories, self._references(table))
        if not matrix.columns.any():
            raise InputError("Every term is zero in every row, so there is nothing to estimate. Check the columns.")
        if formula.time is None:
            labels = Annotations(self.formula.strip(), response, lines=table.lines[table.rows] if self.trials else None)
            return RegressionFit(
                RegressionModel.of(FAMILIES[self.family], matrix, y), study.design, labels, self.validate
            )
        name = str(formula.time.value) if formula.time.op == "name" else "Time"
        strata = [Category.of(table, column).codes for column in formula.strata]
        model = CoxModel.of_times(matrix, _times(formula.time, name, table), y, crossed([np.zeros(len(y)), *strata]))
        if not len(model.basis):
            raise InputError("No term varies among those at risk within a stratum, so there is nothing to estimate.")
        return RegressionFit(
            model, study.design, Annotations(self.formula.strip(), name, _groups(study)), self.validate
        )

    def _references(self, table: Table) -> dict[str, str]:
        return {table.column(column): level for column, level in named("--reference", self.reference).items()}

    def _response(self, formula: ModelFormula, table: Table, labelled: bool) -> tuple[np.ndarray, str]:
        """Give the responses, and words for them. Of two labels, the second is the event."""
        text = formula.response_text
        if labelled:
            outcome = Category.against(table, formula.response.value, self._references(table))
            if len(outcome.levels) != 2:
                raise InputError(
                    f"A logistic regression needs two outcomes, and {text} has: {listing(outcome.levels)}. Name the "
                    f'event on the left, as in {text} == "{outcome.levels[-1][:60]}" ~ ...'
                )
            return outcome.codes.astype(float), f"{text} = {outcome.levels[1]}"
        y = finite(formula.response, text, table)
        if self.trials is not None:
            y = outcomes(y, text, table, self.trials)
        if formula.time is not None and (set(found := np.unique(y).tolist()) - {0, 1} or not y.any()):
            if not y.any():
                raise InputError(f"No row has an event in {text}, so the hazards cannot be compared. Check its coding.")
            event = formula.response.value if formula.response.op == "name" else "status"
            habit = " R codes a status as 1 for censored and 2 for dead." if found[-1] == 2 else ""
            raise InputError(_EVENT.format(event, listing(f"{value:g}" for value in found), f"{found[-1]:g}") + habit)
        wrong, remedy = np.zeros(len(y), bool), ""
        if self.family == "logistic":
            wrong = (y != 0) & (y != 1)
            remedy = f"0 or 1. Name the event on the left, as in {text} == {y.max():g} ~ ... For counts, give --trials."
        elif self.family == "poisson":
            wrong, remedy = (y < 0) | (y % 1 != 0), "a count. For a rate, give the count and add offset(log(time))."
        if wrong.any():
            row = int(wrong.argmax())
            raise RowError(f"{table.place(row)}: {text} is {y[row]:g}, and the {self.family} family needs {remedy}")
        if self.family == "logistic" and np.ptp(y) == 0:
            raise InputError(f"{text} is {y[0]:g} in every row. A logistic regression needs both outcomes. Check it.")
        return y, text


def _times(node: Node, name: str, table: Table) -> np.ndarray:
    times = finite(node, name, table)
    if (negative := times < -rounding_of(np.unique(times))).any():
        raise RowError(
            f"{table.place(int(negative.argmax()))}: the time is {times[negative][0]:g}, and cannot be negative. "
            "Correct it, or leave the row out with --where."
        )
    return tied(times)


def _groups(study: _RegressionStudy) -> Category | None:
    """The first variable that has only a few values."""
    for variable in study.formula.variables:
        text = study.formula.texts[variable]
        if variable in study.categories:
            own = Category.of(study.table, variable.value)
        else:
            values, codes = np.unique(finite(variable, text, study.table), return_inverse=True)
            own = Category([f"{value:g}" for value in values[: _MOST_CURVES + 1]], codes)
        if 1 < len(own.levels) <= _MOST_CURVES:
            return Category([f"{text} {level}" for level in own.levels], own.codes)
    return None
