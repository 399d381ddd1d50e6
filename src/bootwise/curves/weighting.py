"""The weight of each row, and the weight that a new observation would have."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from bootwise.core.errors import InputError
from bootwise.curves.layout import Layout
from bootwise.curves.solving import LeastSquares
from bootwise.expressions.evaluation import Columns, evaluate
from bootwise.expressions.nodes import Node, leaves, name, substitute, walk
from bootwise.tables.frames import frame_table
from bootwise.tables.table import Table

FIT = Node("fit")
"""Stands for the fitted value in the weights' expression."""


def usable(weights: np.ndarray) -> np.ndarray:
    return np.isfinite(weights) & (weights > 0)


@dataclass(frozen=True)
class Weighting:
    """The expressions for the weights and for the response."""

    node: Node
    response: Node

    @classmethod
    def of(cls, weights: Node, response: Node, table: Table) -> "Weighting":
        """In the weights, `fit` is the fitted value, unless it is a column."""
        return cls(weights if table.find("fit") else substitute(weights, {name("fit"): FIT}), response)

    @property
    def follows_fit(self) -> bool:
        return FIT in walk([self.node])

    @property
    def given(self) -> bool:
        return self.follows_fit or bool(leaves([self.node], "name"))

    def reads_response(self, problem: LeastSquares) -> bool:
        return bool(_columns(self.node, problem) & _columns(self.response, problem) - set(problem.shape.predictors))

    def of_rows(self, data: Columns, fit: np.ndarray) -> np.ndarray:
        """Give the rows' weights, for one curve through them or for a row of curves."""
        return np.broadcast_to(evaluate(self.node, data, {FIT: fit}), fit.shape)

    def first_weights(self, table: Table, responses: np.ndarray) -> list[np.ndarray]:
        """Give the weights or, if they follow the fit, some to begin with: equal ones, and those of the responses."""
        weights = self.of_rows(table, responses)
        if self.follows_fit:
            return [np.ones(len(table)), *([weights] if usable(weights).all() else [])]
        if not usable(weights).all():
            row = int(usable(weights).argmin())
            raise InputError(f"{table.place(row)}: the weight is {weights[row]:g}. It must be positive and finite.")
        return [weights]

    def at(
        self, points: pd.DataFrame, curve: np.ndarray, layout: Layout, fit: np.ndarray, problem: LeastSquares
    ) -> np.ndarray:
        """`curve` is the fit at the points, and `fit` that at the observed rows.

        The weights' expression is used if the predictors, the fit and the response are all that it reads, with the
        curve for the response. Otherwise the rows' own variances are interpolated: along a lone predictor, or else
        along the fit.
        """
        if not self.given:
            return np.full(len(points), problem.weights[0])
        known = points
        if self.response.op == "name":
            known = points.assign(**{problem.table.column(str(self.response.value)): curve})
        weights = np.full(len(points), np.nan)
        if _columns(self.node, problem) <= set(known):
            weights[:] = self.of_rows(frame_table(known), curve)
        if layout.lone and not layout.by:
            curve, fit = points[layout.lone].to_numpy(), layout.columns[layout.lone]
        levels, level = np.unique(fit, return_inverse=True)
        variances = np.bincount(level, 1 / problem.weights) / np.bincount(level)
        return np.where(usable(weights), weights, np.interp(curve, levels, np.sqrt(variances)) ** -2)


def _columns(node: Node, problem: LeastSquares) -> set[str]:
    return set(map(problem.table.column, leaves([node], "name")))
