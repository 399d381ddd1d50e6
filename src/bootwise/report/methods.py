"""The methods paragraph: what was done, with the run's own numbers, in words that can go into a paper."""

from bootwise.core.errors import counted, listing
from bootwise.core.numbers import percent
from bootwise.core.reasons import causes
from bootwise.report.p_values import p_sentences
from bootwise.report.references import REFERENCES, referenced
from bootwise.report.search import search_sentences
from bootwise.report.sections import Summary
from bootwise.report.selection import selection_sentences
from bootwise.report.view import has_failed, level_of_each, required, row_word, unit_word, units, without_failed_fits

_DRAWS = {
    "case": "drew {n} with replacement{within}",
    "balanced": "drew {n} with replacement{within}, balanced so that each was drawn equally often over the run",
    "bayesian": "gave the {n} Dirichlet weights{within} (the Bayesian bootstrap)",
    "two-stage": "drew {n} with replacement{within}, and then the units within each",
    "parametric": "simulated new responses from the fit, on the original design (a parametric bootstrap)",
    "residual": "added resampled residuals to the fit, on the original design (a residual bootstrap)",
    "wild": "gave the residuals of each of the {n} a random sign (a wild bootstrap)",
}
_INTERVALS = {
    "bca": "bias-corrected and accelerated (BCa)",
    "bc": "bias-corrected (BC)",
    "percentile": "percentile",
    "basic": "basic (reverse percentile)",
    "normal": "normal, with the bootstrap standard error",
    "studentized": "studentized (bootstrap-t), with jackknife standard errors",
    "double": "percentile, calibrated by a double bootstrap with {inner} inner replicates",
}


def methods_paragraph(summary: Summary) -> str:
    """Say what was estimated, what was drawn, what failed, and which intervals were given."""
    summary = without_failed_fits(summary)
    intervals = [*interval_sentences(summary), *_infinities(summary)] if summary["replicates"]["attempted"] else []
    return " ".join(
        [
            bootstrap_sentences(summary),
            *selection_sentences(summary),
            *search_sentences(summary),
            *intervals,
            *p_sentences(summary),
        ]
    )


def bootstrap_sentences(summary: Summary) -> str:
    """Say what was estimated, what was drawn and what failed."""
    record, counts = summary["provenance"], summary["replicates"]
    software = f"bootwise {record['versions']['bootwise']}"
    if not counts["attempted"]:
        return " ".join([summary["procedure"], *_rows(summary), f"The software was {software}. No bootstrap was run."])
    opening = f"Uncertainty was estimated from {counted(counts['attempted'], 'bootstrap replicate')}"
    parts = [summary["procedure"], *_rows(summary), f"{opening} ({software}, seed {record['seed']})."]
    return " ".join([*parts, _draws(summary), *_failures(summary)])


def _rows(summary: Summary) -> list[str]:
    design, fit = summary["design"], summary.get("fit", {})
    sentences = ["The fit did not converge."] if has_failed(fit) else []
    if fixed := fit.get("fixed"):
        sentences.append(f"The model had {', '.join(f'{name} fixed at {value:g}' for name, value in fixed.items())}.")
    text = f"The data were {counted(design['rows'], row_word(design))}"
    if design["unit"] != "row":
        text += f" from {counted(design['units'], unit_word(design))} ({design['unit']})"
    if "samples" in design:
        text = f"The data were {units(design)}"
    left_out = [
        f"{count:,} that did not meet {design['where']}" if why == "where" else f"{count:,} ({why})"
        for why, count in design["rows_left_out"].items()
    ]
    return [*sentences, text + (f", after leaving out {' and '.join(left_out)}." if left_out else ".")]


def _draws(summary: Summary) -> str:
    design = summary["design"]
    n = counted(design["units"], ("" if design["unit"] == "row" else "whole ") + unit_word(design))
    if design["cluster"]:
        n = f"{counted(design['clusters'], 'cluster')} ({design['cluster']})"
    if "samples" in design:
        n = f"{design['units']:,} values"
    if "block" in design:
        n += f" in circular blocks of {design['block']:,} consecutive ones (Politis and Romano 1992),"
    within = f" within {len(design['strata'] or ()):,} strata of {' and '.join(design['strata_columns'])}"
    apart = " within each sample, which kept its size" if "samples" in design else ""
    draws = _DRAWS[design["scheme"]].format(n=n, within=within if design["strata"] else apart)
    given = f", as listed in {design['resamples']}" if design["resamples"] else ""
    return f"Each replicate {draws}{given}, and every result was estimated again from it."


def _failures(summary: Summary) -> list[str]:
    counts, excluded = summary["replicates"], summary["provenance"]["settings"]["exclude"]
    failed = counts["attempted"] - counts["valid"]
    sentences = ["No replicate failed."]
    if failed:
        share = f"{failed / counts['attempted']:.1%}"
        sentences = [
            f"Of the replicates, {failed:,} ({share}) failed ({causes(counts['failed'])}). They were not replaced, so "
            f"the results are conditional on the other {counts['valid']:,}."
        ]
    valid = [row["valid"] for row in summary["estimates"].values() if row["status"] != "not_run"]
    if fewer := [count for count in valid if count < counts["valid"]]:
        sentences.append(f"For {counted(len(fewer), 'result')}, fewer were valid (at least {min(fewer):,}).")
    flagged = {
        "at_boundary": "had an estimate on a boundary",
        "restarted": "needed another start",
        "stalled": "stopped where no step lowered the objective although its gradient was not zero",
    }
    for flag, what in flagged.items():
        if count := counts["flagged"].get(flag):
            fate = "counted as failed" if flag in excluded else "not dropped for that"
            sentences.append(f"Replicates that {what} ({count:,}) were {fate}.")
    return sentences


def interval_sentences(summary: Summary) -> list[str]:
    """Say which intervals the summary's estimates have."""
    rule, withheld = summary["interval"], []
    by_method: dict[str, list[str]] = {}
    for name, row in summary["estimates"].items():
        if row["status"] == "ok":
            by_method.setdefault(_method_words(row["method_parts"], summary), []).append(name)
        else:
            withheld.append(name)
    sentences: list[str] = []
    sides = "" if rule["side"] == "both" else f"one-sided ({rule['side']} limit) "
    for words, names in sorted(by_method.items(), key=lambda each: -len(each[1])):
        opening = f"For {listing(names)} they" if sentences else f"The {sides}{percent(rule['level'])} intervals"
        sentences.append(f"{opening} are {words}.")
    if by_method and (stretches := summary.get("design", {}).get("stretches")):
        sentences.append(f"The jackknife and the degrees of freedom took {stretches:,} consecutive stretches as units.")
    for reference, names in referenced(summary["estimates"]).items():
        which = "Each" if len(names) == len(summary["estimates"]) else f"For {listing(names, 8)}, each"
        sentences.append(f"{which} limit is the farther of that and the limit of {reference.full}.")
    if family := rule.get("simultaneous"):
        sentences.append(
            f"The intervals are simultaneous for {counted(family['results'], 'result')}: each has the level of "
            f"{level_of_each(family)}, which was set by the largest standardised deviation among results with the "
            "replicates' correlations."
        )
    if "require" in summary:
        sentences.append(f"The requirement {required(summary)} was taken as met where the whole interval met it.")
    return sentences + ([f"No interval is given for {listing(withheld)}."] if withheld else [])


def _method_words(parts: Summary, summary: Summary) -> str:
    if parts["resampled"] is None:
        return f"from {REFERENCES[parts['references'][0]].full} alone"
    words = _INTERVALS[parts["resampled"]].format(inner=summary["provenance"]["settings"]["inner"])
    return words + (", widened for the sample size (Hesterberg 2015)" if parts["expanded"] else "")


def _infinities(summary: Summary) -> list[str]:
    rows, sentences = summary["estimates"], []
    if infinite := [name for name, row in rows.items() if "estimate" in row["infinite"]]:
        sentences.append(f"The estimate is infinite for {listing(infinite)}.")
    counts = {name: row["infinite_replicates"] for name, row in rows.items() if row["infinite_replicates"]}
    if counts:
        tally = listing(f"{count:,} for {name}" for name, count in counts.items())
        sentences.append(f"Replicates that were infinite ({tally}) were kept, and ranked with the others.")
    for side in ("lower", "upper"):
        if names := [name for name, row in rows.items() if side in row["infinite"]]:
            sentences.append(f"There is no finite {side} limit for {listing(names)}.")
    return sentences
