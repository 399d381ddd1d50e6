"""The groups' fits as one fit, whose results are named LEVEL:NAME."""

import hashlib
import math
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from bootwise.core.errors import InputError, counted, listing
from bootwise.core.notes import Note
from bootwise.core.reasons import Reason
from bootwise.core.streams import Streams
from bootwise.resampling.estimator import FitSummary, Fitted
from bootwise.resampling.figures import Figure
from bootwise.resampling.intervals.distribution import Findings
from bootwise.resampling.intervals.estimate import Estimate
from bootwise.resampling.intervals.likelihood import SumOfSquares
from bootwise.resampling.ledger import Ledger
from bootwise.resampling.sampling.draws import Draws
from bootwise.resampling.saved_fits import SavedGroups
from bootwise.resampling.subgroups.groups import Group, GroupedStudy
from bootwise.tables.frames import as_frame, frame_table

MOST_SHOWN = 8
"""The groups whose own figures and facts a page shows."""
_MOST_IN_FULL = 100
"""With more groups than this, each has brief tables."""
_MOST_BATCH_CELLS, _AMPLE_BATCH = 20_000_000, 200


class GroupedFit(Fitted):
    """Each group is refitted on its own share of a draw."""

    def __init__(self, split: GroupedStudy, exclude: Sequence[str]) -> None:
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
        first, count = self.groups[0].fitted, len(self.groups)
        self.has_figures, self.views_follow_rule = first.has_figures, first.views_follow_rule
        self.corrects_for_leverage, self.holds_gil = first.corrects_for_leverage, first.holds_gil
        self.batch_cells = min(first.batch_cells * count, _MOST_BATCH_CELLS)
        self.least_batch = 1 if self.holds_gil else min(first.least_batch * count, _AMPLE_BATCH)
        self.title, self.facts = f"{first.title or 'Bootstrap'}, by {split.column}", _facts(split)
        self.procedure = (
            f"{first.procedure or 'The results were estimated.'} This was done separately in each of "
            f"{counted(count, 'group')} of {split.column}"
            + (", from the same draws, since the groups share units." if split.paired else ".")
        )
        if first.fit is not None:
            counts = [group.fitted.parameters for group in self.groups]
            self.fit, self.parameters = _summed(split), max(counts) if split.paired else sum(counts)
        if squares := [(group.rows, group.fitted.squares) for group in self.groups if group.fitted.squares]:
            weights = np.empty(len(split.study.table))
            for rows, part in squares:
                weights[rows] = part.weights
            self.squares = SumOfSquares(weights, sum(own.freedom for _, own in squares), partial(_rss_under, squares))

    def results(self, number: int) -> slice:
        """Where one group's results lie among all."""
        return slice(self.starts[number], self.starts[number] + len(self.groups[number].fitted.estimates))

    def refit(self, draws: Draws) -> Ledger:
        ledger, exceptions = self.original[np.zeros(len(draws), int)], np.full(len(draws), "", dtype=object)
        for number, group in enumerate(self.groups):
            results = self.results(number)
            ledger.extras |= {f"{number}:{key}": np.full(len(draws), np.nan) for key in group.fitted.scores}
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
                for key in group.fitted.scores:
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
            if group.runnable:
                results = self.results(number)
                own = Ledger(ledger.values[:, results], ledger.reasons[:, results], ledger.flags)
                own = group.fitted.with_own_errors(own, streams.of(number))
                ledger.values[:, results], ledger.reasons[:, results] = own.values, own.reasons
        return ledger

    def simulate(self, scheme: str, streams: Streams) -> np.ndarray:
        """Give a table of responses, with a row for each replicate and a column for each group."""
        responses = np.empty((len(streams.replicates), len(self.groups)), dtype=object)
        for number, group in enumerate(self.groups):
            for row, own in enumerate(group.fitted.simulate(scheme, streams.of(number)) if group.runnable else ()):
                responses[row, number] = own
        return responses

    def figures(self, findings: Findings) -> list[Figure]:
        """Any figures of all the groups, each group's leading figures, and its others too where there are few."""
        if not self.has_figures:
            return []
        groups = {group.level: (group.fitted, self._findings(findings, n)) for n, group in enumerate(self.groups)}
        together = self.groups[0].fitted.figures_of_groups(self.split.column, groups)
        return together + [
            replace(
                figure,
                name=f"{figure.name}-{number + 1}",
                title=f"{figure.title}: {self.split.column} {group.level}",
            )
            for number, group in enumerate(self.groups[:MOST_SHOWN])
            for figure in group.fitted.figures(groups[group.level][1])
            if figure.leading or len(self.groups) <= MOST_SHOWN // 2
        ]

    def tables(self, findings: Findings) -> dict[str, pd.DataFrame]:
        found: dict[str, dict[str, pd.DataFrame]] = {}
        for number, group in enumerate(self.groups if self.has_figures else ()):
            tables = group.fitted.tables if len(self.groups) <= _MOST_IN_FULL else group.fitted.brief_tables
            for name, table in tables(self._findings(findings, number)).items():
                found.setdefault(name, {})[group.level] = table
        return {name: self._stacked(tables) for name, tables in found.items()}

    def summary_entries(self, ledger: Ledger) -> dict[str, dict[str, Any]]:
        found: dict[str, dict[str, Any]] = {}
        for number, group in enumerate(self.groups):
            for key, entry in group.fitted.summary_entries(self._with_scores(ledger, number)).items():
                found.setdefault(key, {}).update({f"{group.level}:{name}": item for name, item in entry.items()})
        return found

    def companions(self, values: np.ndarray) -> np.ndarray:
        return np.hstack([group.fitted.companions(values[:, self.results(n)]) for n, group in enumerate(self.groups)])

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
            if levels is None and group.runnable:
                tables[group.level] = group.fitted.predict(self._findings(findings, number), new)
            elif levels is not None and len(rows := np.flatnonzero(levels == group.level)):
                tables[group.level] = group.fitted.predict(self._findings(findings, number), new.iloc[rows])
                places += rows.tolist()
        if not tables:
            raise InputError("No group has a valid fit, and so there are no bands. The results' notes say why.")
        stacked = self._stacked(tables)
        return stacked if levels is None else stacked.iloc[np.argsort(places)].reset_index(drop=True)

    def _findings(self, findings: Findings, number: int) -> Findings:
        alone = findings.distribution.alone(number)
        own = self.groups[number].fitted.estimates
        named = [replace(estimate, name=plain.name) for estimate, plain in zip(alone.estimates, own)]
        estimates, ledger = [*named, *alone.estimates[len(own) :]], self._with_scores(alone.ledger, number)
        return replace(findings, distribution=replace(alone, estimates=estimates, ledger=ledger))

    def _with_scores(self, ledger: Ledger, number: int) -> Ledger:
        """Give one group's validation scores the names that its estimator knows them by."""
        own = {key: ledger.extras.get(f"{number}:{key}", np.empty(0)) for key in self.groups[number].fitted.scores}
        return replace(ledger, extras=ledger.extras | own)

    def _stacked(self, tables: dict[str, pd.DataFrame]) -> pd.DataFrame:
        """Put the groups' tables one under another, after a column of their levels."""
        stacked, column = pd.concat(tables.values(), ignore_index=True), self.split.column
        levels = np.repeat(list(tables), [len(table) for table in tables.values()])
        stacked.insert(0, f"{column} (group)" if column in stacked else column, levels)
        return stacked

    def _absent(self, level: str) -> list[Estimate]:
        notes = [Note("resampling.refused", why=self.split.refused[level])]
        return [
            Estimate(e.name, math.nan, Reason.non_finite, notes=notes)
            for e in self.groups[0].fitted.estimates
            if not e.noisy
        ]


def _summed(split: GroupedStudy) -> FitSummary:
    """The objective and the count of parameters are the sums of the groups'."""
    responses, digest, fits = np.zeros(len(split.study.table)), hashlib.sha256(), []
    for group in split.groups:
        assert group.fitted.fit is not None
        fits.append(group.fitted.fit)
        if group.fitted.responses is None:
            digest.update(group.fitted.fit["observations_sha256"].encode())
        else:
            responses[group.rows] = group.fitted.responses
    digest.update(responses.astype("<f8").tobytes())
    objectives = [fit["ofv"] for fit in fits if fit["ofv"] is not None]
    return {
        "method": fits[0]["method"],
        "ofv": sum(objectives) if len(objectives) == len(fits) else None,
        "converged": all(fit["converged"] for fit in fits),
        "convergence": fits[0]["convergence"],
        "parameters": sum(fit["parameters"] for fit in fits),
        "observations": sum(fit["observations"] for fit in fits),
        "observations_sha256": digest.hexdigest(),
        "groups": [{"level": group.level, **fit} for group, fit in zip(split.groups, fits)],
    }


def _rss_under(squares: Sequence[tuple[np.ndarray, SumOfSquares]], weights: np.ndarray) -> float:
    return sum(own.rss_under(weights[rows]) for rows, own in squares)


def _facts(split: GroupedStudy) -> dict[str, str]:
    """Give what the groups have in common once, and the rest group by group."""
    column, groups = split.column, split.groups
    sizes = listing((f"{column} {group.level} ({counted(len(group.rows), 'row')})" for group in groups), 8)
    facts = {"Groups": sizes + ("; they share units, which are drawn once for all" if split.paired else "")}
    for group in groups[:MOST_SHOWN]:
        for heading, text in group.fitted.facts.items():
            common = all(other.fitted.facts.get(heading) == text for other in groups)
            if common or len(groups) <= MOST_SHOWN:
                facts[heading if common else f"{heading}, {column} {group.level}"] = text
    return facts


def _estimates(group: Group) -> list[Estimate]:
    if group.varies:
        return group.fitted.estimates
    design = group.study.design
    note = Note("resampling.one_block", clustered=design.clustered, stratified=design.blocks > 1)
    return [replace(estimate, notes=[note, *estimate.notes]) for estimate in group.fitted.estimates]
