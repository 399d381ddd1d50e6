"""The sections of a run's report: the answer, what bears it out, and the record of how it was reached."""

from collections.abc import Sequence

from bootwise.core.errors import counted, listing
from bootwise.core.numbers import percent
from bootwise.core.reasons import Reasons, in_words
from bootwise.report.failures import absent_patterns, pattern_notes
from bootwise.report.methods import methods_paragraph
from bootwise.report.run_tables import RunTables
from bootwise.report.search import search_sections
from bootwise.report.sections import Grid, Section, Summary
from bootwise.report.selection import selection_sections
from bootwise.report.verdict import stated_verdicts, verdict, warnings
from bootwise.report.view import (
    all_notes,
    attempts,
    has_any_estimate,
    headline_facts,
    row_word,
    unit_word,
    validation_facts,
    without_failed_fits,
)
from bootwise.resampling.figures import Figure

_MOST_RUNS = 20
_BEFORE_GROUPS = ("unknowns", "curves", "kaplan-meier")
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
    tables, look = RunTables.of(summary), [figure for figure in figures if figure.of_data]
    return [
        _found(tables),
        Section("About these results", _about(summary)),
        *tables.others,
        *selection_sections(summary, every_trial=True),
        *search_sections(summary, every_model=True),
        Section("A first look at the data", figures=look),
        _figures(summary, [figure for figure in figures if not figure.of_data]),
        Section(
            "What this means, and what it does not show", paragraphs=_meaning(summary) if summary["estimates"] else []
        ),
        Section("Methods", paragraphs=[methods_paragraph(summary)]),
        *([_attempts(summary, reasons), tables.details()] if bootstrapped else []),
        _provenance(summary),
    ]


def summary_sections(summary: Summary, figures: Sequence[Figure]) -> list[Section]:
    """Give the parts of the page that change with the rule for intervals."""
    summary = without_failed_fits(summary)
    tables, methods = RunTables.of(summary), Section("Methods", paragraphs=[methods_paragraph(summary)])
    return [_found(tables), *tables.others, _figures(summary, figures), methods]


def _found(tables: RunTables) -> Section:
    summary = tables.summary
    given, notes = {*_about(summary), *stated_verdicts(summary)}, all_notes(summary)
    facts = {key: text for key, text in headline_facts(summary).items() if key not in given} | _design(summary)
    remarks = [" ".join(said)] if (said := [*tables.remarks, *_basis(summary)]) else []
    return Section("", facts, tables.main, [*warnings(summary, notes), *notes], remarks, lead=verdict(summary))


def _basis(summary: Summary) -> list[str]:
    """Say under the table what its intervals rest on, and what they cannot show."""
    design, counts = summary["design"], summary["replicates"]
    if not has_any_estimate(summary):
        return []
    drawn = counted(design["clusters"] or design["units"], "cluster" if design["cluster"] else unit_word(design))
    valid = "" if counts["valid"] == counts["attempted"] else f"the {counts['valid']:,} valid of "
    sentences = [
        f"The intervals are from {valid}{counted(counts['attempted'], 'bootstrap replicate')} of {drawn}."
        if counts["attempted"]
        else f"The data have {drawn}. No bootstrap was run, so any interval is the large-sample formula's."
    ]
    if "nca" in summary and not summary["provenance"]["estimator"]["sparse"]:
        sentences.insert(0, "A parameter's estimate is its geometric mean, unless marked.")
    if any(row.get("naive") for row in summary["estimates"].values()):
        sentences.append("They allow for the search, which a naive interval ignores.")
    if left_out := sum(design["rows_left_out"].values()):
        why = listing(design["rows_left_out"], 3)
        sentences.append(
            f"{counted(left_out, row_word(design))} {'was' if left_out == 1 else 'were'} left out ({why})."
        )
    if "fit" in summary:
        sentences.append("A narrow interval does not show that the model is right.")
    return sentences


def _about(summary: Summary) -> dict[str, str]:
    """The estimator's own facts, such as the objective, but for any that the verdict has given."""
    given = stated_verdicts(summary)
    return {key: text for key, text in summary["facts"].items() if key not in given} | validation_facts(summary)


def _figures(summary: Summary, figures: Sequence[Figure]) -> Section:
    """The main figure is that of the unknown samples or of the groups' curves, and not their forest plot."""
    first = _BEFORE_GROUPS if "groups" in summary else _BEFORE_GROUPS[:1]
    ordered = sorted(figures, key=lambda figure: first.index(figure.name) if figure.name in first else len(first))
    return Section("More figures", figures=ordered if has_any_estimate(summary) else [])


def _design(summary: Summary) -> dict[str, str]:
    design, fit = summary["design"], summary.get("fit", {})
    strata = [f"{label} ({size:,})" for label, size in (design["strata"] or {}).items()]
    facts = {
        "Rows kept": design["where"],
        "Unit": f"each {row_word(design)}"
        if design["unit"] == "row"
        else f"{design['unit']}, whose rows stay together",
        "Clusters": f"{design['clusters']:,} of {design['cluster']}" if design["cluster"] else "none",
        "Strata": f"{' and '.join(design['strata_columns'])}: {listing(strata, 20)}" if strata else "none",
    }
    if summary["replicates"]["attempted"]:
        facts["Scheme"] = design["scheme"]
        facts["Refitted"] = "every estimated quantity, in every replicate"
    if "fixed" in fit:
        fixed = ", ".join(f"{name} = {value:g}" for name, value in fit["fixed"].items())
        facts["Held fixed"] = f"{fixed}. Their uncertainty is in no interval." if fixed else "nothing"
    return {heading: text for heading, text in facts.items() if text}


def _attempts(summary: Summary, reasons: Reasons) -> Section:
    explained = {cause.name: cause.explanation for cause in reasons.values()}
    counts, patterns = summary["replicates"], summary["failure_patterns"]
    partly: dict[str, int] = {}
    for row in summary["estimates"].values():
        for reason in row["failed"].keys() - counts["failed"].keys():
            partly[reason] = max(partly.get(reason, 0), row["failed"][reason])
    facts = {"All attempts": attempts(summary)}
    facts |= {_heading(reason): f"{count:,} failed. {explained[reason]}" for reason, count in counts["failed"].items()}
    facts |= {
        _heading(why): f"Up to {n:,} invalid for some results. {explained[why]}" for why, n in sorted(partly.items())
    }
    facts |= {_heading(flag): f"{count:,} flagged. {_FLAGS[flag]}" for flag, count in counts["flagged"].items()}
    valid = summary.get("fit", {}).get("convergence", "A result is valid where it is defined, even if it is infinite.")
    gate = (
        "A failed replicate is counted, and never replaced. An interval is withheld when fewer than "
        f"{percent(summary['interval']['min_valid'])} of the replicates are valid for it."
    )
    paragraphs = [f"{valid} {gate}", *absent_patterns(patterns)]
    return Section("Attempts and failures", facts, None, pattern_notes(patterns), paragraphs, role="record")


def _heading(code: str) -> str:
    return in_words(code).capitalize()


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
    return Section(
        "Provenance",
        {k: text for k, text in facts.items() if text},
        Grid.of(earlier),
        lead=lead,
        code=code,
        role="record",
    )


def _differences(differs: Summary) -> str:
    """Another run's test of rows may name a subject by a column that this run knows nothing of."""
    return _options({**differs, "where": "another test"} if differs.get("where") else differs, every=True)


def _options(options: Summary, every: bool = False) -> str:
    return "; ".join(f"{key} = {given}" for key, given in options.items() if every or given not in (None, [], {}))
