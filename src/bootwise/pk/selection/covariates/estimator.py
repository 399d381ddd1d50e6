"""`Covariates`: a base model, the relations to try on it, and the levels of the tests."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any

from bootwise.core.errors import InputError, suggestion
from bootwise.core.keywords import NamedNumbers, listed, named_numbers
from bootwise.core.options import Place, public
from bootwise.nlme.data.records import Records
from bootwise.nlme.data.relations import FORMS, References, reference_values
from bootwise.nlme.formats.relations import relation_of
from bootwise.nlme.formats.text import ModelText
from bootwise.nlme.model.methods import MethodName
from bootwise.pk.estimator import PKModel
from bootwise.pk.selection.covariates.candidates import Candidates, Ladder
from bootwise.pk.selection.covariates.final import FinalModel
from bootwise.pk.selection.covariates.fitted import CovariatesFit
from bootwise.pk.selection.covariates.original import OriginalSearch
from bootwise.pk.selection.covariates.saved import SavedSearch, reported_search
from bootwise.pk.selection.covariates.scm import Scm, read_scm
from bootwise.pk.selection.covariates.steps import Direction, Tests
from bootwise.pk.selection.estimator import ModelSelection
from bootwise.resampling.estimator import Request, Study
from bootwise.resampling.saved_fits import EarlierFit, ReportedFit
from bootwise.tables.files import InputFile

MAX_RELATIONS = 200
_FORWARD, _BACKWARD = 0.05, 0.01


@dataclass(frozen=True)
class _Study(Study):
    request: Request


@dataclass(frozen=True)
class Covariates(ModelSelection):
    """A stepwise search for a PK model's covariates. Make one with `Covariates.read` or `Covariates.from_text`.

    Args:
        test: The relations to try, each as "CL ~ WGT, AGE".
        categorical: Columns whose numbers are labels.
        form: linear, hockey-stick, power, exponential, additive or logit. Several are tried in turn.
        reference: The value or the level at which a covariate has no effect, each as "WT=70".
        forward: Add a relation if p is under this. The default is 0.05.
        backward: Remove a relation if p is over this. The default is 0.01.
        method: The method of estimation, in place of the model's.
        start: Starting values by name, in place of the model's.

    Example:
        search = bw.Covariates.read("examples/theophylline.toml", "cl ~ WT", form="linear")
        print(bw.bootstrap(None, search, replicates=0).summary()["selection"]["final"])
    """

    model: InputFile
    test: str | Sequence[str] = ()
    """Each is as "CL ~ WGT, AGE"."""
    categorical: str | Sequence[str] = ()
    form: str | Sequence[str] = ()
    """The forms of a continuous relation, in the order that they are tried."""
    forward: float | None = None
    backward: float | None = None
    """The levels of the tests. By default they are those of the .scm file, or else 0.05 and 0.01."""
    method: MethodName | None = None
    start: Mapping[str, float] = field(default_factory=dict)
    scm: InputFile | None = None
    """PsN's file, which stands in for `test`, `categorical` and `form`."""
    reference: References = field(default_factory=dict)

    kind = "covariates"
    by_hint = "Make the column a candidate, or search one group with --where."

    @classmethod
    @public
    def read(
        cls,
        path: Place,
        test: Sequence[str] = (),
        *,
        categorical: Sequence[str] = (),
        form: Sequence[str] = (),
        forward: float | None = None,
        backward: float | None = None,
        method: MethodName | None = None,
        start: NamedNumbers | None = None,
        reference: References = (),
    ) -> "Covariates":
        """Read a model file, a control stream or a .scm file."""
        file, scm = InputFile.read(path), None
        if file.path.suffix.lower() == ".scm":
            file, scm = InputFile.read(read_scm(file).model), file
        return cls(
            file, test, categorical, form, forward, backward, method, named_numbers("--start", start), scm, reference
        )

    @classmethod
    @public
    def from_text(
        cls,
        text: str,
        test: Sequence[str],
        *,
        categorical: Sequence[str] = (),
        form: Sequence[str] = (),
        forward: float | None = None,
        backward: float | None = None,
        method: MethodName | None = None,
        start: NamedNumbers | None = None,
        reference: References = (),
    ) -> "Covariates":
        """From the text of a model file or a control stream, with the options of `read`."""
        file = ModelText.of(text).file
        return cls(
            file,
            test,
            categorical,
            form,
            forward,
            backward,
            method,
            named_numbers("--start", start),
            reference=reference,
        )

    def __post_init__(self) -> None:
        if isinstance(self.model, str | Path):
            raise InputError("Give a path to Covariates.read, as in bw.Covariates.read('base.mod', 'CL ~ WGT').")
        self._read_options(listed, "test", "categorical", "form")
        self._read_options(named_numbers, "start")
        self._read_options(reference_values, "reference")
        for option in ("test", "categorical", "form", "reference"):
            if self.scm and getattr(self, option):
                raise InputError(f"{self.scm.path} says what to test, and how. Leave out --{option}.")
        for option, level in (("forward", self.forward), ("backward", self.backward)):
            if level is not None and not 0 < level <= 1:
                raise InputError(f"--{option} is {level:g}. Give a p value above 0 and up to 1, such as 0.05.")
        for form in self.form:
            if form not in FORMS or form == "categorical":
                hint = "Name the columns with --categorical." if form in FORMS else suggestion(form, FORMS)
                raise InputError(f"'{form}' is not a form of a continuous relation. {hint}")
        if len(set(self.form)) < len(self.form):
            raise InputError("A form is given twice. Give each once, in the order to try them.")
        if not self._pairs:
            raise InputError('There is nothing to test. Give a relation, as in --test "CL ~ WGT, AGE".')
        if len(self._pairs) > MAX_RELATIONS:
            raise InputError(f"{len(self._pairs):,} relations are over the limit of {MAX_RELATIONS}. Test fewer.")

    @property
    def default_replicates(self) -> int:
        return 200

    def default_data(self) -> InputFile | None:
        return self._base.default_data()

    def plan(self) -> dict[str, Any]:
        levels = {direction: float(level) for direction, level in self._tests.levels.items()}
        return super().plan() | levels | {"start": {name: float(value) for name, value in self.start.items()}}

    def study(self, request: Request) -> Study:
        study = self._base.study(request)
        notes = [*study.table.notes, *(self._scm.notes if self._scm else ())]
        return _Study(replace(study.table, notes=notes), study.design, study.left_out, request)

    def fit(self, study: Study) -> CovariatesFit:
        return self._for_bootstrap(OriginalSearch.of(self._candidates(study), self._tests), study)

    def restore(self, study: Study, earlier: EarlierFit) -> CovariatesFit:
        candidates = self._candidates(study)
        if isinstance(earlier, ReportedFit):
            return self._for_bootstrap(reported_search(candidates, self._tests, earlier), study)
        saved = SavedSearch.model_validate(earlier.content)
        return self._for_bootstrap(saved.restored(candidates, self._tests), study, saved)

    def _candidates(self, study: Study) -> Candidates:
        problem = self._base.problem(study.table)
        return Candidates(
            self._base.text_form, problem, self._ladders(problem.records), self.start, bool(self.reference)
        )

    def _for_bootstrap(self, original: OriginalSearch, study: Study, saved: SavedSearch | None = None) -> CovariatesFit:
        assert isinstance(study, _Study)
        base, request = self._base, study.request
        final = FinalModel(base.text_form, request.source, study.table, request.where, self.start, self.method)
        scheme = request.scheme if request.drawn else None
        return CovariatesFit(original, study.design, base.matrix, scheme, final, saved)

    @cached_property
    def _base(self) -> PKModel:
        return PKModel(self.model, self.method, self.start, evaluate=False)

    @cached_property
    def _scm(self) -> Scm | None:
        return read_scm(self.scm) if self.scm else None

    @cached_property
    def _tests(self) -> Tests:
        scm = self._scm
        levels: dict[Direction, float] = {
            "forward": self.forward or (scm.p_forward if scm else _FORWARD),
            "backward": self.backward or (scm.p_backward if scm else _BACKWARD),
        }
        if scm is None:
            return Tests(levels)
        for direction, given in (("forward", self.forward), ("backward", self.backward)):
            if given and scm.direction not in (direction, "both"):
                raise InputError(f"The .scm file searches only {scm.direction}. Leave out --{direction}.")
        return Tests({way: p for way, p in levels.items() if scm.direction in (way, "both")}, scm.parallel_states)

    @cached_property
    def _pairs(self) -> list[tuple[str, str]]:
        """Each variable, with each column to try on it."""
        if self._scm:
            return list(self._scm.states)
        pairs = []
        for text in self.test:
            sides = [[word.strip().strip("`") for word in side.split(",")] for side in str(text).split("~")]
            if len(sides) != 2 or not all(sides[0] + sides[1]):
                raise InputError(f"Cannot read --test '{str(text)[:60]}'. Write it as \"CL ~ WGT, AGE\".")
            pairs += [(variable, column) for variable in sides[0] for column in sides[1]]
        return pairs

    def _ladders(self, records: Records) -> list[Ladder]:
        """A relation that is given twice, however it is spelt, is tested once."""
        ladders = [self._ladder(records, *pair) for pair in self._pairs]
        tested = {ladder.relations[0].column for ladder in ladders}
        for option in ("categorical", "reference"):
            if idle := [column for column in getattr(self, option) if records.table.column(column) not in tested]:
                raise InputError(f"--{option} names {idle[0]}, which no --test has. Test it, or leave it out.")
        return list({ladder.name: ladder for ladder in ladders}.values())

    def _ladder(self, records: Records, variable: str, column: str) -> Ladder:
        text, scm = self._base.text_form, self._scm
        if scm:
            forms, included = scm.states[variable, column], scm.included.get((variable, column))
            relations = [scm.relation(text, records, variable, column, form) for form in forms]
            first = forms.index(included) + 1 if included else 0
        else:
            labelled = records.table.column(column) in map(records.table.column, self.categorical)
            asked: Sequence[str | None] = self.form or [None]
            centres = {records.table.column(key): own for key, own in reference_values("", self.reference).items()}
            reference, first = centres.get(records.table.column(column)), 0
            relations = [
                relation_of(text, records, variable, column, form, labelled, reference=reference) for form in asked
            ]
        distinct = relations[:1] if relations[0].form == "categorical" else relations
        return Ladder([None, *distinct], min(first, len(distinct)))
