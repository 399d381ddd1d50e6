"""Refits of weighted subjects, each starting from the original fit."""

from collections.abc import Sequence
from dataclasses import dataclass, field, fields, replace
from typing import Any

import numpy as np

from bootwise.compiled.structs import PerThread
from bootwise.core.reasons import Reason
from bootwise.nlme.engine.cost import evaluation_seconds, is_costly
from bootwise.nlme.engine.optimiser.objective import ROUGH, SLOTS
from bootwise.nlme.engine.optimiser.search import Batch, Minimiser, Original, refit
from bootwise.nlme.engine.optimiser.shortcuts import screen
from bootwise.nlme.engine.optimiser.total import centres
from bootwise.nlme.engine.problem import Problem
from bootwise.nlme.engine.watch import run
from bootwise.nlme.engine.workspace import Workspace
from bootwise.nlme.estimation.mixtures import are_swapped, probabilities
from bootwise.nlme.estimation.optimum import Optimum, evaluate_at, expect_misfit, positive_definite, remember_modes
from bootwise.nlme.estimation.strategy import JACKKNIFE_SECONDS, JACKKNIFE_SUBJECTS, REFIT, SMALL_FALL
from bootwise.nlme.model.priors import Prior

_FLAGS = ("at_boundary", "restarted", "stalled")
_MOST_ROUGH_ERROR = 0.02
"""In the objective. With more, too few steps can use a loosened solver to pay for those that it spoils."""

DrawnPriors = Sequence[Sequence[Prior]]
"""The priors of each refit, or none at all if each has the problem's own."""


@dataclass(frozen=True, eq=False)
class Refits:
    """Each array has a row for each refit. `values` holds whatever one ended on, even if it has a reason to fail."""

    values: np.ndarray
    reasons: np.ndarray
    ofv: np.ndarray
    flags: dict[str, np.ndarray]

    def put(self, rows: np.ndarray | slice, part: "Refits") -> None:
        self.values[rows], self.reasons[rows], self.ofv[rows] = part.values, part.reasons, part.ofv
        for name, raised in part.flags.items():
            self.flags[name][rows] = raised


@dataclass(frozen=True, eq=False)
class Refitter:
    problem: Problem
    optimum: Optimum
    _own: Any = field(default_factory=PerThread)

    @property
    def space(self) -> Workspace:
        """Each thread has a workspace of its own, which is made on first use."""
        if not hasattr(self._own, "space"):
            self._own.space = Workspace(self.problem, self.optimum.point.coordinates)
        return self._own.space

    def refit(
        self,
        weights: np.ndarray,
        responses: np.ndarray | None = None,
        starts: np.ndarray | None = None,
        priors: DrawnPriors = (),
    ) -> Refits:
        """A row for each row of subjects' weights. `responses` replaces the observed ones, replicate by replicate.

        With new responses, `starts` may give each refit a natural vector to begin at, in place of the original fit.
        """
        if responses is not None and responses.dtype == object:
            return self._redrawn(weights, responses, starts, priors)
        if not self.problem.model.mixture or starts is not None or not len(weights):
            return self._refit(weights, responses, starts, priors)
        found = self._failed(len(weights))
        for row, own in enumerate(weights):
            one = slice(row, row + 1)
            found.put(one, self._unswapped(own, None if responses is None else responses[one], priors[one]))
        return found

    def left_out(self, weights: np.ndarray) -> Refits:
        """Refit for the jackknife. Where that would take long, a small step is Newton's, with nothing evaluated."""
        optimum, point = self.optimum, self.optimum.point
        found, exact = self._failed(len(weights)), np.ones(len(weights), bool)
        slow = evaluation_seconds(self.problem) * self.problem.subjects > JACKKNIFE_SECONDS
        slow &= self.problem.subjects >= JACKKNIFE_SUBJECTS
        free, whole = ~point.on_boundary, optimum.hessian
        for row, own in enumerate(weights if slow and optimum.reason == Reason.ok and free.any() else ()):
            lost = np.flatnonzero(own != self.problem.weights)
            change = (own - self.problem.weights)[lost]
            hessian = (whole + np.einsum("n,nij->ij", change, optimum.hessians[lost]))[np.ix_(free, free)]
            gradient, x = np.einsum("n,ni->i", change, point.scores[lost])[free], point.x.copy()
            step = np.linalg.solve(positive_definite(hessian), gradient)
            x[free] -= step
            fall = step @ gradient / 2
            exact[row] = fall > SMALL_FALL or point.coordinates.on_boundary(x)[free].any()
            ofv = self.problem.reported_ofv(point.ofv + change @ point.subject_ofv[lost] - fall, own)
            found.values[row] = self.problem.layout.results(point.coordinates.natural(x))
            found.reasons[row], found.ofv[row], found.flags["at_boundary"][row] = Reason.ok, ofv, not free.all()
        found.put(exact, self.refit(weights[exact]))
        return found

    def _failed(self, count: int) -> Refits:
        values, flags = (
            np.full((count, len(self.problem.layout.names)), np.nan),
            {n: np.zeros(count, bool) for n in _FLAGS},
        )
        return Refits(values, np.full(count, Reason.non_finite.value), np.full(count, np.nan), flags)

    def _unswapped(self, weights: np.ndarray, responses: np.ndarray | None, priors: DrawnPriors) -> Refits:
        """One refit of a mixture. It fails if its subpopulations hold each other's subjects, by the original fit."""
        found = self._refit(weights[None], responses, None, priors)
        objective, point = self.space.objective, self.optimum.point
        after = probabilities(np.split(objective.memory.part, SLOTS)[objective.reading], len(weights))
        before = point if responses is None else evaluate_at(self.space, point.x, whole=False)
        if not found.reasons[0] and are_swapped(probabilities(before.modes["part"], len(weights)), after, weights):
            found.reasons[0] = Reason.swapped
        return found

    def _refit(
        self, weights: np.ndarray, responses: np.ndarray | None, starts: np.ndarray | None, priors: DrawnPriors
    ) -> Refits:
        problem, coordinates, count = self.problem, self.optimum.point.coordinates, len(weights)
        drawn = [np.array(part) for part in zip(*map(centres, priors))] or [np.zeros((0, 0)), np.zeros((0, 0, 0))]
        batch = Batch(
            weights=np.ascontiguousarray(weights, float),
            responses=np.zeros((0, 0, 0)) if responses is None else np.ascontiguousarray(responses),
            centres=drawn[0],
            modes=drawn[1],
            x=np.zeros((count, len(coordinates.scale))),
            ofvs=np.zeros(count),
            reasons=np.zeros(count, np.int64),
            restarted=np.zeros(count, np.int64),
            stalled=np.zeros(count, np.int64),
        )
        self._run(batch, starts)
        flags = {"at_boundary": coordinates.on_boundary(batch.x).any(axis=1), "restarted": batch.restarted > 0}
        flags["stalled"] = batch.stalled > 0
        with np.errstate(over="ignore", invalid="ignore"):
            values = problem.layout.results(coordinates.natural(batch.x))
        return Refits(values, batch.reasons, problem.reported_ofv(batch.ofvs, batch.weights, responses), flags)

    def _run(self, batch: Batch, starts: np.ndarray | None) -> None:
        """Fill the batch. Each refit leaves its priors in the workspace, so the problem's own are put back."""
        (search, original), total = self._prepared(), self.space.total
        self.space.likelihood.responses[:] = self.problem.observations
        self.space.objective.coarse = self.problem.solver.coarse and not len(batch.responses)
        try:
            if starts is None:
                run(refit, self.space, search, original, batch)
            else:
                assert len(batch.responses), "The original fit's scores serve only at its own estimates."
                for row, x in enumerate(self.optimum.point.coordinates.x(starts)):
                    one = Batch(**{part.name: getattr(batch, part.name)[row : row + 1] for part in fields(Batch)})
                    run(refit, self.space, search, replace(original, x=x), one)
        finally:
            if len(batch.centres):
                total.centre[:], total.mode[:] = centres(self.problem.priors)

    def _redrawn(
        self, weights: np.ndarray, studies: np.ndarray, starts: np.ndarray | None, priors: DrawnPriors
    ) -> Refits:
        """Each `Redrawn` study has records of its own. One that is None could not be simulated."""
        found = self._failed(len(studies))
        for row, study in enumerate(studies):
            if study is not None:
                problem, own = study.on(self.problem), slice(row, row + 1)
                start = None if starts is None else starts[own]
                one = Refitter(problem, self.optimum).refit(
                    weights[own], problem.observations[None, :2], start, priors[own]
                )
                found.put(own, one)
        return found

    def _prepared(self) -> tuple[Minimiser, Original]:
        point, own = self.optimum.point, self._own
        if not hasattr(own, "search"):
            start = point.coordinates.x(self.problem.layout.start())
            own.original = Original(
                x=point.x,
                subject_ofv=point.subject_ofv,
                scores=point.scores,
                flatness=point.flatness,
                hessians=np.ascontiguousarray(self.optimum.hessians),
                hessian=np.ascontiguousarray(positive_definite(self.optimum.hessian)),
                restarts=np.array([(point.x + start) / 2, start]),
                budget=REFIT.budget(len(start)),
                tolerance=REFIT.tolerance(self.problem),
                trusts_last_step=is_costly(self.problem),
            )
            # Looking for cliffs costs more than it saves if the equations are solved exactly, or nothing has a corner.
            sliding = not (self.optimum.stalled or self.problem.program.linear) and bool(self.problem.corner_parameters)
            own.search = self.space.search(REFIT.mode_starts(self.problem.effects), sliding)
            expect_misfit(self.space, self.optimum)
            own.search.refuses_flat, own.search.origin[:] = not point.flat.any(), point.x
            self.space.descent.screen, self.space.descent.shortcuts = screen.address, self.space.shortcuts.address
            self.space.shortcuts.rough_fall = self._rough_fall()
        remember_modes(self.space, point)
        return own.search, own.original

    def _rough_fall(self) -> float:
        """The fall for which a loosened solver serves, from its error at the original fit.

        The next step gains about a tenth as much, and that must still show through the error.
        """
        if self.problem.program.linear:
            return np.inf
        point, objective = self.optimum.point, self.space.objective
        objective.looseness = ROUGH
        try:
            rough = evaluate_at(self.space, point.x, point, whole=False)
        finally:
            objective.looseness = 1.0
        error = float(self.problem.weights @ np.abs(rough.subject_ofv - point.subject_ofv))
        return max(30 * error, 0.1) if rough.failed_subject is None and error < _MOST_ROUGH_ERROR else np.inf
