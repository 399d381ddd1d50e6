"""The findings of `power` as JSON, tables, figures and words."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from functools import cached_property, partial
from itertools import compress
from typing import Any

import numpy as np
import pandas as pd

from bootwise.core.errors import counted, listing
from bootwise.core.notes import Note
from bootwise.core.numbers import ABSENT, rounded, two_digits
from bootwise.core.reasons import EVERY_REASON, Reason, causes
from bootwise.expressions.nodes import ZERO
from bootwise.pk.summary import METHOD_NAMES
from bootwise.report.notes import all_worded
from bootwise.report.sections import Grid, Section
from bootwise.resampling.figures import SERIES, Figure, Layer, Panel
from bootwise.tools.dosing.source import ModelSource
from bootwise.tools.fits import searched
from bootwise.tools.follow_up import FollowUp
from bootwise.tools.power import Power
from bootwise.tools.power.cases import Case, weakly_identified
from bootwise.tools.power.designs import PlannedDesign
from bootwise.tools.power.results import LeastSize, PowerCurve, Precision, Rejections

TARGETS = (0.8, 0.9)
_MOST_PANELS = 24
_STEADY = 400
"""With fewer studies under the null, fewer than 20 lie beyond the critical fall."""
_HUGE = 1000
"""A percentage beyond which the digits are those of a few fits that ran off."""
_ERRORS = "± is one standard error of the simulation."
_TRUTHS = {"estimates": "studies", "null": "studies under the null", "replicates": "studies for assurance"}


@dataclass(frozen=True, eq=False)
class PowerReport:
    source: ModelSource
    options: Power
    null: Mapping[str, float]
    designs: Sequence[PlannedDesign]
    cases: Sequence[Case]

    def follow_up(self) -> FollowUp:
        fits, notes = self.source.fits, all_worded(dict.fromkeys(self._notes()))
        least = [
            {"design": name, "power": target, **found._asdict()}
            for name, own in self._least.items()
            for target, found in own.items()
        ]
        content = {"sizes": self._entries, "least_subjects": least, "test": self.null, "verdict": self._lead()}
        content |= {"notes": notes, "designs": {design.name: design.sha256 for design in self.designs}}
        content |= self.source.record() | self.options.record()
        title = f"Planned studies of {fits.title}"
        first = Section(title, self._facts(), Grid.of(list(map(self._size_row, self._entries))), lead=self._lead())
        first = replace(
            first,
            notes=notes,
            paragraphs=[_ERRORS] if self.null else [],
            figures=[self._power_figure()] if self._curves else [],
        )
        parts = [first, *self._precision_sections()]
        return FollowUp(
            "power",
            title,
            content,
            parts,
            fits.numbering(),
            self._tables(),
            self._paragraph(),
            apart=fits.apart("power"),
        )

    @cached_property
    def _entries(self) -> list[dict[str, Any]]:
        return [case.entry() for case in self.cases]

    @cached_property
    def _curves(self) -> dict[str, PowerCurve]:
        """By design, through the sizes whose critical fall could be found."""
        known: dict[str, dict[int, Rejections]] = {}
        for case in self.cases:
            if (test := case.rejections("estimates")) and not math.isnan(test.share):
                known.setdefault(case.design, {})[case.subjects] = test
        return {name: PowerCurve(list(own), list(own.values()), len(self.null)) for name, own in known.items()}

    @cached_property
    def _least(self) -> dict[str, dict[float, LeastSize]]:
        return {name: {target: curve.least(target) for target in TARGETS} for name, curve in self._curves.items()}

    def _label(self, case: Case) -> str:
        return (
            f"{case.design.removesuffix('.csv')} ({case.subjects})" if len(self.designs) > 1 else f"N = {case.subjects}"
        )

    @property
    def _hypothesis(self) -> str:
        return " and ".join(f"{name} = {value:g}" for name, value in self.null.items())

    def _methods(self) -> str:
        return " or ".join(dict.fromkeys(METHOD_NAMES[str(c.trials.problem.method)] for c in self.cases))

    def _lent(self) -> str:
        columns = dict.fromkeys(str(column) for design in self.designs for column in design.lenders)
        lenders = "the population's" if self.options.population is not None else "the run's"
        return f"{listing(columns, 12)}, drawn for each study from {lenders} subjects" if columns else ""

    def _truth(self) -> str:
        fits = self.source.fits
        if fits.run:
            return "the run's estimates"
        return (
            f"the final estimates in {output.path.name}" if (output := fits.pk.nonmem_output) else "the model's values"
        )

    def _facts(self) -> dict[str, str]:
        facts = {
            "Studies": f"{self.options.studies:,} of each design and size; seed {self.options.seed}",
            "Truth": self._truth(),
            "Covariates": self._lent(),
            "Fitted": self._methods() + (f", holding {listing(self.options.fix, 12)}" if self.options.fix else ""),
            "Test": self.null and f"{self._hypothesis}, by the likelihood ratio, with a true size of 5%",
        }
        return {heading: text for heading, text in facts.items() if text}

    def _lead(self) -> str:
        sentences = []
        for name, own in self._least.items():
            found = [f"{target:.0%} power takes {_about(size)}" for target, size in own.items() if size.subjects]
            sentences.append(f"With {name}, {', and '.join(found) or 'these sizes do not show what gives 80% power'}.")
        for design in () if sentences else self.designs:
            case = [case for case in self.cases if case.design == design.name][-1]
            if known := {name: each.rse for name, each in case.parameters.items() if math.isfinite(each.rse)}:
                worst = max(known, key=known.__getitem__)
                sentences.append(
                    f"With {counted(case.subjects, 'subject')} of {design.name}, the largest RSE is "
                    f"{f'over {_HUGE:,}' if known[worst] > _HUGE else two_digits(known[worst])}%, for {worst}."
                )
        return " ".join(sentences)

    def _size_row(self, entry: Mapping[str, Any]) -> dict[str, str]:
        def with_error(key: str, scale: float, digits: int) -> str:
            value, error = scale * entry[key], scale * entry[f"{key}_error"]
            return "" if math.isnan(value) else f"{value:.{digits}f} ± {error:.{digits}f}"

        return {
            "Design": entry["design"],
            "Subjects": f"{entry['subjects']:,}",
            "Samples": f"{entry['observations']:,}",
            "Censored, %": two_digits(100 * entry["censored"]) if entry["censored"] > 0 else "",
            "Valid": f"{entry['valid']:,}",
            "Power, %": with_error("power", 100, 1),
            "Assurance, %": with_error("assurance", 100, 1),
            "Critical fall in the objective": with_error("critical_fall", 1, 2),
        }

    def _precision_sections(self) -> list[Section]:
        spreads, biases = [], []
        for name, first in self.cases[0].parameters.items():
            own = {self._label(case): case.parameters[name] for case in self.cases}
            spreads.append({"Result": name, "Truth": rounded(first.truth)} | {k: _rse(each) for k, each in own.items()})
            biases.append({"Result": name} | {label: _bias(each) for label, each in own.items()})
        lead = "RSE is the standard deviation of the studies' estimates, in percent of the truth."
        precision = Section(
            "Precision", grid=Grid.of(spreads), lead=f"{lead} {_ERRORS}", figures=self._precision_figures()
        )
        return [
            precision if self._curves else replace(precision, role="answer"),
            Section("Bias", grid=Grid.of(biases), lead="The mean estimate less the truth, in percent of it."),
        ]

    def _power_figure(self) -> Figure:
        layers = [Layer("horizontal", y=[100 * target for target in TARGETS], role="reference")]
        found = [size.subjects or 0 for own in self._least.values() for size in own.values()]
        largest = max(case.subjects for case in self.cases)
        end = 1.1 * min(max(largest, *found), 4 * largest)
        for series, (name, curve) in enumerate(self._curves.items()):
            inside, beyond = np.linspace(curve.sizes[0], curve.sizes[-1], 100), np.linspace(0, end, 200)
            powers, errors = (
                100 * np.array([getattr(each, key) for each in curve.powers]) for key in ("share", "error")
            )
            own = partial(Layer, series=series % SERIES)
            layers += [own("dashes", beyond, 100 * curve.at(beyond)), own("line", inside, 100 * curve.at(inside))]
            for size, power, error in zip(curve.sizes, powers, errors):
                layers.append(own("line", [size, size], np.clip([power - 2 * error, power + 2 * error], 0, 100)))
            layers.append(own("estimates", curve.sizes, powers, label=name))
        panels = [Panel("Subjects", "Power, %", layers, x_range=[0, end], y_range=[0, 100])]
        caption = (
            f"The share of studies that reject {self._hypothesis}, ± 2 standard errors of the simulation. The curve is "
            "broken where it goes beyond the simulated sizes."
        )
        if "replicates" in self.cases[0].ledgers:
            assured = self._by_design([100 * entry["assurance"] for entry in self._entries])
            panels.append(Panel("Subjects", "Assurance, %", [layers[0], *assured], x_range=[0, end], y_range=[0, 100]))
            caption += " For assurance, each study's truth is another bootstrap replicate."
        return Figure("power", "Power", caption, panels)

    def _precision_figures(self) -> list[Figure]:
        panels = []
        for name in list(self.cases[0].parameters)[:_MOST_PANELS]:
            values = np.array([case.parameters[name].rse for case in self.cases])
            if (values <= _HUGE).any():
                panels.append(
                    Panel(
                        "Subjects",
                        "RSE, %",
                        self._by_design(np.where(values > _HUGE, np.nan, values).tolist()),
                        name,
                        x_range=[0],
                        y_range=[0],
                    )
                )
        return (
            [Figure("precision", "Precision", f"Each result's RSE, where it is under {_HUGE:,}%.", panels)]
            if panels
            else []
        )

    def _by_design(self, values: Sequence[float]) -> list[Layer]:
        """Join each design's values, of which there is one for each case."""
        layers = []
        for series, design in enumerate(self.designs):
            x, y = zip(
                *((case.subjects, value) for case, value in zip(self.cases, values) if case.design == design.name)
            )
            layers.append(Layer("line", x, y, series=series % SERIES))
            layers.append(Layer("estimates", x, y, label=design.name, series=series % SERIES))
        return layers

    def _tables(self) -> dict[str, pd.DataFrame]:
        sizes = [{key: cell for key, cell in entry.items() if not isinstance(cell, dict)} for entry in self._entries]
        precision, studies = [], []
        for case in self.cases:
            keys = {"design": case.design, "subjects": case.subjects}
            precision += [keys | {"name": name} | asdict(each) for name, each in case.parameters.items()]
            statuses = [EVERY_REASON[reason].name for reason in case.reasons.tolist()]
            about = pd.DataFrame(keys | {"study": np.arange(len(statuses)) + 1, "status": statuses})
            if self.null:
                about["fall"] = case.ledgers["estimates"].extras["fall"]
                about.loc[np.maximum(*case.falls["estimates"].reasons.values()) != Reason.ok, "fall"] = np.nan
            names = {name: f"{name} (result)" for name in about}
            studies.append(pd.concat([about, case.estimates.rename(columns=names)], axis=1))
        return {
            "sizes": pd.DataFrame(sizes),
            "precision": pd.DataFrame(precision),
            "studies": pd.concat(studies, ignore_index=True),
        }

    def _notes(self) -> list[Note]:
        fits, notes = self.source.fits, [note for design in self.designs for note in design.notes]
        for case, entry in zip(self.cases, self._entries):
            notes += [Note("power.about", case=self._label(case), note=note) for note in self._case_notes(case, entry)]
        if self.null and self.options.studies < _STEADY:
            notes.append(Note("power.few_studies", studies=self.options.studies))
        if any(size.extrapolated for own in self._least.values() for size in own.values()):
            notes.append(Note("power.extrapolated"))
        trials = self.cases[0].trials
        study, given = trials.models.study, trials.problem.model.observation.kind is not ZERO
        censors = study.censoring.any() if study else fits.model.observation.kind is not ZERO and not given
        uncensored = [case.design for case in self.cases if np.isnan(case.trials.enrolment.limits).all()]
        if censors and uncensored:
            notes.append(Note("power.no_limit", designs=dict.fromkeys(uncensored)))
        if trials.problem.priors:
            notes.append(Note("power.priors"))
        if fits.distribution:
            own = fits.distribution.estimates[: len(fits.estimates)]
            if doubtful := [estimate.name for estimate in own if estimate.reason != Reason.ok]:
                notes.append(Note("simulation.no_estimate", names=doubtful))
        if fits.run and searched(fits.run):
            notes.append(Note("power.searched"))
        if self.null and fits.run and len(fits.valid) < self.options.studies:
            notes.append(Note("power.reused", valid=len(fits.valid)) if len(fits.valid) else Note("power.no_assurance"))
        return [*notes, Note("power.model_trusted")]

    def _case_notes(self, case: Case, entry: Mapping[str, Any]) -> list[Note]:
        notes, count = [], self.options.studies
        if entry["failed"]:
            notes.append(
                Note("power.failed", failed=count - entry["valid"], studies=count, reasons=causes(entry["failed"]))
            )
        for truth, failed in entry["failed_tests"].items():
            if failed:
                notes.append(
                    Note(
                        "power.untested",
                        failed=sum(failed.values()),
                        what=_TRUTHS[truth],
                        reasons=causes(failed),
                        null=truth == "null",
                    )
                )
        if self.null and math.isnan(entry["critical_fall"]):
            notes.append(Note("power.no_critical"))
        if "flat_mode" in entry["failed"]:
            notes.append(Note("power.flat_mode"))
        if case.stuck.any():
            notes.append(Note("power.stuck", names=compress(case.derived.names, case.stuck)))
        if weak := weakly_identified(case.trials):
            notes.append(Note("power.weak", names=weak))
        return notes + ([Note("power.long_tail", names=wild)] if (wild := case.long_tailed) else [])

    def _paragraph(self) -> str:
        fits, lent = self.source.fits, self._lent()
        sizes = listing(sorted({case.subjects for case in self.cases}), 12)
        sentences = [
            fits.methods(),
            f"For {listing(design.name for design in self.designs)}, with {sizes} subjects, {self.options.studies:,} "
            f"studies each were simulated from these values (seed {self.options.seed}) and fitted by "
            f"{self._methods()}, starting from them.",
        ]
        if lent:
            sentences.append(f"The covariates were {lent}.")
        if self.options.fix:
            sentences.append(f"The fits held {listing(self.options.fix, 20)} at those values.")
        if any(entry["censored"] > 0 for entry in self._entries):
            sentences.append("Values beyond the limits of quantification were censored, and fitted as such.")
        if self.null:
            sentences.append(
                f"Power is the share of studies in which the likelihood-ratio test rejected {self._hypothesis}, at a "
                "critical value that gave a size of 5% in as many studies simulated under that hypothesis. A study "
                "whose fit failed did not reject."
            )
        if "replicates" in self.cases[0].ledgers:
            sentences.append("For assurance, each study was simulated from another bootstrap replicate.")
        return " ".join(sentences)


def _about(size: LeastSize) -> str:
    return f"{size.subjects:,} ± {math.ceil(size.error):,} subjects{' (extrapolated)' if size.extrapolated else ''}"


def _rse(found: Precision) -> str:
    """A truth of zero has no percent, so the SD itself is given."""
    if math.isnan(found.sd):
        return ABSENT
    if math.isnan(found.rse):
        return f"SD {two_digits(found.sd)}"
    if found.rse > _HUGE:
        return f"> {_HUGE:,}"
    return f"{rounded(found.rse, 10 * found.rse_error)} ± {two_digits(found.rse_error)}"


def _bias(found: Precision) -> str:
    if math.isnan(found.bias):
        return ABSENT
    if math.isnan(found.relative_bias):
        return f"{two_digits(found.bias)} ± {two_digits(found.bias_error)} (absolute)"
    if abs(found.relative_bias) > _HUGE:
        return f"> {_HUGE:,}" if found.bias > 0 else f"< -{_HUGE:,}"
    return f"{two_digits(found.relative_bias)} ± {two_digits(100 * found.bias_error / abs(found.truth))}"
