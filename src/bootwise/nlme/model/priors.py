"""What is known of a model's values beforehand. A prior names them, so it outlasts any edit of the model."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy.special import chdtri

from bootwise.core.streams import Streams

Rows = tuple[tuple[float, ...], ...]


def rows_of(matrix: np.ndarray) -> Rows:
    """A matrix in a form that can be compared and hashed."""
    return tuple(map(tuple, matrix.tolist()))


@dataclass(frozen=True)
class NormalPrior:
    """Adds (v - centre)' covariance⁻¹ (v - centre) to the objective, where v is some parameters."""

    names: tuple[str, ...]
    centre: tuple[float, ...]
    covariance: Rows
    logged: bool = False
    """Whether the logarithms of v and of the centre take their places."""

    def among(self, estimated: Collection[str]) -> "NormalPrior | None":
        """The prior of those that are estimated. As in NONMEM, the rows of the others are dropped."""
        kept = [k for k, name in enumerate(self.names) if name in estimated]
        names, centre = tuple(self.names[k] for k in kept), tuple(self.centre[k] for k in kept)
        covariance = rows_of(np.array(self.covariance)[np.ix_(kept, kept)]) if kept else ()
        return NormalPrior(names, centre, covariance, self.logged) if kept else None

    def centred_on(self, values: Mapping[str, float]) -> "NormalPrior":
        return replace(self, centre=tuple(values[name] for name in self.names))

    def drawn(self, streams: Streams) -> list["NormalPrior"]:
        """For each replicate, this prior with a centre that is drawn from it."""
        shifts = np.einsum("ij,rj->ri", np.linalg.cholesky(self.covariance), streams.normal(len(self.names)))
        centres = np.exp(shifts) * self.centre if self.logged else shifts + self.centre
        return [replace(self, centre=centre) for centre in rows_of(centres)]

    def information(self, values: np.ndarray) -> np.ndarray:
        """The term's expected Hessian by the named values, were these the true ones."""
        slopes = 1 / values if self.logged else np.ones(len(values))
        return np.asarray(2 * np.linalg.inv(self.covariance) * np.outer(slopes, slopes))

    def described(self) -> dict[str, str]:
        family = "lognormal" if self.logged else "normal"
        return {
            name: f"{family}({self.centre[k]:g}, {row[k] ** 0.5:g}){' correlated' if sum(map(bool, row)) > 1 else ''}"
            for k, (name, row) in enumerate(zip(self.names, self.covariance))
        }


@dataclass(frozen=True)
class WishartPrior:
    """Adds freedom (log|Ω| + tr(mode Ω⁻¹)), where Ω is one block of variances. This is NONMEM's inverse Wishart.

    It is what `freedom` more subjects would add, if their effects were seen and had the covariance `mode`.
    """

    entries: tuple[tuple[int, int, str], ...]
    """The row, column and name of each entry in the block's lower triangle that is not held at zero."""
    mode: Rows
    freedom: float

    @property
    def names(self) -> tuple[str, ...]:
        return tuple(name for _, _, name in self.entries)

    def among(self, estimated: Collection[str]) -> "WishartPrior | None":
        """The prior, unless its block is fixed."""
        return self if self.names[0] in estimated else None

    def centred_on(self, values: Mapping[str, float]) -> "WishartPrior":
        mode = np.zeros_like(self.mode, float)
        for i, j, name in self.entries:
            mode[i, j] = mode[j, i] = values[name]
        return replace(self, mode=rows_of(mode))

    def drawn(self, streams: Streams) -> list["WishartPrior"]:
        """For each replicate, this prior with the covariance of `freedom` new subjects as its mode (Bartlett 1933).

        Fewer subjects than effects give a singular mode, and a part of a subject counts in proportion.
        """
        size, diagonal = len(self.mode), np.arange(len(self.mode))
        left = self.freedom - diagonal
        factors = np.tril(streams.normal(size * size).reshape(-1, size, size), -1) * np.sqrt(np.clip(left, 0, 1))
        squares = chdtri(left, streams.of("diagonal").uniform(size))
        factors[:, diagonal, diagonal] = np.sqrt(np.where(left > 0, squares, 0))
        factors = np.einsum("ij,rjk->rik", np.linalg.cholesky(self.mode), factors)
        modes = np.einsum("rik,rjk->rij", factors, factors) / self.freedom
        return [replace(self, mode=rows_of(mode)) for mode in modes]

    def information(self, values: np.ndarray) -> np.ndarray:
        """The term's expected Hessian by the named values, were these the true ones."""
        units = np.zeros((len(values), len(self.mode), len(self.mode)))
        for k, (i, j, _) in enumerate(self.entries):
            units[k, i, j] = units[k, j, i] = 1
        relative = np.linalg.pinv(np.tensordot(values, units, 1), rcond=0) @ units
        return np.asarray(self.freedom * np.einsum("aij,bji->ab", relative, relative))

    def described(self) -> dict[str, str]:
        return {name: f"inverse Wishart({self.mode[i][j]:g}, {self.freedom:g} df)" for i, j, name in self.entries}


Prior = NormalPrior | WishartPrior


def drawn_priors(priors: Sequence[Prior], streams: Streams) -> list[Sequence[Prior]]:
    """For each replicate, the priors that the earlier data would give if they were collected again."""
    return list(zip(*(prior.drawn(streams.of(prior.names[0])) for prior in priors)))
