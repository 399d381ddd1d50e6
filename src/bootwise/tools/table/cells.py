"""The numbers of one row of the table, on the scale on which it is shown."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import expit

from bootwise.core.notes import Note
from bootwise.core.numbers import ABSENT, NO_ESTIMATE, known, precision, rounded, two_digits
from bootwise.report.by_group import has_estimate
from bootwise.report.notes import worded
from bootwise.report.p_values import p_text
from bootwise.report.sections import Summary
from bootwise.report.view import with_infinities
from bootwise.resampling.intervals.distribution import Findings, Row
from bootwise.resampling.ledger import Ledger
from bootwise.tools.table.contents import ESTIMATE, INTERVAL, MEDIAN, NAIVE, RSE, SE, TableEntry

NULL, P, PERMUTATION_P = "Null value", "P", "Permutation P"
_SMALL_P = 0.001
_LINKS: dict[str, tuple[Callable[[Any], Any], Callable[[Any], Any]]] = {
    "identity": (lambda x: x, lambda x: 1.0),
    "sqrt": (lambda x: np.sqrt(np.maximum(x, 0)), lambda x: 0.5 / np.sqrt(x)),
    "exp": (np.exp, np.exp),
    "expit": (expit, lambda x: expit(x) * expit(-x)),
}
"""Each function, with its slope."""


@dataclass(eq=False)
class Results:
    """The rows of a run's summary, and the replicates and the notes of each."""

    bootstrapped: bool
    rows: dict[str, Row]
    ledgers: dict[str, tuple[Ledger, int]]
    notes: dict[str, Sequence[Note]]

    @classmethod
    def of(cls, summary: Summary, findings: Findings, given: Mapping[str, Note]) -> "Results":
        """`given` has the notes that some words stand for."""
        run = findings.distribution
        return cls(
            bool(len(run.ledger)),
            {name: dict(with_infinities(row)) for name, row in summary["estimates"].items()},
            {estimate.name: (run.ledger, k) for k, estimate in enumerate(run.estimates)},
            {name: [given.get(worded(note), note) for note in row["notes"]] for name, row in findings.rows.items()},
        )

    def estimate(self, entry: TableEntry) -> str:
        """As it is in the table."""
        return self.cells(entry)[ESTIMATE].removesuffix(" (fixed)")

    @np.errstate(all="ignore")
    def cells(self, entry: TableEntry, with_median: bool = False) -> dict[str, str]:
        link, slope = _LINKS[entry.link]

        def shown(number: float | None) -> float | None:
            return None if known(number) is None else max(float(entry.factor * link(number)), entry.least)

        if entry.fixed is not None:
            return {ESTIMATE: f"{shown(entry.fixed):.{12 if entry.link == 'identity' else 3}g} (fixed)"}
        row = self.rows[entry.name]
        if not has_estimate(row):
            return {ESTIMATE: NO_ESTIMATE}
        ledger, k = self.ledgers[entry.name]
        needed = with_median or entry.link != "identity"
        values = entry.factor * link(ledger.values[ledger.reasons[:, k] == 0, k]) if needed else np.zeros(0)
        own = row if self.bootstrapped else row["asymptotic"] or {}
        se = known(own.get("se"))
        if se is not None and (entry.link != "identity" and self.bootstrapped):
            se = float(values.std(ddof=1)) if np.isfinite(values).all() else math.inf
        elif se is not None:
            se = known(float(se * abs(entry.factor) * slope(row["estimate"])))
        estimate = shown(row["estimate"])
        step = precision({"estimate": estimate, "se": se, **{key: shown(own.get(key)) for key in ("lower", "upper")}})

        def text(number: float | None) -> str:
            if number is not None and entry.decimals is not None and math.isfinite(number):
                return f"{round(number, entry.decimals) + 0:.{entry.decimals}f}"
            return entry.infinity if number == math.inf else rounded(number, step)

        def interval(limits: Mapping[str, Any]) -> str:
            lower, upper = (shown(limits.get(side)) for side in ("lower", "upper")[:: 1 if entry.factor > 0 else -1])
            if limits.get("status", "ok") != "ok" or lower is None and upper is None:
                return ABSENT
            if lower is None or upper is None:
                return f"≤ {text(upper)}" if lower is None else f"≥ {text(lower)}"
            return f"{text(lower)} to {text(upper)}"

        finite = se if se is not None and math.isfinite(se) else None
        null = shown(row.get("null"))
        return {
            ESTIMATE: text(estimate),
            SE: two_digits(finite),
            RSE: two_digits(
                100 * finite / abs(estimate) if finite is not None and estimate and not entry.decimals else None
            ),
            MEDIAN: text(known(float(np.median(values))) if len(values) else None),
            INTERVAL: interval(own),
            NAIVE: interval(row.get("naive", {})),
            NULL: "" if null is None else f"{null:.6g}",
            P: _p(row.get("p"), row["level"], bool(row.get("p_is_bound"))),
            PERMUTATION_P: _p(row.get("p_permutation"), row["level"]),
        }


def _p(p: float | None, level: float, is_bound: bool = False) -> str:
    """Journals give no digits beyond a thousandth."""
    if p is not None and p < _SMALL_P < 1 - level:
        return f"< {_SMALL_P}"
    return p_text(p, 1 - level, is_bound)
