"""Bands, from the replicates' curves at common x."""

from collections.abc import Iterator
from functools import partial

import numpy as np
import pandas as pd

from bootwise.curves.linear import Linearised
from bootwise.curves.shapes import Shape
from bootwise.resampling.intervals.bands import Stretch, band
from bootwise.resampling.intervals.distribution import Findings
from bootwise.tables.frames import frame_table

_CHUNK = 500
_COLUMNS = ["fit", *(kind + side for kind in ("", "simultaneous_", "prediction_") for side in ("lower", "upper"))]


def curves_at(shape: Shape, values: np.ndarray, points: pd.DataFrame) -> np.ndarray:
    """Compute curves at these points. `values` has a row of results for each curve, the parameters first."""
    return shape.values(values[:, : len(shape.parameters)], frame_table(points), len(points))


def band_table(linear: Linearised, findings: Findings, points: pd.DataFrame, standard: bool) -> pd.DataFrame:
    """Give the fit and its three bands. Each group's simultaneous band is for its own curve.

    `standard` says whether the points are those for which the nested intervals were computed.
    """
    shape, numbers = linear.problem.shape, np.empty((len(points), len(_COLUMNS)))

    def stretches(places: np.ndarray) -> Iterator[Stretch]:
        for part in np.split(places, range(_CHUNK, len(places), _CHUNK)):
            there, companions = points.iloc[part], slice(part[0], part[-1] + 1) if standard else None
            function = partial(curves_at, shape, points=there)
            yield linear.stretch(findings.distribution.transformed(function, linear.x, companions), there)

    for places in linear.layout.parts(points):
        found = band(stretches(places), findings.rule)
        numbers[places] = np.vstack([found.estimates, found.pointwise, found.simultaneous, found.prediction]).T
    named = {f"{name} (predictor)" if name in _COLUMNS else name: points[name] for name in linear.layout.predictors}
    return pd.DataFrame(named | dict(zip(_COLUMNS, numbers.T)))
