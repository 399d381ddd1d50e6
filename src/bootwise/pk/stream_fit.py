"""The fit of a control stream: set beside NONMEM's own, and written out as PsN would."""

import math

import numpy as np

from bootwise.nlme.engine.workspace import Workspace
from bootwise.nlme.estimation.fit import Fit
from bootwise.nlme.estimation.optimum import evaluate_at, with_best_modes
from bootwise.nlme.formats.nonmem.output import NonmemResult
from bootwise.nlme.formats.text import ModelText
from bootwise.pk.fitted import PKFit, SavedPKFit
from bootwise.pk.psn import bootstrap_results, included_individuals, raw_results
from bootwise.pk.stream_tables import table_files, table_notes
from bootwise.resampling.intervals.distribution import Distribution
from bootwise.resampling.sampling.design import Design
from bootwise.resampling.sampling.schemes import Scheme
from bootwise.tables.output import csv_text
from bootwise.tables.source import Source

_AGREEMENT = 0.05
"""NONMEM prints six digits of each estimate, and solves equations to its own tolerance."""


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

    def exports(self, distribution: Distribution, scheme: Scheme) -> dict[str, str]:
        raw = raw_results(self.tabled.stream, distribution, self.fit)
        files = {f"raw_results_{self.stem}.csv": csv_text(raw, missing="NA")}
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
            self.notes = [*self.notes, f"{theirs.name} has no final estimates for this model, and was not used."]
            return
        if theirs.ofv is None or self.problem.method.sampled:
            self.facts = {**self.facts, "NONMEM": f"{theirs.name} gave the starts. Its objective is of another method."}
            return
        x = coordinates.x(layout.natural([starts[name] for name in layout.names]))
        space = Workspace(self.problem, coordinates)
        from_zero = evaluate_at(space, x)
        ours = with_best_modes(space, from_zero, self.optimum.point).ofv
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
            note = (
                f"NONMEM's objective is ours when each subject's mode is sought from zero ({from_zero.ofv:.3f}). "
                f"Some subjects have a better mode than that, which gives {ours:.3f}."
            )
            self.notes = [note, *self.notes]
        else:
            warning = (
                f"WARNING: at NONMEM's estimates our objective differs from NONMEM's by {ours - theirs.ofv:+.3f}. "
                "That is expected if the data, the method or the stream have changed since that run, or TOL was "
                "low. If not, compare individuals.csv with NONMEM's .phi file before you trust these results."
            )
            self.notes = [warning, *self.notes]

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
                changes.append(abs(evaluate_at(space, x).ofv - ofv))
            total += max(filter(math.isfinite, changes))
            if total >= enough:
                break
        return total
