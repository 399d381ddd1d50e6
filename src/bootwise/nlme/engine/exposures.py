"""The readings and exposures of a model's traced expressions, for many subjects at many sets of parameters."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import NamedTuple

import numpy as np

from bootwise.compiled.halting import run_haltable
from bootwise.compiled.structs import PerThread, jets
from bootwise.nlme.engine.dynamics import Dynamics
from bootwise.nlme.engine.problem import Problem
from bootwise.nlme.engine.subject.course import predict
from bootwise.nlme.engine.subject.tracing import Cohorts, Tracer, Windows, follow, trace_all


class Window(NamedTuple):
    """One exposure: its kind, which of the model's traced expressions it is of, and over what time."""

    kind: int
    curve: int
    start: float
    end: float
    level: float = 0.0


@dataclass(frozen=True, eq=False)
class Exposures:
    """Each array begins with an axis for the sets of parameters. A subject that could not be solved has NaN."""

    readings: np.ndarray
    """By subject, stop and curve."""
    exposures: np.ndarray
    """By subject and window."""
    failures: np.ndarray
    """A `Reason`, where any subject could not be solved."""


@dataclass(frozen=True, eq=False)
class Tracing:
    """A problem whose subjects' records all run past time 0, and at least to the last stop."""

    problem: Problem
    stops: np.ndarray
    """Rising times from 0, among which are the ends of every window."""
    windows: Sequence[Window]
    starts: np.ndarray | None = None
    """To follow only some records: the first of each stretch, which is a reset, and then the end of the last."""
    _own: PerThread = field(default_factory=PerThread)

    def run(self, natural: np.ndarray, draws: np.ndarray, subpopulations: np.ndarray | None = None) -> Exposures:
        """`natural` has a row for each set of parameters, and `draws` each subject's standardised random effects.

        In a mixture, the `subpopulations` are the problem's own unless they are given, by set and subject.
        """
        members = self.problem.subpopulations if subpopulations is None else subpopulations
        problem, shape = self.problem, (len(natural), len(draws))
        factors, read = problem.layout.omega_factor_at(natural), len(self.stops) * len(problem.model.traced)
        cohorts = Cohorts(
            thetas=natural[:, : problem.layout.thetas].copy(),
            factors=np.broadcast_to(factors, (len(natural), problem.effects, problem.effects)).copy(),
            draws=np.ascontiguousarray(draws),
            subpopulations=np.broadcast_to(members, shape).astype(np.int64, order="C"),
            results=np.zeros((*shape, read + len(self.windows))),
            failures=np.zeros(len(natural), np.int64),
        )
        if not hasattr(self._own, "tracer"):
            self._own.dynamics = Dynamics(problem)
            self._own.tracer = self._tracer(self._own.dynamics)
        run_haltable(partial(trace_all, self._own.tracer, cohorts), self._own.tracer)
        readings = cohorts.results[..., :read].reshape(*shape, len(self.stops), -1)
        return Exposures(readings, cohorts.results[..., read:], cohorts.failures)

    def _tracer(self, dynamics: Dynamics) -> Tracer:
        course, curves = dynamics.course, len(self.problem.model.traced)
        course = course if self.starts is None else replace(course, starts=self.starts)
        kind, curve, start, end, level = np.array(self.windows, float).reshape(-1, 5).T
        windows = Windows(
            kind=kind.astype(np.int64),
            curve=curve.astype(np.int64),
            first=np.searchsorted(self.stops, start),
            last=np.searchsorted(self.stops, end),
            level=level.copy(),
        )
        tracer = Tracer(
            course=course,
            flow=dynamics.flow,
            system=dynamics.system,
            predict=predict.address,
            windows=windows,
            stops=self.stops.astype(float),
            readings=np.zeros((len(self.stops), curves)),
            exposures=np.zeros(len(kind)),
            values=np.zeros((curves, 3)),
            slopes=np.zeros((curves, 3)),
            coefficients=np.zeros((curves, 6)),
            greatest=np.zeros(curves),
            saved=jets(len(dynamics.system.amounts)),
        )
        course.time[:], course.follow, course.tracer = self.problem.records.time, follow.address, tracer.address
        return tracer
