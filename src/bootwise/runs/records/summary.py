"""The content of summary.json."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from bootwise.core.errors import listing
from bootwise.core.notes import Note
from bootwise.core.reasons import Reason
from bootwise.report.by_group import notes_of_groups
from bootwise.report.notes import all_worded, worded
from bootwise.resampling.estimator import Fitted
from bootwise.resampling.failures import failure_patterns
from bootwise.resampling.intervals.distribution import Distribution, Findings, Row
from bootwise.resampling.intervals.sample import FEW
from bootwise.resampling.ledger import failure_counts
from bootwise.resampling.requirements import Requirement, verdicts
from bootwise.resampling.sampling.schemes import DRAWING_SCHEMES, series_of
from bootwise.resampling.subgroups.fits import GroupedFit
from bootwise.runs.plans.analysis import Analysis
from bootwise.runs.plans.dependence import block_notes
from bootwise.runs.plans.plan import FORMAT
from bootwise.runs.plans.settings import OTHERS, Null, nulls_of
from bootwise.tables.table import natural

FEW_UNITS = 8
_FAR_LEVEL = 0.99
_VARYING_UNITS = (*DRAWING_SCHEMES, "wild")
NUMBERS = ("estimate", "se", "bias", "lower", "upper")
TEST_COLUMNS = ("null", "excludes_null", "p", "p_is_bound", "p_permutation")


def describe(analysis: Analysis, distribution: Distribution, provenance: Mapping[str, Any]) -> dict[str, Any]:
    """All of the summary that does not depend on the rule for intervals."""
    fitted, ledger = analysis.fitted, distribution.ledger
    failed = failure_counts(ledger.statuses(), distribution.reasons)
    counts = {
        "requested": analysis.plan.settings.replicates,
        "attempted": len(ledger),
        "valid": len(ledger) - sum(failed.values()),
        "failed": failed,
        "flagged": ledger.flag_counts(),
        "exceptions": ledger.exceptions(),
    }
    description = {
        "format": FORMAT,
        "analysis": analysis.plan.estimator.kind,
        **_words(fitted),
        "design": _design(analysis),
        **_groups(analysis),
        "replicates": counts,
        **({} if fitted.fit is None else {"fit": fitted.fit}),
        **fitted.summary_entries(ledger),
        **({"require": {"limits": limits}} if (limits := analysis.plan.estimator.requirements) else {}),
        "failure_patterns": failure_patterns(analysis.bootstrap, distribution, analysis.study.table),
        "history": [],
        "provenance": provenance,
        "notes": [
            *analysis.study.table.notes,
            *(notes_of_groups(fitted) if isinstance(fitted, GroupedFit) else fitted.notes),
            *run_notes(analysis, counts),
        ],
    }
    return dict(plain(description))


def _words(fitted: Fitted) -> dict[str, Any]:
    """An estimator with no words of its own is described by the names of its results."""
    if fitted.title:
        return {"title": fitted.title, "procedure": fitted.procedure, "facts": fitted.facts}
    names = [estimate.name for estimate in fitted.estimates]
    procedure = f"The analysis estimated {listing(names, 8)}."
    return {"title": f"Bootstrap of {listing(names, 3)}", "procedure": procedure, "facts": {}}


def _groups(analysis: Analysis) -> dict[str, Any]:
    by, table, fitted = analysis.plan.settings.by, analysis.study.table, analysis.fitted
    if by is None:
        return {}
    if isinstance(fitted, GroupedFit):
        notes = {group.level: group.fitted.notes for group in fitted.groups if group.fitted.notes}
        return {"groups": {"column": table.column(by), "levels": fitted.split.levels, "notes": notes}}
    return {"groups": {"column": table.column(by), "levels": sorted(set(table.labels(by)), key=natural), "notes": {}}}


def summarise(description: Mapping[str, Any], findings: Findings, null: Null) -> dict[str, Any]:
    """Give the whole summary: the run's description, with the intervals under one rule."""
    rule, counts = findings.rule, findings.distribution.ledger.infinite_counts()
    rows = {
        name: plain(row | {"infinite": _infinities(row), "infinite_replicates": count})
        for (name, row), count in zip(tested(findings, null, description.get("permutation")).items(), counts)
    }
    for estimate in findings.distribution.estimates:
        if estimate.naive_of is not None:
            naive = rows.pop(estimate.name)
            rows[estimate.naive_of]["naive"] = {key: naive[key] for key in ("status", "method", "se", "lower", "upper")}
    parts = dict(plain(description))
    last = {key: parts.pop(key) for key in ("provenance", "notes")}
    interval = vars(rule) | {"null": null}
    if family := findings.family:
        interval["simultaneous"] = {"results": family.values.shape[1], "level_of_each": family.shared_rule.level}
    if "require" in parts:
        parts["require"] |= {
            "verdicts": verdicts([Requirement(*limit) for limit in parts["require"]["limits"]], findings.rows)
        }
    summary: dict[str, Any] = parts | {"interval": interval, "estimates": rows} | last
    return summary | {"notes": summary["notes"] + all_worded(rule_notes(summary))}


def description_of(summary: Mapping[str, Any]) -> dict[str, Any]:
    """Take from a summary what `summarise` added."""
    notes = summary["notes"][: len(summary["notes"]) - len(rule_notes(summary))]
    return {key: part for key, part in summary.items() if key not in ("interval", "estimates")} | {"notes": notes}


def _infinities(row: Row) -> dict[str, str]:
    """The numbers that are null because they are infinite, as text that Python, R and JavaScript read as a number."""
    return {key: "Infinity" if row[key] > 0 else "-Infinity" for key in NUMBERS if math.isinf(row[key])}


def rule_notes(summary: Mapping[str, Any]) -> list[Note]:
    """Warn of too few units. The other methods warn by result."""
    design, method = summary["design"], summary["interval"]["method"]
    count, given = (
        design["clusters"] or design["units"],
        any(r["status"] == "ok" for r in summary["estimates"].values()),
    )
    rough = method in ("expanded-bca", "expanded-percentile", "double") and design["scheme"] in _VARYING_UNITS
    notes = []
    if given and rough and count < FEW_UNITS:
        notes.append(Note("runs.rough", count=count, clustered=bool(design["clusters"]), method=method))
    each = summary["interval"].get("simultaneous", {}).get("level_of_each", 0)
    if given and each > _FAR_LEVEL and count < FEW * len(summary.get("groups", {}).get("levels", [""])):
        notes.append(Note("runs.far_tails"))
    return notes


def plain(content: Any) -> Any:
    """Strict JSON's types, with None for what is undefined or infinite."""
    if isinstance(content, float | np.floating):
        return float(content) if math.isfinite(content) else None
    if isinstance(content, Note):
        return worded(content)
    if isinstance(content, dict):
        return {str(key): plain(item) for key, item in content.items()}
    if isinstance(content, list | tuple | range | np.ndarray | pd.Series):
        return [plain(item) for item in content]
    return content.item() if isinstance(content, np.generic) else content


def _design(analysis: Analysis) -> dict[str, Any]:
    study, plan = analysis.study, analysis.plan
    design, grouping = study.design, study.design.grouping
    sizes = dict(zip(design.stratum_labels, (series_of(design) if grouping.block else design.strata).sizes))
    return {
        "source": study.table.title,
        "unit": grouping.unit,
        "units": design.units,
        "rows": len(study.table),
        **({} if plan.estimator.row_word == "row" else {"row_word": plan.estimator.row_word}),
        "rows_left_out": study.left_out,
        "where": plan.settings.where,
        "cluster": grouping.cluster,
        "clusters": design.blocks if grouping.cluster else None,
        "strata_columns": grouping.strata,
        "strata": sizes if grouping.strata else None,
        **({"samples": sizes} if grouping.independent else {}),
        **({"block": grouping.block, "stretches": design.blocks} if grouping.block else {}),
        "scheme": plan.settings.scheme,
        "resamples": plan.resamples and plan.resamples.path.name,
    }


def run_notes(analysis: Analysis, counts: Mapping[str, Any]) -> list[Note]:
    """The notes on the design and the replicates. `counts` is the summary's `replicates`."""
    blocks = block_notes(analysis.fitted, analysis.study.design) if counts["attempted"] else ()
    return [*analysis.notes, *_design_notes(analysis), *blocks, *_attempt_notes(counts)]


def _design_notes(analysis: Analysis) -> list[Note]:
    design, settings = analysis.study.design, analysis.plan.settings
    sizes = design.strata.sizes
    if not settings.replicates or settings.scheme not in _VARYING_UNITS or sizes.min() > 1:
        return []
    if sizes.max() == 1:
        return [Note("runs.one_block", stratified=design.blocks > 1, clustered=design.clustered)]
    if design.grouping.independent:
        return [Note("runs.lone_sample", samples=design.stratum_labels[sizes == 1])]
    return [Note("runs.lone_stratum", strata=design.stratum_labels[sizes == 1], clustered=design.clustered)]


def _attempt_notes(counts: Mapping[str, Any]) -> list[Note]:
    notes = [
        Note("runs.raised", type=e["type"], count=e["count"], message=e["first_message"]) for e in counts["exceptions"]
    ]
    if 0 < counts["attempted"] < counts["requested"]:
        notes.insert(0, Note("runs.stopped", attempted=counts["attempted"]))
    elif counts["failed"]:
        notes.append(Note("runs.conditional"))
    return notes


def has_estimate(distribution: Distribution) -> bool:
    """Say whether any result is valid on the original data."""
    return any(estimate.reason == Reason.ok for estimate in distribution.estimates)


def tested(findings: Findings, null: Null, permutation: Mapping[str, Any] | None) -> dict[str, Row]:
    """Give the rows with their p-values. `permutation` is that part of the summary, if there is one."""
    rows, nulls = dict(findings.rows), _nulls(findings, null)
    for result, (name, row) in enumerate(findings.rows.items()):
        if null is not None:
            rows[name] = row = _against(row, findings, result, nulls.get(name))
        if permutation is not None:
            rows[name] = _permuted(row, permutation["results"][name], permutation)
    return rows


@np.errstate(over="ignore")
def _nulls(findings: Findings, null: Null) -> dict[str, float]:
    """An odds or rate ratio that is not itself named takes its coefficient's null value, transformed: 1 for 0."""
    names = list(findings.rows)
    nulls = nulls_of(null, names)
    named = nulls_of({k: v for k, v in null.items() if k != OTHERS}, names) if isinstance(null, dict) else {}
    for k, own in enumerate(findings.distribution.estimates):
        if own.exponential_of is not None and (coefficient := names[k + own.exponential_of]) in nulls:
            nulls[own.name] = named.get(own.name, float(np.exp(nulls[coefficient])))
    return nulls


def _against(row: Row, findings: Findings, result: int, null: float | None) -> Row:
    excludes, p, error, is_bound = None, math.nan, math.nan, None
    if null is not None and row["status"] == "ok":
        excludes = row["lower"] > null or row["upper"] < null
        p, error, is_bound = findings.p_value(result, null, excludes)
    errors = row["monte_carlo_error"] | {"p": error}
    return row | {"null": null, "excludes_null": excludes, "p": p, "p_is_bound": is_bound, "monte_carlo_error": errors}


def _permuted(row: Row, test: Mapping[str, Any], permutation: Mapping[str, Any]) -> Row:
    notes = [Note("runs.unshuffled", column=permutation["column"])] if test["constant"] else []
    if test["undefined"]:
        notes.append(Note("runs.undefined", undefined=test["undefined"], arrangements=permutation["arrangements"]))
    errors = row["monte_carlo_error"] | {"p_permutation": test["monte_carlo_error"]}
    return row | {"p_permutation": test["p"], "monte_carlo_error": errors, "notes": row["notes"] + notes}
