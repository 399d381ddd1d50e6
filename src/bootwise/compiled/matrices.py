"""Small dense linear algebra for kernels, with no allocation and a fixed order of operations."""

import math

from bootwise.compiled.kernels import kernel
from bootwise.compiled.structs import Floats, Floats2


@kernel
def factorise(matrix: Floats2, factor: Floats2, least: float) -> bool:
    """Cholesky's L of the lower triangle, with 1 / L on the diagonal. Fails at a pivot under `least` of its entry."""
    for i in range(len(matrix)):
        for j in range(i + 1):
            rest = matrix[i, j]
            for k in range(j):
                rest -= factor[i, k] * factor[j, k]
            if j < i:
                factor[i, j] = rest * factor[j, j]
            elif least * matrix[i, i] < rest < math.inf and rest > 0:
                factor[i, i] = 1 / math.sqrt(rest)
            else:
                return False
    return True


@kernel
def solve_lower(factor: Floats2, x: Floats) -> None:
    """x becomes L⁻¹ x."""
    for i in range(len(factor)):
        rest = x[i]
        for k in range(i):
            rest -= factor[i, k] * x[k]
        x[i] = rest * factor[i, i]


@kernel
def solve(factor: Floats2, x: Floats) -> None:
    """x becomes (L L')⁻¹ x."""
    solve_lower(factor, x)
    for i in range(len(factor) - 1, -1, -1):
        rest = x[i]
        for k in range(i + 1, len(factor)):
            rest -= factor[k, i] * x[k]
        x[i] = rest * factor[i, i]


@kernel
def dot(a: Floats, b: Floats) -> float:
    """Over the length of a."""
    total = 0.0
    for i in range(len(a)):
        total += a[i] * b[i]
    return total


@kernel
def copy(source: Floats, target: Floats) -> None:
    for i in range(len(source)):
        target[i] = source[i]


@kernel
def fill(target: Floats, item: float) -> None:
    for i in range(len(target)):
        target[i] = item
