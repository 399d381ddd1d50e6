"""Shares and percentiles of simulated subjects who have weights."""

from collections.abc import Sequence

import numpy as np

from bootwise.nlme.simulation.quantities import Quantity
from bootwise.nlme.simulation.trial import quantity_values

PERCENTILES = {"p5": 0.05, "median": 0.5, "p95": 0.95}


def result_names(quantities: Sequence[Quantity], centre: str) -> list[tuple[Quantity, str]]:
    """The results of one group or patient, in order. `centre` names that of the subject who comes first."""
    spread = [centre, *PERCENTILES]
    return [(each, summary) for each in quantities for summary in (["share"] if each.is_target else spread)]


def summarised(quantities: Sequence[Quantity], measured: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Give those results for each row. `measured` is by row, subject and measure, and has that subject too."""
    found = []
    for quantity in quantities:
        values = quantity_values(quantity.node, measured)
        if quantity.is_target:
            found.append((values[:, 1:] * weights).sum(axis=1) / weights.sum(axis=1))
        else:
            found += [values[:, 0], *percentiles(values[:, 1:], weights)]
    return np.stack(found, axis=1)


def percentiles(values: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Hazen's, of each row: each value stands at the middle of its weight. A NaN among them gives NaN."""
    levels, found = np.array([*PERCENTILES.values()]), np.full((len(values), len(PERCENTILES)), np.nan)
    for row in np.flatnonzero(~np.isnan(values).any(axis=1) & (weights > 0).any(axis=1)):
        drawn = np.flatnonzero(weights[row] > 0)
        order = drawn[np.argsort(values[row, drawn])]
        own = weights[row, order]
        totals = np.cumsum(own)
        found[row] = np.interp(levels * totals[-1], totals - own / 2, values[row, order])
    return found.T
