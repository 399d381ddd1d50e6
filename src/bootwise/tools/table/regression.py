"""The table of a regression: its ratios, or its coefficients if it is linear, and never both."""

import re
from collections.abc import Collection, Iterator

from bootwise.regression.fitted import RegressionFit
from bootwise.regression.model_matrix import TermPart
from bootwise.regression.newton import COX
from bootwise.report.view import validation_facts
from bootwise.tables.table import fold
from bootwise.tools.table.contents import ESTIMATE, INTERVAL, SE, Contents, TableEntry, group_title
from bootwise.tools.table.layout import RunTable

_BASELINES = {"odds_ratio": "odds", "rate_ratio": "rate"}


def contents(fitted: RegressionFit, table: RunTable) -> Contents:
    matrix, family = fitted.problem.matrix, fitted.problem.family
    measure, hidden = (family.ratio or "coefficient").replace("_", " "), table.hidden
    entries, left_out = [], []
    for name, parts, baseline in zip(matrix.names, matrix.parts, matrix.baseline):
        label = " × ".join(_words(part, hidden) for part in parts) or "Intercept"
        if family.ratio is None:
            entries.append(TableEntry(name, label))
        elif not parts:
            entries.append(TableEntry(name, f"{label} (log {_BASELINES[family.ratio]})", aside=True))
        elif baseline:
            entries.append(TableEntry(name, label, f"Baseline {_BASELINES[family.ratio]}", link="exp"))
        else:
            entries.append(TableEntry(f"{family.ratio}({name})", label))
            left_out.append(name)
    unseen = family.code == COX or matrix.offset.any()
    notes = [f"The model was {fitted.title}." if unseen else "", *_reading(fitted, measure)]
    events = int(fitted.problem.y.sum())
    if family.ratio in ("odds_ratio", "hazard_ratio"):
        notes.append(f"The number of events was {events:,}.")
    if "groups" not in table.summary:
        notes += [f"{key}: {text.removesuffix('.')}." for key, text in validation_facts(table.summary).items()]
    response = re.sub(r"^\(([^()]*)\)$", r"\1", fitted.labels.response).replace("==", "=")
    outcome = "" if family.code == COX else f" for {response}"
    return Contents(
        f"{family.title[0].upper()}{family.title[1:]}{outcome}",
        "Variable",
        entries,
        (ESTIMATE, INTERVAL) if family.ratio else (ESTIMATE, SE, INTERVAL),
        measure.capitalize(),
        notes,
        left_out=left_out,
    )


def _words(part: TermPart, hidden: Collection[str]) -> str:
    """A level that pages may hide stands after its column's name, by which it is known."""
    part = part._replace(variable=part.variable.replace("`", ""))
    if part.level is None:
        return part.variable
    levels = [part.level, *([] if part.reference is None else [part.reference])]
    if fold(part.variable) in hidden or part.reference is None:
        return " vs ".join(group_title(part.variable, level) for level in levels)
    return f"{part.variable} ({' vs '.join(levels)})"


def _reading(fitted: RegressionFit, measure: str) -> Iterator[str]:
    matrix = fitted.problem.matrix
    if len(set(matrix.terms) - {""}) > 1:
        yield f"Each {measure} is adjusted for the other terms."
    if any(part.level is None for parts in matrix.parts for part in parts):
        yield f"For a numeric variable, the {measure} is per unit increase."
    if any(len(parts) > 1 and all(p.level is None or p.reference for p in parts) for parts in matrix.parts):
        scale = f"a ratio of {measure}s" if fitted.problem.family.ratio else "a difference of effects"
        yield (
            f"An interaction (×) is {scale}, and the main effect of each of its variables is at the reference level or "
            "zero of the others."
        )
