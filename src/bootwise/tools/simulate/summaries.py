"""Shares and percentiles of simulated subjects, each of whom has the weight of the study's subject behind it."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from bootwise.nlme.simulation.quantities import Quantity
from bootwise.nlme.simulation.trial import quantity_values

PERCENTILES = {"p5": 0.05, "median": 0.5, "p95": 0.95}


@dataclass(frozen=True, eq=False)
class Summaries:
    """Reduces the measures of each group's subjects, of whom the first is the typical one, to the results.

    Two lenders' subjects differ by their covariates, and by the chance of their random effects. So drawing the lenders
    again shows the error of the study's sample of covariates, and that of the simulation too.
    """

    quantities: Sequence[Quantity]
    lenders: np.ndarray
    """By group and drawn subject, where its lender lies among the weights."""

    def names(self) -> list[tuple[Quantity, str]]:
        """One group's results, in order."""
        spread = ["typical", *PERCENTILES]
        return [(each, summary) for each in self.quantities for summary in (["share"] if each.is_target else spread)]

    def __call__(self, measured: np.ndarray, lent: np.ndarray) -> np.ndarray:
        """A group of which a replicate drew nobody is taken as it was in the study."""
        weights, found = lent[:, self.lenders].astype(float), []
        weights[~weights.any(axis=2)] = 1
        for quantity in self.quantities:
            values = quantity_values(quantity.node, measured).reshape(len(measured), len(self.lenders), -1)
            if quantity.is_target:
                found.append(np.average(values[..., 1:], axis=2, weights=weights))
            else:
                found += [values[..., 0], *_percentiles(values[..., 1:], weights)]
        return np.stack(found, axis=2).reshape(len(measured), -1)


def _percentiles(values: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Hazen's, over the last axis: each value stands at the middle of its weight. A NaN among them gives NaN."""
    levels, found = np.array([*PERCENTILES.values()]), np.full((*values.shape[:-1], len(PERCENTILES)), np.nan)
    for place in zip(*np.nonzero(~np.isnan(values).any(axis=-1))):
        drawn = np.flatnonzero(weights[place] > 0)
        order = drawn[np.argsort(values[place][drawn])]
        own = weights[place][order]
        totals = np.cumsum(own)
        found[place] = np.interp(levels * totals[-1], totals - own / 2, values[place][order])
    return np.moveaxis(found, -1, 0)
