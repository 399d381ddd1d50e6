"""What the audit log says of a run, and of other runs of its data."""

from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from pathlib import Path

from bootwise.core.errors import counted, listing
from bootwise.report.sections import Grid, Section
from bootwise.runs.folders import audit
from bootwise.runs.records.provenance import Provenance

_MOST_EVENTS = 200
_OUTCOMES = {"rounding": "equal within rounding", "revised": "equal, but for a revised default interval"}


@dataclass(frozen=True)
class History:
    own: Sequence[audit.Entry]
    others: Sequence[audit.Entry]
    """The other runs of the same data that finished."""

    @classmethod
    def of(cls, folder: Path, record: Provenance) -> "History":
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

    def unseen(self, gathered: Collection[str]) -> list[str]:
        """Name the other runs of these data that the page does not have."""
        names = list(dict.fromkeys(line["run"] for line in self.others if line["run"] not in gathered))
        note = f"The audit log has {counted(len(names), 'further run')} of these data, not shown: {listing(names, 20)}."
        return [note] if names else []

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
        return Section("The audit log", grid=Grid.of(rows), lead=lead, notes=self.unseen(gathered))


def _outcome(line: audit.Entry) -> str:
    outcome = str(line.get("outcome", ""))
    return _OUTCOMES.get(outcome, outcome)
