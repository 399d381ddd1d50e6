"""The forest plot of a run with `--by`: each result, group by group."""

import numpy as np

from bootwise.report.by_group import has_estimate
from bootwise.report.numbers import percent, rounded, span
from bootwise.report.withholding import NO_ESTIMATE
from bootwise.resampling.figures import Figure, Layer, Panel, interval_rows
from bootwise.resampling.intervals.distribution import Findings, Row

_MOST_PANELS, _MOST_NAMED = 12, 40


def forest(findings: Findings, column: str | None) -> list[Figure]:
    """Give a panel for each result, with a row for each group."""
    distribution, by_result = findings.distribution, dict[str, dict[str, Row]]()
    for group in distribution.subgroups:
        for name in (distribution.estimates[result].name for result in group.results[: group.own]):
            own = by_result.setdefault(name.removeprefix(f"{group.level}:"), {})
            row = findings.rows[name]
            own[f"{column} {group.level}"] = row if has_estimate(row) else row | {"estimate": np.nan}
    shown = [each for each in by_result.items() if not all(np.isnan(row["estimate"]) for row in each[1].values())]
    caption = (
        f"Each group's estimate, with its {percent(findings.rule.level)} interval. Whether two intervals overlap is "
        "not a test of their difference: derive the difference, and read its own interval."
    )
    if len(shown) > _MOST_PANELS:
        caption += f" These are the first {_MOST_PANELS} of {len(shown):,} results."
    panels = [_panel(name, rows) for name, rows in shown[:_MOST_PANELS]]
    return [Figure("groups", f"The results by {column}", caption, panels, leading=True)] if panels else []


def _panel(name: str, rows: dict[str, Row]) -> Panel:
    numbers = np.array([[row[key] for row in rows.values()] for key in ("estimate", "lower", "upper")], dtype=float)
    unit = next(iter(rows.values()))["unit"]
    label = name + (f" ({unit})" if unit else "")
    if len(rows) > _MOST_NAMED:
        ordered, places = numbers[:, np.argsort(numbers[0])], np.arange(len(rows)) + 1
        layers = [Layer("ranges", ordered[1:], places, "faint"), Layer("points", ordered[0], places, "fit")]
        return Panel(label, "Groups, from the lowest", layers)
    notes = [_in_figures(row) for row in rows.values()]
    return Panel(label, "", interval_rows(numbers), row_labels=list(rows)[::-1], row_notes=notes[::-1])


def _in_figures(row: Row) -> str:
    se = row["se"] if np.isfinite(row["se"]) else None
    if np.isnan(row["estimate"]):
        return NO_ESTIMATE
    if row["status"] != "ok":
        return f"{rounded(row['estimate'], se)} (no interval)"
    lower, upper = (None if np.isnan(row[side]) else row[side] for side in ("lower", "upper"))
    return f"{rounded(row['estimate'], se)} ({span(lower, upper, se)})"
