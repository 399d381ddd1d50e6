"""A model, its checked records and a method: everything that defines the objective."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from bootwise.expressions.evaluation import evaluate
from bootwise.pk.coordinates import Layout
from bootwise.pk.engine.program import Program, compile_program
from bootwise.pk.model import Method, Model
from bootwise.pk.records import Records


@dataclass(frozen=True, eq=False)
class Problem:
    model: Model
    records: Records
    method: Method

    @property
    def interaction(self) -> bool:
        return self.method == "focei" or self.method == "laplace" and self.model.interaction

    @property
    def subjects(self) -> int:
        return len(self.records.starts) - 1

    @property
    def effects(self) -> int:
        return len(self.model.effect_names)

    @cached_property
    def layout(self) -> Layout:
        return Layout(self.model)

    @cached_property
    def program(self) -> Program:
        return compile_program(self.layout, self.records)

    @cached_property
    def observation_subject(self) -> np.ndarray:
        return np.asarray(self.records.subject[self.records.observed])

    @cached_property
    def observation_starts(self) -> np.ndarray:
        return np.searchsorted(self.records.observed, self.records.starts)

    @cached_property
    def measured(self) -> np.ndarray:
        """DV, by observation."""
        return self.records.table.take(self.records.observed).numbers("DV")

    @cached_property
    def logged(self) -> np.ndarray:
        """Which observations are modelled as logarithms."""
        by_record = np.broadcast_to(evaluate(self.model.observation.logged, self.records), len(self.records.table))
        return np.asarray(by_record[self.records.observed] != 0)

    @cached_property
    def responses(self) -> np.ndarray:
        """DV on the scale of the model's mean."""
        return np.log(self.measured, out=self.measured.copy(), where=self.logged)

    def on_data_scale(self, responses: np.ndarray) -> np.ndarray:
        return np.exp(responses, out=responses.copy(), where=self.logged)

    def scale_terms(self, responses: np.ndarray) -> np.ndarray:
        """Each subject's 2 Σ log DV, which puts a lognormal objective on the scale of the data."""
        return np.add.reduceat(np.where(self.logged, 2 * responses, 0), self.observation_starts[:-1], axis=-1)

    @cached_property
    def doses(self) -> dict[str, np.ndarray]:
        """The fields of the engine's `Doses`."""
        item = self.records.item if self.model.compartments else lambda name: np.zeros(len(self.records.table))
        targets = self.records.compartment(self.model) if self.model.compartments else item("CMT")
        counts = {"additional": item("ADDL"), "steady": item("SS"), "compartment": targets}
        numbers = {"size": item("AMT"), "rate": item("RATE"), "interval": item("II")}
        if (constant := (counts["steady"] > 0) & (numbers["size"] == 0)).any():
            # A constant infusion has the same steady state for any period. One on the data's scale solves well.
            numbers["interval"] = np.where(constant, np.ptp(self.records.time) or 1, numbers["interval"])
        return numbers | {name: column.astype(np.int64) for name, column in counts.items()}
