"""The footnotes that every table has: the data, the intervals, the tests, and the cautions."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from operator import attrgetter

from bootwise.core.errors import counted, listing
from bootwise.core.notes import Note, verbatim
from bootwise.core.reasons import causes, in_words
from bootwise.report.by_group import has_estimate
from bootwise.report.cautions import caution
from bootwise.report.references import REFERENCES, method_names
from bootwise.report.sections import Summary
from bootwise.report.view import has_failed, level_of_each, requirement_lead, row_word, unit_word
from bootwise.resampling.subgroups.fits import GroupedFit
from bootwise.runs.records.summary import rule_notes, run_notes
from bootwise.runs.results.outcome import Outcome
from bootwise.tools.table.cells import Results
from bootwise.tools.table.contents import TableEntry, group_title

_RESAMPLES = {
    "case": "bootstrap resamples of the {units}",
    "balanced": "balanced bootstrap resamples of the {units}",
    "bayesian": "Bayesian bootstrap resamples of the {units}",
    "two-stage": "two-stage bootstrap resamples of the {units}",
    "parametric": "parametric bootstrap resamples",
    "residual": "residual bootstrap resamples",
    "wild": "wild bootstrap resamples",
}
_SIDES = {"both": "two-sided", "lower": "one-sided, for a greater value", "upper": "one-sided, for a lesser value"}
_MOST_NOTES = 20


def on_data(summary: Summary, sample: str) -> str:
    """`sample` is the size of the data, if the analysis has its own words for that."""
    design = summary["design"]
    rows = "observation" if row_word(design) == "row" else row_word(design)
    if "samples" in design:
        sample = "independent samples of " + listing(f"{n:,} ({name})" for name, n in design["samples"].items())
    elif not sample:
        sample = counted(design["rows"], rows)
        sample += "" if design["unit"] == "row" else f" from {_units(design)}"
    if design["cluster"]:
        sample += f" in {counted(design['clusters'], 'cluster')} ({design['cluster']})"
    chosen = f", restricted to {design['where']}" if design["where"] else ""
    missing = [
        f"{counted(n, row_word(design))} ({why})" for why, n in design["rows_left_out"].items() if why != "where"
    ]
    return f"The data were {sample}{chosen}." + (f" Left out: {listing(missing)}." if missing else "")


def _units(design: Summary) -> str:
    word = unit_word(design)
    return counted(design["units"], word) + (f" ({design['unit']})" if word == "unit" else "")


def on_intervals(summary: Summary, rows: Sequence[Summary]) -> str:
    """Say where the intervals of these rows come from, and how many resamples failed."""
    design, counts, rule = summary["design"], summary["replicates"], summary["interval"]
    if not counts["attempted"]:
        given = any(row["asymptotic"] for row in rows)
        return "Standard errors and CIs are the conventional (model-based) ones, with no bootstrap." if given else ""
    units = "observations" if design["unit"] == "row" else f"{unit_word(design)}s"
    units = (
        "clusters" if design["cluster"] else f"series, in blocks of {design['block']:,}" if "block" in design else units
    )
    source = f"{counts['attempted']:,} " + _RESAMPLES[design["scheme"]].format(units=units)
    if design["strata"] and "block" not in design:
        source += f", stratified by {' and '.join(design['strata_columns'])}"
    parts = [row["method_parts"] for row in rows if row["status"] == "ok"]
    bounds = dict.fromkeys(REFERENCES[kind].brief for each in parts if each["resampled"] for kind in each["references"])
    least = f", and no narrower than a small-sample interval ({'; '.join(bounds)})" if bounds else ""
    sentences = [f"Uncertainty is from {source}.", *([f"CIs are by {method_names(rows)}{least}."] if parts else [])]
    if parts and rule["side"] != "both":
        sentences.append("They are one-sided.")
    if parts and (family := rule.get("simultaneous")):
        sentences.append(f"They hold for {family['results']:,} results at once, each at {level_of_each(family)}.")
    failed = counts["attempted"] - counts["valid"]
    if failed:
        sentences.append(f"Of the resamples, {failed:,} failed ({causes(counts['failed'])}) and were left out.")
    elif not any(row["failed"] for row in rows):
        sentences.append("No resample failed.")
    return " ".join(sentences)


def on_tests(summary: Summary, nulls: Sequence[str], tested: bool) -> str:
    """`nulls` are the null values that the table's p-values test, on its own scale."""
    sentences = [requirement_lead(summary)]
    if tested:
        null = f" for a null value of {nulls[0]}" if len(nulls) == 1 else ""
        adjusted = ", adjusted for multiplicity" if "simultaneous" in summary["interval"] else ""
        sentences.append(
            f"P values{null} ({_SIDES[summary['interval']['side']]}{adjusted}) are from inverting the CIs."
        )
    if test := summary.get("permutation"):
        count = f"all {test['arrangements']:,}" if test["exact"] else f"{test['arrangements']:,} random"
        sentences.append(f"Permutation P values (two-sided) are from {count} arrangements of {test['column']}.")
    return " ".join(filter(None, sentences))


def on_results(summary: Summary, results: Results, entries: Sequence[TableEntry]) -> list[str]:
    """Each caution once, after the results that it is about."""
    about: dict[str, list[TableEntry]] = {}
    whole, estimated = summary["replicates"]["failed"], [entry for entry in entries if entry.fixed is None]
    for entry in estimated:
        own = _on_one(results.rows[entry.name], results.notes[entry.name])
        if (failed := results.rows[entry.name]["failed"]) and failed != whole:
            own.append(f"{counted(sum(failed.values()), 'resample')} gave no value ({causes(failed)}).")
        for text in dict.fromkeys(filter(None, own)):
            about.setdefault(text, []).append(entry)
    said: dict[str, list[str]] = {}
    for text, some in list(about.items())[:_MOST_NOTES]:
        said.setdefault(_which(some, estimated), []).append(text.removesuffix("."))
    texts, more = [f"{which}: {'; '.join(own)}." for which, own in said.items()], len(about) - _MOST_NOTES
    return texts + ([f"Further cautions ({more:,}) apply to single estimates."] if more > 0 else [])


def _on_one(row: Summary, notes: Sequence[Note]) -> list[str]:
    """Words that a folder saved are sentences, and here they follow a colon."""
    if has_estimate(row):
        return [text[:1].lower() + text[1:] for text in (caution(note, {}) for note in notes)]
    given = [text for note in notes if note.code != "core.verbatim" and (text := caution(note, {}))]
    return given or [f"not estimated ({in_words(row['estimate_status'])})."]


def _which(some: Sequence[TableEntry], every: Sequence[TableEntry]) -> str:
    """Name a whole group, or a quantity in all the groups, where that is what these results are."""
    if len(some) == len(every) > 2:
        return "All estimates"
    chosen, whole = ({key: Counter(map(attrgetter(key), own)) for key in ("group", "label")} for own in (some, every))
    if len(chosen["group"]) == 1 and (group := some[0].group) and 1 < len(some) < whole["group"][group]:
        return f"{group} ({_few([entry.label for entry in some])})"

    def named(entry: TableEntry) -> str:
        for key in ("group", "label") if entry.group else ():
            if chosen[key][own := getattr(entry, key)] == whole[key][own]:
                return str(own)
        return entry.in_full

    text = _few(list(dict.fromkeys(map(named, some))))
    return text[0].upper() + text[1:] if some[0].mention else text


def _few(labels: Sequence[str], most: int = 8) -> str:
    """Labels may have commas of their own."""
    return "; ".join(labels[:most]) + (f"; and {len(labels) - most:,} more" if len(labels) > most else "")


def on_run(result: Outcome, summary: Summary, labels: Mapping[str, str]) -> list[str]:
    """The cautions on the run as a whole, and on each group's fit."""
    if not result.has_fit:
        return list(_worded(map(verbatim, summary["notes"]), labels))
    analysis, fitted = result.analysis, result.analysis.fitted
    texts = ["The fit did not converge."] if has_failed(summary.get("fit", {})) and "groups" not in summary else []
    if isinstance(fitted, GroupedFit):
        about: dict[str, list[str]] = {}
        for group in fitted.groups:
            for text in _worded(group.fitted.notes, {}):
                about.setdefault(text, []).append(group_title(fitted.split.column, group.level))
        texts += [text if len(own) == len(fitted.groups) else f"{_few(own)}: {text}" for text, own in about.items()]
    notes = [*analysis.study.table.notes, *fitted.notes, *run_notes(analysis, summary["replicates"])]
    return [*texts[:_MOST_NOTES], *_worded([*notes, *rule_notes(summary)], labels)]


def _worded(notes: Iterable[Note], labels: Mapping[str, str]) -> Iterator[str]:
    return iter(dict.fromkeys(filter(None, (caution(note, labels) for note in notes))))
