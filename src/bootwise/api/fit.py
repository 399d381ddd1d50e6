"""`fit`: one fit of a PK model with no bootstrap, for people who want a fit in a loop."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from bootwise.core.errors import InputError
from bootwise.core.keywords import all_of
from bootwise.nlme.estimation.fit import Fit
from bootwise.pk.estimator import PKModel
from bootwise.pk.notes import boundary_notes, fit_notes
from bootwise.pk.observations import prediction_table
from bootwise.pk.summary import facts_of, summary_of
from bootwise.tables.frames import label
from bootwise.tables.reading import Source


@dataclass(frozen=True, eq=False, repr=False)
class ModelFit:
    """What `fit` gives. All but the estimates is computed when it is first asked for."""

    given: PKModel
    fit: Fit
    data_notes: Sequence[str]

    @property
    def ofv(self) -> float:
        return self.fit.ofv

    @property
    def converged(self) -> bool:
        return self.fit.converged

    @property
    def estimates(self) -> dict[str, float]:
        return dict(self.fit.estimates)

    @cached_property
    def covariance(self) -> pd.DataFrame:
        """The asymptotic one. It is NaN where the fit did not converge, and for what the data do not identify."""
        found, names, free = self.fit.covariance(self.given.matrix), list(self.estimates), self.fit.unidentified
        values = np.where(free | free[:, None], np.nan, np.nan if found is None else found)
        return pd.DataFrame(values, index=names, columns=names)

    @property
    def predictions(self) -> pd.DataFrame:
        return prediction_table(self.fit.diagnostics)

    @property
    def individuals(self) -> pd.DataFrame:
        return self.fit.diagnostics.individuals()

    @cached_property
    def notes(self) -> list[str]:
        return [*self.data_notes, *fit_notes(self.fit), *boundary_notes(self.fit, [])]

    @cached_property
    def model(self) -> PKModel:
        """The model, starting at these estimates."""
        return self.given.starting_at(self.estimates)

    def table(self) -> pd.DataFrame:
        """A row for each estimate, with its asymptotic standard error."""
        variances = np.diag(self.covariance)
        errors = np.sqrt(np.where(variances > 0, variances, np.nan))
        return pd.DataFrame({"estimate": self.estimates}).assign(se=errors).rename_axis("name")

    def __repr__(self) -> str:
        facts = [f"{heading}: {text}" for heading, text in facts_of(summary_of(self.fit, self.given.matrix)).items()]
        return "\n".join([*facts, self.table().to_string(), *self.notes])


def fit(
    data: Any,
    model: PKModel,
    *,
    where: str | Sequence[str] | None = None,
    weights: Mapping[Any, float] | Sequence[float] | None = None,
    decimal: str | None = None,
    sheet: str | None = None,
    encoding: str | None = None,
) -> ModelFit:
    """Fit a PK model once. `data` is as for `bootstrap`, and None means the data that the model names.

    `weights` count each subject that many times: by ID, or in the order of the data.
    """
    if not isinstance(model, PKModel):
        raise InputError("fit takes the data and then a PK model, as in bw.fit(data, bw.PKModel.read('model.toml')).")
    data = model.default_data() if data is None else data
    if data is None:
        raise InputError(f"{model.model.path} names no data. Give a path or a table as the first argument.")
    if decimal not in (None, "point", "comma"):
        raise InputError(f"decimal cannot be {decimal!r}. Give 'point' or 'comma'.")
    table = model.text_form.select(
        Source(data, decimal and {"point": ".", "comma": ","}[decimal], sheet, encoding), all_of(where)
    ).table
    problem = model.problem(table)
    counted = None if weights is None else _by_subject(weights, problem.records.subject_labels)
    return ModelFit(model, model.fitted(problem, counted), table.notes)


def _by_subject(weights: Mapping[Any, float] | Sequence[float], labels: np.ndarray) -> np.ndarray:
    if isinstance(weights, Mapping | pd.Series):
        known = {label(key): weight for key, weight in weights.items()}
        if missing := [each for each in labels if each not in known]:
            raise InputError(f"ID {missing[0]} has no weight. Give one for every subject: 0 leaves it out.")
        weights = [known[each] for each in labels]
    found = np.asarray(weights, dtype=float)
    if found.shape != labels.shape or not (np.all((found >= 0) & (found < np.inf)) and found.any()):
        raise InputError(f"Give {len(labels):,} weights, one for each subject, that are 0 or more and not all 0.")
    return found
