"""A model as its author wrote it, in either format: read from text, joined to data, and written back as text."""

from collections.abc import Collection
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import numpy as np

from bootwise.core.errors import InputError
from bootwise.nlme.data.records import ITEMS, LEVEL_TWO, SUBJECT, Dialect, Records, select_records
from bootwise.nlme.data.validation import validate
from bootwise.nlme.formats.model_file import model_file_text, read_model_file
from bootwise.nlme.formats.nonmem.control import ControlStream
from bootwise.nlme.formats.nonmem.output import LISTINGS, SUFFIXES
from bootwise.nlme.formats.nonmem.writer import stream_text
from bootwise.nlme.model.definition import Model
from bootwise.tables.files import InputFile
from bootwise.tables.frames import frame_table, frame_text
from bootwise.tables.selection import Selection, names_in
from bootwise.tables.source import Source
from bootwise.tables.table import Table


@dataclass(frozen=True)
class ModelText:
    file: InputFile

    @classmethod
    def of(cls, text: str) -> "ModelText":
        """A path to data in it is taken from the working folder."""
        return cls(InputFile(Path("model.mod" if _is_stream(text) else "model.toml"), text.encode()))

    @cached_property
    def stream(self) -> ControlStream | None:
        """None for a model file."""
        suffix = self.file.path.suffix.lower()
        is_stream = suffix in (*SUFFIXES, *LISTINGS) or suffix != ".toml" and _is_stream(self.file.text())
        return ControlStream.read(self.file) if is_stream else None

    @property
    def model(self) -> Model:
        return self._read[0]

    @property
    def data_path(self) -> Path | None:
        return self._read[1]

    def written(self, edited: Model) -> str:
        """The text, with the starts, bounds and fixed values of an edit of this model."""
        if _equations(edited) != _equations(self.model):
            raise InputError("Only values can be written into a model's own text. For other equations, edit the text.")
        return (stream_text if self.stream else model_file_text)(self.file, self.model, edited)

    def select(self, source: Source, where: str | None = None, columns: Collection[str] = ()) -> Selection:
        """The checked rows that take part in a fit, with the notes on them. `columns` are others that will be read."""
        selection = select_records(self._rows(source, [*columns, *names_in(where)]), where, self._dialect)
        records = self.records(selection.table)
        validate(self.model, records)
        notes = [*records.table.notes, *(self.stream.notes(records) if self.stream else ())]
        return replace(selection, table=replace(records.table, notes=notes))

    def tabled_records(self, source: Source) -> Records:
        """Every record that a stream's tables show, with those that take no part in a fit."""
        return self.records(self._rows(source, (), for_tables=True).table)

    def records(self, table: Table) -> Records:
        records = Records(table, self._dialect)
        return self.stream.completed(records) if self.stream else records

    def design(self, source: Source, study: Table | None = None) -> Records:
        """Doses and sampling times, with a header and no need of DV. Every row that could be an observation is one.

        Given the study that was fitted, a design may lack some of its labels, but can have no others.
        """
        return self.design_in(source.table([*ITEMS, *self.model.mentions]), study)

    def design_in(self, table: Table, study: Table | None = None) -> Records:
        if self.model.observation.error_terms and not table.find(LEVEL_TWO):
            raise InputError(
                f"{table.source} has no L2, which says whose residuals are correlated in this model. Add that column, "
                "with a new value for each group of rows."
            )
        frame = table.frame(["ID"]).drop(columns=[table.column(n) for n in ("DV", "CENS") if table.find(n)])
        frame["DV"] = np.where(Records(table, self._dialect).observable, 1.0, np.nan)
        if self.stream:
            frame[SUBJECT] = table.labels("ID")
        blank = replace(frame_table(frame, table.source), lines=table.lines[table.rows], row_word=table.row_word)
        selection = self.stream.taking_part(Selection(blank)) if self.stream else Selection(blank)
        records = self.records(select_records(selection, None, self._dialect).table)
        validate(self.model, records, study)
        return records

    @cached_property
    def _read(self) -> tuple[Model, Path | None]:
        if self.stream is None:
            return read_model_file(self.file)
        return self.stream.model, self.stream.data.locate(self.file.path.parent)

    @property
    def _dialect(self) -> Dialect:
        return self.stream.dialect if self.stream else Dialect()

    def _rows(self, source: Source, columns: Collection[str], for_tables: bool = False) -> Selection:
        if self.stream is None:
            return Selection(source.table([*ITEMS, *self.model.mentions, *columns]))
        if source.columns:
            raise InputError("A control stream names its data's columns by position, in $INPUT. Leave out --column.")
        file = source.file
        if source.kind != "text":
            file = replace(file, content=b"#" + frame_text(source.table(self.stream.data.items).frame()).encode())
        return self.stream.select(file, for_tables)


def _equations(model: Model) -> list[object]:
    blocks = [(block.names, block.per) for block in (*model.omega, *model.sigma)]
    return [model.roots(), [p.name for p in model.parameters], blocks]


def _is_stream(text: str) -> bool:
    return any(line.lstrip().upper().startswith("$PROB") for line in text.split("\n"))
