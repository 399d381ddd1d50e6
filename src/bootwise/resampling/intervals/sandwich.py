"""The covariance of a linear fit whose rows may scatter unequally, and go together within blocks in any way.

It is Bell and McCaffrey's (2002): CR2, which is HC2 where each block is one row.
"""

from functools import cached_property

import numpy as np

from bootwise.core.groups import Groups

_WHOLE = 1 - 1e-8
"""The leverage from which a block alone decides a direction of the fit, and its residuals say nothing of it."""


class Sandwich:
    """`basis` has orthonormal columns. A *direction* is a row of coefficients on them, such as one parameter."""

    def __init__(self, basis: np.ndarray, residuals: np.ndarray, block: np.ndarray) -> None:
        self._groups = groups = Groups.of(np.unique(block, return_inverse=True)[1])
        self._basis, self._corrected = basis[groups.members], np.empty(basis.shape)
        self.residuals = np.empty(len(basis))
        """Corrected for leverage, in the order of the rows."""
        lone = []
        for size in np.unique(groups.sizes).tolist():
            rows = groups.starts[:-1][groups.sizes == size, None] + np.arange(size)
            own, part = self._basis[rows], residuals[groups.members[rows]][..., None]
            if size == 1:
                lengths = np.linalg.norm(own, axis=2)
                left, right = np.ones((len(own), 1, 1)), own / np.maximum(lengths, 1e-300)[..., None]
            else:
                left, lengths, right = np.linalg.svd(own, full_matrices=False)
            whole = lengths**2 >= _WHOLE
            gains = np.where(whole, 0, np.maximum(1 - lengths**2, 1e-8) ** -0.5)[..., None]
            self._corrected[rows] = left @ (gains * lengths[..., None] * right)
            self.residuals[groups.members[rows]] = (part + left @ ((gains - 1) * (left.mT @ part)))[..., 0]
            lone.append(right[whole])
        self.lone = np.vstack(lone)
        """Orthonormal rows, for the directions that one block alone decides."""
        self.scores = self._by_block(self._basis * self.residuals[groups.members, None])
        """Each block's pull on the fit."""

    @cached_property
    def covariance(self) -> np.ndarray:
        return np.asarray(self.scores.T @ self.scores)

    @np.errstate(all="ignore")
    def freedom(self, directions: np.ndarray) -> np.ndarray:
        """Satterthwaite's degrees of freedom for each direction's variance."""
        found = np.empty(len(directions))
        for k, direction in enumerate(directions):
            corrected = self._corrected @ (direction / np.linalg.norm(direction))
            own, absorbed = self._by_block(corrected**2), self._by_block(self._basis * corrected[:, None])
            lost = np.vecdot(absorbed, absorbed)
            products = absorbed.T @ absorbed if len(absorbed) > absorbed.shape[1] else absorbed @ absorbed.T
            found[k] = (own - lost).sum() ** 2 / (own @ own - 2 * own @ lost + (products**2).sum())
        return np.fmin(np.fmax(found, 1), max(len(self.scores) - 1, 1))

    def _by_block(self, rows: np.ndarray) -> np.ndarray:
        return rows if len(rows) == len(self._groups.sizes) else np.add.reduceat(rows, self._groups.starts[:-1])
