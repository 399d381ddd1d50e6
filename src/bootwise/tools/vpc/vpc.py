"""`vpc`: the visual predictive check, with the user's choice of axis, bins, groups, percentiles and scale."""

import io
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from bootwise.core.errors import InputError, suggestion
from bootwise.core.keywords import named
from bootwise.nlme.model.definition import EVENT
from bootwise.nlme.simulation.responses import simulation_obstacle
from bootwise.pk.checks.arrangement import Arrangement
from bootwise.pk.checks.censoring import with_censoring
from bootwise.pk.checks.simulated import typical_predictions
from bootwise.pk.checks.vpc import VisualCheck, VisualChecks
from bootwise.report.notes import all_worded
from bootwise.report.sections import Grid, Section
from bootwise.runs.folders.enclosure import Enclosure
from bootwise.runs.results.outcome import Outcome
from bootwise.tables.output import csv_text
from bootwise.tools.fits import Fits
from bootwise.tools.follow_up import FollowUp
from bootwise.tools.vpc import MOST_BINS, VPC

_SIMULATION, _VALUE = "\ue000simulation", "\ue000value"
"""What stands in the text of one simulation, until its number and its values are put in."""
_NO_PROOF = "A VPC that finds no fault does not show that the model is right. It can miss what its bins pool."


@dataclass(frozen=True, eq=False, repr=False)
class _Simulated(FollowUp):
    """Its tables are `vpc`, `observed`, `simulated` and, where they apply, `censored`, `shares` and `events`."""

    values: np.ndarray = field(default_factory=lambda: np.empty((0, 0)))
    """A row of DV for each simulation. Their table is made only when it is asked for, since it is large."""

    def table(self, name: str | None = None) -> pd.DataFrame:
        if name and name not in (known := [*self.tables, "simulated"]):
            raise InputError(f"There is no table '{name}'. {suggestion(name, known)}")
        if name != "simulated":
            return super().table(name)
        values = self.values[:, self._drawn()]
        count, size = values.shape
        rows = self._design().iloc[np.tile(np.arange(size), count)].reset_index(drop=True)
        return rows.assign(sim=np.repeat(np.arange(count) + 1, size), DV=values.ravel())

    def save(self, run: Path | str) -> Path:
        page = super().save(run)
        Enclosure(page.parent).write({"simulated.csv": self._simulated_text()})
        return page

    def _drawn(self) -> np.ndarray:
        """The observations that have simulated values. Simulated events come at other times."""
        return np.asarray(~np.isnan(self.values[0]))

    def _design(self) -> pd.DataFrame:
        return self.tables["observed"][self._drawn()].drop(columns=["line", "CENS"], errors="ignore")

    def _simulated_text(self) -> bytes:
        """The design is written once and filled in for each simulation, which is ten times quicker than pandas."""
        drawn = self._drawn()
        design, text = self._design().assign(sim=_SIMULATION, DV=_VALUE), io.BytesIO()
        design["PRED"] = [float(f"{value:.6g}") for value in design.PRED]
        header = csv_text(design.head(0))
        form = csv_text(design).removeprefix(header).replace("%", "%%").replace(_VALUE, "%.6g").encode()
        text.write(header.encode())
        for number, row in enumerate(self.values, 1):
            text.write(form.replace(_SIMULATION.encode(), b"%d" % number) % tuple(row[drawn].tolist()))
        return text.getvalue()


def vpc(result: Outcome, options: VPC) -> FollowUp:
    """Simulate the study from the estimates, and set the observed percentiles against the simulated ones."""
    _check_layout(options)
    fitted = Fits.of(result).fitted
    assert fitted is not None
    natural = fitted.optimum.point.natural
    problem = with_censoring(fitted.problem, natural)
    if obstacle := simulation_obstacle(problem):
        raise InputError(obstacle)
    chosen: dict[str, Any] = {"x": options.x, "bins": options.bins, "edges": options.edges, "by": options.by}
    if (problem.families == EVENT).all() and (options.x or "time").lower() != "time":
        raise InputError(f"Events are drawn against time. For a panel of each level or third, give --by {options.x}.")
    if problem.families.all() and (options.percentiles or options.correct or options.log_y):
        raise InputError(
            "--percentiles, --correct and --log-y are for a normal or lognormal DV, and this run has only counts, "
            "scores or events. Leave them out. To allow for doses and covariates, give --by or --x."
        )
    typical = typical_predictions(problem, natural)
    numbering = result.numbering(options.show_labels)
    chosen |= {
        "units": {**result.settings.unit_of, **named("--unit-of", options.unit_of)},
        "identifiers": [name for name, own in numbering.columns.items() if own.complete],
    }
    arrangement = Arrangement(problem, typical, fitted.subject_stratum, **chosen)
    observed, drawn = _observed(arrangement), problem.families != EVENT
    choices = {"given_percentiles": options.percentiles, "correct": options.correct, "log_y": options.log_y}
    with options.machine.pool(holds_gil=False) as pool:
        visual = VisualChecks.of(arrangement, natural, options.chosen_seed, options.simulations, pool, **choices)
    found, simulated = visual.check(), visual.simulated
    title = f"{found.title} of {result.description['title']}"
    facts = {"Method": visual.description(), "Seed": str(options.seed)}
    notes = all_worded(found.remarks)
    part = Section(
        title, facts, Grid.of(found.rows), notes, [] if found.concern else [_NO_PROOF], found.figures, found.verdict
    )
    content = {**found.content, "verdict": found.verdict, "notes": notes, **options.record()}
    tables = {name: part.table() for name, part in visual.parts.items()}
    tables = {"vpc": next(iter(tables.values())), "observed": observed} | tables
    if isinstance(percentiles := visual.parts.get("percentiles"), VisualCheck):
        del tables["percentiles"]
        tables |= {"censored": censored} if len(censored := percentiles.censored_table()) else {}
    paragraph = " ".join([f"A visual predictive check was made (seed {options.seed}).", visual.description()])
    paragraph = " ".join([paragraph, *all_worded(simulated.notes())])
    values = simulated.values if drawn.all() else np.where(drawn, simulated.values, np.nan)
    return _Simulated("vpc", title, content, [part], numbering, tables, paragraph, values)


def _check_layout(options: VPC) -> None:
    edges = np.array(options.edges)
    if options.bins and options.edges:
        raise InputError("--bins cannot go with --edges. Leave one out.")
    if len(edges) and not (1 < len(edges) <= MOST_BINS + 1 and np.isfinite(edges).all() and all(np.diff(edges) > 0)):
        raise InputError(f"--edges must be from 2 to {MOST_BINS + 1} finite numbers that rise, as in 0,2,6,24.")
    if len(options.percentiles) > 9 or not all(0 < each < 100 for each in options.percentiles):
        raise InputError("--percentiles must be up to nine numbers between 0 and 100, as in 5,50,95.")
    if len(options.percentiles) > 1 and max(options.percentiles) < 1:
        raise InputError("--percentiles are all under 1. Give them in percent, as in 5,50,95.")


def _observed(arrangement: Arrangement) -> pd.DataFrame:
    """The observations as they are, under NONMEM's names, with the columns by which they were set out."""
    problem, records = arrangement.problem, arrangement.problem.records
    binned = [own for own in (arrangement.of("measured"), arrangement.of("counted")) if own.endpoints]
    table, axes = records.table.take(records.observed), {f.axis.key: f.axis for own in binned for f in own.facets}
    columns = {"line": table.lines[table.rows], "ID": records.subject_labels[problem.observation_subject]}
    columns |= {"TIME": arrangement.times["time"], "TAD": arrangement.times["tad"]}
    columns |= {"DV": problem.measured, "PRED": arrangement.typical}
    columns |= {key.upper() if key in arrangement.times else key: a.values for key, a in axes.items() if key != "pred"}
    columns |= {name: table.labels(name) for name in map(table.column, arrangement.by) if name not in columns}
    strata = arrangement.subject_stratum[problem.observation_subject]
    optional = {"endpoint": problem.endpoints, "stratum": strata, "CENS": problem.censoring.astype(int)}
    return pd.DataFrame(columns | {name: column for name, column in optional.items() if any(column)})
