"""The migration from format 2, which format 1 also passes through.

Those runs have no references, since their default interval was another. The limits that they were saved with stand
under their own rule. Any other level takes today's default, whose references are worked out at the saved estimates.
Nor do they hold their fit, so each estimator makes it from the results that they report.
"""

import io
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import numpy as np
import pandas as pd

from bootwise.core.errors import InputError
from bootwise.core.notes import verbatim
from bootwise.report.references import REFERENCES
from bootwise.report.view import has_failed, with_infinities
from bootwise.resampling.intervals.distribution import Distribution, Row, SavedRows
from bootwise.resampling.intervals.estimate import Estimate
from bootwise.resampling.intervals.methods import DEFAULT, Rule
from bootwise.resampling.saved_fits import ReportedFit
from bootwise.runs.folders.folder import UNREADABLE, RunFolder
from bootwise.runs.plans.analysis import Analysis

_UNREAD = ("is_difference", "shortfall", "spread", "pooled", "included", "monotone_of", "censored", "reading")
"""What an estimate used to record for the default interval."""


def upgraded(state: Mapping[str, Any]) -> dict[str, Any]:
    """Give the content of state/estimates.json as it is now written."""
    estimates = [
        {key: value for key, value in entry.items() if key not in _UNREAD}
        | {"is_spread": bool(entry.get("spread")), "standards": (entry.get("reading") or {}).get("standards")}
        for entry in state["estimates"]
    ]
    return {**state, "estimates": estimates, "references": [], "unbiased": False}


def description_of(summary: Mapping[str, Any]) -> dict[str, Any]:
    """Leave out what depends on the rule for intervals, and the objective of a fit that failed.

    These formats have only the words of each, which will never change.
    """
    if has_failed(summary.get("fit", {})):
        summary = {**summary, "procedure": re.sub(r" \(objective function value [^()]*\)", "", summary["procedure"])}
    notes = [note for note in summary["notes"] if not note.endswith("is rough, and usually too narrow.")]
    return {key: part for key, part in summary.items() if key not in ("interval", "estimates")} | {"notes": notes}


def method_parts(method: str) -> dict[str, Any]:
    """These formats have only the method's name, such as expanded-bca-chi2."""
    parts = method.split("-")
    resampled = next((part for part in parts if part not in (*REFERENCES, "expanded")), None)
    references = [part for part in parts if part in REFERENCES]
    return {"resampled": resampled, "expanded": "expanded" in parts, "references": references}


def reported(folder: RunFolder, summary: Mapping[str, Any], estimates: Sequence[Estimate]) -> ReportedFit:
    """Give all that such a run says of its fit."""
    return ReportedFit({estimate.name: estimate for estimate in estimates}, summary, partial(_individuals, folder))


def _individuals(folder: RunFolder) -> pd.DataFrame | None:
    try:
        table = pd.read_csv(io.BytesIO(folder.read("individuals.csv")), dtype=str, keep_default_na=False)
        return table.drop_duplicates("ID").set_index("ID")
    except (*UNREADABLE, InputError):
        return None


def as_saved(
    distribution: Distribution, summary: Mapping[str, Any], rule: Rule, analysis: Callable[[], Analysis] | None
) -> Distribution:
    """`rule` is the run's own. A run of a Python function has no analysis."""
    if analysis is not None and len(distribution.ledger):
        distribution = replace(distribution, references=_Deferred(distribution, analysis))
    if rule.method != DEFAULT:
        return distribution
    rows = {name: _row(row) for name, row in summary["estimates"].items()}
    for k, estimate in enumerate(distribution.estimates):
        if estimate.naive_of:
            # The summary has only its interval, and the rest follows from its replicates.
            sample = distribution.sample(k)
            counted = {"valid": len(sample.values), "bias": sample.bias} if len(sample.values) else {}
            rows[estimate.name] = counted | _row(summary["estimates"][estimate.naive_of]["naive"])
    return replace(distribution, saved=SavedRows(rule, rows))


def _row(saved: Mapping[str, Any]) -> Row:
    """Put back the numbers that JSON cannot hold."""
    row = dict(with_infinities(saved))
    row |= {key: np.nan for key in ("se", "bias", "lower", "upper", "p") if row.get(key, 0) is None}
    if row["method"]:
        row["method_parts"] = method_parts(row["method"])
    if "notes" in row:
        row["notes"] = list(map(verbatim, row["notes"]))
    if "monte_carlo_error" in row:
        row["monte_carlo_error"] = {k: np.nan if v is None else v for k, v in row["monte_carlo_error"].items()}
    return {key: value for key, value in row.items() if key not in ("estimate", "asymptotic", "unit", "label")}


@dataclass(eq=False)
class _Deferred(Sequence[Any]):
    """References that are worked out when the first is wanted."""

    distribution: Distribution
    analysis: Callable[[], Analysis]

    @cached_property
    def _found(self) -> Sequence[Any]:
        bootstrap, names = self.analysis().bootstrap, [estimate.name for estimate in self.distribution.estimates]
        if names != [estimate.name for estimate in bootstrap.estimates]:
            return [None] * len(names)
        return bootstrap.referenced(replace(self.distribution, estimates=bootstrap.estimates)).references

    def __len__(self) -> int:
        return len(self.distribution.estimates)

    def __getitem__(self, result: Any) -> Any:
        return self._found[result]
