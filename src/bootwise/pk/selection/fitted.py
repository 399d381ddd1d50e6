"""A finished search, as the bootstrap sees it: each replicate searches again."""

from abc import abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from bootwise.core.reasons import Reason
from bootwise.expressions.nodes import Node
from bootwise.nlme.engine.problem import Problem
from bootwise.nlme.model.priors import Prior
from bootwise.pk import priors
from bootwise.pk.estimator import PKModel
from bootwise.pk.fitted import PKFit
from bootwise.pk.selection.fits import CandidateFit, WrittenCandidate
from bootwise.resampling.estimator import Fitted
from bootwise.resampling.figures import Figure
from bootwise.resampling.intervals.distribution import Distribution, Findings
from bootwise.resampling.intervals.estimate import Estimate
from bootwise.resampling.intervals.reference import Reference
from bootwise.resampling.ledger import FLAGS, Ledger
from bootwise.resampling.sampling.draws import Draws

NAIVE = "naive:"
COUNTS = ("tried", "retried", "failed")
"""The ledger's extras that count a replicate's candidates."""


@dataclass(frozen=True, eq=False)
class Choice:
    """One model, and the replicates that chose it."""

    model: PKModel
    problem: Problem
    """The model, bound to the study."""
    rows: np.ndarray
    """Those replicates' places in the ledger."""
    values: np.ndarray
    """A row for each of them, and a column for each of the problem's estimates. One that is not valid is NaN."""


class SelectionFit(Fitted):
    """Its results are those that are `searched`, and then the final model's refitted alone, if there are replicates.

    The ledger's extras have each replicate's `model` in words, and its `choice` in a form that can be read back.
    """

    has_figures = True
    searched: list[str]

    def __init__(self, final: WrittenCandidate[Any], chosen: PKFit) -> None:
        self.final, self.chosen = final, chosen
        """The final model, and its fit to the original data."""
        self.chosen_names = list(final.names)
        self.naive_names = [NAIVE + name for name in final.names]
        """For each of that fit's estimates, the result that allows for the choice, and the one that does not."""
        self.fit = chosen.fit

    @property
    def final_model(self) -> PKModel:
        return self._as_model(self.final)

    def choices(self, ledger: Ledger) -> list[Choice]:
        """Each model that the valid replicates chose."""
        if not len(ledger):
            return []
        valid, keys = ledger.statuses() == Reason.ok, np.array(list(map(self._model_key, ledger.extras["choice"])))
        found = []
        for key in dict.fromkeys(keys[valid].tolist()):
            rows, candidate = np.flatnonzero(valid & (keys == key)), self._candidate(key)
            found.append(
                Choice(self._as_model(candidate), candidate.problem, rows, self._values(candidate, ledger[rows]))
            )
        return found

    def refit(self, draws: Draws) -> Ledger:
        drawn = priors.of_replicates(self.chosen.found, draws) or [()] * len(draws)
        rows = list(map(self._replicate, draws.weights.take(self.chosen.subject_unit, axis=1), drawn))
        searched, naive = Ledger.joined(rows), self.chosen.refit(draws)
        # The final model's own fit must not make a replicate valid whose search failed.
        statuses = searched.statuses()[:, None]
        reasons = np.hstack([searched.reasons, np.where(statuses == Reason.ok, naive.reasons, statuses)])
        return Ledger(np.hstack([searched.values, naive.values]), reasons, searched.flags, searched.extras)

    def refit_left_out(self, draws: Draws) -> Ledger:
        naive, columns = self.chosen.refit(draws), [self.searched.index(name) for name in self.chosen_names]
        values, reasons = np.zeros((2, len(naive), len(self.searched)))
        values[:, columns], reasons[:, columns] = naive.values, naive.reasons
        return Ledger.of(np.hstack([values, naive.values]), np.hstack([reasons, naive.reasons]), naive.flags)

    def references(self, run: Distribution) -> list[Reference | None]:
        places = {name: k for k, name in enumerate(self.chosen_names)}
        own = (places.get(estimate.naive_of or estimate.name) for estimate in self.estimates)
        return [None if k is None else self.chosen.reference(k, run, result) for result, k in enumerate(own)]

    def reference_of(self, formula: Node, parts: Mapping[Node, int], run: Distribution) -> Reference | None:
        """A formula of the final model's values has that model's reference, which keeps a correlation within ±1."""
        places = {estimate.name: result for result, estimate in enumerate(self.estimates)}
        for names in (self.chosen_names, self.naive_names):
            results = [places[name] for name in names if name in places]
            if len(results) == len(names) and set(parts.values()) <= set(results):
                left_out = replace(run.jackknife, values=run.jackknife.values[:, results])
                own = {node: results.index(result) for node, result in parts.items()}
                return self.chosen.reference_of(formula, own, replace(run.only(results), jackknife=left_out))
        return super().reference_of(formula, parts, run)

    def use_units(self, units: Mapping[str, str]) -> None:
        self.given_units = self.chosen.given_units = units

    def figures(self, findings: Findings) -> list[Figure]:
        return self.chosen.figures(findings)

    def tables(self, findings: Findings) -> dict[str, pd.DataFrame]:
        return self.chosen.tables(findings)

    @abstractmethod
    def _replicate(self, weights: np.ndarray, drawn: Sequence[Prior]) -> Ledger:
        """Search one resample, whose priors were `drawn`, and give its `_row`."""

    @abstractmethod
    def _candidate(self, choice: str) -> WrittenCandidate[Any]: ...

    @abstractmethod
    def _values(self, candidate: WrittenCandidate[Any], ledger: Ledger) -> np.ndarray: ...

    def _model_key(self, choice: str) -> str:
        """The same text for all choices of one model."""
        return choice

    def _as_model(self, candidate: WrittenCandidate[Any]) -> PKModel:
        return PKModel(candidate.text.file, evaluate=False)

    def _final_estimates(self) -> dict[str, Estimate]:
        return {name: replace(each, name=name) for name, each in zip(self.chosen_names, self.chosen.estimates)}

    def _naive_estimates(self) -> list[Estimate]:
        return [replace(each, name=NAIVE + name, naive_of=name) for name, each in self._final_estimates().items()]

    def _row(
        self, final: CandidateFit[Any] | None, values: Any, reasons: Any, counts: Sequence[int], **words: str
    ) -> Ledger:
        """`final` is None if not even the first model could be fitted."""
        flags, extras = FLAGS["restarted"] * bool(counts[1]), {"ofv": final.ofv if final else np.nan, **words}
        if final:
            flags += FLAGS["at_boundary"] * bool(final.point.coordinates.on_boundary(final.point.x).any())
            flags += FLAGS["stalled"] * final.stalled
        arrays = {key: np.array([extra]) for key, extra in (extras | dict(zip(COUNTS, counts))).items()}
        return Ledger.of(np.full((1, len(self.searched)), values, float), reasons, flags, **arrays)
