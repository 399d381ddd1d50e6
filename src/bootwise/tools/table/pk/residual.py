"""What each parameter of the residual error is, found by computing the variance that it gives alone."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from bootwise.expressions.evaluation import OPERATIONS, evaluate_by_row
from bootwise.expressions.nodes import Node, leaves, walk
from bootwise.nlme.engine.problem import Problem
from bootwise.nlme.model.definition import NORMAL
from bootwise.pk.endpoints import endpoints_of
from bootwise.tools.table.pk.covariates import CovariateColumns
from bootwise.tools.table.pk.factors import branches_of, is_covariate

_TRIAL = 0.3
_AMOUNTS = (1.7, 230.0)


class ErrorTerm(NamedTuple):
    kind: str
    """additive, proportional, or log for one that is additive on the scale of logarithms."""
    is_variance: bool
    whose: str
    """The observations that it is for, if not all."""
    unit: str | None


@dataclass(frozen=True, eq=False)
class ResidualError:
    problem: Problem
    values: Mapping[Node, float]
    """Of the parameters, and of the SD of each error that has one."""
    covariates: CovariateColumns

    @cached_property
    def parameters(self) -> list[int]:
        """Those that move the residual variance, and no prediction."""
        model, observation = self.problem.model, self.problem.model.observation
        means = [observation.mean]
        while any(node.op == "if" for node in means):  # a censored value's likelihood reads the variance too
            means = [arg for node in means for arg in (node.args[1:] if node.op == "if" else [node])]
            means = list(dict.fromkeys(means))
        predicting = [node for node in means if "DV" not in leaves([node], "name") and "erfc" not in _ops(node)]
        own = set(leaves([observation.variance], "theta")) - set(leaves([*model.dynamics(), *predicting], "theta"))
        return sorted(own) if self._rows.any() else []

    @np.errstate(all="ignore")
    def term(self, leaf: Node) -> ErrorTerm | None:
        """None unless the variance that it gives is one of the usual functions of the prediction."""
        variances, means = np.array(list(self._alone(leaf, _TRIAL))).transpose(1, 0, 2)
        rows = self._rows & (variances != np.array([own for own, _ in self._alone(leaf, 2 * _TRIAL)])).any(axis=0)
        rows &= np.isfinite(variances).all(axis=0)
        ends = [each for each in endpoints_of(self.problem, self.covariates.units) if rows[self._at[each.rows]].any()]
        logged = {bool(each.log_base or self.problem.logged[each.rows[0]]) for each in ends}
        if len(logged) != 1:
            return None
        shapes = (
            {"log": 1, "additive": np.exp(-2 * means)} if True in logged else {"additive": 1, "proportional": means**2}
        )
        for kind, shape in shapes.items():
            for power in (2, 1):
                if np.allclose((variances / shape)[:, rows], _TRIAL**power, 1e-4, 0):
                    units = {each.unit for each in ends}
                    return ErrorTerm(
                        kind, power == 1, self._whose(leaf, rows), units.pop() if len(units) == 1 else None
                    )
        return None

    @cached_property
    def _scales(self) -> set[int]:
        """The parameters that take their error with them at zero, as an exponent does not."""
        nodes = walk([self.problem.model.observation.variance])
        return set(self.parameters) - set(leaves([node.args[-1] for node in nodes if node.op in ("^", "exp")], "theta"))

    @cached_property
    def _at(self) -> np.ndarray:
        return self.problem.records.observed

    @cached_property
    def _rows(self) -> np.ndarray:
        """The records of measured values, for which the model gives a mean and a variance."""
        rows = np.zeros(len(self.problem.records), bool)
        rows[self._at[self.problem.families == NORMAL]] = True
        kind = self.problem.model.observation.kind
        return rows & (evaluate_by_row(kind, self.problem.records) == NORMAL) if is_covariate(kind) else rows

    def _alone(self, leaf: Node, value: float) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Each record's variance and mean at some amounts, with the other errors at zero but for any unit ones."""
        observation, records = self.problem.model.observation, self.problem.records
        for amount in _AMOUNTS:
            known = {}
            for node in walk([observation.variance, observation.mean]):
                if node.op in ("theta", "sigma"):
                    is_error = node.op == "sigma" or node.value in self._scales
                    own = self.values.get(node, 0.0)
                    known[node] = np.float64(0 if is_error and not (node.op == "sigma" and own == 1) else own)
                elif node.op not in (*OPERATIONS, "number", "text", "name"):
                    known[node] = np.float64(0 if node.op == "eta" else 1 if node.op == "subpopulation" else amount)
            known[leaf] = np.float64(value)
            variance, mean = (
                evaluate_by_row(node, records, known) for node in (observation.variance, observation.mean)
            )
            yield variance, mean

    def _whose(self, leaf: Node, rows: np.ndarray) -> str:
        others, variance = self._rows & ~rows, self.problem.model.observation.variance
        if not others.any():
            return ""
        for column in leaves([variance], "name"):
            if self.covariates.separates(column, rows, others) and (levels := self.covariates.levels(column, rows)):
                return levels
        return self.covariates.described(branches_of(leaf, variance))


def _ops(node: Node) -> set[str]:
    return {part.op for part in walk([node])}
