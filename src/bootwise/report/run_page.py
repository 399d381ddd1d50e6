"""The sections of a run's report, in the order that a reviewer needs them."""

from collections.abc import Sequence

from bootwise.core.errors import listing
from bootwise.core.numbers import percent, two_digits
from bootwise.core.reasons import Reasons
from bootwise.report.failures import absent_patterns, pattern_notes
from bootwise.report.methods import methods_paragraph
from bootwise.report.search import search_sections
from bootwise.report.sections import Grid, Section, Summary
from bootwise.report.selection import selection_sections
from bootwise.report.view import (
    all_notes,
    attempts,
    group_grid,
    has_any_estimate,
    headline_facts,
    judges_many,
    meeting_grid,
    page_row,
    read,
    requirement_lead,
    row_word,
    units_as_drawn,
    with_infinities,
    without_failed_fits,
)
from bootwise.resampling.figures import Figure

_HEADLINE, _MOST_ROWS, _MOST_RUNS = 24, 6000, 20
_DETAIL = (
    "CV%",
    "SE",
    "Asymptotic SE",
    "%RSE",
    "Asymptotic",
    "Null",
    "p",
    "Permutation p",
    "Infinite replicates",
    "Valid replicates",
)
_TOGETHER = "The intervals are simultaneous: that share of studies would have every result inside its interval."
_FLAGS = {
    "at_boundary": "An estimate lay on a bound, such as a variance of zero. Dropping these would bias the interval.",
    "restarted": "The fit failed from the original estimates, and was tried from other starts on the same draw.",
    "stalled": "A fall in the objective was still predicted, but no step found one, as at a corner that a lag makes. "
    "A lower point may lie near by.",
}


def run_sections(summary: Summary, figures: Sequence[Figure], reasons: Reasons) -> list[Section]:
    """Lay out the page. `reasons` has the estimator's words for the failures that the summary counts."""
    summary, bootstrapped = without_failed_fits(summary), bool(summary["replicates"]["attempted"])
    look = [figure for figure in figures if figure.of_data]
    meaning = Section("What this means, and what it does not show", paragraphs=_meaning(summary))
    return [
        found(summary),
        *([Section("A first look", figures=look)] if look else []),
        *selection_sections(summary, every_trial=True),
        *search_sections(summary, every_model=True),
        _drawn(summary),
        *([_attempts(summary, reasons)] if bootstrapped else []),
        *_each_group(summary),
        *([_estimates(summary)] if summary["estimates"] else []),
        *([_monte_carlo(summary)] if bootstrapped else []),
        *_figures(summary, [figure for figure in figures if not figure.of_data]),
        *([meaning] if summary["estimates"] else []),
        Section("Methods paragraph", paragraphs=[methods_paragraph(summary)]),
        _provenance(summary),
    ]


def summary_sections(summary: Summary, figures: Sequence[Figure]) -> list[Section]:
    """Give the parts of the page that change with the rule for intervals."""
    summary = without_failed_fits(summary)
    return [
        found(summary),
        _estimates(summary),
        *_figures(summary, figures),
        Section("Methods paragraph", paragraphs=[methods_paragraph(summary)]),
    ]


def found(summary: Summary) -> Section:
    """Give the first results, with the run's notes."""
    summary = without_failed_fits(summary)
    rows = [page_row(name, row, summary) for name, row in list(summary["estimates"].items())[:_HEADLINE]]
    grid = Grid.of([{heading: cell for heading, cell in row.items() if heading not in _DETAIL} for row in rows])
    count = len(summary["estimates"])
    lead = requirement_lead(summary)
    if count > _HEADLINE and judges_many(summary):
        return Section(
            "What was found", headline_facts(summary), meeting_grid(summary, _HEADLINE), all_notes(summary), lead=lead
        )
    if count > _HEADLINE:
        lead = f"{lead} These are the first {_HEADLINE} of {count:,} results.".strip()
    return Section("What was found", headline_facts(summary), grid, all_notes(summary), lead=lead)


def _figures(summary: Summary, figures: Sequence[Figure]) -> list[Section]:
    return [Section("Figures", figures=figures)] if figures and has_any_estimate(summary) else []


def _drawn(summary: Summary) -> Section:
    design, fit = summary["design"], summary.get("fit", {})
    strata = [f"{label} ({size:,})" for label, size in (design["strata"] or {}).items()]
    facts = {
        "Data": read(design),
        "Rows kept": design["where"],
        "Unit": f"each {row_word(design)}"
        if design["unit"] == "row"
        else f"{design['unit']}, whose rows stay together",
        "Clusters": f"{design['clusters']:,} of {design['cluster']}" if design["cluster"] else "none",
        "Strata": f"{' and '.join(design['strata_columns'])}: {listing(strata, 20)}" if strata else "none",
    }
    if summary["replicates"]["attempted"]:
        facts["Scheme"] = f"{design['scheme']}: {units_as_drawn(design)}"
        facts["Refitted"] = "every estimated quantity, in every replicate"
    if "fixed" in fit:
        fixed = ", ".join(f"{name} = {value:g}" for name, value in fit["fixed"].items())
        facts["Held fixed"] = f"{fixed}. Their uncertainty is in no interval." if fixed else "nothing"
    return Section("What was drawn", {heading: text for heading, text in facts.items() if text})


def _attempts(summary: Summary, reasons: Reasons) -> Section:
    explained = {cause.name: cause.explanation for cause in reasons.values()}
    counts, patterns = summary["replicates"], summary["failure_patterns"]
    partly: dict[str, int] = {}
    for row in summary["estimates"].values():
        for reason in row["failed"].keys() - counts["failed"].keys():
            partly[reason] = max(partly.get(reason, 0), row["failed"][reason])
    facts = {"All attempts": attempts(summary)}
    facts |= {reason: f"{count:,} failed. {explained[reason]}" for reason, count in counts["failed"].items()}
    facts |= {why: f"Up to {n:,} invalid for some results. {explained[why]}" for why, n in sorted(partly.items())}
    facts |= {flag: f"{count:,} flagged. {_FLAGS[flag]}" for flag, count in counts["flagged"].items()}
    valid = summary.get("fit", {}).get("convergence", "A result is valid where it is defined, even if it is infinite.")
    gate = (
        "A failed replicate is counted, and never replaced. An interval is withheld when fewer than "
        f"{percent(summary['interval']['min_valid'])} of the replicates are valid for it."
    )
    paragraphs = [f"{valid} {gate}", *absent_patterns(patterns)]
    return Section("Attempts and failures", facts, None, pattern_notes(patterns), paragraphs)


def _each_group(summary: Summary) -> list[Section]:
    grid = group_grid(summary, _MOST_ROWS) if len(summary["estimates"]) > _HEADLINE else None
    lead = f"Each estimate has its {percent(summary['interval']['level'])} interval in brackets."
    return [Section("Each group", grid=grid, lead=lead)] if grid else []


def _estimates(summary: Summary) -> Section:
    rows = [page_row(name, row, summary) for name, row in list(summary["estimates"].items())[:_MOST_ROWS]]
    lead = "Each estimate is that of the original data."
    if summary["replicates"]["attempted"]:
        lead += " SE is the standard deviation of the replicates."
    if any(row["infinite_replicates"] for row in summary["estimates"].values()):
        lead += " Replicates that were infinite are ranked with the others."
    if any(row["asymptotic"] for row in summary["estimates"].values()):
        lead += " The asymptotic interval is the large-sample formula's, and uses no replicate."
    if len(summary["estimates"]) > _MOST_ROWS:
        lead += f" These are the first {_MOST_ROWS:,} results. summary.json has them all."
    return Section("Estimates", grid=Grid.of(rows), lead=lead)


def _monte_carlo(summary: Summary) -> Section:
    rows = [
        {
            "Result": name,
            "Bootstrap bias": two_digits(with_infinities(row)["bias"]),
            "Error of the bias": two_digits(row["monte_carlo_error"]["mean"]),
            "Error of the lower limit": two_digits(row["monte_carlo_error"]["lower"]),
            "Error of the upper limit": two_digits(row["monte_carlo_error"]["upper"]),
            "Limit at the last replicate": "yes" if row["tail_limited"] else "",
        }
        for name, row in list(summary["estimates"].items())[:_MOST_ROWS]
    ]
    lead = (
        "How far each number would move with another seed, as a standard deviation. More replicates make this "
        "smaller. They do not make the study larger, or the intervals narrower."
    )
    return Section("Monte Carlo error", grid=Grid.of(rows), lead=lead)


def _meaning(summary: Summary) -> list[str]:
    level, design = percent(summary["interval"]["level"]), summary["design"]
    word = "clusters" if design["cluster"] else f"{row_word(design)}s" if design["unit"] == "row" else "units"
    paragraphs = [
        f"{level} is the long-run coverage at which the procedure aims: over many studies like this one, about {level} "
        "of such intervals would hold the true value. It is not the probability that this one does, and in a small "
        "study the true coverage can be lower. "
        + (_TOGETHER if "simultaneous" in summary["interval"] else "Each interval is for one result alone."),
        f"The intervals take the {word} to be independent, and a fair sample of the population of interest. They "
        "show the uncertainty that comes from sampling. They do not show bias in the design, in the measurements or "
        "in the choice of rows.",
    ]
    if "fit" in summary:
        paragraphs.append(
            "A narrow interval shows that an estimate is stable. It does not show that the model is right: a wrong "
            "model can have the narrowest intervals. The model's fit to the data is a separate question, for "
            "bootwise check and bootwise compare. bootwise coverage measures the coverage in this design."
        )
    return paragraphs


def _provenance(summary: Summary) -> Section:
    record = summary["provenance"]
    order, own = record["unit_order"], dict(record["estimator"])
    code = [own.pop(key) for key in ("source", "simulate") if key in own]
    facts = {
        "Seed": str(record["seed"]),
        "Generator": record["generator"],
        **{f"SHA-256, {key[:-7].replace('_', ' ')}": record[key] for key in record if key.endswith("_sha256")},
        "Order of units": order if isinstance(order, str) else listing(order, 60),
        "Estimator": _options(own),
        "Settings": _options(record["settings"]),
        "Written plan": _options(record.get("written_plan", {})),
        "Extends": _options(record.get("extends", {})),
        "Versions": ", ".join(f"{name} {number}" for name, number in record["versions"].items()),
        "Platform": record["platform"],
        "Run": f"from {record['started']} to {record['finished']}",
    }
    earlier = [
        {"Earlier run": each["run"], "Time": each["time"], "It had": _differences(each["differs"])}
        for each in summary["history"][-_MOST_RUNS:]
    ]
    lead = "bootwise replay runs this again from its folder, and compares."
    return Section("Provenance", {k: text for k, text in facts.items() if text}, Grid.of(earlier), lead=lead, code=code)


def _differences(differs: Summary) -> str:
    """Another run's test of rows may name a subject by a column that this run knows nothing of."""
    return _options({**differs, "where": "another test"} if differs.get("where") else differs, every=True)


def _options(options: Summary, every: bool = False) -> str:
    return "; ".join(f"{key} = {given}" for key, given in options.items() if every or given not in (None, [], {}))
