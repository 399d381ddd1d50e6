"""The results of a run with `--by`, with a row for each group: as a table, as notes and as a forest plot."""

from collections import Counter
from collections.abc import Iterable, Mapping
from itertools import chain
from typing import Any

import numpy as np
import pandas as pd

from bootwise.core.errors import counted, listing
from bootwise.core.numbers import NO_ESTIMATE, percent, rounded, span
from bootwise.report.notes import all_worded
from bootwise.resampling.figures import Figure, Layer, Panel, interval_rows
from bootwise.resampling.intervals.distribution import Findings, Row
from bootwise.resampling.subgroups.fits import MOST_SHOWN, GroupedFit

_MOST_PANELS, _MOST_NAMED = 12, 40


def names_by_group(levels: Iterable[str], names: Iterable[str]) -> dict[str, dict[str, str]]:
    """For each level, the full names of its results, by their plain names. Those that few groups have are left out."""
    found: dict[str, dict[str, str]] = {level: {} for level in levels}
    for name in names:
        cuts = [at for at, mark in enumerate(name) if mark == ":" and name[:at] in found]
        if cuts:
            found[name[: cuts[-1]]][name[cuts[-1] + 1 :]] = name
    counts = Counter(plain for own in found.values() for plain in own)
    return {
        level: {plain: name for plain, name in own.items() if 2 * counts[plain] > len(found)}
        for level, own in found.items()
    }


def group_table(groups: Mapping[str, Any], rows: Mapping[str, Mapping[str, Any]]) -> pd.DataFrame:
    """Give groups.csv. `groups` is the summary's entry, and `rows` has every result. A failed fit shows no estimate."""
    table = []
    for level, own in names_by_group(groups["levels"], rows).items():
        results, cells = [rows[name] for name in own.values()], {}
        for plain, row in zip(own, results):
            cells[plain] = row["estimate"] if has_estimate(row) else np.nan
            cells |= {f"{plain}_{key}": row[key] for key in ("se", "lower", "upper")}
        said = chain(groups["notes"].get(level, ()), *(all_worded(row["notes"]) for row in results))
        notes = " ".join(dict.fromkeys(said))
        status = " / ".join(dict.fromkeys(row["status"] for row in results))
        table.append(
            (cells, {"status": status, "valid": min((r["valid"] for r in results), default=0), "notes": notes})
        )
    numbers, about = (pd.DataFrame(part) for part in zip(*table))
    return pd.concat([pd.DataFrame({groups["column"]: groups["levels"]}), numbers, about], axis=1)


def notes_of_groups(fitted: GroupedFit) -> list[str]:
    """Give each note once, with the groups that it is about. Many notes on many groups are only counted."""
    split, about = fitted.split, dict[str, list[str]]()
    for group in split.groups:
        for note in all_worded(group.fitted.notes):
            about.setdefault(note, []).append(f"{split.column} {group.level}")
    notes = [note if len(who) == len(split.levels) else f"{listing(who, 4)}: {note}" for note, who in about.items()]
    if len(split.groups) > MOST_SHOWN and len(notes) > MOST_SHOWN // 2:
        count = sum(bool(group.fitted.notes) for group in split.groups)
        notes = [f"There are notes on the fits of {counted(count, 'group')}, in groups.csv."]
    if len(split.groups) > MOST_SHOWN and fitted.has_figures:
        notes.append(f"Only the first {MOST_SHOWN} groups have figures of their own. Choose others with --where.")
    return notes


def has_estimate(row: Mapping[str, Any]) -> bool:
    """Whether a result's estimate is valid, and not just where a failed fit ended."""
    return bool(row["estimate_status"] == "ok")


def tally_of_groups(groups: Mapping[str, Any], rows: Mapping[str, Mapping[str, Any]]) -> list[str]:
    """Count the groups by what went wrong in them, in place of a note for each."""
    counts = Counter[str]()
    for own in names_by_group(groups["levels"], rows).values():
        results = [rows[name] for name in own.values()]
        if not all(map(has_estimate, results)):
            counts["no valid fit"] += 1
        elif any(row["status"] != "ok" for row in results):
            counts["no interval"] += 1
        elif any(row["failed"] for row in results):
            counts["intervals that leave out some invalid replicates"] += 1
        elif any(row["notes"] for row in results):
            counts["some other note"] += 1
    parts = [f"{count:,} {'has' if count == 1 else 'have'} {what}" for what, count in counts.most_common()]
    return [f"Of the {len(groups['levels']):,} groups, {'; '.join(parts)}. groups.csv has the notes."] if parts else []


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
