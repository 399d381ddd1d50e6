"""`fit`: one fit of a PK model with no bootstrap, which suits a loop."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields
from functools import cached_property
from typing import TYPE_CHECKING, Annotated, Any

import numpy as np
import pandas as pd

from bootwise.api.options import Data, Decimal, Encoding, Sheet, Where
from bootwise.core.errors import InputError
from bootwise.core.keywords import all_of, named
from bootwise.core.notes import Note
from bootwise.core.options import Option, public
from bootwise.nlme.engine.problem import Problem
from bootwise.nlme.estimation.fit import Fit
from bootwise.pk.estimator import PKModel
from bootwise.pk.notes import boundary_notes, fit_notes
from bootwise.pk.observations import prediction_table
from bootwise.pk.summary import facts_of, summary_of
from bootwise.report.notes import all_worded
from bootwise.tables.frames import label
from bootwise.tables.source import Source
from bootwise.tools.options import Columns
from bootwise.tools.registry import FitTools

if TYPE_CHECKING:
    from bootwise.runs.results.outcome import Outcome


@dataclass(frozen=True)
class _AlreadyFitted(PKModel):
    """Gives a run the fit that has been made, in place of a second search."""

    found: Fit | None = None

    def fitted(self, problem: Problem, weights: np.ndarray | None = None) -> Fit:
        assert self.found is not None
        return self.found


@dataclass(frozen=True, eq=False, repr=False)
class ModelFit(FitTools):
    """What `fit` gives. All but the estimates is computed when it is first asked for.

    It has the `check`, `vpc`, `profile`, `coverage`, `simulate` and `forest` of a `Result` with no replicates, and
    `compare` takes it.

    Example:
        best = bw.fit(None, bw.PKModel.read("examples/theophylline.toml"))
        print(best.aic, best.estimates["tvcl"], best.simulate("320", of="top = peak(conc, 0, 24)", subjects=50).table())
        best.plot()
    """

    given: PKModel
    fit: Fit
    data_notes: Sequence[Note]
    source: Source
    where: str | None
    weighted: bool

    @cached_property
    def outcome(self) -> "Outcome":
        """This fit as a run with no replicates, which is what a tool works on."""
        from bootwise.runs.execution import execute
        from bootwise.runs.plans.machine import Machine
        from bootwise.runs.plans.plan import Plan
        from bootwise.runs.plans.settings import Settings

        self._refuse_weighted()
        model = _AlreadyFitted(
            **{each.name: getattr(self.given, each.name) for each in fields(PKModel)}, found=self.fit
        )
        settings = Settings.model_validate({"where": self.where, "replicates": 0, "seed": 0})
        return execute(Plan(self.source, model, settings), Machine())

    @property
    def ofv(self) -> float:
        """The objective function value."""
        return self.fit.ofv

    @property
    def aic(self) -> float:
        """The objective, plus 2 for each estimate."""
        return self.ofv + 2 * len(self.fit.estimates)

    @property
    def bic(self) -> float:
        """The objective, plus the logarithm of the number of observations for each estimate."""
        self._refuse_weighted()
        return self.ofv + len(self.fit.estimates) * math.log(len(self.fit.problem.responses))

    @property
    def converged(self) -> bool:
        """Whether the search ended at a minimum."""
        return self.fit.converged

    @property
    def estimates(self) -> dict[str, float]:
        """Each estimate, by name."""
        return dict(self.fit.estimates)

    @cached_property
    def covariance(self) -> pd.DataFrame:
        """The asymptotic one. It is NaN where the fit did not converge, and for what the data do not identify."""
        found, names, free = self.fit.covariance(self.given.matrix), list(self.estimates), self.fit.unidentified
        values = np.where(free | free[:, None], np.nan, np.nan if found is None else found)
        return pd.DataFrame(values, index=names, columns=names)

    @property
    def predictions(self) -> pd.DataFrame:
        """A row for each observation, with its predictions and residuals."""
        return prediction_table(self.fit.diagnostics)

    @property
    def individuals(self) -> pd.DataFrame:
        """A row for each subject, with its random effects."""
        return self.fit.diagnostics.individuals()

    @cached_property
    def notes(self) -> list[str]:
        """What a reader should know of the data and the fit."""
        return all_worded([*self.data_notes, *fit_notes(self.fit), *boundary_notes(self.fit, [])])

    @cached_property
    def model(self) -> PKModel:
        """The model, starting at these estimates."""
        return self.given.starting_at(self.estimates)

    def table(self) -> pd.DataFrame:
        """A row for each estimate, with its asymptotic standard error."""
        variances = np.diag(self.covariance)
        errors = np.sqrt(np.where(variances > 0, variances, np.nan))
        return pd.DataFrame({"estimate": self.estimates}).assign(se=errors).rename_axis("name")

    def plot(self, name: str | None = None, *, show_labels: bool | None = None) -> Any:
        """One of the figures of goodness of fit, by default the first, as a Matplotlib figure."""
        return self.outcome.plot(name, show_labels=show_labels)

    def _refuse_weighted(self) -> None:
        if self.weighted:
            raise InputError("This counts each subject once, and the fit has weights. Choose subjects with where=.")

    def __repr__(self) -> str:
        facts = [f"{heading}: {text}" for heading, text in facts_of(summary_of(self.fit, self.given.matrix)).items()]
        return "\n".join([*facts, self.table().to_string(), *self.notes])


@public
def fit(
    data: Data,
    model: Annotated[PKModel, Option("", "The model, from PKModel.read or PKModel.from_text.")],
    *,
    where: Where = None,
    weights: Annotated[
        Mapping[Any, float] | Sequence[float] | np.ndarray | None,
        Option("", "Count each subject this many times: by ID, or in the order of the data."),
    ] = None,
    column: Columns = None,
    decimal: Decimal = None,
    sheet: Sheet = None,
    encoding: Encoding = None,
) -> ModelFit:
    """Fit a PK model once, and write no folder.

    Example:
        print(bw.fit(None, bw.PKModel.read("examples/theophylline.toml"), where="ID > 2").table())
    """
    if not isinstance(model, PKModel):
        raise InputError("fit takes the data and then a PK model, as in bw.fit(data, bw.PKModel.read('model.toml')).")
    data = model.default_data() if data is None else data
    if data is None:
        raise InputError(f"{model.model.path} names no data. Give a path or a table as the first argument.")
    if decimal not in (None, "point", "comma"):
        raise InputError(f"decimal cannot be {decimal!r}. Give 'point' or 'comma'.")
    mark = {"point": ".", "comma": ",", None: None}[decimal]
    source = Source(data, mark, None if sheet is None else str(sheet), encoding, columns=named("--column", column))
    chosen = all_of(where)
    table = model.text_form.select(source, chosen).table
    problem = model.problem(table)
    counted = None if weights is None else _by_subject(weights, problem.records.subject_labels)
    return ModelFit(model, model.fitted(problem, counted), table.notes, source, chosen, weights is not None)


def _by_subject(weights: Mapping[Any, float] | Sequence[float] | np.ndarray, labels: np.ndarray) -> np.ndarray:
    if isinstance(weights, Mapping | pd.Series):
        known = {label(key): weight for key, weight in weights.items()}
        if missing := [each for each in labels if each not in known]:
            raise InputError(f"ID {missing[0]} has no weight. Give one for every subject: 0 leaves it out.")
        weights = [known[each] for each in labels]
    found = np.asarray(weights, dtype=float)
    if found.shape != labels.shape or not (np.all((found >= 0) & (found < np.inf)) and found.any()):
        raise InputError(f"Give {len(labels):,} weights, one for each subject, that are 0 or more and not all 0.")
    return found
