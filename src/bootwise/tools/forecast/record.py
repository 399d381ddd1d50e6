"""What a forecast keeps: its summary, tables, pages and paragraph of methods."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from bootwise.core.errors import counted
from bootwise.core.notes import Note
from bootwise.expressions.nodes import leaves
from bootwise.nlme.simulation.posterior import BLOCKS
from bootwise.nlme.simulation.regimens import Regimen
from bootwise.report.notes import all_worded
from bootwise.report.sections import Section
from bootwise.tools.dosing import wording
from bootwise.tools.dosing.columns import dosing_notes
from bootwise.tools.follow_up import FollowUp
from bootwise.tools.forecast import Forecast
from bootwise.tools.forecast.findings import MOST_PAGES, Patient
from bootwise.tools.forecast.page import Page, overview
from bootwise.tools.forecast.ward import CARRIED, Ward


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
    pages = [Page(ward, each, regimens).sections(notes) for each in patients] if len(patients) <= MOST_PAGES else []
    parts = pages[0] if len(pages) == 1 else [overview(ward, patients, notes), *(s for page in pages for s in page)]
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
