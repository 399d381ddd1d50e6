"""Studies that are simulated and fitted again, for `coverage`, `compare --calibrate` and `power`."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from bootwise.core.pool import Pool, in_batches
from bootwise.core.progress import progress_bar
from bootwise.core.reasons import Reason
from bootwise.core.streams import Streams
from bootwise.resampling.intervals.likelihood import ROUNDING, Objectives
from bootwise.resampling.ledger import Ledger

SIZE = 0.05
"""The size of the test whose critical fall is found."""
FEWEST_FOR_A_TEST = 19
"""With fewer studies under the null, not even the largest fall is rare enough."""
_TIE = 1e-3
"""Falls this close are as large as each other. On a boundary, about half of all falls are zero."""


@dataclass(frozen=True, eq=False)
class SimulatedStudies:
    """Numbered studies, each of which follows from the seed, the purpose and its number alone."""

    outcome: Callable[[Streams], Ledger]
    """Simulates and fits the studies of these streams, and gives a row for each."""
    count: int
    seed: int
    purpose: str
    largest_batch: int = 50

    def __call__(self, numbers: range) -> Ledger:
        return self.outcome(Streams(self.seed, numbers, self.purpose))


def run_studies(sets: Sequence[SimulatedStudies], pool: Pool) -> list[Ledger]:
    """Give each set's ledger, with one progress bar for them all."""
    batches: list[list[Ledger]] = [[] for _ in sets]
    with progress_bar("Studies", sum(each.count for each in sets)) as advance:
        for studies, own in zip(sets, batches):
            for batch in in_batches(studies, range(studies.count), pool, studies.largest_batch):
                own.append(batch)
                advance(len(batch))
    return [Ledger.joined(own) for own in batches]


def fall_columns(smaller: Objectives, larger: Objectives) -> dict[str, np.ndarray]:
    """What a ledger keeps in its extras of two nested fits of each study."""
    with np.errstate(invalid="ignore"):
        fall = smaller.ofv - larger.ofv
    undefined = (larger.reasons == Reason.ok) & ~np.isfinite(fall)
    return {"fall": fall, "smaller": smaller.reasons, "larger": np.where(undefined, Reason.non_finite, larger.reasons)}


@dataclass(frozen=True, eq=False)
class Falls:
    """How far the objective fell from a smaller model to a larger, in the studies where both fits are valid."""

    ordered: np.ndarray
    reasons: dict[str, np.ndarray]
    """For each model, why its fit of each study failed. A study in which both failed counts for the smaller."""

    @classmethod
    def of(cls, ledger: Ledger) -> "Falls":
        smaller, larger = (ledger.extras[model].astype(int) for model in ("smaller", "larger"))
        valid = (smaller == Reason.ok) & (larger == Reason.ok)
        reasons = {"smaller": smaller, "larger": np.where(smaller == Reason.ok, larger, Reason.ok)}
        return cls(np.sort(ledger.extras["fall"][valid]), reasons)

    def __len__(self) -> int:
        return len(self.ordered)

    @property
    def rises(self) -> int:
        """In how many the larger model fitted worse."""
        return int((self.ordered < -ROUNDING).sum())

    def reaching(self, fall: float) -> int:
        return int((np.maximum(self.ordered, 0) >= fall - _TIE).sum())

    def passing(self, fall: float) -> int:
        return int((self.ordered > fall + _TIE).sum())

    def critical(self, errors: float = 0) -> float:
        """The fall beyond which a Monte Carlo test rejects, or one that is some simulation errors above it."""
        if len(self) < FEWEST_FOR_A_TEST:
            return math.nan
        rank = int(SIZE * (len(self) + 1) + 1e-9) - round(errors * math.sqrt(len(self) * SIZE * (1 - SIZE)))
        return max(float(self.ordered[-rank]), 0.0) if rank > 0 else 2 * self.critical() - self.critical(-errors)
