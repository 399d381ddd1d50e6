"""Every check of one fitted PK model."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.special import chdtri

from bootwise.core.errors import InputError
from bootwise.core.notes import Note
from bootwise.core.pool import Threads
from bootwise.core.reasons import Reason
from bootwise.core.streams import Streams
from bootwise.nlme.engine.problem import Problem
from bootwise.nlme.engine.workspace import Workspace
from bootwise.nlme.estimation.diagnostics import Diagnostics
from bootwise.nlme.estimation.optimum import evaluate_at
from bootwise.nlme.simulation.responses import simulation_obstacle
from bootwise.pk.checks.arrangement import Arrangement
from bootwise.pk.checks.censoring import with_censoring
from bootwise.pk.checks.npde import npde_check
from bootwise.pk.checks.plotted import plotted_checks
from bootwise.pk.checks.ppc import EndpointSamples, parsed, predictive_check, profiles_of
from bootwise.pk.checks.prediction_error import prediction_error
from bootwise.pk.checks.simulated import simulate_study, typical_predictions
from bootwise.pk.checks.vpc import VisualChecks
from bootwise.pk.checks.words import in_words
from bootwise.pk.plots.sheet import Sheet
from bootwise.resampling.checks import Check, CheckRequest
from bootwise.resampling.figures import Figure, Layer, Panel

_MOST_DOFV = 500


@dataclass(frozen=True, eq=False)
class Suite:
    sheet: Sheet
    request: CheckRequest
    subject_stratum: np.ndarray
    """Each subject's stratum, by its label."""

    def run(self) -> list[Check]:
        request, obstacle = self.request, simulation_obstacle(self._simulable)
        for text in request.statistics:
            parsed(text)
        valid = self._valid_replicates
        if request.statistics and (obstacle or not len(valid)):
            raise InputError(
                obstacle or "The posterior predictive check needs valid replicates. Run again with -B 1000."
            )
        checks = [Check("vpc", "Predictive checks", None, obstacle)] if obstacle else self._simulated_checks()
        if len(valid):
            checks.append(objective_check(self.sheet.diagnostics, self._naturals(valid[:_MOST_DOFV])))
        else:
            checks.append(self._skipped(can_simulate=not (obstacle or self._simulable.families.all())))
        npde = npde_check(self.sheet, request.seed, request.simulations)
        return [*checks, npde, *plotted_checks(self.sheet, request.where)]

    @cached_property
    def _valid_replicates(self) -> np.ndarray:
        """Whole vectors, which keep the parameters' correlations. One that is not identified has its last value."""
        ledger, count = self.request.distribution.ledger, len(self.sheet.diagnostics.point.x)
        whole = np.isin(ledger.reasons[:, :count], (Reason.ok, Reason.not_run)).all(axis=1)
        return np.asarray(ledger.values[whole & (ledger.statuses() == Reason.ok), :count])

    @cached_property
    def _simulable(self) -> Problem:
        return with_censoring(self.sheet.problem, self.sheet.diagnostics.point.natural)

    def _naturals(self, values: np.ndarray) -> np.ndarray:
        return np.array([self.sheet.problem.layout.natural(row) for row in values])

    def _simulated_checks(self) -> list[Check]:
        problem, request, valid = self._simulable, self.request, self._valid_replicates
        natural = self.sheet.diagnostics.point.natural
        arrangement = Arrangement(
            problem, typical_predictions(problem, natural), self.subject_stratum, units=self.sheet.given_units
        )
        measured = arrangement.of("measured")
        if request.statistics and not measured.endpoints:
            raise InputError(
                "The posterior predictive check takes statistics of a normal or lognormal DV, and this run has none. "
                "Leave them out: the visual predictive check compares the shares and the events."
            )
        checks = [self._predictive_check(measured)] if len(valid) and measured.endpoints else []
        visual = VisualChecks.of(arrangement, natural, request.seed, request.simulations, Threads(1))
        checks.append(visual.check())
        return [*checks, prediction_error(measured, visual.simulated)] if measured.endpoints else checks

    def _predictive_check(self, arrangement: Arrangement) -> Check:
        request, valid, endpoints = self.request, self._valid_replicates, []
        chosen = Streams(request.seed, range(request.simulations)).of("replicate").integers(len(valid), 1)[:, 0]
        simulated = simulate_study(self._simulable, self._naturals(valid[chosen]), request.seed, "ppc", Threads(1))
        for endpoint in sorted(arrangement.endpoints, key=lambda each: each.rows[0]):
            values, base = simulated.with_observed(endpoint.rows), endpoint.log_base
            profiles = profiles_of(arrangement, endpoint, self.sheet.diagnostics.point.natural)
            endpoints.append(EndpointSamples(endpoint.label, profiles, base**values if base else values))
        logged = any(endpoint.log_base for endpoint in arrangement.endpoints)
        notes = [Note("pk_checks.logarithms_undone")] if logged else []
        return predictive_check(request.statistics, endpoints, simulated.notes() + notes)

    def _skipped(self, can_simulate: bool) -> Check:
        """What could not be done for want of valid replicates."""
        run, names = self.request.distribution, {"ppc": "the posterior predictive check"} if can_simulate else {}
        names["dofv"] = "dOFV"
        if not len(run.jackknife.values):
            names["influence"] = "influence"
        if not len(run.ledger):
            names["seeds"] = "seed sensitivity"
        cause, remedy = "This run has no replicates", "Run it again with -B 1000 to get them."
        if len(run.ledger):
            cause, remedy = "No replicate of this run is valid in every parameter", "The run's report says why."
        verdict = f"{cause}, so these were skipped: {in_words(names.values())}. {remedy}"
        return Check("skipped", "Skipped", list(names), verdict)


def objective_check(diagnostics: Diagnostics, naturals: np.ndarray) -> Check:
    """If the replicates describe the uncertainty, it follows chi-square on the number of parameters."""
    optimum, space = diagnostics.point, Workspace(diagnostics.problem, diagnostics.point.coordinates)
    ofvs = [evaluate_at(space, optimum.coordinates.x(natural), optimum).ofv for natural in naturals]
    rises, freedom = np.sort(ofvs) - optimum.ofv, len(optimum.x)
    shares = (np.arange(len(rises)) + 0.5) / len(rises)
    median, expected = float(np.median(rises)), float(chdtri(freedom, 0.5))
    beyond = float(np.mean(rises > chdtri(freedom, 0.05)))
    alike = 0.015 <= beyond <= 0.15 and 2 / 3 <= median / expected <= 3 / 2
    verdict = (
        f"The bootstrap and the likelihood {'agree' if alike else 'disagree'} on the uncertainty. At the replicates' "
        f"estimates the objective rises by a median of {median:,.1f}, where chi-square expects {expected:.1f}, and "
        f"{beyond:.0%} of them pass its 95th percentile."
    )
    shown = shares <= 0.975
    layers = [
        Layer("line", shares[shown], chdtri(freedom, 1 - shares[shown]), "reference", f"Chi-square, {freedom} df"),
        Layer("line", shares[shown], rises[shown], "fit", "Replicates"),
    ]
    caption = (
        "A curve well above chi-square is usual with few subjects, or with a model that misdescribes their spread."
    )
    figure = Figure("dofv", "dOFV", caption, [Panel("Share of replicates", "dOFV", layers)])
    content = {
        "median": median,
        "expected_median": expected,
        "beyond_95": beyond,
        "df": freedom,
        "replicates": len(rises),
    }
    concern = "" if alike else "the bootstrap and the likelihood disagree on the uncertainty"
    return Check("dofv", "dOFV", content, verdict, figures=[figure], concern=concern)
