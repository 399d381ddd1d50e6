"""One run's chapter: its report, its additions, what was not done, and its history."""

import os
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from bootwise.report.methods import methods_paragraph
from bootwise.report.numbering import Numbering
from bootwise.report.page import Chapter, Part
from bootwise.report.run_page import found
from bootwise.report.sections import Section, Summary
from bootwise.report.withholding import without_failed_fits
from bootwise.runs.folders.folder import SUMMARY, RunFolder
from bootwise.runs.results.opening import opened
from bootwise.runs.results.outcome import Outcome
from bootwise.tools.gather.additions import Addition, additions, own_sections
from bootwise.tools.gather.history import History
from bootwise.tools.gather.omissions import omissions


@dataclass(frozen=True, eq=False)
class Account:
    """All that a folder says of its run. Every section that it gives has the units numbered, if they are to be."""

    path: Path
    summary: Summary
    numbering: Numbering
    report: Sequence[Section]
    added: Sequence[Addition]
    history: History

    @classmethod
    def read(cls, path: str | os.PathLike[str], show_labels: bool) -> "Account":
        result, folder = opened(Outcome, path), RunFolder.open(path)
        numbering = result.numbering(show_labels)
        with folder.reading(SUMMARY):
            summary = numbering.summary(result.summary())
            report = own_sections(result, summary, folder.summary())
            history = History.of(folder.path, summary["provenance"])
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

    @property
    def gaps(self) -> list[str]:
        return [each.gap for each in self.added if each.gap]

    def chapter(self, gathered: Collection[str]) -> Chapter:
        parts = [Part("The run", self._numbered(self.report))]
        for each in self.added:
            gap = [Section("Not shown", notes=[each.gap])] if each.gap else []
            parts.append(Part(each.title, self._numbered([*gap, *each.sections]), each.place))
        lacking = [Section("What was not done with this run", paragraphs=[*self.not_done.values()])]
        history = [self.history.section(gathered), *lacking * bool(self.not_done)]
        parts.append(Part("History", self._numbered(history)))
        return Chapter(self.title, parts)

    def findings(self) -> list[Section]:
        """The estimates, each verdict, and the tables of effects and of target attainment."""
        sections = [found(self.summary), *(s for each in self.added for s in (*_verdicts(each), *_answers(each)))]
        if self.history.replays:
            sections.append(Section("Replays", lead=self.history.replay_sentence()))
        return self._numbered(sections)

    def methods(self) -> list[str]:
        further = [
            text for each in self.added for s in each.sections if s.heading == "Methods" for text in s.paragraphs
        ]
        return list(map(self.numbering.text, [methods_paragraph(without_failed_fits(self.summary)), *further]))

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


def _verdicts(added: Addition) -> list[Section]:
    if added.tool.verdicts is None or not added.sections:
        return []
    first, *others = added.sections
    if added.gap:
        return [replace(first, heading=added.title)]
    if added.tool.verdicts == "later":
        return [Section(added.title, {section.heading: section.lead for section in others})]
    return [Section(added.title, lead=first.lead)] if first.lead else []


def _answers(added: Addition) -> list[Section]:
    """The tables, after the facts that say what they are of, and with every warning that was given."""
    for stem in added.tool.answers:
        if tables := [s for s in added.sections if any(figure.name.startswith(stem) for figure in s.figures)]:
            tables = [replace(s, heading=f"{added.title}. {s.heading}", figures=()) for s in tables]
            cautions = [note for section in added.sections if not section.grid for note in section.notes]
            tables[0] = replace(tables[0], facts=added.sections[0].facts)
            return [*tables[:-1], replace(tables[-1], notes=[*tables[-1].notes, *cautions])]
    return []
