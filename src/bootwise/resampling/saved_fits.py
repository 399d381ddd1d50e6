"""What a run folder gives an estimator in the place of a search."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import pandas as pd

from bootwise.core.saved import Saved
from bootwise.resampling.intervals.estimate import Estimate

_REFUSED = "This group could not be analysed. "
"""How formats 1 and 2 begin the note that holds a refusal."""


class SavedGroups(Saved):
    """The groups of --by, each paired with its level."""

    fits: list[tuple[str, dict[str, Any]]]
    refused: list[tuple[str, str]]


@dataclass(frozen=True, eq=False)
class StoredFit:
    """The fields of what `Fitted.to_save` gave, not yet checked."""

    content: Mapping[str, Any]

    def refusal(self, level: str) -> str | None:
        """Why this group of --by had no fit, if it had none."""
        return self._groups[1].get(level)

    def of_group(self, level: str) -> "StoredFit":
        return StoredFit(self._groups[0][level])

    @cached_property
    def _groups(self) -> tuple[dict[str, dict[str, Any]], dict[str, str]]:
        groups = SavedGroups.model_validate(self.content)
        return dict(groups.fits), dict(groups.refused)


@dataclass(frozen=True, eq=False)
class ReportedFit:
    """A fit as formats 1 and 2 have it: by the results that were reported, and nothing else."""

    estimates: Mapping[str, Estimate]
    summary: Mapping[str, Any]
    """Its entry `fit` describes a model, and `selection` a search for covariates."""
    individuals: Callable[[], pd.DataFrame | None]
    """Gives individuals.csv by ID, if it can be read. It has no checksum, so it can only suggest."""
    prefix: str = ""
    """What begins the names of one group's results."""

    def estimate(self, name: str) -> Estimate:
        return self.estimates[self.prefix + name]

    def refusal(self, level: str) -> str | None:
        """Why this group of --by had no fit, if it is a model's and had none."""
        if self._levels is None or level in self._levels:
            return None
        notes = (
            note["text"] for name, each in self.estimates.items() if name.startswith(f"{level}:") for note in each.notes
        )
        return next(notes, "").removeprefix(_REFUSED)

    def of_group(self, level: str) -> "ReportedFit":
        return replace(self, prefix=f"{level}:")

    @cached_property
    def _levels(self) -> set[str] | None:
        groups = self.summary.get("fit", {}).get("groups")
        return None if groups is None else {group["level"] for group in groups}


EarlierFit = StoredFit | ReportedFit
