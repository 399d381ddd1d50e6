"""Subjects on a regimen, who are the same whatever the parameters, and what is asked of each."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from scipy.special import ndtri

from bootwise.core.errors import InputError, counted
from bootwise.core.streams import Streams
from bootwise.expressions.evaluation import evaluate
from bootwise.expressions.nodes import ONE, ZERO, Node, leaves
from bootwise.nlme.engine.conditionals import SubjectTracing
from bootwise.nlme.engine.exposures import Tracing, Window
from bootwise.nlme.engine.subject import tracing
from bootwise.nlme.estimation.mixtures import drawn_subpopulations
from bootwise.nlme.model.definition import Compartment, Model, Observation
from bootwise.nlme.simulation.guides import guides, input_guides
from bootwise.nlme.simulation.past import START, Past
from bootwise.nlme.simulation.posterior import PosteriorDraws
from bootwise.nlme.simulation.quantities import Measure
from bootwise.nlme.simulation.regimens import UNKNOWN, Regimen
from bootwise.nlme.simulation.schedule import Scheduler

_KINDS = {"auc": tracing.AUC, "peak": tracing.PEAK, "trough": tracing.TROUGH, "time_above": tracing.TIME_ABOVE}


@dataclass(frozen=True, eq=False)
class VirtualSubjects:
    """Each one's covariates, and its rank among the draws of each random effect, from 0 to 1.

    In a mixture it has one more rank, which chooses its subpopulation.
    """

    covariates: pd.DataFrame
    ranks: np.ndarray

    @classmethod
    def typical(cls, covariates: pd.DataFrame, effects: int) -> "VirtualSubjects":
        return cls(covariates, np.full((len(covariates), effects), 0.5))

    @classmethod
    def drawn(cls, study: pd.DataFrame, effects: int, count: int, seed: int) -> "VirtualSubjects":
        """The study's subjects lend their covariates equally often, and each simulated one keeps its lender's index.

        The effects are a sliced Latin hypercube: they are one as a whole, and nearly one for each lender's subjects.
        """
        streams, slices = Streams(seed, range(effects), "subjects"), np.arange(count) % len(study)
        sizes = np.bincount(slices)
        within = _ranks(slices + streams.of("order").uniform(count)) - (np.cumsum(sizes) - sizes)[slices]
        cells = _ranks((within + streams.of("slices").uniform(count)) / sizes[slices])
        lenders = np.argsort(Streams(seed, range(1), "lenders").uniform(len(study))[0], kind="stable")
        return cls(study.iloc[lenders[slices]], ((cells + streams.uniform(count)) / count).T)

    def given(self, amount: float) -> "VirtualSubjects":
        """With this for a regimen's unknown amount."""
        return replace(self, covariates=self.covariates.assign(**{UNKNOWN: amount}))

    @classmethod
    def joined(cls, parts: Sequence["VirtualSubjects"]) -> "VirtualSubjects":
        covariates = pd.concat([part.covariates for part in parts], ignore_index=True)
        return cls(covariates, np.vstack([part.ranks for part in parts]))


def _ranks(keys: np.ndarray) -> np.ndarray:
    """Each key's place in its row, from 0."""
    return np.argsort(np.argsort(keys, axis=1, kind="stable"), axis=1)


def tracing_model(model: Model, curves: Sequence[Node]) -> Model:
    """The model with these curves in place of its observations, and with nothing that they do not need."""
    model = replace(model, observation=Observation(ZERO, ONE), traced=curves)
    needed, parts = _without_idle_memory(model).needed_compartments(), list(model.compartments)
    for i in set(range(len(parts))) - needed:
        parts[i] = Compartment(parts[i].name, ZERO, bioavailability=ZERO, rate=ONE, starts_off=parts[i].starts_off)
    return _without_idle_memory(replace(model, compartments=parts))


def _without_idle_memory(model: Model) -> Model:
    """A value that is carried from record to record, and that nothing reads, is 0."""
    read = set(leaves([*model.dynamics(), *model.outputs()], "carried"))
    while more := set(leaves([model.carried[k] for k in read], "carried")) - read:
        read |= more
    return replace(model, carried=[node if k in read else ZERO for k, node in enumerate(model.carried) if read])


@dataclass(frozen=True, eq=False)
class Trial:
    """It can be pickled, and run in many threads at once."""

    tracing: Tracing
    draws: np.ndarray
    columns: np.ndarray
    """Where each measure lies, among a subject's readings and then its exposures."""
    ranks: np.ndarray
    """Each subject's, among the subpopulations. It has no columns unless the model is a mixture."""

    @classmethod
    def of(
        cls,
        scheduler: Scheduler,
        model: Model,
        measures: Sequence[Measure],
        regimen: Regimen,
        subjects: VirtualSubjects,
    ) -> "Trial":
        """`model` is as it was declared. The whole regimen is one occasion."""
        traced, stops, windows, columns = _plan(model, measures)
        model = replace(traced, omega=[replace(block, per=None) for block in model.omega])
        problem = scheduler.problem(model, regimen, subjects.covariates.reset_index(drop=True), stops[-1] or 1.0)
        kept = [model.effect_names.index(effect) for effect in problem.model.effect_names]
        ranks = subjects.ranks[:, len(model.effect_names) :]
        return cls(Tracing(problem, stops, windows), ndtri(subjects.ranks[:, kept]), columns, ranks)

    def uses(self) -> np.ndarray:
        """For each of the model's estimated values, whether the measures can depend on it."""
        layout = self.tracing.problem.layout
        roots = layout.model.replacing(layout.inputs()).roots()
        used = np.isin(np.arange(len(layout.names)), leaves(roots, "natural"))
        elements = layout.omega_factor()[1][leaves(roots, "eta")] if self.draws.any() else np.zeros(0, int)
        used[elements[elements >= 0]] = True
        return used

    @property
    def doses(self) -> int:
        """How many each subject has."""
        problem = self.tracing.problem
        return int((problem.records.dosed * (1 + problem.doses["additional"])).sum()) // problem.subjects

    @property
    def work(self) -> float:
        """Roughly how long one set of parameters takes, in doses of a linear model."""
        return float(len(self.draws) * (self.doses + 2) * self.tracing.problem.record_cost)

    def refuse_unsolved(self, estimates: np.ndarray, regimen: Regimen) -> None:
        """Stop if the subjects cannot be solved even at the estimates."""
        measured, failures = self.measure(estimates[None])
        if failures[0]:
            steady = "If there is no steady state, as above a saturable clearance, give a number of doses for ss. "
            raise InputError(
                f"Under the regimen '{regimen.name}', {np.isnan(measured[0]).all(axis=1).sum():,} of "
                f"{counted(len(self.draws), 'subject')} cannot be solved at the estimates. "
                f"{steady * any(part.steady for part in regimen.parts)}Check the amounts and the covariates."
            )

    def measure(self, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Give the measures for each row of estimates and each subject, and for each row why any subject failed."""
        problem = self.tracing.problem
        natural = problem.layout.naturals(values)
        members = drawn_subpopulations(problem, natural, self.ranks[:, 0]) if problem.model.mixture else None
        traced = self.tracing.run(natural, self.draws, members)
        readings = traced.readings.reshape(*traced.exposures.shape[:2], -1)
        return np.concatenate([readings, traced.exposures], axis=2)[..., self.columns], traced.failures


@dataclass(frozen=True, eq=False)
class PatientTrial:
    """Patients on a regimen that goes on from their own records. It too can be pickled, and run in many threads."""

    tracing: SubjectTracing
    columns: np.ndarray
    effects: np.ndarray
    """Where each of its random effects lies, among a posterior's and then the spare values."""

    @classmethod
    def of(
        cls,
        scheduler: Scheduler,
        model: Model,
        measures: Sequence[Measure],
        regimen: Regimen,
        past: Past,
        covariates: pd.DataFrame,
    ) -> "PatientTrial":
        """`covariates` has a row for each of the patients that the past has `chosen`."""
        traced, stops, windows, columns = _plan(model, measures)
        subjects = covariates.reset_index(drop=True).assign(**{START: past.starts[past.chosen]})
        problem = scheduler.problem(traced, regimen, subjects, stops[-1] or 1.0, past)
        known = list(past.problem.model.effect_names)
        known += [effect for effect in problem.model.effect_names if effect not in known]
        effects = np.array(list(map(known.index, problem.model.effect_names)), int)
        return cls(SubjectTracing(Tracing(problem, stops, windows)), columns, effects)

    def measure(self, natural: np.ndarray, patient: int, draws: PosteriorDraws) -> np.ndarray:
        """One patient's measures, by row of parameters and point."""
        spare = np.broadcast_to(draws.spare, (len(draws.u), *draws.spare.shape))
        u = np.concatenate([draws.u, spare], axis=2)[..., self.effects]
        return self.tracing.run(natural, patient, u, draws.members)[..., self.columns]


def _plan(model: Model, measures: Sequence[Measure]) -> tuple[Model, np.ndarray, list[Window], np.ndarray]:
    """Give the model that traces these measures, its stops and windows, and each one's place in what it gives."""
    curves = list(dict.fromkeys(measure.curve for measure in measures))
    followed = {measure.curve for measure in measures if measure.kind != "at"}
    inputs = input_guides(tracing_model(model, curves))
    aids = [[*guides(curve), *inputs] if curve in followed else [] for curve in curves]
    curves = list(dict.fromkeys([*curves, *(guide for own in aids for _, guide in own)]))
    stops = np.unique([0.0, *(time for measure in measures for time in (measure.start, measure.end))])
    windows: list[Window] = []
    columns = []
    for kind, curve, start, end, level in measures:
        if kind == "at":
            columns.append(int(np.searchsorted(stops, start)) * len(curves) + curves.index(curve))
        else:
            columns.append(len(stops) * len(curves) + len(windows))
            windows.append(Window(_KINDS[kind], curves.index(curve), start, end, level))
    asked = len(windows)
    for each in windows[:asked]:
        windows += [Window(kind, curves.index(guide), each.start, each.end) for kind, guide in aids[each.curve]]
    windows[asked:] = dict.fromkeys(windows[asked:])
    return tracing_model(model, curves), stops, windows, np.array(columns)


def quantity_values(node: Node, measured: np.ndarray) -> np.ndarray:
    """Compute a quantity from the measures, which are on the last axis."""
    return evaluate(node, known={Node("measure", value=k): measured[..., k] for k in leaves([node], "measure")})
