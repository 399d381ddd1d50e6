"""The references of a PK model's variances and covariances, and of formulas that hold them."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from bootwise.expressions.nodes import Node, name, substitute
from bootwise.nlme.engine.problem import Problem
from bootwise.nlme.model.coordinates import Entry
from bootwise.resampling.intervals.distribution import Distribution
from bootwise.resampling.intervals.influence import by_jackknife
from bootwise.resampling.intervals.propagation import correlation_of, propagated
from bootwise.resampling.intervals.reference import BOTH_SIDES, Reference, around, pivots_at
from bootwise.resampling.intervals.spreads import Spread

_MOST_STRETCH = 1.5
"""The most by which the scale of logarithms may lengthen the reach to an upper limit."""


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
