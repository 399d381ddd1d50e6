"""What only some estimators do. A `Fitted` gains each of these by inheriting it, and needs none of them.

One more, `Simulates`, is in `drawing/schemes.py`, beside the schemes that call it.
"""

from abc import abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NotRequired, TypedDict

import numpy as np
import pandas as pd

from bootwise.core.streams import Streams
from bootwise.resampling.checking import Check
from bootwise.resampling.drawing.draws import Draws
from bootwise.resampling.drawing.schemes import Scheme, Simulates
from bootwise.resampling.estimator import Fitted
from bootwise.resampling.figures import Figure
from bootwise.resampling.intervals.distribution import Distribution, Findings
from bootwise.resampling.ledger import Ledger

Values = Mapping[str, float]
"""A value for each of an estimator's own results, by name."""


class Described(Fitted):
    """It has its own words for the terminal, the page and the methods paragraph."""

    title: str
    procedure: str
    """A sentence on what was estimated and how, for the methods paragraph."""
    facts: Mapping[str, str] = {}
    """Lines about the fit, by their headings."""
    notes: Sequence[Any] = ()
    """What the reader should be warned of."""
    coding: str = ""
    """What its results' names leave unsaid, such as a reference level. The groups of --by must agree in it."""


class FitSummary(TypedDict):
    """The entries of the summary's `fit` that runs and reports read. An estimator may add its own."""

    method: str
    ofv: float | None
    """The objective function value: -2 log likelihood, but for a constant. None if it is undefined."""
    converged: bool
    convergence: str
    """A sentence on what counts as converged."""
    parameters: int
    """How many values were estimated, for AIC and BIC."""
    observations: int
    observations_sha256: str
    """Two fits can be compared only if they have this, and the method, in common."""
    fixed: NotRequired[dict[str, float]]
    """The parameters that were held, which derived quantities may use."""
    evaluated_only: NotRequired[bool]
    prior_sha256: NotRequired[str]
    """Present if the objective includes a prior. Fits can be compared only if they have it in common."""
    groups: NotRequired[list[dict[str, Any]]]
    """With --by, each group's own summary and its `level`."""


class Modelled(Fitted):
    """Its estimates are the parameters of a model, found by minimising an objective."""

    fit: FitSummary
    covariance: np.ndarray | None = None
    """The estimates' asymptotic covariance."""
    model_covariance: np.ndarray | None = None
    """Their covariance if the model is right."""
    parameters: int = 1
    """The degrees of freedom that the fit takes from the units."""
    responses: np.ndarray | None = None
    """Each row's response, if `observations_sha256` is of these. A fit by groups then compares with one of all."""

    @property
    def influence_covariance(self) -> np.ndarray | None:
        """The yardstick for Cook's distance, which should be one that no single unit can inflate."""
        return self.model_covariance


class SumOfSquares(Modelled):
    """It minimises a weighted sum of squares, so a model within it has an F test."""

    weights: np.ndarray
    """Each row's weight."""
    freedom: int
    """The residual degrees of freedom."""

    @abstractmethod
    def rss_under(self, weights: np.ndarray) -> float:
        """Give the least residual sum of squares that it can have with these weights."""


class Noisy(Fitted):
    """Its `noisy` results rest also on measurements that are not drawn, as an unknown does on its own wells."""

    @abstractmethod
    def with_own_errors(self, ledger: Ledger, streams: Streams) -> Ledger:
        """Give the refits of some replicates, with those measurements made afresh in each."""

    def measured_again(self, streams: Streams) -> Fitted:
        """Give the same fit, but with new such measurements for the one study that is next fitted from it."""
        return self


class Improvable(Modelled):
    """Its objective may have several minima, so other starts may lead the original data to a better one."""

    @abstractmethod
    def promising_starts(self, ledger: Ledger) -> list[Values]:
        """Choose the replicates' values that are likeliest to lead to a better optimum."""

    @abstractmethod
    def starts_from(self, other: Fitted) -> list[Values]:
        """Give values for this model that follow from the fit of a larger or smaller one."""

    @abstractmethod
    def improved(self, starts: Sequence[Values]) -> "Improvable | None":
        """Give the fit at a better optimum, if any of these starts leads to one. The same starts give the same fit."""


class Selecting(Fitted):
    """It chooses its model from the data, and chooses again in every replicate."""

    @abstractmethod
    def refit_as_chosen(self, draws: Draws) -> Ledger:
        """Refit the original data's choice. The jackknife uses this, since a choice that flips has no influence."""

    @abstractmethod
    def selection(self, ledger: Ledger) -> dict[str, Any]:
        """Give the summary's `selection`: the steps, the final model, and what the replicates chose."""


class SimulatesStudies(Fitted, Simulates):
    """Whole studies can be simulated from it, under the parametric scheme, and fitted. `coverage` needs this."""

    @abstractmethod
    def simulation_obstacle(self) -> str | None:
        """Say in a sentence why this fit cannot be simulated from, or give None if it can."""

    @abstractmethod
    def with_responses(self, responses: Any) -> Fitted | None:
        """Fit one simulated study. Give None if its objective is undefined."""


@dataclass(frozen=True)
class CheckRequest:
    """A finished bootstrap, and the user's options for checking its model."""

    distribution: Distribution
    seed: int
    simulations: int
    statistics: Sequence[str]
    """What the user wants compared between the data and the simulations, in the estimator's own notation."""
    where: str | None
    """The run's choice of rows, which any advice to leave out more must keep."""


class Checkable(Fitted):
    """It can check its model against the data."""

    @abstractmethod
    def checks(self, request: CheckRequest) -> list[Check]:
        """Run its own checks. Influence and sensitivity to the seed are added for every estimator."""


class Illustrated(Fitted):
    """It has figures and tables of its own."""

    views_follow_rule: bool = False
    """Whether they show intervals. If not, a saved run keeps its figures, and needs no fit to show them."""

    @abstractmethod
    def figures(self, findings: Findings) -> list[Figure]:
        """Give the figures for the page."""

    @abstractmethod
    def tables(self, findings: Findings) -> dict[str, pd.DataFrame]:
        """Give the tables for the run folder, by file name without its ending."""

    def brief_tables(self, findings: Findings) -> dict[str, pd.DataFrame]:
        """Give the tables for one of a great many groups, which may be shorter."""
        return self.tables(findings)

    def figures_of_groups(self, column: str, groups: Mapping[str, tuple[Any, Findings]]) -> list[Figure]:
        """Give any figures that show all the groups of --by together. Each has a fit of this kind, by its level."""
        return []


class Measured(Fitted):
    """Its figures have axes whose units of measurement the user can give."""

    @abstractmethod
    def measured_names(self) -> list[str]:
        """List what can have a unit, besides the results."""

    @abstractmethod
    def with_units(self, units: Mapping[str, str]) -> Fitted:
        """Give the same fit, whose figures show these units."""


class Exporting(Fitted):
    """It writes files for other programs."""

    @abstractmethod
    def exports(self, distribution: Distribution, scheme: Scheme) -> dict[str, str]:
        """Give the text of each file, by its name in the run folder."""


class Banded(Fitted):
    """Its results define a function, which has bands."""

    @abstractmethod
    def companions(self, values: np.ndarray) -> np.ndarray:
        """Give the function at its usual points, for each row of results. Nested intervals cover these columns too."""

    @abstractmethod
    def predict(self, findings: Findings, new: Any) -> pd.DataFrame:
        """Give the function and its bands at the user's new points."""


class Scheduled:
    """It says how its refits are best run. No result depends on this."""

    holds_gil: bool = False
    """Whether `refit` runs Python code, and so needs processes in place of threads."""
    batch_cells: int = 400_000
    """Replicates times rows in one call of `refit`: few enough for their weights to stay in the cache."""
    least_batch: int = 1
    """The fewest replicates that are worth a call of `refit`, where the call itself is costly."""


def scheduling(fitted: Fitted) -> Scheduled:
    """Give the estimator's own hints, or else the defaults."""
    return fitted if isinstance(fitted, Scheduled) else Scheduled()


def fit_summary(fitted: Fitted) -> FitSummary | None:
    """Give the summary of the model's fit, or None if there is no model."""
    return fitted.fit if isinstance(fitted, Modelled) else None
