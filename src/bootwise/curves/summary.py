"""What is said of a curve's fit: its entry in the summary, its lines in the output, and its lack-of-fit test."""

import hashlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import product
from typing import Any, NotRequired

import numpy as np

from bootwise.core.errors import counted, listing
from bootwise.core.notes import Note
from bootwise.core.reasons import Reason
from bootwise.curves.layout import CurveLayout
from bootwise.curves.least_squares import LeastSquares, objective
from bootwise.curves.named import CurveCall
from bootwise.curves.search import CurveSolution
from bootwise.curves.shapes import MAX_PARAMETERS
from bootwise.curves.unknowns import Unknowns
from bootwise.curves.weights import WeightRule
from bootwise.expressions.nodes import ONE
from bootwise.resampling.estimator import FitSummary
from bootwise.resampling.intervals.likelihood import f_test


class CurveSummary(FitSummary):
    """What a curve adds to the summary's `fit`."""

    rss: float
    residual_sd: float
    degrees_of_freedom: int
    lack_of_fit: dict[str, Any] | None
    quantifiable: NotRequired[list[dict[str, Any]]]


def summary_of(
    problem: LeastSquares, solution: CurveSolution, layout: CurveLayout, fixed: dict[str, float], independent: bool
) -> CurveSummary:
    """`independent` says whether the rows are."""
    rss, converged = solution.rss, bool(solution.reason == Reason.ok)
    summary: CurveSummary = {
        "method": "least squares",
        "rss": rss,
        "ofv": float(objective(problem, rss)) if rss > 0 else None,
        "parameters": len(solution.x) + 1,
        "observations": len(problem.responses),
        "observations_sha256": hashlib.sha256(problem.responses.astype("<f8").tobytes()).hexdigest(),
        "converged": converged,
        "residual_sd": (rss / problem.freedom) ** 0.5,
        "degrees_of_freedom": problem.freedom,
        "lack_of_fit": _lack_of_fit(problem, rss, layout) if converged and independent else None,
        "convergence": "A fit has converged when its Jacobian has full rank, and the next Gauss-Newton step is "
        "under a thousandth of a standard error.",
    }
    if fixed:
        summary["fixed"] = fixed
    return summary


@dataclass(frozen=True)
class Wording:
    """The words for a fit, from the analysis as the user gave it."""

    formula: str
    response: str
    calls: Sequence[CurveCall]
    fixed: dict[str, float]
    shared: Sequence[str]
    set_aside: Sequence[str]
    """The groups that were left out of a joint fit."""
    of_standards: bool
    """Whether the rows are standards, from whose curve samples are to be read."""

    def title(self, layout: CurveLayout) -> str:
        return self.formula + (f", by {layout.by}" if layout.by else "")

    def method(self, weighting: WeightRule) -> str:
        weighted = "iteratively reweighted " if weighting.follows_fit else "weighted " if weighting.node != ONE else ""
        return f"{weighted}least squares"

    def procedure(self, layout: CurveLayout, weighting: WeightRule, unknowns: Unknowns | None) -> str:
        text = f"The curve {self.formula} was fitted by {self.method(weighting)}"
        if layout.by:
            text += f" to {counted(len(layout.rows), 'group')} of {layout.by} together, which shared "
            text += listing(self.shared, MAX_PARAMETERS)
        text += "".join(f", where {definition}" for definition in self._definitions) + "."
        if unknowns is not None:
            text += (
                " Each unknown was read from the curve at its mean response. In every replicate that mean was given a "
                "new normal error, with the standards' spread at that level."
            )
        return text

    def facts(self, fit: CurveSummary, layout: CurveLayout) -> dict[str, str]:
        facts = {"Curve": "; ".join(self._definitions)}
        facts["Fixed"] = ", ".join(f"{key} = {value:g}" for key, value in self.fixed.items())
        if layout.by:
            sizes = (f"{layout.by} {level} ({counted(len(rows), 'row')})" for level, rows in layout.rows.items())
            facts["Groups"] = f"{listing(sizes, 8)}; they share {listing(self.shared, 8)}"
        spread = f"SD {fit['residual_sd']:.3g} on {fit['degrees_of_freedom']:,} df"
        ended = "converged" if fit["converged"] else "NOT converged"
        facts["Fit"] = f"residual sum of squares {fit['rss']:.5g}, {spread}, {ended}"
        if (test := fit["lack_of_fit"]) is not None:
            facts["Lack of fit"] = f"F = {test['f']:.3g} on {test['df'][0]} and {test['df'][1]} df, p = {test['p']:.2g}"
        return {heading: text for heading, text in facts.items() if text}

    def notes(self, fit: CurveSummary, layout: CurveLayout, values: Mapping[str, float]) -> list[Note]:
        """`values` are the fitted parameters, by name."""
        notes = [Note("curves.misfit")] if fit["lack_of_fit"] is not None and fit["lack_of_fit"]["p"] < 0.01 else []
        if fit["converged"] and self._upside_down(layout, {**self.fixed, **values}):
            notes.append(Note("curves.upside_down"))
        if self.set_aside:
            notes.append(Note("curves.set_aside", by=layout.by, levels=self.set_aside))
        return notes

    def _upside_down(self, layout: CurveLayout, values: Mapping[str, float]) -> bool:
        for call, level in product(self.calls, layout.rows):
            plateaus = [values[key] if key in values else values[f"{level}:{key}"] for key in call.curve.ordered]
            if plateaus != sorted(plateaus):
                return True
        return False

    @property
    def _definitions(self) -> list[str]:
        return list(dict.fromkeys(f"{call.name}(x) = {call.curve.formula}" for call in self.calls))


def _lack_of_fit(problem: LeastSquares, rss: float, layout: CurveLayout) -> dict[str, Any] | None:
    """Pure error is the scatter among independent rows at one x."""
    y, weights = problem.responses, problem.weights
    group = np.zeros(len(y), int)
    for column in layout.columns.values():
        codes = np.unique(column, return_inverse=True)[1]
        group = np.unique(group * len(y) + codes, return_inverse=True)[1]
    pure = weights @ (y - (np.bincount(group, weights * y) / np.bincount(group, weights))[group]) ** 2
    freedom = [int(group.max()) + 1 - len(problem.lower), len(y) - int(group.max()) - 1]
    if min(freedom) < 1 or not pure > 1e-20 * rss:
        return None
    f, p = f_test(rss, pure, *freedom)
    return {"f": f, "df": freedom, "p": p}
