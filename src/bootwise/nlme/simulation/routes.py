"""How the study gave its doses, which is how a regimen's are given unless it says otherwise."""

from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd

from bootwise.core.errors import InputError, listing, suggestion
from bootwise.core.notes import Note
from bootwise.expressions.nodes import ONE, ZERO
from bootwise.nlme.engine.problem import Problem
from bootwise.nlme.model.definition import Model
from bootwise.nlme.simulation.regimens import DoseSeries, Regimen

_TOGETHER = 0.0101
"""Consecutive doses that are no further apart than this are given at one time."""


class Dose(NamedTuple):
    """A part of a regimen, as it enters one compartment."""

    part: DoseSeries
    compartment: int
    code: float
    """0 for a bolus, 1 for an infusion of a set length, and otherwise its RATE."""
    primes: bool = False
    """Whether it only gives a compartment its first amount."""


@dataclass(frozen=True, eq=False)
class Routes:
    model: Model
    """As it was declared."""
    study: Problem

    def doses(self, regimen: Regimen, needed: Collection[int]) -> list[Dose]:
        """`needed` are the compartments on which what is asked depends."""
        found = []
        for part in regimen.parts:
            into = self._usual(needed) if part.compartment is None else [self._named(part.compartment)]
            found += [Dose(part, each, self._code(part, each)) for each in into]
        if found and not any(part.steady for part in regimen.parts):
            dosed = {dose.compartment for dose in found}
            found += [Dose(DoseSeries(ONE), each, 0, primes=True) for each in self.primed if each not in dosed]
        return found

    def notes(self, regimen: Regimen) -> list[Note]:
        """Say what was assumed, where the study gave doses in more than one way, or in another."""
        if not regimen.parts:
            return []
        notes, names, usual = [], self._names, self._commonest
        into = [names[each] for each in usual]
        dosed = {self._named(part.compartment) for part in regimen.parts if part.compartment}
        if not all(part.compartment for part in regimen.parts):
            dosed |= set(usual)
            if self._is_split:
                notes.append(Note("simulation.split_dose", into=into))
            elif self.rows.empty and len(names) > 1:
                notes.append(Note("simulation.default_route", into=into))
            elif self._given.compartment.nunique() > 1:
                notes.append(Note("simulation.usual_route", into=into))
        if self._is_split and dosed & set(usual) and not dosed >= set(usual):
            notes.append(Note("simulation.share_left_out", into=into, regimen=regimen.name))
        for part in (part for part in regimen.parts if part.duration is None):
            for each in [self._named(part.compartment)] if part.compartment else usual:
                if self._study_code(part, each) > 0:
                    notes.append(Note("simulation.bolus", into=names[each]))
                elif self.rows.empty and self._study_code(part, each):
                    notes.append(Note("simulation.modelled_input", into=names[each]))
        for each in set(self.primed) - dosed if not any(part.steady for part in regimen.parts) else ():
            notes.append(Note("simulation.primed", into=names[each]))
        return notes + [Note("simulation.off", name=names[k], number=k + 1) for k in self._turned_on - dosed]

    @cached_property
    def rows(self) -> pd.DataFrame:
        """The study's doses, by record. Those that were given at one time share a `turn`."""
        records, doses = self.study.records, self.study.doses
        rows = np.flatnonzero(records.dosed) if self.model.compartments else np.zeros(0, int)
        time = records.time if len(rows) else np.zeros(len(records.table))
        period = np.cumsum(records.first | records.resets)
        apart = (np.diff(period[rows], prepend=-1) != 0) | (np.diff(time[rows], prepend=0) > _TOGETHER)
        begins = time[np.flatnonzero(records.first | records.resets)][period[rows] - 1]
        columns = {
            "compartment": doses["compartment"][rows],
            "code": np.fmin(np.ceil(doses["rate"][rows]), 1),
            "amount": doses["size"][rows],
            "turn": np.cumsum(apart),
            "subject": records.subject[rows],
            "opens": (time[rows] == begins) & (doses["additional"][rows] == 0) & (doses["steady"][rows] == 0),
        }
        return pd.DataFrame(columns, rows)

    @cached_property
    def usual_rows(self) -> np.ndarray:
        """The records of the doses that were given in the commonest way."""
        return np.asarray(self._given.index[np.array([way == self._commonest for way in self._ways], bool)])

    @cached_property
    def primed(self) -> list[int]:
        """The compartments that every subject begins with a dose of 1 into, which F makes a baseline."""
        rows, found = self.rows, []
        for each, own in rows.groupby("compartment") if (rows.amount != 1).any() else ():
            unit = ((own.amount == 1) & own.opens & (own.code == 0)).all()
            everyone = own.subject.nunique() == self.study.subjects
            if unit and everyone and self.model.compartments[each].bioavailability is not ONE:
                found.append(int(each))
        return found

    @cached_property
    def _given(self) -> pd.DataFrame:
        """The doses of a drug. One into a compartment that nothing reads counts only if there is no other."""
        rows = self.rows[~self.rows.compartment.isin(self.primed)]
        real = rows[rows.compartment.isin(self.model.needed_compartments()) & ((rows.amount > 0) | (rows.code != 0))]
        return real if len(real) else rows

    @cached_property
    def _ways(self) -> pd.Series:
        """For each of those doses, the compartments that were dosed at its time."""
        pairs = self._given[["turn", "compartment"]].drop_duplicates().sort_values("compartment")
        ways: dict[int, tuple[int, ...]] = {}
        for turn, compartment in pairs.to_numpy().tolist():
            ways[turn] = (*ways.get(turn, ()), compartment)
        return pd.Series([ways[turn] for turn in self._given.turn], self._given.index, dtype=object)

    @cached_property
    def _commonest(self) -> tuple[int, ...]:
        counts = Counter(self._ways[~self._given.turn.duplicated()])
        return max(counts, key=counts.__getitem__, default=(self.model.default_dose,))

    @cached_property
    def _is_split(self) -> bool:
        """Whether the usual dose is written once for each of several compartments, whose F share it out.

        Doses that are all 1 are likelier to set baselines.
        """
        usual = [self.model.compartments[each] for each in self._commonest] if self.model.compartments else []
        if len(usual) < 2 or any(part.bioavailability is ONE for part in usual):
            return False
        rows = self._given.loc[self.usual_rows]
        return bool((rows.groupby("turn").amount.nunique() == 1).all() and (rows.amount != 1).any())

    @cached_property
    def _turned_on(self) -> set[int]:
        """The compartments that start off, and that the study turned on with no dose, as for a collection of urine."""
        records, model = self.study.records, self.model
        named = records.compartment_numbers(model)[records.event == 2] if model.compartments else ()
        off = {i for i, part in enumerate(model.compartments) if part.starts_off and i + 1 in named}
        return off - set(self.rows.compartment)

    @property
    def _made_for_doses(self) -> list[int]:
        """The compartments that have a lag, a bioavailability, a rate or a duration."""
        return [
            k
            for k, own in enumerate(self.model.compartments)
            if own.bioavailability not in (ONE, ZERO) or {own.lag, own.rate, own.duration} != {ZERO}
        ]

    @property
    def _names(self) -> list[str]:
        names = [part.name for i, part in enumerate(self.model.compartments) if i not in self.model.observation.sums]
        if not names:
            raise InputError("The model has no compartment to dose. Leave out --regimen, and --set its columns.")
        return names

    def _named(self, given: str) -> int:
        for i, own in enumerate(self._names):
            if given.strip("`").casefold() in (own.casefold(), str(i + 1)):
                return i
        raise InputError(f"The model has no compartment '{given}'. {suggestion(given, self._names)}")

    def _usual(self, needed: Collection[int]) -> list[int]:
        names, usual = self._names, self._commonest
        if len(usual) > 1 and not self._is_split:
            example = "; ".join(f"50 into {each + 1}" for each in usual)
            raise InputError(
                f"The study gave doses into {listing(names[each] for each in usual)} at the same time, so one amount "
                f"does not say what each gets. Give a part for each, as in '{example}'."
            )
        if self.rows.empty and (others := [each for each in self._made_for_doses if each not in usual]):
            raise InputError(
                f"No data show how doses are given, and the model provides for doses into {names[others[0]]} as well "
                f"as {names[usual[0]]}. Say where each goes, as in '100 into {names[usual[0]]}'. A dose that is "
                "shared between compartments needs a part for each."
            )
        others = sorted(set(self._given.compartment) & set(needed))
        if others and not set(usual) & set(needed):
            raise InputError(
                f"Most of the study's doses went into {names[usual[0]]}, on which nothing that is asked depends. Say "
                f"where the dose goes, as in '100 into {names[others[0]]}'."
            )
        return list(usual)

    def _code(self, part: DoseSeries, compartment: int) -> float:
        return min(self._study_code(part, compartment), 0) if part.duration is None else float(part.duration > 0)

    def _study_code(self, part: DoseSeries, compartment: int) -> float:
        if self.rows.empty:
            own = self.model.compartments[compartment]
            return -2.0 if own.duration is not ZERO else -1.0 if own.rate is not ZERO else 0.0
        rows = self.rows if part.compartment else self.rows.loc[self.usual_rows]
        counts = Counter(rows.code[rows.compartment == compartment].tolist())
        return float(max(counts, key=counts.__getitem__, default=0))
