"""`fit`: from a problem to its estimates, with all that follows from them computed on first use."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from bootwise.core.progress import showing
from bootwise.core.reasons import Reason
from bootwise.nlme.engine.problem import Problem
from bootwise.nlme.engine.timetable import Redrawn
from bootwise.nlme.engine.watch import sharing_cores
from bootwise.nlme.engine.workspace import Workspace
from bootwise.nlme.estimation.accuracy import sampling_error, verified
from bootwise.nlme.estimation.diagnostics import Diagnostics
from bootwise.nlme.estimation.mixtures import probabilities, share_parameters
from bootwise.nlme.estimation.multistart import lower_from
from bootwise.nlme.estimation.optimum import Optimum, converge, evaluate_at
from bootwise.nlme.estimation.original import original_fit
from bootwise.nlme.estimation.uncertainty import Curvature, Sensitivity
from bootwise.nlme.model.coordinates import Coordinates
from bootwise.nlme.model.definition import Matrix
from bootwise.nlme.model.edits import holding

Values = Mapping[str, float]
"""Parameters, variances and covariances, by name."""


@dataclass(frozen=True, eq=False)
class Fit:
    problem: Problem
    """With the solver's settings that the fit needed, and with other starts if they were rescaled."""
    optimum: Optimum
    evaluated: bool = False
    """Whether the model was only evaluated at its starts."""
    rescaled: bool = False
    solver_difference: float | None = None
    """From a finer solution of the equations. It is NaN if there was none, and None if they are solved exactly."""
    left_laplace: bool = False
    """Whether Laplace's objective ended at a flat mode, so that the marginal likelihood took its place."""

    @property
    def converged(self) -> bool:
        return not self.evaluated and self.optimum.reason == Reason.ok

    @property
    def ofv(self) -> float:
        """The objective function value, on the scale of the data."""
        return self.optimum.point.reported_ofv

    @cached_property
    @np.errstate(all="ignore")
    def estimates(self) -> dict[str, float]:
        layout = self.problem.layout
        return dict(zip(layout.names, layout.results(self.optimum.point.natural).tolist()))

    @cached_property
    def ofv_error(self) -> float | None:
        """The objective's sampling error, under the marginal likelihood."""
        if not self.problem.method.sampled:
            return None
        with sharing_cores():
            return sampling_error(self.optimum.point)

    @property
    def on_boundary(self) -> np.ndarray:
        return self.optimum.point.on_boundary

    @cached_property
    def diagnostics(self) -> Diagnostics:
        """In a mixture, they are of each subject's likeliest subpopulation."""
        problem, point = self.problem, self.optimum.point
        likeliest = probabilities(point.modes["part"], problem.subjects).argmax(axis=1) + 1
        return Diagnostics(problem.with_subpopulations(likeliest) if problem.model.mixture else problem, point)

    @np.errstate(all="ignore")
    def covariance(self, matrix: Matrix = "sandwich") -> np.ndarray | None:
        """The estimates' asymptotic covariance, where the fit converged."""
        return self._curvature.covariance(matrix) if self._curvature and self.converged else None

    @cached_property
    @np.errstate(all="ignore")
    def unidentified(self) -> np.ndarray:
        """For each estimate, whether other values of it fit the data as well."""
        if self._curvature is None:
            return np.zeros(len(self.estimates), bool)
        return np.asarray(self._curvature.unidentified() | self.unidentified_by(self.problem.weights[None])[0])

    @cached_property
    @np.errstate(all="ignore")
    def prior_shares(self) -> np.ndarray:
        """For each estimate, the share of its asymptotic variance that is the prior's own uncertainty."""
        if self._curvature is None or not self.problem.priors:
            return np.zeros(len(self.estimates))
        return self._curvature.prior_shares()

    def unidentified_by(self, weights: np.ndarray) -> np.ndarray:
        """For each row of subjects' weights and each estimate, whether those subjects leave it free to move."""
        return np.pad(self._sensitivity.unidentified(weights), ((0, 0), (0, len(self.problem.layout.entries))))

    @cached_property
    def _curvature(self) -> Curvature | None:
        optimum = self.optimum
        measured = not self.evaluated and np.isfinite(optimum.hessians).all()
        return Curvature(self.problem.layout, optimum) if measured else None

    @cached_property
    def _sensitivity(self) -> Sensitivity:
        """A share of a mixture moves no prediction, and is informed by every subject."""
        free = ~self.on_boundary
        free[share_parameters(self.problem)] = False
        return Sensitivity.of(self.problem, self.diagnostics.individual, free)


def fit(
    problem: Problem,
    start: Values | None = None,
    weights: np.ndarray | None = None,
    held: Values | None = None,
    time_limit: float | None = None,
) -> Fit:
    """Search for the optimum. `weights` count each subject, and the values that are `held` are not estimated."""
    if start or held:
        problem = replace(problem, model=holding(problem.model.starting_at(start or {}), held or {}))
    if weights is not None:
        problem = problem.with_weights(weights)
    if not problem.layout.names:
        return evaluate(problem)
    found = original_fit(problem, False, time_limit)
    rescaled, left_laplace = (
        found.problem.model is not problem.model,
        found.problem.method.sampled > problem.method.sampled,
    )
    return Fit(found.problem, found.optimum, False, rescaled, found.difference, left_laplace)


def evaluate(problem: Problem) -> Fit:
    """The model at its starts, with each subject's mode sought from zero."""
    found = original_fit(problem, True)
    return Fit(found.problem, found.optimum, evaluated=True, solver_difference=found.difference)


def fit_near(known: Fit, observations: np.ndarray | Redrawn) -> Fit | None:
    """Fit other responses by one descent from a known fit. It is None if their objective is undefined there."""
    if isinstance(observations, Redrawn):
        problem = observations.on(known.problem)
    else:
        problem = known.problem.with_observations(observations)
    coordinates = Coordinates.of(problem.layout)
    start = evaluate_at(Workspace(problem, coordinates), coordinates.x(known.optimum.point.natural))
    return Fit(problem, converge(problem, start)) if start.failed_subject is None else None


@np.errstate(all="ignore")
def improved(known: Fit, starts: Sequence[Values]) -> Fit | None:
    """The fit at a lower minimum, if any of these starts leads to one."""
    layout = known.problem.layout
    naturals = [layout.natural(start[name] for name in layout.names) for start in starts]
    with showing("Fitting again", lambda: f"from {len(naturals)} other starts"), sharing_cores():
        optimum = lower_from(known.problem, known.optimum, naturals)
        if optimum is None:
            return None
        lead = known.optimum.flip_flop_lead - (known.optimum.point.ofv - optimum.point.ofv)
        found = verified(known.problem, replace(optimum, flip_flop_lead=max(lead, 0.0)), fitting=True)
    return replace(known, problem=found.problem, optimum=found.optimum, solver_difference=found.difference)
