"""The one sum that is the objective: the penalty that is its priors, plus each subject's part times its weight.

An evaluation and the warm start of a refit both add it up here, and Python only reads the result.
"""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from bootwise.compiled.kernels import inlined, kernel
from bootwise.compiled.matrices import fill
from bootwise.compiled.structs import Floats, Floats2, Ints, Struct
from bootwise.nlme.model.priors import NormalPrior, Prior, WishartPrior

_LEAST = 1e-20
"""Stands for zero where a prior rules that out, so that the search meets a huge objective and not an undefined one."""


class Total(Struct):
    """The objective at a point x, as it is being added up."""

    curved: Ints
    anchor: Floats
    scale: Floats
    """These three are those of the `Coordinates`, which turn x into the natural vector."""
    penalised: Ints
    logged: Ints
    centre: Floats
    precision: Floats2
    """The normal priors as one: their elements of the natural vector, which are logged, and their distribution."""
    elements: Ints
    rows: Ints
    columns: Ints
    """The elements under an inverse Wishart prior, and their places in L, the Cholesky factor of all such blocks."""
    freedom: Floats
    mode: Floats2
    """Those priors as one, with a row for each row of L."""
    factor: Floats2
    inverse: Floats2
    whitened: Floats2
    pull: Floats2
    """L, L⁻¹, L⁻¹ mode L⁻ᵀ, and L⁻ᵀ times that."""

    natural: Floats
    slope: Floats
    """The derivative of each element of the natural vector by its coordinate."""
    ofv: float = 0.0
    gradient: Floats
    penalty_hessian: Floats2
    """Like the gradient, it is by x."""


@kernel
def begin_total(total: Total, x: Floats) -> None:
    """Move to x, and start the sum with the penalty there."""
    for k in range(len(x)):
        total.natural[k] = total.anchor[k] + total.scale[k] * (math.sinh(x[k]) if total.curved[k] else x[k])
        total.slope[k] = total.scale[k] * (math.cosh(x[k]) if total.curved[k] else 1.0)
    total.ofv = 0.0
    fill(total.gradient, 0.0)
    _add_normal(total)
    _add_wishart(total)


@kernel
def add_subject(total: Total, weight: float, subject_ofv: float, score: Floats) -> None:
    """Add a subject's part of the objective, and its `score`, which is the gradient of that part by x."""
    total.ofv += weight * subject_ofv
    for k in range(len(score)):
        total.gradient[k] += weight * score[k]


@kernel
def _add_normal(total: Total) -> None:
    """Add the quadratic form, in the natural values or their logarithms."""
    for a in range(len(total.penalised)):
        i, by_value = total.penalised[a], 0.0
        for b in range(len(total.penalised)):
            by_value += 2 * total.precision[a, b] * _departure(total, b)
            slopes = _value_slope(total, a) * _value_slope(total, b)
            total.penalty_hessian[i, total.penalised[b]] = 2 * total.precision[a, b] * slopes
        total.ofv += 0.5 * by_value * _departure(total, a)
        total.gradient[i] += by_value * _value_slope(total, a)
        if total.logged[a]:
            total.penalty_hessian[i, i] -= by_value * _value_slope(total, a) ** 2
        if total.curved[i]:
            total.penalty_hessian[i, i] += by_value * _value_slope(total, a) * _bend(total, i)


@inlined
def _departure(total: Total, a: int) -> float:
    value = total.natural[total.penalised[a]]
    return (math.log(max(value, _LEAST)) if total.logged[a] else value) - total.centre[a]


@inlined
def _value_slope(total: Total, a: int) -> float:
    """The derivative of that departure by its coordinate."""
    i = total.penalised[a]
    return total.slope[i] / max(total.natural[i], _LEAST) if total.logged[a] else total.slope[i]


@inlined
def _bend(total: Total, i: int) -> float:
    """A curved element's second derivative by its coordinate, over its first."""
    return (total.natural[i] - total.anchor[i]) / total.slope[i]


@kernel
def _add_wishart(total: Total) -> None:
    """Add freedom (log|Ω| + tr(mode Ω⁻¹)) for each block, with its derivatives by the entries of Ω's factor."""
    _whiten(total)
    inverse, whitened, pull = total.inverse, total.whitened, total.pull
    for a in range(len(total.elements)):
        k, i, j = total.elements[a], total.rows[a], total.columns[a]
        twice = 2 * total.freedom[i]
        for b in range(len(total.elements)):
            other, row, column = total.elements[b], total.rows[b], total.columns[b]
            second = inverse[column, i] * pull[row, j] + pull[i, column] * inverse[j, row]
            for m in range(len(total.freedom)):
                second += inverse[m, i] * inverse[m, row] * whitened[column, j]
            total.penalty_hessian[k, other] = twice * second * total.slope[k] * total.slope[other]
        by_x = -twice * pull[i, j] * total.slope[k]
        if i == j:
            total.ofv += total.freedom[i] * (whitened[i, i] - 2 * math.log(abs(inverse[i, i])))
            by_x += twice * inverse[i, i] * total.slope[k]
            total.penalty_hessian[k, k] -= twice * (inverse[i, i] * total.slope[k]) ** 2
        total.gradient[k] += by_x
        if total.curved[k]:
            total.penalty_hessian[k, k] += by_x * _bend(total, k)


@kernel
def _whiten(total: Total) -> None:
    """Compute `factor`, `inverse`, `whitened` and `pull` at the natural vector."""
    size, factor, inverse = len(total.freedom), total.factor, total.inverse
    for a in range(len(total.elements)):
        factor[total.rows[a], total.columns[a]] = total.natural[total.elements[a]]
    for i in range(size):
        inverse[i, i] = 1 / (factor[i, i] if abs(factor[i, i]) > _LEAST else _LEAST)
        for j in range(i):
            entry = 0.0
            for m in range(j, i):
                entry -= factor[i, m] * inverse[m, j]
            inverse[i, j] = entry * inverse[i, i]
    # `pull` first holds L⁻¹ mode.
    _multiply(inverse, total.mode, total.pull, False, False)
    _multiply(total.pull, inverse, total.whitened, False, True)
    _multiply(inverse, total.whitened, total.pull, True, False)


@inlined
def _multiply(left: Floats2, right: Floats2, product: Floats2, turn_left: bool, turn_right: bool) -> None:
    """Multiply two square matrices, either of which may be transposed first."""
    for i in range(len(product)):
        for j in range(len(product)):
            entry = 0.0
            for m in range(len(product)):
                entry += (left[m, i] if turn_left else left[i, m]) * (right[j, m] if turn_right else right[m, j])
            product[i, j] = entry


def penalty_arrays(priors: Sequence[Prior], names: list[str]) -> dict[str, Any]:
    """The fields of a `Total` that hold these priors, given the names of the natural vector."""
    normals = [prior for prior in priors if isinstance(prior, NormalPrior)]
    wisharts = [prior for prior in priors if isinstance(prior, WishartPrior)]
    centre, mode = centres(priors)
    firsts = np.cumsum([0, *(len(prior.mode) for prior in wisharts)])
    entries = [
        (names.index(name), first + i, first + j)
        for first, prior in zip(firsts, wisharts)
        for i, j, name in prior.entries
    ]
    elements, rows, columns = np.array(entries, np.int64).reshape(-1, 3).T.copy()
    return {
        "penalised": np.array([names.index(name) for prior in normals for name in prior.names], np.int64),
        "logged": np.array([prior.logged for prior in normals for _ in prior.names], np.int64),
        "centre": centre,
        "precision": _block_diagonal([np.linalg.inv(prior.covariance) for prior in normals]),
        "elements": elements,
        "rows": rows,
        "columns": columns,
        "freedom": np.array([prior.freedom for prior in wisharts for _ in prior.mode], float),
        "mode": mode,
        **{name: np.zeros_like(mode) for name in ("factor", "inverse", "whitened", "pull")},
    }


def centres(priors: Sequence[Prior]) -> tuple[np.ndarray, np.ndarray]:
    """The `centre` and `mode` of a `Total`, which are all that changes when the priors are drawn again."""
    centre = [np.log(c) if p.logged else c for p in priors if isinstance(p, NormalPrior) for c in p.centre]
    return np.array(centre, float), _block_diagonal([np.array(p.mode) for p in priors if isinstance(p, WishartPrior)])


def _block_diagonal(blocks: Sequence[np.ndarray]) -> np.ndarray:
    ends = np.cumsum([0, *map(len, blocks)])
    matrix = np.zeros((ends[-1], ends[-1]))
    for block, first, last in zip(blocks, ends, ends[1:]):
        matrix[first:last, first:last] = block
    return matrix
