"""`coverage`: do the intervals hold the truth, in this design?"""

from dataclasses import replace
from typing import Any

import numpy as np

from bootwise.core.errors import InputError, listing
from bootwise.core.numbers import ABSENT, percent
from bootwise.core.reasons import tally
from bootwise.report.references import interval_name
from bootwise.report.sections import Grid, Section
from bootwise.resampling.coverage import ASYMPTOTIC, CoverageTrial
from bootwise.resampling.figures import Figure, Layer, Panel
from bootwise.resampling.studies import SimulatedStudies, run_studies
from bootwise.runs.results.outcome import Outcome
from bootwise.runs.results.supplement import Supplement
from bootwise.tools.coverage import Coverage

_WHO_HAS = "Coverage needs a PK model, or a curve or regression with independent rows and no --by."


def coverage(result: Outcome, options: Coverage) -> Supplement:
    """Simulate studies from the fit, and report how often each kind of interval holds the truth."""
    bootstrap = result.analysis.bootstrap
    settings = result.settings.under({"interval": options.interval, "level": options.level})
    if obstacle := bootstrap.fitted.simulation_obstacle():
        raise InputError(f"{obstacle} {_WHO_HAS}")
    scheme = replace(bootstrap.scheme, replicates=options.replicates or settings.replicates or 399, given=None)
    trial, seed = CoverageTrial(replace(bootstrap, scheme=scheme), settings.rule), options.chosen_seed
    with options.machine.pool(result.analysis.holds_gil) as pool:
        (outcomes,) = run_studies([SimulatedStudies(trial, options.studies, seed, "study")], pool)
    content = trial.summary(outcomes, seed)
    section, title = _section(content, settings.interval), f"Coverage for {result.description['title']}"
    return Supplement("coverage", title, content | {"verdict": section.lead}, [section], result.numbering())


def _section(content: dict[str, Any], own: str) -> Section:
    """Lay out the findings. `own` is the run's interval method."""
    shares, given, level = content["coverage"], content["intervals"], content["level"]
    studies, failed = content["studies"], content["failed_studies"]
    rows = [
        {"Result": name}
        | {interval_name(m): f"{100 * shares[m][name]:.0f}" if given[m][name] else ABSENT for m in shares}
        for name in shares[own]
    ]
    kind, error = interval_name(own), (level * (1 - level) / studies) ** 0.5
    errors = {name: (level * (1 - level) / count) ** 0.5 for name, count in given[own].items() if count}
    short = [f"{name} ({shares[own][name]:.0%})" for name in errors if shares[own][name] < level - 2 * errors[name]]
    finding = f"no {kind} interval in this design fell short of {percent(level)} by more than chance would explain"
    finding = finding if errors else f"this design gives no {kind} interval"
    if short:
        finding = f"{kind} intervals in this design cover less often than {percent(level)} for {listing(short, 12)}"
    facts = {
        "Studies": f"{studies:,} simulated, with {content['replicates']:,} replicates each; seed {content['seed']}",
        "Failed fits": tally(failed) or "none",
    }
    lacking = studies - sum(failed.values()) - min(given[own].values())
    notes = (
        [f"In up to {lacking} more studies an interval was withheld. The shares leave those out."] if lacking else []
    )
    if unbounded := [f"{name} ({share:.0%})" for name, share in content["unbounded"][own].items() if share]:
        notes.append(f"Some {kind} intervals were unbounded, and count like the others: {listing(unbounded, 12)}.")
    lead = f"If the fitted model is true, {finding}."
    key = f"Each number is the percent of intervals that held the truth, with an error of about ±{100 * error:.1f}."
    return Section("Coverage", facts, Grid.of(rows), notes, [key], [_figure(content, own)], lead)


def _figure(content: dict[str, Any], own: str) -> Figure:
    names = list(content["coverage"][own])[::-1]
    parts = (content["coverage"][own], content["error"][own], content["coverage"][ASYMPTOTIC])
    (ours, errors, usual), places = (
        100 * np.array([[part[name] for name in names] for part in parts]),
        range(len(names)),
    )
    layers = [
        Layer("ranges", np.clip([ours - 2 * errors, ours + 2 * errors], 0, 100), places, "faint"),
        Layer("points", ours, places, "fit", interval_name(own)),
        Layer("points", usual, places, "second", ASYMPTOTIC),
        Layer("vertical", [100 * content["level"]], role="reference"),
    ]
    panel = Panel("Coverage, %", "", layers, row_labels=names)
    return Figure("coverage", "Coverage", "The bars are ± 2 standard errors of the simulation.", [panel])
