"""Counts of events out of a number of trials. The trials are what was sampled, so each becomes a row."""

from collections.abc import Collection
from dataclasses import dataclass, replace
from functools import cache
from typing import Any

import numpy as np

from bootwise.core.errors import InputError, RowError
from bootwise.tables.frames import label
from bootwise.tables.source import Source
from bootwise.tables.table import Table

MAX_TRIALS = 2_000_000
TRIAL, LINE = "(trial)", "line"
"""Two more columns: a trial's place within its row of the file, from 0, and that row's number."""


@dataclass(frozen=True)
class TrialSource(Source):
    """A row whose count is missing, zero or impossible stays as one, to be left out or refused once rows are chosen."""

    column: str = ""

    def table(self, wanted: Collection[str]) -> Table:
        table = super().table([*wanted, self.column])
        counts = np.maximum(np.nan_to_num(table.numbers(self.column)), 1)
        if counts.sum() > MAX_TRIALS:
            raise InputError(
                f"{self.column} adds up to {counts.sum():,.0f} trials, and the limit is {MAX_TRIALS:,}. For rare "
                f"events in whole populations, use --family poisson with offset(log({self.column})), and no --trials."
            )
        counts = counts.astype(int)
        source = table.rows.repeat(counts)
        added = {TRIAL: np.arange(len(source)) - (counts.cumsum() - counts).repeat(counts)}
        added |= {} if table.find(LINE) else {LINE: table.lines[source]}
        numbers, size = [column.astype(float) for column in added.values()], len(table.names)

        def reader(read: Any, as_text: bool) -> Any:
            def column(at: int) -> np.ndarray | None:
                if at < size:
                    return None if (cells := read(at)) is None else cells[source]
                distinct, codes = np.unique(numbers[at - size], return_inverse=True)
                return np.array(list(map(label, distinct)), object)[codes] if as_text else numbers[at - size]

            return read and cache(column)

        readers = {key: reader(getattr(table, key), key == "text") for key in ("parsed", "text", "typed")}
        return replace(
            table, names=[*table.names, *added], lines=table.lines[source], rows=np.arange(len(source)), **readers
        )


def outcomes(events: np.ndarray, text: str, table: Table, column: str) -> np.ndarray:
    """Give each trial's 0 or 1. `events` holds the count in its row of the file."""
    trials = table.numbers(column)
    if (wrong := (events < 0) | (events > trials) | (events % 1 != 0) | (trials % 1 != 0)).any():
        row = int(wrong.argmax())
        raise RowError(
            f"{table.place(row)}: {text} is {events[row]:g} out of {trials[row]:g}. With --trials both must be whole "
            "numbers, and the response counts the events. It is not a share or a percentage."
        )
    return np.asarray(table.numbers(TRIAL) < events, float)
