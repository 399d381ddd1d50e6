"""The ways in which a column's values can be dealt out again, keeping the design."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations

import numpy as np
import pandas as pd
from scipy.special import gammaln

from bootwise.core.errors import InputError
from bootwise.core.streams import Streams
from bootwise.resampling.sampling.design import ROW, Design
from bootwise.tables.table import Table


@dataclass(frozen=True, eq=False)
class Arrangements:
    """A *holder* is a set of rows that keeps one value between them. Holders swap values within their *set* alone."""

    column: str
    among: str
    """What the holders are, in words."""
    row_holder: np.ndarray
    holder_set: np.ndarray
    """In rising order."""
    observed: np.ndarray
    """The code of each holder's value."""
    examples: np.ndarray
    """For each code, a row that has that value."""
    most: int
    seed: int

    @classmethod
    def of(cls, table: Table, design: Design, name: str, strata: Sequence[str], most: int, seed: int) -> "Arrangements":
        """Shuffle at the highest level at which the column is constant. A missing value stays where it is."""
        column = table.column(name)
        if column in (design.grouping.unit, design.grouping.cluster):
            raise InputError(f"--permute {column} would only rename the units. Give the column of their groups.")
        missing = table.missing(column)
        values = table.numbers(column) if table.share_of_numbers(column) == 1 else table.labels(column)
        codes = pd.factorize(values, use_na_sentinel=False)[0]
        holders, sets, among = _level(table, design, column, codes, missing)
        holders = _crossed(holders, codes)
        coded = {other: pd.factorize(table.labels(other))[0] for other in map(table.column, strata) if other != column}
        # Groups that cut through a holder, as the visits of --by do, are no strata: the holder moves whole.
        others = [other for other, own in coded.items() if _crossed(holders, own).max() == holders.max()]
        sets = _crossed(sets, missing, *(coded[other] for other in others))
        row_holder = _crossed(sets, holders)
        first, examples = (np.unique(each, return_index=True)[1] for each in (row_holder, codes))
        if others:
            among += f", within strata of {' and '.join(others)}"
        found = cls(column, among, row_holder, sets[first], codes[first], examples, most, seed)
        if found.possible == 1:
            raise InputError(
                f"--permute {column} has nothing to shuffle: it does not differ {among}. Choose another column, or "
                "leave out strata that fix its value."
            )
        return found

    @cached_property
    def possible(self) -> float:
        """How many different arrangements there are, or infinity if that is over a thousand million."""
        sizes, repeats = np.bincount(self.holder_set), np.bincount(_crossed(self.holder_set, self.observed))
        if gammaln(sizes + 1).sum() - gammaln(repeats + 1).sum() > math.log(1e9):
            return math.inf
        return math.prod(_orders(np.unique(codes, return_counts=True)[1].tolist()) for codes in self._by_set)

    @property
    def exact(self) -> bool:
        return self.possible <= self.most

    def __len__(self) -> int:
        return int(min(self.possible, self.most))

    def dealt(self, numbers: range) -> np.ndarray:
        """Give the code of each holder's value, with a row for each of these arrangements."""
        if not self.exact:
            keys = Streams(self.seed, numbers, "permutation").uniform(len(self.observed))
            return np.asarray(self.observed[np.argsort(keys + 2 * self.holder_set, axis=1)])
        rest, parts = np.array(numbers), []
        for listed in self._listed:
            rest, own = np.divmod(rest, len(listed))
            parts.append(listed[own])
        return np.hstack(parts)

    @property
    def _by_set(self) -> list[np.ndarray]:
        return np.split(self.observed, np.flatnonzero(np.diff(self.holder_set)) + 1)

    @cached_property
    def _listed(self) -> list[np.ndarray]:
        return [_every_order(codes.astype(np.min_scalar_type(len(self.examples)))) for codes in self._by_set]


def _level(
    table: Table, design: Design, column: str, codes: np.ndarray, missing: np.ndarray
) -> tuple[np.ndarray, np.ndarray, str]:
    """Give each row's holder and its set, and words for them.

    Within a unit, the rows that share a value stay together, as those of one period of a crossover must.
    """
    unit, cluster, units = design.grouping.unit, design.grouping.cluster, design.row_unit
    blocks, words = design.unit_block[units], "rows" if unit == ROW else f"whole units ({unit})"
    if _varies(table, column, codes, missing, units, str(unit)):
        return units, units, f"within each unit ({unit})"
    if cluster is None:
        return units, np.zeros_like(units), f"among {words}"
    if _varies(table, column, codes, missing, blocks, cluster):
        return units, blocks, f"among {words} within each cluster ({cluster})"
    return blocks, np.zeros_like(units), f"among whole clusters ({cluster})"


def _varies(table: Table, column: str, codes: np.ndarray, missing: np.ndarray, groups: np.ndarray, name: str) -> bool:
    """Whether the column varies within the groups. If it does in only a few, neither way to shuffle it is safe."""
    rows = np.flatnonzero(~missing)
    distinct = rows[np.unique(_crossed(groups[rows], codes[rows]), return_index=True)[1]]
    varying, several = (np.bincount(groups[each], minlength=groups.max() + 1) > 1 for each in (distinct, rows))
    if 0 < varying.sum() < several.sum() / 2:
        raise InputError(
            f"{table.place(int(varying[groups].argmax()))}: {column} varies within this {name}, but is constant "
            f"within most. So it can be shuffled neither among them nor within them. Correct it, or leave out with "
            f"--where each {name} that is unlike the rest."
        )
    return bool(varying.any())


def _crossed(first: np.ndarray, *others: np.ndarray) -> np.ndarray:
    """Number the combinations of some codes, in their order."""
    for other in others:
        first = np.unique(first * (int(other.max(initial=0)) + 1) + other, return_inverse=True)[1]
    return first


def _orders(repeats: list[int]) -> int:
    return math.prod(math.comb(total, count) for total, count in zip(np.cumsum(repeats).tolist(), repeats))


def _every_order(codes: np.ndarray) -> np.ndarray:
    """List each different order once, by placing the last value in every way, and the others in what is left."""
    last = codes.max()
    if not len(others := codes[codes != last]):
        return codes[None]
    inner, places = _every_order(others), list(combinations(range(len(codes)), len(others)))
    orders = np.full((len(places), len(inner), len(codes)), last)
    for own, free in zip(orders, places):
        own[:, free] = inner
    return orders.reshape(-1, len(codes))
