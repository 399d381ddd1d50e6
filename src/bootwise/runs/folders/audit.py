"""The audit log beside the run folders: a line for each run and each new summary, only ever added to."""

import json
import logging
import os
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from bootwise.core.errors import InputError
from bootwise.runs.folders.enclosure import Enclosure, locked
from bootwise.runs.records.provenance import Provenance, estimator_sha256, now
from bootwise.runs.records.summary import plain

LOG = "bootwise-audit.jsonl"
Entry = dict[str, Any]
_TEXTS = ("time", "event", "run", "data_sha256", "rows_sha256", "estimator_sha256")
_DRAWS = ("seed", "replicates", "scheme", "unit", "cluster", "strata", "by", "where")
_RULE = ("interval", "level", "side", "min_valid", "exclude")


def entry(event: str, folder: Path, provenance: Provenance, rule: Mapping[str, Any] | None = None) -> Entry:
    """Make a line for the log.

    `event` is started, resumed, finished, summarised or replayed. `rule` is what a new summary changed.
    """
    settings = {**provenance["settings"], **(rule or {})}
    return {
        "time": now(),
        "event": event,
        "run": folder.resolve().name,
        "data_sha256": provenance["data_sha256"],
        "rows_sha256": provenance["rows_sha256"],
        "estimator_sha256": estimator_sha256(provenance),
        "choices": {key: settings.get(key) for key in _DRAWS + _RULE}
        | {"method": provenance["estimator"].get("method")},
    }


def append(folder: Path, line: Entry) -> None:
    """Add a line to the log beside this folder.

    Commands take turns, since Windows and network disks do not append in one step. A line that a crash cut short is
    ended first.
    """
    try:
        with _path(folder).open("a+b", buffering=0) as log, locked(log.fileno()):
            log.seek(max(log.seek(0, os.SEEK_END) - 1, 0))
            log.write((b"" if log.read(1) in (b"", b"\n") else b"\n") + json.dumps(line).encode() + b"\n")
    except (OSError, InputError) as error:
        logging.getLogger("bootwise").warning("Cannot add to the audit log: %s", error)


def history(folder: Path, own: Entry, *known: Entry) -> list[Entry]:
    """The earlier summaries of these data and this estimator that made other choices: those logged, and those known."""
    found = [each for other in known for each in _differing(other, own)]
    for line in entries(folder):
        with suppress(LookupError):
            found += _differing(line, own)
    return list({(each["run"], repr(each["differs"])): each for each in found}.values())


def entries(folder: Path) -> Iterator[Entry]:
    """Give the lines of the log beside this folder. Those that are damaged are passed over."""
    with suppress(OSError, InputError), _path(folder).open("rb") as log:
        for line in log:
            with suppress(ValueError, LookupError, TypeError, RecursionError):
                found = plain(json.loads(line))
                yield {**found, **{key: str(found[key]) for key in _TEXTS}, "choices": dict(found["choices"])}


def _path(folder: Path) -> Path:
    return Enclosure(folder.resolve().parent).place(LOG)


def _differing(other: Entry, own: Entry) -> list[Entry]:
    same_data = any(other[key] == own[key] for key in ("data_sha256", "rows_sha256"))
    if not same_data or other["estimator_sha256"] != own["estimator_sha256"]:
        return []
    gave_intervals = other["event"] in ("finished", "summarised") and other["choices"]["replicates"]
    differs = {key: choice for key, choice in other["choices"].items() if choice != own["choices"].get(key)}
    return (
        [{"run": str(other["run"]), "time": str(other["time"]), "differs": differs}]
        if gave_intervals and differs
        else []
    )
