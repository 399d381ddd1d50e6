"""The migration from format 1.

That format has no checksums, and its values are in replicates.csv and jackknife.csv alone. So the files are held
against each other: the tables and the state must give the numbers that the summary has.
"""

import json
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np

from bootwise.core.errors import InputError
from bootwise.core.reasons import Reason
from bootwise.report.run_page import run_sections
from bootwise.report.view import with_infinities
from bootwise.resampling.estimator import Request
from bootwise.resampling.intervals.distribution import Distribution, Findings
from bootwise.resampling.intervals.estimate import Estimate
from bootwise.runs.folders import format_2
from bootwise.runs.folders.folder import START, SUMMARY, RunFolder
from bootwise.runs.folders.storage import (
    ESTIMATES,
    JACKKNIFE,
    LEDGER,
    assembled,
    read_arrays,
    read_estimates,
    replicates_file,
    shown_jackknife,
    shown_replicates,
)
from bootwise.runs.plans.settings import Settings
from bootwise.runs.records.labels import Labels, identifies, identifying_labels
from bootwise.runs.records.provenance import changed_files, changed_plan
from bootwise.runs.records.summary import summarise
from bootwise.tables.selection import names_in

_DIGITS, _OF_ERROR = 1e-8, 1e-4
"""How far a number may move, as a share of itself and of its standard error. A spreadsheet saves about 9 digits."""


def read_distribution(folder: RunFolder) -> Distribution:
    """Read a run of format 1, taking its values from the two tables."""
    with folder.reading(ESTIMATES):
        state = format_2.upgraded(json.loads(folder.read(ESTIMATES)))
        estimates, labels = read_estimates(state), list(state["left_out"])
    arrays = read_arrays(folder)
    with folder.reading(LEDGER):
        valid = arrays["reasons"] == Reason.ok
    with folder.reading(SUMMARY):
        reported = list(folder.summary()["estimates"])
    if reported != [estimate.name for estimate in estimates]:
        raise folder.damaged(f"{ESTIMATES} and {SUMMARY} name different results, so one has changed")
    values, left_out = shown_replicates(folder, estimates, len(valid)), shown_jackknife(folder, estimates, labels)
    if values.shape != valid.shape or np.isnan(values[valid]).any():
        raise folder.damaged(f"{replicates_file(estimates)} lacks values that {LEDGER} says it had")
    with folder.reading(f"{ESTIMATES} or {LEDGER}"):
        return assembled(folder, state, arrays, values, left_out)


def verify(folder: RunFolder, summary: Mapping[str, Any], distribution: Distribution) -> None:
    """Refuse a folder whose files disagree, and name those that could be the cause."""
    began = folder.start().provenance
    with folder.reading(f"{SUMMARY} or {START}"):
        record = summary["provenance"]
        if any(record[key] != began[key] for key in ("seed", "settings", "estimator", "rows_sha256")):
            raise folder.damaged(f"{SUMMARY} and {START} record different runs, so one has changed")
    with folder.reading(f"{SUMMARY} or {ESTIMATES}"):
        rule = Settings(**record["settings"]).rule
        rule = replace(rule, method="expanded-bca") if rule.method == "auto" else rule
        again = summarise(format_2.description_of(summary), Findings(distribution, rule), None)
        run_sections(again, [], distribution.reasons)
        counted = summary["replicates"]["attempted"] == len(distribution.ledger)
        for name, row in summary["estimates"].items():
            if moved := _disagreement(with_infinities(row), with_infinities(again["estimates"][name]), counted):
                suspects = {
                    "estimate": ESTIMATES,
                    "count": LEDGER,
                    "standard error or bias": replicates_file(distribution.estimates),
                    "interval": f"{JACKKNIFE}, {replicates_file(distribution.estimates)} or {ESTIMATES}",
                }
                raise folder.damaged(
                    f"{suspects[moved]} no longer gives the {moved} of {name} that {SUMMARY} has, so one has changed"
                )


def _disagreement(then: Mapping[str, Any], now: Mapping[str, Any], counted: bool) -> str | None:
    """The first kind of number that differs. A limit that a floor of the earlier default set cannot be made again."""
    size, error = (abs(x) if x is not None and np.isfinite(x) else 0 for x in (now["estimate"], now["se"]))

    def differ(first: Mapping[str, Any], second: Mapping[str, Any], *keys: str) -> bool:
        pair = [np.array([row.get(key) for key in keys], float) for row in (first, second)]
        return not np.allclose(pair[0], pair[1], _DIGITS, _DIGITS * size + _OF_ERROR * error, equal_nan=True)

    floors = format_2.method_parts(then["method"] or "")["references"]
    limits = ["lower", "upper"] if not floors else ["lower"] if floors == ["chi2"] and "unbounded" not in then else []
    found = {
        "estimate": differ(then, now, "estimate") or differ(then["asymptotic"] or {}, now["asymptotic"] or {}, "se"),
        "count": not counted or then["valid"] != now["valid"],
        "standard error or bias": differ(then, now, "se", "bias"),
        "interval": differ(then, now, *limits),
    }
    return next((kind for kind, moved in found.items() if moved), None)


def read_labels(folder: RunFolder, left_out: Sequence[str], estimates: Sequence[Estimate]) -> Labels:
    """This format does not list them all, so they come from its data where those can be read as they were."""
    summary = folder.summary()
    with suppress(InputError):
        plan = folder.plan()
        if not changed_files(plan, summary["provenance"]) and not changed_plan(plan, summary["provenance"]):
            request = Request(plan.source, plan.settings.grouping, plan.settings.where, summary["design"]["scheme"])
            request = replace(request, earlier=format_2.reported(folder, summary, estimates))
            return identifying_labels(plan, plan.estimator.study(request))
    design, order = summary["design"], summary["provenance"]["unit_order"]
    labels: dict[str, list[str]] = {"ID": []} if summary["analysis"] == "pk" else {}
    if design["unit"] != "row":
        labels[design["unit"]] = [] if isinstance(order, str) else list(order)
    if design["cluster"]:
        labels[design["cluster"]] = list(left_out)
    if len(design["strata_columns"]) == 1 and identifies(column := design["strata_columns"][0]):
        labels.setdefault(column, list(design["strata"]))
    return {name: [] for name in names_in(design["where"]) if identifies(name)} | labels
