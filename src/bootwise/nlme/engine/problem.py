"""A model, its checked records and a method: everything that defines the objective."""

import copy
import hashlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike

from bootwise.core.errors import InputError
from bootwise.expressions.evaluation import OPERATIONS, evaluate_by_row
from bootwise.expressions.nodes import COMPARISONS, Node, depending, leaves, walk
from bootwise.nlme.data.conventions import ENDPOINT_COLUMNS, infusions, response_limits
from bootwise.nlme.data.outcomes import families_of, hazard_compartments
from bootwise.nlme.data.records import Records, earlier_in_group
from bootwise.nlme.engine.equations.directions import Directions
from bootwise.nlme.engine.equations.program import Program, compile_program
from bootwise.nlme.engine.equations.ties import Tie
from bootwise.nlme.engine.solvers.system import SolverSettings
from bootwise.nlme.engine.subject.points import Sampling
from bootwise.nlme.model.coordinates import Layout
from bootwise.nlme.model.definition import EVENT, NORMAL, Model, Parameter
from bootwise.nlme.model.dose_functions import dose_calls
from bootwise.nlme.model.methods import Method
from bootwise.nlme.model.priors import Prior


@dataclass(frozen=True, eq=False)
class Problem:
    """What is fitted. `bind` makes one, and what is derived from it is computed on first use."""

    model: Model
    records: Records
    method: Method
    solver: SolverSettings = SolverSettings()
    given_weights: np.ndarray | None = None
    """Set by `with_weights`, which checks them."""
    sampling: Sampling = Sampling()
    assigned: np.ndarray | None = None
    """Set by `with_subpopulations`."""
    method_asked: bool = True
    """Whether the model or the user named the method."""

    @property
    def subjects(self) -> int:
        return len(self.records.starts) - 1

    @property
    def weights(self) -> np.ndarray:
        """How many times each subject counts in the objective. A subject of weight zero is never solved."""
        return np.ones(self.subjects) if self.given_weights is None else self.given_weights

    @property
    def subpopulations(self) -> np.ndarray:
        """The one that each subject is in, from 1, for predictions. The objective sums over all of them."""
        return np.ones(self.subjects, np.int64) if self.assigned is None else self.assigned

    @property
    def effects(self) -> int:
        return len(self.model.effect_names)

    @cached_property
    def layout(self) -> Layout:
        return Layout(self.model)

    @cached_property
    def priors(self) -> list[Prior]:
        """The model's priors, on the values that are estimated."""
        return [own for prior in self.model.priors if (own := prior.among(self.layout.names))]

    @cached_property
    def program(self) -> Program:
        return compile_program(self.layout, self.records)

    @property
    def record_cost(self) -> int:
        """Roughly how long a record takes to solve, against one of a linear model."""
        return 1 if self.program.linear else 25

    @property
    def interaction(self) -> bool:
        """Whether R is taken at each subject's own η. A conditional method might as well, if no η can move it."""
        return self.method.interaction or self.method.conditional and self._has_fixed_errors

    @cached_property
    def _has_fixed_errors(self) -> bool:
        errors = walk([self.model.observation.variance, *self.model.observation.error_terms])
        return all(node.op in (*OPERATIONS, "number", "text", "name", "theta", "sigma") for node in errors)

    @cached_property
    def ties(self) -> dict[int, list[Tie]]:
        """The parameters that are mu-referenced. There are none without interaction, where θ acts also at η = 0."""
        return self.program.ties if self.interaction else {}

    @cached_property
    def directions(self) -> Directions:
        return Directions.of(self.program.read, self.effects, self.ties, self.only_observed)

    @cached_property
    def corner_parameters(self) -> list[int]:
        """The parameters that move the start or end of a dose, or the point at which a test turns.

        Tests on amounts are left out: nearly all of them only guard a logarithm, and they depend on every parameter.
        """
        model = self.model.replacing(self.layout.inputs())
        on_amounts = depending(model.roots(), lambda node: node.op == "amount")
        tests = [n for n in walk(model.roots()) if n.op in (*COMPARISONS, "min", "max", "abs") and n not in on_amounts]
        timings = [node for part in model.compartments for node in (part.lag, part.duration, part.rate)]
        return [k for k in leaves(timings + tests, "natural") if k < len(self.layout.parameters)]

    @cached_property
    def random_timing(self) -> np.ndarray:
        """For each compartment, 1 if a random effect moves the start of its doses, and again for their end."""
        timings = [([part.lag], [part.lag, part.duration, part.rate]) for part in self.model.compartments]
        return np.array([[bool(leaves(nodes, "eta")) for nodes in pair] for pair in timings], np.int64)

    @cached_property
    def only_observed(self) -> set[int]:
        """The parameters on which no amount depends, such as residual errors. None count if values are carried."""
        model = self.model.replacing(self.layout.inputs())
        if model.carried or dose_calls(model.outputs()) or not model.compartments:
            return set()
        return set(range(self.layout.thetas)) - set(leaves(model.dynamics(), "natural"))

    @cached_property
    def observation_subject(self) -> np.ndarray:
        """The subject of each observation."""
        return np.asarray(self.records.subject[self.records.observed])

    @cached_property
    def observation_starts(self) -> np.ndarray:
        """Each subject's first observation, and then the number of observations."""
        return np.searchsorted(self.records.observed, self.records.starts)

    @cached_property
    def earlier_in_group(self) -> np.ndarray:
        """For each observation, how many of those just before it share its errors."""
        if not self.model.observation.error_terms:
            return np.zeros(len(self.records.observed), np.int64)
        return earlier_in_group(self.records)

    @cached_property
    def observations(self) -> np.ndarray:
        """A row of DV on the scale of the model's mean, a row of its censoring, and a row of its LIMIT or -∞."""
        observed, measured = self.records.observed, self.measured
        limits = response_limits(self.model, self.records)[observed]
        limits[np.isnan(limits) | self.logged & (limits <= 0)] = -np.inf
        np.log(limits, out=limits, where=self.logged & (limits > 0))
        return np.array(
            [np.log(measured, out=measured.copy(), where=self.logged), self.records.censoring[observed], limits]
        )

    @property
    def responses(self) -> np.ndarray:
        return np.asarray(self.observations[0])

    @property
    def censoring(self) -> np.ndarray:
        return np.asarray(self.observations[1])

    @property
    def limits(self) -> np.ndarray:
        return np.asarray(self.observations[2])

    @cached_property
    def measured(self) -> np.ndarray:
        """DV as it is in the data."""
        return self.records.table.take(self.records.observed).numbers("DV")

    @cached_property
    def endpoints(self) -> np.ndarray:
        """A label for each observation's endpoint: by its DV line, or else by a column such as DVID that varies."""
        table, lines = self.records.table, self.model.observation.endpoint
        for column in leaves([lines], "name") or filter(table.find, ENDPOINT_COLUMNS):
            if len(set(labels := table.labels(column)[self.records.observed])) > 1:
                return np.asarray(f"{column} " + labels)
        return np.full(len(self.responses), "", dtype=object)

    @cached_property
    def families(self) -> np.ndarray:
        """Each observation's family if it is a count, score or event, and otherwise NORMAL."""
        return np.asarray(families_of(self.model, self.records)[self.records.observed])

    @cached_property
    def summed_in(self) -> np.ndarray:
        """By record, the compartment that sums the hazard of its event, or -1."""
        return hazard_compartments(self.model, self.records)

    def summing_throughout(self) -> "Problem":
        """The problem in which an event's prediction is its hazard's sum from time 0, and not from the row before."""
        return self._sharing(summed_in=np.full(len(self.records.table), -1))

    def with_observations(self, observations: np.ndarray) -> "Problem":
        """The problem with other rows of responses and of their censoring. It shares all that was compiled."""
        other, observations = copy.copy(self), np.vstack([observations[:2], self.limits])
        vars(other).update(observations=observations, measured=self.on_data_scale(observations[0]))
        vars(other).update(solver=replace(self.solver, coarse=False))
        return other

    def with_weights(self, weights: ArrayLike) -> "Problem":
        """The problem with a weight for each subject, read as a frequency. It shares all that was compiled."""
        checked = np.array(weights, dtype=float)
        if checked.shape != (self.subjects,):
            raise InputError(f"The weights have shape {checked.shape}. Give one for each of {self.subjects} subjects.")
        if not (np.isfinite(checked).all() and (checked >= 0).all() and checked.any()):
            raise InputError("A weight is negative or not finite, or all are zero. Give numbers of zero or more.")
        checked.flags.writeable = False
        return self._sharing(given_weights=checked)

    def with_priors(self, priors: Sequence[Prior]) -> "Problem":
        """The problem with other priors on its estimated values. It shares all that was compiled."""
        return self._sharing(model=replace(self.model, priors=priors), priors=list(priors))

    def with_columns(self, columns: Mapping[str, np.ndarray], parameters: Sequence[Parameter]) -> "Problem":
        """The problem with other values in some derived columns, and other names and bounds for its parameters.

        It shares all that was compiled, which suits the new values if the old ones were never zero, and changed
        wherever these do. The equations must read each column whole, as in θ × column.
        """
        values, places = self.program.columns.copy(), self.program.functions["prepare"].columns
        for key, column in columns.items():
            values[:, places[Node("name", value=key)]] = column
        records = copy.copy(self.records)
        vars(records).update(derived={**self.records.derived, **columns})
        other = self._sharing(model=replace(self.model, parameters=parameters), records=records)
        program = replace(self.program, columns=values, origin=self.program.origin or self.program)
        vars(other).update(layout=Layout(other.model), program=program)
        return other

    def solved_with(self, solver: SolverSettings) -> "Problem":
        """The problem with other settings for the solver. It shares all that was compiled."""
        return self._sharing(solver=solver)

    def sampled_with(self, sampling: Sampling) -> "Problem":
        """The problem by the marginal likelihood, with these points. It shares all that was compiled."""
        return self._sharing(method=Method.IMP, sampling=sampling)

    def computed_as(self, other: "Problem") -> "Problem":
        """The problem with another's method, solver and points, so that their objectives can be compared."""
        return self._sharing(method=other.method, solver=other.solver, sampling=other.sampling)

    def with_first_derivatives(self) -> "Problem":
        """The problem by the quickest method that has the same modes. It shares all that was compiled."""
        return self._sharing(method=self.method.with_first_derivatives)

    def with_subpopulations(self, assigned: np.ndarray) -> "Problem":
        """The problem with each subject in one subpopulation, for predictions. It shares all that was compiled."""
        return self._sharing(assigned=assigned)

    def _sharing(self, **changes: object) -> "Problem":
        """A changed copy with the same program, which is compiled now if it has not been."""
        other = copy.copy(self)
        vars(other).update(changes, layout=self.layout, program=self.program)
        return other

    def sha256(self) -> str:
        """A hash of what was measured in whom and when, so that fits of one data set can be recognised."""
        records = self.records
        time = records.time if records.table.find("TIME") else np.zeros(len(records.table))
        parts = [self.observation_subject, time[records.observed], self.measured, self.censoring]
        parts.append(self.limits[np.isfinite(self.limits)])
        # A density, a probability and an event's likelihood are of different data, though DV is the same.
        parts += [np.flatnonzero(self.families != NORMAL), np.flatnonzero(self.families == EVENT)]
        return hashlib.sha256(np.concatenate(parts).astype("<f8").tobytes()).hexdigest()

    @cached_property
    def logged(self) -> np.ndarray:
        """Which observations are modelled as logarithms."""
        by_record = evaluate_by_row(self.model.observation.logged, self.records)
        return np.asarray(by_record[self.records.observed] != 0)

    def on_data_scale(self, responses: np.ndarray) -> np.ndarray:
        return np.exp(responses, out=responses.copy(), where=self.logged)

    def scale_terms(self, observations: np.ndarray) -> np.ndarray:
        """Each subject's 2 Σ log DV where it is not censored, which puts a lognormal objective on the data's scale."""
        terms = np.where(self.logged & (observations[..., 1, :] == 0), 2 * observations[..., 0, :], 0)
        return np.add.reduceat(terms, self.observation_starts[:-1], axis=-1)

    def reported_ofv(
        self, ofv: float | np.ndarray, weights: np.ndarray | None = None, observations: np.ndarray | None = None
    ) -> np.ndarray:
        """Put an objective on the scale of the data, by adding the weighted `scale_terms`, which no parameter moves.

        For a batch of refits, give an objective and a row of weights for each, and any observations of their own.
        """
        terms = self.scale_terms(self.observations if observations is None else observations)
        return np.asarray(ofv + ((self.weights if weights is None else weights) * terms).sum(axis=-1))

    @cached_property
    def doses(self) -> dict[str, np.ndarray]:
        """The fields of the engine's `Doses`."""
        item = self.records.item if self.model.compartments else lambda name: np.zeros(len(self.records.table))
        targets = self.records.compartment(self.model) if self.model.compartments else item("CMT")
        targets = np.where(self.summed_in >= 0, self.summed_in, targets)
        rates, durations = infusions(self.model, self.records)
        counts = {"additional": item("ADDL"), "steady": item("SS"), "compartment": targets}
        numbers = {"size": item("AMT"), "rate": rates, "duration": durations, "interval": item("II")}
        if (constant := (counts["steady"] > 0) & (numbers["size"] == 0)).any():
            # A constant infusion has the same steady state for any period. One on the data's scale solves well.
            numbers["interval"] = np.where(constant, np.ptp(self.records.time) or 1, numbers["interval"])
        return numbers | {name: column.astype(np.int64) for name, column in counts.items()}
