"""Single subjects at given parameters: their modes, their density at any random effects, and their curves there.

A *case* is one subject at one natural vector. Random effects are standardised, as u with η = L u.
"""

import math
from dataclasses import dataclass, field, replace
from functools import partial
from typing import NamedTuple

import numpy as np

from bootwise.compiled.halting import run_haltable
from bootwise.compiled.jets import value
from bootwise.compiled.kernels import Routine, kernel
from bootwise.compiled.matrices import copy, dot
from bootwise.compiled.structs import Floats, Floats2, Floats3, Ints, Ints2, PerThread, Struct
from bootwise.nlme.engine.dynamics import Dynamics
from bootwise.nlme.engine.exposures import Tracing
from bootwise.nlme.engine.optimiser.objective import ROUGH
from bootwise.nlme.engine.problem import Problem
from bootwise.nlme.engine.subject.likelihood import data_term, select_subject
from bootwise.nlme.engine.subject.modes import FAILED, KNOWN, Mode, clear_correction, find_mode
from bootwise.nlme.engine.subject.tracing import Cohorts, trace_all
from bootwise.nlme.engine.watch import run
from bootwise.nlme.engine.workspace import Workspace
from bootwise.nlme.model.coordinates import Coordinates

_CELLS = 1_000_000


class Cases(Struct):
    """The inputs and results of the two routines. The first axis of each array runs over cases."""

    thetas: Floats2
    factors: Floats3
    subjects: Ints
    counts: Ints
    asked: Ints
    """How many of the subject's first observations count, and which is to be predicted, or -1."""
    firsts: Ints
    """The case that began from the first start, for the same subject, parameters and subpopulation."""
    members: Ints2
    u: Floats3
    inner: Floats2
    """These three are by point. The last is minus twice the log of the joint density of u and the observations."""
    fisher: Floats3
    following: Floats
    """These two are at a mode: its H, and the prediction that was asked for."""


@Routine
def seek_modes(mode: Mode, cases: Cases) -> None:
    """Move each case's one point to a mode."""
    lik = mode.likelihood
    for case in range(len(cases.subjects)):
        subject, count = cases.subjects[case], cases.counts[case]
        end = lik.starts[subject + 1]
        lik.starts[subject + 1] = lik.starts[subject] + count
        _enter(mode, cases, case)
        lik.course.subpopulations[subject] = cases.members[case, 0]
        repeated = lik.numerical and _returns_to_first(mode, cases, case)
        if not repeated:
            copy(cases.u[case, 0], mode.u)
            clear_correction(mode)
        cases.inner[case, 0] = math.inf if repeated or find_mode(mode) == FAILED else mode.inner_ofv
        copy(mode.u, cases.u[case, 0])
        for a in range(len(mode.u)):
            copy(mode.fisher[a], cases.fisher[case, a])
        cases.following[case] = value(lik.course.mean[cases.asked[case]]) if cases.asked[case] >= 0 else math.nan
        lik.starts[subject + 1] = end


@Routine
def weigh_points(mode: Mode, cases: Cases) -> None:
    """Give `inner` at each point, from all of the subject's observations."""
    lik = mode.likelihood
    for case in range(len(cases.subjects)):
        _enter(mode, cases, case)
        for point in range(len(cases.u[case])):
            u = cases.u[case, point]
            lik.course.subpopulations[cases.subjects[case]] = cases.members[case, point]
            for a in range(len(u)):
                lik.point[a] = dot(u, mode.factor[a])
            cases.inner[case, point] = value(data_term(lik, 0, False)) + dot(u, u)


@kernel
def _returns_to_first(mode: Mode, cases: Cases, case: int) -> bool:
    """Whether a search with a rough solver heads for the mode that the first start found, as most do."""
    first, system = cases.firsts[case], mode.likelihood.system
    if first == case or not cases.inner[first, 0] < math.inf:
        return False
    tolerance = system.tolerance
    system.tolerance, mode.hasty, mode.checking = ROUGH * tolerance, True, True
    copy(cases.u[first, 0], mode.known)
    copy(cases.u[case, 0], mode.u)
    clear_correction(mode)
    ending = find_mode(mode)
    system.tolerance, mode.hasty, mode.checking = tolerance, False, False
    if ending != FAILED:
        copy(mode.u, cases.u[case, 0])
    return ending == KNOWN


@kernel
def _enter(mode: Mode, cases: Cases, case: int) -> None:
    lik, size = mode.likelihood, len(mode.u)
    select_subject(lik, cases.subjects[case], len(lik.directions) - 1)
    for k in range(size, len(lik.point)):
        lik.point[k] = cases.thetas[case, k - size]
    for a in range(size):
        copy(cases.factors[case, a], mode.factor[a])
        lik.eta_step[a] = 1e-6 * math.sqrt(dot(mode.factor[a], mode.factor[a]))


class Steps(NamedTuple):
    """For each case, how many of its first observations count, and which one to predict from those."""

    counts: np.ndarray
    asked: np.ndarray


class Modes(NamedTuple):
    """Each array has the shape of the cases, and then its own axes. `inner` is infinite for no mode, or a repeat."""

    u: np.ndarray
    members: np.ndarray
    inner: np.ndarray
    fisher: np.ndarray
    following: np.ndarray

    def at(self, index: int | np.ndarray | tuple[np.ndarray, ...]) -> "Modes":
        return Modes(*(part[index] for part in self))

    def best(self) -> "Modes":
        """For each case, the highest of those that were found from its starts."""
        return self.at((np.arange(len(self.inner)), self.inner.argmin(axis=1)))


@dataclass(frozen=True, eq=False)
class Conditionals:
    """It can be pickled, and run in many threads at once. The problem's method must have interaction."""

    problem: Problem
    _own: PerThread = field(default_factory=PerThread)

    @property
    def space(self) -> Workspace:
        """This thread's. It has its own copy of where observations start, which `seek_modes` changes for a while."""
        if not hasattr(self._own, "space"):
            problem = self.problem.with_first_derivatives()
            vars(problem)["observation_starts"] = self.problem.observation_starts.copy()
            self._own.space = Workspace(problem, Coordinates.of(problem.layout))
        space: Workspace = self._own.space
        return space

    def modes(
        self,
        natural: np.ndarray,
        subjects: np.ndarray,
        starts: np.ndarray,
        members: np.ndarray,
        steps: Steps | None = None,
    ) -> Modes:
        """Seek a mode for each case, from each of the `starts` in its subpopulation. They are by case and start."""
        shape, q = (len(subjects), len(starts)), self.problem.effects
        natural, subjects = np.broadcast_to(natural, (shape[0], natural.shape[-1])), np.repeat(subjects, shape[1])
        steps = steps and Steps(np.repeat(steps.counts, shape[1]), np.repeat(steps.asked, shape[1]))
        firsts = (np.arange(shape[0])[:, None] * shape[1] + (members == members[:, None]).argmax(axis=1)).ravel()
        points, members = np.tile(starts, (shape[0], 1))[:, None], np.tile(members, shape[0])[:, None]
        cases = self._run(seek_modes, np.repeat(natural, shape[1], axis=0), subjects, points, members, steps, firsts)
        inner = np.where(np.isfinite(cases.inner), cases.inner, np.inf).reshape(shape)
        u, fisher = cases.u.reshape(*shape, q), cases.fisher.reshape(*shape, q, q)
        return Modes(u, members.reshape(shape), inner, fisher, cases.following.reshape(shape))

    def inner(self, natural: np.ndarray, subject: int, u: np.ndarray, members: np.ndarray) -> np.ndarray:
        """For one subject, by row of parameters and point. It is infinite where the subject cannot be solved."""
        found = self._run(weigh_points, natural, np.full(len(natural), subject), u, members).inner
        return np.where(np.isfinite(found), found, np.inf)

    def _run(
        self,
        routine: Routine,
        natural: np.ndarray,
        subjects: np.ndarray,
        u: np.ndarray,
        members: np.ndarray,
        steps: Steps | None = None,
        firsts: np.ndarray | None = None,
    ) -> Cases:
        problem, space, square = self.problem, self.space, (len(natural), self.problem.effects, self.problem.effects)
        cases = Cases(
            thetas=natural[:, : problem.layout.thetas].copy(),
            factors=np.broadcast_to(problem.layout.omega_factor_at(natural), square).copy(),
            subjects=subjects.astype(np.int64),
            counts=(steps.counts if steps else np.diff(problem.observation_starts)[subjects]).astype(np.int64),
            asked=(steps.asked if steps else np.full(len(subjects), -1)).astype(np.int64),
            firsts=(np.arange(len(subjects)) if firsts is None else firsts).astype(np.int64),
            members=np.broadcast_to(members, u.shape[:2]).astype(np.int64, order="C"),
            u=u.astype(float, order="C"),
            inner=np.zeros(u.shape[:2]),
            fisher=np.zeros(square),
            following=np.zeros(len(natural)),
        )
        run(routine, space, space.subject.mode, cases)
        return cases


@dataclass(frozen=True, eq=False)
class SubjectTracing:
    """Traces one of a problem's subjects at a time, at any number of random effects."""

    tracing: Tracing
    _own: PerThread = field(default_factory=PerThread)

    def run(self, natural: np.ndarray, subject: int, u: np.ndarray, members: np.ndarray) -> np.ndarray:
        """Give the readings and then the exposures, by row of parameters and point. What cannot be solved is NaN."""
        problem, own, q = self.tracing.problem, self._own, self.tracing.problem.effects
        if not hasattr(own, "tracer"):
            own.dynamics, own.starts = Dynamics(problem), np.zeros(2, np.int64)
            own.tracer = replace(self.tracing, starts=own.starts)._tracer(own.dynamics)
        own.starts[:] = problem.records.starts[subject : subject + 2]
        rows, width = u.shape[0] * u.shape[1], own.tracer.readings.size + len(self.tracing.windows)
        effects = (u @ np.swapaxes(problem.layout.omega_factor_at(natural), -1, -2)).reshape(rows, q, 1)
        thetas = np.repeat(natural[:, : problem.layout.thetas], u.shape[1], axis=0)
        members = np.broadcast_to(members, u.shape[:2]).astype(np.int64).reshape(rows, 1)
        results, size = np.zeros((rows, 1, width)), max(1, _CELLS // (1 + q * q))
        for part in (slice(first, first + size) for first in range(0, rows, size)):
            # Each point is a set of parameters, whose factor has its η as the first column.
            factors = np.zeros((len(thetas[part]), q, q))
            factors[..., :1] = effects[part]
            cohorts = Cohorts(
                thetas=thetas[part],
                factors=factors,
                draws=np.eye(1, q),
                subpopulations=members[part],
                results=results[part],
                failures=np.zeros(len(factors), np.int64),
            )
            run_haltable(partial(trace_all, own.tracer, cohorts), own.tracer)
        return results.reshape(*u.shape[:2], width)
