"""The built-in statistics. Each is prepared once for its values, and then maps weights to values and reasons."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from bootwise.core.reasons import Reason
from bootwise.statistics.clinical import kappa, median_survival, restricted_mean, roc_auc, survival, weighted_kappa
from bootwise.statistics.columns import Column, Values, midranks, products, window_means


def var(weights: np.ndarray, column: Column) -> Values:
    n, _, squares, _, _ = products(weights, column.x[None], column.x[None])
    return squares / (n - 1), _needing(n, 2)


def sd(weights: np.ndarray, column: Column) -> Values:
    values, reasons = var(weights, column)
    return np.sqrt(values), reasons


def cv(weights: np.ndarray, column: Column) -> Values:
    n, centre, squares, _, _ = products(weights, column.x[None], column.x[None])
    return np.sqrt(squares / (n - 1)) / centre, _needing(n, 2)


def quantile(weights: np.ndarray, column: Column, share: float, n: np.ndarray) -> Values:
    """With whole weights, the window of length 1 at (n - 1) p gives NumPy's default rule."""
    low = (n - 1) * share
    return window_means(weights, column.order, column.ordered, low, low + 1), _needing(n, 1)


def trimmed_mean(weights: np.ndarray, column: Column, share: float, n: np.ndarray) -> Values:
    cut = np.floor(np.round(n) * share)
    return window_means(weights, column.order, column.ordered, cut, n - cut), _needing(n, 1)


def cor(weights: np.ndarray, first: Column, second: Column) -> Values:
    return _correlation(products(weights, first.x[None], second.x[None]))


def spearman(weights: np.ndarray, first: Column, second: Column) -> Values:
    return _correlation(products(weights, midranks(weights, first.levels), midranks(weights, second.levels)))


@dataclass(frozen=True)
class Summary:
    """How one built-in statistic is computed, and what arguments it takes."""

    function: Callable[..., Values] | None = None
    """None for a mean or a sum, which need only each unit's totals."""
    columns: int = 1
    largest_share: float | None = None
    """Where the last argument is a share or a time, its limit."""
    share: float | None = None
    """A share that the name implies."""
    outcome: str | None = None
    """Where the second column must be 0 or 1, the word for it."""
    possible: tuple[float, float] = (-math.inf, math.inf)
    """The range that no limit of the default interval may leave."""


KAPPAS = ("kappa", "weighted_kappa")
SUMMARIES = {
    **dict.fromkeys(("mean", "geomean", "sum"), Summary()),
    **{function.__name__: Summary(function) for function in (var, sd, cv)},
    **{name: Summary(quantile, share=share) for name, share in (("min", 0.0), ("median", 0.5), ("max", 1.0))},
    "quantile": Summary(quantile, largest_share=1),
    "trimmed_mean": Summary(trimmed_mean, largest_share=0.49999),
    "cor": Summary(cor, columns=2, possible=(-1, 1)),
    "spearman": Summary(spearman, columns=2, possible=(-1, 1)),
    "roc_auc": Summary(roc_auc, columns=2, outcome="label", possible=(0, 1)),
    "kappa": Summary(kappa, columns=2, possible=(-1, 1)),
    "weighted_kappa": Summary(weighted_kappa, columns=2, possible=(-1, 1)),
    "survival": Summary(survival, columns=2, largest_share=math.inf, outcome="event", possible=(0, 1)),
    "restricted_mean": Summary(restricted_mean, columns=2, largest_share=math.inf, outcome="event"),
    "median_survival": Summary(median_survival, columns=2, outcome="event", possible=(0, math.inf)),
}


def _correlation(sums: np.ndarray) -> Values:
    n, _, xx, yy, xy = sums
    reasons = np.maximum(_needing(n, 2), np.where((xx > 0) & (yy > 0), Reason.ok, Reason.no_variation))
    return np.clip(xy / np.sqrt(xx) / np.sqrt(yy), -1, 1), reasons


def _needing(n: np.ndarray, least: int) -> np.ndarray:
    return np.asarray((n < least - 0.5) * int(Reason.empty_group))
