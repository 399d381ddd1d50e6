"""The forest plot of a regression's odds, rate or hazard ratios."""

from bootwise.core.numbers import percent
from bootwise.report.by_group import forest_panel
from bootwise.resampling.figures import Figure
from bootwise.resampling.intervals.distribution import Findings

_MOST = 40


def ratio_figures(findings: Findings) -> list[Figure]:
    """Give nothing for a run with groups, which has a plot of its own, or for fewer than two ratios."""
    estimates = findings.distribution.estimates
    terms = {own.name: estimates[k + own.exponential_of].name for k, own in enumerate(estimates) if own.exponential_of}
    if findings.distribution.subgroups or sum(findings.rows[name]["status"] == "ok" for name in terms) < 2:
        return []
    kind = next(iter(terms)).partition("(")[0].replace("_", " ").capitalize()
    rows = {term: findings.rows[name] for name, term in list(terms.items())[:_MOST]}
    caption = (
        f"Each has its {percent(findings.rule.level)} interval, with the other terms held. A number's ratio is for a "
        "rise of one in its own unit, so the ratios of different terms do not rank their importance."
    )
    caption += f" These are the first {_MOST} of {len(terms):,}." if len(terms) > _MOST else ""
    return [Figure("ratios", f"{kind}s", caption, [forest_panel(kind, rows, are_ratios=True)], leading=True)]
