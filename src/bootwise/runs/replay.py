"""`replay`: run again from the folder alone, and compare with what it holds."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np

from bootwise.core.errors import InputError, listing
from bootwise.report.numbering import Numbering
from bootwise.report.sections import Section
from bootwise.report.view import with_infinities
from bootwise.resampling.intervals.distribution import Distribution
from bootwise.runs.execution import begin
from bootwise.runs.folders import audit
from bootwise.runs.folders.folder import SUMMARY, RunFolder
from bootwise.runs.folders.storage import JACKKNIFE, REPLICATES, shown_jackknife, shown_replicates
from bootwise.runs.plans.analysis import prepare
from bootwise.runs.plans.machine import Machine
from bootwise.runs.plans.plan import Plan
from bootwise.runs.records.provenance import changed_files, changed_settings, changed_software
from bootwise.runs.records.summary import NUMBERS
from bootwise.runs.results.saved import saved_distribution
from bootwise.runs.results.supplement import Supplement

ROUNDING = 0.01
"""The standard errors that a value may move. A fit stops within about a thousandth of one, by processor."""
_VERDICTS = {
    "identical": "The replay is identical: every replicate, estimate and limit is the same to the last bit.",
    "rounding": f"The replay is equal within rounding: no value moved by more than {ROUNDING:g} standard errors.",
    "revised": "The replay has the same replicates and estimates. The default interval has been revised since this run "
    "was saved, so its limits are not the same. Run its plan again to get the new ones.",
    "different": "The replay is different.",
}


def replayed(folder: RunFolder, plan: Plan, machine: Machine) -> Supplement:
    """Run the plan again, and say how it differs.

    A change that an edited input causes is never put down to rounding.
    """
    reported, saved = folder.summary(), _as_shown(folder)
    with folder.reading(SUMMARY):
        before = reported["provenance"]
        edited, line = changed_files(plan, before), audit.entry("replayed", folder.path, before)
    software, added, revised, numbering = [], [], False, Numbering()
    try:
        analysis = prepare(plan)
    except InputError as error:
        if not edited:
            raise
        differences, largest = [f"It cannot run: {error}"], np.inf
    else:
        again = begin(analysis, machine, None)
        after, numbering = again.description["provenance"], again.numbering()
        with folder.reading(SUMMARY):
            edited, software = edited + changed_settings(before, after), changed_software(before, after)
            new, rows = again.distribution, again.summary()["estimates"]
            if not edited and reported["estimates"].keys() < rows.keys():
                added = [name for name in rows if name not in reported["estimates"]]
                new, rows = _without(new, added), {name: row for name, row in rows.items() if name not in added}
            differences, largest = _differences(saved, reported["estimates"], new, rows)
            if largest > ROUNDING and _has_earlier_default(reported):
                revised = (
                    _differences(saved, reported["estimates"], new, rows, ("estimate", "se", "bias"))[1] <= ROUNDING
                )
    outcome = "identical" if not differences else "rounding" if largest <= ROUNDING and not edited else "different"
    outcome = "revised" if revised and not edited else outcome
    audit.append(folder.path, line | {"outcome": outcome})
    content = {"outcome": outcome, "changed": edited + software, "differences": differences, "largest_in_se": largest}
    facts = {"Changed": listing(edited + software, 20) or "no input, setting, version or code"}
    if added:
        facts["Not compared"] = f"{listing(added)}, which this release gives and the run does not have"
    content["edited_results"] = results = list(filter(folder.has_changed, (SUMMARY, REPLICATES, JACKKNIFE)))
    if results:
        facts["Edited since the run"] = listing(results)
    section = Section(f"Replay of {folder.path}", facts, notes=differences, lead=_VERDICTS[outcome])
    return Supplement("replay", section.heading, content, [section], numbering)


def _as_shown(folder: RunFolder) -> Distribution:
    """Read the distribution with the values that a reader of its tables would see, if those were edited."""
    saved = saved_distribution(folder)
    with suppress(InputError):
        if folder.has_changed(REPLICATES):
            values = shown_replicates(folder, saved.estimates, len(saved.ledger))
            saved = replace(saved, ledger=replace(saved.ledger, values=values))
    with suppress(InputError):
        if folder.has_changed(JACKKNIFE):
            values = shown_jackknife(folder, saved.estimates, saved.jackknife.labels)
            saved = replace(saved, jackknife=replace(saved.jackknife, values=values))
    return saved


def _without(whole: Distribution, names: Sequence[str]) -> Distribution:
    kept = [k for k, estimate in enumerate(whole.estimates) if estimate.name not in names]
    return replace(whole.only(kept), jackknife=replace(whole.jackknife, values=whole.jackknife.values[:, kept]))


def _has_earlier_default(summary: dict[str, Any]) -> bool:
    """Whether its limits are by the default of an earlier release."""
    return bool(summary["interval"]["method"] == "auto" and summary["format"] < 3)


def _differences(
    old: Distribution,
    reported: dict[str, Any],
    new: Distribution,
    rows: dict[str, Any],
    compared: Sequence[str] = NUMBERS,
) -> tuple[list[str], float]:
    """Give a sentence for each kind of difference, and the largest difference in standard errors."""
    if not reported and not rows:
        return [], 0.0
    if list(rows) != list(reported) or new.ledger.values.shape != old.ledger.values.shape:
        return ["The results, or the number of replicates, are not the same."], np.inf
    numbers = [
        np.array([[row[key] for key in compared] for row in map(with_infinities, table.values())], float).T
        for table in (reported, rows)
    ]
    asymptotic = [(row["asymptotic"] or {}).get("se") for row in reported.values()]
    errors = np.where(np.isnan(numbers[0][1]), np.array(asymptotic, float), numbers[0][1])
    # A naive result has no row of its own in a summary, and is measured by the one that it repeats.
    places = {name: k for k, name in enumerate(rows)}
    shown = np.array([places[estimate.naive_of or estimate.name] for estimate in new.estimates])
    for k in np.flatnonzero(old.ledger.infinite_counts()).tolist():
        errors[shown[k]] = old.ledger.finite_spread(k)
    scale = np.fmax(errors, 1e-9 * np.abs(np.where(np.isinf(numbers[0][0]), 0, numbers[0][0])))
    pairs = {
        "estimates, standard errors and limits": (*numbers, np.arange(len(rows))),
        "replicates' values": (old.ledger.valid_values(), new.ledger.valid_values(), shown),
        "leave-one-out values": (old.jackknife.values, new.jackknife.values, shown),
    }
    found, largest = _changed_tests(
        reported, rows, ["p", "p_permutation"] if "lower" in compared else ["p_permutation"]
    )
    for what, (first, second, columns) in pairs.items():
        moved = _moved(first, second, scale[columns])
        if moved.any():
            worst = list(rows)[columns[moved.max(axis=0).argmax()]]
            size = f"by up to {moved.max():.2g} standard errors"
            size = size if np.isfinite(moved).all() else "some in being defined or finite"
            found.append(f"{np.count_nonzero(moved):,} of the {moved.size:,} {what} differ, {size} ({worst}).")
            largest = max(largest, float(moved.max()))
    return found, largest


def _changed_tests(reported: dict[str, Any], rows: dict[str, Any], keys: Sequence[str]) -> tuple[list[str], float]:
    """Compare the p-values that the run has. A move within the Monte Carlo error is put down to rounding."""
    changed, largest = [], 0.0
    for name, row in reported.items():
        for key in keys:
            if key in row and (then := row[key]) != (now := rows[name].get(key)):
                changed.append(f"{key} of {name}")
                error = row["monte_carlo_error"][key] or 1e-6
                largest = max(largest, np.inf if None in (then, now) else ROUNDING * abs(now - then) / error)
    return [f"These p-values differ: {listing(changed)}."] if changed else [], largest


def _moved(first: np.ndarray, second: np.ndarray, scale: np.ndarray) -> np.ndarray:
    if first.shape != second.shape:
        return np.full(max(first.shape, second.shape), np.inf)
    with np.errstate(all="ignore"):
        distance = np.abs(first - second) / scale
    same = (first == second) | np.isnan(first) & np.isnan(second)
    return np.where(same, 0, np.where(np.isnan(distance), np.inf, distance))
