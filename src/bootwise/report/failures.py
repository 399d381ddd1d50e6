"""What the failed replicates had in common, in words and as a figure."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from bootwise.core.reasons import Reason
from bootwise.resampling.figures import Figure, Layer, Panel
from bootwise.resampling.intervals.distribution import Distribution

Patterns = Mapping[str, Any]


def pattern_notes(patterns: Patterns | None) -> list[str]:
    """A sentence for each pattern that was found."""
    if patterns is None:
        return []
    failed = "failed" if patterns["result"] is None else f"gave no value of {patterns['result']}"
    notes = [
        f"Of the replicates that drew {each['unit']}, {each['failed_with']:.1%} {failed}, against "
        f"{each['failed_without']:.1%} of those that did not draw it."
        for each in patterns["units"] or ()
    ]
    return notes + [
        f"The replicates that {failed} are not like the rest: {_most(each['share'])} stopped with {each['result']} "
        f"{each['side']} {each['limit']:.3g}, where only about 2.5% of the others lie."
        for each in patterns["regions"] or ()
    ]


def _most(share: float) -> str:
    return "all" if share == 1 else f"{min(share, 0.99):.0%}"


def absent_patterns(patterns: Patterns | None) -> list[str]:
    """A sentence for each search that found nothing."""
    searches = {"units": "the presence or absence of any one unit", "regions": "extreme values of any one result"}
    return [
        f"The failures were not seen to go with {what}. With few failures, a pattern can be missed."
        for key, what in searches.items()
        if patterns is not None and patterns[key] == []
    ]


def failure_figures(distribution: Distribution, patterns: Patterns | None) -> list[Figure]:
    """Show where the failed replicates ended among the others, if they left any values."""
    if patterns is None or patterns["regions"] is None:
        return []
    ledger, names = distribution.ledger, [estimate.name for estimate in distribution.estimates]
    reasons = ledger.statuses() if patterns["result"] is None else ledger.reasons[:, names.index(patterns["result"])]
    failed = reasons != Reason.ok
    comparable = np.isfinite(ledger.valid_values()[~failed]).any(axis=0)
    ended = np.flatnonzero(~np.isnan(ledger.values[failed]).all(axis=0) & comparable)
    shown = dict.fromkeys([*(names.index(each["result"]) for each in patterns["regions"]), *ended.tolist()])
    panels = [_panel(names[k], ledger.values[:, k], failed) for k in list(shown)[:6]]
    caption = (
        "The last values of the failed replicates, among those of the others. They are in no result. Values far "
        "beyond the others are drawn at the edge."
    )
    return [Figure("failures", "Where the failures ended", caption, panels)] if panels else []


def _panel(name: str, values: np.ndarray, failed: np.ndarray) -> Panel:
    low, high = np.nanquantile(np.where(np.isfinite(values), values, np.nan)[~failed], [0.025, 0.975])
    shown = np.where(np.isinf(values), values, np.clip(values, 2 * low - high, 2 * high - low))
    number = np.arange(1, len(values) + 1)
    layers = [Layer("points", number[~failed], shown[~failed], "faint", "Valid")]
    return Panel("Replicate", name, [*layers, Layer("points", number[failed], shown[failed], "failure", "Failed")])
