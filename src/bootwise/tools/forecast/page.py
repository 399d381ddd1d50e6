"""A page for each patient, and an overview of them all."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import groupby

import numpy as np
import pandas as pd

from bootwise.core.errors import counted, listing
from bootwise.core.notes import Note
from bootwise.core.numbers import ABSENT, rounded
from bootwise.nlme.simulation.regimens import Regimen
from bootwise.pk.endpoints import with_unit
from bootwise.report.arrangement import WARNING
from bootwise.report.notes import all_worded
from bootwise.report.sections import Grid, Section
from bootwise.resampling.figures import Figure, Panel, interval_rows
from bootwise.resampling.intervals.distribution import Row
from bootwise.tools.dosing import verdicts, wording
from bootwise.tools.dosing.figures import amount_figure
from bootwise.tools.dosing.source import ModelSource
from bootwise.tools.forecast.curves import Curves
from bootwise.tools.forecast.findings import MOST_PAGES, Patient
from bootwise.tools.forecast.ward import Ward

_DECISION = (
    "This forecast supports a decision, and does not make one. It takes the model, the recorded doses and the times as "
    "right. The dose is the prescriber's to choose."
)
_HEADINGS = {"mode": "Most likely", "p5": "5th percentile", "median": "Median", "p95": "95th percentile"}
_MOST_ROWS = 40


def overview(ward: Ward, patients: Sequence[Patient], notes: Sequence[Note]) -> Section:
    """Each patient's medians, chances and amounts."""
    source, many, rows = ward.source, len(patients) > MOST_PAGES, []
    for number, patient in enumerate(patients[:_MOST_ROWS], 1):
        cells = {"Patient": patient.label, "Page": "" if many else f"patient-{number}.html"}
        own: dict[str, dict[str, str]] = {}
        for each in (each for each in patient.entries if each["summary"] in ("dose", "median", "share")):
            own.setdefault(_title(source, each), {})["?" if each["summary"] == "dose" else each["name"]] = _cell(each)
        rows += [cells | {"Regimen": title} | found for title, found in own.items()]
        rows += [] if own else [cells | {key: rounded(value, abs(value)) for key, value in patient.etas.items()}]
    header = dict.fromkeys((key for row in rows for key in row), "")
    flagged = [each.label for each in patients if any(note.code != "patients.no_level" for note in each.notes)]
    own_notes = [Note("patients.flagged", count=len(flagged), ids=flagged)] if flagged else []
    own_notes += [Note("patients.no_pages", most=MOST_PAGES), *notes, *source.notes()] if many else []
    facts = {
        "Patients": f"{len(patients):,}"
        + (f", of whom the first {_MOST_ROWS} are shown" if len(patients) > _MOST_ROWS else "")
    }
    grid = Grid.of([header | row for row in rows])
    warned = [each.label for each in patients if any(WARNING in note for note in all_worded(each.notes))]
    warnings = [f"{WARNING}Read the warnings on patient {listing(warned, 12)} before any use."] if warned else []
    found = [(each.label, _title(source, row), row) for each in patients for row in verdicts.main_entries(each.entries)]
    several = len({title for _, title, _ in found}) > 1
    main = {f"patient {label} {verdicts.under(title if several else '')}".strip(): row for label, title, row in found}
    lead = f"There are {len(patients):,} patients. "
    lead += (
        verdicts.of_entries({f"for {key}": row for key, row in main.items()}, source, "The chance of meeting")
        if main
        else "For forecasts, give --of or --target."
    )
    return Section(
        "The patients", facts, grid, warnings + all_worded(own_notes), [_DECISION], _ward_figures(main), lead
    )


def _ward_figures(main: Mapping[str, Row]) -> list[Figure]:
    if not (rows := dict(list(main.items())[:_MOST_ROWS])):
        return []
    first = next(iter(rows.values()))
    label = {"dose": "Amount (?) for {}", "share": "Chance of meeting {} (%)", "median": "Median {}"}[first["summary"]]
    numbers = np.array([[row[key] for row in rows.values()] for key in ("estimate", "lower", "upper")])
    layers = interval_rows(numbers * (100 if first["summary"] == "share" else 1))
    notes = list(map(_cell, rows.values()))
    panel = Panel(label.format(first["name"]), "", layers, row_labels=list(rows)[::-1], row_notes=notes[::-1])
    caption = "A bar shows the uncertainty of the model's estimates, and not what the patient's own levels leave open."
    caption += f" These are the first {len(rows)} of {len(main):,}." if len(main) > len(rows) else ""
    return [Figure("patients", "The patients", caption, [panel])]


@dataclass(frozen=True, eq=False)
class Page:
    ward: Ward
    patient: Patient
    regimens: Sequence[Regimen]

    def sections(self, shared: Sequence[Note]) -> list[Section]:
        ward, patient, source = self.ward, self.patient, self.ward.source
        own = {
            c: ward.past.latest(ward.own_covariates, c)[patient.number]
            for c in ward.own_covariates.acting
            if c.upper() != "ID"
        }
        own = {column: source.set.first.get(source.column(column), value) for column, value in own.items()}
        facts = {"Model": source.fits.title, "Covariates": wording.described(source, own)}
        facts["Random effects"] = ", ".join(
            f"{key} {value:.3g}" for key, value in patient.etas.items() if patient.is_explained
        )
        if patient.entries:
            facts["Regimens"] = " | ".join(regimen.written for regimen in self.regimens)
            facts["Start"] = f"time {ward.past.starts[patient.number]:g} of the records, which is time 0 in the results"
            facts |= wording.interval_fact(source, patient.entries)
        about = Section(
            f"Patient {patient.label}",
            {key: text for key, text in facts.items() if text},
            self._levels(),
            all_worded([*patient.notes, *shared]),
            [_DECISION] if not patient.entries else [],
            Curves(ward, patient, self.regimens).figures(),
            self._verdict(),
        )
        named = {wording.entry_name(e, _title(source, e)): e for e in patient.entries}
        remarks = Section("On the intervals", notes=all_worded(wording.entry_notes(source, named) + source.notes()))
        if not patient.entries:
            return [about]
        results, main = [*self._amounts(), *self._results()], verdicts.main_entries(patient.entries)[0]
        place = 0 if main["summary"] == "dose" else [each.name for each in source.quantities.listed].index(main["name"])
        results[place] = replace(results[place], paragraphs=[_DECISION], role="answer")
        return [about, *results, remarks]

    def _verdict(self) -> str:
        patient, source, count = self.patient, self.ward.source, len(self.patient.levels["dv"])
        known = f"Patient {patient.label} has {counted(count, 'level') if count else 'no level yet'}."
        if not patient.is_explained:
            return f"{known} The model cannot explain the records, so there is no forecast."
        if not patient.entries:
            return f"{known} For a forecast, give --of or --target."
        rows = {verdicts.under(_title(source, each)): each for each in verdicts.main_entries(patient.entries)}
        return f"{known} {verdicts.of_entries(rows, source, 'The chance of meeting')}"

    def _levels(self) -> Grid | None:
        unit, levels = self.ward.source.unit, self.patient.levels
        rows = [
            {
                with_unit("Time", unit("TIME")): f"{time:g}",
                with_unit("Level", unit("DV")): f"{['', '< ', '> '][int(side)]}{dv:g}",
                "Population": ABSENT if np.isnan(pred) else rounded(pred, abs(pred)),
                "This patient": ABSENT if np.isnan(ipred) else rounded(ipred, abs(ipred)),
                "Surprise (SD)": ABSENT if np.isnan(surprise) else f"{surprise:+.1f}",
            }
            for time, dv, side, pred, ipred, surprise in zip(
                *(levels[key] for key in ("time", "dv", "censored", "pred", "ipred", "surprise"))
            )
        ]
        return Grid.of(rows[-_MOST_ROWS:]) if rows else None

    def _amounts(self) -> list[Section]:
        source, patient = self.ward.source, self.patient
        rows = {_title(source, each): each for each in patient.entries if each["summary"] == "dose"}
        if not rows:
            return []
        curves = pd.concat(
            [pd.DataFrame({"title": t, "amount": x, "share": y}) for t, (x, y) in zip(rows, patient.curves)]
        )
        cells = [{"Regimen": title, "?": _cell(row), "Sampling error": _error([row])} for title, row in rows.items()]
        figure = amount_figure(f"amount-{patient.number + 1}", curves, rows, patient.goals, source.rule.level)
        lead = f"{wording.found_amounts(source, patient.goals)} The other results are for that amount."
        return [Section("The amount for the target", grid=Grid.of(cells), lead=lead, figures=[figure])]

    def _results(self) -> list[Section]:
        source, sections = self.ward.source, []
        for quantity in source.quantities.listed:
            own = (each for each in self.patient.entries if each["name"] == quantity.name and each["summary"] != "dose")
            cells = []
            for title, found in groupby(own, lambda each: _title(source, each)):
                rows = list(found)
                numbers = {_HEADINGS.get(row["summary"], "Chance on target"): _cell(row) for row in rows}
                cells.append({"Regimen": title, **numbers, "Sampling error": _error(rows)})
            heading = with_unit(wording.defined(quantity), wording.quantity_unit(source, source.quantities, quantity))
            sections.append(Section(f"Target: {heading}" if quantity.is_target else heading, grid=Grid.of(cells)))
        return sections


def _title(source: ModelSource, entry: Row) -> str:
    case = source.set.cases[source.set.case_levels.index(entry["group"])]
    several = {key: value for key, value in case.items() if len(source.set.constants[key]) > 1}
    return ", ".join(filter(None, [entry["regimen"], wording.described(source, several)]))


def _cell(row: Row) -> str:
    return wording.with_interval(row, 100, "%") if row["summary"] == "share" else wording.with_interval(row)


def _error(rows: Sequence[Row]) -> str:
    """The largest of their sampling errors."""
    error = np.max([row["sampling_error"] for row in rows])
    if not np.isfinite(error):
        return ABSENT
    return f"±{100 * error:.1f} points" if rows[0]["summary"] == "share" else f"±{float(f'{error:.2g}'):g}"
