"""The columns that follow the doses or the clock, and so come from a regimen and not from a subject of the study."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from bootwise.core.errors import InputError
from bootwise.core.notes import Note
from bootwise.expressions.algebra import build
from bootwise.expressions.nodes import Node, leaves, name, number, substitute
from bootwise.expressions.parser import parse
from bootwise.nlme.data.doses import only_on_doses, time_after_dose
from bootwise.nlme.data.missing import BODY_SIZE, FEW_LEVELS
from bootwise.nlme.simulation.covariates import StudyCovariates
from bootwise.nlme.simulation.routes import Routes

AMT, II, DUR, TIME, TAD = (Node("regimen", value=word) for word in ("AMT", "II", "DUR", "TIME", "TAD"))
"""What a formula can read beside the subject's covariates. The first three are those of the latest dose."""
_LEAVES = {leaf.value: leaf for leaf in (AMT, II, DUR, TIME, TAD)}
_MEANINGS = dict(zip(_LEAVES, ("the latest dose", "the interval", "the duration", "time", "time after dose")))
ByRoute = dict[tuple[int, float], Any]
"""A column's value, by a dose's compartment and code."""
_ROUTE_NAME = re.compile(r"(?i).*(form|route).*|frm|rte|roa|adm(id)?|iv|po|sc|im|oral")
_DOSE_NAME = re.compile(r"(?i).*(dose|dosage|amt|amount|mg.?(kg|m2)).*|\w?dos\w{0,3}|t?dd|d_?le?ve?l")
_INTERVAL_NAME, _DURATION_NAME = re.compile(r"(?i)tau|.*interval|freq\w*"), re.compile(r"(?i)dur|tinf|inf\w*(dur|time)")
_TAD_NAME = re.compile(r"(?i)[anr]?(ta[lp]?d|tsl?d)\w?|time.?(after|since).*dose")
_SCALES = (1, 24, 1 / 24, 60, 1 / 60, 168, 1 / 168, 7, 1 / 7)
"""Between the usual units of time."""
_ROUNDING, _OFTEN = 0.02, 0.2


@dataclass(frozen=True, eq=False)
class RegimenColumns:
    """Finds from the study's records what each such column is a function of."""

    covariates: StudyCovariates
    routes: Routes
    given: dict[str, Node | None] = field(default_factory=dict)
    """The user's formulas. None keeps a column as a covariate."""
    _found: dict[tuple[str, bool], Node | ByRoute | None] = field(default_factory=dict, init=False)

    def read(self, column: str, text: str) -> Node | None:
        """The user's formula for a column, such as AMT / WT. The column's own name keeps it as a covariate."""
        written, table = parse(text), self.covariates.records.table
        names = {used: _LEAVES.get(used.upper()) or name(table.column(used)) for used in leaves([written], "name")}
        formula = substitute(written, {name(used): leaf for used, leaf in names.items()})
        if formula is name(column):
            return None
        if not leaves([formula], "regimen") or column in leaves([formula], "name"):
            raise InputError(f"It must read {', '.join(_LEAVES)} or several of them, and cannot read {column} itself.")
        for used in leaves([formula], "name"):
            self.covariates.covariate(used)
        return formula

    def rule(self, column: str, dosed: bool) -> Node | ByRoute | None:
        """None for a covariate. With no regimen, which is not `dosed`, a column of doses is a covariate too."""
        if column in self.given:
            return self.given[column]
        if (column, dosed) not in self._found:
            self._found[column, dosed] = self._by_clock(column) or (self._by_dose(column) if dosed else None)
        return self._found[column, dosed]

    def obstacle(self, column: str, dosed: bool) -> str | None:
        """Why a column that has no rule cannot be taken from the study's subjects either."""
        if column in self.given or column in self.covariates.endpoint_columns:
            return None
        if self._runs_with_time(column):
            return (
                f"The model reads {column}, which ran with time in the study, but is neither TIME nor the time after "
                f'dose. Give its formula, as in --set "{column}=TAD" or --set "{column}=floor(TIME / 24) + 1", or '
                f"a number. To hold it at each subject's first value, give --set {column}={column}."
            )
        if dosed and not _ROUTE_NAME.fullmatch(column) and self._measures_dose(column):
            return (
                f"The model reads {column}, which went with the doses in the study, but not by a rule that carries "
                f'over to a regimen. Give its formula, as in --set "{column}=AMT * 24 / II", or a number. If it '
                f"describes the subject and not the dose, give --set {column}={column}."
            )
        return None

    def description(self, column: str, dosed: bool) -> Note:
        """Say where a column that has a rule comes from."""
        rule = self.rule(column, dosed)
        if not isinstance(rule, Node):
            return Note("simulation.follows_route", column=column)
        read = [*(_MEANINGS[word] for word in leaves([rule], "regimen")), *leaves([rule], "name")]
        return Note("simulation.follows", column=column, read=read, given=column in self.given)

    def warnings(self, column: str) -> list[Note]:
        """For a covariate that the study cannot tell apart from the size or the route of the dose."""
        if column in self.given or BODY_SIZE.fullmatch(column) or column in self.covariates.endpoint_columns:
            return []
        settled = any(self._settled_by(column, keys) for keys in (["amount"], ["compartment", "code"]))
        return [Note("simulation.may_follow_dose", column=column)] if settled or _DOSE_NAME.fullmatch(column) else []

    def _by_clock(self, column: str) -> Node | None:
        if not self.covariates.is_numeric(column) or not self.covariates.records.table.find("TIME"):
            return None
        records = self.covariates.records
        values, time, tad = (each[records.observed] for each in (self._values(column), records.time, self._tad))
        if np.ptp(time) == 0 or not _TAD_NAME.fullmatch(column) and not self.covariates.changes(column):
            return None
        # Where every subject has one dose at time 0, only the name tells the two clocks apart.
        clocks = [(TAD, tad), (TIME, time)] if _TAD_NAME.fullmatch(column) else [(TIME, time), (TAD, tad)]
        clocks += [(build("-", TIME, TAD), time - tad)] if _DOSE_NAME.fullmatch(column) else []
        for formula, clock in clocks:
            after = clock > 0
            if not _TAD_NAME.fullmatch(column) and len(np.unique(clock[after])) < 2 or not after.any():
                continue
            for scale in _SCALES:
                if np.isclose(values[after], scale * clock[after], _ROUNDING, 0.006).mean() >= 0.95:
                    return build("*", number(scale), formula)
        return None

    def _by_dose(self, column: str) -> Node | ByRoute | None:
        rows = self._doses(column)
        if self.covariates.is_numeric(column) and not BODY_SIZE.fullmatch(column) and len(rows):
            for formula, values in self._candidates(column, rows):
                ratio = _ratio(rows.value.to_numpy(), values)
                several = np.ptp(values) > _ROUNDING * values.max()
                if _is_one(ratio) or ratio and several and _DOSE_NAME.fullmatch(column):
                    return build("*", number(1 if _is_one(ratio) else ratio), formula)
        own = only_on_doses(self.covariates.records, column) or self.covariates.changes(column)
        if (own or _ROUTE_NAME.fullmatch(column)) and self._settled_by(column, ["compartment", "code"]):
            return dict(rows.groupby(["compartment", "code"]).value.first())
        return None

    def _candidates(self, column: str, rows: pd.DataFrame) -> Iterator[tuple[Node, np.ndarray]]:
        """Each formula that a column of this name could have, with its values at these doses."""
        doses, amount = self.routes.study.doses, rows.amount.to_numpy()
        interval, rate = doses["interval"][rows.index], doses["rate"][rows.index]
        if _INTERVAL_NAME.fullmatch(column):
            yield II, interval
        elif _DURATION_NAME.fullmatch(column):
            yield DUR, np.divide(amount, rate, out=np.zeros(len(rate)), where=rate > 0)
        elif _DOSE_NAME.fullmatch(column):
            # With one interval in the whole study, a daily dose is a multiple of AMT only by accident.
            if (interval > 0).all():
                for day in (24, 1):
                    daily = amount * day / interval
                    if _is_one(_ratio(rows.value.to_numpy(), daily)) and not np.allclose(daily, amount):
                        yield build("/", build("*", AMT, number(day)), II), daily
            yield AMT, amount
            for size in filter(BODY_SIZE.fullmatch, self.covariates.records.table.names):
                if self.covariates.is_numeric(size):
                    yield build("/", AMT, name(size)), amount / self.covariates.cells(size).to_numpy()[rows.index]
        elif self._is_shared(rows, ["amount"]):
            yield AMT, amount

    def _measures_dose(self, column: str) -> bool:
        """By its name, or because it rises in step with the amount."""
        rows = self._doses(column)
        if _DOSE_NAME.fullmatch(column):
            # One that is often 0 while doses are given is of another drug.
            return not (rows.value == 0).groupby(rows.turn).all().mean() > _OFTEN
        if _INTERVAL_NAME.fullmatch(column):
            return bool(len(rows))
        if BODY_SIZE.fullmatch(column) or not self.covariates.is_numeric(column) or rows.amount.nunique() < 3:
            return False
        steps = np.diff(rows.groupby("amount").value.first())
        in_step = self._settled_by(column, ["amount"]) and (steps > 0).all()
        return bool(in_step or _ratio(rows.value.to_numpy(), rows.amount.to_numpy()))

    def _runs_with_time(self, column: str) -> bool:
        """By its name, or because it is one function of a clock in every subject, as a day or a nominal time is."""
        covariates, records = self.covariates, self.covariates.records
        if not covariates.is_numeric(column) or not covariates.changes(column) or not records.table.find("TIME"):
            return False
        if _TAD_NAME.fullmatch(column):
            return True
        if covariates.is_categorical(column) or covariates.cells(column).nunique() <= FEW_LEVELS:
            return False
        values, subjects = pd.Series(self._values(column)[records.observed]), records.subject[records.observed]
        if not np.ptp(values.groupby(subjects).min().dropna()) < np.ptp(values.dropna()) / 2:
            return False
        clocks = (pd.Series(clock[records.observed]) for clock in (records.time, self._tad))
        return any(np.ptp(clock) > 0 and values.rank().corr(clock.rank()) > 0.95 for clock in clocks)

    def _settled_by(self, column: str, keys: list[str]) -> bool:
        """Whether it varies among the doses, and these of their properties give its value."""
        rows = self._doses(column)
        varies = rows.value.nunique() > 1 and self._is_shared(rows, keys)
        return bool(varies and (rows.groupby(keys).value.nunique() == 1).all())

    def _is_shared(self, rows: pd.DataFrame, keys: list[str]) -> bool:
        """Whether these properties of a dose take several values, each in several subjects."""
        kinds = rows.groupby(keys).subject.nunique()
        return len(kinds) > 1 and kinds.mean() >= 2

    def _doses(self, column: str) -> pd.DataFrame:
        """The study's doses that have a value in the column."""
        rows = self.routes.rows
        rows = rows.assign(value=self.covariates.cells(column)[rows.index])
        return rows[rows.value.notna() & (rows.amount > 0) & ~rows.compartment.isin(self.routes.primed)]

    def _values(self, column: str) -> np.ndarray:
        return self.covariates.records.table.numbers(column)

    @cached_property
    def _tad(self) -> np.ndarray:
        return time_after_dose(self.covariates.records)


def is_formula(column: str, text: str) -> bool:
    """Whether what a column is set to reads the regimen, or is the column's own name."""
    return text.strip().casefold() == column.casefold() or bool(_LEAVES.keys() & re.findall(r"\w+", text.upper()))


def _ratio(values: np.ndarray, others: np.ndarray) -> float:
    """The one positive number that the values are of the others, but for rounding. It is 0 if there is none."""
    if not (others > 0).all() or not (values > 0).all():
        return 0.0
    ratio = float(np.median(values / others))
    return ratio if np.allclose(values / others, ratio, _ROUNDING, 0) else 0.0


def _is_one(ratio: float) -> bool:
    return abs(ratio - 1) < _ROUNDING / 2
