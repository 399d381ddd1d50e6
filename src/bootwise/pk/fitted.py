"""A fitted PK model, as the bootstrap sees it."""

import copy
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, cast

import numpy as np
import pandas as pd

from bootwise.core.notes import Note, verbatim
from bootwise.core.progress import showing
from bootwise.core.reasons import Reason
from bootwise.core.saved import Saved
from bootwise.core.streams import Streams
from bootwise.expressions.nodes import Node
from bootwise.nlme.engine.watch import sharing_cores
from bootwise.nlme.estimation.fit import Fit, fit_near, improved
from bootwise.nlme.estimation.refits import Refits, Refitter
from bootwise.nlme.estimation.saved import SavedFit, SavedOptimum
from bootwise.nlme.model.coordinates import Entry
from bootwise.nlme.model.definition import Matrix
from bootwise.nlme.simulation.responses import Simulator, simulation_obstacle
from bootwise.pk import priors
from bootwise.pk.checks.suite import Suite
from bootwise.pk.likelihood import PKLikelihood
from bootwise.pk.notes import boundary_notes, fit_notes
from bootwise.pk.observations import prediction_table
from bootwise.pk.plots.goodness import goodness_of_fit
from bootwise.pk.plots.sheet import Sheet
from bootwise.pk.residuals import Residuals
from bootwise.pk.spreads import formula_reference, is_negligible, spreads, value_reference
from bootwise.pk.summary import PKSummary, facts_of, procedure_of, summary_of
from bootwise.resampling.checks import Check, CheckRequest
from bootwise.resampling.estimator import Fitted
from bootwise.resampling.figures import Figure
from bootwise.resampling.intervals.distribution import Distribution, Findings
from bootwise.resampling.intervals.estimate import Asymptotic, Estimate
from bootwise.resampling.intervals.likelihood import Values
from bootwise.resampling.intervals.reference import Reference
from bootwise.resampling.intervals.spreads import Spread
from bootwise.resampling.ledger import FLAGS, Ledger
from bootwise.resampling.sampling.design import Design
from bootwise.resampling.sampling.draws import Draws


class SavedPKFit(Saved):
    """The fit, and what took further fits or evaluations to learn of it."""

    fit: SavedFit
    spreads: list[Spread | None]
    unidentified: list[str]
    refit_start: SavedOptimum | None
    """Where refits start, if that is not the optimum."""
    summary: dict[str, Any]
    procedure: str
    facts: dict[str, str]
    notes: list[Note]


class PKFit(Fitted):
    """`profiled` says whether the spreads' limits are wanted, which take a few more fits each.

    `simulated` says whether the replicates are simulated studies. `saved` is what a run folder kept with `found`.
    """

    fit: PKSummary
    has_figures = True

    def __init__(
        self,
        found: Fit,
        design: Design,
        matrix: Matrix,
        profiled: bool,
        simulated: bool = False,
        saved: SavedPKFit | None = None,
    ) -> None:
        self.simulated = simulated
        self.matrix, self.profiled, self.title = matrix, profiled, found.problem.model.title
        self.design = design
        self.subject_unit = design.row_unit[found.problem.records.first]
        self.subject_stratum = design.stratum_labels[design.block_stratum[design.unit_block[self.subject_unit]]]
        model, columns = found.problem.model, found.problem.records.table.names
        names = ["TIME", "DV", *found.problem.endpoints, *model.variables, *(part.name for part in model.compartments)]
        self.measured_names = list(filter(None, dict.fromkeys([*names, *columns])))
        self._adopt(found, saved)
        if saved is None:
            self._describe()
        else:
            self.fit, self.procedure = cast(PKSummary, saved.summary), saved.procedure
            self.facts, self.notes = saved.facts, saved.notes

    @np.errstate(all="ignore")
    def _adopt(self, found: Fit, saved: SavedPKFit | None = None) -> None:
        self.found, self.problem, self.optimum = found, found.problem, found.optimum
        self.diagnostics = found.diagnostics
        self.simulator, self.residuals = Simulator(found.problem), Residuals(found.diagnostics)
        self.covariance, self.model_covariance = found.covariance(self.matrix), found.covariance("R")
        if saved is None:
            with showing("Profiling", lambda: "the variances and residual errors"), sharing_cores():
                own, start = spreads(found.diagnostics, found.optimum, self.model_covariance, self.profiled)
        else:
            own = saved.spreads
            start = found.optimum if saved.refit_start is None else saved.refit_start.restored(found.problem)
        self.spreads = own
        lost = found.unidentified if saved is None else np.isin(found.problem.layout.names, saved.unidentified)
        self.estimates, self.refitter = self._estimates(own, lost), Refitter(found.problem, start)
        self.influence_covariance = self.model_covariance
        self.likelihood = PKLikelihood(found, self.refitter, self.model_covariance)

    def _describe(self) -> None:
        self.fit, self.procedure = summary_of(self.found, self.matrix), procedure_of(self.found)
        zero = [e.name for e, spread in zip(self.estimates, self.spreads) if is_negligible(e.value, spread)]
        self.facts, self.notes = facts_of(self.fit), [*fit_notes(self.found), *boundary_notes(self.found, zero)]
        self.procedure += priors.procedure(self.found)
        drawn = dict.fromkeys(line.description() for line in self.simulator.lines if self.simulated)
        self.notes = [*self.notes, *map(verbatim, drawn)]

    def to_save(self) -> SavedPKFit:
        start = self.refitter.optimum
        return SavedPKFit(
            fit=SavedFit.of(self.found),
            spreads=self.spreads,
            unidentified=[e.name for e in self.estimates if e.reason == Reason.not_identified],
            refit_start=None if start is self.optimum else SavedOptimum.of(start),
            summary=dict(self.fit),
            procedure=self.procedure,
            facts=dict(self.facts),
            notes=list(self.notes),
        )

    def refit(self, draws: Draws) -> Ledger:
        weights = draws.weights.take(self.subject_unit, axis=1)
        refits = self.refitter.refit(weights, draws.responses, priors=priors.of_replicates(self.found, draws))
        return self._ledger(refits, weights)

    def refit_left_out(self, draws: Draws) -> Ledger:
        weights = draws.weights.take(self.subject_unit, axis=1)
        return self._ledger(self.refitter.left_out(weights), weights)

    def _ledger(self, refits: Refits, weights: np.ndarray) -> Ledger:
        flags = np.sum([FLAGS[name] * raised for name, raised in refits.flags.items()], axis=0)
        ledger = Ledger.of_fits(refits.values, refits.reasons, flags, ofv=refits.ofv)
        ledger.reasons[self.found.unidentified_by(weights) & (ledger.reasons == Reason.ok)] = Reason.not_identified
        return ledger

    def references(self, run: Distribution) -> list[Reference | None]:
        return [self.reference(k, run, k) for k in range(len(self.estimates))]

    def reference(self, k: int, run: Distribution, result: int) -> Reference | None:
        """Give the reference of its own result k, which is `result` in this run."""
        values = np.array([estimate.value for estimate in self.estimates])
        return value_reference(self.problem, self.spreads, k, values, run, result)

    def reference_of(self, formula: Node, parts: Mapping[Node, int], run: Distribution) -> Reference | None:
        return formula_reference(self.problem, self.spreads, formula, parts, run)

    def simulate(self, scheme: str, streams: Streams) -> np.ndarray:
        space, natural = self.refitter.space, self.optimum.point.natural
        if scheme == "parametric":
            return self.simulator.parametric(space, streams, natural)
        return self.simulator.responses(space, natural, *self.residuals.draws(streams))

    def simulation_obstacle(self) -> str | None:
        return simulation_obstacle(self.problem)

    def simulated_study(self, streams: Streams) -> "PKFit | None":
        truth, responses, study = self.found, self.simulate("parametric", streams)[0], copy.copy(self)
        if self.problem.priors:
            (drawn,) = priors.simulated(truth, streams.of("own errors"))
            truth = replace(truth, problem=self.problem.with_priors(drawn))
        found = None if responses is None else fit_near(truth, responses)
        if found is None:
            return None
        study.profiled = True
        study._adopt(found)
        return study

    def checks(self, request: CheckRequest) -> list[Check]:
        return Suite(self._sheet(), request, self.subject_stratum).run()

    def improved(self, starts: Sequence[Values]) -> "PKFit | None":
        found, better = improved(self.found, starts), copy.copy(self)
        if found is None:
            return None
        better._adopt(found)
        better._describe()
        return better

    def tables(self, findings: Findings) -> dict[str, pd.DataFrame]:
        return {"predictions": prediction_table(self.diagnostics), "individuals": self.diagnostics.individuals()}

    def figures(self, findings: Findings) -> list[Figure]:
        return goodness_of_fit(self._sheet())

    def _sheet(self) -> Sheet:
        return Sheet(self.diagnostics, self.design, self.given_units)

    def _estimates(self, own: Sequence[Spread | None], unidentified: np.ndarray) -> list[Estimate]:
        found, layout = self.found, self.problem.layout
        values, estimates = np.array(list(found.estimates.values())), []
        for k, item in enumerate(layout.items):
            variance = np.nan if self.covariance is None or unidentified[k] else self.covariance[k, k]
            at_boundary = bool(found.on_boundary[k] and (k < len(layout.parameters) or values[k] == 0))
            estimates.append(
                Estimate(
                    item.name,
                    float(values[k]),
                    Reason.not_identified if unidentified[k] else self.optimum.reason,
                    item.unit,
                    item.label,
                    Asymptotic.wald(values[k], np.sqrt(variance) if variance > 0 else np.nan),
                    at_boundary or is_negligible(float(values[k]), own[k]),
                    is_variance=k >= layout.thetas and bool(self.optimum.point.coordinates.through_zero[k]),
                    notes=priors.result_notes(found, k),
                    is_spread=own[k] is not None,
                    bounds=(item.lower, item.upper)
                    if not isinstance(item, Entry)
                    else (0 if item.row == item.column else None, None),
                    noisy=priors.informs(found, k),
                    prior_share=float(found.prior_shares[k]) if priors.informs(found, k) else 0.0,
                )
            )
        return estimates
