"""Fits with one result held at a value: a parameter, a variance or a covariance.

The search moves in Cholesky factors. A parameter, or a variance that has a row of the factor to itself, is one
coordinate, which the engine holds. Any other entry of a block is a sum of products of coordinates. SciPy's SLSQP keeps
to that constraint, with the engine's objective and gradient, and the engine then tests the minimum of the rest.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from bootwise.core.reasons import Reason
from bootwise.nlme.engine.problem import Problem
from bootwise.nlme.engine.workspace import Workspace
from bootwise.nlme.estimation.optimum import Optimum, Point, descend, evaluate_at, positive_definite
from bootwise.nlme.estimation.strategy import FULL, PLAIN, ROUNDS
from bootwise.nlme.model.coordinates import Entry, Layout

_UNDEFINED = 1e6
"""The rise that SLSQP is told of where there is no objective, so that it steps back."""
_MOST_CORRELATION = 0.95
"""A start that is nearer to 1 has its variances raised."""


def moved(layout: Layout, natural: np.ndarray, k: int, value: float) -> tuple[np.ndarray, np.ndarray]:
    """A natural vector in which result k has this value, and the elements that settle it.

    In a block, the variance is that of a row of the factor. The other effects keep their regression on this one,
    as they would at the profile's minimum if the effects were observed.
    """
    natural, item, held = natural.copy(), layout.items[k], np.arange(len(natural)) == k
    if not isinstance(item, Entry):
        natural[k] = value
        return natural, held
    places, rows, columns = np.transpose(
        [(j, e.row, e.column) for j, e in enumerate(layout.items) if isinstance(e, Entry) and e.block is item.block]
    )
    factor = np.zeros(item.block.start.shape)
    factor[rows, columns] = natural[places]
    own, variance = factor[item.row], layout.results(natural)[k]
    if item.row != item.column:
        root = _with_covariance(factor, item, value)
    elif variance:
        root = factor + np.outer(factor @ own / variance, own) * ((value / variance) ** 0.5 - 1)
    else:
        root = np.column_stack([factor, np.eye(len(factor))[item.row] * value**0.5])
    triangle = np.linalg.qr(root.T).R.T
    natural[places] = (triangle * np.where(np.diag(triangle) * np.diag(factor) < 0, -1, 1))[rows, columns]
    held[places[(rows == item.row) | (rows == item.column)]] = True
    return natural, held


def _off_singular(layout: Layout, natural: np.ndarray, k: int) -> np.ndarray:
    """With no correlation of ±1 or variance of zero in result k's block. They have no slope, so SLSQP would stay."""
    item, natural, variances = layout.items[k], natural.copy(), layout.results(natural)
    if isinstance(item, Entry) and len(item.block.start) > 1:
        for j, entry in enumerate(layout.entries, len(layout.parameters)):
            if entry.block is item.block and entry.row == entry.column:
                least = 0.2 * (variances[j] ** 0.5 or 0.3 * item.block.start[entry.row, entry.row] ** 0.5)
                natural[j] = np.copysign(max(abs(natural[j]), least), natural[j])
    return natural


def _with_covariance(factor: np.ndarray, entry: Entry, value: float) -> np.ndarray:
    """A root of a covariance matrix near this one that has the value. One effect turns toward or from the other."""
    pair, root = [entry.column, entry.row], np.column_stack([factor, np.zeros((len(factor), 2))])
    for spare, i in enumerate(pair, len(factor)):
        if root[i] @ root[i] < 1e-6 * entry.block.start[i, i] or not root[i].any():
            root[i, spare] = 0.1 * (entry.block.start[i, i] ** 0.5 or 0.3)
    root[pair] *= max(1, abs(value) / (_MOST_CORRELATION * np.linalg.norm(root[pair], axis=1).prod())) ** 0.5
    first, second = root[pair]
    along, across = first * value / (first @ first), second - first * (first @ second) / (first @ first)
    across[-1] += 1e-6 * np.linalg.norm(second)
    root[entry.row] = along + across * np.sqrt((second @ second - along @ along) / (across @ across))
    return root


@dataclass(frozen=True, eq=False)
class Holder:
    """Makes held fits around one optimum. It belongs to one thread."""

    problem: Problem
    optimum: Optimum

    @cached_property
    def space(self) -> Workspace:
        return Workspace(self.problem, self.optimum.point.coordinates)

    @cached_property
    def hessian(self) -> np.ndarray:
        return positive_definite(self.optimum.hessian)

    @np.errstate(all="ignore")
    def fit(self, k: int, value: float, near: Point) -> tuple[Point, bool]:
        """Fit with result k at this value, from a point nearby. Give where it ended, and whether that is a minimum."""
        layout, coordinates = self.problem.layout, self.space.coordinates
        natural, held = moved(layout, _off_singular(layout, near.natural, k), k, value)
        point, settled = evaluate_at(self.space, coordinates.x(natural), near), True
        if point.failed_subject is not None:
            point = evaluate_at(self.space, point.x)
        if point.failed_subject is not None:
            return point, False
        if held.sum() > 1 and (value or not coordinates.through_zero[k]):
            point, settled = self._constrained(k, value, point)
            if point.failed_subject is not None:
                return point, False
        point = descend(self.space, point, PLAIN, self.hessian, held).point
        for _ in range(ROUNDS):
            before, (point, reason, _) = point, descend(self.space, point, FULL, held=held)
            if before.ofv - point.ofv < 1e-3:
                return point, settled and reason == Reason.ok
        return point, False

    def _constrained(self, k: int, value: float, start: Point) -> tuple[Point, bool]:
        """Minimise where result k has the value, in steps that the optimum's Hessian makes about equally costly."""
        from scipy.optimize import minimize

        layout, coordinates, descent = self.problem.layout, self.space.coordinates, self.space.descent
        root, last = np.linalg.inv(np.linalg.cholesky(self.hessian)).T, start
        identity, bounds = np.eye(len(root)), np.concatenate([start.x - descent.lower, descent.upper - start.x])
        walls, gaps = np.vstack([root, -root])[np.isfinite(bounds)], bounds[np.isfinite(bounds)]

        def place(z: np.ndarray) -> np.ndarray:
            return np.asarray(np.clip(start.x + root @ z, descent.lower, descent.upper))

        def objective(z: np.ndarray) -> tuple[float, np.ndarray]:
            nonlocal last
            point = evaluate_at(self.space, place(z), last)
            if point.failed_subject is not None:
                return _UNDEFINED, np.zeros(len(z))
            last = point
            return point.ofv - start.ofv, point.gradient @ root

        def miss(z: np.ndarray) -> float:
            return float(layout.results(coordinates.natural(place(z)))[k] - value)

        def slope(z: np.ndarray) -> np.ndarray:
            """Central differences are exact, since the result is quadratic in the natural vector."""
            natural = coordinates.natural(place(z))
            steps = np.abs(natural) + coordinates.scale
            ends = [layout.results(natural + sign * identity * steps)[:, k] for sign in (1, -1)]
            return np.asarray(((ends[0] - ends[1]) / (2 * steps) * coordinates.slope(place(z))) @ root)

        zero = np.zeros(len(root))
        unit = float(np.linalg.norm(slope(zero))) or 1.0
        constraints = [{"type": "eq", "fun": lambda z: miss(z) / unit, "jac": lambda z: slope(z) / unit}]
        if len(gaps):
            constraints.append({"type": "ineq", "fun": lambda z: gaps + walls @ z, "jac": lambda z: walls})
        options = {"ftol": 1e-5, "maxiter": 100 + 10 * len(root)}
        found = minimize(objective, zero, jac=True, method="SLSQP", constraints=constraints, options=options)
        if not abs(miss(found.x)) < 1e-4 * unit:
            return start, False
        return evaluate_at(self.space, place(found.x), last), bool(found.success)
