"""A model's priors, as the arrays from which the engine adds them to the objective."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from bootwise.nlme.model.priors import NormalPrior, Prior, WishartPrior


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
