"""P-values as text: their cells, their lines above the table, and their sentences for the methods paragraph."""

from collections.abc import Mapping
from decimal import ROUND_CEILING, ROUND_HALF_EVEN, Context, Decimal
from typing import Any

from bootwise.core.errors import listing

_Part = Mapping[str, Any]
_ALTERNATIVES = {
    "both": "two-sided",
    "lower": "one-sided, for a greater value",
    "upper": "one-sided, for a lesser value",
}


def p_text(p: float | None, alpha: float, is_bound: bool = False) -> str:
    """Write two digits, or as many more as keep it on its own side of `alpha`. A bound is rounded up."""
    if p is None:
        return ""
    exact, threshold = Decimal(f"{p:.12g}"), Decimal(f"{alpha:.12g}")
    for digits in range(2, 13):
        shown = Context(digits, ROUND_CEILING if is_bound else ROUND_HALF_EVEN).plus(exact)
        if (shown <= threshold if is_bound else shown < threshold) == (exact < threshold):
            break
    return f"{'< ' if is_bound else ''}{shown:f}"


def p_cells(row: _Part, summary: _Part) -> dict[str, str]:
    """Write one result's tests, by heading."""
    null, excludes, alpha = summary["interval"]["null"], row.get("excludes_null"), 1 - row["level"]
    several = isinstance(null, dict) or (
        null is not None and any(each.get("null", null) != null for each in summary["estimates"].values())
    )
    return {
        "Null": f"{row['null']:g}" if several and row.get("null") is not None else "",
        "Excludes null" if several else f"Excludes {null or 0:g}": ""
        if excludes is None
        else "yes"
        if excludes
        else "no",
        "p": p_text(row.get("p"), alpha, bool(row.get("p_is_bound"))),
        "Permutation p": p_text(row.get("p_permutation"), alpha),
    }


def p_facts(summary: _Part) -> dict[str, str]:
    """Give the lines above the table that say which tests these are."""
    facts, together = {}, "simultaneous" in summary["interval"]
    if any(row.get("p") is not None for row in summary["estimates"].values()):
        source = "simultaneous intervals" if together else "intervals"
        facts["P-values"] = f"{_ALTERNATIVES[summary['interval']['side']]}, from the {source}{_error(summary, 'p')}"
    if test := summary.get("permutation"):
        facts["Permuted"] = f"{test['column']}, {test['shuffled']}; {_tried(test)}{_error(summary, 'p_permutation')}"
        facts["Permuted"] += "; each p is for one result alone" if together else ""
    return facts


def p_sentences(summary: _Part) -> list[str]:
    """Say how the p-values were found."""
    rows, sentences = summary["estimates"], []
    by_null: dict[float, list[str]] = {}
    for name, row in rows.items():
        if row.get("p") is not None:
            by_null.setdefault(row["null"], []).append(name)
    if by_null:
        nulls = [
            f"{null:g}" + (f" for {listing(names)}" if len(names) < len(rows) else "")
            for null, names in by_null.items()
        ]
        sentences.append(
            f"P-values ({_ALTERNATIVES[summary['interval']['side']]}) were found by inverting the intervals, against "
            f"a null value of {', and of '.join(nulls[:8])}{', among others' if len(nulls) > 8 else ''}."
        )
    if by_null and "simultaneous" in summary["interval"]:
        sentences.append("They are thus adjusted for the family-wise error rate.")
    if any(row.get("p_is_bound") for row in rows.values()):
        sentences.append("A p-value beyond the reach of the replicates is given as a bound.")
    if test := summary.get("permutation"):
        sentences.append(
            f"Permutation p-values (two-sided, twice the smaller tail) were found by shuffling {test['column']} "
            f"{test['shuffled']}, in {_tried(test)}."
        )
        if most := max((each["undefined"] for each in test["results"].values() if each["p"]), default=0):
            sentences.append(
                f"Arrangements in which a result was undefined (at most {most:,}) were left out of its test."
            )
    return sentences


def _tried(test: _Part) -> str:
    count = test["arrangements"]
    return f"all {count:,} arrangements (an exact test)" if test["exact"] else f"{count:,} random arrangements"


def _error(summary: _Part, key: str) -> str:
    """The Monte Carlo error of the p-value that is nearest to the threshold, where it matters most."""
    rows = [row for row in summary["estimates"].values() if row["monte_carlo_error"].get(key)]
    if not rows:
        return ""
    row = min(rows, key=lambda row: abs(row[key] + row["level"] - 1))
    return f"; Monte Carlo error {p_text(row['monte_carlo_error'][key], 1)} at p = {p_text(row[key], 1 - row['level'])}"
