"""Starting values for one model from the fit of another, which contains it or which it contains."""

from collections import Counter
from contextlib import suppress
from dataclasses import dataclass

import numpy as np

from bootwise.core.errors import InputError
from bootwise.nlme.engine.problem import Problem
from bootwise.nlme.engine.workspace import Workspace
from bootwise.nlme.estimation.optimum import Point, evaluate_at
from bootwise.nlme.model.coordinates import Coordinates, Layout
from bootwise.nlme.model.edits import values_of


def borrowed_starts(problem: Problem, own: Point, lender: Layout, lent: Point) -> list[dict[str, float]]:
    """The lender's values where it has them. The rest stay at this fit's own, or go where they have no effect.

    A variance has none at zero. For a parameter, that is taken to be whichever of 0, 1 and its estimate fits best.
    """
    layout, coordinates, count = problem.layout, own.coordinates, len(problem.layout.parameters)
    theirs, ours = _borrowed(layout, lender, lender.results(lent.natural)), layout.results(own.natural)
    extra = np.isnan(theirs)
    naturals = []
    for variances_kept in (True, False):
        results = np.where(extra, ours * (variances_kept | (np.arange(len(ours)) < count)), theirs)
        results[:count] = np.clip(results, coordinates.lower, coordinates.upper)[:count]
        with suppress(InputError):  # Covariances from two fits need not make a covariance matrix.
            naturals.append(layout.natural(results))
    if not naturals:
        return []
    distinct = np.unique([naturals[0], _without_effect(problem, coordinates, naturals[-1], extra)], axis=0)
    return [dict(zip(layout.names, row)) for row in layout.results(distinct).tolist()]


@dataclass(frozen=True, eq=False)
class Embedding:
    """Turns many fits of a smaller model into starts for a larger one."""

    layout: Layout
    coordinates: Coordinates
    lender: Layout
    spare: list[np.ndarray]
    """For each kind of start, results from which to take whatever the smaller model lacks."""

    @classmethod
    def of(cls, problem: Problem, own: Point, lender: Layout, lent: Point) -> "Embedding":
        """The further values start where they have no effect, and at the model's starts, where no variance is zero.

        No effect is where the objective is nearest the smaller model's. The data may well prefer some effect.
        """
        layout = problem.layout
        extra = np.isnan(_borrowed(layout, lender, lender.results(lent.natural)))
        kept = np.where(np.arange(len(extra)) < len(layout.parameters), layout.results(own.natural), 0)
        plain = cls(layout, own.coordinates, lender, [kept]).starts(lender.results(lent.natural)[None])[0][0]
        neutral = _without_effect(problem, own.coordinates, plain, extra, lent.reported_ofv)
        return cls(layout, own.coordinates, lender, [layout.results(neutral), layout.results(layout.start())])

    def starts(self, lent: np.ndarray) -> list[np.ndarray]:
        """For each kind of start, a natural vector for each row of the smaller model's results."""
        theirs = np.array([_borrowed(self.layout, self.lender, row) for row in lent])
        naturals = [self.layout.naturals(np.where(np.isnan(theirs), spare, theirs)) for spare in self.spare]
        return [np.clip(natural, self.coordinates.lower, self.coordinates.upper) for natural in naturals]


def _without_effect(
    problem: Problem, coordinates: Coordinates, reduced: np.ndarray, extra: np.ndarray, goal: float | None = None
) -> np.ndarray:
    """With each extra parameter at whichever of 0, 1 and its present value fits best, or nearest an objective."""
    space = Workspace(problem, coordinates)

    def miss(natural: np.ndarray) -> float:
        point = evaluate_at(space, coordinates.x(natural))
        return point.ofv if goal is None else abs(point.reported_ofv - goal)

    for k in np.flatnonzero(extra[: len(problem.layout.parameters)]):
        options = np.tile(reduced, (3, 1))
        options[:, k] = np.clip([reduced[k], 0, 1], coordinates.lower[k], coordinates.upper[k])
        reduced = min(options, key=miss)
    return reduced


def _borrowed(layout: Layout, lender: Layout, lent: np.ndarray) -> np.ndarray:
    """NaN where the lender has no such value. A label is trusted before a name, since a stream's names are numbers."""
    estimates = dict(zip(lender.names, lent))
    values = values_of(lender.model) | estimates
    ours, theirs = _labels(layout), _labels(lender)
    by_label = {label: name for name, label in theirs.items()}
    matched = {name: by_label[label] for name, label in ours.items() if label in by_label}
    unmatched = {name: value for name, value in values.items() if name not in matched.values()}
    return np.array([values[matched[n]] if n in matched else unmatched.get(n, np.nan) for n in layout.names])


def _labels(layout: Layout) -> dict[str, str]:
    """By name, those that only one value has."""
    counts = Counter(item.label for item in layout.items)
    return {item.name: item.label for item in layout.items if item.label and counts[item.label] == 1}
