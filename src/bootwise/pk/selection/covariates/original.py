"""The search of the original data, which is careful about local optima, and the record of its steps."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from bootwise.core.errors import InputError
from bootwise.core.notes import Note
from bootwise.core.progress import showing
from bootwise.core.shell import quoted
from bootwise.nlme.engine.watch import sharing_cores
from bootwise.nlme.estimation.fit import Fit, fit
from bootwise.pk.selection.covariates.candidates import Candidates, RelationFitter
from bootwise.pk.selection.covariates.steps import FormTest, State, Step, Tests, after, moved, undecided
from bootwise.pk.selection.fits import CandidateFit


@dataclass(frozen=True, eq=False)
class OriginalSearch:
    """What the search of the original data found."""

    candidates: Candidates
    tests: Tests
    steps: Sequence[Step]
    final: Fit
    first_ofv: float
    first_fit: CandidateFit[State] | None
    """That of the first model, which a run of format 2 did not keep."""

    @classmethod
    def of(cls, candidates: Candidates, tests: Tests) -> "OriginalSearch":
        state = candidates.first
        first = fit(candidates.of(state).problem)
        if not first.converged:
            raise InputError(
                f"The model that the search begins with did not converge, so nothing can be tested against it. Run "
                f"bootwise pk {quoted(candidates.text.file.path)} -B 0 to see why."
            )
        solution = CandidateFit.at(candidates.of(state), first.optimum)
        if first.problem.method.sampled or first.problem.solver != candidates.base.solver:
            candidates = replace(candidates, base=candidates.base.computed_as(first.problem))
        with showing("Searching", lambda: "the original data"), sharing_cores():
            search = RelationFitter(candidates, candidates.base.weights, careful=True).search(solution, tests)
            final = (
                first
                if search.walk.final is solution
                else search.walk.final.measured(candidates.of(search.walk.state).problem)
            )
        start = search.walk.fits[state]
        return cls(candidates, tests, search.steps, final, start.ofv, start)

    @property
    def state(self) -> State:
        """The final model."""
        return after(self.candidates.first, self.steps)

    @cached_property
    def start(self) -> CandidateFit[State]:
        """Where each replicate's search begins. If it was not kept, one descent from the final model gives it."""
        if self.first_fit is not None:
            return self.first_fit
        fitter, first = RelationFitter(self.candidates, self.candidates.base.weights), self.candidates.first
        return self._final_fit if self.state == first else fitter.fit(first, self._final_fit, False) or self._final_fit

    @cached_property
    def _final_fit(self) -> CandidateFit[State]:
        return CandidateFit.at(self.candidates.of(self.state), self.final.optimum)

    @property
    def final_names(self) -> list[str]:
        return [relation.name for relation in self.candidates.relations(self.state)]

    def with_form(self, relation: int, place: int) -> dict[str, tuple[float, float]]:
        """Each estimate and its standard error, in the final model with one relation in this form."""
        state, found = moved(self.state, relation, place), self.final
        if state != self.state:
            fitter = RelationFitter(self.candidates, self.candidates.base.weights, careful=True)
            solution = fitter.fit(state, self._final_fit, False) or fitter.fit(state, self._final_fit, True)
            if solution is None:
                return {}
            found = solution.measured(solution.candidate.problem)
        covariance = found.covariance("R")
        if covariance is None:
            return {}
        rows = zip(self.candidates.names(state), found.estimates.values(), np.diag(covariance).tolist())
        return {name: (value, variance**0.5) for name, value, variance in rows if 0 < variance < np.inf}

    def step_entries(self) -> list[dict[str, Any]]:
        """The summary's `steps`."""
        return [
            {
                "direction": step.direction,
                "ofv": step.ofv,
                "chosen": step.chosen and self._name(step.chosen),
                "tried": {self._name(trial): self._tried(step, trial) for trial in step.trials},
            }
            for step in self.steps
        ]

    def notes(self) -> list[Note]:
        failed = [
            Note("selection.in_step", candidate=self._name(trial), step=number)
            for number, step in enumerate(self.steps, 1)
            for trial in step.trials
            if trial.failed
        ]
        names = [self.candidates.ladders[k].name for k in sorted(undecided(self.steps))]
        rest = [Note("selection.undecided", relations=names)] if names else []
        warning = Note("selection.failed", candidates=failed, undecided=rest)
        own = (note for ladder in self.candidates.ladders for relation in ladder.relations for note in relation.notes)
        return [*([warning] if failed else []), *dict.fromkeys(own)]

    def _name(self, trial: FormTest) -> str:
        """Where a step tries several forms of a relation, each has its own name."""
        ladder = self.candidates.ladders[trial.relation]
        form, several = ladder.forms[trial.place], self.tests.parallel and len(ladder.forms) > 2
        return ladder.name + (f"[{form.form}]" if form and several else "")

    def _tried(self, step: Step, trial: FormTest) -> dict[str, Any]:
        forms = self.candidates.ladders[trial.relation].forms
        before, after = (form and form.form for form in (forms[step.state[trial.relation]], forms[trial.place]))
        numbers = {"ofv": trial.ofv, "df": abs(trial.added), "p": trial.p}
        return numbers | {"from": before, "form": after, "failed": trial.failed}
