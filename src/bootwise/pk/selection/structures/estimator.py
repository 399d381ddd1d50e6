"""`Search`: how the doses were given, the features to try, and the columns that may be covariates."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any, get_args

import numpy as np

from bootwise.core.errors import InputError, suggestion
from bootwise.core.keywords import listed
from bootwise.core.notes import Note
from bootwise.nlme.data.records import ITEMS, Dialect, Records, require, select_records
from bootwise.nlme.data.relations import References, Relation, reference_values, relation_in
from bootwise.nlme.model.methods import Method, MethodName
from bootwise.pk.estimator import subject_design
from bootwise.pk.nca.columns import USUAL_NAMES, with_usual_names
from bootwise.pk.selection.estimator import ModelSelection
from bootwise.pk.selection.structures.fitted import SavedStructureSearch, StructureFit
from bootwise.pk.selection.structures.original import original_search
from bootwise.pk.selection.structures.space import FEATURES, QUANTITIES, ModelSpace, read_features
from bootwise.pk.selection.structures.study import (
    Route,
    given_doses,
    informative,
    refuse_without_dose_rows,
    route_of,
    with_one_route,
)
from bootwise.resampling.estimator import Request, Study
from bootwise.resampling.saved_fits import EarlierFit, StoredFit
from bootwise.tables.selection import Selection, names_in

MAX_COVARIATES = 30
_NEEDED = ("ID", "TIME", "DV", "AMT")
"""The columns that are also known by the usual names that nca reads."""


@dataclass(frozen=True)
class _SearchStudy(Study):
    space: ModelSpace
    drawn: bool


@dataclass(frozen=True)
class Search(ModelSelection):
    """A search for a population PK model, from the data alone. Every replicate repeats it.

    Args:
        route: oral or iv. By default the data decide, where they are clear.
        tries: The values to try of some features, each as "compartments=1,2". It is the command's --try.
        covariates: The columns that may act on the parameters.
        categorical: Those whose numbers are labels. A column of text, or with two values, always is.
        reference: The value or the level at which a covariate has no effect, each as "WT=70".
        method: The method of estimation. The default is focei, or laplace for censored data.

    Example:
        search = bw.Search("iv", ["compartments=1", "elimination=linear"], covariates="WT")
        print(bw.bootstrap("examples/phenobarbital.csv", search, replicates=0).summary()["search"]["final"])
    """

    route: Route | None = None
    tries: str | Sequence[str] = ()
    covariates: str | Sequence[str] = ()
    categorical: str | Sequence[str] = ()
    reference: References = field(default_factory=dict)
    method: MethodName | None = None

    kind = "search"
    by_hint = "Give the column to --covariates, or search one group with --where."

    def __post_init__(self) -> None:
        self._read_options(listed, "tries")
        self._read_options(_columns, "covariates", "categorical")
        self._read_options(reference_values, "reference")
        if self.route not in (None, *get_args(Route)):
            raise InputError(f"'{self.route}' is not a route. {suggestion(str(self.route), get_args(Route))}")
        if self.method is not None and not Method.named(self.method).interaction:
            raise InputError(f"Under {self.method}, error models cannot be compared. Give focei, laplace or imp.")
        if len(self.covariates) > MAX_COVARIATES:
            raise InputError(f"{len(self.covariates)} covariates are over the limit of {MAX_COVARIATES}. Give fewer.")
        read_features(self.tries)

    @property
    def default_replicates(self) -> int:
        return 200

    def study(self, request: Request) -> Study:
        usual = [spelling for item in _NEEDED for spelling in USUAL_NAMES[item]]
        wanted = [*ITEMS, *usual, *self.covariates, *request.grouping.columns, *names_in(request.where)]
        table = with_usual_names(request.source.table(wanted), _NEEDED)
        require(table, "ID", "TIME", "DV")
        refuse_without_dose_rows(table)
        selection = select_records(Selection(table), request.where, Dialect())
        if not given_doses(records := Records(selection.table)).any():
            raise InputError(f"{selection.table.source} has no dose. Give each dose a row with its AMT.")
        route = self.route or route_of(records)
        selection = informative(selection, route)
        table = with_one_route(selection.table, route)
        records = Records(table)
        if len(records.subject_labels) < 3:
            raise InputError("A search needs at least 3 subjects, to tell their variability from the residual error.")
        space = ModelSpace(table, self._allowed(route), self._relations(records), self.method)
        space.check()
        notes = [] if self.route else [Note("selection.route", oral=route == "oral")]
        notes += [Note("selection.zeros", floor=space.least_error)] if space.has_zeros else []
        design = subject_design(records, request.grouping)
        return _SearchStudy(
            replace(table, notes=[*table.notes, *notes]), design, selection.left_out, space, request.drawn
        )

    def fit(self, study: Study) -> StructureFit:
        assert isinstance(study, _SearchStudy)
        record, final = original_search(study.space)
        return StructureFit(study.space.by(record.method), record, final, study.design, study.drawn)

    def restore(self, study: Study, earlier: EarlierFit) -> StructureFit:
        assert isinstance(study, _SearchStudy) and isinstance(earlier, StoredFit)
        saved = SavedStructureSearch.model_validate(earlier.content)
        space = study.space.by(saved.record.method)
        final = saved.final.fit.restored(space.of(saved.record.last.structure).problem)
        return StructureFit(space, saved.record, final, study.design, study.drawn, saved)

    def _allowed(self, route: Route) -> dict[str, Sequence[Any]]:
        given = read_features(self.tries)
        if route == "oral":
            return FEATURES | given
        if oral := given.keys() & {"absorption", "lag"}:
            raise InputError(f"Intravenous doses have no {min(oral)} to try. Leave it out, or give --route oral.")
        return FEATURES | given | {"absorption": [None], "lag": [False]}

    def _relations(self, records: Records) -> dict[str, Relation]:
        table = records.table
        columns, labelled = (list(map(table.column, names)) for names in (self.covariates, self.categorical))
        centres = {table.column(name): value for name, value in reference_values("", self.reference).items()}
        if idle := [column for column in (*labelled, *centres) if column not in columns]:
            raise InputError(f"{idle[0]} is not among --covariates. Add it there, or leave it out.")
        found = {}
        for column in columns:
            if column.upper() in ITEMS or column in (*QUANTITIES, "conc", "depot", "central"):
                raise InputError(f"{column} has a meaning of its own in a model. Copy it to a column of another name.")
            relation = relation_in(records, "v", column, None, column in labelled)
            two_valued = relation.form == "categorical" or _distinct(records.numbers(column), relation.codes) == 2
            found[column] = relation_in(records, "v", column, None, two_valued, reference=centres.get(column))
        return found


def _distinct(values: np.ndarray, missing: Sequence[float]) -> int:
    return len(np.setdiff1d(values[~np.isnan(values)], missing))


def _columns(option: str, given: Any) -> list[str]:
    return list(
        dict.fromkeys(name.strip() for each in listed(option, given) for name in each.split(",") if name.strip())
    )
