"""Bands, from the replicates' curves at common x."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np
import pandas as pd
from scipy.special import stdtrit

from bootwise.curves.shapes import Shape
from bootwise.resampling.distribution import Findings, Row
from bootwise.resampling.intervals import quantiles
from bootwise.resampling.streams import Streams
from bootwise.tables.frames import frame_table

_GRID = 100
_CHUNK = 500
_SIDES = ("lower", "upper")


def spans_decades(x: np.ndarray) -> bool:
    """Whether x is better on a log axis: it covers two decades, and most of its values lie near the low end."""
    positive = np.unique(x[x > 0])
    wide = len(positive) > 2 and x.min() >= 0 and positive[-1] >= 100 * positive[0]
    return bool(wide and np.median(positive) < 0.15 * positive[-1])


def band_points(observed: pd.DataFrame) -> pd.DataFrame:
    """The observed values of the predictors and, for one numeric predictor, a grid between them."""
    if observed.shape[1] != 1 or observed.dtypes.iloc[0].kind != "f":
        return observed.drop_duplicates().sort_values(list(observed), ignore_index=True)
    x = observed.iloc[:, 0].to_numpy()
    grid = np.geomspace(x[x > 0].min(), x.max(), _GRID) if spans_decades(x) else np.linspace(x.min(), x.max(), _GRID)
    return pd.DataFrame({observed.columns[0]: np.union1d(x, grid[1:-1])})


def curves_at(shape: Shape, values: np.ndarray, points: pd.DataFrame) -> np.ndarray:
    """`values` has a row of results for each curve, the parameters first."""
    return shape.values(values[:, : len(shape.parameters)], frame_table(points), len(points))


@dataclass(frozen=True, eq=False)
class Bands:
    shape: Shape
    findings: Findings
    points: pd.DataFrame
    noise: np.ndarray
    """At each point, the standard deviation of a new observation."""
    freedom: int
    standard: bool
    """Whether the points are those for which the nested intervals were computed."""

    def table(self) -> pd.DataFrame:
        """The simultaneous band is the pointwise one, stretched about the fit until it holds enough whole curves."""
        ledger, fit = self.findings.distribution.ledger, np.full(len(self.points), np.nan)
        pointwise, widths, prediction = np.full((3, 2, len(self.points)), np.nan)
        reach = np.zeros(len(ledger))
        for part, curves, rows in self._chunks():
            fit[part] = [row["estimate"] for row in rows]
            pointwise[:, part] = [[row[side] for row in rows] for side in _SIDES]
            shown = np.flatnonzero([row["status"] == "ok" for row in rows])
            if len(shown):
                at, curves = part.start + shown, curves[:, shown]
                widths[:, at] = _widths(curves, fit[at], pointwise[:, at])
                reach = np.fmax(reach, _reach(curves - fit[at], widths[:, at]))
                prediction[:, at] = self._prediction(curves, self.noise[at])
        valid = np.sort(reach[ledger.reasons[:, : len(self.shape.parameters)].max(axis=1) == 0])
        stretch = max(quantiles(valid, np.array([self.findings.rule.level]))[0], 1) if len(valid) else np.nan
        bands = {"": pointwise, "simultaneous_": fit + stretch * widths * [[-1], [1]], "prediction_": prediction}
        columns = {"fit": fit} | {kind + side: row for kind, band in bands.items() for side, row in zip(_SIDES, band)}
        named = self.points.rename(columns={name: f"{name} (predictor)" for name in columns})
        return pd.concat([named if self.shape.predictors else named.iloc[:, :0], pd.DataFrame(columns)], axis=1)

    def _chunks(self) -> Iterator[tuple[slice, np.ndarray, list[Row]]]:
        for start in range(0, len(self.points), _CHUNK):
            part = slice(start, start + _CHUNK)
            along = self.findings.distribution.transformed(
                partial(curves_at, self.shape, points=self.points[part]),
                len(self.shape.parameters),
                part if self.standard else None,
            )
            yield part, along.ledger.valid_values(), list(along.rows(self.findings.rule).values())

    def _prediction(self, curves: np.ndarray, noise: np.ndarray) -> np.ndarray:
        """Each replicate gets one quantile of Student's t, the same at every x, so that the band is smooth."""
        ranks = np.argsort(Streams(0, range(1), "prediction").raw(len(curves))[0], kind="stable")
        errors = stdtrit(self.freedom, (ranks + 1) / (len(curves) + 1))
        new = np.sort(curves + errors[:, None] * noise, axis=0).T
        limits = np.array([quantiles(column[np.isfinite(column)], self.findings.rule.tails) for column in new]).T
        return np.where(self.findings.rule.wanted[:, None], limits, np.nan)


def _widths(curves: np.ndarray, fit: np.ndarray, pointwise: np.ndarray) -> np.ndarray:
    """How far the pointwise band lies below the fit and above it, but never so near that it cannot be stretched."""
    least = 0.1 * np.nanmedian(np.abs(curves - fit), axis=0) + 1e-13 * np.abs(fit)
    return np.maximum([fit - pointwise[0], pointwise[1] - fit], least)


@np.errstate(all="ignore")
def _reach(departures: np.ndarray, widths: np.ndarray) -> np.ndarray:
    """Each curve's farthest departure from the fit, in widths."""
    return np.asarray(np.fmax.reduce(np.fmax(-departures / widths[0], departures / widths[1]), axis=1))
