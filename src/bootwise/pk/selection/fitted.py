"""A finished search, as the bootstrap sees it: each replicate searches again."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from bootwise.core.errors import listing
from bootwise.core.notes import Note
from bootwise.core.reasons import Reason
from bootwise.nlme.model.definition import Matrix
from bootwise.nlme.model.priors import Prior
from bootwise.pk import priors
from bootwise.pk.fitted import PKFit
from bootwise.pk.selection import frequencies
from bootwise.pk.selection.final import FinalModel
from bootwise.pk.selection.fits import CandidateFit, WeightedFitter
from bootwise.pk.selection.original import OriginalSearch
from bootwise.pk.selection.saved import Included, SavedSearch
from bootwise.pk.selection.stepwise import Stepwise
from bootwise.pk.selection.wording import factors, procedure_of, relation_words
from bootwise.resampling.estimator import Fitted
from bootwise.resampling.figures import Figure
from bootwise.resampling.intervals.distribution import Distribution, Findings
from bootwise.resampling.intervals.estimate import Estimate
from bootwise.resampling.intervals.reference import Reference, student
from bootwise.resampling.ledger import FLAGS, Ledger
from bootwise.resampling.sampling.design import Design
from bootwise.resampling.sampling.draws import Draws
from bootwise.resampling.sampling.schemes import Scheme

NAIVE = "naive:"
_COUNTS = ("tried", "retried", "failed")


class SearchFit(Fitted):
    """Its results are the base model's, then every effect that could be chosen, then the final model's alone.

    `scheme` is None if there will be no replicates, and the results are then the final model's. The ledger's `choice`
    has a character for each relation: its place among its forms, or a letter for that place if it is undecided.
    """

    has_figures = True

    def __init__(
        self,
        original: OriginalSearch,
        design: Design,
        matrix: Matrix,
        scheme: str | None,
        final: FinalModel,
        saved: SavedSearch | None = None,
    ) -> None:
        self.original, self.scheme, self.final_model = original, scheme, final
        self.candidates, self.ladders = original.candidates, original.candidates.ladders
        self.chosen = PKFit(original.final, design, matrix, scheme is not None, saved=saved.final if saved else None)
        self.chosen_names = list(original.search.final.candidate.names)
        self.searched = self.candidates.base.layout.names + [name for _, _, name in self._effects()]
        self.when_included = self._when_included() if saved is None else saved.included
        self.included: dict[str, Reference | None] = {}
        """For each effect that a search can set to zero, Student's limits in a model that has it."""
        self.estimates = self._estimates()
        self.fit, self.title = self.chosen.fit, f"Covariate search: {self.chosen.title}"
        self.procedure = procedure_of(original) + priors.procedure(original.final)
        relations = self.candidates.relations(original.search.state)
        self.facts = {
            "Final model": f"{listing(map(relation_words, relations), 40) or 'no relation'}; in {final.name}",
            **({"Factors": factors(relations)} if relations else {}),
            **self.chosen.facts,
        }
        self.notes = [*original.notes(), *self.chosen.notes]

    def to_save(self) -> SavedSearch:
        return SavedSearch.of(self.original, self.chosen.to_save(), self.when_included)

    def refit(self, draws: Draws) -> Ledger:
        drawn = priors.of_replicates(self.original.final, draws) or [()] * len(draws)
        rows = list(map(self._replicate, draws.weights.take(self.chosen.subject_unit, axis=1), drawn))
        searched, naive = Ledger.joined(rows), self.chosen.refit(draws)
        # The final model's own fit must not make a replicate valid whose search failed.
        statuses = searched.statuses()[:, None]
        reasons = np.hstack([searched.reasons, np.where(statuses == Reason.ok, naive.reasons, statuses)])
        return Ledger(np.hstack([searched.values, naive.values]), reasons, searched.flags, searched.extras)

    def references(self, run: Distribution) -> list[Reference | None]:
        """A search sets a weak effect to zero in most replicates, which then cannot show how large it could be."""
        places, found = {name: k for k, name in enumerate(self.chosen_names)}, []
        for result, estimate in enumerate(self.estimates):
            k = places.get(estimate.naive_of or estimate.name)
            found.append(
                self.included.get(estimate.name) or (None if k is None else self.chosen.reference(k, run, result))
            )
        return found

    def refit_as_chosen(self, draws: Draws) -> Ledger:
        naive, columns = self.chosen.refit(draws), [self.searched.index(name) for name in self.chosen_names]
        values, reasons = np.zeros((2, len(naive), len(self.searched)))
        values[:, columns], reasons[:, columns] = naive.values, naive.reasons
        return Ledger.of(np.hstack([values, naive.values]), np.hstack([reasons, naive.reasons]), naive.flags)

    def summary_entries(self, ledger: Ledger) -> dict[str, dict[str, Any]]:
        found = {"first_ofv": self.original.start.ofv, "steps": self.original.steps()}
        found |= {"final": self.original.final_names, "inclusion": {}, "searches": 0}
        ledger = ledger[ledger.statuses() == Reason.ok]
        return {"selection": found | self._frequencies(ledger) if len(ledger) else found}

    def figures(self, findings: Findings) -> list[Figure]:
        return self.chosen.figures(findings)

    def tables(self, findings: Findings) -> dict[str, pd.DataFrame]:
        rows = [
            {"step": number, "direction": step["direction"], "relation": name, "parent_ofv": step["ofv"]}
            | trial
            | {"chosen": name == step["chosen"]}
            for number, step in enumerate(self.original.steps(), 1)
            for name, trial in step["tried"].items()
        ]
        return {"steps": pd.DataFrame(rows)} | self.chosen.tables(findings)

    def exports(self, distribution: Distribution, scheme: Scheme) -> dict[str, str]:
        return self.final_model.files(self.original.search.final.candidate.related.text, self.original.final)

    def _effects(self) -> Iterator[tuple[int, int, str]]:
        """Each effect's relation, its place among the forms, and its name."""
        for relation, ladder in enumerate(self.ladders):
            for place in range(len(ladder.forms)):
                yield from ((relation, place, name) for name in ladder.effects(place))

    def _when_included(self) -> Included:
        """Each form takes a fit, which only the intervals need."""
        found: Included = {}
        for relation, place in dict.fromkeys(effect[:2] for effect in self._effects()):
            ladder = self.ladders[relation]
            if self.scheme and len(ladder.forms) > 1:
                fitted = self.original.with_form(relation, place)
                found |= {name: fitted[name] for name in ladder.effects(place) if name in fitted}
        return found

    def _estimates(self) -> list[Estimate]:
        final = {name: replace(e, name=name) for name, e in zip(self.chosen_names, self.chosen.estimates)}
        found = {name: final.get(name) or Estimate(name, 0.0) for name in self.searched}
        freedom = max(self.candidates.base.subjects - len(self.original.final.problem.layout.parameters), 1)
        for relation, place in dict.fromkeys(effect[:2] for effect in self._effects()):
            ladder = self.ladders[relation]
            searched, fitted = len(ladder.forms) > 1, self.when_included
            for name, parameter in ladder.effects(place).items():
                unknown = bool(self.scheme) and searched and name not in fitted
                if name in fitted:
                    self.included[name] = student(
                        *fitted[name], freedom, (parameter.lower, parameter.upper), "included"
                    )
                found[name] = replace(
                    found[name],
                    label=None,
                    selectable=searched,
                    bounds=(parameter.lower, parameter.upper),
                    notes=[*found[name].notes, *([Note("selection.no_error")] if unknown else [])],
                )
        naive = [replace(e, name=NAIVE + name, naive_of=name) for name, e in final.items()]
        return [*found.values(), *naive] if self.scheme else [found[name] for name in found if name in final]

    def _replicate(self, weights: np.ndarray, drawn: Sequence[Prior]) -> Ledger:
        fitter, first = WeightedFitter(self.candidates, weights, priors=drawn), self.original.first
        start = fitter.fit(first, self.original.start, False) or fitter.fit(first, self.original.start, True)
        if start is None:
            return self._row(np.full(len(self.searched), np.nan), Reason.not_converged, 0, np.nan, "", "", (0, 0, 0))
        search = fitter.search(first, start, self.original.tests)
        final, undecided = search.final, search.undecided()
        results = final.results
        values = np.array([results.get(name, 0.0) for name in self.searched])
        flags = FLAGS["at_boundary"] * bool(final.point.coordinates.on_boundary(final.point.x).any())
        flags += FLAGS["restarted"] * bool(search.retried) + FLAGS["stalled"] * final.stalled
        choice = "".join(chr(ord("a" if k in undecided else "0") + place) for k, place in enumerate(search.state))
        model = " + ".join(relation.name for relation in self.candidates.relations(search.state))
        counts = (sum(len(step.trials) for step in search.steps), search.retried, search.failures)
        return self._row(values, self._reasons(search, weights), flags, final.ofv, choice, model or "none", counts)

    def _reasons(self, search: Stepwise[CandidateFit], weights: np.ndarray) -> np.ndarray:
        """An effect has no value where its relation is undecided, or where the resample lacks what it measures."""
        layout, reasons = self.candidates.base.layout, np.zeros(len(self.searched), np.uint8)
        lacking = self.original.final.unidentified_by(weights[None])[0]
        lost = [name for name, free in zip(self.chosen_names, lacking) if free and name in layout.names]
        for relation, place in enumerate(search.state):
            size, *effects = self.candidates.support(relation, place, weights)[1]
            lost += [name for name, free in zip(self.ladders[relation].effects(place), effects) if free]
            lost += layout.names[: len(layout.parameters)] * bool(size)
        reasons[np.isin(self.searched, lost)] = Reason.not_identified
        undecided = search.undecided()
        reasons[np.isin(self.searched, [name for k, _, name in self._effects() if k in undecided])] = (
            Reason.not_converged
        )
        return reasons

    @staticmethod
    def _row(
        values: np.ndarray, reasons: Any, flags: int, ofv: float, choice: str, model: str, counts: tuple[int, ...]
    ) -> Ledger:
        extras = {"ofv": ofv, "choice": choice, "model": model} | dict(zip(_COUNTS, counts))
        return Ledger.of(values[None], reasons, flags, **{key: np.array([extra]) for key, extra in extras.items()})

    def _frequencies(self, ledger: Ledger) -> dict[str, Any]:
        codes = np.array([list(map(ord, choice)) for choice in ledger.extras["choice"]])
        decided, names = codes < ord("a"), [ladder.name for ladder in self.ladders]
        places = codes - np.where(decided, ord("0"), ord("a"))
        chosen = np.column_stack([np.array([*map(bool, each.forms)])[own] for each, own in zip(self.ladders, places.T)])
        tested = [k for k, ladder in enumerate(self.ladders) if len(ladder.forms) > 1]
        models = frequencies.commonest_models(names, chosen)
        forms = {
            names[k]: {
                form.form: frequencies.shares(places == place, decided)[k]
                for place, form in enumerate(self.ladders[k].forms)
                if form is not None
            }
            for k in tested
        }
        return {
            "searches": len(ledger),
            "inclusion": {names[k]: frequencies.shares(chosen, decided)[k] for k in tested},
            "baseline": self._baseline(),
            "forms": forms,
            "undecided": {names[k]: (~decided[:, k]).sum() for k in tested},
            "models": models,
            "final_share": sum(m["share"] for m in models if m["relations"] == self.original.final_names),
            "substitutes": frequencies.substitutes(names, chosen, decided),
            "candidates": {key: ledger.extras[key].sum() for key in _COUNTS},
        }

    def _baseline(self) -> dict[str, dict[str, float]]:
        """There is none for a relation that cannot leave, nor for draws that vary more than a study does."""
        found, levels = {}, self.original.tests.levels
        for ladder in self.ladders if self.scheme != "two-stage" else ():
            tests = [level for direction, level in levels.items() if direction == "backward" or not ladder.first]
            if ladder.forms[0] is None and tests and (ladder.first or "forward" in levels) and ladder.relations[0].df:
                found[ladder.name] = frequencies.baseline(ladder.relations[0].df, min(tests))
        return found
