"""All that the bootstrap asks of an estimator.

An `Estimator` reads the data into a `Study`, and fits that. It gives a `Fitted`, which has `estimates` and `refit`.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, fields, is_dataclass
from typing import Any, ClassVar, NotRequired, Self, TypedDict

import numpy as np
import pandas as pd

from bootwise.core.errors import InputError, suggestion
from bootwise.core.notes import Note
from bootwise.core.reasons import SHARED_REASONS, Reasons
from bootwise.core.saved import Saved
from bootwise.core.streams import Streams
from bootwise.expressions.nodes import Node
from bootwise.resampling.checks import Check, CheckRequest
from bootwise.resampling.figures import Figure
from bootwise.resampling.intervals.distribution import Distribution, Findings
from bootwise.resampling.intervals.estimate import Estimate
from bootwise.resampling.intervals.likelihood import Likelihood, SumOfSquares, Values
from bootwise.resampling.intervals.reference import Reference
from bootwise.resampling.ledger import Ledger
from bootwise.resampling.requirements import Requirement
from bootwise.resampling.sampling.design import Design, Grouping, form_design
from bootwise.resampling.sampling.draws import Draws
from bootwise.resampling.sampling.schemes import DRAWING_SCHEMES, Scheme
from bootwise.resampling.saved_fits import EarlierFit
from bootwise.tables.files import InputFile
from bootwise.tables.selection import Selection, names_in
from bootwise.tables.source import Source
from bootwise.tables.table import Table

Exports = Mapping[str, str | list[Note]]
"""The text of each file, or notes for it to list."""


@dataclass(frozen=True)
class Study:
    """The rows that are analysed, and how they are drawn."""

    table: Table
    design: Design
    left_out: dict[str, int]
    """How many rows were left out, by the reason."""


@dataclass(frozen=True)
class Request:
    """The data, and the user's choices of rows and groups."""

    source: Source
    grouping: Grouping
    where: str | None = None
    scheme: str = "case"
    drawn: bool = True
    """Whether there will be replicates. If not, nothing need be prepared for their intervals."""
    earlier: EarlierFit | None = None
    """The fit of a saved run that is being opened, for an estimator whose choice of rows takes a search."""

    def select(self, wanted: Iterable[str]) -> Selection:
        """The rows that pass `where` and have their labels. `wanted` are the columns that the estimator names."""
        table = self.source.table([*wanted, *self.grouping.columns, *names_in(self.where)])
        return Selection(table).where(self.where).complete(labels=self.grouping.columns)

    def study(self, selection: Selection) -> Study:
        """Group the chosen rows into units, clusters and strata, as the user asked."""
        return Study(selection.table, form_design(selection.table, self.grouping), selection.left_out)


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


class Fitted(ABC):
    """An estimator with its original data. It can be pickled, and `refit` can run in many threads at once.

    It needs only `estimates` and `refit`. The defaults of the rest add nothing to a run.
    """

    estimates: list[Estimate]
    """The results on the original data."""

    title: str = ""
    procedure: str = ""
    """A sentence on what was estimated and how, for the methods paragraph."""
    facts: Mapping[str, str] = {}
    """Lines about the fit, by their headings."""
    notes: Sequence[Note] = ()
    """What the reader should be warned of."""
    coding: str = ""
    """What its results' names leave unsaid, such as a reference level. The groups of --by must agree in it."""

    fit: FitSummary | None = None
    """For a model that minimises an objective, the summary's `fit`."""
    parameters: int = 1
    """The degrees of freedom that the fit takes from the units."""
    covariance: np.ndarray | None = None
    """The estimates' asymptotic covariance."""
    model_covariance: np.ndarray | None = None
    """Their covariance if the model is right."""
    influence_covariance: np.ndarray | None = None
    """The yardstick for Cook's distance, which should be one that no single unit can inflate."""
    responses: np.ndarray | None = None
    """Each row's response, if `observations_sha256` is of these. A fit by groups then compares with one of all."""
    likelihood: Likelihood | None = None
    """What `profile`, `compare` and the search for a better optimum work on."""
    squares: SumOfSquares | None = None
    """What an F test works on."""

    holds_gil: bool = False
    """Whether `refit` runs Python code, and so needs processes in place of threads."""
    batch_cells: int = 400_000
    """Replicates times rows in one call of `refit`: few enough for their weights to stay in the cache."""
    least_batch: int = 1
    """The fewest replicates that are worth a call of `refit`, where the call itself is costly."""
    corrects_for_leverage: bool = False
    """Whether its wild residuals are enlarged by what the fit took from them."""
    scores: Sequence[str] = ()
    """The ledger's extras that each group of --by needs for itself."""

    has_figures: bool = False
    views_follow_rule: bool = False
    """Whether its figures and tables show intervals. If not, a saved run keeps its figures, and needs no fit."""
    measured_names: Sequence[str] = ()
    """What can have a unit of measurement in its figures, besides the results."""
    given_units: Mapping[str, str] = {}
    """The user's units, which the run sets."""

    @abstractmethod
    def refit(self, draws: Draws) -> Ledger:
        """Estimate again for each draw. The ledger has a row for each draw, and a column for each of `estimates`.

        A row must depend on its own draw alone, since batches are sized by the clock.
        """

    def refit_left_out(self, draws: Draws) -> Ledger:
        """Refit for the jackknife. A model that is chosen from the data is kept, since a flip has no influence."""
        return self.refit(draws)

    def with_own_errors(self, ledger: Ledger, streams: Streams) -> Ledger:
        """Make afresh in each replicate the measurements that `noisy` results rest on, such as an unknown's wells."""
        return ledger

    def simulate(self, scheme: str, streams: Streams) -> Any:
        """Give new responses for each replicate. They come back to `refit` as the draws' `responses`."""
        raise NotImplementedError(f"an estimator with the {scheme} scheme must simulate")

    def simulation_obstacle(self) -> str | None:
        """Say in a sentence why whole studies cannot be simulated from this fit, or give None if they can."""
        return "This analysis has no model to simulate from."

    def simulated_study(self, streams: Streams) -> "Fitted | None":
        """Simulate one whole study and fit it. Give None if its objective is undefined."""
        raise NotImplementedError("an estimator with no obstacle to simulation must simulate")

    def improved(self, starts: Sequence[Values]) -> "Fitted | None":
        """Give the fit at a better optimum, if any of these starts leads to one. The same starts give the same fit."""
        return None

    def references(self, run: Distribution) -> Sequence[Reference | None]:
        """Give what theory says of each of `estimates`, once the replicates and the jackknife are made.

        None stands for Student's limits from the jackknife, which suit any smooth result.
        """
        return [None] * len(self.estimates)

    def use_units(self, units: Mapping[str, str]) -> None:
        """Take the units of --unit-of, for its figures."""
        self.given_units = units

    def reference_of(self, formula: Node, parts: Mapping[Node, int], run: Distribution) -> Reference | None:
        """Give the reference of a formula of several of its results. `parts` says which result each name is."""
        return run.reference_of(formula, parts)

    def to_save(self) -> Saved | None:
        """Give what its search found, for `Estimator.restore`. One that has a single optimum need save nothing."""
        return None

    def summary_entries(self, ledger: Ledger) -> dict[str, dict[str, Any]]:
        """Give its own entries of the summary, such as `validation` or `selection`."""
        return {}

    def figures(self, findings: Findings) -> list[Figure]:
        return []

    def figures_of_groups(self, column: str, groups: Mapping[str, tuple[Any, Findings]]) -> list[Figure]:
        """Give any figures that show all the groups of --by together. Each has a fit of this kind, by its level."""
        return []

    def tables(self, findings: Findings) -> dict[str, pd.DataFrame]:
        """Give the tables for the run folder, by file name without its ending."""
        return {}

    def brief_tables(self, findings: Findings) -> dict[str, pd.DataFrame]:
        """Give the tables for one of a great many groups, which may be shorter."""
        return self.tables(findings)

    def exports(self, distribution: Distribution, scheme: Scheme) -> Exports:
        """Give the text of each file for other programs, by its name in the run folder."""
        return {}

    def checks(self, request: CheckRequest) -> list[Check]:
        """Check its model against the data. Influence and sensitivity to the seed are added for every estimator."""
        return []

    def companions(self, values: np.ndarray) -> np.ndarray:
        """Give a curve at its usual points, for each row of results. Nested intervals cover these columns too."""
        return values[:, :0]

    def predict(self, findings: Findings, new: Any) -> pd.DataFrame:
        """Give a curve and its bands at the user's new points."""
        raise InputError("Only a curve has bands to predict. Use table() for this result.")


class Estimator(ABC):
    """What to estimate. A subclass is a frozen dataclass, whose fields are the analysis's own options.

    It needs `kind`, `study` and `fit`. The rest have defaults. Options named `method`, `start` and `evaluate` are taken
    to say how the estimate is sought, so the audit log counts runs that differ only in those as one analysis.
    """

    kind: ClassVar[str]
    """The name of its table in plan.toml, and its key in `runs/plans/estimators.py`."""
    reasons: ClassVar[Reasons] = SHARED_REASONS
    """Why its results can be invalid. Add its own to the shared ones, under numbers up to 255 that never change."""
    scheme_hints: ClassVar[Mapping[str, str]] = {}
    """For a scheme that it may lack, a sentence on how to get it."""
    by_hint: ClassVar[str | None] = None
    """If it cannot be repeated in the groups of --by, a sentence on what to do instead."""
    block_refusal: ClassVar[str | None] = None
    """If its units cannot be drawn in blocks, the message that refuses --block."""
    permute_refusal: ClassVar[str | None] = None
    """If it has no permutation test, the message that refuses --permute."""
    takes_samples: ClassVar[bool] = False
    """Whether it can take independent samples, which share no rows, in place of a table."""
    has_terms: ClassVar[bool] = False
    """Whether its results are named for the columns that they belong to. --permute then tests a column's own alone."""
    reads_every_column: ClassVar[bool] = False
    """Whether it may use columns that its options do not name. Pages then number every identifier in the data."""

    def __new__(cls, *_: Any, **options: Any) -> Self:
        """Refuse an unknown keyword as bad input, where a dataclass would raise a TypeError."""
        known = [option.name for option in fields(cls)] if is_dataclass(cls) else list(options)
        for key in options:
            if key not in known:
                raise InputError(
                    f"'{key}' is not an option of {cls.__name__}. {suggestion(key, known)} The data, and the options "
                    "that every analysis shares, go to bw.bootstrap."
                )
        return super().__new__(cls)

    def _read_options(self, reader: Callable[[str, Any], Any], *options: str) -> None:
        """In `__post_init__`, put these options in their one form, by a reader from `core/keywords.py`."""
        for option in options:
            object.__setattr__(self, option, reader(f"--{option}", getattr(self, option)))

    def source(self, given: Source) -> Source:
        """Give what turns a new, unread source into its rows, where those are not the file's own."""
        return given

    @property
    def requirements(self) -> Sequence[Requirement]:
        """What the user asks its results' intervals to show."""
        return ()

    @property
    def row_word(self) -> str:
        """What its rows are called."""
        return "row"

    @abstractmethod
    def study(self, request: Request) -> Study:
        """Read the data, choose the rows and form the design."""

    @abstractmethod
    def fit(self, study: Study) -> Fitted:
        """Estimate on the original data."""

    def restore(self, study: Study, earlier: EarlierFit) -> Fitted:
        """Give the fit that a saved run had. An estimator that searches must not do so here, and takes `earlier`."""
        return self.fit(study)

    def plan(self) -> dict[str, Any]:
        """Give the options for plan.toml. An `InputFile` among them is copied into the run folder."""
        return {option.name: getattr(self, option.name) for option in fields(self)}  # type: ignore[arg-type]

    @property
    def schemes(self) -> Sequence[str]:
        """The schemes that it allows. For one that draws no units, its fit must `simulate`."""
        return DRAWING_SCHEMES

    @property
    def default_replicates(self) -> int:
        return 9999

    @property
    def default_level(self) -> float:
        return 0.95

    @property
    def joins_groups(self) -> bool:
        """Whether it fits the groups of --by together. It then reads their column itself, from the request."""
        return False

    def default_scheme(self, fitted: Fitted) -> str:
        """Choose the scheme for the default interval, where the user names none."""
        return "case"

    def default_data(self) -> InputFile | None:
        """Give the data that the estimator itself names, if it names any."""
        return None

    def check_replicates(self, replicates: int) -> None:
        """Refuse, before any work, if the options rule out this many."""
        return
