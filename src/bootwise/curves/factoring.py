"""QR factors of a least-squares problem, with each row held in SIMD vectors."""

import math

import numpy as np

from bootwise.compiled.jets import constant
from bootwise.compiled.kernels import inlined, kernel
from bootwise.compiled.matrices import fill
from bootwise.compiled.structs import Floats2, Floats3, Jets, Jets2, Struct, jets
from bootwise.compiled.vectors import DIRECTIONS

_DEPENDENT = 1e-11
"""A column is dependent when those before it explain all but this share of it."""


class Rows(Struct):
    """A Jacobian with its right-hand side. A row takes one jet in each turn, and every one has that side as its value.

    `numbers` is the memory of `jets`, and `sum_numbers` that of `sums`, for reading one number at a time.
    """

    jets: Jets2
    numbers: Floats3
    sums: Jets
    sum_numbers: Floats2


def new_rows(rows: int, columns: int) -> Rows:
    turns = -(-columns // DIRECTIONS)
    table, sums = jets(turns, rows), jets(turns)
    return Rows(jets=table, numbers=table, sums=sums, sum_numbers=sums)


def jacobian_of(rows: Rows, columns: int) -> np.ndarray:
    """Copy the columns out, as a plain matrix."""
    return np.hstack(rows.numbers[:, :, 1:])[:, :columns].copy()


@inlined
def place_of(column: int) -> tuple[int, int]:
    """Give the turn and the lane that hold a column."""
    return column // DIRECTIONS, column % DIRECTIONS + 1


@inlined
def multiply(rows: Rows, count: int, column: int) -> None:
    """Put in `sums` the products of one column with the right-hand side, with itself and with every later column."""
    own, lane = place_of(column)
    numbers = rows.numbers[own]
    for turn in range(own, len(rows.jets)):
        table, total = rows.jets[turn], constant(0.0)
        for i in range(count):
            total += table[i] * numbers[i, lane]
        rows.sums[turn] = total


@kernel
def orthogonalise(rows: Rows, count: int, factor: Floats2) -> int:
    """Find R, and Q'r beside it, by modified Gram-Schmidt. A dependent column's row is zero. Gives the rank."""
    rank, size = 0, len(factor)
    for k in range(size):
        fill(factor[k], 0.0)
        multiply(rows, count, k)
        own, lane = place_of(k)
        rest = explained = rows.sum_numbers[own, lane]
        for j in range(k):
            explained += factor[j, k] ** 2
        if not rest > _DEPENDENT**2 * explained:
            continue
        rank, length, numbers = rank + 1, math.sqrt(rest), rows.numbers[own]
        for j in range(k, size):
            factor[k, j] = rows.sum_numbers[place_of(j)] / length
        factor[k, size] = rows.sum_numbers[own, 0] / length
        # The column's own turn comes last, since that erases it.
        for turn in range(len(rows.jets) - 1 if k < size - 1 else -1, own - 1, -1):
            table, shares = rows.jets[turn], rows.sums[turn] * (1 / rest)
            for i in range(count):
                table[i] -= shares * numbers[i, lane]
    return rank
