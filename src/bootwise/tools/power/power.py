"""`power`: simulate studies of each design and size, and fit every one."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from itertools import compress

import numpy as np

from bootwise.core import shell
from bootwise.core.errors import InputError, counted, listing, located, suggestion
from bootwise.core.keywords import named, named_numbers
from bootwise.core.notes import Note
from bootwise.core.progress import showing
from bootwise.nlme.model.coordinates import Layout
from bootwise.nlme.model.definition import NORMAL
from bootwise.nlme.model.edits import held_values, holding
from bootwise.nlme.model.methods import Method
from bootwise.nlme.simulation.responses import simulation_obstacle
from bootwise.nlme.simulation.simulate import PlannedStudy
from bootwise.pk.checks.censoring import with_censoring
from bootwise.pk.planned_studies import Models, Trials
from bootwise.report.notes import worded
from bootwise.resampling.derived import Derived
from bootwise.resampling.studies import FEWEST_FOR_A_TEST, SimulatedStudies, run_studies
from bootwise.tables.source import Source
from bootwise.tools.dosing import Dosing
from bootwise.tools.dosing.source import ModelSource
from bootwise.tools.fits import Fits, searched
from bootwise.tools.follow_up import FollowUp
from bootwise.tools.power import Power
from bootwise.tools.power.cases import Case, weakly_identified
from bootwise.tools.power.designs import PlannedDesign
from bootwise.tools.power.page import PowerReport

MOST_CASES = 60
"""Designs times sizes."""
MOST_ESTIMATES = 20_000_000
_RECORDS_IN_A_BATCH = 200_000


def power(fits: Fits, options: Power) -> FollowUp:
    """Everything that can be refused is, before the first study is fitted."""
    source = ModelSource(fits, Dosing(set=options.set, column=options.column), subjects=options.population)
    null = {"".join(name.split()): value for name, value in named_numbers("--test", options.test).items()}
    models, designs = _models(fits, options, null), _designs(source, options)
    own = fits.run.settings.derive if fits.run and not searched(fits.run) else []
    fitted = models.fitted[0]
    derived = Derived.read(list(dict.fromkeys([*own, *options.derive])), Layout(fitted).names, held_values(fitted))
    sized = [(design, size) for design in designs for size in _sizes(design, options)]
    if len(sized) > MOST_CASES or len(sized) * options.studies * len(models.values) > MOST_ESTIMATES:
        raise InputError(
            f"The limits are {MOST_CASES} pairs of a design and a size, and {MOST_ESTIMATES:,} estimates in all. Give "
            "fewer sizes, or fewer --studies."
        )
    with showing("Preparing", lambda: "the designs"):
        prepared = [_trials(design, size, models, options.chosen_seed) for design, size in sized]
    for (design, size), trials in zip(sized, prepared):
        if weak := weakly_identified(trials):
            note = worded(Note("power.weak", names=weak))
            logging.getLogger("bootwise").warning("With %s of %s, %s", counted(size, "subject"), design.name, note)
    truths = _truths(fits, options, null)
    sets = [_studies(trials, truth, rows, options) for trials in prepared for truth, rows in truths.items()]
    with options.machine.pool(holds_gil=False) as pool:
        ledgers = iter(run_studies(sets, pool))
    cases = [
        Case(design.name, trials, derived, {truth: next(ledgers) for truth in truths})
        for (design, _), trials in zip(sized, prepared)
    ]
    return PowerReport(source, options, null, designs, cases).follow_up()


def _models(fits: Fits, options: Power, null: Mapping[str, float]) -> Models:
    values, fixed = dict(zip(fits.layout.names, fits.estimates.tolist())), ["".join(n.split()) for n in options.fix]
    for flag, names in (("--fix", fixed), ("--test", null)):
        if unknown := [name for name in names if name not in values]:
            raise InputError(f"{flag}: '{unknown[0]}' is not an estimated value. {suggestion(unknown[0], values)}")
    if undefined := [name for name, value in values.items() if not np.isfinite(value)]:
        raise InputError(
            f"The run has no value for {listing(undefined)}, so there is no truth. Get its fit to converge."
        )
    if both := [name for name in null if name in fixed]:
        raise InputError(f"{both[0]} is held by --fix, so it cannot be tested. Leave one out.")
    if informed := [name for prior in fits.model.priors for name in prior.names if name in null]:
        raise InputError(
            f"{informed[0]} has a prior, so its test would not be one of the new study. Remove that prior."
        )
    if null and options.studies < FEWEST_FOR_A_TEST:
        raise InputError(f"A test at 5% takes at least {FEWEST_FOR_A_TEST} studies. Give more --studies.")
    with located("--fix"):
        fitted = [holding(fits.model, {name: values[name] for name in fixed})]
    with located("--test"):
        fitted += [holding(fitted[0], null)] if null else []
    if not Layout(fitted[0]).names:
        raise InputError("Every value is fixed, so a study would estimate nothing. Free those that it is to estimate.")
    study = fits.study and with_censoring(fits.study, fits.layout.natural(fits.estimates))
    asked = options.method or fits.pk.method
    method = Method.named(asked) if asked and fits.model.method != asked else fits.model.method
    if fits.fitted and fits.fitted.found.left_laplace and not options.method:
        method = Method.IMP
    return Models(fits.model, values, fitted, method, study)


def _designs(source: ModelSource, options: Power) -> list[PlannedDesign]:
    if not len(options.design):
        raise InputError("There is no design. Give --design FILE, with the doses and sampling times of some subjects.")
    source.set.refuse_several("Give the groups a design each, or a column in the design.")
    if formulas := [key for key in named("--set", options.set) if source.column(key) not in source.set.first]:
        raise InputError(f"--set {formulas[0]} takes one value here. Put what varies in a column of the design.")
    columns = named("--column", options.column)
    designs = [PlannedDesign.read(Source(each, columns=columns), source) for each in options.design]
    if len({design.name for design in designs}) < len(designs):
        return [replace(design, name=f"{design.name} ({number})") for number, design in enumerate(designs, 1)]
    return designs


def _sizes(design: PlannedDesign, options: Power) -> Sequence[int]:
    sizes = np.ravel(options.subjects).tolist()
    if not sizes and design.subjects == 1:
        raise InputError(f"{design.name} has one subject. Say how many are to be like it, as in --subjects 12,24.")
    if wrong := [size for size in sizes if not 2 <= size < np.inf or size % 1]:
        raise InputError(f"--subjects cannot be {wrong[0]:g}. Give whole numbers from 2, as in --subjects 12,24.")
    return sorted(set(map(int, sizes))) or [design.subjects]


def _trials(design: PlannedDesign, subjects: int, models: Models, seed: int) -> Trials:
    enrolment = design.enrolment(subjects, models.study, seed)
    planned = PlannedStudy.of(models.truth, enrolment.records, models.study)
    if obstacle := simulation_obstacle(planned.problem, observed=False):
        raise InputError(f"{obstacle} If that is for censored rows, leave their flag out of the design, and give LLOQ.")
    if np.isfinite(enrolment.limits)[:, planned.problem.families == NORMAL].any():
        if models.method is Method.FO:
            raise InputError(f"FO cannot fit the values beyond the limits in {design.name}. Give --method laplace.")
        if models.method is None and (planned.problem.families == NORMAL).all():
            models = replace(models, method=Method.LAPLACE)
    with located(design.name):
        trials = Trials.of(enrolment, models, planned, seed)
    if lost := list(compress(trials.problem.layout.names, trials.curvature.unidentified())):
        raise InputError(
            f"{counted(subjects, 'subject')} of {design.name} cannot identify {listing(lost, 20)}: other values "
            "would fit any such study as well. Add samples, doses or subjects that show them, or hold some at their "
            f"values, as with --fix {shell.quoted(lost[0])}."
        )
    return trials


def _truths(fits: Fits, options: Power, null: Mapping[str, float]) -> dict[str, np.ndarray]:
    """The true values of each set of studies: one row for all, or a row for each."""
    truths = {"estimates": fits.estimates[None]}
    if null:
        truths["null"] = np.array([[null.get(name, value) for name, value in zip(fits.layout.names, fits.estimates)]])
        replicates, values = fits.drawn(options.studies, options.chosen_seed)
        truths |= {} if replicates is None else {"replicates": values}
    return truths


def _studies(trials: Trials, truth: str, rows: np.ndarray, options: Power) -> SimulatedStudies:
    """Designs of one size share their random numbers, which steadies their comparison. Sizes do not."""
    largest = max(1, min(50, _RECORDS_IN_A_BATCH // len(trials.enrolment.records)))
    purpose = f"{truth}/{trials.enrolment.subjects}"
    return SimulatedStudies(partial(trials, rows), options.studies, options.chosen_seed, purpose, largest)
