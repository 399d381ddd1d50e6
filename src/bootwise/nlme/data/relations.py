"""A covariate's effect on a variable: its form, its centre in the data, and its parameters with their bounds."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from decimal import ROUND_DOWN, Context
from typing import Any, Literal, get_args

import numpy as np
import pandas as pd

from bootwise.core.errors import InputError, listing, suggestion
from bootwise.core.keywords import named
from bootwise.core.notes import Note
from bootwise.nlme.data.records import Records, StreamTable
from bootwise.nlme.model.definition import Parameter
from bootwise.tables.frames import label
from bootwise.tables.numbers import MISSING, read_number

Form = Literal["linear", "hockey-stick", "power", "exponential", "additive", "logit", "categorical"]
FORMS: tuple[Form, ...] = get_args(Form)
Level = float | str
References = str | Sequence[str] | Mapping[str, str | float]
"""Centres by column, or words such as WT=70."""
MAX_LEVELS = 20
_WIDE = 100_000.0
"""PsN's bound for a side that the data do not limit."""
_SLIGHT = 0.001
"""How far from 1 a factor starts. NONMEM cannot start a parameter at 0."""


@dataclass(frozen=True)
class Relation:
    """A factor on a variable. It is 1 at the centre, and where the covariate is missing."""

    variable: str
    column: str
    form: Form
    centre: Level
    """The user's reference, or else the median over subjects or the level that most subjects have."""
    parameters: tuple[Parameter, ...]
    levels: tuple[Level, ...] = ()
    """The levels other than the centre, one for each parameter."""
    codes: tuple[float, ...] = ()
    """The numbers in the column that stand for a missing value."""
    gaps: bool = False
    """Whether the column has cells with no value at all."""
    notes: tuple[Note, ...] = ()
    typical: bool = False
    """Whether the factor is on the variable's typical value, as TVCL is for CL."""
    extent: tuple[float, float] = (0.0, 0.0)
    """A continuous covariate's least and greatest values."""
    odds: bool = False
    """Whether the factor is on the odds of the variable, which the model keeps between 0 and 1."""
    added: bool = False
    """Whether it is no factor, but a term that is added to the variable, and is 0 at the centre."""

    @property
    def name(self) -> str:
        return f"{self.variable}~{self.column}"

    @property
    def df(self) -> int:
        return sum(not parameter.fixed for parameter in self.parameters)

    def on(self, variable: str) -> "Relation":
        """The same relation to another variable."""
        renamed = (replace(p, name=variable + p.name.removeprefix(self.variable)) for p in self.parameters)
        return replace(self, variable=variable, parameters=tuple(renamed))

    def on_odds(self) -> "Relation":
        """The relation of a variable that must stay between 0 and 1. An odds ratio can be far above a plain one."""
        parameters = self.parameters
        if self.form == "categorical":
            parameters = tuple(replace(parameter, upper=_WIDE) for parameter in parameters)
        note = Note("nlme_data.on_odds", target=self.target)
        return replace(self, odds=True, parameters=parameters, notes=(*self.notes, note))

    def terms(self, records: Records) -> list[np.ndarray]:
        """By record, what each parameter multiplies: in the factor's logarithm, or else in the factor itself."""
        if isinstance(self.centre, str):
            return [1.0 * (records.labels(self.column) == level) for level in self.levels]
        values = records.numbers(self.column)
        if self.form == "categorical":
            return [1.0 * (values == level) for level in self.levels]
        values = np.where(np.isnan(values) | np.isin(values, self.codes), self.centre, values)
        if self.form == "hockey-stick":
            return [np.minimum(values - self.centre, 0), np.maximum(values - self.centre, 0)]
        return [np.log(values / self.centre) if self.form == "power" else values - self.centre]

    def applied(self, variable: str, factor: str, times: str) -> str:
        """The variable's new value as code, in which `times` is the sign of a product."""
        if self.added:
            return f"{variable} + {factor}"
        product = f"{variable}{times}{factor}"
        return f"{product}/(1 - {variable} + {product})" if self.odds else product

    @property
    def target(self) -> str:
        """The variable that is multiplied."""
        return f"TV{self.variable}" if self.typical else self.variable


def reference_values(flag: str, given: Any) -> dict[str, str]:
    """Read the option that chooses the centres, by column."""
    return {column: label(value) for column, value in named(flag, given).items()}


def relation_in(
    records: Records,
    variable: str,
    column: str,
    form: str | None,
    categorical: bool,
    missing: float | None = -99,
    reference: str | None = None,
) -> Relation:
    """The relation as these records bound it, and centre it if there is no `reference`.

    A column of text is categorical, whatever `form` says.
    """
    if form is not None and form not in FORMS:
        raise InputError(f"'{form}' is not a form. {suggestion(form, FORMS)}")
    column = records.table.column(column)
    if column.upper() == "DV":
        raise InputError("DV is what the model predicts, so it cannot be a covariate. Leave it out.")
    categorical = categorical or form == "categorical"
    values, codes, gaps, notes = _values(records, column, categorical, missing)
    if values.nunique() < 2:
        state = f"is {label(values.dropna().iloc[0])} in every row that has it" if values.count() else "has no values"
        raise InputError(f"{column} {state}, so it can have no effect on {variable}. Leave it out.")
    relation = Relation(variable, column, "categorical", 0.0, (), (), codes, gaps, notes, added=form == "additive")
    if categorical or values.dtype == object:
        return _categorical(relation, values, records.subject, reference)
    centre = float(f"{values.groupby(records.subject).median().median():.12g}")
    if reference is not None:
        centre = _number(reference)
        if not math.isfinite(centre):
            raise InputError(f"--reference {column}: '{reference[:40]}' is not a number. Write it as in WT=70.")
    low, high = float(values.min()), float(values.max())
    chosen = next((own for own in FORMS if own == form), "power" if low > 0 else "exponential")
    if chosen == "power":
        if centre <= 0 < low:
            raise InputError(f"The power form divides {column} by its reference, so give one above 0.")
        records.refuse(
            (values <= 0).to_numpy(),
            lambda row: f"{column} is {values[row]:g}, and the power form needs it above 0. Use exponential or linear.",
        )
    relation = replace(relation, form=chosen, centre=centre, extent=(low, high))
    return replace(relation, parameters=_slopes(relation, centre - low, high - centre))


def _values(
    records: Records, column: str, categorical: bool, missing: float | None
) -> tuple[pd.Series, tuple[float, ...], bool, tuple[Note, ...]]:
    """The column with NaN where it is missing, the numbers that mean so, whether it has gaps, and notes on them."""
    table, codes, notes = records.table, [], []
    share = 1.0 if column.upper() == "TIME" else table.share_of_numbers(column)
    if share < 1 and records.dialect.nonmem:
        cells = table.cells(column)
        records.refuse(
            pd.to_numeric(pd.Series(cells), errors="coerce").isna().to_numpy(),
            lambda row: (
                f"{column} holds the text {cells[row][:40]}, and a control stream can read only numbers. Give each "
                "level a number, and write a missing value as -99."
            ),
        )
    if share == 1 or share > 0.5 and not categorical:
        values = pd.Series(records.numbers(column), dtype=float)
        gaps = bool(values.isna().any())
        codes += [float(missing)] if missing is not None and (values == missing).any() else []
        if isinstance(table, StreamTable) and (empty := table.empty(column)).any():
            null = float(values[empty].iloc[0])
            written = values[~empty & ~values.isin(codes)]
            records.refuse(
                empty & (written == null).any(),
                f"{column} is empty here and {null:g} in other rows, and NONMEM reads both as {null:g}. Write "
                f"{null:g} where that is meant, and -99 where the value is missing.",
            )
            if written.nunique() == 1 and null not in codes:
                level = written.iloc[0]
                notes.append(Note("nlme_data.empty_is_level", column=column, level=level, cells=empty.sum(), null=null))
            elif null not in codes:
                codes.append(null)
        values = values.mask(values.isin(codes))
    else:
        if not categorical:
            table.refuse_quantities(column, f"If its values are labels, give --categorical {column}.")
        values = pd.Series(table.labels(column), dtype=object)
        gaps = bool((values == "").any())
        values = values.mask(values.isin([*MISSING, *([] if missing is None else [label(float(missing))])]))
    if (absent := values.isna().to_numpy()).any():
        subjects = len(np.unique(records.subject[absent]))
        notes.append(Note("nlme_data.missing", column=column, rows=absent.sum(), subjects=subjects))
    return values, tuple(codes), gaps, tuple(notes)


def _categorical(relation: Relation, values: pd.Series, subject: np.ndarray, reference: str | None) -> Relation:
    """A subject counts once for each level that it ever has. Of levels that tie, the first in order is the centre."""
    counts = pd.Series(subject).groupby(values).nunique()
    if len(counts) > MAX_LEVELS:
        raise InputError(
            f"{relation.column} has {len(counts):,} levels, and the limit for a categorical covariate is {MAX_LEVELS}. "
            "Merge some, or give it as numbers and test it as continuous."
        )
    levels = counts.index.tolist()
    asked = reference if values.dtype == object or reference is None else _number(reference)
    if asked is not None and asked not in levels:
        known = listing(map(label, levels), MAX_LEVELS)
        raise InputError(f"--reference: {relation.column} has no level '{str(reference)[:40]}'. Give one of {known}.")
    centre = levels.pop(int(counts.argmax()) if asked is None else levels.index(asked))
    bounds = (-math.inf, math.inf) if relation.added else (-1.0, 5.0)
    parameters = tuple(Parameter(f"{relation.name}[{label(level)}]", -_SLIGHT, *bounds) for level in levels)
    return replace(relation, centre=centre, levels=tuple(levels), parameters=parameters)


def _slopes(relation: Relation, below: float, above: float) -> tuple[Parameter, ...]:
    """`below` and `above` are how far the data reach from the centre."""
    name, reach = relation.name, max(below, above)
    start = float(f"{_SLIGHT / reach:.1g}")
    if relation.form == "power":
        return (Parameter(name, _SLIGHT, -100.0, _WIDE),)
    if relation.form == "additive":
        return (Parameter(name, start),)
    if relation.form in ("exponential", "logit"):
        limit = _inward(math.log(_WIDE if relation.form == "logit" else 100) / reach)
        return (Parameter(name, start, -limit, limit),)
    wide = max(_WIDE, _inward(100 / reach))
    lower, upper = -_inward(1 / above) if above > 0 else -wide, _inward(1 / below) if below > 0 else wide
    if relation.form == "linear":
        return (Parameter(name, start, lower, upper),)
    if min(below, above) <= 0:
        raise InputError(
            f"{relation.column} has no value {'below' if below <= 0 else 'above'} its centre of {relation.centre:g}, "
            "so a hockey-stick has only one arm. Use linear."
        )
    return Parameter(f"{name}[below]", start, -wide, upper), Parameter(f"{name}[above]", start, lower, wide)


def _number(text: str) -> float:
    number = read_number(text, ".")
    return math.nan if number is None else number


def _inward(bound: float) -> float:
    """To five digits, and just short of the bound, at which a factor would be 0."""
    return float(Context(5, ROUND_DOWN).create_decimal(bound * (1 - 1e-9)))
