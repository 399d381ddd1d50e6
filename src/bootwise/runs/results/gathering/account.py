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
from bootwise.runs.folders.folder import SUMMARY, RunFolder
from bootwise.runs.results.gathering.additions import Addition, additions, own_sections
from bootwise.runs.results.gathering.history import History
from bootwise.runs.results.gathering.omissions import omissions
from bootwise.runs.results.opening import opened
from bootwise.runs.results.outcome import Outcome

_JUDGING = ("check", "vpc", "profile", "coverage")
"""The kinds whose sections begin with a verdict."""
_ANSWERS = ("attainment-", "forest-")
"""The figures whose tables answer the question that was asked."""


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
            gap = [Section("Not shown", notes=[each.gap])] * bool(each.gap)
            parts.append(Part(each.title, self._numbered([*gap, *each.sections]), each.place))
        lacking = [Section("What was not done with this run", paragraphs=[*self.not_done.values()])]
        history = [self.history.section(gathered), *lacking * bool(self.not_done)]
        parts.append(Part("History", self._numbered(history)))
        return Chapter(self.title, parts)

    def findings(self) -> list[Section]:
        """The estimates, each verdict, and the tables of effects and of target attainment."""
        sections = [found(self.summary)]
        for each in self.added:
            if each.kind in _JUDGING:
                judged = each.sections[1:] if each.kind == "check" and not each.gap else each.sections
                verdicts = {s.heading if len(judged) > 2 else "Verdict": s.lead for s in judged if s.lead}
                verdicts |= {key: text for s in judged if each.gap for key, text in s.facts.items()}
                sections += [Section(each.title, verdicts)] * bool(verdicts)
            answers = [s for s in each.sections if any(figure.name.startswith(_ANSWERS) for figure in s.figures)]
            if each.kind == "simulate":
                answers = [s for s in answers if s.figures[0].name.startswith(_ANSWERS[0])]
            sections += [replace(s, heading=f"{each.title}. {s.heading}", figures=()) for s in answers]
            cautions = [note for s in each.sections if not s.grid for note in s.notes]
            if answers and cautions:
                sections[-1] = replace(sections[-1], notes=[*sections[-1].notes, *cautions])
        sections += [Section("Replays", lead=self.history.replay_sentence())] * bool(self.history.replays)
        return self._numbered(sections)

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
