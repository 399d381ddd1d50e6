"""The models of a search, and their fits to weighted subjects, each from the fit of a neighbour."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from typing import Any, Generic

import numpy as np

from bootwise.core.reasons import Reason
from bootwise.nlme.engine.problem import Problem
from bootwise.nlme.engine.workspace import Workspace
from bootwise.nlme.estimation.accuracy import verified
from bootwise.nlme.estimation.diagnostics import Diagnostics
from bootwise.nlme.estimation.fit import Fit
from bootwise.nlme.estimation.multistart import lowest_near
from bootwise.nlme.estimation.optimum import (
    Optimum,
    Point,
    converge,
    descend,
    evaluate_at,
    positive_definite,
    with_best_modes,
)
from bootwise.nlme.estimation.strategy import QUICK, Strategy
from bootwise.nlme.formats.text import ModelText
from bootwise.nlme.model.coordinates import Coordinates
from bootwise.pk.selection.stepwise import Key

_KEPT_MODELS = 400
"""How many compiled models are kept, the most recently used."""


@dataclass(frozen=True, eq=False)
class Candidate(Generic[Key]):
    """One model of a search."""

    state: Key
    problem: Problem
    names: Sequence[str]
    """The result that each of its estimated values is."""


@dataclass(frozen=True, eq=False)
class WrittenCandidate(Candidate[Key]):
    """One that was compiled from its own text."""

    text: ModelText


def prepared(problem: Problem) -> Problem:
    """What a problem derives now is shared by its copies with other weights."""
    for derived in ("directions", "doses", "observations", "observation_starts", "corner_parameters", "random_timing"):
        getattr(problem, derived)
    return problem


class ModelCache(Generic[Key]):
    """Gives each model as a function of its state alone, and so compiles it once for all the replicates."""

    def __getstate__(self) -> dict[str, Any]:
        return {key: part for key, part in vars(self).items() if not hasattr(part, "cache_info")}

    @cached_property
    def of(self) -> Callable[[Key], WrittenCandidate[Key]]:
        return lru_cache(_KEPT_MODELS)(self._candidate)

    def _candidate(self, state: Key) -> WrittenCandidate[Key]:
        raise NotImplementedError


@dataclass(frozen=True, eq=False)
class CandidateFit(Generic[Key]):
    """Where the fit of one model ended."""

    candidate: Candidate[Key]
    point: Point
    hessian: np.ndarray
    """By the point's x, as measured or as the descent learnt it."""
    stalled: bool = False

    @classmethod
    def at(cls, candidate: Candidate[Key], optimum: Optimum) -> "CandidateFit[Key]":
        return cls(candidate, optimum.point, positive_definite(optimum.hessian), optimum.stalled)

    @cached_property
    def ofv(self) -> float:
        """On the scale of the data."""
        return self.point.reported_ofv

    @property
    def natural(self) -> dict[str, float]:
        return dict(zip(self.candidate.names, self.point.natural.tolist()))

    @cached_property
    def results(self) -> Mapping[str, float]:
        return dict(zip(self.candidate.names, self.point.problem.layout.results(self.point.natural).tolist()))

    @cached_property
    def diagnostics(self) -> Diagnostics:
        return Diagnostics(self.point.problem, self.point)

    def settled(self, problem: Problem) -> "CandidateFit[Key]":
        """After a further descent to the full tolerance, in this problem, which differs at most in its solver."""
        return fit_from(self.candidate, problem, self.point.natural, QUICK, self) or self

    @np.errstate(all="ignore")
    def measured(self, problem: Problem) -> Fit:
        """As a whole fit of this problem, which has the same model, with its curvature measured and solver checked."""
        point = begun(problem, self.point.natural, self.point)[1]
        found = verified(problem, converge(problem, point), fitting=True)
        return Fit(found.problem, found.optimum, solver_difference=found.difference)


def begun(problem: Problem, natural: np.ndarray, near: Point | None = None) -> tuple[Workspace, Point]:
    """A workspace that is scaled to these values, and the objective there.

    Each subject's random effects are sought from those at a point `near` by, which may be of another model.
    """
    space = Workspace(problem, Coordinates.of(problem.layout).around(natural))
    x = np.clip(space.coordinates.x(natural), space.descent.lower, space.descent.upper)
    if near is None or not problem.effects or not problem.method.conditional:
        return space, evaluate_at(space, x)
    theirs = near.modes["u"] @ near.problem.layout.omega_factor_at(near.natural).T
    shared = np.equal.outer(near.problem.model.effect_names, problem.model.effect_names)
    u = theirs @ shared @ np.linalg.pinv(problem.layout.omega_factor_at(natural), rcond=1e-6).T
    return space, evaluate_at(space, x, replace(near, modes={"u": u, "usable": np.zeros(len(u), np.int64)}))


@np.errstate(all="ignore")
def fit_from(
    candidate: Candidate[Key],
    problem: Problem,
    natural: np.ndarray,
    strategy: Strategy | None,
    donor: CandidateFit[Key] | None = None,
    hopping: bool = True,
) -> CandidateFit[Key] | None:
    """One descent, with the curvature of a `donor` near by. With no strategy, it is a whole fit, with any `hopping`.

    `problem` is the candidate's, with the weights and priors that apply.
    """
    space, point = begun(problem, natural, donor.point if donor else None)
    if point.failed_subject is not None:
        return None
    if strategy is None:
        optimum = converge(problem, with_best_modes(space, point))
        optimum = lowest_near(problem, optimum) if hopping else optimum
        return CandidateFit.at(candidate, optimum) if optimum.reason == Reason.ok else None
    point, reason, stalled = descend(
        space, point, strategy, _hessian(space, point, candidate, donor) if donor else None
    )
    return CandidateFit(candidate, point, space.descent.hessian.copy(), stalled) if reason == Reason.ok else None


def _hessian(space: Workspace, point: Point, candidate: Candidate[Key], donor: CandidateFit[Key]) -> np.ndarray:
    """The donor's Hessian, with a row measured for each new parameter. A rare level's scores would give a poor one."""
    theirs, size = donor.candidate.names, len(point.x)
    shared = [k for k, name in enumerate(candidate.names) if name in theirs]
    places = [theirs.index(candidate.names[k]) for k in shared]
    ratios = point.coordinates.slope(point.x)[shared] / donor.point.coordinates.slope(donor.point.x)[places]
    hessian = np.zeros((size, size))
    hessian[np.ix_(shared, shared)] = donor.hessian[np.ix_(places, places)] * np.outer(ratios, ratios)
    for k in sorted(set(range(size)) - set(shared)):
        step = point.difference_step(k)
        step = step if point.x[k] + step < space.descent.upper[k] else -step
        moved = evaluate_at(space, point.x + step * np.eye(size)[k], point)
        if moved.failed_subject is None:
            hessian[k] = hessian[:, k] = (moved.gradient - point.gradient) / step
    return positive_definite(hessian)
