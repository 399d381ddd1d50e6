"""A regimen as records, for subjects of given covariates."""

from collections import Counter
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd

from bootwise.core.errors import InputError, located, suggestion
from bootwise.expressions.evaluation import evaluate
from bootwise.expressions.nodes import Node, leaves, name, substitute, walk
from bootwise.nlme.data.records import ITEMS, SUBJECT, Records
from bootwise.nlme.data.validation import MAX_DOSES
from bootwise.nlme.engine.binding import bind
from bootwise.nlme.engine.equations.linear import LinearBlock
from bootwise.nlme.engine.problem import Problem
from bootwise.nlme.formats.nonmem.data import AS_WRITTEN
from bootwise.nlme.formats.text import ModelText
from bootwise.nlme.model.definition import CLOCK, Model
from bootwise.nlme.model.dose_functions import WITHHELD, dose_calls, transits
from bootwise.nlme.simulation.covariates import Covariates
from bootwise.nlme.simulation.features import is_time, repeats_after
from bootwise.nlme.simulation.regimens import Part, Regimen
from bootwise.tables.frames import frame_table

MAX_RECORDS = 3_000_000
_LENDER = "lender's ID"


class _Row(NamedTuple):
    """A record that every subject has. With no part, it is an observation."""

    time: float
    order: int
    part: Part | None = None
    additional: int = 0
    steady: int = 0


@dataclass(frozen=True, eq=False)
class Scheduler:
    """Gives a regimen as the study gave its doses, wherever the regimen does not say otherwise."""

    text: ModelText
    study: Problem

    def problem(self, model: Model, regimen: Regimen, subjects: pd.DataFrame, end: float) -> Problem:
        """Bind a model to these subjects on this regimen, up to a time after 0."""
        with located(f"The regimen '{regimen.name}'"):
            model, subjects = self._with_lenders(model, subjects)
            rows = self._rows(model, regimen, end, len(subjects))
            doses = [self._dose(row.part, subjects) for row in rows]
            frame = subjects.loc[subjects.index.repeat(len(rows))].reset_index(drop=True)
            observed = np.tile([row.part is None for row in rows], len(subjects))
            amount, rate, duration, compartment = (np.column_stack(part).ravel() for part in zip(*doses))
            shared: dict[str, list[float]] = {
                "TIME": [row.time for row in rows],
                "II": [row.part.interval if row.part and (row.additional or row.steady) else 0 for row in rows],
                "ADDL": [row.additional for row in rows],
                "SS": [row.steady for row in rows],
            }
            frame = frame.assign(
                **{item: np.tile(values, len(subjects)) for item, values in shared.items()},
                **dict.fromkeys(("ID", SUBJECT), np.repeat(np.arange(1, len(subjects) + 1), len(rows))),
                AMT=amount,
                RATE=rate,
                EVID=1 - observed,
                DV=np.where(observed, 1.0, np.nan),
                CMT=np.where(observed, frame.get("CMT", self._observed_compartment), compartment),
            )
            problem = bind(_in_continuous_time(model), self._records(frame), "focei").solved_with(self.study.solver)
            problem.doses.update(rate=rate, duration=duration)
            if sum(part.steady for part in regimen.parts) > 1 and not _superposes(problem):
                raise InputError("Steady states add up only in a linear model. Repeat the parts, as in x 50, not ss.")
        return problem

    def notes(self, regimen: Regimen) -> list[str]:
        """Say what was assumed, where the study gave doses in more than one way, or in another."""
        notes, names = [], [part.name for part in self.text.model.compartments]
        if len({compartment for compartment, _ in self._routes}) > 1 and not all(p.compartment for p in regimen.parts):
            notes.append(f"Doses go into {names[self._compartment(None)]}, as most did, unless a part says 'into'.")
        for compartment in {self._compartment(part.compartment) for part in regimen.parts if part.duration is None}:
            if self._rate_code(compartment) > 0:
                notes.append(f"The study infused into {names[compartment]}, but a part with no 'over' is a bolus.")
        for i in self._turned_on - {self._compartment(part.compartment) for part in regimen.parts}:
            notes.append(f"{names[i]} stays off, and empty. A part such as '0 into {i + 1} at 0' turns it on.")
        return notes

    def _with_lenders(self, model: Model, subjects: pd.DataFrame) -> tuple[Model, pd.DataFrame]:
        """Where the model reads ID, it reads that of the study's subject who lent the covariates."""
        find = self.study.records.table.find
        own = {name(used): name(_LENDER) for used in leaves(model.roots(), "name") if find(used) == find("ID")}
        return model.replacing(own), subjects.rename(columns={find("ID"): _LENDER})

    def _records(self, frame: pd.DataFrame) -> Records:
        """A stream's checks of its records may read further columns, which have any of the study's values."""
        study, stream = self.study.records, self.text.stream
        if stream:
            covariates = Covariates(stream.model, study)
            others = [column for column in covariates.read_by(stream.expressions) if column not in frame]
            frame = frame.assign(**{column: covariates.baseline(column).iloc[0] for column in others})
        records = Records(frame_table(frame, "the simulation"), replace(study.dialect, divisors={}))
        return stream.completed(records) if stream else records

    @cached_property
    def _routes(self) -> Counter[tuple[int, float]]:
        """The study's doses by compartment and RATE, in which 1 stands for any positive one."""
        doses, dosed = self.study.doses, self.study.records.dosed
        return Counter(zip(doses["compartment"][dosed].tolist(), np.fmin(np.ceil(doses["rate"][dosed]), 1).tolist()))

    @cached_property
    def _turned_on(self) -> set[int]:
        """The compartments that start off, and that the study turned on with no dose, as for a collection of urine."""
        records, model = self.study.records, self.text.model
        named = records.compartment_numbers(model)[records.event == 2] if model.compartments else ()
        off = {i for i, part in enumerate(model.compartments) if part.starts_off and i + 1 in named}
        return off - {compartment for compartment, _ in self._routes}

    @cached_property
    def _observed_compartment(self) -> float:
        records, model = self.study.records, self.text.model
        return abs(float(records.compartment_numbers(model)[records.observed[0]])) if model.compartments else 0.0

    def _rate_code(self, compartment: int) -> float:
        return next((code for (into, code), _ in self._routes.most_common() if into == compartment), 0.0)

    def _compartment(self, given: str | None) -> int:
        model = self.text.model
        names = [part.name for i, part in enumerate(model.compartments) if i not in model.observation.sums]
        if not names:
            raise InputError("The model has no compartment to dose. Leave out --regimen, and --set its columns.")
        if given is None:
            counts = Counter[int]()
            for (compartment, _), count in self._routes.items():
                counts[compartment] += count
            return max(counts, key=counts.__getitem__, default=model.default_dose)
        for i, own in enumerate(names):
            if given.strip("`").casefold() in (own.casefold(), str(i + 1)):
                return i
        raise InputError(f"The model has no compartment '{given}'. {suggestion(given, names)}")

    def _dose(self, part: Part | None, subjects: pd.DataFrame) -> np.ndarray:
        """Give a row of amounts by subject, and then rows of their rates, durations and CMT."""
        if part is None:
            return np.zeros((4, len(subjects)))
        amounts = np.broadcast_to(evaluate(part.amount, frame_table(subjects.assign(ID=0))), len(subjects))
        if not ((amounts >= 0) & (amounts < 1e30)).all():
            raise InputError("An amount is negative or undefined for some subjects. Correct its expression.")
        compartment = self._compartment(part.compartment)
        if part.duration and any(route.args[0].value == compartment for route in transits(self.text.model.roots())):
            raise InputError("transit() cannot take an infusion. Leave out 'over', or dose another compartment.")
        code = min(self._rate_code(compartment), 0) if part.duration is None else 0
        rate = amounts / part.duration if part.duration else code * (amounts > 0)
        return np.array(np.broadcast_arrays(amounts, rate, part.duration or 0, compartment + 1))

    def _rows(self, model: Model, regimen: Regimen, end: float, subjects: int) -> list[_Row]:
        """Each dose has a record of its own if the model reads the records, and otherwise the repeats are ADDL."""
        read = (used.removesuffix(AS_WRITTEN).upper() for used in leaves(model.dynamics(), "name"))
        spelt_out = bool(model.carried or {*ITEMS, "DOSTIM"}.intersection(read))
        rows, steady = list[_Row](), [part for part in regimen.parts if part.steady]
        for part in regimen.parts:
            self._compartment(part.compartment)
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
                rows.append(_Row(part.first + k * part.interval, 2 - begins, part, more, 2 * begins))
        rows.sort(key=lambda row: row[:2])
        if steady:
            rows[0] = rows[0]._replace(steady=1)
        start = min([0.0, *(row.time for row in rows)])
        times = {row.time for row in rows} ^ {start} | {end}
        return sorted([*rows, *(_Row(time, 0) for time in times)], key=lambda row: row[:2])


def _superposes(problem: Problem) -> bool:
    """Whether the amounts after several doses are the sum of those after each. A transit is as linear as an amount."""
    if not problem.program.routes:
        return problem.program.linear
    slopes = [part.slope for part in problem.model.compartments]
    chains = {node: route.args[0] for route in transits(slopes) for node in (route, Node(WITHHELD, route))}
    slopes = [substitute(slope, chains) for slope in slopes]
    return not dose_calls(slopes) and len(LinearBlock.of(slopes).members) == len(slopes)


def _in_continuous_time(model: Model) -> Model:
    """TIME runs on between the records, as if they lay ever closer together."""
    clocks = dict.fromkeys(filter(is_time, walk(model.roots())), CLOCK)

    def timed(node: Node) -> Node:
        return substitute(node, clocks)

    compartments = [replace(part, slope=timed(part.slope)) for part in model.compartments]
    return replace(model, compartments=compartments, traced=list(map(timed, model.traced)))
