"""The coordinates that the search moves in, and the results that follow from them.

A *natural* vector holds the estimated parameters, then the free entries of the Cholesky factors of Σ and Ω. A variance
of zero is thus an ordinary point. The search sees x, where natural = anchor + scale sinh(x) for a positive quantity:
logarithmic far from its bound, and linear near it, so that the bound can be reached.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from bootwise.expressions.nodes import Node, number
from bootwise.nlme.model.definition import Block, Model, Parameter, theta


@dataclass(frozen=True)
class Entry:
    """A free entry of a block's Cholesky factor."""

    block: Block
    row: int
    column: int

    @property
    def name(self) -> str:
        return self.block.names[self.row, self.column]

    @property
    def label(self) -> str | None:
        return self.block.labels.get(self.name)

    @property
    def unit(self) -> None:
        return None


@dataclass(frozen=True, eq=False)
class Layout:
    """Which number of the model each element of a natural vector is. Each also names one result."""

    model: Model

    @cached_property
    def parameters(self) -> list[Parameter]:
        """The parameters that are estimated."""
        return [p for p in self.model.parameters if not p.fixed and p.lower < p.upper]

    @cached_property
    def entries(self) -> list[Entry]:
        return [*_entries(self.model.sigma), *_entries(self.model.omega)]

    @cached_property
    def thetas(self) -> int:
        """How many elements the model's equations read: all but those of Ω."""
        return len(self.parameters) + len(list(_entries(self.model.sigma)))

    @cached_property
    def names(self) -> list[str]:
        return [item.name for item in self.items]

    @property
    def items(self) -> list[Parameter | Entry]:
        return [*self.parameters, *self.entries]

    def start(self) -> np.ndarray:
        """The natural vector of the starting values."""
        return np.array([p.start for p in self.parameters] + [e.block.factor()[e.row, e.column] for e in self.entries])

    def inputs(self) -> dict[Node, Node]:
        """What each `theta` and `sigma` leaf is: a fixed number, or an element of the natural vector."""
        found = {theta(i): number(p.start) for i, p in enumerate(self.model.parameters)}
        found |= {
            theta(self.model.parameters.index(p)): Node("natural", value=k) for k, p in enumerate(self.parameters)
        }
        for place, (fixed, element) in self._factor(self.model.sigma).items():
            found[Node("sigma", value=place)] = number(fixed) if element < 0 else Node("natural", value=element)
        return found

    def omega_factor(self) -> tuple[np.ndarray, np.ndarray]:
        """Ω's Cholesky factor L at its start, and for each entry its element of the natural vector, or -1."""
        factor, elements = self._omega_factor
        return factor.copy(), elements.copy()

    @cached_property
    def _omega_factor(self) -> tuple[np.ndarray, np.ndarray]:
        size = len(self.model.effect_names)
        factor, elements = np.zeros((size, size)), np.full((size, size), -1)
        for place, (fixed, element) in self._factor(self.model.omega).items():
            factor[place], elements[place] = fixed, element
        return factor, elements

    def omega_factor_at(self, natural: np.ndarray) -> np.ndarray:
        """Ω's Cholesky factor L, for one natural vector or a row of them each."""
        factor, elements = self.omega_factor()
        return np.where(elements >= 0, natural[..., elements], factor) if (elements >= 0).any() else factor

    def results(self, natural: np.ndarray) -> np.ndarray:
        """Parameters, variances and covariances, for one natural vector or a row of them each."""
        results = natural.copy()
        for k, entry in enumerate(self.entries, len(self.parameters)):
            rows = [
                [self._element(entry.block, i, j) for j in range(entry.column + 1)] for i in (entry.row, entry.column)
            ]
            results[..., k] = sum(natural[..., a] * natural[..., b] for a, b in zip(*rows) if min(a, b) >= 0)
        return results

    def natural(self, results: Iterable[float]) -> np.ndarray:
        """The natural vector that has these results."""
        return np.asarray(self.naturals(np.array([list(results)], dtype=float))[0])

    def naturals(self, results: np.ndarray) -> np.ndarray:
        """The natural vector for each row of results, which came from fits and so hold covariance matrices."""
        natural = results.copy()
        for k, entry in sorted(enumerate(self.entries, len(self.parameters)), key=lambda at: (at[1].column, at[1].row)):
            (i, j), block = (entry.row, entry.column), entry.block
            pairs = [(self._element(block, i, m), self._element(block, j, m)) for m in range(j)]
            rest = results[:, k] - sum(natural[:, a] * natural[:, b] for a, b in pairs if min(a, b) >= 0)
            if i == j:
                natural[:, k] = np.sqrt(np.maximum(rest, 0))
            else:
                pivot = natural[:, self._element(block, j, j)]
                natural[:, k] = np.divide(rest, pivot, out=np.zeros(len(rest)), where=pivot > 0)
        return natural

    def _element(self, block: Block, row: int, column: int) -> int:
        free = not block.fixed and (row, column) in block.names
        return self.names.index(block.names[row, column]) if free else -1

    def _factor(self, blocks: Sequence[Block]) -> dict[tuple[int, int], tuple[float, int]]:
        return {
            (effects[i], effects[j]): (factor[i, j], self._element(block, i, j))
            for block, factor in ((block, block.factor()) for block in blocks)
            for effects in block.effects
            for i in range(len(effects))
            for j in range(i + 1)
        }


@dataclass(frozen=True, eq=False)
class Coordinates:
    """The map between the natural vector and x. Each array has an element for each coordinate."""

    curved: np.ndarray
    """Where x passes through sinh. Elsewhere natural = scale x."""
    anchor: np.ndarray
    scale: np.ndarray
    lower: np.ndarray
    upper: np.ndarray
    """These two are natural bounds."""
    through_zero: np.ndarray
    """The factors' diagonals, whose sign does not matter and whose boundary is zero."""

    @classmethod
    def of(cls, layout: Layout) -> "Coordinates":
        rows = [_parameter_axis(p) for p in layout.parameters] + [_entry_axis(e) for e in layout.entries]
        columns = np.array(rows, dtype=float).reshape(-1, 6).T.copy()
        return cls(columns[0] > 0, columns[1], columns[2], columns[3], columns[4], columns[5] > 0)

    def around(self, natural: np.ndarray) -> "Coordinates":
        """The coordinates rescaled so that each boundary is a short way from this point."""
        distance = np.abs(natural - self.anchor)
        return replace(self, scale=np.where(self.curved & (distance > 1e-3 * self.scale), 0.3 * distance, self.scale))

    def x(self, natural: np.ndarray) -> np.ndarray:
        plain = (natural - self.anchor) / self.scale
        return np.where(self.curved, np.arcsinh(plain), plain)

    def natural(self, x: np.ndarray) -> np.ndarray:
        natural = self.anchor + self.scale * np.where(self.curved, np.sinh(np.where(self.curved, x, 0)), x)
        return np.where(x >= self.x(self.upper), self.upper, np.where(x <= self.x(self.lower), self.lower, natural))

    def slope(self, x: np.ndarray) -> np.ndarray:
        """The derivative of each element of the natural vector by its coordinate."""
        return np.asarray(self.scale * np.cosh(np.where(self.curved, x, 0)))

    def on_boundary(self, x: np.ndarray) -> np.ndarray:
        return np.asarray((x <= self.x(self.lower)) | (x >= self.x(self.upper)) | self.through_zero & (x == 0))


def _entries(blocks: Sequence[Block]) -> Iterator[Entry]:
    return (Entry(block, *place) for block in blocks if not block.fixed for place in block.names)


def _parameter_axis(p: Parameter) -> tuple[float, ...]:
    if p.lower >= 0:
        return True, p.lower, 0.05 * (p.start - p.lower or p.start or min(p.upper, 1)), p.lower, p.upper, False
    return False, 0, max(0.3 * abs(p.start), 1), p.lower, p.upper, False


def _entry_axis(entry: Entry) -> tuple[float, ...]:
    sd, diagonal = entry.block.start[entry.row, entry.row] ** 0.5 or 0.3, entry.row == entry.column
    return diagonal, 0, 0.2 * sd if diagonal else sd, -np.inf, np.inf, diagonal
