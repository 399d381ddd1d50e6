"""`PKModel`: a model file with the options for fitting it."""

import os
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, get_args

import numpy as np

from bootwise.errors import InputError, suggestion
from bootwise.pk.binding import bind, refuse_oversized
from bootwise.pk.fitted import PKFit
from bootwise.pk.model import Method, Model
from bootwise.pk.reading.model_file import read_model_file
from bootwise.pk.records import ITEMS, Records, select_records
from bootwise.pk.validation import validate
from bootwise.resampling.design import ROW, Grouping, form_design
from bootwise.resampling.estimator import Estimator, Request, Study
from bootwise.resampling.selection import names_in
from bootwise.tables.files import InputFile


@dataclass(frozen=True)
class PKModel(Estimator):
    """A population PK model. Make one with `PKModel.read`."""

    model: InputFile
    method: Method | None = None
    start: Mapping[str, float] = field(default_factory=dict)
    evaluate: bool = False

    kind = "pk"

    @classmethod
    def read(cls, path: str | os.PathLike[str], **options: Any) -> "PKModel":
        """Read a model file. The options are `method`, `start` and `evaluate`."""
        return cls(InputFile.read(path), **options)

    def __post_init__(self) -> None:
        if self.method not in (None, *get_args(Method)):
            raise InputError(f"'{self.method}' is not a method. {suggestion(str(self.method), get_args(Method))}")
        refuse_oversized(self.form)
        if not self.form.parameters:
            raise InputError(f"{self.model.path} has no parameters. Add them.")

    @cached_property
    def _parsed(self) -> tuple[Model, Path | None]:
        return read_model_file(self.model)

    @cached_property
    def form(self) -> Model:
        return self._parsed[0].starting_at(self.start)

    @property
    def default_replicates(self) -> int:
        return 0 if self.evaluate else 1999

    def check_replicates(self, replicates: int) -> None:
        if self.evaluate and replicates:
            raise InputError("A model that is only evaluated has no fit to bootstrap. Give -B 0, or --no-evaluate.")

    def default_data(self) -> InputFile | None:
        return None if self._parsed[1] is None else InputFile.read(self._parsed[1])

    def plan(self) -> dict[str, Any]:
        return {"model": self.model, "method": self.method, "start": dict(self.start), "evaluate": self.evaluate}

    def study(self, request: Request) -> Study:
        given = request.grouping
        if given.unit == ROW:
            raise InputError("A PK model's rows are not independent: a subject's are drawn together. Leave out --unit.")
        grouping = Grouping(given.unit or "ID", given.cluster, given.strata)
        wanted = [*ITEMS, *self.form.mentions, *grouping.columns, *names_in(request.where)]
        selection = select_records(request.source.table(wanted), request.where)
        records = Records(selection.table)
        validate(self.form, records)
        for name in grouping.columns:
            records.refuse(records.labels(name) == "", f"{name} is missing, and the draws need it. Fill it in.")
        design = form_design(records.table, grouping)
        records.refuse(
            np.append(False, np.diff(design.row_unit) != 0) & ~records.first,
            f"{grouping.unit} changes within a subject, whose rows must be drawn together. Leave out --unit.",
        )
        return Study(records.table, design, selection.left_out)

    def fit(self, study: Study) -> PKFit:
        problem = bind(self.form, Records(study.table), self.method)
        if not problem.layout.names:
            raise InputError(f"{self.model.path} fixes every value, so there is nothing to estimate. Free one.")
        return PKFit(problem, study.design, self.evaluate)
