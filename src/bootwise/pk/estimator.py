"""`PKModel`: a model file or a control stream, with the options for fitting it."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, get_args

import numpy as np

from bootwise.core.errors import InputError, suggestion
from bootwise.core.keywords import NamedNumbers, named_numbers
from bootwise.core.options import Place, public
from bootwise.core.reasons import SHARED_REASONS, numbered
from bootwise.nlme.data.outcomes import families_of
from bootwise.nlme.data.records import Records
from bootwise.nlme.engine.binding import bind
from bootwise.nlme.engine.problem import Problem
from bootwise.nlme.estimation.fit import Fit, evaluate, fit
from bootwise.nlme.estimation.starts import EXPLANATIONS
from bootwise.nlme.formats.nonmem.control import ControlStream
from bootwise.nlme.formats.nonmem.output import NonmemResult, find_output
from bootwise.nlme.formats.text import ModelText
from bootwise.nlme.model.definition import Matrix, Model
from bootwise.nlme.model.edits import freeing, holding
from bootwise.nlme.model.limits import refuse_oversized
from bootwise.nlme.model.methods import MethodName
from bootwise.nlme.simulation.responses import simulation_obstacle
from bootwise.pk.fitted import PKFit, SavedPKFit
from bootwise.pk.reported import reported_fit
from bootwise.pk.stream_fit import StreamFit
from bootwise.resampling.estimator import Estimator, Request, Study
from bootwise.resampling.sampling.design import ROW, Design, Grouping, form_design
from bootwise.resampling.sampling.schemes import DRAWING_SCHEMES
from bootwise.resampling.saved_fits import EarlierFit, ReportedFit
from bootwise.tables.files import InputFile
from bootwise.tables.source import Source
from bootwise.tables.table import Table


@dataclass(frozen=True)
class _ModelStudy(Study):
    simulates: bool
    drawn: bool
    source: Source


def subject_design(records: Records, given: Grouping) -> Design:
    """How the records are drawn: each subject's together."""
    if given.unit == ROW:
        raise InputError("A PK model's rows are not independent: a subject's are drawn together. Leave out --unit.")
    grouping = Grouping(given.unit or "ID", given.cluster, given.strata)
    for name in grouping.columns:
        records.refuse(records.labels(name) == "", f"{name} is missing, and the draws need it. Fill it in.")
    by_subject = records.table.column(str(grouping.unit)) == records.table.column("ID")
    design = form_design(records.table, grouping, records.subject_labels[records.subject] if by_subject else None)
    records.refuse(
        np.append(False, np.diff(design.row_unit) != 0) & ~records.first,
        f"{grouping.unit} changes within a subject, whose rows must be drawn together. Leave out --unit.",
    )
    return design


@dataclass(frozen=True)
class PKModel(Estimator):
    """A population PK model. Make one with `PKModel.read` or `PKModel.from_text`.

    Args:
        method: fo, foce, focei, laplace or imp, in place of the model's method.
        start: Starting values by name, in place of the model's.
        evaluate: Compute the objective at the starting values, and do not fit.
        time_limit: Stop the original fit after this many seconds.

    Example:
        model = bw.PKModel.read("examples/theophylline.toml", method="foce", start={"tvka": 2})
        print(model.holding({"tvv": 32}).text())
    """

    model: InputFile
    method: MethodName | None = None
    start: Mapping[str, float] = field(default_factory=dict)
    evaluate: bool | None = None
    """By default, only where a control stream says MAXEVAL=0."""
    nonmem_output: InputFile | None = None
    time_limit: float | None = None
    """In seconds, for the original fit."""

    kind = "pk"
    by_hint = "Put the column in the model as a covariate, or fit one group with --where."
    block_refusal = "--block is for a series, and a PK model's subjects are drawn whole. Leave it out."
    permute_refusal = "--permute is not for PK models. To test a covariate, use bootwise compare, or --null."
    reasons = SHARED_REASONS | numbered(EXPLANATIONS)
    reads_every_column = True

    @classmethod
    @public
    def read(
        cls,
        path: Place,
        *,
        method: MethodName | None = None,
        start: NamedNumbers | None = None,
        evaluate: bool | None = None,
        time_limit: float | None = None,
    ) -> "PKModel":
        """Read a model file, a control stream or NONMEM's printed output."""
        model = cls(InputFile.read(path), method, named_numbers("--start", start), evaluate, time_limit=time_limit)
        output = model.stream and find_output(model.model, model.stream.estimation.output)
        return replace(model, nonmem_output=output) if output else model

    @classmethod
    @public
    def from_text(
        cls,
        text: str,
        *,
        method: MethodName | None = None,
        start: NamedNumbers | None = None,
        evaluate: bool | None = None,
        time_limit: float | None = None,
    ) -> "PKModel":
        """From the text of a model file or a control stream, with the options of `read`."""
        return cls(ModelText.of(text).file, method, named_numbers("--start", start), evaluate, time_limit=time_limit)

    def text(self) -> str:
        """In its own format, with its comments, and with the starts that are now in force."""
        return self.text_form.written(self.form)

    def starting_at(self, values: Mapping[str, float]) -> "PKModel":
        """With these starting values."""
        return self._rewritten(self.form.starting_at(values))

    def holding(self, values: Mapping[str, float]) -> "PKModel":
        """With these parameters or variances fixed at these values."""
        return self._rewritten(holding(self.form, values))

    def freeing(self, *names: str) -> "PKModel":
        """With these fixed values estimated."""
        return self._rewritten(freeing(self.form, names))

    def __post_init__(self) -> None:
        if isinstance(self.model, str | os.PathLike):
            raise InputError("Give a path to PKModel.read, as in bw.PKModel.read('model.toml').")
        self._read_options(named_numbers, "start")
        if self.method not in (None, *get_args(MethodName)):
            raise InputError(f"'{self.method}' is not a method. {suggestion(str(self.method), get_args(MethodName))}")
        if self.stream and self.stream.estimation.foreign and self.method is None:
            raise self.stream.estimation.foreign.refuse(
                "ESTIMATION", "Give --method imp or focei to fit the same model."
            )
        if self.time_limit is not None and not self.time_limit > 0:
            raise InputError(f"The time limit is {self.time_limit:g}. Give a positive number of seconds.")
        refuse_oversized(self.form)

    @cached_property
    def text_form(self) -> ModelText:
        return ModelText(self.model)

    @property
    def stream(self) -> ControlStream | None:
        return self.text_form.stream

    @cached_property
    def form(self) -> Model:
        model = self.text_form.model
        return model.starting_at((self._nonmem.starts(model) if self._nonmem else {}) | dict(self.start))

    @property
    def matrix(self) -> Matrix:
        return self.stream.matrix if self.stream else "sandwich"

    @property
    def schemes(self) -> Sequence[str]:
        return [*DRAWING_SCHEMES, "parametric", *(["residual"] if not self.form.mixture else [])]

    @property
    def default_replicates(self) -> int:
        return 0 if self._evaluates else 1999

    def check_replicates(self, replicates: int) -> None:
        if self._evaluates and replicates:
            raise InputError("A model that is only evaluated has no fit to bootstrap. Give -B 0, or --no-evaluate.")

    def default_data(self) -> InputFile | None:
        return None if self.text_form.data_path is None else InputFile.read(self.text_form.data_path)

    def plan(self) -> dict[str, Any]:
        options = {
            "method": self.method,
            "evaluate": self.evaluate,
            **({} if self.time_limit is None else {"time_limit": self.time_limit}),
            "start": {k: float(v) for k, v in self.start.items()},
        }
        return {"model": self.model, "nonmem_output": self.nonmem_output, **options}

    def study(self, request: Request) -> Study:
        selection = self.text_form.select(request.source, request.where, request.grouping.columns)
        records = self.text_form.records(selection.table)
        design = subject_design(records, request.grouping)
        if request.scheme == "residual" and families_of(self.form, records).any():
            raise InputError("Counts, scores and events have no residuals to draw. Use --scheme case or parametric.")
        simulates = request.scheme not in DRAWING_SCHEMES
        return _ModelStudy(selection.table, design, selection.left_out, simulates, request.drawn, request.source)

    def fit(self, study: Study) -> PKFit:
        assert isinstance(study, _ModelStudy)
        problem = self.problem(study.table)
        if not problem.layout.names and not self._evaluates:
            raise InputError(f"{self.model.path} fixes every value, so there is nothing to estimate. Give --evaluate.")
        if study.simulates and (obstacle := simulation_obstacle(problem)):
            raise InputError(f"{obstacle} Use --scheme case.")
        return self._for_bootstrap(self.fitted(problem), study)

    def restore(self, study: Study, earlier: EarlierFit) -> PKFit:
        assert isinstance(study, _ModelStudy)
        problem = self.problem(study.table)
        if isinstance(earlier, ReportedFit):
            return self._for_bootstrap(reported_fit(problem, problem.layout.names, earlier), study)
        saved = SavedPKFit.model_validate(earlier.content)
        return self._for_bootstrap(saved.fit.restored(problem), study, saved)

    def _for_bootstrap(self, found: Fit, study: _ModelStudy, saved: SavedPKFit | None = None) -> PKFit:
        if self.stream is None:
            return PKFit(found, study.design, self.matrix, study.drawn, study.simulates, saved)
        return StreamFit(
            found, study.design, study.drawn, study.simulates, self.text_form, study.source, self._nonmem, saved
        )

    def problem(self, table: Table) -> Problem:
        return bind(self.form, self.text_form.records(table), self.method)

    def fitted(self, problem: Problem, weights: np.ndarray | None = None) -> Fit:
        problem = problem if weights is None else problem.with_weights(weights)
        return evaluate(problem) if self._evaluates else fit(problem, time_limit=self.time_limit)

    def _rewritten(self, edited: Model) -> "PKModel":
        """Its text holds the edit, so that a run folder does."""
        file = InputFile(self.model.path, self.text_form.written(edited).encode())
        return replace(self, model=file, start={}, nonmem_output=None)

    @cached_property
    def _nonmem(self) -> NonmemResult | None:
        if self.stream is None or self.nonmem_output is None:
            return None
        steps = self.stream.estimation.steps or len(self.stream.tabled.stream.all("ESTIMATION")) or 1
        return NonmemResult.read(self.nonmem_output, steps)

    @property
    def _evaluates(self) -> bool:
        return bool(self.stream and self.stream.estimation.evaluates) if self.evaluate is None else self.evaluate
