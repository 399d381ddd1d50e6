"""`forest`: each covariate's effect on a parameter or an exposure, as a ratio to the typical subject."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from bootwise.core.errors import InputError
from bootwise.core.keywords import named_lists
from bootwise.nlme.simulation.regimens import Regimen, chosen_regimens
from bootwise.report.notes import all_worded
from bootwise.report.sections import Section
from bootwise.runs.results.outcome import Outcome
from bootwise.tools.dosing import wording
from bootwise.tools.dosing.effects import MAX_VALUES, Effects, every_covariate
from bootwise.tools.dosing.source import ModelSource
from bootwise.tools.follow_up import FollowUp
from bootwise.tools.forest import Forest


def forest(result: Outcome, options: Forest) -> FollowUp:
    if not 0 < options.range[0] < options.range[1] < np.inf:
        raise InputError("--range takes two positive ratios, the lower first, as in --range 0.8 1.25.")
    source = ModelSource(result, options)
    quantities = source.quantities()
    (regimen,) = chosen_regimens([] if options.regimen is None else [options.regimen], quantities.needs_doses)
    varied = _varied(source, named_lists("--vary", options.vary), regimen)
    with options.machine.pool(holds_gil=False) as pool:
        found = Effects.of(source, quantities, regimen, varied, options.range, pool)
    covariates, read = source.covariates, source.columns_read(quantities, [regimen], varied)
    notes = [note for column in varied for value in varied[column] for note in covariates.extrapolation(column, value)]
    notes += source.subject_notes(quantities, [regimen], covariates.study(read, source.settings), varied)
    notes += [*wording.entry_notes(source, found.named), *source.notes()]
    facts = {"Regimen": regimen.written} if regimen.parts else {}
    facts |= {"Typical": wording.described(source, found.reference), **wording.interval_fact(source, found.entries)}
    about = Section(f"Covariates in {result.description['title']}", facts, notes=all_worded(notes))
    content = {"effects": found.entries, "reference": found.reference, "notes": notes, **options.record()}
    paragraph = wording.methods_text(source, found.sentences(), found.named)
    return FollowUp(
        "forest",
        about.heading,
        content,
        [about, *found.sections()],
        result.numbering(options.show_labels),
        found.tables(),
        paragraph,
    )


def _varied(source: ModelSource, given: Mapping[str, Sequence[Any]], regimen: Regimen) -> dict[str, list[Any]]:
    covariates, varied = source.covariates, dict[str, list[Any]]()
    for key, values in given.items():
        column = covariates.covariate(source.column(key))
        asked = [covariates.value(column, value) for value in values] or covariates.extremes(column)
        varied[column] = list(dict.fromkeys([*varied.get(column, ()), *asked]))
    varied = varied or every_covariate(source, regimen)
    if not varied:
        raise InputError("The model has no covariate that varies. Add one, or name the regimen's in --vary.")
    if sum(map(len, varied.values())) > MAX_VALUES:
        raise InputError(f"There are over {MAX_VALUES} values to vary. Choose some with --vary.")
    return varied
