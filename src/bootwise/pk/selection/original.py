"""The search of the original data, which is careful about local optima, and the record of its steps."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from bootwise.core.errors import InputError
from bootwise.core.notes import Note
from bootwise.core.progress import showing
from bootwise.core.shell import quoted
from bootwise.nlme.engine.watch import sharing_cores
from bootwise.nlme.estimation.accuracy import verified
from bootwise.nlme.estimation.fit import Fit, fit
from bootwise.nlme.estimation.optimum import converge
from bootwise.pk.selection.candidates import Candidates
from bootwise.pk.selection.fits import CandidateFit, WeightedFitter
from bootwise.pk.selection.stepwise import FormTest, State, Step, Stepwise, Tests, moved


@dataclass(frozen=True, eq=False)
class OriginalSearch:
    """What the search of the original data found."""

    candidates: Candidates
    tests: Tests
    first: State
    start: CandidateFit
    """The fit of the first model."""
    search: Stepwise[CandidateFit]
    final: Fit

    @classmethod
    def of(cls, candidates: Candidates, tests: Tests) -> "OriginalSearch":
        state = tuple(ladder.first for ladder in candidates.ladders)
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
            search = WeightedFitter(candidates, candidates.base.weights, careful=True).search(state, solution, tests)
            final = first if search.final is solution else _measured(search.final)
        start, search.fits = search.fits[state], {search.state: search.final}
        return cls(candidates, tests, state, start, search, final)

    @property
    def final_names(self) -> list[str]:
        return [relation.name for relation in self.candidates.relations(self.search.state)]

    def with_form(self, relation: int, place: int) -> dict[str, tuple[float, float]]:
        """Each estimate and its standard error, in the final model with one relation in this form."""
        state, found = moved(self.search.state, relation, place), self.final
        if state != self.search.state:
            fitter = WeightedFitter(self.candidates, self.candidates.base.weights, careful=True)
            solution = fitter.fit(state, self.search.final, False) or fitter.fit(state, self.search.final, True)
            if solution is None:
                return {}
            found = _measured(solution)
        covariance = found.covariance("R")
        if covariance is None:
            return {}
        rows = zip(self.candidates.of(state).names, found.estimates.values(), np.diag(covariance).tolist())
        return {name: (value, variance**0.5) for name, value, variance in rows if 0 < variance < np.inf}

    def steps(self) -> list[dict[str, Any]]:
        """The summary's `steps`."""
        return [
            {
                "direction": step.direction,
                "ofv": step.ofv,
                "chosen": step.chosen and self._name(step.chosen),
                "tried": {self._name(trial): self._tried(step, trial) for trial in step.trials},
            }
            for step in self.search.steps
        ]

    def notes(self) -> list[Note]:
        failed = [
            Note("selection.in_step", candidate=self._name(trial), step=number)
            for number, step in enumerate(self.search.steps, 1)
            for trial in step.trials
            if trial.failed
        ]
        names = [self.candidates.ladders[k].name for k in sorted(self.search.undecided())]
        undecided = [Note("selection.undecided", relations=names)] if names else []
        warning = Note("selection.failed", candidates=failed, undecided=undecided)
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


@np.errstate(all="ignore")
def _measured(solution: CandidateFit) -> Fit:
    """The solution as a whole fit, with its curvature measured and its solver checked."""
    problem = solution.point.problem
    found = verified(problem, converge(problem, solution.point), fitting=True)
    return Fit(found.problem, found.optimum, solver_difference=found.difference)
