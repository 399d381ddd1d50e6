"""Which results are spreads, and how large each could be if the model is right.

The curvature at the optimum cannot say. There is none on a boundary, and in a sparse design the objective is far from
quadratic. So each spread is held near each limit while the rest is fitted again, and the objective's rise is read.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from bootwise.core.reasons import Reason
from bootwise.expressions.nodes import Node, name, substitute
from bootwise.nlme.engine.predictions import linearise
from bootwise.nlme.engine.problem import Problem
from bootwise.nlme.engine.workspace import Workspace
from bootwise.nlme.estimation.diagnostics import Diagnostics
from bootwise.nlme.estimation.held_fits import moved
from bootwise.nlme.estimation.optimum import Optimum, descend, evaluate_at, positive_definite, subject_hessians
from bootwise.nlme.estimation.strategy import PROFILE
from bootwise.nlme.model.coordinates import Entry
from bootwise.resampling.intervals.distribution import Distribution
from bootwise.resampling.intervals.influence import by_jackknife
from bootwise.resampling.intervals.propagation import correlation_of, propagated
from bootwise.resampling.intervals.reference import BOTH_SIDES, Reference, around, pivots_at
from bootwise.resampling.intervals.spreads import Spread

_TAIL = 0.025
"""The profile is read near the limit that leaves this tail. Other levels follow from the chi-square's shape."""
_NEAR = 0.1
"""A reading is near enough when the limit that it implies is within this share of the step that was taken."""
_READINGS = 8
_MOST_STRETCH = 1.5
"""The most by which the scale of logarithms may lengthen the reach to an upper limit."""


def spreads(
    diagnostics: Diagnostics, optimum: Optimum, covariance: np.ndarray | None, variances: bool
) -> tuple[list[Spread | None], Optimum]:
    """A spread for each residual error and, if `variances`, each variance; and where refits should start.

    No covariance means no fit.
    """
    found: list[Spread | None] = [None] * len(optimum.point.x)
    if covariance is None:
        return found, optimum
    profile, errors = SpreadProfile(diagnostics, optimum, optimum), np.sqrt(np.maximum(np.diag(covariance), 0))
    for k in filter(profile.is_spread, range(len(found) if variances else diagnostics.problem.layout.thetas)):
        found[k] = spread = profile.spread(k, float(errors[k]))
        if spread and k < diagnostics.problem.layout.thetas and is_negligible(float(profile.values[k]), spread):
            profile = profile.off_zero(k, spread)
    return found, profile.start


def is_negligible(value: float, spread: Spread | None) -> bool:
    """Whether it is zero beside the noise beneath it. A residual error nears zero, but cannot be computed there."""
    return spread is not None and value**spread.power < 1e-4 * spread.offset


@dataclass(frozen=True, eq=False)
class SpreadProfile:
    """The objective along one result, with the others fitted. k is a result's place in the layout."""

    diagnostics: Diagnostics
    optimum: Optimum
    start: Optimum
    """Where each fit begins."""

    @cached_property
    def space(self) -> Workspace:
        return Workspace(self.diagnostics.problem, self.optimum.point.coordinates)

    @cached_property
    def values(self) -> np.ndarray:
        return self.diagnostics.problem.layout.results(self.optimum.point.natural)

    def is_spread(self, k: int) -> bool:
        problem = self.diagnostics.problem
        item = problem.layout.items[k]
        if isinstance(item, Entry):
            return item.row == item.column
        own, column = self.diagnostics.individual, problem.effects + k
        discrete = problem.model.observation.arguments and own.argument_slopes[..., column].any()
        mixes = problem.model.mixture and not own.variance_slopes[:, column].any()
        return item.lower >= 0 and not (own.mean_slopes[:, column].any() or discrete or mixes)

    def spread(self, k: int, se: float) -> Spread | None:
        """The standard error, if there is one, only places the first reading.

        A residual error is what the random effects leave, and loses a second degree of freedom to them.
        """
        layout, subjects = self.diagnostics.problem.layout, self.diagnostics.problem.subjects
        item, value, residual = layout.items[k], float(self.values[k]), k < layout.thetas
        size = max(value, float(layout.results(layout.start())[k])) or 0.1
        power, least, most = (
            (1, 0.0, np.inf) if isinstance(item, Entry) else (self._power(k, size), item.lower, item.upper)
        )
        variance, lost = value**power, 1 + residual
        guess = Spread.by_likelihood(variance, se * power * value ** (power - 1), subjects, lost)
        step = guess.normal_limit(variance, _TAIL) - variance if guess else size**power
        found = self._read(k, power, step, most**power - variance, lost) or guess
        if found is None:
            return None
        found = replace(found, power=power, least=least, most=most if most < np.inf else None)
        found = replace(found, trust=variance / (variance + found.offset)) if residual else found
        step, room = found.normal_limit(variance, 1 - _TAIL) - variance, 0.99 * (least**power - variance)
        low = found if is_negligible(value, found) or step >= 0 else self._read(k, power, step, room, lost=1)
        # An objective that does not rise on the way down rules nothing out.
        return replace(found, below=(low.freedom, low.divisor, low.offset) if low else (1, 0, 0))

    def off_zero(self, k: int, spread: Spread) -> "SpreadProfile":
        """With this residual error started within the noise beneath it, and not next to zero.

        The objective has no slope there, so a fit would stay. The search tries the inside only of a true boundary.
        """
        point = self.start.point
        if point.on_boundary[k]:
            return self
        natural = self._moved(k, min((spread.offset / 4) ** (1 / spread.power), spread.most or np.inf))[0]
        inside = evaluate_at(self.space, point.coordinates.x(natural), point)
        if inside.failed_subject is not None:
            return self
        return replace(self, start=replace(self.start, point=inside, hessians=subject_hessians(self.space, inside)))

    def _read(self, k: int, power: int, step: float, room: float, lost: int) -> Spread | None:
        """From a reading near the limit on the side of the first step. Steps are in the variance, within `room`."""
        variance, side = float(self.values[k]) ** power, 1 if step > 0 else -1
        found, distance, room, short, far = None, abs(step), abs(room), 0.0, np.inf
        for _ in range(_READINGS if room else 0):
            distance = min(distance, room)
            rise = self.rise(k, (variance + side * distance) ** (1 / power))
            read = Spread.by_profile(variance, side * distance, rise, self.diagnostics.problem.subjects, lost)
            found, wanted = read or found, distance * (0.1 if rise > 1 else 10)
            if read:
                wanted = min(
                    abs(read.normal_limit(variance, _TAIL if side > 0 else 1 - _TAIL) - variance), 10 * distance
                )
            if abs(wanted - distance) < _NEAR * distance or wanted > distance == room:
                break
            short, far = (distance, far) if wanted > distance else (short, distance)
            distance = wanted if short < wanted < far else (short * far) ** 0.5
        return found

    def rise(self, k: int, value: float) -> float:
        """Of the objective, with this result held at another value. Infinite if it cannot be computed there."""
        point, (natural, held) = self.start.point, self._moved(k, value)
        start = evaluate_at(self.space, point.coordinates.x(natural), point)
        if start.failed_subject is not None:
            return np.inf
        end = descend(self.space, start, PROFILE, positive_definite(self.start.hessian), held, self.start)
        left = self.space.descent.fall if end.reason == Reason.ok and not end.stalled else 0.0
        return end.point.ofv - left - self.optimum.point.ofv

    def _moved(self, k: int, value: float) -> tuple[np.ndarray, np.ndarray]:
        return moved(self.diagnostics.problem.layout, self.start.point.natural, k, value)

    def _power(self, k: int, size: float) -> int:
        """1 if the residual variance is linear in this parameter, which is then a variance, and otherwise 2."""
        natural, slopes = self.optimum.point.natural.copy(), []
        for natural[k] in (size, size / 2):
            at = linearise(self.space, natural, self.diagnostics.effects)
            slopes.append(at.variance_slopes[:, self.diagnostics.problem.effects + k].copy())
        return 1 if np.allclose(slopes[0], slopes[1], rtol=1e-3, atol=0, equal_nan=True) else 2


def value_reference(
    problem: Problem, own: Sequence[Spread | None], k: int, values: np.ndarray, run: Distribution, result: int
) -> Reference | None:
    """Give the reference of the model's value k, which is `result` in the run. None stands for plain Student's."""
    if spread := own[k]:
        powers, left_out = run.sample(result).values ** spread.power, run.jackknife.of(result)
        if len(powers) < 2:
            return None
        skew = replace(left_out, values=left_out.values**spread.power).acceleration(0)
        found = spread.reference(float(values[k]), float(powers.var()), sum(run.stratum_sizes), skew)
        return replace(found, error=(2 * len(powers)) ** -0.5)
    if (wishart := _wishart(problem, own, k, values)) is None:
        return _by_ratios(run, result) if run.estimates[result].range[0] == 0 else None
    return _covariance(float(values[k]), wishart.scale, wishart.freedom, problem.subjects)


@np.errstate(all="ignore")
def formula_reference(
    problem: Problem, own: Sequence[Spread | None], formula: Node, parts: Mapping[Node, int], run: Distribution
) -> Reference | None:
    """Give the reference of a formula of the model's values.

    A covariance in it moves as a correlation and two variances, so that no point is an impossible matrix.
    """
    values, left_out = np.array([estimate.value for estimate in run.estimates]), run.jackknife.values
    found: dict[Node, tuple[Reference | None, np.ndarray]] = {}
    for node, k in parts.items():
        if (wishart := _wishart(problem, own, k, values)) is None or not values[wishart.sides].prod() > 0:
            found[node] = run.reference(k), left_out[:, k]
            continue
        sides = {name(run.estimates[j].name): j for j in wishart.sides}
        found |= {side: (run.reference(j), left_out[:, j]) for side, j in sides.items()}
        # Fisher's limits are for the correlation that the noise has weakened.
        weakened = np.arctanh(np.clip(values[k] / wishart.scale, -0.999, 0.999))
        limits = np.tanh(weakened + BOTH_SIDES / np.sqrt(max(wishart.freedom - 2, 1)))
        gain = wishart.scale / np.sqrt(values[wishart.sides].prod())
        table = around(BOTH_SIDES, gain * limits, [gain * values[k] / wishart.scale] * 2)
        correlation = Node("correlation", value=k)
        found[correlation] = (
            Reference("chi2", *table, bounds=(-1, 1)),
            left_out[:, k] / np.sqrt(left_out[:, wishart.sides].prod(axis=1)),
        )
        formula = substitute(formula, {node: Node("*", correlation, Node("sqrt", Node("*", *sides)))})
    references = {node: reference for node, (reference, _) in found.items() if reference}
    if len(references) < len(found):
        return None
    influence = replace(run.jackknife, values=np.column_stack([column for _, column in found.values()]))
    correlations = correlation_of(influence, list(references.values()))
    return propagated(formula, references, correlations, influence, run.stratum_sizes)


class _Wishart(NamedTuple):
    """A covariance's two variances: their places, their geometric mean with the noise, and the lesser freedom."""

    sides: list[int]
    scale: float
    freedom: float


def _wishart(problem: Problem, own: Sequence[Spread | None], k: int, values: np.ndarray) -> _Wishart | None:
    entry = problem.layout.items[k]
    if not isinstance(entry, Entry) or entry.row == entry.column:
        return None
    sides = [problem.layout.names.index(entry.block.names[i, i]) for i in (entry.row, entry.column)]
    variances = [(values[j] + spread.offset, spread.freedom) for j in sides if (spread := own[j])]
    if len(variances) < 2:
        return None
    totals, freedom = np.transpose(variances)
    return _Wishart(sides, float(np.sqrt(totals.prod())), float(freedom.min()))


def _by_ratios(run: Distribution, result: int) -> Reference | None:
    """Give Student's limits on the scale of logarithms, for a value that cannot be negative.

    That scale allows for its skew. The limits would run away from an estimate near zero, so the upper one stays near
    the plain one.
    """
    estimate, plain = run.estimates[result], run.student(result)
    if plain is None or plain.kind != "jackknife" or estimate.at_boundary:
        return None
    logged = by_jackknife(estimate.value, run.jackknife.of(result), run.stratum_sizes, "log", estimate.range)
    if logged is None or logged.link != "log":
        return None
    pivots = pivots_at(BOTH_SIDES, logged.freedom)
    limits, reach = logged.at(pivots), plain.at(pivots) - estimate.value
    limits = np.where(
        pivots > 0, np.clip(limits, estimate.value + reach, estimate.value + _MOST_STRETCH * reach), limits
    )
    table = around(pivots, limits, (estimate.value, estimate.value))
    return replace(logged, pivots=table[0], values=table[1], skew=0, link="identity")


def _covariance(value: float, scale: float, freedom: float, subjects: int) -> Reference:
    """By Wishart's law, a covariance is half the difference of two independent variances: those of a sum and of a
    difference. `scale` is the geometric mean of its own two variances, each with its noise.
    """
    spread, parts = Spread(freedom, freedom * subjects / (subjects - 1)), {}
    for sign in (1, -1):
        parts[name(str(sign))] = spread.reference(max(scale + sign * value, 0) / 2, 0, 0, 0)
    return propagated(Node("-", *parts), parts, np.eye(2))
