"""The run folder on disk. summary.json is written last, and marks the run as finished."""

import csv
import hashlib
import json
import logging
import os
import shutil
import time
import zipfile
import zlib
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property
from pathlib import Path
from tokenize import TokenError
from typing import Any

from pydantic import TypeAdapter, ValidationError

from bootwise.core.errors import InputError, Unfinished, located
from bootwise.core.shell import quoted
from bootwise.resampling.estimator import Estimator
from bootwise.resampling.intervals.likelihood import Values
from bootwise.runs.folders.enclosure import DEFAULT_HOME, Enclosure, claimed_for, is_partial, locked
from bootwise.runs.plans.plan import Plan, refuse_newer

START, SUMMARY, PLAN = "state/start.json", "summary.json", "plan.toml"
_MALFORMED = (OSError, ValueError, LookupError, TypeError, AttributeError, ArithmeticError, EOFError, RuntimeError)
UNREADABLE = (*_MALFORMED, SyntaxError, csv.Error, TokenError, zipfile.BadZipFile, zlib.error)
"""What the readers of JSON, CSV and NumPy's files, and the code that follows them, raise for a damaged file."""
_SETTLING_SECONDS = 2
"""A folder with no plan that has been still for this long is not one that another run is making."""
CHECKSUMS = "state/checksums.json"


def checksum(name: str, content: str | bytes) -> str:
    """Hash one file, to show an accident or an edit. It is no defence against forgery.

    JSON is hashed by what it says, and a table whatever its line endings, which version control may change.
    """
    content = content.encode() if isinstance(content, str) else content
    if name.endswith(".json"):
        content = json.dumps(_timeless(json.loads(content))).encode()
    elif name.endswith(".csv"):
        content = content.replace(b"\r\n", b"\n")
    return hashlib.sha256(content).hexdigest()


def checksum_file(files: Mapping[str, str | bytes]) -> dict[str, str]:
    """Give the file that lists the hashes of these files, by its name."""
    return {CHECKSUMS: json.dumps({name: checksum(name, content) for name, content in files.items()}, indent=2) + "\n"}


def _timeless(content: Any) -> Any:
    """Leave out the times of the run, so that the same run has the same hashes."""
    if not isinstance(content, dict) or not isinstance(record := content.get("provenance"), dict):
        return content
    return content | {"provenance": record | {key: type(record.get(key)).__name__ for key in ("started", "finished")}}


@dataclass(frozen=True)
class Start:
    """What a run records before its first replicate, and again if it goes on from a better optimum."""

    provenance: Mapping[str, Any]
    report: bool
    improvements: Sequence[Sequence[Values]] = ()
    """The starts that led to each better optimum, up to the one that the saved replicates were fitted from."""

    def files(self) -> dict[str, bytes]:
        return {START: json_text(vars(self)).encode()}

    @property
    def sha256(self) -> str:
        return checksum(START, self.files()[START])


@dataclass(frozen=True)
class RunFolder(Enclosure):
    """One run's folder, finished or not. A file that is damaged gives an error that names it."""

    @classmethod
    def create(cls, path: str | os.PathLike[str] | None, plan: Plan, start: Start) -> "RunFolder":
        """Make the folder, with the plan and copies of its inputs. With no path, it goes under bootwise-runs/."""
        files, folder = start.files() | plan.files(), cls._claimed(path, plan.estimator.kind)
        try:
            folder.write(files)
        except BaseException:
            folder._clear()
            raise
        return folder

    @classmethod
    def _claimed(cls, path: str | os.PathLike[str] | None, kind: str) -> "RunFolder":
        """Making `inputs/` claims a folder against another run."""
        try:
            if path is None:
                path = DEFAULT_HOME / Enclosure(DEFAULT_HOME).claim(f"{datetime.now():%Y-%m-%d-%H%M%S}-{kind}")
            folder = cls(Path(path).expanduser())
            refuse_occupied(folder.path)
            if folder.place("inputs").exists():
                folder._clear()
            folder.place("inputs").mkdir(parents=True)
        except OSError as error:
            raise InputError(
                f"Cannot make {error.filename}: {error.strerror}. Choose another folder with --out."
            ) from None
        return folder

    @classmethod
    def open(cls, path: str | os.PathLike[str]) -> "RunFolder":
        folder = cls(Path(path).expanduser())
        if folder.has(PLAN):
            return folder
        if folder.is_abandoned():
            raise InputError(f"The run in {folder.path} was stopped before it began. Give its first command again.")
        raise InputError(f"{folder.path} is not a run folder: it has no plan.toml. Give the folder that a run made.")

    @property
    def finished(self) -> bool:
        return self.has(SUMMARY)

    def plan(self, data: Any = None, estimator: Estimator | None = None) -> Plan:
        return Plan.read(self.place(PLAN), data, estimator, self.place)

    def start(self) -> Start:
        with self.reading(START):
            content = self.stored(START) if self.finished else self.read(START)
            return TypeAdapter(Start).validate_json(content)

    def summary(self) -> dict[str, Any]:
        """Read summary.json as it stands, whether or not it has changed."""
        if not self.finished:
            raise InputError(f"The run in {self.path} did not finish. Finish it with: {resuming(self.path)}")
        with self.reading(SUMMARY):
            summary = dict(json.loads(self.read(SUMMARY)))
        with located(str(self.path / SUMMARY)):
            refuse_newer(summary.get("format"))
        return summary

    @cached_property
    def checksums(self) -> dict[str, str] | None:
        """The hashes of a finished run's files, by their names. Format 1 has none."""
        if not self.has(CHECKSUMS) and self.summary()["format"] == 1:
            return None
        with self.reading(CHECKSUMS):
            return TypeAdapter(dict[str, str]).validate_json(self.read(CHECKSUMS))

    def stored(self, name: str) -> bytes:
        """A file of a finished run, if it is as it was saved."""
        with self.reading(name):
            content = self.read(name)
            if self.checksums is not None and self.checksums.get(name) != checksum(name, content):
                raise self.damaged(f"{name} has changed since the run, by the record in {CHECKSUMS}")
        return content

    def has_changed(self, name: str) -> bool:
        if self.checksums is None or name not in self.checksums:
            return False
        try:
            return self.checksums[name] != checksum(name, self.read(name))
        except UNREADABLE:
            return True

    @contextmanager
    def reading(self, name: str) -> Iterator[None]:
        """Put any failure to make sense of what is read down to this file."""
        try:
            yield
        except InputError:
            raise
        except UNREADABLE as error:
            cause = (
                error.errors()[0]["msg"] if isinstance(error, ValidationError) else getattr(error, "strerror", error)
            )
            cause = f"it lacks {error}" if isinstance(error, KeyError) else str(cause)[:200]
            raise self.damaged(f"{name} cannot be read ({cause})") from None

    def damaged(self, how: str) -> InputError:
        return InputError(
            f"The run in {self.path} is damaged: {how}. Restore the file, or make the run again with: bootwise run "
            f"{quoted(self.path / PLAN)}"
        )

    def addition(self, stem: str) -> Enclosure:
        """A new folder such as reports/report-2, beside any earlier ones."""
        home, name = claimed_for(self, lambda home: home.claim(stem))
        return Enclosure(home.place(name))

    @contextmanager
    def held(self) -> Iterator[None]:
        """Be the one command that makes this run's replicates, once any other has ended."""
        try:
            plan = self.place(PLAN).open("r+b", buffering=0)
        except OSError as error:
            raise Unfinished(f"Cannot write in {self.path}: {error.strerror}. Work on a copy of the run.") from None
        waiting = f"Another command is at work on the run in {self.path}. Waiting for it to end."
        with plan, locked(plan.fileno(), lambda: logging.getLogger("bootwise").warning(waiting)):
            yield

    def copy_to(self, path: str | os.PathLike[str]) -> Path:
        """The plan and then the summary come last, so that a copy that was cut short is not taken for a whole one."""
        names = sorted((name for name in self.names() if not is_partial(name)), key=lambda n: (n == SUMMARY, n == PLAN))
        sources, copy = {name: self.place(name) for name in names}, self._claimed(path, "")
        try:
            for name, source in sources.items():
                copy.place(name).parent.mkdir(parents=True, exist_ok=True)
                shutil.copyfile(source, copy.place(name))
        except OSError as error:
            raise Unfinished(f"Cannot copy {source} to {copy.path}: {error.strerror}. Save it elsewhere.") from None
        return copy.path

    def is_abandoned(self) -> bool:
        """Whether it holds only what a run writes before its plan: its start, and the copies that this lists."""
        try:
            parts = {name for name in os.listdir(self.path) if not is_partial(name)}
            if "inputs" not in parts or parts - {"inputs", "state"}:
                return False
            listed = list(json.loads(self.read(START))["provenance"].values()) if self.has(START) else []
            others = [name for name in self.names() if name != START and not is_partial(name)]
            return all(hashlib.sha256(self.read(name)).hexdigest() in listed for name in others)
        except UNREADABLE:
            return False

    def remove_partial_files(self) -> None:
        for name in filter(is_partial, self.names()):
            self.remove(name)

    def _clear(self) -> None:
        self.remove_partial_files()
        self.remove("inputs")
        self.remove("state")


def refuse_occupied(path: str | os.PathLike[str] | None) -> None:
    """Raise an error unless the path is new, empty, or left by a run that never began."""
    if path is None:
        return
    folder = RunFolder(Path(path).expanduser())
    if not folder.path.exists() or folder.path.is_dir() and not any(folder.path.iterdir()):
        return
    if folder.is_abandoned():
        age = time.time() - folder.place("inputs").stat().st_mtime
        time.sleep(min(max(_SETTLING_SECONDS - age, 0), _SETTLING_SECONDS))
        if folder.is_abandoned():
            return
    unfinished = folder.has(START) and folder.has(PLAN) and not folder.finished
    other = f", or finish its run with: {resuming(folder.path)}" if unfinished else "."
    raise InputError(f"{folder.path} already holds something, and a run never overwrites. Choose a new folder{other}")


def resuming(path: str | os.PathLike[str]) -> str:
    """Give the command that finishes the run in this folder."""
    return f"bootwise resume {quoted(path)}"


def json_text(content: Any) -> str:
    """Write content as strict JSON, indented for people."""
    return json.dumps(content, indent=2, allow_nan=False) + "\n"
