"""Words for a model's performance, corrected for optimism."""

from collections.abc import Mapping
from typing import Any

_NAMES = {"auc": "AUC", "r2": "R²", "slope": "Calibration slope"}


def validation_facts(summary: Mapping[str, Any]) -> dict[str, str]:
    """Give a line for each measure in the summary's `validation`. A group's measures are named `LEVEL:NAME`."""
    facts, attempted = {}, summary["replicates"]["attempted"]
    for key, entry in summary.get("validation", {}).items():
        text = "undefined" if entry["apparent"] is None else f"{entry['apparent']:.3f} apparent"
        if entry["corrected"] is not None:
            text += f", {entry['corrected']:.3f} corrected for optimism"
        if lost := attempted - entry["valid"]:
            text += (
                f". This leaves out {lost:,} of {attempted:,} replicates, whose models had no finite prediction for "
                "some row, so it may still be optimistic."
            )
        group, colon, measure = key.rpartition(":")
        facts[group + colon + _NAMES[measure]] = text
    return facts
