"""One run's chapter: its report, its additions, what was not done, and its history."""

import os
from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

from bootwise.core.errors import counted
from bootwise.core.notes import Note
from bootwise.report.arrangement import WARNING, ArrangedPage
from bootwise.report.methods import methods_paragraph
from bootwise.report.notes import all_worded
from bootwise.report.numbering import Numbering
from bootwise.report.page import Chapter, Part
from bootwise.report.sections import Grid, Section, Summary
from bootwise.runs.folders import audit
from bootwise.runs.folders.folder import SUMMARY, RunFolder
from bootwise.runs.records.provenance import Provenance
from bootwise.runs.results.outcome import Outcome
from bootwise.runs.results.saved import opened
from bootwise.tools.gather.additions import Addition, additions, omissions, own_sections

_MOST_EVENTS = 200
_OUTCOMES = {"rounding": "equal within rounding", "revised": "equal, but for a revised default interval"}


@dataclass(frozen=True)
class AuditTrail:
    own: Sequence[audit.Entry]
    others: Sequence[audit.Entry]
    """The other runs of the same data that finished."""

    @classmethod
    def of(cls, folder: Path, record: Provenance) -> "AuditTrail":
        """A line from before the run began is of another that had its folder's name."""
        this, own, others = audit.entry("finished", folder, record), [], []
        for line in audit.entries(folder):
            if all(line[key] == this[key] for key in ("run", "data_sha256", "estimator_sha256")) and (
                line["time"] >= record["started"] and line["choices"].get("seed") == this["choices"]["seed"]
            ):
                own.append(line)
            elif line["event"] == "finished" and any(line[k] == this[k] for k in ("data_sha256", "rows_sha256")):
                others.append(line)
        return cls(own, others)

    @property
    def replays(self) -> list[str]:
        return [_outcome(line) for line in self.own if line["event"] == "replayed"]

    def replay_sentence(self) -> str:
        tally = ", ".join(f"{count} {outcome}" for outcome, count in Counter(self.replays).items())
        return f"The audit log records {counted(len(self.replays), 'replay')}: {tally}."

    def unseen(self, gathered: Collection[str]) -> list[Note]:
        """Name the other runs of these data that the page does not have."""
        names = list(dict.fromkeys(line["run"] for line in self.others if line["run"] not in gathered))
        return [Note("tools.further_runs", count=len(names), names=names)] if names else []

    def section(self, gathered: Collection[str]) -> Section:
        rows = [
            {"Event": line["event"], "Time": line["time"], "Outcome": _outcome(line)}
            | {key.capitalize(): str(line["choices"].get(key, "")) for key in ("replicates", "interval", "level")}
            for line in self.own[-_MOST_EVENTS:]
        ]
        lead = f"These are from {audit.LOG}, beside the run's folder. The log is not protected against editing."
        if len(self.own) > _MOST_EVENTS:
            lead += f" These are the last {_MOST_EVENTS} of {len(self.own):,} lines."
        if not rows:
            lead = f"No {audit.LOG} beside the run's folder mentions it. The folder may have been moved or renamed."
        return Section("The audit log", grid=Grid.of(rows), lead=lead, notes=all_worded(self.unseen(gathered)))


def _outcome(line: audit.Entry) -> str:
    outcome = str(line.get("outcome", ""))
    return _OUTCOMES.get(outcome, outcome)


@dataclass(frozen=True, eq=False)
class Account:
    """All that a folder says of its run. Every section that it gives has the units numbered, if they are to be."""

    path: Path
    summary: Summary
    numbering: Numbering
    report: Sequence[Section]
    added: Sequence[Addition]
    history: AuditTrail

    @classmethod
    def read(cls, path: str | os.PathLike[str], show_labels: bool) -> "Account":
        result, folder = opened(Outcome, path), RunFolder.open(path)
        numbering = result.numbering(show_labels)
        with folder.reading(SUMMARY):
            summary = numbering.summary(result.summary())
            report = own_sections(result, summary, folder.summary())
            history = AuditTrail.of(folder.path, summary["provenance"])
        return cls(folder.path, summary, numbering, report, additions(result, folder), history)

    @property
    def name(self) -> str:
        """The folder's own name. The rest of its path is no business of a reader's."""
        return self.path.resolve().name

    @property
    def title(self) -> str:
        return self.numbering.text(f"{self.name}: {self.summary['title']}")

    @property
    def not_done(self) -> dict[str, str]:
        return omissions(self.summary, self.added, bool(self.history.replays))

    def chapter(self, gathered: Collection[str], opens_the_page: bool) -> Chapter:
        """If the run's answer opens the page, its chapter does not give that again."""
        own = replace(self._own_page, answer=None, warnings=[]) if opens_the_page else self._own_page
        parts = [Part("The run", own), *(Part(each.title, self._page(each), each.place) for each in self.added)]
        history = [self.history.section(gathered)]
        if self.not_done and not opens_the_page:
            history.append(Section("What was not done with this run", paragraphs=[*self.not_done.values()]))
        return Chapter(self.title, [*parts, Part("History", ArrangedPage(None, [], self._numbered(history), []))])

    def opening(self, further: Sequence[Section]) -> ArrangedPage:
        """The run's answer, with the concerns of its last check, and then the verdict of all that followed from it."""
        own = self._own_page
        verdicts = {each.title: text for each in self.added if (text := self._verdict(each))}
        if self.history.replays:
            verdicts["Replays"] = self.history.replay_sentence()
        checks = [each.words.concerns for each in self.added if each.kind == "check" and each.readable]
        concerns = self.numbering.text("; ".join(checks[-1].values())) if checks else ""
        warnings = [
            *own.warnings,
            *([f"{WARNING}the last check raised these concerns: {concerns}."] if concerns else []),
        ]
        followed = [Section("What followed from it", verdicts)] if verdicts else []
        return ArrangedPage(own.answer, warnings, [*followed, *further], [])

    def _verdict(self, added: Addition) -> str:
        """With its warnings. The checks of an earlier release have no summary, so each gives its own."""
        page, words = self._page(added), added.words
        if words.verdicts and not words.verdict:
            return self.numbering.text(" ".join(words.verdicts.values()))
        return " ".join([page.answer.lead, *page.warnings]).strip() if page.answer else ""

    @cached_property
    def _own_page(self) -> ArrangedPage:
        return ArrangedPage.of("", self._numbered(self.report))

    def _page(self, added: Addition) -> ArrangedPage:
        page = ArrangedPage.of(self.numbering.text(added.heading), self._numbered(added.sections))
        gap = self._numbered([Section("Not shown", notes=[added.gap])] if added.gap else [])
        return replace(page, details=[*gap, *page.details])

    def methods(self) -> list[str]:
        further = [
            text for each in self.added for s in each.sections if s.heading == "Methods" for text in s.paragraphs
        ]
        return list(map(self.numbering.text, [methods_paragraph(self.summary), *further]))

    def entry(self) -> dict[str, Any]:
        """For JSON."""
        return {
            "run": str(self.path),
            "analysis": self.summary["analysis"],
            "parts": [{"kind": each.kind, "place": each.place, "whole": not each.gap} for each in self.added],
            "replays": self.history.replays,
            "not_done": list(self.not_done),
        }

    def _numbered(self, sections: Sequence[Section]) -> list[Section]:
        return list(map(self.numbering.section, sections))
