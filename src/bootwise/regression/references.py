"""Each coefficient's reference: Student's on the sandwich for a linear model, and otherwise the profile likelihood.

The held fits of the `profile` command are here too.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np

from bootwise.core.errors import InputError
from bootwise.core.reasons import Reason
from bootwise.regression.likelihood import RegressionModel
from bootwise.regression.newton import COX, LINEAR, LOGISTIC
from bootwise.resampling.intervals.distribution import Distribution
from bootwise.resampling.intervals.likelihood import Axis, Held, Likelihood, Objectives, PairOfFits
from bootwise.resampling.intervals.reference import ONE_UNIT, Reference, student
from bootwise.resampling.intervals.sandwich import Sandwich
from bootwise.resampling.intervals.traces import Traced, traced

_NEGLIGIBLE = 1e-8


@dataclass(frozen=True, eq=False)
class LocalFit:
    """The fit near its maximum. A *contrast* is a row of weights on the coefficients."""

    problem: RegressionModel
    point: np.ndarray
    block: np.ndarray
    """Each row's unit, or cluster."""

    @cached_property
    def fitted(self) -> np.ndarray:
        """The linear predictor."""
        return self.problem.predictors(self.point)

    @cached_property
    def _whitened(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """An orthonormal basis of the weighted columns, the map from it to points, and Pearson's residuals."""
        family, roots = self.problem.family, np.sqrt(self.problem.family.variance(self.fitted))
        basis, upper = np.linalg.qr((self.problem.basis * roots).T)
        return basis, np.linalg.inv(upper), (self.problem.y - family.mean(self.fitted)) / roots

    @cached_property
    def _inverse_root(self) -> np.ndarray:
        """Takes directions in which the information is 1 to points."""
        if self.problem.family.code != COX:
            return self._whitened[1]
        return np.linalg.inv(self.problem.root(self.point, np.eye(len(self.point)), np.zeros(len(self.block), bool)))

    @cached_property
    def factor(self) -> np.ndarray:
        """A triangular root of the information."""
        return np.ascontiguousarray(np.linalg.inv(self._inverse_root).T)

    @cached_property
    def _independent(self) -> bool:
        return len(np.unique(self.block)) == len(self.block)

    @cached_property
    def _sandwich(self) -> Sandwich | None:
        """Independent outcomes of 0 and 1 can have only the model's variance, so they need none.

        Cox's rows share their risk sets, so a cluster's pull is left to the jackknife.
        """
        if self.problem.family.code == COX or self.problem.family.code == LOGISTIC and self._independent:
            return None
        return Sandwich(self._whitened[0], self._whitened[2], self.block)

    @cached_property
    def _pooled(self) -> tuple[float, int]:
        """The residual variance and its degrees of freedom."""
        basis, _, residuals = self._whitened
        freedom = max(len(basis) - basis.shape[1], 1)
        return float(residuals @ residuals / freedom), freedom

    @property
    def by_jackknife(self) -> bool:
        """Whether only the run's jackknife shows how the rows of a unit go together."""
        return self._sandwich is None and not self._independent

    @property
    def absorbed(self) -> int:
        """How many directions of the fit lie within one unit, as a subject's own effect does."""
        return 0 if self._independent or self._sandwich is None else len(self._sandwich.lone)

    @cached_property
    def wild_residuals(self) -> np.ndarray:
        """The residuals, corrected for leverage. A row that the fit passes through stands in with the pooled SD."""
        assert self._sandwich is not None
        alone = self._independent & (np.vecdot(self._whitened[0], self._whitened[0]) > 1 - _NEGLIGIBLE)
        return np.where(alone, math.sqrt(self._pooled[0]), self._sandwich.residuals)

    def covariance(self, contrasts: np.ndarray) -> np.ndarray:
        directions = self._directions(contrasts)
        if self._sandwich is None:
            return np.asarray(directions @ directions.T)
        lone = directions @ self._sandwich.lone.T
        return np.asarray(directions @ self._sandwich.covariance @ directions.T + self._pooled[0] * lone @ lone.T)

    @np.errstate(all="ignore")
    def students(self, contrasts: np.ndarray, estimates: np.ndarray) -> list[Reference | None]:
        """Give each contrast's reference by Student's t.

        A row that alone decides a contrast has the pooled variance. Nothing shows that of a whole unit that does.
        """
        directions, sandwich = self._directions(contrasts), self._sandwich
        model = np.vecdot(directions, directions)
        if sandwich is None:
            return [student(t, math.sqrt(v), math.inf) for t, v in zip(estimates.tolist(), model)]
        lone = ((directions @ sandwich.lone.T) ** 2).sum(axis=1)
        known = (lone < _NEGLIGIBLE * model) | self._independent
        robust, pooled = np.maximum(np.vecdot(directions @ sandwich.covariance, directions), 0), lone * self._pooled[0]
        freedom = np.ones(len(model))
        freedom[known] = sandwich.freedom(directions[known])
        share = np.nan_to_num(pooled / (robust + pooled))
        freedom = 1 / ((1 - share) ** 2 / freedom + share**2 / self._pooled[1])
        rows = zip(estimates.tolist(), np.sqrt(robust + pooled).tolist(), freedom.tolist(), known)
        return [student(t, se, df, kind="sandwich") if is_known else ONE_UNIT for t, se, df, is_known in rows]

    def references(self, wanted: np.ndarray, run: Distribution) -> list[Reference | None]:
        """Give the references of these coefficients. A profile is read where Student's limit would lie on it."""
        problem, contrasts = self.problem, np.eye(len(self.problem.back))[wanted]
        found = self.students(contrasts, problem.back[wanted] @ self.point)
        if problem.family.code == LINEAR:
            return found
        if self.by_jackknife:
            found = [ONE_UNIT if np.isnan(run.jackknife.values[:, k]).any() else run.student(k) for k in wanted]
        parameters, places = [], []
        for place, (k, direction, own) in enumerate(zip(wanted.tolist(), self._directions(contrasts), found)):
            usual = float(np.linalg.norm(direction))
            if own is not None and own is not ONE_UNIT and (se := own.values[2] - own.values[1]) > 1e-6 * usual:
                slopes = self._extended(self._inverse_root @ direction / usual)
                parameters.append(Traced(k, slopes, se / usual, own.freedom))
                places.append(place)
        for place, trace in zip(places, traced(self._extended(self.point), parameters, self._held)):
            found[place] = trace.reference()
        return found

    def _directions(self, contrasts: np.ndarray) -> np.ndarray:
        return np.asarray(contrasts @ self.problem.back @ self._inverse_root)

    def _extended(self, points: np.ndarray) -> np.ndarray:
        """Put the coefficients before the points in the basis. The two move together, so a guess sets both."""
        return np.concatenate([points @ self.problem.back.T, points], axis=-1)

    @np.errstate(all="ignore")
    def _held(self, places: np.ndarray, guesses: np.ndarray, _: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        problem, count = self.problem, len(self.problem.back)
        points = problem.holding(places, guesses[:, count:])
        rises = problem.deviance(points) - problem.deviance(self.point[None])
        return np.sqrt(np.maximum(rises, 0)), self._extended(points)


@dataclass(frozen=True, eq=False)
class RegressionLikelihood(Likelihood):
    """`finite` are the places of the coefficients that have estimates."""

    model: RegressionModel
    local: LocalFit
    finite: list[int]
    covariance: np.ndarray | None
    """None if the rows are not independent."""

    @property
    def holdable(self) -> Sequence[str]:
        return [self.model.matrix.names[k] for k in self.finite]

    def axis(self, k: int) -> Axis:
        if self.covariance is None:
            raise InputError(
                "The likelihood takes the rows to be independent, and these are drawn together, so its interval would "
                "be wrong. Use the run's own interval, which allows for that."
            )
        model, place, centre = self.local.problem, self.finite[k], self.local.point
        own, least = model.back[place], float(model.deviance(centre[None])[0])
        slopes = np.linalg.solve(self.local.factor @ self.local.factor.T, own)

        def hold(value: float, near: Held | None) -> Held:
            start = centre if near is None else near.state
            point = model.holding(np.array([place]), (start + slopes * (value - own @ start) / (own @ slopes))[None])
            deviance = float(model.deviance(point)[0])
            rise = len(model.y) * math.log(deviance / least) if model.family.code == LINEAR else deviance - least
            settled = math.isfinite(rise)
            return Held(rise if settled else math.inf, settled, model.back[self.finite] @ point[0], point[0])

        return Axis(float(own @ centre), math.sqrt(self.covariance[place, place]), -math.inf, math.inf, hold)

    def paired_with(self, smaller: "RegressionLikelihood") -> PairOfFits:
        return partial(_both_fitted, smaller.model, self.model)


def _both_fitted(
    smaller: RegressionModel, larger: RegressionModel, responses: np.ndarray
) -> tuple[Objectives, Objectives]:
    def fitted(model: RegressionModel) -> Objectives:
        studies = map(model.with_responses, responses)
        ofv = np.array([study.objective(study.carefully(np.ones(len(study.y)))) for study in studies], float)
        return Objectives(ofv, np.where(np.isnan(ofv), Reason.not_converged, Reason.ok))

    return fitted(smaller), fitted(larger)
