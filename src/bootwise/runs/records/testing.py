"""What the tests add to each result's row."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from bootwise.resampling.intervals.distribution import Findings, Row
from bootwise.runs.planning.nulls import OTHERS, Null, nulls_of

TEST_COLUMNS = ("null", "excludes_null", "p", "p_is_bound", "p_permutation")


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
    notes = [f"Shuffling {permutation['column']} never changed it, so its permutation test says nothing."]
    notes *= test["constant"]
    if test["undefined"]:
        notes.append(
            f"The result was undefined in {test['undefined']:,} of the {permutation['arrangements']:,} arrangements, "
            "and its permutation test rests on the others."
        )
    errors = row["monte_carlo_error"] | {"p_permutation": test["monte_carlo_error"]}
    return row | {"p_permutation": test["p"], "monte_carlo_error": errors, "notes": row["notes"] + notes}
