"""The correlation of residuals within groups of records, outside the objective."""

import numpy as np

from bootwise.nlme.data.records import groups_by_size
from bootwise.nlme.engine.problem import Problem


@np.errstate(all="ignore")
def correlated_errors(problem: Problem, terms: np.ndarray, errors: np.ndarray) -> np.ndarray:
    """Give independent standard errors the model's correlations. Each array has a row for each simulation.

    `terms` are the error terms, by observation. An observation's error is mixed with those before it in its group.
    """
    errors = errors.copy()
    for rows in groups_by_size(problem.earlier_in_group):
        own, basis = terms[:, rows], list[np.ndarray]()
        own = np.nan_to_num(own / np.linalg.norm(own, axis=-1, keepdims=True))
        drawn = errors[:, rows]
        for k in range(rows.shape[1]):
            rest, mixed = own[..., k, :], np.zeros(drawn.shape[:2])
            for m, axis in enumerate(basis):
                share = (rest * axis).sum(axis=-1)
                rest, mixed = rest - share[..., None] * axis, mixed + share * drawn[..., m]
            length = np.linalg.norm(rest, axis=-1)
            basis.append(np.where(length[..., None] > 1e-7, rest / length[..., None], 0))
            errors[:, rows[:, k]] = mixed + length * drawn[..., k]
    return errors


@np.errstate(all="ignore")
def residual_correlation(problem: Problem, terms: np.ndarray, rows: np.ndarray) -> np.ndarray | None:
    """The correlation matrix of some of a subject's observations, or None if no two are in one group."""
    group = rows - problem.earlier_in_group[rows]
    if len(set(group)) == len(rows):
        return None
    unit = terms[rows] / np.linalg.norm(terms[rows], axis=1, keepdims=True)
    return np.asarray(np.where(group[:, None] == group, unit @ unit.T, 0))


def fully_determined(problem: Problem, terms: np.ndarray, subject: int) -> int | None:
    """A subject's first observation whose residual follows wholly from the earlier ones of its group, if any does."""
    for j in range(*problem.observation_starts[subject : subject + 2]):
        own = terms[j - problem.earlier_in_group[j] : j + 1]
        own = own[own.any(axis=1)]
        if len(own) > 1 and np.isfinite(own).all() and np.linalg.matrix_rank(own, rtol=1e-6) < len(own):
            return j
    return None


def whitened(
    errors: np.ndarray, variance: np.ndarray, loadings: np.ndarray, correlation: np.ndarray, in_turn: bool = False
) -> np.ndarray:
    """C^(-1/2) e for C = R + U U', with the symmetric root or, `in_turn`, with Cholesky's."""
    covariance = correlation * np.sqrt(np.outer(variance, variance)) + loadings @ loadings.T
    if not np.isfinite(covariance).all():
        return np.full(len(errors), np.nan)
    sizes, axes = np.linalg.eigh(covariance)
    if not sizes[0] > 1e-15 * sizes[-1]:
        return np.full(len(errors), np.nan)
    if in_turn:
        return np.asarray(np.linalg.solve(np.linalg.cholesky(covariance), errors))
    return np.asarray(axes @ (errors @ axes / np.sqrt(sizes)))
