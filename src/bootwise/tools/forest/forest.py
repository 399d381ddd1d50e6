"""`forest`: each covariate's effect on a parameter or an exposure, as a ratio to the typical subject."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from bootwise.core.errors import InputError
from bootwise.core.keywords import named_lists
from bootwise.nlme.simulation.regimens import Regimen, chosen_regimens
from bootwise.report.notes import all_worded
from bootwise.report.sections import Section
from bootwise.tools.dosing import verdicts, wording
from bootwise.tools.dosing.columns import columns_read, lent_covariates, subject_notes
from bootwise.tools.dosing.effects import MAX_VALUES, Effects, every_covariate
from bootwise.tools.dosing.source import ModelSource
from bootwise.tools.fits import Fits
from bootwise.tools.follow_up import FollowUp
from bootwise.tools.forest import Forest


def forest(fits: Fits, options: Forest) -> FollowUp:
    if not 0 < options.range[0] < options.range[1] < np.inf:
        raise InputError("--range takes two positive ratios, the lower first, as in --range 0.8 1.25.")
    texts = [] if options.regimen is None else [options.regimen]
    source = ModelSource(fits, options, texts, subjects=options.population)
    source.set.refuse_several("To compare values, give --vary.")
    (regimen,) = chosen_regimens(texts, source.quantities.needs_doses)
    if regimen.has_unknown:
        raise InputError("A forest plot needs every amount. To find one, use bootwise simulate.")
    varied = _varied(source, named_lists("--vary", options.vary), regimen)
    with options.machine.pool(holds_gil=False) as pool:
        found = Effects.of(source, regimen, varied, options.range, pool)
    covariates, read = source.covariates, columns_read(source, [regimen], varied)
    notes = [note for column in varied for value in varied[column] for note in covariates.extrapolation(column, value)]
    notes += subject_notes(source, [regimen], lent_covariates(source, read), varied)
    notes += [*wording.entry_notes(source, found.named), *source.notes()]
    facts = {"Regimen": regimen.written} if regimen.parts else {}
    facts |= {"Typical": wording.described(source, found.reference), **wording.interval_fact(source, found.entries)}
    verdict, largest = verdicts.of_effects(found.named, options.range), verdicts.largest_effect(found.named)
    about = Section(f"Covariates in {fits.title}", facts, notes=all_worded(notes), lead=verdict)
    content = {"effects": found.entries, "reference": found.reference, "notes": notes, **source.record()}
    paragraph = wording.methods_text(source, found.sentences(), found.named)
    return FollowUp(
        "forest",
        about.heading,
        content,
        [about, *found.sections(found.named[largest]["name"] if largest else found.quantities[0].name)],
        fits.numbering(options.show_labels),
        found.tables(),
        paragraph,
        apart=fits.apart("forest"),
    )


def _varied(source: ModelSource, given: Mapping[str, Sequence[Any]], regimen: Regimen) -> dict[str, list[Any]]:
    covariates, varied = source.covariates, dict[str, list[Any]]()
    for key, values in given.items():
        column = covariates.covariate(source.column(key))
        asked = [covariates.value(column, value) for value in values] or source.population.extremes(column)
        varied[column] = list(dict.fromkeys([*varied.get(column, ()), *asked]))
    varied = varied or every_covariate(source, regimen)
    if not varied:
        remedy = "Add one, or name the regimen's in --vary." if source.fits.run else "Give --vary, or --population."
        raise InputError(f"The model has no covariate that varies. {remedy}")
    if sum(map(len, varied.values())) > MAX_VALUES:
        raise InputError(f"There are over {MAX_VALUES} values to vary. Choose some with --vary.")
    return varied
