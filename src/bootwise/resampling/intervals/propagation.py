"""The limits of a formula, from those of the results in it.

They are its least and greatest values while the parts' pivots stay inside one ellipsoid (Newcombe 2011). So a monotone
function of one part has that part's limits, a difference of means has Welch's, and a ratio of means has Fieller's.
"""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from itertools import zip_longest
from typing import NamedTuple

import numpy as np
from scipy.special import ndtr, ndtri

from bootwise.expressions.evaluation import OPERATIONS, evaluate
from bootwise.expressions.nodes import Node, walk
from bootwise.resampling.intervals.influence import welch_freedom
from bootwise.resampling.intervals.reference import (
    BOTH_SIDES,
    OUTWARD,
    STUDENTS,
    WITHHELD,
    Kind,
    Reference,
    around,
    pivots_at,
)
from bootwise.resampling.sampling.jackknife import Jackknife

_DOMAINS = {"sqrt": (0, None), "log": (0, None), "log10": (0, None), "logit": (0, 1), "asin": (-1, 1), "acos": (-1, 1)}
_ANGLES = np.linspace(0, 2 * np.pi, 48, endpoint=False)[:, None]
_MOST_CIRCLES = 8


@np.errstate(all="ignore")
def evaluated(formula: Node, parts: Mapping[Node, np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
    """Give the formula at some points, and whether each lies across a pole from the first.

    A function whose argument leaves its domain keeps the value at the edge.
    """
    values = dict(parts)
    across = np.zeros(len(next(iter(parts.values()))), bool)
    for node in walk([formula], stop=parts):
        if node in parts:
            continue
        args = [values[arg] for arg in node.args]
        if node.op in _DOMAINS:
            args = [np.clip(args[0], *_DOMAINS[node.op])]
        elif node.op == "^":
            args[0] = np.where(args[1] % 1 == 0, args[0], np.maximum(args[0], 0))
        if node.op in ("/", "^", "tan"):
            divisor = {"/": args[-1], "^": np.where(args[-1] < 0, args[0], 1), "tan": np.cos(args[0])}[node.op]
            across |= divisor * np.ravel(divisor)[0] < 0
        values[node] = OPERATIONS[node.op](*args) if args else evaluate(node)
    return np.broadcast_to(values[formula], across.shape), across


@np.errstate(all="ignore")
def image(formula: Node, part: Node, estimate: float, limits: np.ndarray, positive: bool = False) -> np.ndarray:
    """Give the least and the greatest of a function of one result, between that result's limits.

    A `positive` result stops at zero if it would otherwise cross a pole.
    """
    lower, upper = np.sort(limits)
    inner = np.linspace(lower, upper, 257)
    if not math.isfinite(upper - lower):
        anchor = next((value for value in (lower, upper, estimate) if math.isfinite(value)), 0.0)
        steps = (abs(anchor) or 1) * np.geomspace(1e-3, 1e6, 128)
        inner = np.clip(anchor + np.append(-steps, steps), lower, upper)
    values, across = evaluated(formula, {part: np.concatenate([[estimate, lower, upper], inner])})
    found = np.array([np.fmin.reduce(values[1:]), np.fmax.reduce(values[1:])])
    if across.any() and positive:
        return image(formula, part, estimate, np.maximum(limits, 0))
    if across.any():
        return np.array([-math.inf, math.inf])
    return found[::-1] if limits[0] > limits[1] else found


@np.errstate(all="ignore")
def propagated(
    formula: Node,
    parts: Mapping[Node, Reference],
    correlation: np.ndarray,
    influence: Jackknife | None = None,
    sizes: Sequence[int] = (),
) -> Reference:
    """Give a formula's reference. `influence` has the parts' leave-one-out values, and `sizes` the strata's."""
    if formula in parts:
        return parts[formula]
    if withheld := [part for part in parts.values() if part.kind in WITHHELD]:
        return withheld[0]
    parts = _kept_positive(formula, parts)
    slopes, own = _slopes(formula, parts), list(parts.values())
    freedom, skew = _joint_pivot(own, slopes, influence, sizes)
    pivots, directions = pivots_at(BOTH_SIDES, freedom, skew), _directions(slopes, correlation)
    points = {}
    for (node, part), along in zip(parts.items(), directions.T):
        moved = (
            part.at(np.outer(pivots, along)) if part.freedom < math.inf else part.limits(np.outer(BOTH_SIDES, along))
        )
        points[node] = np.concatenate([part.at(np.zeros(1)), part.at(1e-9 * along), moved.ravel()])
    found, crossed = evaluated(formula, points)
    values, across = found[1:].reshape(-1, len(directions)), crossed[1:].reshape(-1, len(directions))
    # Skew lengthens one side's radius, so a pole counts only on the side toward which the formula was heading.
    poles = (across[1:] & ~(values[0] < found[0])).any(axis=1)
    values = np.where(across, np.nan, values)
    lowest, highest = np.fmin.reduce(values, axis=1), np.fmax.reduce(values, axis=1)
    limits = np.where(poles | poles[::-1], pivots * math.inf, np.where(pivots < 0, lowest[1:], highest[1:]))
    table = around(pivots, limits, (lowest[0], highest[0]))
    kinds = {part.kind for part in own}
    one_kind = len(own) == 1 or len(kinds) == 1 and kinds <= set(STUDENTS)
    return Reference(
        kinds.pop() if one_kind else "combined",
        *table,
        freedom,
        skew,
        alone=all(part.alone for part in own) and np.allclose(correlation, np.eye(len(own)), atol=1e-6),
        error=max(part.error for part in own),
        long_tail=any(part.long_tail for part in own),
        acceleration=float(slopes[0]) * own[0].acceleration if len(own) == 1 else 0.0,
    )


@np.errstate(all="ignore")
def by_covariance(
    formula: Node,
    nodes: Sequence[Node],
    values: np.ndarray,
    covariance: np.ndarray,
    freedom: float,
    kind: Kind,
    positive: Sequence[bool] = (),
) -> Reference:
    """Give the reference of a formula of a model's estimates. Those that are `positive` move by ratios."""
    errors, parts = np.sqrt(np.diag(covariance)), {}
    for node, value, se, logged in zip_longest(nodes, values.tolist(), errors.tolist(), positive):
        centre, se = (math.log(value), se / value) if logged else (value, se)
        parts[node] = Reference(
            kind, (-1, 1), (centre - se, centre + se), freedom, link="log" if logged else "identity"
        )
    correlation = np.where(np.eye(len(nodes), dtype=bool), 1, np.nan_to_num(covariance / np.outer(errors, errors)))
    return propagated(formula, parts, correlation)


@np.errstate(all="ignore")
def correlation_of(left_out: Jackknife, parts: Sequence[Reference]) -> np.ndarray:
    """Give the parts' correlations from their influence. One that no deletion moves counts as independent.

    Two counts of events that agree in every unit need not do so in the population, so each has half a unit of its own
    (Newcombe 1998).
    """
    influence = np.nan_to_num(left_out.influence)
    influence = influence / np.maximum(np.abs(influence).max(axis=0, initial=0), 1e-300)
    products = influence.T @ influence
    lengths = np.sqrt(np.diag(products) + [0.5 * (part.kind == "events") for part in parts])
    return np.where(np.eye(len(parts), dtype=bool), 1, np.nan_to_num(products / np.outer(lengths, lengths)))


def _kept_positive(formula: Node, parts: Mapping[Node, Reference]) -> Mapping[Node, Reference]:
    """In a ratio, the means of positive values are taken on the scale of logarithms, on which none can reach zero.

    A divisor that stands alone keeps its own limits, down to zero.
    """
    centres = {node: part.at(np.zeros(1)) for node, part in parts.items()}
    positive = [node for node, part in parts.items() if part.positive and part.link == "identity"]
    if not any(np.isinf(evaluated(formula, centres | {n: np.zeros(1)})[0][0]) for n in positive):
        return parts
    if len(parts) == 1:
        return {node: replace(part, bounds=(0, part.bounds[1])) for node, part in parts.items()}
    logged = {n: np.log(centres[n]) + np.asarray(parts[n].values) / centres[n] - 1 for n in positive}
    return {n: replace(part, values=logged[n], link="log") if n in logged else part for n, part in parts.items()}


def _slopes(formula: Node, parts: Mapping[Node, Reference]) -> np.ndarray:
    """The formula's change with each part's pivot, as a vector of length 1.

    A smooth part takes a short step, so that a monotone function of the formula has the same slopes.
    """
    steps = np.array([1e-4 if part.kind in STUDENTS else 1.0 for part in parts.values()])
    shifts = np.vstack([np.diag(steps), -np.diag(steps)])
    values = evaluated(formula, {node: part.at(own) for (node, part), own in zip(parts.items(), shifts.T)})[0]
    slopes = (values[: len(steps)] - values[len(steps) :]) / steps
    slopes = np.nan_to_num(np.where(np.isinf(slopes), np.sign(slopes), 0) if np.isinf(slopes).any() else slopes)
    slopes = slopes / np.abs(slopes).max() if slopes.any() else np.ones(len(slopes))
    return np.asarray(slopes / np.linalg.norm(slopes))


def _joint_pivot(
    parts: Sequence[Reference], slopes: np.ndarray, influence: Jackknife | None, sizes: Sequence[int]
) -> tuple[float, float]:
    """The degrees of freedom and the skew that the parts with Student's pivots have together."""
    own = np.array([part.freedom for part in parts])
    weights = np.where(own < math.inf, slopes, 0)
    if not weights.any():
        return float(own.min()), 0.0
    if np.count_nonzero(weights) == 1:
        k = int(np.flatnonzero(weights)[0])
        return float(own[k]), float(np.sign(weights[k])) * parts[k].skew
    shares = weights**2 / (weights @ weights)
    if influence is None or not influence.values.size or not np.isfinite(influence.values).all():
        return float(1 / (shares / own).sum()), 0.0
    scales = np.nan_to_num(weights / influence.standard_errors(), posinf=0, neginf=0)
    total = Jackknife((influence.values - influence.values[0]) @ scales[:, None], influence.stratum)
    freedom = min(1 / (shares**2 / own).sum(), welch_freedom(total, sizes))
    smooth = all(part.kind == "jackknife" for part, weight in zip(parts, weights) if weight)
    return float(freedom), float(np.nan_to_num(total.acceleration(0))) if smooth else 0.0


def _directions(slopes: np.ndarray, correlation: np.ndarray) -> np.ndarray:
    """Points on the ellipsoid of radius 1: circles through the steepest direction, and through each main part's own."""
    if len(slopes) == 1:
        return np.array([[-1.0], [1.0]])
    sizes, axes = np.linalg.eigh(correlation)
    root = axes * np.sqrt(np.maximum(sizes, 1e-12)) @ axes.T
    steepest = root @ slopes / np.linalg.norm(root @ slopes)
    others = np.eye(len(slopes)) - np.outer(steepest, steepest)
    order = np.argsort(-np.abs(slopes), kind="stable")[:_MOST_CIRCLES]
    others = [other / length for other in others[order] if (length := np.linalg.norm(other)) > 1e-6]
    circles = [
        np.cos(_ANGLES) * steepest + np.sin(_ANGLES) * other for other in others[: 1 if len(slopes) == 2 else None]
    ]
    return np.asarray(np.vstack(circles) @ root)


class Scale(NamedTuple):
    """A rising map on which a prediction is nearly normal, and its inverse."""

    forward: Callable[[np.ndarray], np.ndarray]
    back: Callable[[np.ndarray], np.ndarray]
    cases: int | None = None
    """For a share, the number of simulated cases."""

    @classmethod
    def of(cls, seen: np.ndarray, cases: int | None) -> "Scale":
        """Give probits for a share, and logarithms for a result of which all that was `seen` has one sign."""
        if cases is not None:
            return cls(lambda x: ndtri(np.clip(x, 0.5 / cases, 1 - 0.5 / cases)), ndtr, cases)
        seen = seen[~np.isnan(seen)]
        sign = np.sign(seen[0])
        if (sign * seen > 0).all():
            return cls(
                lambda x: sign * np.log(np.where(sign * x > 0, sign * x, np.nan)), lambda y: sign * np.exp(sign * y)
            )
        ends = (0 if (seen >= 0).all() else None, 0 if (seen <= 0).all() else None)
        return cls(np.asarray, lambda y: np.clip(y, *ends) if ends != (None, None) else y)


@np.errstate(all="ignore")
def carried(student: Reference, scale: Scale, moved: np.ndarray, deviate: float, resampled: np.ndarray) -> Reference:
    """Give the prediction's reference at one normal deviate. `student` is on the scale.

    Resamples of a few units understate how large a variance could be, and so what follows from it. MOVER, the method of
    variance estimates recovery, adds the squared distances from an estimate to the limits that each of its parts
    allows. Student's limits already hold every part, so only the excess of a variance's reference is added.

    `moved[k, 0]` is the prediction with variance k at each limit of its replicates, and `moved[k, 1]` at the default's.
    `resampled` holds the limits of the prediction's own replicates.
    """
    lower, centre, upper = student.limits(deviate * np.array([-1, 0, 1]))
    own = np.array([centre - lower, upper - centre])
    if scale.cases is not None and (resampled[0] <= 0 or resampled[1] >= 1):
        # Replicates that pile up at one end have little spread, and only their other tail shows the error.
        own = np.fmax(own, (scale.forward(resampled) - centre) * OUTWARD)
    reaches = np.fmax((scale.forward(moved)[..., None] - centre) * OUTWARD, 0).max(axis=2)
    added = np.fmax(reaches[:, 1] ** 2 - reaches[:, 0] ** 2, 0).sum(axis=0)
    limits = scale.back(centre + OUTWARD * np.sqrt(own**2 + added))
    if scale.cases is not None:
        # A share this small could have been missed by every simulated case, which no weights on them can show.
        unseen = 1 - ndtr(-deviate) ** (1 / scale.cases)
        limits = np.clip(OUTWARD * np.maximum(OUTWARD * limits, OUTWARD * ndtr(centre) + unseen), 0, 1)
    kind = "mover" if (added > 1e-6 * own**2).any() else student.kind
    return Reference(kind, deviate * OUTWARD, limits, error=student.error)
