"""Harrell's correction for optimism: how much better each replicate's model does on its own rows than on the data."""

from typing import Any

import numpy as np

from bootwise.compiled.kernels import entry, kernel
from bootwise.regression.cox import CoxModel
from bootwise.regression.likelihood import RegressionModel
from bootwise.regression.newton import COX, LOGISTIC, Risk
from bootwise.resampling.figures import Figure, Layer, Panel
from bootwise.resampling.ledger import Ledger
from bootwise.resampling.survival import KaplanMeier

_POINTS, _SPAN, _GROUPS = 25, 2 / 3, 10
"""The calibration curve's points, the share of the rows that each is smoothed over, and the groups that are marked."""


class Validation:
    """Scores a model's predictions: by AUC, R² or C-index, by the calibration slope, and by the calibration curve."""

    def __init__(self, problem: RegressionModel, point: np.ndarray) -> None:
        self.problem, self.everyone = problem, np.ones(len(problem.y))
        self.measures = [{LOGISTIC: "auc", COX: "c_index"}.get(problem.family.code, "r2"), "slope"]
        self.observed, self.known, self.horizon = problem.y, self.everyone, 0.0
        if isinstance(problem, CoxModel):
            # Rows whose fate at the horizon is known stand also for those censored before it (Graf et al. 1999).
            self.horizon = float(np.quantile(problem.time[problem.y > 0], 0.5, method="higher"))
            self.observed = problem.y * (problem.time <= self.horizon)
            followed = KaplanMeier(problem.time, 1 - problem.y).at(np.minimum(problem.time, self.horizon), before=True)
            self.known = ((problem.y > 0) | (problem.time >= self.horizon)) / followed
        self.keys = [f"optimism_{name}" for name in (*self.measures, *range(_POINTS))]
        self.predicted = self._means(self._predictor(point), self.everyone)
        low, high = np.quantile(self.predicted, [0.02, 0.98])
        self.grid = np.linspace(low, high, _POINTS)
        # With few distinct predictions, each window must still reach two of them, to set a line.
        gap = np.diff(np.unique(self.predicted)).max(initial=0)
        self.widths = np.array([max(np.quantile(abs(self.predicted - at), _SPAN), 1.5 * gap) for at in self.grid])
        self.apparent = self._scores(self._predictor(point), self.predicted, self.everyone, False)

    def optimism(self, points: np.ndarray, weights: np.ndarray, copies: bool) -> dict[str, np.ndarray]:
        """Give the ledger's extras. They are NaN for a replicate whose model cannot predict every row."""
        found = np.full((len(points), len(self.keys)), np.nan)
        for k in np.flatnonzero(np.isfinite(points).all(axis=1)):
            predictor = self._predictor(points[k])
            means = self._means(predictor, weights[k])
            found[k] = self._scores(predictor, means, weights[k], copies)
            found[k] -= self._scores(predictor, means, self.everyone, False)
        return dict(zip(self.keys, found.T))

    def summary(self, ledger: Ledger) -> dict[str, Any]:
        found = {}
        for name, apparent, values in zip(self.measures, self.apparent, self._valid(ledger)):
            optimism = values.mean() if len(values) else np.nan
            found[name] = {
                "apparent": apparent,
                "optimism": optimism,
                "corrected": apparent - optimism,
                "monte_carlo_error": values.std(ddof=1) / len(values) ** 0.5 if len(values) > 1 else np.nan,
                "valid": len(values),
            }
        return found

    def curves(self, ledger: Ledger) -> dict[str, np.ndarray]:
        optimism = np.array([values.mean() if len(values) else np.nan for values in self._valid(ledger)])
        family = self.problem.family
        possible = np.array([0, 1]) if family.code == COX else family.mean(np.array([-np.inf, np.inf]))
        apparent, corrected = np.clip([self.apparent[2:], (self.apparent - optimism)[2:]], *possible)
        return {"predicted": self.grid, "apparent": apparent, "corrected": corrected}

    def figure(self, ledger: Ledger, response: str) -> Figure:
        curves, y = self.curves(ledger), self.observed
        edges = np.quantile(self.predicted, np.arange(1, _GROUPS) / _GROUPS)
        group = np.unique(np.searchsorted(edges, self.predicted), return_inverse=True)[1]
        known = np.bincount(group, self.known)
        means = [
            np.bincount(group, self.known * values)[known > 0] / known[known > 0] for values in (self.predicted, y)
        ]
        ends = np.array([min(self.grid[0], means[0][0]), max(self.grid[-1], means[0][-1])])
        layers = [
            Layer("dashes", ends, ends, "reference", "Ideal"),
            Layer("points", means[0], means[1], "data", "Tenths of the rows"),
            Layer("line", self.grid, curves["apparent"], "second", "Apparent"),
            Layer("line", self.grid, curves["corrected"], "fit", "Corrected"),
        ]
        what = f"probability of {response}" if self.problem.family.code == LOGISTIC else response
        if self.problem.family.code == COX:
            what = f"risk of an event by time {self.horizon:.4g}"
        caption = (
            "The observed response against the predicted, smoothed by local lines. The corrected curve is what to "
            "expect of new data from the same population. Where it is flatter than the ideal, the predictions are too "
            "extreme."
        )
        panel = Panel(f"Predicted {what}", f"Observed {what}", layers)
        return Figure("calibration", "Calibration", caption, [panel], leading=True)

    def _valid(self, ledger: Ledger) -> list[np.ndarray]:
        columns = [ledger.extras.get(key, np.empty(0)) for key in self.keys]
        return [column[np.isfinite(column)] for column in columns]

    def _predictor(self, point: np.ndarray) -> np.ndarray:
        """The linear predictor without the offset, summed alike in every row so that equal rows stay tied."""
        predictor = (self.problem.matrix.columns * (self.problem.back @ point)).sum(axis=1)
        return np.asarray(predictor - predictor.mean() if self.problem.family.code == COX else predictor)

    @np.errstate(all="ignore")
    def _means(self, predictor: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """Give each row's predicted response. Cox's is the risk by the horizon, with the baseline of these weights."""
        problem, eta = self.problem, predictor + self.problem.matrix.offset
        if not isinstance(problem, CoxModel):
            return problem.family.mean(eta)
        baseline = np.bincount(problem.stratum, problem.hazards(eta, weights) * self.observed)
        return np.asarray(-np.expm1(-baseline[problem.stratum] * np.exp(eta)))

    @np.errstate(all="ignore")
    def _scores(self, predictor: np.ndarray, means: np.ndarray, weights: np.ndarray, copies: bool) -> np.ndarray:
        family, y, offset = self.problem.family, self.problem.y, self.problem.matrix.offset
        eta, spread = predictor + offset, predictor.std()
        risk = self.problem.risk._replace(copies=copies)
        if family.code == COX:
            measure = _concordance(np.unique(eta, return_inverse=True)[1], y, weights, risk)
        elif family.code == LOGISTIC:
            rank = np.unique(eta, return_inverse=True)[1]
            cases, controls = np.bincount(rank, weights * y), np.bincount(rank, weights * (1 - y))
            measure = cases @ (controls.cumsum() - controls / 2) / cases.sum() / controls.sum()
        else:
            null = family.fit(self.everyone[None], y, offset, weights) + offset
            measure = 1 - (weights @ family.deviances(y, eta)) / (weights @ family.deviances(y, null))
        line = np.array([self.everyone, (predictor - predictor.mean()) / spread])[int(family.code == COX) :]
        varies = spread > 1e-10 * abs(predictor).max()
        slope = family.fit(line, y, offset, weights, risk)[-1] / spread if varies else np.nan
        return np.r_[measure, slope, _smoothed(means, self.observed, weights * self.known, self.grid, self.widths)]


@entry
def _smoothed(x: np.ndarray, y: np.ndarray, weights: np.ndarray, grid: np.ndarray, widths: np.ndarray) -> np.ndarray:
    """The height of a local line at each point of the grid, under tricube weights."""
    heights = np.empty(len(grid))
    for k in range(len(grid)):
        n = su = suu = sy = suy = 0.0
        for i in range(len(x)):
            u = (x[i] - grid[k]) / widths[k]
            w = weights[i] * max(1 - abs(u) ** 3, 0.0) ** 3
            n, su, suu, sy, suy = n + w, su + w * u, suu + w * u * u, sy + w * y[i], suy + w * u * y[i]
        determinant = n * suu - su * su
        heights[k] = (suu * sy - su * suy) / determinant if determinant > 1e-9 * n * n else sy / n
    return heights


@entry
def _concordance(ranks: np.ndarray, y: np.ndarray, weights: np.ndarray, risk: Risk) -> float:
    """Harrell's C: the share of pairs within a stratum in which the one who fails first has the higher rank.

    Equal ranks count half, and two events at one time are no pair. A Fenwick tree sums those who last longer.
    """
    tree, order = np.zeros(len(ranks) + 2), risk.order
    right = pairs = outlasting = 0.0
    first = entered = 0
    for i in range(len(order)):
        row = order[i]
        if risk.strata[i] != risk.strata[first]:
            for earlier in order[first:entered]:
                _add(tree, ranks[earlier], -weights[earlier])
            first, entered, outlasting = i, i, 0.0
        if y[row]:
            while risk.times[entered] != risk.times[i] or not y[order[entered]]:
                _add(tree, ranks[order[entered]], weights[order[entered]])
                outlasting, entered = outlasting + weights[order[entered]], entered + 1
            right += weights[row] * (_below(tree, ranks[row]) + _below(tree, ranks[row] + 1)) / 2
            pairs += weights[row] * outlasting
    return right / pairs


@kernel
def _add(tree: np.ndarray, rank: int, weight: float) -> None:
    node = rank + 1
    while node < len(tree):
        tree[node] += weight
        node += node & -node


@kernel
def _below(tree: np.ndarray, rank: int) -> float:
    total = 0.0
    while rank:
        total, rank = total + tree[rank], rank & (rank - 1)
    return total
