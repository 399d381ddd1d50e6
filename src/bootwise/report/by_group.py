"""The results of a run with `--by`, with a row for each group: as a table, as notes and as a forest plot."""

from collections import Counter
from collections.abc import Iterable, Mapping
from itertools import chain
from typing import Any

import numpy as np
import pandas as pd

from bootwise.core.errors import counted, listing
from bootwise.core.numbers import NO_ESTIMATE, percent, with_limits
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


def grouping(summary: Mapping[str, Any]) -> tuple[str, dict[str, dict[str, str]]]:
    """Give the groups' column with `names_by_group`. Features stand as groups do. Another run has neither."""
    names = summary["estimates"]
    if "groups" in summary:
        return summary["groups"]["column"], names_by_group(summary["groups"]["levels"], names)
    features = dict.fromkeys(name.rpartition(":")[0] for name in names)
    return (
        ("feature", names_by_group(features, names)) if summary["analysis"] == "agree" and all(features) else ("", {})
    )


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
    distribution, by_result, ratios = findings.distribution, dict[str, dict[str, Row]](), set[str]()
    for group in distribution.subgroups:
        for estimate in (distribution.estimates[result] for result in group.results[: group.own]):
            name = estimate.name.removeprefix(f"{group.level}:")
            by_result.setdefault(name, {})[f"{column} {group.level}"] = findings.rows[estimate.name]
            ratios |= {name} if estimate.exponential_of else set()
    shown = [each for each in by_result.items() if any(map(has_estimate, each[1].values()))]
    shown.sort(key=lambda each: each[0] not in ratios)
    caption = (
        f"Each group's estimate, with its {percent(findings.rule.level)} interval. Whether two intervals overlap is "
        "not a test of their difference: derive the difference, and read its own interval."
    )
    if len(shown) > _MOST_PANELS:
        caption += f" These are the first {_MOST_PANELS} of {len(shown):,} results."
    panels = [forest_panel(name, rows, name in ratios) for name, rows in shown[:_MOST_PANELS]]
    return [Figure("groups", f"The results by {column}", caption, panels, leading=True)] if panels else []


def forest_panel(name: str, rows: Mapping[str, Row], are_ratios: bool = False) -> Panel:
    """Give a row for each estimate with its interval, by its label. Ratios are set against 1, on a log axis."""
    numbers = np.array([[row[key] for row in rows.values()] for key in ("estimate", "lower", "upper")], dtype=float)
    numbers[:, [not has_estimate(row) for row in rows.values()]] = np.nan
    unit = next(iter(rows.values()))["unit"]
    label = name + (f" ({unit})" if unit else "")
    none = [Layer("vertical", [1], role="reference")] if are_ratios else []
    if len(rows) > _MOST_NAMED:
        ordered, places = numbers[:, np.argsort(numbers[0])], np.arange(len(rows)) + 1
        layers = [Layer("ranges", ordered[1:], places, "faint"), Layer("points", ordered[0], places, "fit")]
        return Panel(label, "Groups, from the lowest", none + layers, log_x=are_ratios)
    notes, layers = [in_one_cell(row) for row in rows.values()], none + interval_rows(numbers)
    return Panel(label, "", layers, log_x=are_ratios, row_labels=list(rows)[::-1], row_notes=notes[::-1])


def in_one_cell(row: Mapping[str, Any]) -> str:
    """Write an estimate and its interval, for a table or a figure."""
    if not has_estimate(row):
        return NO_ESTIMATE
    return with_limits(row) + ("" if row["status"] == "ok" else " (no interval)")
