"""A regimen as records, for subjects of given covariates."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import reduce
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from bootwise.core.errors import InputError, located
from bootwise.expressions.algebra import build
from bootwise.expressions.evaluation import evaluate, evaluate_by_row
from bootwise.expressions.nodes import ZERO, Node, leaves, name, number, substitute, walk
from bootwise.nlme.data.doses import only_on_doses
from bootwise.nlme.data.records import ITEMS, SUBJECT, Records
from bootwise.nlme.data.validation import MAX_DOSES
from bootwise.nlme.engine.binding import bind
from bootwise.nlme.engine.equations.linear import LinearBlock
from bootwise.nlme.engine.problem import Problem
from bootwise.nlme.formats.nonmem.data import AS_WRITTEN
from bootwise.nlme.formats.text import ModelText
from bootwise.nlme.model.definition import CLOCK, Model, amount
from bootwise.nlme.model.dose_functions import WITHHELD, dose_calls, transits
from bootwise.nlme.simulation.covariates import StudyCovariates
from bootwise.nlme.simulation.guides import is_time, repeats_after
from bootwise.nlme.simulation.past import DURATION, START, Past, from_the_start, on_own_clock, with_new_occasion
from bootwise.nlme.simulation.regimen_columns import AMT, DUR, II, TAD, TIME, ByRoute, RegimenColumns
from bootwise.nlme.simulation.regimens import Regimen
from bootwise.nlme.simulation.routes import Dose
from bootwise.tables.frames import frame_table
from bootwise.tables.table import Table

MAX_RECORDS = 3_000_000
_LENDER, _LATEST = "lender's ID", "latest dose's "
_NEVER = 1e30
_When = Callable[[Node, Node], Node]
"""Joins what holds under the regimen to what held in a patient's records."""


class _Row(NamedTuple):
    """A record that every subject has. With no dose, it is an observation."""

    time: float
    order: int
    dose: Dose | None = None
    additional: int = 0
    steady: int = 0


@dataclass(frozen=True, eq=False)
class Scheduler:
    """Doses and observes subjects as the study did, wherever the regimen does not say otherwise."""

    text: ModelText
    study: Problem
    following: RegimenColumns

    @property
    def covariates(self) -> StudyCovariates:
        return self.following.covariates

    def problem(
        self, model: Model, regimen: Regimen, subjects: pd.DataFrame, end: float, past: Past | None = None
    ) -> Problem:
        """Bind a model to these subjects on this regimen, up to a time after 0.

        A column that the model reads, and that the subjects lack, comes from the regimen. If they have a `past`, the
        regimen goes on from it.
        """
        with located(f"The regimen '{regimen.name}'"):
            doses = self.following.routes.doses(regimen, model.needed_compartments())
            doses = [dose for dose in doses if not (past and dose.primes)]
            read = self.covariates.read_by(model.roots())
            rules = {c: self.following.rule(c, bool(doses)) for c in read if c not in subjects}
            of_doses = [column for column in read if doses and only_on_doses(self.study.records, column)]
            rows = self._rows(model, doses, end, len(subjects), bool(rules or of_doses))
            frame = self._with_following(self._frame(rows, subjects), rows, rules)
            for column in of_doses:
                frame[_LATEST + column] = frame[column]
                blank = self.covariates.as_written(column)[self.study.records.observed[0]]
                frame[column] = frame[column].where(frame.EVID == 1, blank)
            frame[DURATION] = frame.EVID * frame[_LATEST + "DUR"]
            when = from_the_start if past else lambda ahead, recorded: ahead
            model = _in_continuous_time(self._reading(model, doses, rules, frame, when), when)
            frame, model = (past.joined(frame, regimen), on_own_clock(model)) if past else (frame, model)
            problem = bind(model, self._records(frame), "focei")
            if past:
                problem = replace(problem, model=with_new_occasion(problem.model, bool(self.covariates.occasions)))
            problem = problem.solved_with(self.study.solver)
            problem.doses.update(
                rate=frame.RATE.to_numpy(float, copy=True), duration=frame[DURATION].to_numpy(float, copy=True)
            )
            if sum(dose.part.steady for dose in doses) > 1 and not _superposes(problem):
                raise InputError("Steady states add up only in a linear model. Repeat the parts, as in x 50, not ss.")
        return problem

    def _frame(self, rows: Sequence[_Row], subjects: pd.DataFrame) -> pd.DataFrame:
        """The records, with the subjects' covariates."""
        covariates, find, count = self.covariates, self.study.records.table.find, len(subjects)
        latest = _latest_doses(rows)
        lent = frame_table(subjects.assign(**{_LENDER: 0}))
        amounts = {dose: _amounts(dose, lent) for dose in set(latest)}
        size = np.column_stack([amounts[dose] for dose in latest]).ravel()
        shared: dict[str, list[float]] = {
            "TIME": [row.time for row in rows],
            "EVID": [int(row.dose is not None) for row in rows],
            "ADDL": [row.additional for row in rows],
            "SS": [row.steady for row in rows],
            _LATEST + "II": [dose.part.interval if dose else 0 for dose in latest],
            _LATEST + "DUR": [float(dose.part.duration or 0) if dose else 0.0 for dose in latest],
            "RATE": [row.dose.code if row.dose else 0 for row in rows],
        }
        frame = subjects.loc[subjects.index.repeat(len(rows))].reset_index(drop=True)
        frame = frame.rename(columns={find("ID"): _LENDER, find("CMT"): "CMT"})
        frame = frame.assign(**{item: np.tile(values, count) for item, values in shared.items()})
        dosed, repeats = frame.EVID == 1, (frame.ADDL > 0) | (frame.SS > 0) | self.study.doses["interval"].any()
        frame = frame.assign(
            **dict.fromkeys(("ID", SUBJECT), np.repeat(np.arange(1, count + 1), len(rows))),
            **{_LATEST + "AMT": size},
            AMT=size * dosed,
            II=frame[_LATEST + "II"] * (dosed & repeats),
            RATE=(size / frame[_LATEST + "DUR"]).where(frame.RATE > 0, frame.RATE * (size > 0)),
            DV=np.where(dosed, np.nan, 1.0),
        )
        targets = [row.dose.compartment if row.dose else 0 for row in rows]
        into = pd.Series(np.tile(targets, count)).map({each: self._compartment_cell(each) for each in set(targets)})
        observed = frame.get("CMT", self._observed_compartment(subjects.iloc[0].to_dict()))
        frame["CMT"] = into.where(dosed, observed)
        for column in covariates.endpoint_columns if self.study.records.dosed.any() else ():
            if column.upper() != "CMT" and column in frame:
                frame[column] = frame[column].mask(dosed, covariates.as_written(column)[self.study.records.dosed][0])
        return frame

    def _with_following(
        self, frame: pd.DataFrame, rows: Sequence[_Row], rules: dict[str, Node | ByRoute | None]
    ) -> pd.DataFrame:
        """The records with the columns that follow from the regimen."""
        if not rules:
            return frame
        latest, count = _latest_doses(rows), len(frame) // len(rows)
        given = pd.Series([row.time if row.dose and not row.dose.primes else np.nan for row in rows]).ffill()
        given = given if latest[0] else given.fillna(0)
        known = {leaf: frame[_LATEST + leaf.value].to_numpy(float) for leaf in (AMT, II, DUR)}
        known |= {
            TIME: np.asarray(frame.TIME + frame.get(START, 0), float),
            TAD: np.nan_to_num(frame.TIME - np.tile(given, count)),
        }
        table, found = frame_table(frame), dict[str, Any]()
        for column, rule in rules.items():
            if isinstance(rule, Node):
                found[column] = np.broadcast_to(evaluate(rule, table, known), len(frame))
                if not np.isfinite(found[column]).all():
                    raise InputError(f"{column} has no value by its formula. Give 'every', or --set {column}=...")
            else:
                found[column] = np.tile([_by_route(column, rule or {}, dose) for dose in latest], count)
        return frame.assign(**found)

    def _reading(
        self,
        model: Model,
        doses: Sequence[Dose],
        rules: dict[str, Node | ByRoute | None],
        frame: pd.DataFrame,
        when: _When,
    ) -> Model:
        """The model as it reads these records.

        Its ID is the lender's, its clocks run on between records, and a parameter is that of the latest dose.
        """
        find = self.study.records.table.find
        columns = {name(used): find(used) or used.upper() for used in leaves(model.roots(), "name")}
        model = model.replacing({leaf: name(_LENDER) for leaf, column in columns.items() if column == find("ID")})
        moving = {TIME: CLOCK, TAD: _time_after(doses)} | {leaf: name(_LATEST + leaf.value) for leaf in (AMT, II, DUR)}
        clocks = {}
        for leaf, column in columns.items():
            if isinstance(rule := rules.get(column), Node) and {TIME, TAD} & set(walk([rule])):
                clocks[leaf] = when(substitute(rule, moving, build), leaf)
        own = {leaf: column.upper() if column.upper() in ITEMS else column for leaf, column in columns.items()}
        latest = {leaf: name(_LATEST + column) for leaf, column in own.items() if _LATEST + column in frame}
        traced = [substitute(curve, (latest if _is_parameter(curve) else {}) | clocks) for curve in model.traced]
        compartments = [replace(part, slope=substitute(part.slope, clocks)) for part in model.compartments]
        return replace(model, compartments=compartments, traced=traced)

    def _records(self, frame: pd.DataFrame) -> Records:
        """A stream's checks of its records may read further columns, which have any of the study's values."""
        study, stream = self.study.records, self.text.stream
        if stream:
            others = [column for column in self.covariates.columns_in(stream.expressions) if column not in frame]
            others = [column for column in others if column not in (*ITEMS, "DOSTIM")]
            frame = frame.assign(**{column: study.table.numbers(column)[study.observed[0]] for column in others})
        records = Records(frame_table(frame, "the simulation"), replace(study.dialect, divisors={}))
        return stream.completed(records) if stream else records

    def _compartment_cell(self, compartment: int) -> Any:
        """CMT as the study wrote it for a dose into this compartment."""
        rows, column = self.following.routes.rows, self.study.records.table.find("CMT")
        if column is None or (rows.compartment != compartment).all():
            return compartment + 1
        cell = self.covariates.as_written(column)[rows.index[rows.compartment == compartment][0]]
        classic = self.study.records.classic_compartment.any()
        return compartment + 1 if classic or pd.isna(cell) else cell

    def _observed_compartment(self, subject: dict[str, Any]) -> Any:
        column = self.study.records.table.find("CMT")
        if column is None:
            return 0
        cell = self.covariates.as_written(column)[self.covariates.observation(subject)]
        return cell.removeprefix("-") if isinstance(cell, str) else abs(cell)

    def _rows(self, model: Model, doses: Sequence[Dose], end: float, subjects: int, followed: bool) -> list[_Row]:
        """Each dose has a record of its own if the model reads the records, and otherwise the repeats are ADDL."""
        read = {used.removesuffix(AS_WRITTEN).upper() for used in leaves(model.dynamics(), "name")}
        read |= {"AMT"}.intersection(map(str.upper, leaves(model.traced, "name")))
        spelt_out, rows = bool(followed or model.carried or {*ITEMS, "DOSTIM"} & read), list[_Row]()
        for dose in doses:
            part = dose.part
            if part.duration and any(route.args[0].value == dose.compartment for route in transits(model.roots())):
                raise InputError("transit() cannot take an infusion. Leave out 'over', or dose another compartment.")
            if part.steady and not repeats_after(model, [each.slope for each in model.compartments], part.interval):
                raise InputError(
                    f"The model has a rhythm in time that does not repeat every {part.interval:g}, so no interval is "
                    "like the last. In place of ss, give a number of doses, as in x 50, and ask about the last ones."
                )
            count = part.count_until(end)
            if count > MAX_DOSES or (len(rows) + count * spelt_out + 1) * 2 * subjects > MAX_RECORDS:
                raise InputError(f"It has too many doses by time {end:g}. Ask for earlier times or fewer subjects.")
            for k in range(count if spelt_out else min(count, 1)):
                begins, more = part.steady and not k, 0 if spelt_out else count - 1
                order = 1 if begins or dose.primes else 2
                rows.append(_Row(part.first + k * part.interval, order, dose, more, 2 * begins))
        rows.sort(key=lambda row: row[:2])
        if any(dose.part.steady for dose in doses):
            rows[0] = rows[0]._replace(steady=1)
        start = min([0.0, *(row.time for row in rows)])
        times = {row.time for row in rows} ^ {start} | {end}
        return sorted([*rows, *(_Row(time, 0) for time in times)], key=lambda row: row[:2])


def _latest_doses(rows: Sequence[_Row]) -> list[Dose | None]:
    """By row: its own dose, or else the last that was given before it, or else the first that will be."""
    latest = next((row.dose for row in rows if row.dose and not row.dose.primes), None)
    found = []
    for row in rows:
        latest = row.dose if row.dose and not row.dose.primes else latest
        found.append(row.dose or latest)
    return found


def _amounts(dose: Dose | None, subjects: Table) -> np.ndarray:
    amounts = evaluate_by_row(dose.part.amount if dose else ZERO, subjects)
    if not ((amounts >= 0) & (amounts < _NEVER)).all():
        raise InputError("An amount is negative or undefined for some subjects. Correct its expression.")
    return amounts


def _by_route(column: str, values: ByRoute, dose: Dose | None) -> Any:
    """A dose that the study never gave in just this way takes the value of those into the same compartment."""
    if dose is None or dose.primes:
        return next(iter(values.values()))
    alike = {value for (compartment, _), value in values.items() if compartment == dose.compartment}
    if (dose.compartment, dose.code) not in values and len(alike) != 1:
        raise InputError(
            f"{column} went with the route, and the study gave no dose in this way. Give --set {column}=..."
        )
    return values.get((dose.compartment, dose.code), alike.pop())


def _time_after(doses: Sequence[Dose]) -> Node:
    """The time since the latest of these doses, which is 0 before the first. With none, it is the time."""
    dosed = [amount(i) for i in dict.fromkeys(dose.compartment for dose in doses if not dose.primes)]
    if len(dosed) < 2:
        return Node("time_since_dose", *dosed) if dosed else CLOCK
    times = [Node("if", Node("last_dose", c), Node("time_since_dose", c), number(_NEVER)) for c in dosed]
    least = reduce(lambda a, b: Node("if", Node("<", a, b), a, b), times)
    return Node("if", Node("<", least, number(_NEVER)), least, ZERO)


def _is_parameter(curve: Node) -> bool:
    """Whether it stays as it is from one dose to the next."""
    return not any(node.op in ("amount", "carried") or is_time(node) for node in walk([curve]))


def _superposes(problem: Problem) -> bool:
    """Whether the amounts after several doses are the sum of those after each. A transit is as linear as an amount."""
    if not problem.program.routes:
        return problem.program.linear
    slopes = [part.slope for part in problem.model.compartments]
    chains = {node: route.args[0] for route in transits(slopes) for node in (route, Node(WITHHELD, route))}
    slopes = [substitute(slope, chains) for slope in slopes]
    return not dose_calls(slopes) and len(LinearBlock.of(slopes).members) == len(slopes)


def _in_continuous_time(model: Model, when: _When) -> Model:
    """TIME runs on between the records, as if they lay ever closer together."""
    clocks = {leaf: when(CLOCK, leaf) for leaf in filter(is_time, walk(model.roots())) if leaf is not CLOCK}

    def timed(node: Node) -> Node:
        return substitute(node, clocks)

    compartments = [replace(part, slope=timed(part.slope)) for part in model.compartments]
    return replace(model, compartments=compartments, traced=list(map(timed, model.traced)))
