"""The audit log beside the run folders: a line for each run and each new summary, only ever added to."""

import json
import logging
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from bootwise.runs.provenance import Provenance, estimator_sha256, now

LOG = "bootwise-audit.jsonl"
Entry = dict[str, Any]
_DRAWS = ("seed", "replicates", "scheme", "unit", "cluster", "strata", "where")
_RULE = ("interval", "level", "side", "min_valid", "exclude")


def entry(event: str, folder: Path, provenance: Provenance, rule: Mapping[str, Any] | None = None) -> Entry:
    """`event` is started, resumed, finished, summarised or replayed. `rule` is what a new summary changed."""
    settings = {**provenance["settings"], **(rule or {})}
    return {
        "time": now(),
        "event": event,
        "run": folder.resolve().name,
        "data_sha256": provenance["data_sha256"],
        "rows_sha256": provenance["rows_sha256"],
        "estimator_sha256": estimator_sha256(provenance),
        "choices": {key: settings[key] for key in _DRAWS + _RULE} | {"method": provenance["estimator"].get("method")},
    }


def append(folder: Path, line: Entry) -> None:
    """One write, so that runs at once do not mix their lines. A line that a crash cut short is ended first."""
    path = folder.resolve().parent / LOG
    try:
        with path.open("a+b", buffering=0) as log:
            log.seek(max(log.tell() - 1, 0))
            log.write(b"\n" * (log.read(1) not in (b"", b"\n")) + json.dumps(line).encode() + b"\n")
    except OSError as error:
        logging.getLogger("bootwise").warning("Cannot add to the audit log %s: %s.", path, error.strerror)


def history(folder: Path, own: Entry, *known: Entry) -> list[Entry]:
    """The earlier summaries of these data and this estimator that made other choices: those logged, and those known."""
    found = [each for other in known for each in _differing(other, own)]
    with suppress(OSError), (folder.resolve().parent / LOG).open("rb") as log:
        for line in log:
            with suppress(ValueError, LookupError, TypeError):
                found += _differing(json.loads(line), own)
    return list({(each["run"], repr(each["differs"])): each for each in found}.values())


def _differing(other: Entry, own: Entry) -> list[Entry]:
    same_data = any(other[key] == own[key] for key in ("data_sha256", "rows_sha256"))
    if not same_data or other["estimator_sha256"] != own["estimator_sha256"]:
        return []
    gave_intervals = other["event"] in ("finished", "summarised") and other["choices"]["replicates"]
    differs = {key: choice for key, choice in other["choices"].items() if choice != own["choices"].get(key)}
    return [{"run": other["run"], "time": other["time"], "differs": differs}] if gave_intervals and differs else []
