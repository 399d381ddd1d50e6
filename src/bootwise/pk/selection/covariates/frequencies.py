"""What the replicates chose: how often each relation, which models, and which relations stand in for each other."""

from collections import Counter
from collections.abc import Mapping, Sequence
from itertools import combinations
from typing import Any

import numpy as np
from scipy.special import chdtrc, chdtri, chndtr, ndtri

_LEAST_CORRELATION = 0.2
"""How far below zero the correlation of two choices must be, to be worth a reader's notice."""


def baseline(freedom: int, level: float) -> dict[str, float]:
    """How often replicates choose a covariate with no effect, where its test must pass this level.

    A replicate's fall in the objective is chi-square, with the study's own fall as its noncentrality. That is itself
    chi-square over studies, so over both it is twice a chi-square. `upper` is for the study at its 95th percentile.
    """
    needed = chdtri(freedom, level)
    upper = 1 - chndtr(needed, freedom, chdtri(freedom, 0.05))
    return {"expected": float(chdtrc(freedom, needed / 2)), "upper": float(upper)}


def shares(chosen: np.ndarray, decided: np.ndarray) -> np.ndarray:
    """Each column's share among the rows that decided it. It is NaN where none did."""
    with np.errstate(invalid="ignore"):
        return np.asarray((chosen & decided).sum(axis=0) / decided.sum(axis=0))


def commonest_models(names: Sequence[str], chosen: np.ndarray) -> list[dict[str, Any]]:
    """Each set of relations that was chosen, with its share, from the commonest down."""
    counts = Counter(tuple(name for name, has in zip(names, row) if has) for row in chosen.tolist())
    return [{"relations": list(model), "share": count / len(chosen)} for model, count in counts.most_common()]


def substitutes(names: Sequence[str], chosen: np.ndarray, decided: np.ndarray) -> list[Mapping[str, Any]]:
    """The pairs that are chosen together less often than independent choices would be, by more than chance.

    The test is of their correlation, at 5% over all the pairs.
    """
    pairs, found = list(combinations(range(len(names)), 2)), []
    for i, j in pairs:
        first, second = chosen[decided[:, i] & decided[:, j]][:, [i, j]].T
        if len(set(first)) < 2 or len(set(second)) < 2:
            continue
        correlation = float(np.corrcoef(first, second)[0, 1])
        if correlation < min(-_LEAST_CORRELATION, ndtri(0.05 / len(pairs)) / len(first) ** 0.5):
            pair: dict[str, Any] = {"relations": [names[i], names[j]], "correlation": correlation}
            pair |= {"either": (first | second).mean(), "both": (first & second).mean()}
            found.append(pair | {"both_if_independent": first.mean() * second.mean()})
    return sorted(found, key=lambda pair: pair["correlation"])
