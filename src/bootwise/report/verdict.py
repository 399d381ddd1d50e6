"""A run's answer in a sentence or two, and the warnings that follow from its numbers.

Each finding reads the names of the results, which are fixed, and says nothing of a run that lacks them.
"""

import math
import re
from collections.abc import Callable, Iterable, Sequence

from bootwise.core.errors import counted, listing
from bootwise.core.numbers import percent, precision, rounded, span, two_digits
from bootwise.report.arrangement import WARNING
from bootwise.report.by_group import grouping, has_estimate
from bootwise.report.sections import Summary
from bootwise.report.view import has_any_estimate, has_failed, requirement_lead, with_infinities

_FEW, _MANY_FAILED = 3, 0.05
_RATIO, _UNKNOWN = re.compile(r"(\w+_ratio)\((.*)\)", re.DOTALL), re.compile("(^|:)x:")
_MAIN = (("auc_inf", "cmax"), ("auc_tau", "cmax"), ("auc_last", "cmax"), ("ec50",), ("icc_agreement", "repeatability"))
"""Where a run has many results, the first of these sets that it has are the ones to state."""


def verdict(summary: Summary) -> str:
    """`summary` is `without_failed_fits`."""
    if not summary["estimates"]:
        return "These data give no result. The figures show the data themselves."
    if not has_any_estimate(summary):
        cause = "the fit did not converge" if has_failed(summary.get("fit", {})) else "none is defined for these data"
        return f"There is no estimate, because {cause}."
    if (fit := summary.get("fit", {})).get("evaluated_only") and fit["ofv"] is not None:
        return f"The model was only evaluated, so these values are not estimates. Its objective is {fit['ofv']:.3f}."
    if not summary["replicates"]["attempted"]:
        summary = {**summary, "estimates": {name: _by_textbook(row) for name, row in summary["estimates"].items()}}
    findings: Sequence[Callable[[Summary], str]] = (
        _equivalence,
        requirement_lead,
        _chosen_relations,
        _chosen_model,
        _tests,
        _derived,
        _unknowns,
        _across_groups,
        _limits_of_agreement,
        _terms,
        _main_results,
        _precision,
    )
    return next(filter(None, (finding(summary) for finding in findings)), "")


def warnings(summary: Summary, notes: Sequence[str]) -> list[str]:
    """Give those that the page's `notes` leave out: of missing numbers, of many failures, and of warnings not shown."""
    if not has_any_estimate(summary):
        return []
    attempted, coefficients = summary["replicates"]["attempted"], ratios(summary)
    rows = {name: row for name, row in summary["estimates"].items() if name not in coefficients.values()}
    estimated = {name: row for name, row in rows.items() if has_estimate(row)}
    said = " ".join(note for note in notes if WARNING in note)
    lacking = {
        "no estimate of": [
            name for name in rows if name not in estimated and not _names(said, coefficients.get(name, name))
        ],
        "no interval for": [name for name, row in estimated.items() if row["status"] != "ok" and attempted],
        "no lower limit for": [name for name, row in estimated.items() if "lower" in row["unbounded"]],
        "no upper limit for": [name for name, row in estimated.items() if "upper" in row["unbounded"]],
    }
    parts = [f"{what} {listing(names, 4)}" for what, names in lacking.items() if names]
    found = [f"this run has {'; and '.join(parts)}."] if parts else []
    failed = {name: sum(row["failed"].values()) for name, row in estimated.items() if row["status"] == "ok"}
    if many := [name for name in failed if failed[name] > _MANY_FAILED * attempted]:
        counts = " to ".join(dict.fromkeys(f"{end(failed[name] for name in many):,}" for end in (min, max)))
        which = "" if len(many) == len(failed) else f" for {listing(many, 4)}"
        found.append(f"{counts} of the {attempted:,} replicates failed{which}, so an interval may be too narrow.")
    if unseen := [n for n, row in rows.items() if any(WARNING in note and note not in said for note in row["notes"])]:
        found.append(f"summary.json has further warnings, on {listing(unseen, 4)}.")
    return [WARNING + sentence for sentence in found]


def _names(text: str, name: str) -> bool:
    return re.search(rf"(?<!\w){re.escape(name)}(?!\w)", text) is not None


def ratios(summary: Summary) -> dict[str, str]:
    """Give the coefficient of each odds, rate or hazard ratio, by the ratio's name. A group's have its label first."""
    found = {}
    for name in summary["estimates"]:
        if (match := _RATIO.search(name)) and (own := name[: match.start()] + match[2]) in summary["estimates"]:
            found[name] = own
    return found


def _by_textbook(row: Summary) -> Summary:
    """With no bootstrap, the asymptotic interval is the one to state."""
    limits = {side: (row["asymptotic"] or {}).get(side) for side in ("lower", "upper")}
    return {**row, **limits, "status": "ok"} if any(end is not None for end in limits.values()) else row


def _stated(row: Summary, named: bool = True) -> str:
    """Such as '2.75 L/h (95% interval 2.31 to 3.20)', with the digits of the table."""
    row = with_infinities(row)
    text = " ".join(filter(None, [rounded(row["estimate"], precision(row)), row["unit"]]))
    kind = f"{percent(row['level'])} interval " if named else ""
    return text + (f" ({kind}{span(row['lower'], row['upper'], precision(row))})" if row["status"] == "ok" else "")


def _joined(parts: Iterable[str], most: int = 6) -> str:
    *others, last = parts = list(parts)
    return listing(parts, most) if len(parts) > most else " and ".join(filter(None, [", ".join(others), last]))


def _chosen_relations(summary: Summary) -> str:
    if not (selection := summary.get("selection")):
        return ""
    chose = f"The search chose {_joined(selection['final']) if selection['final'] else 'no covariate'}."
    if not selection["searches"]:
        return f"{chose} It was not repeated on resamples, so how firm that choice is remains unknown."
    return f"{chose} Repeated on resamples, it made just that choice in {selection['final_share']:.0%} of them."


def _chosen_model(summary: Summary) -> str:
    if not (search := summary.get("search")):
        return ""
    final = search["final"]["model"]
    chose = f"The best of the {len(search['models']):,} models tried is: {final}."
    if not search["searches"]:
        return f"{chose} The search was not repeated on resamples, so how firm that choice is remains unknown."
    share = sum(each["share"] for each in search["chosen"] if each["model"] == final)
    return f"{chose} Repeated on resamples, the search made just that choice in {share:.0%} of them."


def stated_verdicts(summary: Summary) -> dict[str, str]:
    """Give the facts in which the analysis states a verdict of its own, as of bioequivalence."""
    return {heading: text for heading, text in summary["facts"].items() if heading.partition(" ")[0] == "Verdict"}


def _equivalence(summary: Summary) -> str:
    return " ".join(stated_verdicts(summary).values())


def _tests(summary: Summary) -> str:
    coefficients = ratios(summary).values()
    tested = {n: r for n, r in summary["estimates"].items() if r.get("excludes_null") is not None}
    tested = {name: row for name, row in tested.items() if name not in coefficients and name != "intercept"}
    if len(tested) == 1:
        ((name, row),) = tested.items()
        rules = "rules" if row["excludes_null"] else "does not rule"
        return f"{name} is {_stated(row)}, which {rules} out {row['null']:g}."
    nulls = {row["null"] for row in tested.values()}
    if nulls == {int(bool(coefficients))} and (of_terms := _terms(summary)):
        return of_terms
    null = f"{nulls.pop():g}" if len(nulls) == 1 else "the null value"
    return _ruled_out(summary, {name: _side(row, row["null"]) for name, row in tested.items()}, null, "result")


def _terms(summary: Summary) -> str:
    """A regression's terms, each against no effect."""
    if summary["analysis"] != "regress" or "groups" in summary:
        return ""
    rows, own = summary["estimates"], ratios(summary)
    terms, null = own or {name: name for name in rows if name != "intercept"}, int(bool(own))
    kind = next(iter(own), "coefficient").partition("(")[0].replace("_", " ")
    if len(terms) == 1 and has_estimate(row := rows[name := next(iter(terms))]):
        return f"The {kind} of {terms[name]} is {_stated(row)}."
    shown = {terms[name]: _side(rows[name], null) for name in terms if rows[name]["status"] == "ok"}
    return _ruled_out(summary, shown, "1" if own else "zero", "term", f" of the {kind}" if own else "")


def _side(row: Summary, null: float) -> str:
    """Say on which side of a value the whole interval lies, if on either."""
    lower, upper = (with_infinities(row)[side] for side in ("lower", "upper"))
    return "above" if lower is not None and lower > null else "below" if upper is not None and upper < null else ""


def _ruled_out(summary: Summary, sides: dict[str, str], null: str, noun: str, of: str = "") -> str:
    if not sides:
        return ""
    start = f"The {percent(summary['interval']['level'])} interval{of}"
    names = {side: [name for name in sides if sides[name] == side] for side in ("above", "below", "")}
    if not (parts := [f"{side} {null} for {_joined(own, 4)}" for side, own in names.items() if side and own]):
        return f"{start} holds {null} for every {noun}. That does not show that there is no effect."
    others = f" For {_joined(names[''], 3)} it holds {null}, which does not rule out an effect." if names[""] else ""
    return f"{start} lies {', and '.join(parts)}.{others}"


def _derived(summary: Summary) -> str:
    """What the user defined is what the user wants."""
    rows, defined = summary["estimates"], summary["provenance"]["settings"].get("derive", ())
    names = [name for text in defined if (name := text.partition("=")[0].strip()) in rows and has_estimate(rows[name])]
    return _each_stated(summary, names[-_FEW:]) if names else ""


def _unknowns(summary: Summary) -> str:
    """The samples that were read from a standard curve."""
    rows = [with_infinities(row) for name, row in summary["estimates"].items() if _UNKNOWN.search(name)]
    if summary["analysis"] != "curve" or "groups" in summary and "x" in summary["groups"]["levels"] or not rows:
        return ""
    read = sorted((r for r in rows if has_estimate(r) and math.isfinite(r["estimate"])), key=lambda r: r["estimate"])
    start = f"The curve gives a value for {len(read):,} of {counted(len(rows), 'unknown sample')}"
    if len(read) < 2:
        return f"{start}: {_stated(read[0])}." if read else f"{start}."
    return f"{start}, from {_stated(read[0])} to {_stated(read[-1], False)}."


def _across_groups(summary: Summary) -> str:
    rows, (column, names) = summary["estimates"], grouping(summary)
    plain, own_ratios = list(dict.fromkeys(key for own in names.values() for key in own)), ratios(summary)
    preferred = [key for keys in _MAIN for key in keys if key in plain and "groups" in summary]
    preferred += [key for own in names.values() for key, name in own.items() if name in own_ratios]
    main = next(iter([*preferred, *(key for key in plain if key != "intercept"), *plain]), "")
    own = {level: with_infinities(rows[each[main]]) for level, each in names.items() if main in each}
    ranked = sorted((level for level in own if has_estimate(own[level])), key=lambda level: own[level]["estimate"])
    if len(ranked) < 2:
        return ""
    low, high = ranked[0], ranked[-1]
    least = f"{_stated(own[low])} for {column} {low}"
    most = f"{_stated(own[high], own[low]['status'] != 'ok')} for {column} {high}"
    many = counted(len(ranked), "group" if "groups" in summary else "feature")
    return (
        f"{main} is {least}, and {most}." if len(ranked) == 2 else f"Over {many}, {main} runs from {least}, to {most}."
    )


def _limits_of_agreement(summary: Summary) -> str:
    rows = {name: row for name, row in summary["estimates"].items() if has_estimate(row)}
    for names, noun in (("ratio lower_ratio upper_ratio", "ratio"), ("bias lower_limit upper_limit", "difference")):
        if set(names.split()) <= rows.keys() and summary["analysis"] == "agree":
            mean, *limits = (with_infinities(rows[name]) for name in names.split())
            low, high = (rounded(row["estimate"], precision(row)) for row in limits)
            given, sign = summary["provenance"]["estimator"], "over" if noun == "ratio" else "less"
            which = f", {given['second']} {sign} {given['first']}," if given.get("first") else ""
            single = f"about 95% of single {noun}s lie between {low} and {high}"
            return f"The mean {noun}{which} is {_stated(mean)}, and {single}."
    return ""


def _main_results(summary: Summary) -> str:
    names = [name for name, row in summary["estimates"].items() if has_estimate(row)]
    if len(names) <= _FEW:
        return _each_stated(summary, names)
    if "subjects" in summary.get("fit", {}):
        return ""
    main = next((keys for keys in _MAIN if set(keys) <= set(names)), () if "fit" in summary else names[:2])
    return _each_stated(summary, main) if main else ""


def _each_stated(summary: Summary, names: Sequence[str]) -> str:
    return _joined(f"{name} is {_stated(summary['estimates'][name], not k)}" for k, name in enumerate(names)) + "."


def _precision(summary: Summary) -> str:
    """The range of the relative errors, which say nothing of a result that could be zero."""
    rows = {name: with_infinities(row) for name, row in summary["estimates"].items() if has_estimate(row)}
    errors = {name: row["se"] or (row["asymptotic"] or {}).get("se") for name, row in rows.items()}
    vague = [name for name, row in rows.items() if row["status"] == "ok" and not _side(row, 0)]
    shares = {
        name: 100 * se / abs(rows[name]["estimate"])
        for name, se in errors.items()
        if se and rows[name]["estimate"] and math.isfinite(se + rows[name]["estimate"]) and name not in vague
    }
    converged = "The fit converged. " if summary.get("fit", {}).get("converged") else ""
    zero = f"The data do not rule out zero for {_joined(vague, 4)}." if vague else ""
    if len(shares) < 2:
        return f"{converged}The table has {counted(len(rows), 'estimate')}. {zero}".strip()
    best, worst = min(shares, key=shares.__getitem__), max(shares, key=shares.__getitem__)
    least, most = (f"{two_digits(shares[name])}% ({name})" for name in (best, worst))
    spread = f"relative standard errors run from {least} to {most}."
    return converged + (f"{zero} The other {spread}" if vague else f"The {spread}")
