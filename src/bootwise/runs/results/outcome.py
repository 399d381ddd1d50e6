"""A finished run, and its views: tables, figures, a summary and a methods paragraph."""

import pickle
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, fields
from functools import cached_property
from pathlib import Path
from typing import Any, Self, TypedDict, Unpack

import cloudpickle
import numpy as np
import pandas as pd

from bootwise.core.errors import InputError, suggestion
from bootwise.report.by_group import forest, group_table
from bootwise.report.failures import failure_figures
from bootwise.report.histograms import histograms
from bootwise.report.methods import methods_paragraph
from bootwise.report.numbering import Numbering
from bootwise.report.ratios import ratio_figures
from bootwise.report.search import search_figures, search_sections
from bootwise.report.sections import Section
from bootwise.report.selection import selection_figures, selection_sections
from bootwise.report.view import has_failed, overview
from bootwise.resampling.figures import Figure
from bootwise.resampling.intervals.distribution import Distribution, Findings
from bootwise.runs.folders.storage import replicates_frame
from bootwise.runs.plans.analysis import Analysis
from bootwise.runs.plans.settings import Settings
from bootwise.runs.records.labels import Labels, identifying_labels
from bootwise.runs.records.summary import NUMBERS, TEST_COLUMNS, has_estimate, summarise, tested
from bootwise.runs.results.supplement import Shown, plotted

_COLUMNS = [*NUMBERS, "method", "valid", "status"]
_FLOATS = {*NUMBERS, "null", "p", "p_permutation"}


class RuleKeywords(TypedDict, total=False):
    """What a view of a run can change. Nothing is refitted."""

    interval: str | None
    level: float | None
    side: str | None
    null: float | Mapping[str, float] | Sequence[str] | None
    simultaneous: bool | None
    min_valid: float | None
    show_labels: bool | None


@dataclass(frozen=True)
class Finding:
    """One result of a run, as `result[name]` gives it. A number that there is not is NaN.

    Attributes:
        name: The result's name.
        estimate: Its value on the original data.
        se: Its bootstrap standard error.
        bias: The mean of the replicates, less the estimate.
        lower: The interval's lower limit.
        upper: The interval's upper limit.
        p: The p-value against the run's `null`.
        p_permutation: The p-value from the run's `permute`.
        method: How the interval was made.
        valid: How many replicates gave this result.
        status: "ok", or why there is no interval.

    Example:
        clearance = bw.load("pheno")["tvcl"]
        print(clearance.estimate, clearance.lower, clearance.upper)
    """

    name: str
    estimate: float
    se: float
    bias: float
    lower: float
    upper: float
    p: float
    p_permutation: float
    method: str | None
    valid: int
    status: str


@dataclass(eq=False)
class Kept:
    """Gives an analysis. It is pickled by value, since it may hold a lambda, and is unpacked only when needed."""

    held: Analysis | bytes

    def __call__(self) -> Analysis:
        if isinstance(self.held, bytes):
            analysis: Analysis = pickle.loads(self.held)
            self.held = analysis
        return self.held

    def __getstate__(self) -> dict[str, bytes]:
        return {"held": self.held if isinstance(self.held, bytes) else cloudpickle.dumps(self.held)}


@dataclass(frozen=True, eq=False, repr=False)
class Outcome(Shown):
    """A finished run. The tools are functions of it, and a `Result` has them as methods."""

    description: Mapping[str, Any]
    distribution: Distribution
    settings: Settings
    get_analysis: Callable[[], Analysis]
    folder: Path | None = None
    """Where the run is saved, if it is."""
    page: Path | None = None
    """The page that `report` wrote."""
    saved_figures: Sequence[Figure] | None = None
    """A loaded run's own figures, where they need no fit or can have none."""
    saved_labels: Callable[[], Labels] | None = None
    """Gives a loaded run's labels, with no fit."""
    has_fit: bool = True
    """False for a loaded run of a Python function, whose fit cannot be made again."""
    _findings: dict[Any, Findings] = field(default_factory=dict)

    def __getstate__(self) -> dict[str, Any]:
        """Leave out of a pickle what is worked out on demand."""
        return {each.name: getattr(self, each.name) for each in fields(self)} | {"_findings": {}}

    @cached_property
    def analysis(self) -> Analysis:
        """The data and the original fit. A loaded run makes them again from its folder when they are first needed."""
        return self.get_analysis()

    @property
    def outcome(self) -> Self:
        """What a tool works on."""
        return self

    def __getitem__(self, name: str) -> Finding:
        """One result, by its name."""
        if name not in self._tested:
            raise KeyError(f"There is no result '{name}'. {suggestion(str(name), self._tested)}")
        row = self._tested[name]
        numbers = {key: np.nan if row.get(key) is None else float(row[key]) for key in _FLOATS - {"null"}}
        return Finding(name, method=row["method"], valid=int(row["valid"]), status=row["status"], **numbers)

    def __iter__(self) -> Iterator[str]:
        return (estimate.name for estimate in self.distribution.estimates)

    @cached_property
    def _tested(self) -> Mapping[str, Mapping[str, Any]]:
        return tested(self.findings(), self.settings.null, self.description.get("permutation"))

    @cached_property
    def replicates(self) -> pd.DataFrame:
        """A table with a row per attempt: its status, its flags and its valid values."""
        return replicates_frame(self.distribution)

    @cached_property
    def labels(self) -> Labels:
        """The labels that tell who a unit is, by column, in the order that pages number them."""
        if self.saved_labels is not None:
            return self.saved_labels()
        return identifying_labels(self.analysis.plan, self.analysis.study)

    def numbering(self, show_labels: bool | None = None) -> Numbering:
        """Say how pages and figures show the units: by number, unless `show_labels` asks for their labels."""
        if self.settings.show_labels if show_labels is None else show_labels:
            return Numbering()
        design = self.description["design"]
        return Numbering(self.labels, design["strata_columns"], design["strata"] or (), self.settings.by)

    def estimates_table(self, **rule: Unpack[RuleKeywords]) -> pd.DataFrame:
        """Give a row per result, with its estimate, standard error, bias and interval."""
        rows = tested(self.findings(**rule), self.settings.under(rule).null, self.description.get("permutation"))
        shown = _COLUMNS + [column for column in TEST_COLUMNS if any(column in row for row in rows.values())]
        cells = {column: [row.get(column, np.nan) for row in rows.values()] for column in shown}
        floats = {column: np.array(cells[column], float) for column in shown if column in _FLOATS}
        return pd.DataFrame(cells | floats, index=pd.Index(list(rows), name="name"))

    def groups(self, **rule: Unpack[RuleKeywords]) -> pd.DataFrame:
        """Give a row for each group of `by`, with each result's estimate, standard error and limits."""
        if "groups" not in self.description:
            raise InputError("This run has no record of groups. Give by= a column, or use table().")
        return group_table(self.description["groups"], self.findings(**rule).rows)

    def summary(self, **rule: Unpack[RuleKeywords]) -> dict[str, Any]:
        """Give all that summary.json holds."""
        return summarise(self.description, self.findings(**rule), self.settings.under(rule).null)

    def predict(self, new: Any, **rule: Unpack[RuleKeywords]) -> pd.DataFrame:
        """Give the fit and its bands at new values of the predictors: a sequence, a mapping of columns or a table."""
        return self.analysis.fitted.predict(self.findings(**rule), new)

    def findings(self, **rule: Unpack[RuleKeywords]) -> Findings:
        settings = self.settings.under(rule)
        if (key := (settings.rule, settings.simultaneous)) not in self._findings:
            family = self.distribution.family(settings.rule) if settings.simultaneous else None
            self._findings[key] = Findings(self.distribution, settings.rule, family)
        return self._findings[key]

    @property
    def _failed(self) -> bool:
        return has_failed(self.description.get("fit", {})) and not has_estimate(self.distribution)

    def figures(self, **rule: Unpack[RuleKeywords]) -> list[Figure]:
        findings = self.findings(**rule)
        own = self.analysis.fitted.figures(findings) if self.saved_figures is None else self.saved_figures
        if self._failed:
            own = [figure for figure in own if figure.of_data]  # the others would show where a failed fit stopped
        forests = forest(findings, self.settings.by) + ratio_figures(findings)
        shared = [*histograms(findings), *failure_figures(self.distribution, self.description["failure_patterns"])]
        shared += selection_figures(self.description) + search_figures(self.description)
        return sorted([*forests, *shared, *own], key=lambda figure: not figure.leading)

    def plot(self, name: str | None = None, **rule: Unpack[RuleKeywords]) -> Any:
        """One of the report's figures, by default the first, as a Matplotlib figure."""
        figures = self.figures(**rule)
        if self._failed and not figures:
            raise InputError("The fit did not converge, so it has no figure. Try other starts, or a simpler model.")
        return plotted(figures, name, self.numbering(rule.get("show_labels")))

    def methods(self, **rule: Unpack[RuleKeywords]) -> str:
        """Write a paragraph on the methods, for a paper."""
        return self.numbering(rule.get("show_labels")).text(methods_paragraph(self.summary(**rule)))

    def sections(self) -> list[Section]:
        summary = self.summary()
        return [overview(summary), *selection_sections(summary), *search_sections(summary)]
