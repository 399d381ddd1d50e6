"""The correlation of two random effects, which takes their covariance's row."""

import math
from collections.abc import Sequence

import numpy as np

from bootwise.core.pool import Threads
from bootwise.expressions.nodes import Node, name
from bootwise.resampling.consequences import Consequence, extended
from bootwise.resampling.derived import Derived
from bootwise.resampling.estimator import Fitted
from bootwise.resampling.intervals.estimate import Asymptotic, Estimate
from bootwise.resampling.intervals.methods import Rule
from bootwise.resampling.ledger import Ledger
from bootwise.tools.table.layout import RunTable


def correlate(table: RunTable, final: Fitted, own: Sequence[str], names: Sequence[str]) -> None:
    """It is one more result, with the run's own interval.

    `names` are the run's for the covariance and its two variances, and `own` are the `final` model's.
    """
    results, analysis, findings = table.results, table.result.analysis, table.result.findings(**table.rule)
    if any(results.rows[each]["estimate"] is None for each in names):
        results.rows[names[0]] |= {"estimate_status": "non_finite"}
        return
    run, every = findings.distribution, [estimate.name for estimate in analysis.fitted.estimates]
    covariance, first, second = places = tuple(map(every.index, names))

    @np.errstate(all="ignore")
    def correlation(values: np.ndarray) -> Ledger:
        return Ledger.of(np.clip(values[:, [covariance]] / np.sqrt(values[:, [first]] * values[:, [second]]), -1, 1))

    asked = [Estimate(names[0], np.nan, bounds=(-1, 1))]
    rule = (findings.family.shared_rule if findings.family else findings.rule).unnested
    consequence = Consequence(asked, correlation, np.isin(every, names), covariances=[(covariance, first, second)])
    found = extended(analysis.bootstrap, run, consequence, Threads(1), "Correlations")
    parts = dict(zip(map(name, names), places))
    reference = analysis.fitted.reference_of(_formula(names), parts, run) if len(run.ledger) else None
    (row,) = found.rows(rule, [reference])
    tests = {key: results.rows[names[0]].get(key) for key in ("null", "p", "p_is_bound")}
    row |= {"level": findings.rule.level, "asymptotic": _textbook(final, own, rule)}
    results.rows[names[0]] = row | (tests if tests["null"] == 0 else {})
    results.ledgers[names[0]], results.notes[names[0]] = (found.ledger, 0), row["notes"]


def _formula(names: Sequence[str]) -> Node:
    covariance, *variances = map(name, names)
    return Node("/", covariance, Node("sqrt", Node("*", *variances)))


def _textbook(final: Fitted, names: Sequence[str], rule: Rule) -> dict[str, float] | None:
    """By the delta method on Fisher's z, so that the limits stay within ±1."""
    found = Derived([estimate.name for estimate in final.estimates], {"": _formula(names)}).estimates(final)[-1]
    if found.asymptotic is None or not (se := found.asymptotic.se) or not abs(found.value) < 1 - 1e-9:
        return None
    on_z = Asymptotic(se, (math.atanh(found.value), se / (1 - found.value**2), 1, 0), link="tanh")
    lower, upper = np.where(rule.wanted, on_z.limits(rule.tails), np.nan).tolist()
    return {"se": se, "lower": lower, "upper": upper}
