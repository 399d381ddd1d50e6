"""A formula, and which of its names are columns and which parameters."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from bootwise.core.errors import InputError, RowError, listing, located, near_miss, suggestion
from bootwise.curves.named import CURVE_FUNCTIONS, CurveCall, written_out
from bootwise.curves.shapes import Expression, parameter
from bootwise.expressions.evaluation import evaluate_by_row
from bootwise.expressions.nodes import Node, leaves, name, number, substitute
from bootwise.expressions.parser import parse
from bootwise.tables.numbers import LOGICAL
from bootwise.tables.table import Table, fold


@dataclass(frozen=True)
class Formula:
    """The two sides of `response ~ curve`, parsed."""

    response: Node
    response_text: str
    curve: Node
    calls: tuple[CurveCall, ...] = ()
    """The named curves, which `curve` has written out."""

    @staticmethod
    @lru_cache(maxsize=8)
    def read(text: str) -> "Formula":
        left, tilde, right = text.partition("~")
        with located("The formula"):
            if not tilde or not left.strip():
                raise InputError("It needs a response, a ~ and a curve, as in: y ~ a * x + b")
            curve, calls = written_out(parse(right, CURVE_FUNCTIONS))
            return Formula(parse(left), left.strip().strip("`"), curve, tuple(calls))

    @property
    def names(self) -> list[str]:
        return leaves([self.response, self.curve], "name")

    def responses(self, table: Table) -> np.ndarray:
        y = evaluate_by_row(self.response, table)
        if (undefined := ~np.isfinite(y)).any():
            place = table.place(int(undefined.argmax()))
            raise RowError(
                f"{place}: {self.response_text} is undefined. Correct the row, or leave it out with --where."
            )
        return y

    def shape(
        self, table: Table, started: Collection[str], fixed: Mapping[str, float], taken: Collection[str]
    ) -> Expression:
        """A name in `started` or `fixed` is never a column. `taken` are the columns that other options use."""
        own = [key for call in self.calls for key in call.curve.parameters]
        started, names = [*started, *fixed, *own], list(dict.fromkeys([*own, *leaves([self.curve], "name")]))
        if unknown := [key for key in fixed if key not in names]:
            raise InputError(f"--fix names '{unknown[0]}', which is not a parameter. {suggestion(unknown[0], names)}")
        fixed = {**fixed, **{key: LOGICAL[key] for key in filter(table.is_truth_value, names) if key not in started}}
        responses = [table.column(used) for used in leaves([self.response], "name")]
        columns = {used: _column(used, table) for used in names if used not in started}
        parameters = [used for used in names if not columns.get(used) and used not in fixed]
        predictors = list(dict.fromkeys(filter(None, columns.values())))
        spoken = {*responses, *predictors, *map(table.find, taken)}
        unused = [column for column in table.names if column and column not in spoken]
        for slip in (used for used in parameters if used not in started and len(used) > 1):
            if meant := near_miss(slip, unused, 0.75) or _shortened(slip, unused):
                raise InputError(
                    f"'{slip}' is not a column, and is close to the unused column '{meant}'. Correct it or, if it is "
                    f"a parameter, say so with --start {slip}=VALUE."
                )
        if not responses or not parameters:
            raise InputError(
                f"The formula needs a column on its left and a parameter on its right. The columns are "
                f"{listing(table.names, 12)}. --start NAME=VALUE makes any name a parameter."
            )
        if not predictors and len(parameters) > 1:
            raise InputError(
                f"None of {listing(parameters)} is a column, so the curve has no predictor. The unused columns are "
                f"{listing(unused, 12) or 'none'}. A name of one letter must match in case."
            )
        known = {name(used): name(column) for used, column in columns.items() if column}
        known |= {name(used): parameter(k) for k, used in enumerate(parameters)}
        known |= {name(used): number(value) for used, value in fixed.items()}
        calls = [CurveCall(call.name, substitute(call.argument, known)) for call in self.calls]
        of_dose = any(call.curve.of_dose and call.argument.op == "name" for call in calls)
        return Expression(parameters, predictors, substitute(self.curve, known), calls=calls, of_dose=of_dose)


def refuse_negative_doses(calls: Sequence[CurveCall], table: Table) -> None:
    for call in calls:
        if call.curve.of_dose and not leaves([call.argument], "parameter"):
            doses = evaluate_by_row(call.argument, table)
            if (wrong := ~(doses >= 0)).any():
                raise RowError(
                    f"{table.place(int(wrong.argmax()))}: {call.name}() takes a dose of zero or more, and is given "
                    f"{doses[wrong][0]:g}. If the column is a logarithm, undo it, as in {call.name}(10^x)."
                )


def _column(used: str, table: Table) -> str | None:
    if len(used) == 1 and used not in map(str.strip, table.names):
        return None
    return table.find(used)


def _shortened(slip: str, columns: list[str]) -> str | None:
    return next((column for column in columns if len(slip) > 2 and fold(column).startswith(fold(slip))), None)
