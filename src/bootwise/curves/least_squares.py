"""A least-squares problem, and its fits as Python asks for them."""

from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np

from bootwise.compiled.kernels import call_address
from bootwise.compiled.structs import PerThread
from bootwise.curves.marquardt import CurveFits, Solver, fit_all, new_rows
from bootwise.curves.shapes import Bound, Shape
from bootwise.tables.table import Table


class Ends(NamedTuple):
    """Where some fits ended, with a row for each."""

    x: np.ndarray
    rss: np.ndarray
    reasons: np.ndarray


@dataclass(frozen=True, eq=False)
class LeastSquares:
    """A curve with its data, weights and bounds. Each thread gets its own solver."""

    shape: Shape
    table: Table
    responses: np.ndarray
    weights: np.ndarray
    lower: np.ndarray
    upper: np.ndarray
    held: np.ndarray | bool = False
    """The parameters that stay at their starts in every fit."""
    _own: Any = field(default_factory=PerThread)

    @property
    def freedom(self) -> int:
        return len(self.responses) - len(self.lower) + int(np.sum(self.held))

    def with_responses(self, responses: np.ndarray) -> "LeastSquares":
        """Give the same problem with other responses. It shares this one's solvers."""
        return replace(self, responses=responses)

    def take(self, rows: np.ndarray) -> "LeastSquares":
        own = self.table.take(rows), self.responses[rows], self.weights[rows]
        return LeastSquares(self.shape, *own, self.lower, self.upper, self.held)

    def curves(self, x: np.ndarray) -> np.ndarray:
        """Give the curve at every row, for each row of parameters."""
        return self.shape.values(x, self.table, len(self.responses))

    def solve(
        self,
        starts: np.ndarray,
        tolerance: float,
        steps: int,
        *,
        weights: np.ndarray | None = None,
        responses: np.ndarray | None = None,
        pinned: np.ndarray | None = None,
        least_progress: float = 0.0,
    ) -> Ends:
        """Fit many times. `starts`, `weights` and `responses` have a row for each fit, or one that all share."""
        weights = self.weights[None] if weights is None else weights * self.weights
        responses = self.responses[None] if responses is None else responses
        count, size = max(len(starts), len(weights), len(responses)), len(self.lower)
        fits = CurveFits(
            weights=np.ascontiguousarray(weights),
            responses=np.ascontiguousarray(responses),
            starts=np.ascontiguousarray(np.clip(starts, self.lower, self.upper)),
            pinned=np.atleast_2d(self.held | (np.zeros(size, bool) if pinned is None else pinned)).astype(np.int64),
            x=np.zeros((count, size)),
            rss=np.zeros(count),
            reasons=np.zeros(count, np.int64),
        )
        solver = self._solver()[1]
        solver.tolerance, solver.most_steps = tolerance / max(self.freedom, 1), steps
        solver.least_progress = least_progress
        fit_all(solver, fits)
        return Ends(fits.x, fits.rss, fits.reasons)

    def linearised(self, x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The curve at every row, and its Jacobian."""
        bound = self._solver()[0]
        points = bound.points
        points.x[:], points.rows[:], points.count = x, np.arange(len(points.rows)), len(self.responses)
        call_address(bound.address, points)
        return points.table.numbers[0, :, 0].copy(), np.hstack(points.table.numbers[:, :, 1:])[:, : len(x)].copy()

    def _solver(self) -> tuple[Bound, Solver]:
        if not hasattr(self._own, "solver"):
            self._own.bound = self.shape.bind(self.table, len(self.responses))
            self._own.solver = self._new_solver(self._own.bound)
        return self._own.bound, self._own.solver

    def _new_solver(self, bound: Bound) -> Solver:
        rows, size = len(self.responses), len(self.lower)
        return Solver(
            points=bound.points,
            evaluate=bound.address,
            lower=self.lower,
            upper=self.upper,
            roots=np.zeros(rows + 1),
            responses=np.zeros(rows + 1),
            x=np.zeros(size),
            squares=np.zeros(size),
            scale=np.zeros(size),
            held=np.zeros(size, np.int64),
            upper_factor=np.zeros((size, size + 1)),
            stacked=new_rows(2 * size, size),
            damped=np.zeros((size, size + 1)),
            step=np.zeros(size),
        )


@np.errstate(all="ignore")
def objective(problem: LeastSquares, rss: np.ndarray | float) -> np.ndarray:
    """Minus twice the log likelihood, but for a constant, with the residual variance at its own best value."""
    n = len(problem.responses)
    return np.asarray(n * (np.log(rss / np.float64(n)) + 1) - np.log(problem.weights).sum())
