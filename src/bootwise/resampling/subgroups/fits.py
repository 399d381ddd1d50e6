"""The groups' fits as one fit, whose results are named LEVEL:NAME."""

import hashlib
import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from bootwise.core.errors import InputError, listing
from bootwise.core.reasons import Reason
from bootwise.core.streams import Streams
from bootwise.resampling.capabilities import (
    Banded,
    Described,
    Illustrated,
    Modelled,
    Noisy,
    Scheduled,
    SumOfSquares,
    scheduling,
)
from bootwise.resampling.drawing.draws import Draws
from bootwise.resampling.drawing.schemes import Simulates
from bootwise.resampling.figures import Figure
from bootwise.resampling.intervals.distribution import Findings
from bootwise.resampling.intervals.estimate import Estimate
from bootwise.resampling.ledger import Ledger
from bootwise.resampling.saved_fits import REFUSED, SavedGroups
from bootwise.resampling.subgroups.splitting import Group, Split
from bootwise.resampling.subgroups.wording import MOST_SHOWN, GroupWords
from bootwise.resampling.validating import Validated
from bootwise.tables.frames import as_frame, frame_table

_MOST_IN_FULL = 100
"""With more groups than this, each has brief tables."""
_MOST_BATCH_CELLS, _AMPLE_BATCH = 20_000_000, 200


class GroupedFit(Described, Illustrated, Noisy, Scheduled, Simulates):
    """Each group is refitted on its own share of a draw."""

    def __init__(self, split: Split, exclude: Sequence[str]) -> None:
        self.split, self.groups, self.exclude = split, list(split.groups), exclude
        self.estimates, self.starts = [], list[int]()
        by_level = {group.level: group for group in self.groups}
        for level in split.levels:
            if level in by_level:
                self.starts.append(len(self.estimates))
            own = _estimates(by_level[level]) if level in by_level else self._absent(level)
            self.estimates += [replace(estimate, name=f"{level}:{estimate.name}") for estimate in own]
        if len({estimate.name for estimate in self.estimates}) < len(self.estimates):
            raise InputError(f"Two results would have one name. Take the colons out of the labels of {split.column}.")
        self.original = Ledger.of(
            np.array([[estimate.value for estimate in self.estimates]]), np.array([e.reason for e in self.estimates])
        )
        first, hints = self.groups[0].fitted, scheduling(self.groups[0].fitted)
        self.views_follow_rule = isinstance(first, Illustrated) and first.views_follow_rule
        self.corrects_for_leverage = isinstance(first, Simulates) and first.corrects_for_leverage
        self.holds_gil, self.batch_cells = hints.holds_gil, min(hints.batch_cells * len(self.groups), _MOST_BATCH_CELLS)
        self.least_batch = 1 if self.holds_gil else min(hints.least_batch * len(self.groups), _AMPLE_BATCH)
        self.scores = [_scores(group) for group in self.groups]
        words = GroupWords(split)
        self.title, self.procedure, self.facts = words.title(), words.procedure(), words.facts()
        self.notes, self.group_notes = words.notes(), words.notes_by_group()

    def results(self, number: int) -> slice:
        """Where one group's results lie among all."""
        return slice(self.starts[number], self.starts[number] + len(self.groups[number].fitted.estimates))

    def refit(self, draws: Draws) -> Ledger:
        ledger, exceptions = self.original[np.zeros(len(draws), int)], np.full(len(draws), "", dtype=object)
        for number, group in enumerate(self.groups):
            results = self.results(number)
            ledger.extras |= {f"{number}:{key}": np.full(len(draws), np.nan) for key in self.scores[number]}
            if not group.runnable:
                ledger.values[:, results], ledger.reasons[:, results] = np.nan, Reason.no_variation
                continue
            weights = draws.weights.take(group.units, axis=1)
            chosen = weights.any(axis=1)
            ledger.values[~chosen, results], ledger.reasons[~chosen, results] = np.nan, Reason.empty_group
            if draws.given_counts is not None and draws.responses is None:
                # A deletion changes few of the groups, and the others keep their estimates.
                chosen &= (weights != 1).any(axis=1)
            if len(rows := np.flatnonzero(chosen)):
                responses = None if draws.responses is None else np.stack(draws.responses[rows, number])
                own = group.fitted.refit(group.share(draws, rows, responses))
                own = own.excluding(self.exclude if draws.given_counts is None else ())
                ledger.values[rows, results], ledger.reasons[rows, results] = own.values, own.reasons
                ledger.flags[rows] |= own.flags
                for key in self.scores[number]:
                    ledger.extras[f"{number}:{key}"][rows] = own.extras[key]
                exceptions[rows] = np.where(exceptions[rows] == "", own.extras.get("exception", ""), exceptions[rows])
        if self.holds_gil:
            ledger.extras["exception"] = exceptions.astype(str)
        return ledger

    def to_save(self) -> SavedGroups | None:
        fits = [(group.level, saved.model_dump()) for group in self.groups if (saved := group.fitted.to_save())]
        return SavedGroups(fits=fits, refused=sorted(self.split.refused.items())) if fits else None

    def with_own_errors(self, ledger: Ledger, streams: Streams) -> Ledger:
        for number, group in enumerate(self.groups):
            if group.runnable and isinstance(group.fitted, Noisy):
                results = self.results(number)
                own = Ledger(ledger.values[:, results], ledger.reasons[:, results], ledger.flags)
                own = group.fitted.with_own_errors(own, streams.of(number))
                ledger.values[:, results], ledger.reasons[:, results] = own.values, own.reasons
        return ledger

    def simulate(self, scheme: str, streams: Streams) -> np.ndarray:
        """Give a table of responses, with a row for each replicate and a column for each group."""
        responses = np.empty((len(streams.replicates), len(self.groups)), dtype=object)
        for number, group in enumerate(self.groups):
            assert isinstance(group.fitted, Simulates)
            for row, own in enumerate(group.fitted.simulate(scheme, streams.of(number)) if group.runnable else ()):
                responses[row, number] = own
        return responses

    def figures(self, findings: Findings) -> list[Figure]:
        """Any figures of all the groups, each group's leading figures, and its others too where there are few."""
        first, together = self.groups[0].fitted, []
        if isinstance(first, Illustrated):
            groups = {group.level: (group.fitted, self._findings(findings, n)) for n, group in enumerate(self.groups)}
            together = first.figures_of_groups(self.split.column, groups)
        return together + [
            replace(
                figure,
                name=f"{figure.name}-{number + 1}",
                title=f"{figure.title}: {self.split.column} {group.level}",
            )
            for number, group in enumerate(self.groups[:MOST_SHOWN])
            if isinstance(group.fitted, Illustrated)
            for figure in group.fitted.figures(self._findings(findings, number))
            if figure.leading or len(self.groups) <= MOST_SHOWN // 2
        ]

    def tables(self, findings: Findings) -> dict[str, pd.DataFrame]:
        found: dict[str, dict[str, pd.DataFrame]] = {}
        for number, group in enumerate(self.groups):
            if isinstance(group.fitted, Illustrated):
                tables = group.fitted.tables if len(self.groups) <= _MOST_IN_FULL else group.fitted.brief_tables
                for name, table in tables(self._findings(findings, number)).items():
                    found.setdefault(name, {})[group.level] = table
        return {name: self._stacked(tables) for name, tables in found.items()}

    def _findings(self, findings: Findings, number: int) -> Findings:
        alone = findings.distribution.alone(number)
        own = self.groups[number].fitted.estimates
        named = [replace(estimate, name=plain.name) for estimate, plain in zip(alone.estimates, own)]
        estimates, ledger = [*named, *alone.estimates[len(own) :]], self._with_scores(alone.ledger, number)
        return replace(findings, distribution=replace(alone, estimates=estimates, ledger=ledger))

    def _with_scores(self, ledger: Ledger, number: int) -> Ledger:
        """Give one group's validation scores the names that its estimator knows them by."""
        own = {key: ledger.extras.get(f"{number}:{key}", np.empty(0)) for key in self.scores[number]}
        return replace(ledger, extras=ledger.extras | own)

    def _stacked(self, tables: dict[str, pd.DataFrame]) -> pd.DataFrame:
        """Put the groups' tables one under another, after a column of their levels."""
        stacked, column = pd.concat(tables.values(), ignore_index=True), self.split.column
        levels = np.repeat(list(tables), [len(table) for table in tables.values()])
        stacked.insert(0, f"{column} (group)" if column in stacked else column, levels)
        return stacked

    def _absent(self, level: str) -> list[Estimate]:
        notes = [REFUSED + self.split.refused[level]]
        return [
            Estimate(e.name, math.nan, Reason.non_finite, notes=notes)
            for e in self.groups[0].fitted.estimates
            if not e.noisy
        ]


class GroupedModels(GroupedFit, Modelled, Validated):
    """The groups of a model. Its objective and its count of parameters are the sums of theirs."""

    def __init__(self, split: Split, exclude: Sequence[str]) -> None:
        super().__init__(split, exclude)
        models = [group.fitted for group in self.groups if isinstance(group.fitted, Modelled)]
        counts, fits = [model.parameters for model in models], [model.fit for model in models]
        self.parameters = max(counts) if split.paired else sum(counts)
        responses, objectives = np.zeros(len(split.study.table)), [f["ofv"] for f in fits if f["ofv"] is not None]
        digest = hashlib.sha256()
        for group, model in zip(self.groups, models):
            if model.responses is None:
                digest.update(model.fit["observations_sha256"].encode())
            else:
                responses[group.rows] = model.responses
        digest.update(responses.astype("<f8").tobytes())
        self.fit = {
            "method": fits[0]["method"],
            "ofv": sum(objectives) if len(objectives) == len(fits) else None,
            "converged": all(fit["converged"] for fit in fits),
            "convergence": fits[0]["convergence"],
            "parameters": sum(fit["parameters"] for fit in fits),
            "observations": sum(fit["observations"] for fit in fits),
            "observations_sha256": digest.hexdigest(),
            "groups": [{"level": group.level, **fit} for group, fit in zip(self.groups, fits)],
        }

    def validation(self, ledger: Ledger) -> dict[str, Any] | None:
        found = {
            f"{group.level}:{measure}": entry
            for number, group in enumerate(self.groups)
            if isinstance(group.fitted, Validated)
            for measure, entry in (group.fitted.validation(self._with_scores(ledger, number)) or {}).items()
        }
        return found or None


class GroupedCurves(GroupedModels, Banded, SumOfSquares):
    """The groups of a least-squares model that has bands."""

    def __init__(self, split: Split, exclude: Sequence[str]) -> None:
        super().__init__(split, exclude)
        self._models = [(group.rows, group.fitted) for group in self.groups if isinstance(group.fitted, SumOfSquares)]
        self.weights, self.freedom = np.empty(len(split.study.table)), sum(fit.freedom for _, fit in self._models)
        for rows, fit in self._models:
            self.weights[rows] = fit.weights

    def rss_under(self, weights: np.ndarray) -> float:
        return sum(fit.rss_under(weights[rows]) for rows, fit in self._models)

    def companions(self, values: np.ndarray) -> np.ndarray:
        return np.hstack([self.companions_of(number, values) for number in range(len(self.groups))])

    def companions_of(self, number: int, values: np.ndarray) -> np.ndarray:
        fitted = self.groups[number].fitted
        assert isinstance(fitted, Banded)
        return fitted.companions(values[:, self.results(number)])

    def predict(self, findings: Findings, new: Any) -> pd.DataFrame:
        """Predict every point in every group or, if the points have the groups' column, each in its own."""
        column, tables, places = self.split.column, {}, []
        levels = None
        if column in (new if isinstance(new, dict) else getattr(new, "columns", ())):
            new = as_frame(new)
            levels = frame_table(new, "The new values").labels(column)
            if unknown := sorted(set(levels) - {group.level for group in self.groups}):
                known = listing(group.level for group in self.groups)
                raise InputError(f"There is no fit for {column} '{unknown[0]}'. Choose among {known}.")
        for number, group in enumerate(self.groups):
            assert isinstance(group.fitted, Banded)
            if levels is None and group.runnable:
                tables[group.level] = group.fitted.predict(self._findings(findings, number), new)
            elif levels is not None and len(rows := np.flatnonzero(levels == group.level)):
                tables[group.level] = group.fitted.predict(self._findings(findings, number), new.iloc[rows])
                places += rows.tolist()
        if not tables:
            raise InputError("No group has a valid fit, and so there are no bands. The results' notes say why.")
        stacked = self._stacked(tables)
        return stacked if levels is None else stacked.iloc[np.argsort(places)].reset_index(drop=True)


def joined(split: Split, exclude: Sequence[str]) -> GroupedFit:
    """Give the groups' fits as one, which can do what they can."""
    first = split.groups[0].fitted
    if isinstance(first, Modelled):
        return (GroupedCurves if isinstance(first, Banded) else GroupedModels)(split, exclude)
    return GroupedFit(split, exclude)


def _scores(group: Group) -> list[str]:
    """Name the ledger's extras in which a model keeps its validation."""
    if not isinstance(group.fitted, Validated):
        return []
    return list(group.fitted.refit(Draws.original(group.study.design)).extras)


def _estimates(group: Group) -> list[Estimate]:
    if group.varies:
        return group.fitted.estimates
    design = group.study.design
    word, scope = "cluster" if design.clustered else "unit", " in each stratum" if design.blocks > 1 else ""
    note = f"This group has only one {word}{scope}, so the data cannot show how the estimate would vary."
    return [replace(estimate, notes=[note, *estimate.notes]) for estimate in group.fitted.estimates]
