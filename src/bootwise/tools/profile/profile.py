"""`profile`: likelihood intervals, beside the bootstrap's and the asymptotic ones."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy.interpolate import PchipInterpolator

from bootwise.core import shell
from bootwise.core.errors import InputError, counted, listing, suggestion
from bootwise.core.notes import Note
from bootwise.core.numbers import ABSENT, percent, rounded, span
from bootwise.core.pool import in_batches
from bootwise.core.progress import progress_bar
from bootwise.report.notes import all_worded
from bootwise.report.references import method_names
from bootwise.report.sections import Grid, Section
from bootwise.resampling.figures import Figure, Layer, Panel, Role
from bootwise.resampling.intervals.distribution import Findings
from bootwise.resampling.intervals.likelihood import Likelihood, critical_rise
from bootwise.resampling.intervals.profile import Side, find_limit
from bootwise.runs.results.outcome import Outcome
from bootwise.tools.fits import final_distribution, searched
from bootwise.tools.follow_up import FollowUp
from bootwise.tools.profile import LikelihoodLimits

_SIDES = {"lower": -1, "upper": 1}
_PANELS = 12
"""The most in one figure."""
_FURTHER = 0.25
"""A limit that passes another by this share of the half width is worth a remark."""


@dataclass(frozen=True, eq=False)
class _Searches:
    """Two numbered tasks for each chosen estimate: its lower side, and then its upper."""

    likelihood: Likelihood
    chosen: list[int]
    critical: float

    def run(self, numbers: range) -> list[Side]:
        return [find_limit(self.likelihood.axis(self.chosen[n // 2]), 2 * (n % 2) - 1, self.critical) for n in numbers]


@dataclass(frozen=True, eq=False)
class _Profile:
    """One estimate's two sides, and its `row` in the run."""

    name: str
    row: dict[str, Any]
    sides: dict[str, Side]

    @property
    def limits(self) -> dict[str, list[float]]:
        """By kind of interval. NaN stands for a limit that there is not."""
        others = {"bootstrap": self.row, "asymptotic": self.row["asymptotic"] or {}}
        return {"likelihood": [side.limit for side in self.sides.values()]} | {
            kind: np.array([row.get(side) for side in _SIDES], float).tolist() for kind, row in others.items()
        }

    @property
    def readings(self) -> list[tuple[float, float]]:
        found = {value: rise for side in self.sides.values() for value, rise in side.readings}
        return sorted((found | {self.row["estimate"]: 0.0}).items())

    def ended(self, ending: str) -> list[str]:
        return [key for key, side in self.sides.items() if side.ending == ending]

    def overreach(self, kind: str) -> float:
        """The most by which a likelihood limit passes that of another interval, in half widths of that one."""
        (lower, upper), (least, most) = self.limits[kind], self.limits["likelihood"]
        return max(lower - least, most - upper) / ((upper - lower) / 2) if 0 < upper - lower < math.inf else math.nan

    def entry(self) -> dict[str, Any]:
        limits = {kind: dict(zip(_SIDES, pair)) for kind, pair in self.limits.items()}
        return {
            "estimate": self.row["estimate"],
            **limits.pop("likelihood"),
            "unbounded": self.ended("unbounded"),
            "at_bound": self.ended("bound"),
            "at_jump": self.ended("jump"),
            "not_found": {key: self.sides[key].reached for key in self.ended("failed")},
            "fits": sum(side.fits for side in self.sides.values()),
            "failed_values": sum(side.failures for side in self.sides.values()),
            **limits,
        }

    def cells(self) -> dict[str, str]:
        estimate, limits = self.row["estimate"], self.limits
        se = min((abs(end - estimate) / 2 for end in limits["likelihood"] if abs(end - estimate) > 0), default=None)
        words = {"failed": "not found", "unbounded": "unbounded"}
        ends = [
            words.get(side.ending) or rounded(side.limit, se) + (" (bound)" if side.ending == "bound" else "")
            for side in self.sides.values()
        ]
        cells = {"Result": self.name, "Estimate": rounded(estimate, se), "Likelihood": " to ".join(ends)}
        for kind in ("bootstrap", "asymptotic"):
            lower, upper = limits[kind]
            cells[kind.capitalize()] = ABSENT if math.isnan(lower + upper) else span(lower, upper, se)
        return cells

    def notes(self) -> Iterator[Note]:
        for key, side in self.sides.items():
            if side.ending == "unbounded":
                yield Note("tools.unbounded", name=self.name, side=key, at=rounded(side.reached))
            elif side.ending == "bound":
                yield Note("tools.at_bound", name=self.name, side=key, at=rounded(side.limit))
            elif side.ending == "jump":
                yield Note("tools.at_jump", name=self.name, side=key, at=rounded(side.limit))
            elif side.ending == "failed":
                yield Note("tools.not_found", name=self.name, side=key, at=rounded(side.reached))

    def panel(self, critical: float) -> Panel:
        """The rise against the value, with a bar for each interval beneath."""
        (values, rises), estimate, limits = np.transpose(self.readings), self.row["estimate"], self.limits
        known = [end for pair in limits.values() for end in pair if math.isfinite(end)]
        reach = 4 * max((abs(end - estimate) for end in known), default=0) or 10 * abs(estimate) or math.inf
        shown = (np.abs(values - estimate) <= reach) & (rises < 2.5 * critical)
        layers = [Layer("horizontal", y=[critical], role="reference")]
        if shown.sum() > 1:
            roots = PchipInterpolator(values, np.sign(values - estimate) * np.sqrt(np.abs(rises)))
            x = np.linspace(values[shown][0], values[shown][-1], 200)
            layers.append(Layer("line", x, np.copysign(roots(x) ** 2, np.interp(x, values, rises)), "fit"))
        layers.append(Layer("points", values[shown], rises[shown], "fit"))
        roles: tuple[Role, ...] = ("fit", "second", "third")
        floor = min(rises[shown].min(), 0)
        for place, ((kind, ends), role) in enumerate(zip(limits.items(), roles), 1):
            if not np.isnan(ends).any():
                layers.append(Layer("ranges", np.array(ends)[:, None], [floor - 0.1 * critical * place], role, kind))
        label = f"{self.name} ({unit})" if (unit := self.row.get("unit")) else self.name
        return Panel(label, "Rise in the objective", layers, y_range=[floor - 0.4 * critical, 1.3 * critical])


def profile(result: Outcome, options: LikelihoodLimits) -> FollowUp:
    """Hold each chosen estimate at other values, fit the rest, and find where the objective has risen enough."""
    search = searched(result)
    fitted = search.chosen if search else result.analysis.fitted if result.has_fit else None
    if fitted is None or fitted.likelihood is None or (fit := fitted.fit) is None:
        raise InputError(
            "This analysis has no likelihood to profile. Only a PK model, or one curve or regression, has one."
            " Choose one group with --where."
        )
    if not fit["converged"] or fit["ofv"] is None:
        raise InputError("A profile starts from a minimum of the objective, and this run has none. Fit the model.")
    findings = result.findings(side="both", level=options.level, interval=options.interval)
    findings = Findings(final_distribution(result), findings.rule) if search else findings
    names, level = list(fitted.likelihood.holdable), findings.rule.level
    searches = _Searches(fitted.likelihood, _chosen(options.of, names), critical_rise(level))
    tasks, sides = range(2 * len(searches.chosen)), []
    with options.machine.pool(result.analysis.holds_gil) as pool, progress_bar("Limits", len(tasks)) as advance:
        for batch in in_batches(searches.run, tasks, pool, 1):
            sides += batch
            advance(len(batch))
    profiles = [
        _Profile(names[k], dict(findings.rows[names[k]]), dict(zip(_SIDES, sides[2 * i : 2 * i + 2])))
        for i, k in enumerate(searches.chosen)
    ]
    better, warning = _lower_optimum(sides, names, fit["ofv"])
    notes = [note for each in profiles for note in each.notes()]
    notes += [Note("tools.final_model")] if search else []
    method = findings.rule.method if len(result.distribution.ledger) else None
    if method and (lacking := [each.name for each in profiles if each.row["status"] != "ok"]):
        notes.append(Note("tools.no_bootstrap_interval", names=lacking))
    content = {"profiles": {each.name: each.entry() for each in profiles}, "level": level, "ofv": fit["ofv"]}
    content |= {"critical_rise": searches.critical, "interval": method, "lower_optimum": better}
    content |= {"notes": [warning, *notes] if warning else notes, **options.record()}
    failures = sum(side.failures for side in sides)
    used = method_names(each.row for each in profiles)
    facts = {
        "Likelihood": f"{percent(level)}, where the objective is {searches.critical:.3f} above {fit['ofv']:.3f}",
        "Fits": f"{sum(side.fits for side in sides):,} with a value held; "
        + (f"{counted(failures, 'value')} could not be fitted" if failures else "none failed"),
        "Bootstrap": f"{used or 'none'}, from the run" if method else "none, since the run has no replicates",
    }
    title, grid = f"Likelihood profiles of {result.description['title']}", Grid.of([p.cells() for p in profiles])
    part = Section(
        title,
        facts,
        grid,
        all_worded(notes),
        figures=_figures(profiles, searches.critical),
        lead=warning or _verdict(profiles),
    )
    paragraph = " ".join(filter(None, [_paragraph(profiles, level, searches.critical), warning]))
    return FollowUp("profile", title, content, [part], result.numbering(), _tables(profiles), paragraph)


def _chosen(asked: Sequence[str], names: list[str]) -> list[int]:
    """Give the places of the estimates that were asked for, or of all."""
    places = {"".join(name.split()): k for k, name in enumerate(names)}
    for name in asked:
        if "".join(name.split()) not in places:
            raise InputError(
                f"--of '{name}' is not estimated by the model, and a fixed or derived value has no profile. "
                f"{suggestion(name, names)}"
            )
    return list(dict.fromkeys(places["".join(name.split())] for name in asked or names))


def _lower_optimum(sides: list[Side], names: list[str], ofv: float) -> tuple[dict[str, Any] | None, str]:
    """Give the best fit that was met, if it beats the run's own, and a warning."""
    best = min((side.lowest for side in sides if side.lowest), key=lambda held: held.rise, default=None)
    if best is None:
        return None, ""
    start = dict(zip(names, best.values.tolist()))
    options = shell.joined(f"--start={name}={value:.8g}" for name, value in start.items())
    return {"ofv": ofv + best.rise, "start": start}, (
        f"THE RUN IS NOT AT ITS OPTIMUM: a held fit reached {ofv + best.rise:.3f}, below the run's {ofv:.3f}. These "
        f"limits are measured from the worse fit, so do not use them. Run it again with: {options}"
    )


def _verdict(profiles: list[_Profile]) -> str:
    """Say which limits the likelihood does not set, and where it reaches further than the run's own interval."""
    kind = "bootstrap" if any(each.row["status"] == "ok" for each in profiles) else "asymptotic"
    open_ended = [each.name for each in profiles if each.ended("unbounded") or each.ended("failed")]
    compared = {each.name: each.overreach(kind) for each in profiles if each.name not in open_ended}
    compared = {name: ratio for name, ratio in compared.items() if not math.isnan(ratio)}
    sentences = (
        [f"The likelihood sets no known limit on one side, or both, of {listing(open_ended)}."] if open_ended else []
    )
    if further := [name for name, ratio in compared.items() if ratio > _FURTHER]:
        sentences.append(
            f"The likelihood allows values well beyond the {kind} interval for {listing(further)}, so that interval "
            "may be too narrow."
        )
    elif compared:
        which = listing(compared) if len(compared) < max(len(profiles), 4) else f"any of the {len(compared)} results"
        sentences.append(
            f"The likelihood allows no value far beyond the {kind} interval for {which}. It takes the model as "
            "right, and so is no check of it."
        )
    return " ".join(sentences) or f"The likelihood sets limits on {listing([each.name for each in profiles])}."


def _figures(profiles: list[_Profile], critical: float) -> list[Figure]:
    caption = (
        "Each point is a fit with the value held. The likelihood interval ends where the curve crosses the level "
        "line. The bars beneath are the intervals, and one that runs to the edge is unbounded."
    )
    groups = [profiles[first : first + _PANELS] for first in range(0, len(profiles), _PANELS)]
    return [
        Figure(
            "profiles" + (f"-{n}" if n > 1 else ""), "Likelihood profiles", caption, [p.panel(critical) for p in group]
        )
        for n, group in enumerate(groups, 1)
    ]


def _tables(profiles: list[_Profile]) -> dict[str, pd.DataFrame]:
    intervals = [
        {"name": each.name, "estimate": each.row["estimate"]}
        | {
            f"{kind}_{side}".removeprefix("likelihood_"): end
            for kind, ends in each.limits.items()
            for side, end in zip(_SIDES, ends)
        }
        | {f"{key}_ending": side.ending for key, side in each.sides.items()}
        for each in profiles
    ]
    readings = [(each.name, *reading) for each in profiles for reading in each.readings]
    return {"intervals": pd.DataFrame(intervals), "profiles": pd.DataFrame(readings, columns=["name", "value", "rise"])}


def _paragraph(profiles: list[_Profile], level: float, critical: float) -> str:
    sentences = [
        f"Profile-likelihood {percent(level)} intervals were found for {listing([p.name for p in profiles], 12)}. Each "
        "was held at a series of values while all other parameters were estimated again. The limits are where the "
        f"objective (−2 log likelihood) had risen by {critical:.2f}, the {percent(level)} point of chi-square on one "
        "degree of freedom."
    ]
    endings = {
        "bound": "The interval stopped at a bound of the parameter for",
        "unbounded": "The objective never rose so far, and the interval is unbounded, for",
        "jump": "The objective jumped past that rise for",
        "failed": "No limit was found, because the fits failed, for",
    }
    for ending, words in endings.items():
        if found := [f"{each.name} ({side})" for each in profiles for side in each.ended(ending)]:
            sentences.append(f"{words} {listing(found, 24)}.")
    return " ".join(sentences)
