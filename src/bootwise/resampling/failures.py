"""Whether the failed replicates have something in common: a unit that they drew or lacked, or where they ended."""

from typing import Any

import numpy as np
from scipy.special import bdtr, bdtrc

from bootwise.core.reasons import Reason
from bootwise.resampling.bootstrap import Bootstrap
from bootwise.resampling.intervals.distribution import Distribution
from bootwise.resampling.ledger import Ledger
from bootwise.resampling.sampling.design import ROW
from bootwise.tables.table import Table

SIGNIFICANCE = 0.01
"""The chance of a false pattern that is allowed among all the units, and again among all the results."""
_MOST_NAMED = 5
_MOST_CELLS = 20_000_000
"""Replicates times units that are drawn again to look for a pattern."""


def failure_patterns(bootstrap: Bootstrap, distribution: Distribution, table: Table) -> dict[str, Any] | None:
    """Look for a pattern in the result that was invalid most often. Give None unless one was both valid and invalid."""
    ledger = distribution.ledger
    if not ledger.reasons.size:
        return None
    invalid = (ledger.reasons != Reason.ok) & (ledger.reasons != Reason.absent)
    counts = np.count_nonzero(invalid, axis=0)
    worst = int(np.where(counts < len(ledger), counts, 0).argmax())
    if not 0 < counts[worst] < len(ledger):
        return None
    failed = invalid[:, worst]
    whole = np.array_equal(failed, ledger.statuses() != Reason.ok)
    names = [estimate.name for estimate in distribution.estimates]
    return {
        "result": None if whole else names[worst],
        "failures": int(counts[worst]),
        "units": _units(bootstrap, failed, table),
        "regions": _regions(ledger, failed, names) if len(names) <= 500 else None,
    }


def _units(bootstrap: Bootstrap, failed: np.ndarray, table: Table) -> list[dict[str, Any]] | None:
    """The units that the failures hold more or less often than chance allows. None if every replicate holds all."""
    design = bootstrap.design
    if bootstrap.scheme.name not in ("case", "balanced", "two-stage"):
        return None
    failed, groups = failed[: max(_MOST_CELLS // design.units, 1)], design.block_units
    held, held_in_failures = np.zeros((2, design.blocks), int)
    step = max(1_000_000 // design.units, 1)
    for start in range(0, len(failed), step):
        batch = range(start, min(start + step, len(failed)))
        weights = bootstrap.scheme.draw(batch, bootstrap.fitted).weights
        present = np.add.reduceat(weights[:, groups.members], groups.starts[:-1], axis=1) > 0
        held += present.sum(axis=0)
        held_in_failures += present[failed[start : batch.stop]].sum(axis=0)
    column = design.grouping.cluster or design.grouping.unit
    total, rate = int(failed.sum()), held / len(failed)
    p = 2 * np.minimum(bdtr(held_in_failures, total, rate), bdtrc(held_in_failures - 1, total, rate))
    return [
        {
            "unit": f"stretch {block + 1}"
            if design.grouping.block
            else f"{table.row_word} {table.line(block)}"
            if column == ROW
            else f"{column} {design.block_labels[block]}",
            "failed_with": held_in_failures[block] / held[block],
            "failed_without": (total - held_in_failures[block]) / (len(failed) - held[block]),
        }
        for block in np.argsort(p, kind="stable")[:_MOST_NAMED]
        if p[block] < SIGNIFICANCE / design.blocks
    ]


def _regions(ledger: Ledger, failed: np.ndarray, names: list[str]) -> list[dict[str, Any]] | None:
    """The results whose last values lie beyond the other replicates' central 95%. None if failures left no values."""
    found, any_ended = [], False
    for k, name in enumerate(names):
        has_value = ~np.isnan(ledger.values[:, k])
        ended, others = ledger.values[failed & has_value, k], ledger.values[~failed & has_value, k]
        if len(ended) and len(others) >= 20:
            any_ended = True
            lower, upper = np.quantile(others, [0.025, 0.975], method="nearest")
            count, side = max(((ended < lower).sum(), "below"), ((ended > upper).sum(), "above"))
            limit, p = lower if side == "below" else upper, bdtrc(count - 1, len(ended), 0.025)
            if count > len(ended) / 4 and p < SIGNIFICANCE / (2 * len(names)) and np.isfinite(limit):
                found.append({"result": name, "side": side, "limit": limit, "share": count / len(ended)})
    return sorted(found, key=lambda each: -each["share"])[:_MOST_NAMED] if any_ended else None
