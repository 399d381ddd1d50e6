"""`Curve`: the estimator."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np

from bootwise.core.errors import InputError, counted, listing, located, suggestion
from bootwise.core.keywords import listed, named_numbers
from bootwise.core.reasons import Reason
from bootwise.curves.fitted import CurveFit
from bootwise.curves.formula import Formula, refuse_negative_doses
from bootwise.curves.groups import SharedParameters
from bootwise.curves.layout import CurveLayout
from bootwise.curves.least_squares import LeastSquares
from bootwise.curves.plates import PLATE, PlateSource, refuse_other_rows
from bootwise.curves.saved import restored, set_aside
from bootwise.curves.search import CurveSolution, best_fit
from bootwise.curves.shapes import MAX_PARAMETERS, Expression, Shape, shape_of_function
from bootwise.curves.summary import Wording
from bootwise.curves.unknowns import Unknowns, parted, unknowns_of
from bootwise.curves.weights import WeightRule, best_settled
from bootwise.expressions.evaluation import columns_read, refuse_absent_texts
from bootwise.expressions.nodes import ONE, Node, leaves, name
from bootwise.expressions.parser import parse
from bootwise.resampling.estimator import Estimator, Fitted, Request, Study
from bootwise.resampling.sampling.schemes import DRAWING_SCHEMES
from bootwise.resampling.saved_fits import EarlierFit
from bootwise.resampling.user_code import describe_function
from bootwise.tables.files import InputFile
from bootwise.tables.selection import Selection
from bootwise.tables.source import Source
from bootwise.tables.table import Table

_CONCENTRATIONS = ("conc", "concentration", "dose", "x")
_INDISPENSABLE = 0.4
"""The leverage from which the fit leans on a row so much that its residual says little of its error."""


@dataclass(frozen=True)
class _CurveStudy(Study):
    shape: Shape
    formula: Formula
    weighting: WeightRule
    sharing: SharedParameters | None
    unknowns: Unknowns | None
    set_aside: Sequence[str]


@dataclass(frozen=True)
class Curve(Estimator):
    """A formula such as "y ~ a * x^2 + b" or "y ~ logistic4(x)", or a function f(x, a, b) of the columns `x` and `y`.

    Args:
        formula: The formula or the function. In a formula, a name that is not a column is a parameter.
        start: Starting values, by parameter.
        lower: Lower bounds, by parameter.
        upper: Upper bounds, by parameter.
        weights: Each row's weight, as an expression of the columns and of `fit`, such as "1 / fit^2".
        x: For a function, the column or columns that it takes.
        y: For a function, the column of responses.
        fix: Values to hold, by parameter.
        share: The parameters that the groups of `by` have in common.
        unknowns: A path or a table of responses, whose x is read from the curve. If it is the data themselves, their
            rows with no x are the unknowns.
        layout: A plate's grid of standards' x and unknowns' names. The data are then the reader's grid.

    Example:
        print(bw.bootstrap("examples/growth.csv", bw.Curve("y ~ a * x^2 + b"), seed=1).predict([2.5, 11]))
    """

    formula: str | Callable[..., Any]
    start: Mapping[str, float] = field(default_factory=dict)
    lower: Mapping[str, float] = field(default_factory=dict)
    upper: Mapping[str, float] = field(default_factory=dict)
    weights: str | None = None
    x: str | Sequence[str] = "x"
    y: str = "y"
    fix: Mapping[str, float] = field(default_factory=dict)
    share: str | Sequence[str] = ()
    unknowns: InputFile | Any = None
    layout: InputFile | Any = None

    kind = "curve"

    def __post_init__(self) -> None:
        self._read_options(listed, "share")
        self._read_options(named_numbers, "start", "lower", "upper", "fix")
        refuse_other_rows(self.layout)
        for option in ("unknowns", "layout"):
            if (given := getattr(self, option)) is not None:
                source = Source(given)
                file = source.file if source.is_file else replace(source.file, path=Path(f"{option}.csv"))
                object.__setattr__(self, option, file)
        if self.unknowns and self.layout:
            raise InputError("A layout names the plate's unknowns itself. Leave out --unknowns.")
        if undefined := [key for key, value in self.fix.items() if not np.isfinite(value)]:
            raise InputError(f"--fix gives {undefined[0]} no finite value. Give it a number.")

    def source(self, given: Source) -> Source:
        if self.layout is None:
            return given
        refuse_other_rows(given.given)
        formula = self._formula()
        x = leaves([call.argument for call in formula.calls] or [formula.curve], "name")
        x = listed("x", self.x) if callable(self.formula) else x
        x = [used for used in x if len(x) == 1 or used.casefold() in _CONCENTRATIONS]
        if len(x) != 1 or len(y := leaves([formula.response], "name")) != 1:
            raise InputError(
                "With --layout, the formula needs one name for the readings and one for the standards' values, which "
                f"is one of {listing(_CONCENTRATIONS)}, as in: signal ~ a + b * conc"
            )
        return PlateSource(**vars(given), layout=self.layout, x=x[0], y=y[0])

    @property
    def schemes(self) -> Sequence[str]:
        return [*DRAWING_SCHEMES, "residual", "wild", "parametric"]

    @property
    def default_replicates(self) -> int:
        return 1999

    @property
    def joins_groups(self) -> bool:
        return bool(self.share)

    def default_scheme(self, fitted: Fitted) -> str:
        """Keep every dose in every replicate. A row's own residual serves unless the fit leans on the row too much."""
        assert isinstance(fitted, CurveFit)
        design = fitted.design
        stratified = set(design.grouping.strata) - {fitted.layout.by}
        if fitted.linear is None or stratified:
            return "case"
        if design.blocks == len(fitted.curve) and fitted.linear.leverage.max() > _INDISPENSABLE:
            return "residual"
        return "wild"

    def plan(self) -> dict[str, Any]:
        own: dict[str, Any] = {"formula": self.formula}
        if callable(self.formula):
            own = describe_function(self.formula) | {"x": str(self.x), "y": self.y}
        values = {key: getattr(self, key) for key in ("start", "lower", "upper")}
        further = {
            "fix": self.fix or None,
            "share": self.share or None,
            "unknowns": self.unknowns,
            "layout": self.layout,
        }
        return own | values | {"weights": self.weights} | further

    def study(self, request: Request) -> Study:
        formula, weights = self._formula(), self._weights()
        weighted, predictors = leaves([weights], "name"), [self.x] if isinstance(self.x, str) else list(self.x)
        selection = request.select([*formula.names, *weighted, *(predictors if callable(self.formula) else ())])
        table = selection.table
        if not callable(self.formula):
            shape: Shape = formula.shape(table, self.start, self.fix, [*request.grouping.columns, *weighted])
        elif self.fix:
            raise InputError("`fix` is for a formula. Put the value in the function, and remove that parameter.")
        else:
            shape = shape_of_function(self.formula, list(map(table.column, predictors)), table)
        weighting = WeightRule.of(weights, formula.response, table)
        used = [shape.node] if isinstance(shape, Expression) else list(map(name, shape.predictors))
        roots = [formula.response, *used, weighting.node]
        refuse_absent_texts(roots, table)
        samples = self.unknowns
        if self.layout or self.unknowns and self.unknowns.content == request.source.file.content:
            self._refuse_mixed_plates(request, table)
            selection, samples = parted(selection, request.where, formula, shape.predictors) or (selection, samples)
        selection = selection.complete(*columns_read(roots))
        refuse_negative_doses(shape.calls, selection.table)
        sharing, unfit = None, list[str]()
        if self.share:
            selection, sharing, unfit = self._shared(request, selection, shape, formula, weighting)
        study = _designed(request, selection, sharing)
        layout = CurveLayout.of(study.table, shape.predictors, sharing.by if sharing else None)
        unknowns = None if samples is None else unknowns_of(samples, formula, request, layout)
        return _CurveStudy(
            study.table, study.design, study.left_out, shape, formula, weighting, sharing, unknowns, unfit
        )

    def _refuse_mixed_plates(self, request: Request, table: Table) -> None:
        if self.layout and np.ptp(plates := table.numbers(PLATE)) and table.find(request.grouping.by or "") != PLATE:
            raise InputError(
                f"{table.source} has {plates.max():g} grids, which may be plates or wavelengths. Give --by {PLATE} to "
                f'fit each, or choose one, as in --where "{PLATE} == 1".'
            )

    def fit(self, study: Study) -> CurveFit:
        assert isinstance(study, _CurveStudy)
        found = self._solved(study.table, study.shape, study.formula, study.weighting, study.sharing)
        return self._for_bootstrap(*found, study)

    def restore(self, study: Study, earlier: EarlierFit) -> CurveFit:
        assert isinstance(study, _CurveStudy)
        weights = study.weighting.first_weights(study.table, study.formula.responses(study.table))[0]
        problem = self._problem(study.table, study.shape, study.formula, weights)[0]
        problem = study.sharing.joint(problem) if study.sharing else problem
        return self._for_bootstrap(*restored(problem, study.weighting, earlier), study)

    def _for_bootstrap(self, problem: LeastSquares, solution: CurveSolution, study: _CurveStudy) -> CurveFit:
        shape, formula, sharing = study.shape, study.formula, study.sharing
        wording = Wording(
            describe_function(self.formula)["name"] if callable(self.formula) else self.formula.strip(),
            formula.response_text,
            shape.calls,
            dict(self.fix),
            self.share,
            study.set_aside,
            bool(study.unknowns or self.layout),
        )
        layout = CurveLayout.of(study.table, shape.predictors, sharing.by if sharing else None)
        return CurveFit(problem, solution, study.design, layout, wording, study.weighting, study.unknowns)

    def _shared(
        self, request: Request, selection: Selection, shape: Shape, formula: Formula, weighting: WeightRule
    ) -> tuple[Selection, SharedParameters, list[str]]:
        """Set aside any groups whose own parameters cannot be fitted, since one such would spoil the joint fit."""
        if request.grouping.by is None:
            raise InputError("--share gives a parameter one value for all groups. Name their column with --by.")
        table = selection.table
        sharing = SharedParameters.of(shape, self.share, table.column(request.grouping.by), table)
        if request.earlier is None:
            weights = weighting.first_weights(table, formula.responses(table))[0]
            pooled, start = self._problem(table, shape, formula, weights)
            solution = sharing.best_fit(pooled, start)[1]
            unfit = [] if solution.reason == Reason.ok else sharing.unfit(pooled, solution, start)
        else:
            unfit = set_aside(sharing, request.earlier)
        if len(unfit) in (0, len(sharing.levels)):
            return selection, sharing, []
        selection = selection.without(np.isin(table.labels(sharing.by), unfit), f"{sharing.by} could not be analysed")
        return selection, SharedParameters.of(shape, self.share, sharing.by, selection.table), unfit

    def _solved(
        self, table: Table, shape: Shape, formula: Formula, weighting: WeightRule, sharing: SharedParameters | None
    ) -> tuple[LeastSquares, CurveSolution]:
        names = shape.parameters if sharing is None else sharing.names
        if len(names) >= min(len(table), MAX_PARAMETERS + 1):
            raise InputError(
                f"The curve has {counted(len(names), 'parameter')} ({listing(names)}) for {len(table)} points. "
                f"It needs more points than parameters, and at most {MAX_PARAMETERS} of those. Use a simpler curve."
            )
        attempts = []
        for weights in weighting.first_weights(table, formula.responses(table)):
            problem, start = self._problem(table, shape, formula, weights)
            attempts.append(sharing.best_fit(problem, start) if sharing else (problem, best_fit(problem, start)))
        return best_settled(attempts, weighting)

    def _problem(
        self, table: Table, shape: Shape, formula: Formula, weights: np.ndarray
    ) -> tuple[LeastSquares, np.ndarray]:
        """Give the problem of one curve for all the rows, and the user's starts, with NaN where there is none."""
        names, positive = shape.parameters, {key for call in shape.calls for key in call.curve.positive}
        start, upper = self._by_parameter("start", np.nan, names), self._by_parameter("upper", np.inf, names)
        lower = self._by_parameter("lower", -np.inf, names)
        lower = np.where([key in positive for key in names], np.maximum(lower, 0), lower)
        if (cramped := ~(lower < upper) | (start < lower) | (start > upper)).any():
            raise InputError(
                f"The bounds of {names[int(cramped.argmax())]} leave no room, or exclude its start. Change them or, "
                "to hold it at one value, use --fix."
            )
        return LeastSquares(shape, table, formula.responses(table), weights, lower, upper), start

    def _formula(self) -> Formula:
        return Formula(name(self.y), self.y, ONE) if callable(self.formula) else Formula.read(self.formula)

    def _weights(self) -> Node:
        with located("--weights"):
            return ONE if self.weights is None else parse(self.weights)

    def _by_parameter(self, option: str, default: float, names: Sequence[str]) -> np.ndarray:
        given = getattr(self, option)
        if unknown := [key for key in given if key not in names]:
            hint = "It is held by --fix. Leave one out." if unknown[0] in self.fix else suggestion(unknown[0], names)
            raise InputError(f"--{option} names '{unknown[0]}', which is not a parameter. {hint}")
        return np.array([given.get(key, default) for key in names], dtype=float)


def _designed(request: Request, selection: Selection, sharing: SharedParameters | None) -> Study:
    """Groups that share parameters are strata, unless some unit lies in several of them."""

    def within(strata: Sequence[str]) -> Study:
        return replace(request, grouping=replace(request.grouping, strata=strata)).study(selection)

    study = request.study(selection)
    if len(study.design.strata.sizes) == len(study.table):
        # A stratum for each row only says that x was set by design, and would leave nothing to draw.
        study = within(())
    if sharing is not None:
        design, labels = study.design, study.table.labels(sharing.by)
        if len(set(zip(design.unit_block[design.row_unit], labels))) == design.blocks:
            strata = list(dict.fromkeys([sharing.by, *design.grouping.strata]))
            study = within(strata)
            study = within([sharing.by]) if len(study.design.strata.sizes) == len(study.table) else study
    if request.scheme in ("residual", "parametric") and study.design.blocks < len(study.table):
        raise InputError(f"The {request.scheme} scheme cannot keep a unit's rows together. Use wild or case.")
    return study
