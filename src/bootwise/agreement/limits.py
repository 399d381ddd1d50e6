"""Limits of agreement that follow the level (Bland and Altman 1999), or allow for several pairs in a subject (2007)."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from bootwise.agreement.comparison import SD_PER_DEPARTURE
from bootwise.agreement.metrics import Z
from bootwise.resampling.intervals.distribution import Findings
from bootwise.resampling.intervals.reference import student
from bootwise.resampling.sampling.jackknife import Jackknife

EVEN_SPREAD = ("trend", "trend_intercept", "residual_sd")
CHANGING_SPREAD = ("trend", "trend_intercept", "sd_trend", "sd_intercept")
"""The results that each form of the limits is made from."""
SIDES = {"bias": 0, "lower_limit": -1, "upper_limit": 1}
RATIO_NAMES = {"bias": "ratio", "lower_limit": "lower_ratio", "upper_limit": "upper_ratio"}
_GRID = 41


@dataclass(frozen=True, eq=False)
class MovingLimits:
    """The bias and the two limits, as straight lines in the level."""

    levels: np.ndarray
    """The mean of each pair."""
    coefficients: Mapping[str, float]
    """The estimates of `EVEN_SPREAD` or `CHANGING_SPREAD`."""
    independent: bool

    @property
    def ends(self) -> np.ndarray:
        return np.array([self.levels.min(), self.levels.max()])

    def at(self, name: str, levels: np.ndarray) -> np.ndarray:
        """Give one of `SIDES` at these levels."""
        return np.asarray(self._terms(name, levels) @ list(self.coefficients.values()))

    def sd(self, levels: np.ndarray) -> np.ndarray:
        return np.asarray((self.at("upper_limit", levels) - self.at("bias", levels)) / Z)

    def equation(self, name: str, variable: str) -> str:
        own = self.coefficients
        slope = own["trend"] + SIDES[name] * Z * own.get("sd_trend", 0)
        return equation(float(self.at(name, np.zeros(1))[0]), slope, variable)

    def table(self, findings: Findings, places: Sequence[int]) -> pd.DataFrame:
        """Give each line with its interval. `places` are those of the coefficients among the results."""
        grid = np.linspace(self.ends[0], self.ends[1], _GRID)
        table = pd.DataFrame({"mean": grid})
        for name, side in SIDES.items():
            found = pointwise(findings, places, self._terms(name, grid), self.errors(side, grid))
            table[[name, f"{name}_lower", f"{name}_upper"]] = found[["estimate", "lower", "upper"]]
            if side:
                table.loc[self.sd(grid) < 0, [name, f"{name}_lower", f"{name}_upper"]] = np.nan
        return table

    def _terms(self, name: str, levels: np.ndarray) -> np.ndarray:
        reach, ones = SIDES[name] * Z, np.ones(len(levels))
        terms = {"trend": levels, "trend_intercept": ones, "sd_trend": reach * levels}
        return np.column_stack([terms.get(key, reach * ones) for key in self.coefficients])

    def errors(self, side: int, grid: np.ndarray) -> list[tuple[float, float]] | None:
        """Give a line's standard errors under normal theory, with their degrees of freedom."""
        if not self.independent:
            return None
        n, middle = len(self.levels), self.levels.mean()
        centred, variances = self.levels - middle, np.maximum(self.sd(self.levels), 0) ** 2
        shares = (1 / n + centred * (level - middle) / (centred**2).sum() for level in grid)
        of_bias = np.array([(share**2 * variances).sum() for share in shares])
        even = "residual_sd" in self.coefficients
        of_sd = variances[0] / (2 * (n - 2)) if even else (SD_PER_DEPARTURE**2 - 1) * of_bias
        return [(error, n - 2) for error in np.sqrt(of_bias + (side * Z) ** 2 * of_sd).tolist()]


def pointwise(
    findings: Findings, places: Sequence[int], terms: np.ndarray, errors: Sequence[tuple[float, float]] | None = None
) -> pd.DataFrame:
    """Give the intervals of sums of some results, with a row of `terms` for each sum.

    A nested interval is computed for the results alone, so the default stands in for it.
    """
    whole, rule = findings.distribution, findings.rule
    left_out = whole.jackknife.values
    jackknife = Jackknife(
        left_out[:, list(places)] if left_out.size else np.empty((0, len(places))), whole.jackknife.stratum
    )
    own = replace(whole.only(places), jackknife=jackknife)
    estimates = np.array([estimate.value for estimate in own.estimates])
    sums = own.transformed(lambda values: (values[:, None, :] * terms).sum(axis=2), estimates)
    if errors is not None:
        sums = replace(sums, references=[student(e.value, *error) for e, error in zip(sums.estimates, errors)])
    return pd.DataFrame(sums.rows(rule.unnested).values())


def as_ratios(table: pd.DataFrame) -> pd.DataFrame:
    """Turn the table of limits from logarithms back to the scale of the data."""
    names = {old + end: new + end for old, new in RATIO_NAMES.items() for end in ("", "_lower", "_upper")}
    return table.apply(np.exp).rename(columns={"mean": "geometric_mean", **names})


def equation(intercept: float, slope: float, variable: str) -> str:
    """Write a line, such as '-26.13 + 0.224 × mean'."""
    return f"{intercept:.4g} {'-' if slope < 0 else '+'} {abs(slope):.4g} × {variable}"


def brief(number: float, scale: float = 0) -> str:
    """Write a number to three digits, or to the third digit of `scale` if that is finer."""
    size = min(abs(number), scale or np.inf)
    if not 1e-4 <= size <= abs(number) < 1e7:
        return f"{number + 0:.3g}"
    return f"{number:.{min(max(2 - int(np.floor(np.log10(size))), 0), 8)}f}"


class Components(NamedTuple):
    """The one-way analysis of variance of the differences by subject, with an entry for each replicate."""

    subjects: np.ndarray
    pairs: np.ndarray
    divisor: np.ndarray
    """The number of pairs that a subject counts as having."""
    between: np.ndarray
    within: np.ndarray
    """The two mean squares."""

    @property
    def sd(self) -> np.ndarray:
        return np.asarray(np.sqrt(self.within + (self.between - self.within) / self.divisor))


class RepeatedPairs:
    """Each subject's number of differences, their mean, and their sum of squares about it."""

    def __init__(self, differences: np.ndarray, subject: np.ndarray) -> None:
        shifted = differences - differences[0]
        self.sizes = np.bincount(subject).astype(float)
        self.means = np.bincount(subject, shifted) / self.sizes
        self.squares = np.bincount(subject, (shifted - self.means[subject]) ** 2)
        self.original = Components(*(part[0] for part in self.components(np.ones((1, len(self.sizes))))))

    @np.errstate(all="ignore")
    def components(self, weights: np.ndarray) -> Components:
        """`weights` has a column for each subject. One that is drawn twice counts as two subjects."""
        counts = weights * self.sizes
        subjects, pairs = weights.sum(axis=1), counts.sum(axis=1)
        bias = (counts * self.means).sum(axis=1) / pairs
        between = (counts * (self.means - bias[:, None]) ** 2).sum(axis=1) / (subjects - 1)
        within = np.where(pairs > subjects, (weights * self.squares).sum(axis=1) / (pairs - subjects), 0)
        divisor = (pairs**2 - (counts * self.sizes).sum(axis=1)) / ((subjects - 1) * pairs)
        return Components(subjects, pairs, np.where(subjects > 1, divisor, np.nan), between, within)

    @property
    def freedom(self) -> float:
        """Satterthwaite's degrees of freedom for the variance of a single difference."""
        n, pairs, divisor, between, within = map(float, self.original)
        if not self.original.sd > 0:
            return n - 1
        share = between / (between + (divisor - 1) * within)
        return 1 / (share**2 / (n - 1) + (1 - share) ** 2 / (pairs - n))
