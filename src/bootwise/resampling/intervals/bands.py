"""Limits for a function at many x: for each point alone, for all together, and for a new value."""

from collections.abc import Iterable
from dataclasses import dataclass, replace

import numpy as np
from scipy.special import ndtr, stdtrit

from bootwise.core.streams import Streams
from bootwise.resampling.intervals.distribution import Distribution, Row
from bootwise.resampling.intervals.methods import Rule
from bootwise.resampling.intervals.reference import student
from bootwise.resampling.intervals.sample import quantiles

_PROCESSES = 10_000
"""How many normal processes are simulated for the simultaneous level."""
_OUTWARD = np.array([[-1], [1]])


@dataclass(frozen=True, eq=False)
class Stretch:
    """Some of a band's points: their replicates, and what the model says of each."""

    distribution: Distribution
    errors: np.ndarray
    freedom: np.ndarray
    """The standard errors under the model, and their degrees of freedom."""
    directions: np.ndarray
    """A row for each point. The cosine between two rows is the correlation of those points' estimates."""
    noise: np.ndarray
    noise_freedom: np.ndarray
    """The SD of a new observation, and its degrees of freedom."""

    def rows(self, rule: Rule) -> list[Row]:
        """Give each point's row. Its reference is Student's interval from the model."""
        estimates = [estimate.value for estimate in self.distribution.estimates]
        references = list(map(student, estimates, self.errors.tolist(), self.freedom.tolist()))
        return list(replace(self.distribution, references=references).rows(rule).values())


@dataclass(frozen=True, eq=False)
class Band:
    """Each pair of limits has a row for the lower and one for the upper, with NaN where there is none."""

    estimates: np.ndarray
    pointwise: np.ndarray
    simultaneous: np.ndarray
    prediction: np.ndarray


@np.errstate(all="ignore")
def band(stretches: Iterable[Stretch], rule: Rule) -> Band:
    """The points come a stretch at a time, so that the replicates of all are never held at once.

    The simultaneous band is the wider of two. One is Student's interval from the model, at the level at which a normal
    process with the model's correlations stays inside at every point. The other is the pointwise band, stretched until
    it holds the stated share of whole replicates.
    """
    parts, reach, peaks = [], np.array(np.nan), np.array(np.nan)
    for stretch in stretches:
        rows = stretch.rows(rule)
        estimates, *limits = (np.array([row[key] for row in rows], float) for key in ("estimate", "lower", "upper"))
        departures = stretch.distribution.ledger.valid_values() - estimates
        widths = _widths(departures, estimates, np.array(limits))
        reach = np.fmax(reach, np.fmax.reduce(np.fmax(-departures / widths[0], departures / widths[1]), axis=1))
        peaks = np.fmax(peaks, _peaks(stretch.directions, rule))
        model = [stretch.errors, stretch.freedom, stretch.noise, stretch.noise_freedom]
        parts.append(np.vstack([estimates, *limits, *widths, *model]))
    whole = np.hstack(parts)
    estimates, pointwise, widths, (errors, freedom, noise, noise_freedom) = whole[0], whole[1:3], whole[3:5], whole[5:]

    def around(half_widths: np.ndarray) -> np.ndarray:
        return np.where(np.isnan(pointwise), np.nan, estimates + _OUTWARD * half_widths)

    student = errors * stdtrit(freedom, 1 - rule.tail)
    together = -errors * stdtrit(freedom, ndtr(-_quantile(peaks, rule.level)))
    simultaneous = np.fmax(np.fmax(_quantile(reach, rule.level), 1) * widths, together)
    prediction = np.hypot(np.fmax(widths, student), noise * stdtrit(noise_freedom, 1 - rule.tail))
    return Band(estimates, pointwise, around(simultaneous), around(prediction))


def _widths(departures: np.ndarray, estimates: np.ndarray, limits: np.ndarray) -> np.ndarray:
    """How far the pointwise band lies below the estimates and above, but never so near that it cannot be stretched."""
    sizes = np.sort(np.where(np.isfinite(departures), np.abs(departures), 0), axis=0)
    least = 0.1 * (sizes[len(sizes) // 2] if len(sizes) else 0) + 1e-13 * np.abs(estimates)
    return np.asarray(np.maximum(_OUTWARD * (limits - estimates), least))


def _peaks(directions: np.ndarray, rule: Rule) -> np.ndarray:
    """The greatest value, over these points, of each of a fixed set of standard normal processes."""
    if not directions.size:
        return np.full(_PROCESSES, np.nan)
    size = directions.shape[1]
    normals = Streams(0, range(1), "band").normal(_PROCESSES * size).reshape(_PROCESSES, size)
    values = (directions / np.linalg.norm(directions, axis=1, keepdims=True)) @ normals.T
    highest = np.fmax.reduce(values)
    return np.asarray(np.fmax(highest, -np.fmin.reduce(values)) if rule.side == "both" else highest)


def _quantile(values: np.ndarray, level: float) -> float:
    ordered = np.sort(np.minimum(values[~np.isnan(values)], np.finfo(float).max))
    return float(quantiles(ordered, np.array([level]))[0]) if len(ordered) else np.nan
