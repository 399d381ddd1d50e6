"""What became of every attempt: its values, the reason for each that is invalid, and its flags."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from bootwise.core.reasons import Reason, Reasons

FLAGS = {"at_boundary": 1, "restarted": 2, "stalled": 4}
"""The bit that stands for each flag in a ledger's `flags`. Run folders store these numbers."""


@dataclass
class Ledger:
    """A row per attempt. `values` keeps whatever a failed attempt ended on: read results through `valid_values`."""

    values: np.ndarray
    reasons: np.ndarray
    flags: np.ndarray
    extras: dict[str, np.ndarray] = field(default_factory=dict)
    """Further arrays with a row per attempt, such as `ofv`."""

    @classmethod
    def of(
        cls,
        values: np.ndarray,
        reasons: np.ndarray | int = Reason.ok,
        flags: np.ndarray | int = 0,
        **extras: np.ndarray,
    ) -> Ledger:
        """Make a ledger. An undefined value is invalid, whether or not it has a reason. An infinite one is valid."""
        codes = np.broadcast_to(reasons, values.shape).astype(np.uint8)
        if (undefined := np.isnan(values)).any():
            codes[(codes == Reason.ok) & undefined] = Reason.non_finite
        return cls(values, codes, np.broadcast_to(flags, len(values)).astype(np.uint8), extras)

    @classmethod
    def of_fits(cls, values: np.ndarray, reasons: np.ndarray, flags: np.ndarray, **extras: np.ndarray) -> Ledger:
        """Make a ledger from one reason for each fit.

        A parameter that overflowed was not estimated, so it is invalid.
        """
        overflowed = (reasons[:, None] == Reason.ok) & np.isinf(values)
        return cls.of(values, np.where(overflowed, Reason.non_finite, reasons[:, None]), flags, **extras)

    @classmethod
    def empty(cls, results: int) -> Ledger:
        return cls.of(np.empty((0, results)))

    @classmethod
    def joined(cls, parts: Sequence[Ledger]) -> Ledger:
        parts = [part for part in parts if len(part)] or parts[:1]
        return cls.from_arrays({name: _stacked([part.arrays()[name] for part in parts]) for name in parts[0].arrays()})

    @classmethod
    def from_arrays(cls, arrays: dict[str, np.ndarray]) -> Ledger:
        extras = dict(arrays)
        return cls(extras.pop("values"), extras.pop("reasons"), extras.pop("flags"), extras)

    def arrays(self) -> dict[str, np.ndarray]:
        return {"values": self.values, "reasons": self.reasons, "flags": self.flags, **self.extras}

    def __len__(self) -> int:
        return len(self.values)

    def __getitem__(self, rows: slice | np.ndarray) -> Ledger:
        return Ledger.from_arrays({name: array[rows] for name, array in self.arrays().items()})

    def columns(self, results: Sequence[int], companions: Sequence[int] = ()) -> Ledger:
        """Give the ledger of some results. The arrays of a nested interval keep these companion columns too."""
        extras = {name: a[:, [*results, *companions]] if a.ndim == 2 else a for name, a in self.extras.items()}
        return Ledger(self.values[:, list(results)], self.reasons[:, list(results)], self.flags, extras)

    def valid_values(self) -> np.ndarray:
        """Give the values, with NaN for each that is invalid."""
        return np.where(self.reasons == Reason.ok, self.values, np.nan)

    def joint_reasons(self, results: Sequence[int] | slice) -> np.ndarray:
        """Why a function of these results is invalid in each attempt. One that ran off has reached a usable value."""
        reasons = self.reasons[:, results]
        return np.asarray(np.where(reasons == Reason.ran_off, 0, reasons).max(axis=1, initial=0))

    def infinite_counts(self) -> np.ndarray:
        """How many of each result's valid values are infinite."""
        return np.asarray(np.count_nonzero(np.isinf(self.values) & (self.reasons == Reason.ok), axis=0))

    def finite_spread(self, result: int) -> float:
        """The standard deviation of the finite valid values: a yardstick where the standard error is infinite."""
        values = self.values[self.reasons[:, result] == Reason.ok, result]
        values = values[np.isfinite(values)]
        return float(values.std(ddof=1)) if len(values) > 1 else np.nan

    def statuses(self) -> np.ndarray:
        """An attempt is ok if any of its results is. Otherwise it has the reason of its first result that was run."""
        if not self.reasons.size:
            return np.zeros(len(self), np.uint8)
        statuses = self.reasons.min(axis=1)
        failed = self.reasons[statuses != 0]
        statuses[statuses != 0] = failed[np.arange(len(failed)), (failed != Reason.not_run).argmax(axis=1)]
        return np.asarray(statuses)

    def excluding(self, flags: Sequence[str]) -> Ledger:
        """Give the ledger in which attempts with any of these flags count as failed."""
        if not flags:
            return self
        marked = (self.flags & sum(FLAGS[flag] for flag in set(flags)))[:, None] > 0
        reasons = np.where(marked & (self.reasons == Reason.ok), np.uint8(Reason.excluded), self.reasons)
        return Ledger(self.values, reasons, self.flags, self.extras)

    def flag_counts(self) -> dict[str, int]:
        counts = {flag: int(np.count_nonzero(self.flags & bit)) for flag, bit in FLAGS.items()}
        return {flag: count for flag, count in counts.items() if count}

    def exceptions(self) -> list[dict[str, object]]:
        """Each type of exception that was raised, with its count and its first message."""
        raised = [text.partition(": ") for text in self.extras.get("exception", ()) if text]
        first = {kind: message for kind, _, message in reversed(raised)}
        counts = Counter(kind for kind, _, _ in raised)
        return [{"type": kind, "count": count, "first_message": first[kind]} for kind, count in counts.items()]


def _stacked(arrays: list[np.ndarray]) -> np.ndarray:
    """Column by column in memory, since intervals read one result at a time."""
    shape, kind = (sum(map(len, arrays)), *arrays[0].shape[1:]), np.result_type(*{array.dtype for array in arrays})
    return np.concatenate(arrays, out=np.empty(shape, kind, order="F"))


def failure_counts(codes: np.ndarray, reasons: Reasons) -> dict[str, int]:
    """Count the invalid entries, by the name of their reason."""
    return {reasons[code].name: int(count) for code, count in enumerate(np.bincount(codes[codes != 0])) if count}
