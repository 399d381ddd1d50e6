"""The gathered page: what was found and what was not done, and then a chapter for each run."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path
from typing import Any

import pandas as pd

from bootwise.core.errors import InputError
from bootwise.report.page import Chapter, gathered_page
from bootwise.report.sections import Section
from bootwise.runs.results.follow_up import FollowUp
from bootwise.runs.results.gathering.account import Account
from bootwise.runs.results.outcome import Outcome
from bootwise.tables.documents import Schema, checked

_SEEN = (
    "This page has what the run folders hold. It cannot see a part that was deleted, one that was made in Python and "
    "not saved, or bootwise compare, which saves nothing."
)


class _Options(Schema):
    show_labels: bool = False
    seed: int | None = None
    """Every command on a run takes one. Nothing here is random."""


@dataclass(frozen=True, eq=False, repr=False)
class Gathering(FollowUp):
    """Its `parts` say what the page holds and lacks. `save` writes the page itself."""

    findings: Sequence[Section] = ()
    chapters: Sequence[Chapter] = ()
    numbered: bool = False

    def _page_files(self) -> dict[str, str | bytes]:
        opening = [*self.findings, *self.parts[1:]]
        return {"report.html": gathered_page(self.title, opening, self.chapters, self.numbered)}


def gather(runs: Sequence[Outcome | str | os.PathLike[str]], given: dict[str, Any]) -> Gathering:
    """Gather saved runs, in this order. The last is the one that the page is about."""
    options = checked(_Options, {key: value for key, value in given.items() if value is not None})
    folders = list(map(_folder, runs))
    places = [folder.resolve() for folder in folders]
    if twice := [folder for i, folder in enumerate(folders) if places[i] in places[:i]]:
        raise InputError(f"{twice[0]} is given twice. Give each run once.")
    accounts = [Account.read(folder, options.show_labels) for folder in folders]
    main, names = accounts[-1], [account.name for account in accounts]
    chapters = [account.chapter(names) for account in accounts]
    contents = {f"Chapter {n}": f"{c.title} ({'; '.join(p.title for p in c.parts)})" for n, c in enumerate(chapters, 1)}
    notes = list(map(main.numbering.text, _notes(accounts)))
    lacking = Section("What was not done", notes=list(main.not_done.values()), lead=_lead(accounts))
    parts = [Section("Contents", contents), lacking, Section("About this page", notes=notes, lead=_SEEN)]
    rows = [(n, c.title, part.title, part.place) for n, c in enumerate(chapters, 1) for part in c.parts]
    return Gathering(
        "gather",
        main.numbering.text(main.summary["title"]),
        {"runs": [each.entry() for each in accounts], "not_done": list(main.not_done), "notes": notes}
        | {"show_labels": options.show_labels, "version": version("bootwise")},
        parts,
        main.numbering,
        {"contents": pd.DataFrame(rows, columns=["chapter", "run", "part", "place"])},
        "\n\n".join(paragraph for each in accounts for paragraph in each.methods()),
        main.findings(),
        chapters,
        any(each.numbering.columns for each in accounts),
    )


def _folder(run: Outcome | str | os.PathLike[str]) -> Path:
    if not isinstance(run, Outcome | str | os.PathLike):
        raise InputError(f"A {type(run).__name__} is not a run. Give each result or folder as an argument of its own.")
    if not isinstance(run, Outcome):
        return Path(run).expanduser()
    if run.folder is None:
        raise InputError("This result has no folder. Save it first: bw.load(result.save(path)).gather()")
    return run.folder


def _lead(accounts: Sequence[Account]) -> str:
    whose = f"This, like what was found, is of chapter {len(accounts)}. Each earlier chapter ends with its own list."
    whole = "Every command that suits the run was used on it."
    return " ".join([whole] * (not accounts[-1].not_done) + [whose] * (len(accounts) > 1))


def _notes(accounts: Sequence[Account]) -> list[str]:
    """What a reader could get wrong from the chapters' standing together."""
    main, last = accounts[-1], len(accounts)
    notes, record = [], main.summary["provenance"]
    for number, each in enumerate(accounts, 1):
        own = each.summary["provenance"]
        if own["data_sha256"] != record["data_sha256"] and own["rows_sha256"] != record["rows_sha256"]:
            notes.append(f"Chapter {number} is of another data file than chapter {last}, and numbers its own units.")
        elif each.summary["design"]["where"] != main.summary["design"]["where"]:
            notes.append(f"Chapter {number} chooses its rows otherwise than chapter {last}.")
        if "selection" in each.summary and "selection" not in main.summary:
            repeated = each.summary["selection"]["searches"]
            notes.append(
                f"The intervals of chapter {last} take its model as given, and ignore any choice of covariates. "
                + (f"Those of chapter {number} allow for its search." if repeated else "No search was bootstrapped.")
            )
        notes += [f"In chapter {number}, {gap}" for gap in each.gaps]
    return notes + main.history.unseen([each.name for each in accounts])
