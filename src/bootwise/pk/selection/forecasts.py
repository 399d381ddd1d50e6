"""What adding or dropping a parameter would do to the objective, without a fit.

These are score and Wald statistics. They only say which candidates are worth a fit.
"""

import math
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from bootwise.nlme.estimation.diagnostics import Diagnostics

_DOUBT, _SLACK = 1.3, 1.5
"""A fall may be this many times its forecast, and so much more. A rise may be as much less."""


@dataclass(frozen=True, eq=False)
class Quadratic:
    """The objective changes by d' information d - 2 score' d, when the named values move by d."""

    names: Sequence[str]
    score: np.ndarray
    information: np.ndarray
    subjects: float

    @classmethod
    def of_scores(cls, scores: Mapping[str, np.ndarray], weights: np.ndarray) -> "Quadratic":
        """From each subject's gradient of the objective, whose outer products estimate the information."""
        halves = np.column_stack(list(scores.values())) / -2
        return cls(list(scores), weights @ halves, (halves.T * weights) @ halves, weights.sum())

    def hope(self, values: Mapping[str, float], others: Collection[str]) -> float:
        """The lowest change that is at all likely, when `others` are estimated in the place of those with `values`."""
        now, then = ([k for k, name in enumerate(self.names) if name in own] for own in (values, others))
        move = np.array([-values[name] if name in values and name not in others else 0 for name in self.names])
        rise = move @ self.information @ move - 2 * self.score @ move
        change = rise - self._fall(self.score - self.information @ move, then) + self._fall(self.score, now)
        if not abs(change) < math.inf:
            return -math.inf
        if change > 0:
            # Wald's statistic holds the variances, which in truth grow to take up what is dropped.
            return self.subjects * math.log1p(change / self.subjects) / _DOUBT**2 - _SLACK / 2
        share = -change / self.subjects
        return _DOUBT * self.subjects * math.log1p(-share) - _SLACK if share < 0.9 else -math.inf

    def _fall(self, score: np.ndarray, free: list[int]) -> float:
        information = self.information[np.ix_(free, free)]
        sizes = np.sqrt(np.where(np.diag(information) > 0, np.diag(information), 1))
        scaled = score[free] / sizes
        return float(scaled @ np.linalg.solve(information / np.outer(sizes, sizes) + 1e-9 * np.eye(len(free)), scaled))


@dataclass(frozen=True, eq=False)
class LinearMixedModel:
    """Each subject's score and information for some columns of slopes, with its random effects integrated out."""

    weights: np.ndarray
    scores: np.ndarray
    informations: np.ndarray

    @classmethod
    def of(cls, fitted: Diagnostics, slopes: np.ndarray) -> "LinearMixedModel":
        """`slopes` has a row for each observation. A censored one is left out."""
        problem, line = fitted.problem, fitted.individual
        by_effects = line.mean_slopes[:, : problem.effects]
        shift = (by_effects * fitted.effects[problem.observation_subject]).sum(axis=1)
        columns = np.column_stack([by_effects @ fitted.factor, problem.responses - line.mean + shift, slopes])
        columns = np.nan_to_num(columns * (line.has_residual / np.sqrt(line.variance))[:, None], posinf=0, neginf=0)
        parts = zip(np.split(columns, problem.observation_starts[1:-1]), problem.weights)
        products, q = np.array([rows.T @ rows for rows, weight in parts if weight]), problem.effects
        taken = np.linalg.solve(products[:, :q, :q] + np.eye(q), products[:, :q, q:])
        rest = products[:, q:, q:] - products[:, q:, :q] @ taken
        return cls(problem.weights[problem.weights > 0], rest[:, 0, 1:], rest[:, 1:, 1:])

    def of_effects(self, names: Sequence[str]) -> Quadratic:
        """For a fixed effect along each column."""
        information = np.tensordot(self.weights, self.informations, 1)
        return Quadratic(names, self.weights @ self.scores, information, self.weights.sum())

    def of_variances(self, entries: Mapping[str, tuple[int, int]]) -> Quadratic:
        """For the variances and covariances of random effects along some pairs of columns."""
        (a, b), s, p = np.array(list(entries.values())).T, self.scores, self.informations
        twice = np.where(a == b, 1, 2)
        score = twice * (self.weights @ (s[:, a] * s[:, b] - p[:, a, b])) / 2
        crossed = p[:, a][:, :, a] * p[:, b][:, :, b] + p[:, a][:, :, b] * p[:, b][:, :, a]
        information = np.outer(twice, twice) * np.tensordot(self.weights, crossed, 1) / 4
        return Quadratic(list(entries), score, information, self.weights.sum())
