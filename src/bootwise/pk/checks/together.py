"""The visual predictive checks of a study's measurements, counts and events, as one check."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from bootwise.core.pool import Pool
from bootwise.pk.checks.arrangement import Arrangement
from bootwise.pk.checks.shares import ShareCheck
from bootwise.pk.checks.simulated import Simulated, simulate_study
from bootwise.pk.checks.survival import EventCheck
from bootwise.pk.checks.visual import TITLE, VisualCheck
from bootwise.resampling.checking import Check


@dataclass(frozen=True, eq=False)
class VisualChecks:
    simulated: Simulated
    parts: dict[str, VisualCheck | ShareCheck | EventCheck]
    """Those that the study has, among `percentiles`, `shares` and `events`."""

    @classmethod
    def of(
        cls, arrangement: Arrangement, natural: np.ndarray, seed: int, count: int, pool: Pool, **choices: Any
    ) -> "VisualChecks":
        """The `choices` are those of a `VisualCheck`."""
        simulated = simulate_study(arrangement.problem, np.tile(natural, (count, 1)), seed, "vpc", pool)
        parts: dict[str, VisualCheck | ShareCheck | EventCheck] = {}
        if (own := arrangement.of("measured")).endpoints:
            parts["percentiles"] = VisualCheck(own, simulated, **choices)
        if (own := arrangement.of("counted")).endpoints:
            parts["shares"] = ShareCheck(own, simulated)
        if (own := arrangement.of("event")).endpoints:
            parts["events"] = EventCheck.of(own, natural, seed, count, pool)
        return cls(simulated, parts)

    def description(self) -> str:
        return " ".join(part.description() for part in self.parts.values())

    def check(self) -> Check:
        """Its content is the first part's, with each further one under its name."""
        checks = {name: part.check() for name, part in self.parts.items()}
        first = next(iter(checks.values()))
        return replace(
            first,
            title=TITLE,
            content=first.content | {name: each.content for name, each in checks.items() if each is not first},
            verdict=" ".join(each.verdict for each in checks.values()),
            figures=[figure for each in checks.values() for figure in each.figures],
            remarks=list(dict.fromkeys(note for each in checks.values() for note in each.remarks)),
        )
