"""The fit of a control stream: set beside NONMEM's own, and written out as PsN would."""

import math
from collections.abc import Callable
from functools import partial

import numpy as np
import pandas as pd

from bootwise.core.notes import Note
from bootwise.core.reasons import Reason
from bootwise.nlme.engine.workspace import Workspace
from bootwise.nlme.estimation.fit import Fit
from bootwise.nlme.estimation.optimum import evaluate_at, with_best_modes
from bootwise.nlme.formats.nonmem.output import NonmemResult
from bootwise.nlme.formats.nonmem.priors import OwnValues
from bootwise.nlme.formats.nonmem.stream import Stream
from bootwise.nlme.formats.nonmem.values import psn_label
from bootwise.nlme.formats.text import ModelText
from bootwise.pk.fitted import PKFit, SavedPKFit
from bootwise.pk.stream_tables import table_files, table_notes
from bootwise.pk.summary import PKSummary
from bootwise.resampling.estimator import Exports
from bootwise.resampling.intervals.distribution import Distribution
from bootwise.resampling.intervals.methods import Method, Rule, interval
from bootwise.resampling.intervals.sample import Sample, quantiles
from bootwise.resampling.ledger import FLAGS
from bootwise.resampling.sampling.design import Design
from bootwise.resampling.sampling.draws import Draws
from bootwise.resampling.sampling.schemes import Scheme
from bootwise.tables.output import csv_text, defused
from bootwise.tables.source import Source

_AGREEMENT = 0.05
"""NONMEM prints six digits of each estimate, and solves equations to its own tolerance."""
_PERCENTILES = (0.05, 0.5, 2.5, 5, 95, 97.5, 99.5, 99.95)
_UNKNOWN = "significant_digits condition_number est_methods model_run_time subprob_est_time subprob_cov_time"
_NEVER = "rounding_errors zero_gradients final_zero_gradients hessian_reset s_matrix_singular"


class StreamFit(PKFit):
    def __init__(
        self,
        found: Fit,
        design: Design,
        profiled: bool,
        simulated: bool,
        text: ModelText,
        source: Source,
        theirs: NonmemResult | None,
        saved: SavedPKFit | None = None,
    ) -> None:
        assert text.stream is not None
        self.written, self.stem, self.theirs = text.model, text.file.path.stem, theirs
        self.text, self.source, self.tabled = text, source, text.stream.tabled
        self.estimation = text.stream.estimation
        super().__init__(found, design, text.stream.matrix, profiled, simulated, saved)

    def _describe(self) -> None:
        super()._describe()
        if self.problem.method == self.estimation.method:
            self.notes = [*self.estimation.notes, *self.notes]
        self.notes = [*self.notes, *table_notes(self.tabled)]
        if self.theirs is not None:
            self._cross_check(self.theirs)

    def exports(self, distribution: Distribution, scheme: Scheme) -> Exports:
        raw = raw_results(self.tabled.stream, distribution, self.fit)
        files: dict[str, str | list[Note]] = {f"raw_results_{self.stem}.csv": csv_text(raw, missing="NA")}
        files |= table_files(self.tabled, self.diagnostics, lambda: self.text.tabled_records(self.source))
        if len(distribution.ledger):
            files["bootstrap_results.csv"] = bootstrap_results(raw, distribution)
        if len(distribution.ledger) and scheme.name in ("case", "balanced", "two-stage"):
            files["included_individuals1.csv"] = included_individuals(
                scheme.draw(range(len(distribution.ledger)), self)
            )
        return files

    def _cross_check(self, theirs: NonmemResult) -> None:
        starts, layout, coordinates = theirs.starts(self.written), self.problem.layout, self.optimum.point.coordinates
        if not starts and layout.names:
            self.notes = [*self.notes, Note("pk.no_estimates", file=theirs.name)]
            return
        if theirs.ofv is None or self.problem.method.sampled:
            self.facts = {**self.facts, "NONMEM": f"{theirs.name} gave the starts. Its objective is of another method."}
            return
        x = coordinates.x(layout.natural([starts[name] for name in layout.names]))
        space = Workspace(self.problem, coordinates)
        from_zero = evaluate_at(space, x, whole=False)
        ours = with_best_modes(space, from_zero, self.optimum.point, whole=False).ofv
        self.fit["nonmem"] = {"file": theirs.name, "ofv": theirs.ofv, "our_ofv": ours}
        text = f"objective {theirs.ofv:.3f} in {theirs.name}; ours at its estimates is {ours:.3f}"
        if theirs.rounded:
            text += ", from the three digits that it prints"
        self.facts = {**self.facts, "NONMEM": text}
        if math.isclose(ours, theirs.ofv, abs_tol=_AGREEMENT):
            return
        if theirs.rounded and math.isclose(self.fit["ofv"] or math.inf, theirs.ofv, abs_tol=_AGREEMENT):
            return
        allowed = _AGREEMENT + self._effect_of_rounding(theirs, starts, space, from_zero.ofv, abs(ours - theirs.ofv))
        if math.isclose(ours, theirs.ofv, abs_tol=allowed):
            return
        if math.isclose(from_zero.ofv, theirs.ofv, abs_tol=allowed):
            self.notes = [Note("pk.better_modes", from_zero=from_zero.ofv, ours=ours), *self.notes]
        else:
            self.notes = [Note("pk.objectives_differ", gap=ours - theirs.ofv), *self.notes]

    def _effect_of_rounding(
        self, theirs: NonmemResult, starts: dict[str, float], space: Workspace, ofv: float, enough: float
    ) -> float:
        """The sum of what each estimate's rounding can do to the objective. It stops once that is `enough`."""
        layout, total = self.problem.layout, 0.0
        bounds = {p.name: (p.lower, p.upper) for p in layout.parameters}
        for name in filter(theirs.rounding, layout.names):
            changes = [0.0]
            for step in (-theirs.rounding(name), theirs.rounding(name)):
                moved = starts | {name: float(np.clip(starts[name] + step, *bounds.get(name, (-np.inf, np.inf))))}
                x = self.optimum.point.coordinates.x(layout.natural([moved[key] for key in layout.names]))
                changes.append(abs(evaluate_at(space, x, whole=False).ofv - ofv))
            total += max(filter(math.isfinite, changes))
            if total >= enough:
                break
        return total


def raw_results(stream: Stream, distribution: Distribution, fit: PKSummary) -> pd.DataFrame:
    """Model 0 is the original fit. A failed replicate has its last values, and minimization_successful 0."""
    ledger, estimates = distribution.ledger, {e.name: (k, e) for k, e in enumerate(distribution.estimates)}
    count, errors = len(ledger) + 1, any(e.asymptotic for e in distribution.estimates)
    failed = ~np.isin(ledger.statuses(), (Reason.ok, Reason.excluded))

    def first_only(value: object, rest: object = np.nan) -> list[object]:
        return [value] + [rest] * len(ledger)

    columns: list[tuple[str, object]] = [
        ("model", np.arange(count)),
        ("problem", 1),
        ("subproblem", 1),
        ("covariance_step_run", first_only(1, 0)),
        ("minimization_successful", np.append(fit["converged"], ~failed).astype(int)),
        ("covariance_step_successful", first_only(int(errors), 0)),
        ("covariance_step_warnings", 0),
        ("estimate_near_boundary", np.append(fit["at_boundary"], ledger.flags & FLAGS["at_boundary"] > 0).astype(int)),
        *((name, 0) for name in _NEVER.split()),
        *((name, fit["method"].upper() if name == "est_methods" else np.nan) for name in _UNKNOWN.split()),
        ("ofv", np.append(np.array(fit["ofv"], float), ledger.extras.get("ofv", []))),
    ]
    parameters = _parameters(stream)
    for label, name, start in parameters:
        known = name in estimates
        columns.append(
            (label, np.append(estimates[name][1].value, ledger.values[:, estimates[name][0]]) if known else start)
        )
    for label, name, _ in parameters:
        usual = estimates[name][1].asymptotic if name in estimates else None
        columns.append((f"se{label}", first_only(usual.se if usual else np.nan)))
    effects = sum(len(copy) for block in OwnValues.read(stream).omega for copy in block.effects)
    columns += [(f"shrinkage_eta{i + 1}(%)", np.nan) for i in range(effects)]
    columns += [("shrinkage_iwres(%)", np.nan), *((f"EI{k + 1}", np.nan) for k in range(fit["parameters"]))]
    frame = pd.DataFrame(dict(enumerate(values for _, values in columns)))
    return frame.set_axis([name for name, _ in columns], axis=1)


def bootstrap_results(raw: pd.DataFrame, distribution: Distribution) -> str:
    """PsN's summary of `raw_results`, over the valid replicates. Its intervals are the normal and percentile ones."""
    at, ledger = list(raw.columns).index("ofv"), distribution.ledger
    values = raw.iloc[:, at:].to_numpy(float)
    valid = values[1:][ledger.statuses() == Reason.ok]
    samples = [Sample(first, rest[np.isfinite(rest)]) for first, rest in zip(values[0], valid.T)]

    def row(measure: Callable[[Sample], float]) -> list[float]:
        return [measure(sample) if len(sample.values) else np.nan for sample in samples]

    def limits(method: Method) -> dict[str, list[float]]:
        return {f"{p:g}%": row(partial(_limit, method, p / 100, len(ledger))) for p in _PERCENTILES}

    sections = {
        "means": {"": row(lambda sample: sample.estimate + sample.bias)},
        "bias": {"": row(lambda sample: sample.bias)},
        "standard.error.confidence.intervals": limits("normal"),
        "standard.errors": {"": row(lambda sample: sample.se)},
        "medians": {"": row(lambda sample: float(quantiles(sample.ordered, np.array([0.5]))[0]))},
        "percentile.confidence.intervals": limits("percentile"),
    }
    flags = raw.iloc[1:, 3:at].apply(pd.to_numeric, errors="coerce").mean()
    text = _section("diagnostic.means", [name.replace("_", ".") for name in flags.index], {"": flags.tolist()})
    return text + "".join(_section(title, list(raw.columns[at:]), rows) for title, rows in sections.items())


def _limit(method: Method, share: float, attempts: int, sample: Sample) -> float:
    rule = Rule(method, abs(1 - 2 * share))
    needed = max(rule.min_valid * attempts, rule.least_replicates if method == "percentile" else 2)
    return float(interval(sample, rule).limits[int(share > 0.5)]) if len(sample.values) >= needed else np.nan


def _section(title: str, headings: list[str], rows: dict[str, list[float]]) -> str:
    def quoted(text: str) -> str:
        return '"' + defused(text).replace('"', '""').rjust(14 if text else 0) + '"'

    lines = [title, ",".join(map(quoted, ["", *headings]))]
    for name, values in rows.items():
        lines.append(",".join([quoted(name), *(f"{v:14.7g}" if np.isfinite(v) else "NA".rjust(14) for v in values)]))
    return "".join(f"{line}\n" for line in lines)


def included_individuals(draws: Draws) -> str:
    labels = draws.design.unit_labels
    return "".join(",".join(labels[draws.copies(row).units]) + "\n" for row in range(len(draws)))


def _parameters(stream: Stream) -> list[tuple[str, str, float]]:
    """In PsN's order, fixed ones and SAME copies too: the heading, the result that it shows, and its start."""
    values = OwnValues.read(stream, psn_label)
    found = [(p.label or p.name, p.name, p.start) for p in values.thetas]
    for kind, blocks in (("OMEGA", values.omega), ("SIGMA", values.sigma)):
        for block, copy in ((each, copy) for each in blocks for copy in each.effects):
            for (i, j), name in block.names.items():
                own = f"{kind}({copy[i] + 1},{copy[j] + 1})"
                found.append((block.labels.get(own, own), name, block.start[i, j]))
    return found
