"""A study that is only planned: its subjects, its simulated observations, and their fits."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from bootwise.core.errors import InputError
from bootwise.core.reasons import Reason
from bootwise.core.streams import Streams
from bootwise.nlme.data.records import Records
from bootwise.nlme.engine.binding import bind
from bootwise.nlme.engine.problem import Problem
from bootwise.nlme.engine.timetable import Redrawn
from bootwise.nlme.engine.workspace import Workspace
from bootwise.nlme.estimation.fit import Fit
from bootwise.nlme.estimation.optimum import Optimum, Point, evaluate_at
from bootwise.nlme.estimation.refits import DrawnPriors, Refits, Refitter
from bootwise.nlme.estimation.uncertainty import Curvature
from bootwise.nlme.model.coordinates import Coordinates
from bootwise.nlme.model.definition import Model
from bootwise.nlme.model.edits import values_of
from bootwise.nlme.model.methods import Method
from bootwise.nlme.model.priors import drawn_priors
from bootwise.nlme.simulation.simulate import PlannedStudy
from bootwise.resampling.intervals.likelihood import ROUNDING, Objectives
from bootwise.resampling.ledger import FLAGS, Ledger
from bootwise.resampling.studies import fall_columns

_PILOT_SUBJECTS, _FEWEST_PILOTS, _MOST_PILOTS = 1500, 8, 60
"""The subjects from whose scores the information is estimated, and the least and most studies that hold them."""


@dataclass(frozen=True, eq=False)
class Enrolment:
    """A planned study's records, with several candidates for each place if covariates are drawn.

    A study is then weights of 0 and 1 on these, so that nothing need be compiled for it.
    """

    records: Records
    candidates: int
    """How many subjects in a row could fill one place. They differ only in their covariates."""
    limits: tuple[np.ndarray, np.ndarray]
    """Each observation's lower and upper limit of quantification, or NaN."""

    @property
    def subjects(self) -> int:
        return (len(self.records.starts) - 1) // self.candidates

    def weights(self, streams: Streams) -> np.ndarray:
        """For each study, who is enrolled."""
        chosen = streams.of("enrolment").integers(self.candidates, self.subjects)
        return np.asarray(chosen[..., None] == np.arange(self.candidates), float).reshape(len(chosen), -1)


@dataclass(frozen=True, eq=False)
class Models:
    """What is simulated, and what is fitted."""

    truth: Model
    values: Mapping[str, float]
    """The estimated values of `truth`. Every fit starts from these."""
    fitted: Sequence[Model]
    """The model that is fitted and, for a test, the one that holds the null values."""
    method: Method | None
    study: Problem | None
    """The earlier study, whose solver's settings are kept."""

    def problem(self, model: Model, records: Records) -> Problem:
        problem = bind(model, records, self.method)
        if self.study and self.study.method.sampled and problem.method.sampled:
            problem = problem.sampled_with(self.study.sampling)
        return problem.solved_with((self.study or problem).solver)


@dataclass(frozen=True, eq=False)
class Trials:
    """Simulates studies of one design and size, and fits them. It can be pickled, and run in many threads at once."""

    enrolment: Enrolment
    models: Models
    planned: PlannedStudy
    refitters: Sequence[Refitter]
    """One for each fitted model. It starts with the Hessian that is expected of such a study."""

    @classmethod
    @np.errstate(all="ignore")
    def of(cls, enrolment: Enrolment, models: Models, planned: PlannedStudy, seed: int) -> "Trials":
        """A few pilot studies, which are not fitted, give the expected Hessian: half their scores' outer products."""
        studies = np.clip(_PILOT_SUBJECTS / enrolment.subjects, _FEWEST_PILOTS, _MOST_PILOTS)
        count, truth = math.ceil(studies / enrolment.candidates), np.array([list(models.values.values())])
        problems = [models.problem(model, enrolment.records) for model in models.fitted]
        hessians, first = [], list[Point]()
        for number in range(count + _FEWEST_PILOTS):
            (study,) = planned.observations(truth, Streams(seed, range(number, number + 1), "pilot"), *enrolment.limits)
            points = [] if study is None else [_start(problem, models.values, study) for problem in problems]
            if points and all(np.isfinite(point.ofv) for point in points):
                first = first or points
                hessians.append([point.scores.T @ point.scores / (2 * enrolment.candidates) for point in points])
            if len(hessians) == count:
                break
        if not first:
            raise InputError(
                "The model has no likelihood for the studies that it simulates. Look for a sample at which the "
                "residual error is zero, as a proportional one is before any dose, and leave that row out."
            )
        refitters = []
        for problem, point, own in zip(problems, first, zip(*hessians)):
            shares = np.tile(np.mean(own, axis=0) / problem.subjects, (problem.subjects, 1, 1))
            refitters.append(Refitter(problem, Optimum(point, shares, Reason.ok)))
        return cls(enrolment, models, planned, refitters)

    @property
    def problem(self) -> Problem:
        """That of the model whose values are estimated."""
        return self.refitters[0].problem

    @cached_property
    def curvature(self) -> Curvature:
        """That which a study is expected to have, which gives the large-sample covariance."""
        return Curvature(self.problem.layout, self.refitters[0].optimum)

    @cached_property
    def _pilot(self) -> Fit:
        return Fit(self.refitters[0].optimum.point.problem, self.refitters[0].optimum, evaluated=True)

    @np.errstate(all="ignore")
    def __call__(self, truths: np.ndarray, streams: Streams) -> Ledger:
        """Give each study's estimates. `truths` has a row for every study's number, or one for all."""
        truths, weights = truths[np.array(streams.replicates) % len(truths)], self.enrolment.weights(streams)
        studies = self.planned.observations(truths, streams, *self.enrolment.limits)
        ledger = self._fitted(weights, studies, self._priors(truths, streams))
        if self.enrolment.candidates > 1:
            # The subjects of one study may all lack what an effect measures.
            lost = self._pilot.unidentified_by(weights)
            ledger.reasons[lost & (ledger.reasons == Reason.ok)] = Reason.not_identified
            for null in self.refitters[1:]:
                tested = ~np.isin(self.problem.layout.names, null.problem.layout.names)
                ledger.extras["larger"][lost[:, tested].all(axis=1)] = Reason.not_identified
        return ledger

    def _fitted(self, weights: np.ndarray, studies: np.ndarray, priors: DrawnPriors) -> Ledger:
        refitters = self.refitters
        fits = [each.refit(weights, studies, priors=priors) for each in refitters]
        extras = {"censored": np.array([_censored_share(study) for study in studies])}
        if len(fits) > 1:
            # Each model starts again from the other's solution where it failed, and the larger also where it is worse.
            for own, other in ((1, 0), (0, 1)):
                worse = fits[own].ofv > fits[other].ofv + ROUNDING if own == 0 else False
                rows = np.flatnonzero((fits[other].reasons == Reason.ok) & ((fits[own].reasons != Reason.ok) | worse))
                if len(rows):
                    starts = self._borrowed(fits[other].values[rows], other, own)
                    again = refitters[own].refit(
                        weights[rows], studies[rows], starts, [priors[k] for k in rows.tolist() if priors]
                    )
                    _keep_better(fits[own], again, rows)
            extras |= fall_columns(*(Objectives(each.ofv, each.reasons) for each in fits[::-1]))
        flags = FLAGS["at_boundary"] * fits[0].flags["at_boundary"]
        return Ledger.of_fits(fits[0].values, fits[0].reasons, flags, **extras)

    def _borrowed(self, values: np.ndarray, lender: int, borrower: int) -> np.ndarray:
        """Natural vectors for one fitted model from the other's estimates, with the null values for those it holds."""
        theirs, ours = (self.refitters[k].problem.layout for k in (lender, borrower))
        known = values_of(theirs.model) | dict(zip(theirs.names, values.T))
        return ours.naturals(np.column_stack([np.broadcast_to(known[name], len(values)) for name in ours.names]))

    def _priors(self, truths: np.ndarray, streams: Streams) -> DrawnPriors:
        """A prior stands for earlier data, so each study has the one that such data might have given."""
        priors, drawn = self.problem.priors, []
        for number, truth in zip(streams.replicates if priors else (), truths):
            centred = [prior.centred_on(dict(zip(self.models.values, truth))) for prior in priors]
            drawn += drawn_priors(centred, replace(streams, replicates=range(number, number + 1)).of("priors"))
        return drawn


def _start(problem: Problem, values: Mapping[str, float], study: np.ndarray | Redrawn) -> Point:
    """A model's objective for one simulated study, where its fits start."""
    natural = problem.layout.natural(values[name] for name in problem.layout.names)
    coordinates = Coordinates.of(problem.layout).around(natural)
    observed = study.on(problem) if isinstance(study, Redrawn) else problem.with_observations(study)
    return evaluate_at(Workspace(observed, coordinates), coordinates.x(natural))


def _keep_better(fits: Refits, again: Refits, rows: np.ndarray) -> None:
    """Put second attempts in the place of the first, by the rule of `Objectives.lowest`."""
    best = Objectives.lowest(Objectives(fits.ofv[rows], fits.reasons[rows]), Objectives(again.ofv, again.reasons))
    won = (best.ofv == again.ofv) & (best.reasons == again.reasons)
    flags = {name: raised[won] for name, raised in again.flags.items()}
    fits.put(rows[won], Refits(again.values[won], again.reasons[won], again.ofv[won], flags))


def _censored_share(study: Any) -> float:
    if study is None:
        return math.nan
    return float(np.mean((study.censoring if isinstance(study, Redrawn) else study[1]) != 0))
