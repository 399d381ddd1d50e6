"""Which profiles are summarised together, and the strata in which their subjects are drawn."""

from collections import Counter
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from bootwise.core.errors import InputError
from bootwise.resampling.sampling.design import Design
from bootwise.tables.table import natural

MAX_GROUPS = 500
DOSING = "dosing"
"""The column that parts first doses from repeated ones, where a group has both."""


@dataclass(frozen=True, eq=False)
class Arms:
    """Profiles with a label in each of `columns`, and in `compare` if there is such a column."""

    profiles: pd.DataFrame
    labels: pd.DataFrame
    columns: Sequence[str]
    compare: str | None

    @classmethod
    def of(cls, profiles: pd.DataFrame, labels: pd.DataFrame, columns: Sequence[str], compare: str | None) -> "Arms":
        """`labels` has a row for each row of the data."""
        columns = [column for column in dict.fromkeys(columns) if column != compare]
        own = labels.loc[profiles.row].set_axis(profiles.index)
        keys = [own[column] for column in (*columns, compare) if column] or np.zeros(len(own))
        if profiles.repeated.groupby(keys).nunique().max() > 1:
            own[DOSING], columns = np.where(profiles.repeated, "repeated", "first"), [*columns, DOSING]
        found = cls(profiles, own, columns, compare)
        if (count := found.names.nunique()) > MAX_GROUPS:
            raise InputError(
                f"{' and '.join(found.every_column)} make {count:,} groups, and the limit is {MAX_GROUPS}. Choose a "
                "column of categories, or fewer rows with --where."
            )
        return found

    @property
    def every_column(self) -> list[str]:
        return [*self.columns, *filter(None, [self.compare])]

    @property
    def names(self) -> pd.Series:
        """What begins the name of each profile's results, as in `high:T:`."""
        return self.prefixes(self.every_column)

    def prefixes(self, columns: Sequence[str]) -> pd.Series:
        return sum((self.labels[column] + ":" for column in columns), pd.Series("", self.labels.index, dtype=object))

    def split(self, columns: Sequence[str]) -> Iterator[tuple[str, pd.DataFrame]]:
        """Each group's prefix and profiles, in the labels' natural order."""
        parts = dict(iter(self.profiles.groupby(self.prefixes(columns))))
        for prefix in sorted(parts, key=lambda prefix: list(map(natural, prefix.split(":")))):
            yield prefix, parts[prefix]

    def title(self, profiles: pd.DataFrame, columns: Sequence[str]) -> str:
        """Name the group of these profiles, as in "SEX f, FORM T"."""
        own = self.labels.loc[profiles.index[0]]
        return ", ".join(f"{own[name]} dose" if name == DOSING else f"{name} {own[name]}" for name in columns)


def stratified(design: Design, units: np.ndarray, parts: pd.DataFrame, dropouts: bool) -> Design:
    """Draw within the sets of units that the design treated alike, besides any strata that the user gave.

    `parts` says what a unit had, such as a treatment in a period or a sample at a time, with a row for each of `units`.
    A column whose name begins with _ is kept out of the strata's labels.

    A unit whose set is its own, or with `dropouts` is part of another, joins those that it is most like.
    """
    if design.clustered:
        return design
    had: list[dict[Hashable, None]] = [{} for _ in range(design.units)]
    for unit, *cells in zip(units, design.block_stratum[units], *(parts[column] for column in parts)):
        had[unit][tuple(cells)] = None
    patterns = [frozenset(own) for own in had]
    counts, homes, holders = Counter(patterns), {}, dict[Hashable, list[frozenset[Hashable]]]()
    for pattern in sorted(counts, key=lambda each: (counts[each] == 1, -len(each), -counts[each])):
        alike = [other for part in sorted(pattern, key=str) for other in holders.get(part, ())]
        home = max(alike, key=lambda other: (len(other & pattern), counts[other]), default=None)
        if home is not None and (counts[pattern] == 1 or dropouts and pattern < home):
            homes[pattern] = home
            continue
        homes[pattern] = pattern
        for part in pattern:
            holders.setdefault(part, []).append(pattern)
    numbers = {home: k for k, home in enumerate(dict.fromkeys(homes[pattern] for pattern in patterns))}
    if len(numbers) == len(design.stratum_labels):
        return design
    shown = [column for column in parts if not column.startswith("_")]
    members, labels = parts.groupby(units).indices, list[str]()
    for unit in map(patterns.index, numbers):
        own = parts.iloc[members[unit]]
        words = [design.stratum_labels[design.block_stratum[unit]], *(_sequence(own[column]) for column in shown)]
        label = " / ".join(filter(None, words))
        labels.append(f"{label} ({len(labels) + 1})" if label in labels else label)
    return replace(
        design,
        grouping=replace(design.grouping, strata=[*design.grouping.strata, *shown]),
        block_stratum=np.array([numbers[homes[pattern]] for pattern in patterns]),
        stratum_labels=np.array(labels, dtype=object),
    )


def _sequence(cells: pd.Series) -> str:
    return " ".join(cells if len(cells) <= 4 and cells.nunique() > 1 else cells.unique())
