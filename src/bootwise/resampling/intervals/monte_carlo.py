"""P-values from the rank of an observed value among permuted or simulated ones."""

import math
from typing import Any

import numpy as np


def monte_carlo_p(as_extreme: int, simulations: int) -> float:
    """Give the p-value of one tail. The observed value counts as one more simulation, so this is never 0."""
    return (as_extreme + 1) / (simulations + 1)


def permutation_test(observed: float, values: np.ndarray, exact: bool) -> dict[str, Any]:
    """Double the smaller tail. The data's own arrangement is always counted, so the p-value is never 0."""
    defined = values[~np.isnan(values)]
    found = {"p": math.nan, "monte_carlo_error": math.nan, "undefined": len(values) - len(defined), "constant": False}
    if math.isnan(observed):
        return found | {"undefined": 0}
    if not len(defined):
        return found
    finite = defined[np.isfinite(defined)]
    spread = float(np.ptp(np.quantile(finite, [0.1, 0.9]))) if len(finite) else 0.0
    slack = 1e-13 * abs(observed) + 1e-7 * spread if math.isfinite(observed) else 0.0
    counts = [int((defined <= observed + slack).sum()), int((defined >= observed - slack).sum())]
    tail = max(min(counts), 1) / len(defined) if exact else monte_carlo_p(min(counts), len(defined))
    error = 0.0 if exact else 2 * math.sqrt(tail * (1 - tail) / len(defined))
    return found | {"p": min(2 * tail, 1.0), "monte_carlo_error": error, "constant": min(counts) == len(defined)}
