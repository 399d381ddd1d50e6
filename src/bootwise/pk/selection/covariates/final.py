"""The final model as a file in its author's format, which runs as it stands from the run folder."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from bootwise.nlme.estimation.fit import Fit
from bootwise.nlme.formats.relations import with_data, with_method
from bootwise.nlme.formats.text import ModelText
from bootwise.nlme.model.methods import MethodName
from bootwise.tables.frames import frame_text
from bootwise.tables.source import Source
from bootwise.tables.table import Table

_DATA = "final-data.csv"


@dataclass(frozen=True, eq=False)
class FinalModel:
    base: ModelText
    source: Source
    table: Table
    """The rows that were fitted."""
    where: str | None
    starts: Mapping[str, float]
    method: MethodName | None
    """The method that was asked for, in place of the model's own."""

    @property
    def name(self) -> str:
        return "final.mod" if self.base.stream else "final.toml"

    def files(self, text: ModelText, fit: Fit) -> dict[str, str]:
        """The model at its estimates. It has data of its own if options changed how they are read, or which rows."""
        source = self.source
        as_given = not any([self.where, source.decimal, source.sheet, source.encoding])
        text = with_data(text, f"inputs/{source.file.path.name}" if as_given else _DATA)
        text = with_method(text, self.method) if self.method else text
        written = text.written(text.model.starting_at({**self.starts, **fit.estimates}))
        return {self.name: written} | ({} if as_given else {_DATA: self._data()})

    def _data(self) -> str:
        """A stream reads its data by position and by rules of its own, so it keeps its lines, less those left out."""
        stream, table = self.base.stream, self.table
        if stream is None:
            return frame_text(table.frame())
        text = self.source.file.text() if self.source.kind == "text" else None
        lines = (text or "#" + frame_text(self.source.table(stream.data.items).frame())).split("\n")
        every = self.base.select(self.source).table
        left_out = set(np.setdiff1d(every.lines[every.rows], table.lines[table.rows]).tolist())
        return "\n".join(line for number, line in enumerate(lines, 1) if number not in left_out)
