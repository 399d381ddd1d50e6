"""`simulate`: exposures and target attainment under new regimens."""

from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import dataclass, field, replace
from itertools import product
from typing import Any

import numpy as np
import pandas as pd

from bootwise.core.errors import InputError, counted, listing
from bootwise.core.notes import Note
from bootwise.core.pool import Pool
from bootwise.core.progress import progress_bar
from bootwise.nlme.simulation.quantities import Quantities
from bootwise.nlme.simulation.regimens import Regimen, chosen_regimens
from bootwise.pk.endpoints import with_unit
from bootwise.report.notes import all_worded
from bootwise.report.sections import Grid, Section
from bootwise.resampling.intervals.distribution import Row
from bootwise.tools.dosing import verdicts, wording
from bootwise.tools.dosing.amounts import Goal, chosen_reach
from bootwise.tools.dosing.columns import columns_read, lent_covariates, subject_notes
from bootwise.tools.dosing.effects import Effects
from bootwise.tools.dosing.figures import against_figure, amount_figure, attainment_figure, exposure_figure
from bootwise.tools.dosing.source import ModelSource
from bootwise.tools.fits import Fits
from bootwise.tools.follow_up import FollowUp
from bootwise.tools.simulate import Simulate
from bootwise.tools.simulate.courses import course_figures, time_courses
from bootwise.tools.simulate.data_sets import data_sets
from bootwise.tools.simulate.groups import Arm, CovariateGroup, groups_of, levels_of

_FEW_REGIMENS = 4
_HEADINGS = {"typical": "Typical subject", "p5": "5th percentile", "median": "Median", "p95": "95th percentile"}
_PERCENTILES = "The percentiles show how subjects differ."
_BRACKETS = " The interval in brackets shows how well the study pins down that one number. The two are never pooled."


def simulate(fits: Fits, options: Simulate) -> FollowUp:
    """Simulate the same subjects on each regimen, at every fit of the run."""
    if options.design is not None:
        return data_sets(fits, options)
    if "simulations" in options.stated:
        raise InputError("--simulations counts the data sets of --design. For a regimen, give --subjects.")
    source = ModelSource(fits, options, options.regimen, options.target, options.population)
    quantities = source.quantities
    regimens = chosen_regimens(options.regimen, quantities.needs_doses)
    reach = chosen_reach(options.reach, regimens, options.target)
    by = [] if options.by is None else [source.covariates.covariate(source.column(options.by))]
    study = lent_covariates(source, columns_read(source, regimens, by))
    parts = levels_of(source, study, by[0]) if by else {None: study}
    groups = groups_of(source, by, parts, options.subjects)
    with options.machine.pool(holds_gil=False) as pool:
        found = _Found.of(source, regimens, groups, reach, pool)
        courses = time_courses(source, found.arms, pool)
        one_subject = len(groups) == len(parts) and not regimens[0].has_unknown
        forest = Effects.of_what_matters(source, regimens[0], by, pool) if one_subject else None
    entries = found.entries
    titles = {(r.name, g.level): g.title(r, len(regimens) > 1) for r, g in product(regimens, groups)}
    named = {wording.entry_name(e, titles[e["regimen"], e["group"]]): e for e in entries}
    notes = subject_notes(source, regimens, study, by) + _notes(quantities, regimens, parts) + found.notes
    remarks = wording.entry_notes(source, named) + source.notes()
    main = verdicts.main_entries(entries)
    about = Section(
        f"Simulation from {fits.title}",
        _facts(source, regimens, groups, options) | wording.interval_fact(source, entries),
        notes=all_worded(notes),
        figures=course_figures(source, courses, found.arms, titles),
        lead=verdicts.of_entries(
            {verdicts.under(titles[e["regimen"], e["group"]]): e for e in main}, source, "The share of subjects on"
        ),
    )
    sections = [_amounts(source, found, groups, titles)] if found.goals else []
    sections += [_section(source, k, entries, groups, titles) for k in range(len(quantities.listed))]
    place = 0 if found.goals else [each.name for each in quantities.listed].index(main[0]["name"])
    sections[place] = replace(sections[place], role="answer")
    sections += [*(forest.sections() if forest else ()), Section("On the intervals", notes=all_worded(remarks))]
    content = {"results": entries, "effects": forest.entries if forest else [], "notes": notes + remarks}
    tables = {"results": wording.entry_table(entries), "curves": courses, **(forest.tables() if forest else {})}
    tables |= {"amounts": pd.concat(found.curves, ignore_index=True)} if found.curves else {}
    sentences = _sentences(source, regimens, options) + (forest.sentences() if forest else [])
    sentences += [wording.found_amounts(source, found.goals)] if found.goals else []
    return FollowUp(
        "simulate",
        about.heading,
        content | source.record(),
        [about, *sections],
        fits.numbering(options.show_labels),
        {name: table for name, table in tables.items() if len(table)},
        wording.methods_text(source, sentences, named),
        apart=fits.apart("simulate"),
    )


@dataclass
class _Found:
    """What the regimens gave. In the `arms`, each amount that was to be found has its value at the estimates."""

    arms: list[Arm] = field(default_factory=list)
    entries: list[Row] = field(default_factory=list)
    goals: list[Goal] = field(default_factory=list)
    curves: list[pd.DataFrame] = field(default_factory=list)
    notes: list[Note] = field(default_factory=list)

    @classmethod
    def of(
        cls,
        source: ModelSource,
        regimens: Sequence[Regimen],
        groups: Sequence[CovariateGroup],
        reach: float,
        pool: Pool,
    ) -> "_Found":
        """Progress is counted in regimens if they are many, and otherwise in the fits of each."""
        found, many = cls(), len(regimens) > _FEW_REGIMENS
        with progress_bar("Simulating the regimens", len(regimens)) if many else nullcontext(int) as advance:
            for regimen in regimens:
                arm = Arm(regimen, groups)
                found.arms.append(found._with_amounts(source, arm, reach, pool) if regimen.has_unknown else arm)
                found.entries += found.arms[-1].entries(source, pool) if found.arms[-1].groups else []
                advance(1)
        if not any(arm.groups for arm in found.arms):
            raise wording.refusal(found.notes[:1])
        return found

    def _with_amounts(self, source: ModelSource, arm: Arm, reach: float, pool: Pool) -> Arm:
        goals, entries, curves = arm.amounts(source, reach, pool)
        for group, goal, entry in zip(arm.groups, goals, entries):
            notes = goal.notes(arm.regimen, entry["name"], "reach" in source.options.stated)
            self.notes += [Note("simulation.about", names=[group.name], note=n) if group.name else n for n in notes]
        self.goals, self.entries, self.curves = self.goals + goals, self.entries + entries, [*self.curves, curves]
        pairs = zip(arm.groups, goals)
        return Arm(arm.regimen, [group.given(goal.amount) for group, goal in pairs if not np.isnan(goal.amount)])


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
    apart = listing(groups[0].values)
    each = f" in each of {len(groups)} groups by {apart}" if len(groups) > 1 else ""
    facts = {
        "Regimens": " | ".join(regimen.written for regimen in regimens),
        "Subjects": f"{options.subjects:,}{each}{_covariates(source, ', with', 'but')}; seed {options.seed}",
    }
    typical = " | ".join(dict.fromkeys(wording.described(source, group.typical) for group in groups))
    return facts | ({"Typical": typical} if groups[0].typical else {})


def _covariates(source: ModelSource, opening: str, but: str) -> str:
    """Say whose covariates the subjects have. What has several values is named elsewhere."""
    given = {key: own[0] for key, own in source.set.everything.items() if len(own) == 1}
    if source.fits.run is None and source.subjects is None:
        return f"{opening} {wording.described(source, given)}" if given else ""
    whose = f"the baseline covariates of the {'study' if source.lends_weights else 'population'}'s subjects"
    return f"{opening} {whose}" + (f", {but} {wording.described(source, given)}" if given else "")


def _amounts(source: ModelSource, found: _Found, groups: Sequence[CovariateGroup], titles: dict[Any, str]) -> Section:
    doses = [each for each in found.entries if each["summary"] == "dose"]
    rows = {titles[each["regimen"], each["group"]]: each for each in doses}
    curves = pd.concat(found.curves)
    curves["title"] = [titles[key] for key in zip(curves.regimen, curves.group)]
    figures = [amount_figure("amount-1", curves, rows, found.goals, source.rule.level)]
    figures += against_figure("amount-2", source, doses, {group.level: group.values for group in groups})
    return Section(
        "The amount for the target",
        grid=Grid(["Regimen", "?"], [[title, wording.with_interval(row)] for title, row in rows.items()]),
        lead=f"{wording.found_amounts(source, found.goals)} The other results are for that amount.",
        figures=figures,
    )


def _section(
    source: ModelSource, index: int, entries: Sequence[Row], groups: Sequence[CovariateGroup], titles: dict[Any, str]
) -> Section:
    quantities = source.quantities
    quantity, rows = quantities.listed[index], dict[str, dict[str, Row]]()
    own = [each for each in entries if each["name"] == quantity.name and each["summary"] != "dose"]
    for each in own:
        rows.setdefault(titles[each["regimen"], each["group"]], {})[each["summary"]] = each
    if quantity.is_target:
        shares = {title: row["share"] for title, row in rows.items()}
        cells = [[title, wording.with_interval(row, 100, "%")] for title, row in shares.items()]
        figures = [attainment_figure(f"attainment-{index + 1}", quantity, shares, source.rule.level)]
        sought = {each["regimen"] for each in entries if each["summary"] == "dose"}
        fixed = [each for each in own if each["regimen"] not in sought]
        figures += against_figure(
            f"against-{index + 1}", source, fixed, {group.level: group.values for group in groups}
        )
        grid = Grid(["Regimen", "On target"], cells)
        return Section(f"Target: {wording.defined(quantity)}", grid=grid, figures=figures)
    unit = wording.quantity_unit(source, quantities, quantity)
    cells = [[title, *(wording.with_interval(row[key]) for key in _HEADINGS)] for title, row in rows.items()]
    legend = _PERCENTILES + (_BRACKETS if any(each["status"] == "ok" for each in own) else "")
    bounds = {bound for k, case in enumerate(quantities.cases) for bound in quantities.bounds(case[index].node, k)}
    return Section(
        with_unit(wording.defined(quantity), unit),
        grid=Grid(["Regimen", *_HEADINGS.values()], cells),
        lead=legend if all(earlier.is_target for earlier in quantities.listed[:index]) else "",
        figures=[exposure_figure(f"exposure-{index + 1}", quantity, unit, rows, source.rule.level, sorted(bounds))],
    )


def _sentences(source: ModelSource, regimens: Sequence[Regimen], options: Simulate) -> list[str]:
    several = [key for key, own in source.set.everything.items() if len(own) > 1]
    within = f" in each group of {listing(keys)}" if (keys := [*filter(None, [options.by]), *several]) else ""
    covariates = _covariates(source, "", "except for")
    sentences = [
        f"From this model, {counted(options.subjects, 'subject')}{within} were simulated (seed {options.seed}) under "
        f"{' and under '.join(f'“{regimen.written}”' for regimen in regimens)}.",
        f"They had{f'{covariates}, and' if covariates else ''} random effects drawn by sliced "
        "Latin hypercube sampling with the estimated covariance, the whole regimen being one occasion. The typical "
        "subject had the median or commonest covariates, and random effects of zero.",
        f"For each subject, {'; '.join(map(wording.defined, source.quantities.listed))} came from the model's "
        "continuous curve, with no residual error.",
    ]
    if len(source.fits.ledger) and source.lends_weights:
        sentences.append(
            "In each replicate, a simulated subject had the weight of the study's subject whose covariates it took, so "
            "the intervals allow for the sample of covariates and for the simulation's own error."
        )
    elif options.target:
        error = 50 / options.subjects**0.5
        sentences.append(f"The simulation's own standard error in a share is at most {error:.2g} points.")
    return sentences
