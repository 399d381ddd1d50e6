"""Patients' own records, put before those of a regimen so that it goes on from what is still in the body."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd

from bootwise.expressions.nodes import Node, name, walk
from bootwise.nlme.data.doses import only_on_doses
from bootwise.nlme.data.records import ITEMS, SUBJECT
from bootwise.nlme.engine.problem import Problem
from bootwise.nlme.model.definition import CLOCK, Model, eta
from bootwise.nlme.simulation.covariates import StudyCovariates
from bootwise.nlme.simulation.guides import is_time
from bootwise.nlme.simulation.regimens import Regimen

START, DURATION = "start of the regimen", "duration of the dose"
"""Two columns. The first is on the patient's own clock."""
_AHEAD, _SHIFT, _OWN_TIME = "lies ahead", "shift of the clock", "patient's time"


@dataclass(frozen=True, eq=False)
class Past:
    """A trial's time 0 is each patient's start. The model still reads the patient's own time."""

    problem: Problem
    """The records of all the patients."""
    starts: np.ndarray
    chosen: np.ndarray
    """The patients who are the trial's subjects, in order."""

    @classmethod
    def of(cls, problem: Problem, start: float | None) -> "Past":
        """By default each starts at its last record."""
        past = cls(problem, np.zeros(problem.subjects), np.arange(problem.subjects))
        last = past.time[problem.records.starts[1:] - 1]
        past = replace(past, starts=last if start is None else np.full(len(last), start))
        early = past.is_current & (past.time == past.firsts[problem.records.subject]) & (past.time > past._row_starts)
        problem.records.refuse(early, "--from comes before this patient's records begin. Give a later time.")
        return past

    @cached_property
    def time(self) -> np.ndarray:
        records = self.problem.records
        return records.time if records.table.find("TIME") else np.zeros(len(records))

    @cached_property
    def is_current(self) -> np.ndarray:
        """The records since time last began again."""
        records = self.problem.records
        return np.asarray(self._stretch == self._stretch[records.starts[1:] - 1][records.subject])

    @cached_property
    def firsts(self) -> np.ndarray:
        """The time of each patient's first such record."""
        return np.asarray(self.time[np.searchsorted(self._stretch, self._stretch[self.problem.records.starts[1:] - 1])])

    @cached_property
    def is_before(self) -> np.ndarray:
        """The records up to the start, and at it."""
        return np.asarray(~self.is_current | (self.time <= self._row_starts))

    @cached_property
    def repeats(self) -> np.ndarray:
        """By record, how many of its additional doses come before the start."""
        doses = self.problem.doses
        with np.errstate(all="ignore"):
            room = np.nan_to_num(
                np.ceil((self._row_starts - self.time) / doses["interval"] - 1e-9) - 1, posinf=0, neginf=0
            )
        return np.where(self.is_current, np.clip(room, 0, doses["additional"]), doses["additional"])

    def latest(self, covariates: StudyCovariates, column: str) -> pd.Series:
        """Each patient's last value up to the start, or else its first after. A code that the model replaces stays."""
        subject, written = self.problem.records.subject, pd.Series(covariates.as_written(column)).replace("", np.nan)
        cells = covariates.cells(column)
        found = cells.where(self.is_before).groupby(subject).last()
        return found.fillna(cells.groupby(subject).first()).fillna(written.groupby(subject).last())

    def joined(self, ahead: pd.DataFrame, regimen: Regimen) -> pd.DataFrame:
        """Put the patients' records before those of a regimen, which have an ID from 1 for each one that is chosen.

        A regimen takes the place of every dose after the start. With none, the recorded doses go on.
        """
        records, doses = self.problem.records, self.problem.doses
        places = pd.Series(np.arange(len(self.chosen)), self.chosen).reindex(records.subject).to_numpy()
        rows = np.flatnonzero(~np.isnan(places) & (self.is_before | (not regimen.parts)))
        firsts = ahead.drop_duplicates("ID").reset_index(drop=True)
        frame = firsts.iloc[places[rows].astype(int)].reset_index(drop=True)
        own = StudyCovariates(self.problem.model, records, is_fitted=False)
        for column in (c for c in ahead if c.upper() not in ITEMS and records.table.find(c) and c != SUBJECT):
            numeric = pd.api.types.is_numeric_dtype(ahead[column])
            cells = pd.Series(records.table.numbers(column) if numeric else records.table.labels(column))
            if not only_on_doses(records, column):
                cells = cells.replace("", np.nan).groupby(records.subject).ffill().groupby(records.subject).bfill()
            frame[column] = cells.to_numpy()[rows]
        # A steady state begins before time 0, and clears all that came earlier.
        margin = max((part.interval for part in regimen.parts if part.steady), default=0.0)
        ends = pd.Series(self.time).groupby(self._stretch).transform("max").to_numpy()
        shift, dosed = np.where(self.is_current, self._row_starts + margin, ends), records.dosed
        items = {
            "TIME": self.time - shift,
            "EVID": np.where(records.resets, 3 + dosed, records.event),
            "AMT": doses["size"] * dosed,
            "RATE": doses["rate"] * dosed,
            "ADDL": (self.repeats if regimen.parts else doses["additional"]) * dosed,
            "II": records.item("II"),
            "SS": doses["steady"],
            "CMT": self._compartments(own),
            DURATION: doses["duration"] * dosed,
            _SHIFT: shift,
            _OWN_TIME: self.time,
        }
        frame = frame.assign(DV=np.nan, **{_AHEAD: 0}, **{key: values[rows] for key, values in items.items()})
        # The stretch from the last record to the start is still the past's.
        bridge = frame.drop_duplicates("ID", keep="last").assign(
            EVID=2, CMT=0, AMT=0, RATE=0, ADDL=0, II=0, SS=0, **{DURATION: 0}
        )
        bridge["TIME"] = bridge.TIME.clip(lower=-margin)
        bridge[_OWN_TIME] = bridge.TIME + bridge[_SHIFT]
        ahead = ahead.assign(TIME=np.maximum(ahead.TIME, bridge.TIME.to_numpy()[ahead.ID - 1]))
        ahead = ahead.assign(**{_AHEAD: 1, _SHIFT: ahead[START], _OWN_TIME: ahead.TIME + ahead[START]})
        return pd.concat([frame, bridge, ahead]).sort_values("ID", kind="stable").reset_index(drop=True)

    def _compartments(self, own: StudyCovariates) -> np.ndarray:
        """CMT as it was written, unless EVID holds it."""
        records = self.problem.records
        if not records.table.find("CMT") or records.classic_compartment.any():
            return records.compartment_numbers(self.problem.model)
        return own.as_written("CMT")

    @property
    def _row_starts(self) -> np.ndarray:
        return np.asarray(self.starts[self.problem.records.subject])

    @cached_property
    def _stretch(self) -> np.ndarray:
        """By record, a number that rises at each patient, and wherever time begins again."""
        return np.cumsum(self.problem.records.first | (np.diff(self.time, prepend=self.time[0]) < 0))


def from_the_start(ahead: Node, recorded: Node) -> Node:
    """One expression under the regimen, and another in the patient's records."""
    return Node("if", name(_AHEAD), ahead, recorded)


def on_own_clock(model: Model) -> Model:
    """The model as it reads joined records."""
    times = filter(is_time, walk(model.roots()))
    return model.replacing(
        {leaf: Node("+", CLOCK, name(_SHIFT)) if leaf is CLOCK else name(_OWN_TIME) for leaf in times}
    )


def with_new_occasion(model: Model, coded: bool) -> Model:
    """A bound model in which the regimen has effects of its own for its occasion.

    Those are the effects with `per` and, if the model is `coded` to choose among effects by a column, those of SAME.
    """
    names, blocks, renewed = list(model.effect_names), [], dict[Node, Node]()
    for block in model.omega:
        if block.per is not None or coded and len(block.effects) > 1:
            fresh = range(len(names), len(names) + len(block.start))
            names += [f"{names[i]} ahead" for i in block.effects[0]]
            renewed |= {eta(i): from_the_start(eta(k), eta(i)) for copy in block.effects for i, k in zip(copy, fresh)}
            block = replace(block, effects=[*block.effects, fresh])
        blocks.append(block)
    return replace(model.replacing(renewed), omega=blocks, effect_names=names)
