"""What a check is, and the two that suit every estimator: influence, and sensitivity to the seed."""

import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from bootwise.core import shell
from bootwise.core.errors import counted, listing
from bootwise.core.notes import Note
from bootwise.core.numbers import two_digits
from bootwise.resampling.figures import Figure, Layer, Panel
from bootwise.resampling.intervals.distribution import Distribution, Row
from bootwise.resampling.ledger import Ledger
from bootwise.tables.numbers import read_number

STEADY = 0.1
"""A limit is steady when its standard deviation over seeds is this share of the standard error."""
_SHOWN = 15
_FINITE_SPREAD = Note("resampling.finite_spread")


@dataclass(frozen=True)
class CheckRequest:
    """A finished bootstrap, and the user's options for checking its model."""

    distribution: Distribution
    seed: int
    simulations: int
    statistics: Sequence[str]
    """What the user wants compared between the data and the simulations, in the estimator's own notation."""
    where: str | None
    """The run's choice of rows, which any advice to leave out more must keep."""


@dataclass(frozen=True)
class Check:
    """What one check found, for people and for JSON."""

    key: str
    title: str
    content: Any
    """The findings as plain values, which go under `key` in the JSON."""
    verdict: str
    """One sentence, which claims no more than the check shows."""
    rows: Sequence[Mapping[str, str]] = ()
    figures: Sequence[Figure] = ()
    remarks: Sequence[Note] = ()
    more: Mapping[str, Any] = field(default_factory=dict)
    """Further entries for the top level of the JSON."""
    tables: Mapping[str, pd.DataFrame] = field(default_factory=dict)
    """Tables to save beside the page, by file name without its ending."""
    concern: str | None = None
    """What it found amiss, as a short clause. It is empty if there was nothing, and None if it made no judgement."""


def exclusion(column: str, labels: Sequence[str], where: str | None, among: Sequence[str] = ()) -> str:
    """The --where that would run again without these. They are text unless all that they are `among` are numbers."""
    name = column if re.fullmatch(r"[A-Za-z_]\w*", column) else f"`{column}`"
    numeric = all(_is_plain_number(label) for label in among)
    tests = [f"{name} != {label if numeric else _quoted(label)}" for label in labels]
    return " and ".join(([f"({where})"] if where else []) + tests)


def _is_plain_number(label: str) -> bool:
    """Whether no other label can be the same number, as 01 is beside 1."""
    number = read_number(label, ".")
    return number is not None and f"{number:g}" == label


def how_to_exclude(where: str) -> Note:
    """Tell the user how to run again with this --where."""
    return Note("resampling.exclusion", where=shell.quoted(where))


def _quoted(label: str) -> str:
    return f"'{label}'" if '"' in label else f'"{label}"'


def influence(distribution: Distribution, covariance: np.ndarray | None, word: str) -> tuple[Check, list[int]]:
    """Cook's distance Δ' C⁻¹ Δ / p for each deletion, and the deletions over 4 / n.

    C is the model's own covariance if it has one. Otherwise each result is measured by its bootstrap variance.
    A deletion that makes a result infinite is at an infinite distance.
    """
    jackknife, estimates = distribution.jackknife, np.array([e.value for e in distribution.estimates])
    spreads = np.array([distribution.ledger.finite_spread(k) for k in range(len(estimates))])
    covariance = None if covariance is None or not np.isfinite(covariance).all() else covariance
    if covariance is not None:
        spreads = np.append(np.sqrt(np.abs(np.diag(covariance))), np.zeros(len(estimates) - len(covariance)))
    used = np.flatnonzero(spreads > 1e-12 * np.abs(estimates))
    if not len(used):
        finite = " is finite and" if np.isinf(estimates).any() else ""
        return Check("influence", "Influence", [], f"No result{finite} varies, so influence cannot be measured."), []
    shifts = (jackknife.values[:, used] - estimates[used]) / spreads[used]
    weighed = known = np.where(np.isfinite(shifts), shifts, 0)
    if covariance is not None:
        weighed = known @ np.linalg.pinv(covariance[np.ix_(used, used)] / np.outer(spreads[used], spreads[used]), 1e-9)
    cook = np.where(np.isnan(shifts).all(axis=1), np.nan, (known * weighed).sum(axis=1) / len(used))
    cook[np.isinf(shifts).any(axis=1)] = np.inf
    order, moved = np.argsort(-np.nan_to_num(cook, nan=np.inf), kind="stable"), np.abs(np.nan_to_num(shifts)).argmax(1)
    content = [
        {
            "unit": jackknife.labels[i],
            "cook": cook[i],
            "most_moved": distribution.estimates[used[moved[i]]].name,
            "shift_in_se": shifts[i, moved[i]],
            "infinite": bool(np.isinf(cook[i])),
        }
        for i in order
    ]
    limit = 4 / len(cook)
    flagged = [int(i) for i in order if not cook[i] <= limit]
    verdict = f"No {word} has a Cook's distance above 4/n = {limit:.2g}."
    if flagged:
        names = listing(jackknife.labels[i] + (" (its fit failed)" if np.isnan(cook[i]) else "") for i in flagged)
        verdict = f"Leaving out {word} {names} moves the estimates by more than a Cook's distance of 4/n = {limit:.2g}."
    rows = [
        {
            word: each["unit"],
            "Cook's distance": two_digits(each["cook"]),
            "Moves most": each["most_moved"],
            "By, in SE": f"{each['shift_in_se']:+.2f}".replace("inf", "∞"),
        }
        for each in content[:5]
        if not np.isnan(each["cook"])
    ]
    top = order[:_SHOWN][::-1]
    layers = [
        Layer("ranges", [np.zeros(len(top)), cook[top]], range(len(top)), "faint"),
        Layer("points", cook[top], range(len(top))),
    ]
    panel = Panel(
        "Cook's distance",
        word,
        [*layers, Layer("vertical", [limit], role="interval", label="4/n")],
        row_labels=[jackknife.labels[i] for i in top],
        row_notes=["the fit failed" if np.isnan(cook[i]) else two_digits(cook[i]) for i in top],
    )
    figure = Figure(
        "influence", "Influence", "An influential unit is not therefore wrong. Check its records first.", [panel]
    )
    remarks = [_FINITE_SPREAD] if covariance is None and distribution.ledger.infinite_counts()[used].any() else []
    return Check(
        "influence", "Influence", content, verdict, rows, [figure], remarks, concern=_sway(content, word)
    ), flagged


def _sway(deletions: Sequence[Mapping[str, Any]], word: str) -> str:
    """Some units pass 4/n in nearly every study. A concern is one that moves a result by its standard error."""
    worst = max(deletions, key=lambda each: np.nan_to_num(abs(each["shift_in_se"])))
    if (shift := abs(worst["shift_in_se"])) > 1:
        return f"without {word} {worst['unit']}, {worst['most_moved']} " + (
            f"moves by {shift:.1f} standard errors" if shift < np.inf else "is infinite"
        )
    failed = [each["unit"] for each in deletions if np.isnan(each["cook"])]
    return f"the fit fails without {word} {listing(failed, 3)}" if failed else ""


def seed_sensitivity(runs: Sequence[Mapping[str, Row]], ledger: Ledger) -> Check:
    """Measure how far each limit moves with the seed.

    `runs` are the rows of the run itself, whose `ledger` this is, and then of each further seed.
    """
    content: dict[str, dict[str, Any]] = {}
    replicates = len(ledger)
    for k, name in enumerate(runs[0]):
        own = [run[name] for run in runs]
        if all(row["status"] == "ok" for row in own) and (found := _movement(own, ledger.finite_spread(k), replicates)):
            content[name] = found
    wavering = [
        f"{name} ({side})"
        for name, each in content.items()
        for side, count in each["unbounded"].items()
        if count < len(runs)
    ]
    doubt = f" Whether there is a limit at all depends on the seed, for {listing(wavering)}." if wavering else ""
    measured = [name for name in content if content[name]["range_in_se"] is not None]
    if measured and (unmeasured := [name for name in content if name not in measured]):
        doubt += f" Not measured, for want of finite limits or replicates: {listing(unmeasured)}."
    if not measured:
        verdict = "No result varies and has a finite limit under every seed, so none can be compared."
        return Check("seeds", "Seed sensitivity", content, verdict + doubt)
    ranked = sorted(measured, key=lambda name: -content[name]["range_in_se"])
    most = max(content[name]["replicates_needed"] for name in ranked)
    every = "every finite limit" if any(each["unbounded"] for each in content.values()) else "every limit"
    remedy = (
        f"about {most:,} replicates would steady" if most > replicates else f"{replicates:,} replicates already steady"
    )
    verdict = (
        f"Over {counted(len(runs) - 1, 'further seed')} a limit moved by up to {content[ranked[0]]['range_in_se']:.2f} "
        f"standard errors ({ranked[0]}), and {remedy} {every} to a tenth of a standard error.{doubt}"
    )
    rows = [
        {
            "Result": name,
            "Range of a limit, in SE": f"{content[name]['range_in_se']:.2f}",
            "B to steady it": f"{content[name]['replicates_needed']:,}",
        }
        for name in ranked[:8]
    ]
    remarks = [_FINITE_SPREAD] if any(runs[0][name]["se"] == math.inf for name in ranked) else []
    concern = f"the limits move with the seed, and need about {most:,} replicates" if most > 2 * replicates else ""
    concern = concern or (f"the seed decides whether there is a limit for {listing(wavering, 3)}" if wavering else "")
    return Check("seeds", "Seed sensitivity", content, verdict, rows, remarks=remarks, concern=concern)


def _movement(rows: Sequence[Row], se: float, replicates: int) -> dict[str, Any] | None:
    """One result's limits under each seed, and how far the finite ones move. None if there is nothing to compare."""
    first = rows[0]
    limits = {side: [row[side] for row in rows] for side in ("lower", "upper") if not np.isnan(first[side])}
    unbounded = {side: int(np.isinf(found).sum()) for side, found in limits.items() if np.isinf(found).any()}
    finite = [side for side in limits if side not in unbounded]
    content = {**limits, "unbounded": unbounded, "range_in_se": None, "replicates_needed": None}
    if not finite or not se > 1e-12 * abs(first["estimate"] if np.isfinite(first["estimate"]) else 0):
        return content if unbounded else None
    errors = [np.std(limits[side], ddof=1) for side in finite] + [first["monte_carlo_error"][side] for side in finite]
    error = max(filter(math.isfinite, errors)) / se
    return content | {
        "range_in_se": max(np.ptp(limits[side]) for side in finite) / se,
        "replicates_needed": 100 * math.ceil(replicates * (error / STEADY) ** 2 / 100),
    }
