"""A page for each patient, and the tables of them all."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import groupby
from typing import Any

import numpy as np
import pandas as pd

from bootwise.core.errors import InputError, counted, listing
from bootwise.core.notes import Note
from bootwise.core.numbers import ABSENT, rounded
from bootwise.expressions.nodes import Node, leaves, walk
from bootwise.nlme.data.records import Records
from bootwise.nlme.simulation.posterior import BLOCKS, Posterior
from bootwise.nlme.simulation.quantities import Measure, Quantities
from bootwise.nlme.simulation.regimens import Regimen
from bootwise.pk.endpoints import endpoints_of, with_unit
from bootwise.report.arrangement import WARNING
from bootwise.report.notes import all_worded
from bootwise.report.sections import Grid, Section
from bootwise.resampling.figures import Figure, Layer, Panel, interval_rows
from bootwise.resampling.intervals.distribution import Row
from bootwise.tools.dosing import verdicts, wording
from bootwise.tools.dosing.columns import dosing_notes
from bootwise.tools.dosing.figures import amount_figure, curve_times
from bootwise.tools.dosing.source import ModelSource
from bootwise.tools.dosing.summaries import percentiles
from bootwise.tools.follow_up import FollowUp
from bootwise.tools.forecast import Forecast
from bootwise.tools.forecast.findings import AS_RECORDED, MOST_PAGES, Patient
from bootwise.tools.forecast.ward import CARRIED, Ward, solved

_DECISION = (
    "This forecast supports a decision, and does not make one. It takes the model, the recorded doses and the times as "
    "right. The dose is the prescriber's to choose."
)
_HEADINGS = {"mode": "Most likely", "p5": "5th percentile", "median": "Median", "p95": "95th percentile"}
_POINTS, _MOST_ROWS, _MOST_PANELS = 400, 40, 12


@dataclass(frozen=True, eq=False, repr=False)
class _Forecasts(FollowUp):
    """Its tables are `results`, if anything was asked, `etas`, `levels` and `patients`."""

    pages: Sequence[Sequence[Section]] = ()
    """Each patient's, if there are several."""

    def _page_files(self) -> dict[str, str | bytes]:
        from bootwise.report.page import page_files

        methods = Section("Methods", paragraphs=[self.paragraph])
        files = page_files(self.title, [*self.parts[: 1 if self.pages else None], methods], "report.html", self.units)
        for serial, page in enumerate(self.pages, 1):
            files |= page_files(self.title, [*page, methods], f"patient-{serial}.html", self.units)
        return files


def follow_up(ward: Ward, patients: Sequence[Patient], regimens: Sequence[Regimen], options: Forecast) -> FollowUp:
    source, table = ward.source, ward.problem.records.table
    notes = [*table.notes, *_shared_notes(ward, regimens, bool(options.of or options.target))]
    pages = [_Page(ward, each, regimens).sections(notes) for each in patients] if len(patients) <= MOST_PAGES else []
    parts = pages[0] if len(pages) == 1 else [_overview(ward, patients, notes), *(s for page in pages for s in page)]
    content = {
        "patients": [_entry(ward, each) for each in patients],
        "notes": notes + source.notes(),
        **source.record(),
    }
    content |= {"records": table.title, "records_sha256": table.sha256()}
    named = {wording.entry_name(e, e["regimen"]): e for e in patients[0].entries}
    return _Forecasts(
        "forecast",
        f"Forecast from {source.fits.title}",
        content,
        parts,
        tables=_tables(ward, patients),
        paragraph=wording.methods_text(
            source, _sentences(ward, patients), named, "draws", "that of the patient's random effects"
        ),
        apart=f"{source.fits.stem}-forecast",
        pages=pages if len(pages) > 1 else (),
    )


def _shared_notes(ward: Ward, regimens: Sequence[Regimen], asked: bool) -> list[Note]:
    source, model, notes = ward.source, ward.problem.model, list[Note]()
    method = source.fits.study.method if source.fits.study else source.model.method
    if (
        method
        and not method.interaction
        and leaves([model.observation.variance], "eta") + leaves([model.observation.variance], "amount")
    ):
        notes.append(Note("patients.interaction", method=method.name))
    if asked:
        notes += [
            note for column, values in source.set.columns.items() for note in source.covariates.unusual(column, values)
        ]
        notes += dosing_notes(source, regimens)
        notes += [Note("patients.steady")] if any(part.steady for each in regimens for part in each.parts) else []
        if any(block.per or len(block.effects) > 1 and source.covariates.occasions for block in model.omega):
            notes.append(Note("patients.new_occasion"))
    return notes


def _entry(ward: Ward, patient: Patient) -> dict[str, Any]:
    rows = zip(*(column.tolist() for column in patient.levels.values()))
    return {
        "id": patient.label,
        "etas": patient.etas,
        **({"subpopulation": patient.member} if ward.problem.model.mixture else {}),
        "from": ward.past.starts[patient.number],
        "levels": [dict(zip(patient.levels, row)) for row in rows],
        "results": patient.entries,
        "effective_draws": patient.effective_draws,
        "notes": patient.notes,
    }


def _tables(ward: Ward, patients: Sequence[Patient]) -> dict[str, pd.DataFrame]:
    labels, entries = [each.label for each in patients], [{"ID": p.label, **e} for p in patients for e in p.entries]
    counts = [len(each.levels["dv"]) for each in patients]
    levels = {key: np.concatenate([each.levels[key] for each in patients]) for key in patients[0].levels}
    notes = [" ".join(all_worded(each.notes)) for each in patients]
    return ({"results": wording.entry_table(entries)} if entries else {}) | {
        "etas": pd.DataFrame([{"ID": each.label, **each.etas} for each in patients]),
        "levels": pd.DataFrame({"ID": np.repeat(labels, counts), **levels}),
        "patients": pd.DataFrame({"ID": labels, "from": ward.past.starts, "levels": counts, "notes": notes}),
    }


def _overview(ward: Ward, patients: Sequence[Patient], notes: Sequence[Note]) -> Section:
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
class _Page:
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
            self._figures(),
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

    def _figures(self) -> list[Figure]:
        """One for each curve that is asked about or, if there is none, for that of the levels."""
        ward, source = self.ward, self.ward.source
        posterior = ward.posterior(self.patient.number)
        if posterior is None or not ward.problem.records.table.find("TIME"):
            return []
        if not self.patient.entries or not (quantities := source.quantities).spans():
            quantities = _of_levels(source, ward.problem.records)
        spans, figures = quantities.spans() or dict.fromkeys(quantities.names), list[Figure]()
        for curve, span in spans.items():
            try:
                panels = self._panels(posterior, quantities, curve, span)
            except InputError:
                if span:
                    raise
                continue
            caption = (
                "The line is the patient's most likely curve, and the band holds 90% of the posterior, at the "
                "estimates and with no residual error." + (" The regimen starts at the upright line." if span else "")
            )
            name = f"curve-{self.patient.number + 1}-{len(figures) + 1}"
            figures.append(Figure(name, f"{quantities.names[curve]} over time", caption, panels, leading=True))
        return figures

    def _panels(
        self, posterior: Posterior, quantities: Quantities, curve: Node, span: tuple[float, float] | None
    ) -> list[Panel]:
        ward, source, number = self.ward, self.ward.source, self.patient.number
        name, first, start = quantities.names[curve], ward.past.firsts[number], ward.past.starts[number]

        def traced(times: np.ndarray, regimen: Regimen, amount: float, recorded: bool) -> np.ndarray:
            """A row each of the times, the most likely curve, and the band's two edges."""
            measured = ward.curve(posterior, quantities, quantities.readings(name, times), regimen, amount, recorded)
            measured = solved(measured[None], posterior.draws.weights)[0].T
            band = percentiles(measured[:, 1:], np.broadcast_to(posterior.weights, measured[:, 1:].shape))
            return np.vstack([times + (first if recorded else start), measured[:, 0], band[0], band[-1]])

        recorded = span is None or not self.regimens[0].parts
        end = start + span[1] if span and recorded else max(start, self._last) if recorded else start
        before = traced(self._recorded_times(end) - first, AS_RECORDED, 0, True)
        arms = [
            (regimen, k)
            for regimen in self.regimens
            for k in range(len(source.set.cases) if regimen.has_unknown else 1)
        ]
        courses = {("", 0): before} if recorded else {}
        for regimen, case in arms[:_MOST_PANELS] if not recorded else ():
            if span and not np.isnan(amount := self.patient.amounts.get((regimen.name, case), 0)):
                title = regimen.name + (f", with {rounded(amount, amount)} for ?" if regimen.has_unknown else "")
                courses[title, case] = np.hstack([before, traced(curve_times(regimen, *span), regimen, amount, False)])
        shown = np.hstack([own[1:].ravel() for own in courses.values()])
        axes = with_unit("Time", source.unit("TIME")), with_unit(name, wording.curve_unit(source, quantities, curve))
        panels = []
        for (title, case), own in courses.items():
            layers = [
                Layer("band", own[0], own[2:], "faint", "90% of the posterior"),
                Layer("line", own[0], own[1], "fit", "Most likely"),
            ]
            cases = [case] if "?" in title else range(len(quantities.cases))
            if levels := sorted({level for k in cases for level in quantities.levels(curve, k)}):
                layers.append(Layer("horizontal", y=levels, role="second", label="Target"))
            layers += [Layer("vertical", [start], role="reference")] if span else []
            panels.append(
                Panel(*axes, layers + self._marks(before), title, y_range=(min(np.nanmin(shown), 0), np.nanmax(shown)))
            )
        return panels

    @property
    def _last(self) -> float:
        return float(self.ward.past.time[self.ward.problem.records.starts[self.patient.number + 1] - 1])

    def _recorded_times(self, end: float) -> np.ndarray:
        """From the first record on: evenly, at each record, and on both sides of each dose."""
        past, doses = self.ward.past, self.ward.problem.doses
        rows = np.flatnonzero((past.problem.records.subject == self.patient.number) & past.is_current)
        first, repeats = past.firsts[self.patient.number], np.minimum(doses["additional"][rows], _POINTS)
        events = np.concatenate(
            [past.time[k] + doses["interval"][k] * np.arange(n + 1) for k, n in zip(rows, repeats)]
        )[-_POINTS:]
        times = np.concatenate([np.linspace(first, end, _POINTS // 2), events, events + 1e-6 * (end - first)])
        return np.unique(times[times <= end])

    def _marks(self, course: np.ndarray) -> list[Layer]:
        """The levels of each endpoint whose predictions lie on this curve, once any logarithm is undone."""
        problem, levels = self.ward.problem, self.patient.levels
        own = np.arange(*problem.observation_starts[self.patient.number : self.patient.number + 2])
        drawn = np.interp(levels["time"], course[0], course[1], np.nan, np.nan)
        known = self.ward.past.is_current[problem.records.observed[own]] & np.isfinite(drawn + levels["ipred"])
        values = np.full(len(own), np.nan)
        for endpoint in endpoints_of(problem):
            rows = known & np.isin(own, endpoint.rows)
            for base in (None, np.e, 10.0):
                with np.errstate(over="ignore"):
                    predicted, seen = (
                        base ** levels[key][rows] if base else levels[key][rows] for key in ("ipred", "dv")
                    )
                if np.isclose(predicted, drawn[rows], 1e-2).sum() > rows.sum() / 2:
                    values[rows] = seen
                    break
        measured, censored = (~np.isnan(values) & test(levels["censored"], 0) for test in (np.equal, np.not_equal))
        layers = [
            Layer("estimates", levels["time"][measured], values[measured], "data", "Level"),
            Layer("estimates", levels["time"][censored], values[censored], "failure", "Beyond this limit"),
        ]
        return [layer for layer in layers if len(layer.x)]


def _of_levels(source: ModelSource, records: Records) -> Quantities:
    """Ask for the curve that the levels are of, and not for its logarithm.

    Where the code gives a likelihood, it is IPRED or else the last variable of the amounts that the likelihood reads.
    """
    model, endpoint = source.model, endpoints_of(source.study)[0]
    curves = {key: node for key, node in model.variables.items() if key in (endpoint.variable, "IPRED")}
    if model.observed_curves() and endpoint.variable not in curves:
        (mean,), base = model.observed_curves(), endpoint.log_base
        curves = {"Prediction": Node("exp", Node("*", mean, Node("number", value=math.log(base)))) if base else mean}
    read = set(walk([model.observation.mean]))
    others = {
        key: node for key, node in model.variables.items() if key != "Y" and node in read and leaves([node], "amount")
    }
    name = (
        endpoint.variable
        if endpoint.variable in curves
        else next(iter([*curves, *sorted(others, key=lambda key: -len(walk([others[key]])))]), None)
    )
    if (curve := (others | curves).get(name or "")) is None:
        return Quantities(model, records)
    return Quantities(model, records, measures=[Measure("at", curve, 0, 0)], names={curve: str(name)})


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


def _sentences(ward: Ward, patients: Sequence[Patient]) -> list[str]:
    source = ward.source
    sentences = [
        f"For {counted(len(patients), 'patient')}, the most likely random effects were found from the recorded doses, "
        "levels and covariates, with the model's own likelihood."
    ]
    if any(each.entries for each in patients):
        sentences.append(
            f"Each posterior was taken by importance sampling, with at least {ward.draws:,} quasi-random draws (seed "
            f"{source.options.seed}), and each result's sampling error from {BLOCKS} parts of those. For each draw, "
            f"{'; '.join(map(wording.defined, source.quantities.listed))} came from the model's continuous curve, "
            "going on from the recorded doses, with the patient's latest covariates and no residual error."
        )
        if len(source.fits.ledger):
            sentences.append(
                f"At other parameters, {CARRIED} of the draws were moved with the mode and weighted again."
            )
    return sentences
