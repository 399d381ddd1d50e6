"""The gathered page: what was found and what was not done, and then a chapter for each run."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, field
from importlib.metadata import version
from pathlib import Path

import pandas as pd

from bootwise.core.errors import InputError
from bootwise.core.notes import Note
from bootwise.core.options import Place
from bootwise.report.arrangement import ArrangedPage
from bootwise.report.notes import all_worded
from bootwise.report.page import Chapter, gathered_page
from bootwise.report.sections import Section
from bootwise.tools.follow_up import FollowUp
from bootwise.tools.gather import Gather
from bootwise.tools.gather.account import Account
from bootwise.tools.tool import Run, outcome_of

_SEEN = (
    "This page has what the run folders hold. It cannot see a part that was deleted, or one that was made in Python "
    "and not saved."
)


@dataclass(frozen=True, eq=False, repr=False)
class Gathering(FollowUp):
    """Its `parts` say what the page holds and lacks. `save` writes the page itself."""

    opening: ArrangedPage = field(default_factory=lambda: ArrangedPage(None, [], [], []))
    chapters: Sequence[Chapter] = ()
    numbered: bool = False

    def _page_files(self) -> dict[str, str | bytes]:
        return {"report.html": gathered_page(self.title, self.opening, self.chapters, self.numbered)}


def gather(runs: Sequence[Run | Place], options: Gather) -> Gathering:
    """Gather saved runs. The first is the one that the page is about, and its chapter comes last."""
    folders, show_labels = list(map(_folder, [*runs[1:], runs[0]])), bool(options.show_labels)
    places = [folder.resolve() for folder in folders]
    if twice := [folder for i, folder in enumerate(folders) if places[i] in places[:i]]:
        raise InputError(f"{twice[0]} is given twice. Give each run once.")
    accounts = [Account.read(folder, show_labels) for folder in folders]
    main, names = accounts[-1], [account.name for account in accounts]
    chapters = [account.chapter(names, account is main) for account in accounts]
    contents = {f"Chapter {n}": f"{c.title} ({'; '.join(p.title for p in c.parts)})" for n, c in enumerate(chapters, 1)}
    notes = list(map(main.numbering.text, all_worded(_notes(accounts))))
    lacking = Section("What was not done", notes=list(main.not_done.values()), lead=_lead(accounts))
    parts = [Section("Contents", contents), lacking, Section("About this page", notes=notes, lead=_SEEN)]
    rows = [(n, c.title, part.title, part.place) for n, c in enumerate(chapters, 1) for part in c.parts]
    return Gathering(
        "gather",
        main.numbering.text(main.summary["title"]),
        {"runs": [each.entry() for each in accounts], "not_done": list(main.not_done), "notes": notes}
        | {"show_labels": show_labels, "version": version("bootwise")},
        parts,
        main.numbering,
        {"contents": pd.DataFrame(rows, columns=["chapter", "run", "part", "place"])},
        "\n\n".join(paragraph for each in accounts for paragraph in each.methods()),
        main.opening(parts[1:]),
        chapters,
        any(each.numbering.columns for each in accounts),
    )


def _folder(run: Run | Place) -> Path:
    folder = Path(run).expanduser() if isinstance(run, str | os.PathLike) else outcome_of(run).folder
    if folder is None:
        raise InputError("This result has no folder. Save it first: bw.load(result.save(path)).gather()")
    return folder


def _lead(accounts: Sequence[Account]) -> str:
    whose = f"This, like what was found, is of chapter {len(accounts)}. Each earlier chapter ends with its own list."
    whole = "Every command that suits the run was used on it."
    return " ".join(([whole] if not accounts[-1].not_done else []) + ([whose] if len(accounts) > 1 else []))


def _notes(accounts: Sequence[Account]) -> list[Note]:
    """What a reader could get wrong from the chapters' standing together."""
    main, last = accounts[-1], len(accounts)
    notes, record = [], main.summary["provenance"]
    for number, each in enumerate(accounts, 1):
        own = each.summary["provenance"]
        if own["data_sha256"] != record["data_sha256"] and own["rows_sha256"] != record["rows_sha256"]:
            notes.append(Note("tools.other_data", chapter=number, last=last))
        elif each.summary["design"]["where"] != main.summary["design"]["where"]:
            notes.append(Note("tools.other_rows", chapter=number, last=last))
        for kind in (each.summary.keys() - main.summary.keys()) & {"selection", "search"}:
            repeated = each.summary[kind]["searches"]
            notes.append(Note("tools.choice_ignored", chapter=number, last=last, repeated=bool(repeated)))
        notes += [Note("tools.gap", chapter=number, gap=added.gap) for added in each.added if added.gap]
    return notes + main.history.unseen([each.name for each in accounts])
