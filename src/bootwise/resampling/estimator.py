"""All that the bootstrap asks of an estimator. What only some estimators do is in `capabilities.py`.

An `Estimator` reads the data into a `Study`, and fits that. It gives a `Fitted`, which has `estimates` and `refit`.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, fields, is_dataclass
from typing import Any, ClassVar, Self

from bootwise.core.errors import InputError, suggestion
from bootwise.core.reasons import SHARED_REASONS, Reasons
from bootwise.core.saved import Saved
from bootwise.expressions.nodes import Node
from bootwise.resampling.drawing.design import Design, Grouping, form_design
from bootwise.resampling.drawing.draws import Draws
from bootwise.resampling.drawing.schemes import DRAWING_SCHEMES
from bootwise.resampling.intervals.distribution import Distribution
from bootwise.resampling.intervals.estimate import Estimate
from bootwise.resampling.intervals.reference import Reference
from bootwise.resampling.ledger import Ledger
from bootwise.resampling.saved_fits import EarlierFit
from bootwise.tables.files import InputFile
from bootwise.tables.selection import Selection, names_in
from bootwise.tables.source import Source
from bootwise.tables.table import Table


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


class Fitted(ABC):
    """An estimator with its original data. It can be pickled, and `refit` can run in many threads at once."""

    estimates: list[Estimate]
    """The results on the original data."""

    @abstractmethod
    def refit(self, draws: Draws) -> Ledger:
        """Estimate again for each draw. The ledger has a row for each draw, and a column for each of `estimates`.

        A row must depend on its own draw alone, since batches are sized by the clock.
        """

    def references(self, run: Distribution) -> Sequence[Reference | None]:
        """Give what theory says of each of `estimates`, once the replicates and the jackknife are made.

        None stands for Student's limits from the jackknife, which suit any smooth result.
        """
        return [None] * len(self.estimates)

    def reference_of(self, formula: Node, parts: Mapping[Node, int], run: Distribution) -> Reference | None:
        """Give the reference of a formula of several of its results. `parts` says which result each name is."""
        return run.reference_of(formula, parts)

    def to_save(self) -> Saved | None:
        """Give what its search found, for `Estimator.restore`. One that has a single optimum need save nothing."""
        return None


class Estimator(ABC):
    """What to estimate. A subclass is a frozen dataclass, whose fields are the analysis's own options.

    It needs `kind`, `study` and `fit`. The rest have defaults. Options named `method`, `start` and `evaluate` are taken
    to say how the estimate is sought, so the audit log counts runs that differ only in those as one analysis.
    """

    kind: ClassVar[str]
    """The name of its table in plan.toml, and its key in `runs/planning/estimators.py`."""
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
        """The schemes that it allows. For one that draws no units, its fit must inherit `Simulates`."""
        return DRAWING_SCHEMES

    @property
    def default_replicates(self) -> int:
        return 9999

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
