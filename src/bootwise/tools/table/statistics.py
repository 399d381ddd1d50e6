"""The table of built-in statistics, each named in words."""

from bootwise.expressions.nodes import ONE, Node, walk
from bootwise.statistics.estimator import StatisticsFit
from bootwise.statistics.formulas import call_of, is_summary
from bootwise.tools.table.contents import ESTIMATE, INTERVAL, NOT_REACHED, SE, Contents, TableEntry, plain
from bootwise.tools.table.formulas import TESTS, is_short, written
from bootwise.tools.table.layout import RunTable

_PHRASES = {
    "mean": "mean of {x}",
    "geomean": "geometric mean of {x}",
    "sum": "sum of {x}",
    "var": "variance of {x}",
    "sd": "SD of {x}",
    "cv": "coefficient of variation of {x}",
    "min": "minimum of {x}",
    "median": "median of {x}",
    "max": "maximum of {x}",
    "quantile": "{share:.6g} quantile of {x}",
    "trimmed_mean": "{percent:.6g}% trimmed mean of {x}",
    "cor": "Pearson correlation of {x} and {y}",
    "spearman": "Spearman correlation of {x} and {y}",
    "roc_auc": "area under the ROC curve of {x} for {y}",
    "kappa": "Cohen's kappa of {x} and {y}",
    "weighted_kappa": "quadratic-weighted kappa of {x} and {y}",
    "survival": "Kaplan-Meier survival at {x} {share:.6g}",
    "restricted_mean": "restricted mean survival to {x} {share:.6g}",
    "median_survival": "median survival {x}",
}
_OF_SURVIVAL = ("survival", "restricted_mean", "median_survival")


def contents(fitted: StatisticsFit, table: RunTable) -> Contents:
    """A statistic that its user named keeps that name, and is defined beneath."""
    texts, entries, equations = table.summary["provenance"]["estimator"]["of"], [], []
    for name, formula in fitted.formulas.items():
        words = _in_words(formula) if is_short(formula) else name
        label = words[0].upper() + words[1:] if is_summary(formula) else words
        if name not in texts:
            label = plain(name)
            equations += [f"{label} = {words}"] if words != name else []
        entries.append(TableEntry(name, label, infinity=NOT_REACHED if formula.op == "median_survival" else "∞"))
    calls = [call_of(node) for node in walk(fitted.formulas.values()) if is_summary(node)]
    events = dict.fromkeys(written(call.columns[1]) for call in calls if call.op in _OF_SURVIVAL)
    return Contents(
        "Estimates",
        "Statistic",
        entries,
        (ESTIMATE, SE, INTERVAL),
        notes=[f"The event was {' or '.join(events)}."] if events else [],
        equations=equations,
    )


def _in_words(formula: Node) -> str:
    if is_summary(formula):
        return _phrase(formula)
    return written(formula, lambda node: f"[{_phrase(node)}]" if is_summary(node) else None)


def _phrase(node: Node) -> str:
    call = call_of(node)
    x, *others = map(_in_words, call.columns)
    share = call.shares[0] if call.shares else 0
    form = "proportion with {x}" if call.op == "mean" and call.columns[0].op in TESTS else _PHRASES[call.op]
    words = form.format(x=x, y="".join(others), share=share, percent=100 * share)
    return words + ("" if call.test is ONE else f", where {_in_words(call.test)}")
