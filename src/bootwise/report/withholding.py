"""What a page or a table leaves out of a summary: the values at which a failed fit happened to stop.

The terminal and summary.json keep them, since they help to find better starts.
"""

import re

from bootwise.report.by_group import has_estimate
from bootwise.report.sections import Summary
from bootwise.report.view import result_row

NO_ESTIMATE = "no estimate"
_FAILED = "NOT converged"
_OBJECTIVE = re.compile(r" \(objective function value [^()]*\)")


def has_any_estimate(summary: Summary) -> bool:
    return any(map(has_estimate, summary["estimates"].values()))


def without_failed_fits(summary: Summary) -> Summary:
    """Take out each invalid estimate, and what describes a fit that did not converge."""
    blank: Summary = {"estimate": None, "cv_percent": None, "asymptotic": None, "infinite": {}}
    estimates = {name: row if has_estimate(row) else row | blank for name, row in summary["estimates"].items()}
    facts = {heading: _FAILED if _FAILED in text else text for heading, text in summary["facts"].items()}
    shown = {**summary, "estimates": estimates, "facts": facts}
    if facts.get("Fit") == _FAILED:
        shown["facts"] = {heading: text for heading, text in facts.items() if heading not in ("Shrinkage", "Factors")}
        shown["fit"] = {**summary.get("fit", {}), "shrinkage": {}, "condition_number": None}
        shown["procedure"] = _OBJECTIVE.sub("", summary["procedure"])
    return shown


def page_row(name: str, row: Summary, summary: Summary) -> dict[str, str]:
    """One result's cells, from a summary that is `without_failed_fits`."""
    cells = result_row(name, row, summary)
    return (
        cells if has_estimate(row) else dict.fromkeys(cells, "") | {"Result": cells["Result"], "Estimate": NO_ESTIMATE}
    )
