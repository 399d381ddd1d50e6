"""`simulate`: exposures and target attainment under new regimens."""

from collections.abc import Sequence
from itertools import product
from typing import Any

import numpy as np
import pandas as pd

from bootwise.core.errors import InputError, counted
from bootwise.core.notes import Note
from bootwise.core.pool import Pool
from bootwise.core.progress import progress_bar
from bootwise.nlme.simulation.covariates import MAX_GROUPS
from bootwise.nlme.simulation.quantities import Quantities
from bootwise.nlme.simulation.regimens import Regimen, chosen_regimens
from bootwise.nlme.simulation.trial import VirtualSubjects
from bootwise.pk.endpoints import with_unit
from bootwise.report.notes import all_worded
from bootwise.report.sections import Grid, Section
from bootwise.resampling.intervals.distribution import Row
from bootwise.resampling.intervals.estimate import Estimate
from bootwise.runs.records.labels import identifies
from bootwise.runs.results.outcome import Outcome
from bootwise.tools.dosing import wording
from bootwise.tools.dosing.effects import Effects
from bootwise.tools.dosing.figures import attainment_figure, exposure_figure
from bootwise.tools.dosing.source import ModelSource
from bootwise.tools.follow_up import FollowUp
from bootwise.tools.simulate import Simulate
from bootwise.tools.simulate.courses import CovariateGroup, course_figures, time_courses
from bootwise.tools.simulate.data_sets import data_sets
from bootwise.tools.simulate.summaries import Summaries

_FEW_REGIMENS, _MOST_REGIMENS = 4, 50
_SLICES = 50
"""The most slices of a group whose subjects all have the same covariates."""
_HEADINGS = {"typical": "Typical subject", "p5": "5th percentile", "median": "Median", "p95": "95th percentile"}
_TWO_SPREADS = (
    "The percentiles show how subjects differ. The interval in brackets shows how well the study pins down that one "
    "number. The two are never pooled."
)


def simulate(result: Outcome, options: Simulate) -> FollowUp:
    """Simulate the same subjects on each regimen, at every fit of the run."""
    if options.design is not None:
        return data_sets(result, options)
    if len(options.regimen) > _MOST_REGIMENS:
        raise InputError(f"--regimen is given {len(options.regimen):,} times. Give at most {_MOST_REGIMENS} at once.")
    if "simulations" in options.stated:
        raise InputError("--simulations counts the data sets of --design. For a regimen, give --subjects.")
    source = ModelSource(result, options)
    quantities = source.quantities(options.target)
    regimens = chosen_regimens(options.regimen, quantities.needs_doses)
    by = [] if options.by is None else [source.covariates.covariate(source.column(options.by))]
    study = source.covariates.study(source.columns_read(quantities, regimens, by), source.settings)
    parts = _parts(source, study, by[0]) if by else {None: study}
    groups = [_group(source, by, level, rows, options.subjects) for level, rows in parts.items()]
    with options.machine.pool(holds_gil=False) as pool:
        entries = _every_entry(source, quantities, regimens, groups, pool)
        courses = time_courses(source, quantities, regimens, groups, pool)
        forest = Effects.of_what_matters(source, quantities, regimens[0], by, pool)
    titles = {(r.name, g.level): g.title(r, len(regimens) > 1) for r, g in product(regimens, groups)}
    named = {f"{e['name']} ({e['summary']}; {titles[e['regimen'], e['group']]})": e for e in entries}
    notes = source.subject_notes(quantities, regimens, study, by) + _notes(quantities, regimens, parts)
    remarks = wording.entry_notes(source, named) + source.notes()
    about = Section(
        f"Simulation from {result.description['title']}",
        _facts(source, regimens, groups, options) | wording.interval_fact(source, entries),
        notes=all_worded(notes),
        figures=course_figures(source, quantities, courses, titles),
    )
    sections = [_section(source, quantities, k, entries, titles) for k in range(len(quantities.listed))]
    content = {
        "results": entries,
        "effects": forest.entries if forest else [],
        "notes": notes + remarks,
        **options.record(),
    }
    tables = {"results": wording.entry_table(entries), "curves": courses, **(forest.tables() if forest else {})}
    sentences = _sentences(source, quantities, regimens, options) + (forest.sentences() if forest else [])
    return FollowUp(
        "simulate",
        about.heading,
        content,
        [
            about,
            *sections,
            *(forest.sections() if forest else ()),
            Section("On the intervals", notes=all_worded(remarks)),
        ],
        result.numbering(options.show_labels),
        {name: table for name, table in tables.items() if len(table)},
        wording.methods_text(source, sentences, named),
    )


def _parts(source: ModelSource, study: pd.DataFrame, by: str) -> dict[Any, pd.DataFrame]:
    """The study's subjects in each group. Numbers that could be codes for them are not named."""
    coded = by in source.result.labels
    if by in source.settings or coded and (identifies(by) or study[by].nunique() <= MAX_GROUPS):
        raise InputError(f"--by {by} is set, or tells subjects apart. Give a covariate that varies among them.")
    if by in source.covariates.endpoint_columns:
        raise InputError(f"{by} says what is observed, and not who the subject is. Choose one with --set {by}=...")
    parts = source.covariates.groups(study.dropna(), by)
    return {f"quarter {k}": rows for k, rows in enumerate(parts.values(), 1)} if coded else parts


def _group(
    source: ModelSource, by: Sequence[str], level: str | None, study: pd.DataFrame, count: int
) -> CovariateGroup:
    """Subjects who are all alike have nothing to lend but their weights, so any of the study's can stand for them."""
    lenders = study.dropna()
    if (lenders.nunique() == 1).all():
        everyone = len(source.fitted.subject_unit)
        places = np.linspace(0, everyone - 1, min(everyone, _SLICES)).astype(int)
        lenders = lenders.iloc[np.zeros_like(places)].set_axis(places)
    drawn = VirtualSubjects.drawn(lenders, source.ranks, count, source.options.chosen_seed)
    name = " ".join([*by, level or "", source.unit(by[0]) or "" if by else ""]).strip()
    return CovariateGroup(level, name, source.covariates.typical(study), drawn)


def _every_entry(
    source: ModelSource,
    quantities: Quantities,
    regimens: Sequence[Regimen],
    groups: Sequence[CovariateGroup],
    pool: Pool,
) -> list[Row]:
    """Progress is counted in regimens if they are many, and otherwise in the fits of each."""
    if len(regimens) <= _FEW_REGIMENS:
        return [each for regimen in regimens for each in _entries(source, quantities, regimen, groups, pool)]
    entries = []
    with progress_bar("Simulating the regimens", len(regimens)) as advance:
        for regimen in regimens:
            entries += _entries(source, quantities, regimen, groups, pool)
            advance(1)
    return entries


def _entries(
    source: ModelSource, quantities: Quantities, regimen: Regimen, groups: Sequence[CovariateGroup], pool: Pool
) -> list[Row]:
    subjects = VirtualSubjects.joined(
        [part for group in groups for part in (source.typical([group.typical]), group.drawn)]
    )
    lenders, places = np.unique([group.drawn.covariates.index for group in groups], return_inverse=True)
    summaries = Summaries(quantities.listed, places.reshape(len(groups), -1))
    trial = source.checked_trial(quantities.measures, regimen, subjects, pool)
    keys: list[dict[str, Any]] = [
        {"regimen": regimen.name, "group": group.level, "name": quantity.name, "summary": summary}
        for group, (quantity, summary) in product(groups, summaries.names())
    ]
    shares = {k: len(groups[0].drawn.ranks) for k, key in enumerate(keys) if key["summary"] == "share"}
    results = [
        Estimate(key["name"], np.nan, bounds=(0, 1) if k in shares else (None, None)) for k, key in enumerate(keys)
    ]
    found = source.predicted(trial, summaries, results, pool, lenders, shares)
    return list(map(wording.entry, keys, found.rows(source.rule)))


def _notes(quantities: Quantities, regimens: Sequence[Regimen], parts: dict[Any, Any]) -> list[Note]:
    notes = []
    readings = sorted({measure.start for measure in quantities.measures if measure.kind == "at" and measure.start})
    if times := [f"{time:g}" for time in readings if any(time in r.times_until(2 * time) for r in regimens)]:
        notes.append(Note("simulation.read_before_dose", times=times))
    if small := [level for level, rows in parts.items() if level is not None and len(rows) < 5]:
        notes.append(Note("simulation.small_groups", groups=small))
    return notes


def _facts(
    source: ModelSource, regimens: Sequence[Regimen], groups: Sequence[CovariateGroup], options: Simulate
) -> dict[str, str]:
    each = f" in each of {len(groups)} groups by {options.by}" if len(groups) > 1 else ""
    covariates = f", but {wording.described(source, source.settings)}" if source.settings else ""
    facts = {
        "Regimens": " | ".join(regimen.written for regimen in regimens),
        "Subjects": f"{options.subjects:,}{each}, with the study's covariates{covariates}; seed {options.seed}",
    }
    typical = " | ".join(wording.described(source, group.typical) for group in groups)
    return facts | ({"Typical": typical} if groups[0].typical else {})


def _section(
    source: ModelSource, quantities: Quantities, index: int, entries: Sequence[Row], titles: dict[Any, str]
) -> Section:
    quantity = quantities.listed[index]
    rows: dict[str, dict[str, Row]] = {}
    for each in (each for each in entries if each["name"] == quantity.name):
        rows.setdefault(titles[each["regimen"], each["group"]], {})[each["summary"]] = each
    if quantity.is_target:
        shares = {title: row["share"] for title, row in rows.items()}
        cells = [[title, wording.with_interval(row, 100, "%")] for title, row in shares.items()]
        figure = attainment_figure(f"attainment-{index + 1}", quantity, shares, source.rule.level)
        grid = Grid(["Regimen", "On target"], cells)
        return Section(f"Target: {wording.defined(quantity)}", grid=grid, figures=[figure])
    unit = wording.quantity_unit(source, quantities, quantity)
    cells = [[title, *(wording.with_interval(row[key]) for key in _HEADINGS)] for title, row in rows.items()]
    return Section(
        with_unit(wording.defined(quantity), unit),
        grid=Grid(["Regimen", *_HEADINGS.values()], cells),
        lead="" if index else _TWO_SPREADS,
        figures=[exposure_figure(f"exposure-{index + 1}", quantity, unit, rows, source.rule.level)],
    )


def _sentences(
    source: ModelSource, quantities: Quantities, regimens: Sequence[Regimen], options: Simulate
) -> list[str]:
    within = f" in each group of {options.by}" if options.by else ""
    covariates = f", except for {wording.described(source, source.settings)}" if source.settings else ""
    sentences = [
        f"From this model, {counted(options.subjects, 'subject')}{within} were simulated (seed {options.seed}) under "
        f"{' and under '.join(f'“{regimen.written}”' for regimen in regimens)}.",
        f"They had the baseline covariates of the study's subjects{covariates}, and random effects drawn by sliced "
        "Latin hypercube sampling with the estimated covariance, the whole regimen being one occasion. The typical "
        "subject had the median or commonest covariates, and random effects of zero.",
        f"For each subject, {'; '.join(map(wording.defined, quantities.listed))} came from the model's continuous "
        "curve, with no residual error.",
    ]
    if len(source.result.distribution.ledger):
        sentences.append(
            "In each replicate, a simulated subject had the weight of the study's subject whose covariates it took, so "
            "the intervals allow for the sample of covariates and for the simulation's own error."
        )
    elif options.target:
        error = 50 / options.subjects**0.5
        sentences.append(f"The simulation's own standard error in a share is at most {error:.2g} points.")
    return sentences
