"""Score the default interval in simulated studies, beside each study's textbook interval."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from scipy import stats

TAILS = np.array([0.025, 0.975])
COLUMNS = ["Covers", "Textbook", "Width", "Infinite"]
NONE = np.full(2, np.nan)


def limits_of(row: Mapping[str, Any] | None) -> np.ndarray:
    """Give the limits in a result's row, or in its `asymptotic`."""
    return NONE if row is None else np.array([row["lower"], row["upper"]], float)


def student(estimate: float, se: float, freedom: float) -> np.ndarray:
    return estimate + se * stats.t.ppf(TAILS, freedom)


def welch(x: np.ndarray, y: np.ndarray) -> np.ndarray:
    return np.array(stats.ttest_ind(x, y, equal_var=False).confidence_interval())


def order_statistics(share: float, x: np.ndarray) -> np.ndarray:
    found = np.array(stats.quantile_test(x, p=share).confidence_interval())
    return np.where(np.isnan(found), [-np.inf, np.inf], found)


def covered(truth: Any, limits: Any) -> str:
    """Give the percent of studies whose interval holds the truth. One that is withheld or undefined does not."""
    lower, upper = np.asarray(limits).T
    return "–" if np.isnan(lower).all() else f"{100 * np.mean((lower <= truth) & (truth <= upper)):.1f}"


@np.errstate(all="ignore")
def scored(truth: Any, ours: Any, textbook: Any) -> list[str]:
    """Give the cells of `COLUMNS`, from a pair of limits for each study.

    They are the two coverages, the median ratio of the widths where both are finite, and the percent of ours that
    are infinite, with the textbook's in brackets if it has any.
    """
    widths = np.array([np.diff(limits)[:, 0] for limits in (ours, textbook)])
    ratios = (widths[0] / widths[1])[np.isfinite(widths).all(axis=0) & (widths[1] > 0)]
    own, usual = 100 * np.isinf(widths).mean(axis=1)
    infinite = f"{own:.0f} ({usual:.0f})" if usual else f"{own:.0f}"
    return [
        covered(truth, ours),
        covered(truth, textbook),
        f"{np.median(ratios):.2f}" if len(ratios) else "–",
        infinite,
    ]
