"""`validate`: bias and imprecision in new subjects, or in the run's own by the replicates that did not draw them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from bootwise.core.errors import InputError, counted
from bootwise.core.keywords import named
from bootwise.core.notes import Note, verbatim
from bootwise.core.numbers import percent
from bootwise.core.pool import Pool
from bootwise.nlme.engine.binding import bind
from bootwise.nlme.engine.problem import Problem
from bootwise.nlme.estimation.fit import evaluate
from bootwise.nlme.simulation.covariates import StudyCovariates
from bootwise.nlme.simulation.patients import check_records, new_records
from bootwise.nlme.simulation.responses import simulation_obstacle
from bootwise.pk.checks.arrangement import Arrangement
from bootwise.pk.checks.censoring import with_censoring
from bootwise.pk.checks.npde import npde_check
from bootwise.pk.checks.simulated import typical_predictions
from bootwise.pk.checks.vpc import VisualChecks
from bootwise.pk.plots.panels import is_crowded
from bootwise.pk.plots.sheet import Sheet
from bootwise.report.notes import all_worded
from bootwise.report.sections import Grid, Section
from bootwise.resampling.checks import Check
from bootwise.resampling.figures import Figure, Layer, Panel
from bootwise.resampling.intervals.distribution import Row
from bootwise.resampling.sampling.design import Grouping, form_design
from bootwise.resampling.sampling.schemes import DRAWING_SCHEMES
from bootwise.runs.execution import execute
from bootwise.runs.plans.plan import Plan
from bootwise.statistics.estimator import Statistics
from bootwise.tables.source import Source
from bootwise.tools.dosing import wording
from bootwise.tools.fits import Fits
from bootwise.tools.follow_up import FollowUp
from bootwise.tools.validate import Validate
from bootwise.tools.validate.errors import KINDS, Scorer, relative

_MEASURES = {"bias": "median(error)", "imprecision": "median(abs(error))", "within_30": "mean(abs(error) <= 30)"}
_HEADINGS = {"bias": "Bias", "imprecision": "Imprecision", "within_30": "Within 30%"}
_TITLES = {"population": "Population prediction", "forecast": "Forecast of the next level"}
_ERRORS, _FEWEST, _MOST = 20_000, 10, 100
"""About so many errors are scored in all, from between so many replicates for each subject."""
Measures = dict[str, dict[str, Row]]


@dataclass(frozen=True, eq=False)
class _Scores:
    problem: Problem
    errors: pd.DataFrame
    units: np.ndarray
    """For each subject, what is drawn for the intervals."""
    sentence: str
    notes: Sequence[Note]


def validate(fits: Fits, options: Validate) -> FollowUp:
    """Score each observation's population prediction, and its forecast from the subject's earlier ones."""
    fits.settings.under({"interval": options.interval, "level": options.level})
    source = Source(options.data, columns=named("--column", options.column))
    with options.machine.pool(holds_gil=False) as pool:
        scores = _left_out(fits, pool) if options.data is None else _new(fits, source, pool)
        problem, scorer = scores.problem, Scorer(scores.problem)
        if not len(scores.errors):
            raise InputError("No observation has a relative error. For counts, scores and events, use bootwise vpc.")
        checks, remarks = ([], []) if options.data is None else _checks(problem, fits, options, pool)
        apparent = _at_estimates(fits, scorer, pool) if options.data is None else None
    measures, endpoints = _measures(scores, scores.errors, fits, options), problem.endpoints[scores.errors.observation]
    labels = list(dict.fromkeys(endpoints))
    by_endpoint = {
        label: _measures(scores, scores.errors[endpoints == label], fits, options)
        for label in labels
        if len(labels) > 1
    }
    flattered = {} if apparent is None else _measures(scores, apparent, fits, options, resampled=False)
    notes = [
        *scores.notes,
        *_notes(scorer, scores.errors),
        *([Note("patients.pooled")] if by_endpoint else []),
        *remarks,
    ]
    notes += dict.fromkeys(note for own in measures.values() for row in own.values() for note in row["notes"])
    table, level = _by_observation(problem, scores.errors), fits.settings.under({"level": options.level}).level
    facts = {
        "Scored": f"{counted(len(table), 'observation')} of {counted(table.ID.nunique(), 'subject')}",
        "Method": scores.sentence,
        "Intervals": f"{percent(level)}, from {options.replicates:,} resamples of the subjects; seed {options.seed}"
        if any(row["status"] == "ok" for own in measures.values() for row in own.values())
        else "none",
    }
    title = f"Validation of {fits.title}"
    key = f"These are of {facts['Scored']}. Bias is the median error, and imprecision the median size of an error."
    parts = [
        Section(title, facts, _grid(measures), all_worded(notes), [key], [_figure(table)], _verdict(measures, checks))
    ]
    if flattered:
        lead = "The final model on the subjects that it was fitted to. The gap from the table above is its optimism."
        parts.append(Section("Apparent scores", grid=_grid(flattered), lead=lead))
    parts += [Section(label, grid=_grid(own)) for label, own in by_endpoint.items()]
    parts += [
        Section(c.title, grid=Grid.of(c.rows), lead=c.verdict, notes=all_worded(c.remarks), figures=c.figures)
        for c in checks
    ]
    content: dict[str, Any] = {"measures": measures, "subjects": table.ID.nunique(), "observations": len(table)}
    content |= {key: own for key, own in (("endpoints", by_endpoint), ("apparent", flattered)) if own}
    content |= {each.key: each.content for each in checks} | {"verdict": parts[0].lead, "notes": notes}
    content |= options.record() | fits.record()
    content |= {} if options.data is None else {"data": problem.records.table.title, "data_sha256": problem.sha256()}
    entries = [{"kind": kind, "measure": name, **row} for kind, own in measures.items() for name, row in own.items()]
    tables = {"measures": wording.entry_table(entries), "errors": table}
    paragraph = (
        f"{fits.methods()} {scores.sentence} Each error was 100 (prediction − DV) / DV. Bias is their median, and "
        "imprecision the median of their size. A population prediction used no level of its subject, and a forecast "
        f"used the earlier ones, at the mode. The intervals were {facts['Intervals']}."
    )
    tables |= {name: own for each in checks for name, own in each.tables.items()}
    numbering = fits.numbering(options.show_labels)
    return FollowUp("validate", title, content, parts, numbering, tables, paragraph, apart=fits.apart("validate"))


def _new(fits: Fits, source: Source, pool: Pool) -> _Scores:
    records, study = new_records(fits.pk.text_form, source, {}, unobserved=False), fits.study
    check_records(fits.model, records, study.records if study else None)
    model = fits.model.starting_at(dict(zip(fits.layout.names, fits.estimates.tolist())))
    problem = bind(model, records, "focei")
    problem, notes = problem.solved_with((study or problem).solver), list(records.table.notes)
    if study:
        notes += [Note("patients.seen_before")] if problem.sha256() == study.sha256() else []
        known = StudyCovariates(fits.model, study.records)
        notes += [note for column in known.acting for note in known.unusual(column, known.values_in(records, column))]
    errors = _at_estimates(fits, Scorer(problem), pool)
    sentence = f"The model's values were held, and it predicted the subjects of {records.table.title}."
    return _Scores(problem, errors, np.arange(problem.subjects), sentence, notes + ([] if study else fits.notes()))


def _at_estimates(fits: Fits, scorer: Scorer, pool: Pool) -> pd.DataFrame:
    subjects = range(scorer.given.subjects)
    return scorer.errors(np.tile(fits.estimates, (len(subjects), 1)), subjects, pool)


def _left_out(fits: Fits, pool: Pool) -> _Scores:
    """Every subject is scored equally often, by the first replicates that lack it (Efron's leave-one-out bootstrap)."""
    if fits.run is None or fits.fitted is None:
        raise InputError("A model has no subjects of its own. Give new ones with --data FILE, or give a run.")
    bootstrap, problem, models = fits.run.analysis.bootstrap, fits.fitted.problem, fits.by_model()
    valid = np.sort(np.concatenate([np.zeros(0, int), *(rows for _, rows, _ in models)]))
    lacking = np.zeros((0, problem.subjects), bool)
    if len(valid) and bootstrap.scheme.name in DRAWING_SCHEMES:
        valid = valid[: 5 * _MOST]
        weights = bootstrap.scheme.draw(range(valid[-1] + 1), bootstrap.fitted).weights
        lacking = weights[np.ix_(valid, fits.fitted.subject_unit)] == 0
    if not lacking.any():
        raise InputError(
            "No valid replicate left out a subject. Give --data FILE, or run again with --scheme case -B 200."
        )
    subjects = np.flatnonzero(lacking.any(axis=0))
    each = int(
        min(np.clip(_ERRORS // len(problem.responses), _FEWEST, _MOST), np.median(lacking.sum(axis=0)[subjects]))
    )
    replicates, scored = (
        np.concatenate([np.resize(valid[lacking[:, k]], each) for k in subjects]),
        np.repeat(subjects, each),
    )
    parts = []
    for own, rows, values in models:
        if (chosen := np.isin(replicates, rows)).any():
            parts.append(
                Scorer(own.study or problem).errors(
                    values[np.searchsorted(rows, replicates[chosen])], scored[chosen], pool
                )
            )
    notes = [Note("patients.never_left_out", count=lost)] if (lost := problem.subjects - len(subjects)) else []
    sentence = f"Each subject was predicted by {counted(each, 'replicate')} that had not drawn it."
    units = bootstrap.design.unit_block[fits.fitted.subject_unit]
    errors = pd.concat(parts, ignore_index=True)
    return _Scores(
        problem, errors, units, sentence, [*notes, *fits.notes(), *fits.choice_notes(), Note("patients.same_study")]
    )


def _measures(scores: _Scores, errors: pd.DataFrame, fits: Fits, options: Validate, resampled: bool = True) -> Measures:
    """Each kind's statistics are an ordinary run of their own, which draws the subjects."""
    found, statistics = {}, Statistics([f"{name} = {formula}" for name, formula in _MEASURES.items()])
    rule = fits.settings.under({"interval": options.interval, "level": options.level})
    settings = {"unit": "subject", "seed": options.seed, "interval": rule.interval, "level": rule.level}
    for kind in KINDS:
        subjects = scores.units[scores.problem.observation_subject[errors.observation]]
        table = pd.DataFrame({"subject": subjects, "error": relative(errors, kind).to_numpy()}).dropna()
        if len(table):
            replicates = options.replicates if resampled and table.subject.nunique() > 1 else 0
            run = execute(Plan.of(table, statistics, settings | {"replicates": replicates}), options.machine)
            found[kind] = {name: wording.entry({}, row) for name, row in run.findings().rows.items()}
    if not found:
        raise InputError("The model gives no prediction for these subjects. Check their doses and covariates.")
    return found


def _checks(problem: Problem, fits: Fits, options: Validate, pool: Pool) -> tuple[list[Check], list[Note]]:
    """The NPDE and the VPC, of a problem that starts at the model's values. A model may allow neither."""
    seed, count, units, records = (
        options.chosen_seed,
        options.simulations,
        {**fits.settings.unit_of, **named("--unit-of", options.unit_of)},
        problem.records,
    )
    natural = problem.layout.start()
    try:
        censored = with_censoring(problem, natural)
        if obstacle := simulation_obstacle(censored):
            raise InputError(obstacle)
        design = form_design(records.table, Grouping("ID"), records.subject_labels[records.subject])
        strata = design.stratum_labels[np.zeros(problem.subjects, int)]
        arrangement = Arrangement(censored, typical_predictions(censored, natural), strata, units=units)
        visual = VisualChecks.of(arrangement, natural, seed, count, pool).check()
        return [npde_check(Sheet(evaluate(problem).diagnostics, design, units), seed, count), visual], []
    except InputError as error:
        return [], [Note("patients.no_checks", why=verbatim(str(error)))]


def _notes(scorer: Scorer, errors: pd.DataFrame) -> list[Note]:
    lost = errors.population.isna().sum() + (errors.due & errors.forecast.isna()).sum()
    notes = [Note("patients.unscored", count=count)] if (count := np.count_nonzero(~scorer.scored)) else []
    notes += [Note("patients.unpredicted", count=lost)] if lost else []
    notes += [Note("patients.logarithms")] if scorer.bases.any() else []
    return notes + ([] if errors.due.any() else [Note("patients.no_forecasts")])


def _by_observation(problem: Problem, errors: pd.DataFrame) -> pd.DataFrame:
    """An observation that several replicates predicted has their median."""
    table, records = errors.drop(columns="due").groupby("observation").median(), problem.records
    rows = records.observed[table.index]
    keys = {"line": records.table.row_lines[rows], "ID": records.subject_labels[records.subject[rows]]}
    keys |= {"TIME": records.time[rows]} if records.table.find("TIME") else {}
    keys |= {"endpoint": problem.endpoints[table.index]} if problem.endpoints.any() else {}
    table = table.assign(**{f"{kind}_error": relative(table, kind) for kind in KINDS})
    return pd.concat([pd.DataFrame(keys), table.reset_index(drop=True)], axis=1)


def _cells(rows: Mapping[str, Row]) -> dict[str, str]:
    return {name: wording.with_interval(row, 100 if name == "within_30" else 1, "%") for name, row in rows.items()}


def _grid(measures: Measures) -> Grid:
    return Grid(
        ["Prediction", *_HEADINGS.values()], [[_TITLES[k], *_cells(own).values()] for k, own in measures.items()]
    )


def _verdict(measures: Measures, checks: Sequence[Check]) -> str:
    words = {"population": "population predictions", "forecast": "forecasts of the next level"}
    shares = (f"{own['within_30']['estimate']:.1%} of {words[kind]}" for kind, own in measures.items())
    faults = "; and ".join(f"in the {each.key.upper()}, {each.concern}" for each in checks if each.concern)
    misfit = f" The model does not fit these subjects well: {faults}." if faults else ""
    return f"{', and '.join(shares)}{',' if len(measures) > 1 else ''} were within 30% of what was measured.{misfit}"


def _figure(table: pd.DataFrame) -> Figure:
    panels, far = [], max(np.nanquantile(table.population_error, 0.98), 100)
    logged = bool((table[list(KINDS)].min() > 0).all()) and is_crowded(table.population.to_numpy())
    for kind in (kind for kind in KINDS if table[kind].notna().any()):
        errors = table[f"{kind}_error"].to_numpy()
        layers = [
            Layer("strip", y=(-30, 30), role="reference", label="Within 30%"),
            Layer("horizontal", y=[0], role="reference"),
            Layer(
                "points", table[kind].to_numpy(), np.where(np.abs(errors) > far, np.copysign(np.inf, errors), errors)
            ),
        ]
        panels.append(Panel("Prediction", "Error (%)", layers, _TITLES[kind], logged, y_range=(-100, far)))
    caption = "Each point is an observation. Above zero the prediction was too high. An arrowhead lies beyond the axis."
    return Figure("errors", "Prediction errors", caption, panels)
