"""What later commands added to a run folder. Only their text and numbers are read, and never their HTML or SVG."""

import json
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from pydantic import TypeAdapter

from bootwise.core.errors import InputError
from bootwise.core.notes import Note
from bootwise.report.arrangement import WARNING
from bootwise.report.notes import worded
from bootwise.report.run_page import run_sections, summary_sections
from bootwise.report.sections import Section, Summary
from bootwise.runs.folders.folder import SUMMARY, UNREADABLE, RunFolder
from bootwise.runs.folders.pages import Page
from bootwise.runs.results.outcome import Outcome
from bootwise.tools.registry import TOOLS
from bootwise.tools.tool import Tool

_NO_BOOTSTRAP = "No bootstrap was run, so any intervals are asymptotic (-B)."
_NO_REPLAY = "The audit log records no replay of the run from its folder (bootwise replay)."
TITLES = {"report": "Later summary"} | {name: tool.title for name, tool in TOOLS.items() if tool.title}
"""The kinds of addition, in the order of the page."""
_PLACE = re.compile(r"(checks|reports|follow-ups)/([a-z]+)(?:-([0-9]{1,9}))?(?:\.json|\.html|/.*)?", re.DOTALL)
_RULE = ("interval", "level", "side", "null", "simultaneous", "min_valid")


@dataclass(frozen=True)
class Words:
    """The sentences in a command's JSON."""

    verdict: str = ""
    verdicts: dict[str, str] = field(default_factory=dict)
    notes: Sequence[str] = ()
    concerns: dict[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class Addition:
    """One use of one command. Its sections still have the units' labels."""

    kind: str
    serial: int
    place: str
    sections: Sequence[Section]
    summary: Mapping[str, Any] = field(default_factory=dict)
    gap: str = ""
    """Says what the page cannot show of it, and why."""
    readable: bool = True
    heading: str = ""
    """The title of its own page."""
    words: Words = field(default_factory=Words)

    @property
    def tool(self) -> type[Tool[Any]]:
        """A later summary is no tool's, and has the defaults."""
        return TOOLS.get(self.kind, Tool)

    @property
    def title(self) -> str:
        return TITLES[self.kind] + (f" {self.serial}" if self.serial > 1 else "")


def additions(result: Outcome, folder: RunFolder) -> list[Addition]:
    """Read them all. One that is damaged, or lies behind a link, is given with its `gap` and nothing else."""
    for home in ("checks", "reports", "follow-ups"):
        folder.place(home)
    matches = (match for match in map(_PLACE.fullmatch, folder.names()) if match and match[2] in TITLES)
    places = {f"{m[1]}/{m[2]}" + (f"-{m[3]}" if m[3] else ""): (m[2], int(m[3] or 1)) for m in matches}
    found = []
    for place, (kind, serial) in places.items():
        try:
            found.append(_read(result, folder, kind, serial, place))
        except (*UNREADABLE, MemoryError):
            gap = f"{place} is left out: it is unfinished or damaged, or is a link. Run bootwise {kind} again."
            found.append(Addition(kind, serial, place, [], gap=gap, readable=False))
    return sorted(found, key=lambda each: (list(TITLES).index(each.kind), each.serial))


def own_sections(result: Outcome, summary: Summary, saved: Summary) -> list[Section]:
    """The run's report, from a summary that may be numbered. `saved` is summary.json."""
    return [*run_sections(summary, result.figures(), result.distribution.reasons), *_revisions(summary, saved)]


def _read(result: Outcome, folder: RunFolder, kind: str, serial: int, place: str) -> Addition:
    endings = (".json", ".html") if place.startswith("checks/") else (f"/{SUMMARY}", "/report.html")
    record, page = (place + ending for ending in endings)
    summary = dict(json.loads(folder.read(record))) if TOOLS.get(kind, Tool).saves_json else {}
    if kind == "report":
        return Addition(kind, serial, place, _later_summary(result, summary))
    words = TypeAdapter(Words).validate_python(summary)
    if kept := Page.read(folder, page):
        return Addition(kind, serial, place, kept.sections, summary, heading=kept.title, words=words)
    gap = (
        f"{place} was saved by an earlier release, so only its verdicts and notes are here. For its tables and "
        f"figures, run bootwise {kind} again."
    )
    sections = [Section("", notes=words.notes, lead=words.verdict), Section("What it found", words.verdicts)]
    return Addition(kind, serial, place, sections if any(vars(words).values()) else [], summary, gap, words=words)


def _later_summary(result: Outcome, saved: Summary) -> list[Section]:
    """It is made again from the run's replicates, under the rule that it records."""
    recorded = {**saved["interval"], "interval": saved["interval"]["method"]}
    rule = {key: recorded.get(key) for key in _RULE}
    if saved["provenance"]["rows_sha256"] != result.description["provenance"]["rows_sha256"]:
        raise InputError("It is of another run.")
    summary = result.summary(**rule)
    return [*summary_sections(summary, result.figures(**rule)), *_revisions(summary, saved)]


def _revisions(summary: Summary, saved: Summary) -> list[Section]:
    """Say so if the limits that the replicates now give are not those that were saved."""

    def moved(name: str, side: str) -> bool:
        then, now = saved["estimates"].get(name, {}).get(side), summary["estimates"][name]
        return (then, now[side]) != (None, None) if None in (then, now[side]) else _apart(then, now[side], now["se"])

    names = [name for name in summary["estimates"] if moved(name, "lower") or moved(name, "upper")]
    notes = [WARNING + worded(Note("tools.limits_differ", names=names))]
    return [Section("Limits that differ from those saved", notes=notes)] if names else []


def _apart(then: float, now: float, se: float | None) -> bool:
    return abs(then - now) > 1e-3 * (se or 0) + 1e-9 * abs(now)


def omissions(summary: Summary, added: Sequence[Addition], replayed: bool) -> dict[str, str]:
    """Give a sentence for each, by its key. An addition that could not be read does not count as done."""
    read = [each for each in added if each.readable]
    done = {each.kind for each in read}
    done |= {what for each in read for key, what in each.tool.covers.items() if each.summary.get(key)}
    done |= {key for key, was in (("bootstrap", summary["replicates"]["attempted"]), ("replay", replayed)) if was}
    possible = {key: text for tool in TOOLS.values() for key, text in tool.omissions(summary, done).items()}
    possible = {"bootstrap": _NO_BOOTSTRAP, **possible, "replay": _NO_REPLAY}
    unread = {each.kind for each in added} - done
    return {
        key: f"Nothing that bootwise {key} saved could be read." if key in unread else sentence
        for key, sentence in possible.items()
        if key not in done
    }
