"""A run's overview: the lines above its table, a row for each result, and its notes."""

import math
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

from bootwise.core.errors import counted, listing
from bootwise.core.numbers import NO_ESTIMATE, percent, precision, rounded, span, two_digits
from bootwise.core.reasons import causes, in_words, tally
from bootwise.report.by_group import has_estimate, names_by_group, tally_of_groups
from bootwise.report.failures import pattern_notes
from bootwise.report.p_values import p_cells, p_facts
from bootwise.report.references import method_names, referenced
from bootwise.report.sections import Grid, Section, Summary

_MOST_ACROSS = 5
_SCHEMES = {
    "case": "drawn with replacement",
    "balanced": "drawn with replacement, each equally often over the run",
    "bayesian": "given Dirichlet weights",
    "two-stage": "drawn with replacement, and then the units within each",
    "parametric": "kept, with responses simulated from the fit",
    "residual": "kept, with responses made from the fit and resampled residuals",
    "wild": "kept, with the residuals of each given a random sign",
}
_CHOICES = {
    "replicates": "number of replicates",
    "strata": "stratification",
    "where": "choice of rows",
    "interval": "interval method",
    "min_valid": "gate (--min-valid)",
    "exclude": "gate (--exclude)",
    "method": "estimation method",
}
_SUBJECTS = ("id", "subject", "subj", "subjid", "usubjid", "patient", "participant")
_NAMES = {"auc": "AUC", "c_index": "C-index", "r2": "R²", "slope": "Calibration slope"}


def overview(summary: Summary, most: int = 40) -> Section:
    """What was found, with enough of what was done to read it rightly."""
    estimates = summary["estimates"]
    notes = all_notes(summary)
    lead = requirement_lead(summary)
    if len(estimates) > most and (grid := group_grid(summary, most)):
        if len(grid.rows) < (count := len(summary["groups"]["levels"])):
            notes.insert(0, f"These are the first {most} of {count:,} groups. groups.csv has a row for each.")
        return Section(summary["title"], headline_facts(summary), grid, notes, lead=lead)
    if len(estimates) > most and judges_many(summary):
        return Section(summary["title"], headline_facts(summary), meeting_grid(summary, most // 2), notes, lead=lead)
    if len(estimates) > most:
        notes.insert(0, f"These are the first {most} of {len(estimates):,} results. The run folder has them all.")
    rows = [result_row(name, row, summary) for name, row in list(estimates.items())[:most]]
    if any(row["Naive interval"] for row in rows):
        rows = [row | {"Asymptotic": ""} for row in rows]
    return Section(summary["title"], headline_facts(summary), Grid.of(rows), notes, lead=lead)


def group_grid(summary: Summary, most: int) -> Grid | None:
    """Give a row for each of the first groups, if all the results are of groups and are few enough for a line."""
    if "groups" not in summary or not summary["replicates"]["attempted"]:
        return None
    estimates, column = summary["estimates"], summary["groups"]["column"]
    names = names_by_group(summary["groups"]["levels"], estimates)
    plain = list(dict.fromkeys(key for own in names.values() for key in own))
    if sum(map(len, names.values())) < len(estimates) or len(plain) > _MOST_ACROSS or summary["interval"].get("null"):
        return None
    rows = []
    for level, own in list(names.items())[:most]:
        cells = [_in_one_cell(estimates[own[key]], summary) if key in own else "" for key in plain]
        rows.append([level, *cells, f"{min((estimates[name]['valid'] for name in own.values()), default=0):,}"])
    units = {key: estimates[name]["unit"] for own in names.values() for key, name in own.items()}
    return Grid(
        [column, *(key + (f" ({units[key]})" if units[key] else "") for key in plain), "Valid replicates"], rows
    )


def _in_one_cell(row: Summary, summary: Summary) -> str:
    cells = result_row("", row, summary, between=", ")
    interval = cells[f"{percent(row['level'])} interval"]
    return f"{cells['Estimate']} ({interval})" if has_estimate(row) else "no fit"


def headline_facts(summary: Summary) -> dict[str, str]:
    """Give the lines above the table: what was read, fitted and drawn, and which intervals these are."""
    facts = {"Read": read(summary["design"]), **summary["facts"], "Drawn": drawn(summary)}
    facts |= {"Replicates": attempts(summary), **validation_facts(summary)}
    return facts | ({"Intervals": intervals(summary)} if summary["replicates"]["attempted"] else {}) | p_facts(summary)


def with_infinities(row: Summary) -> Summary:
    """A summary's estimate, with ±inf again where JSON has null for it."""
    return {**row, **{key: float(text) for key, text in row.get("infinite", {}).items()}}


def result_row(name: str, row: Summary, summary: Summary, between: str = " to ") -> dict[str, str]:
    """Write one result's cells, by heading, rounded to its uncertainty."""
    row, asymptotic = with_infinities(row), row["asymptotic"] or {}
    bootstrapped, level, se = bool(summary["replicates"]["attempted"]), percent(row["level"]), precision(row)
    shown = row["se"] if bootstrapped else asymptotic.get("se")
    relative = None
    if shown is not None and row["estimate"] and math.isfinite(shown + row["estimate"]):
        relative = 100 * shown / abs(row["estimate"])
    interval = (
        span(row["lower"], row["upper"], se, between) if row["status"] == "ok" else row["status"].replace("_", " ")
    )
    naive = row.get("naive")
    return {
        "Result": name + (f" {row['label']}" if row["label"] else "") + (f" ({row['unit']})" if row["unit"] else ""),
        "Estimate": rounded(row["estimate"], se),
        "CV%": two_digits(row["cv_percent"]) if row["cv_percent"] is not None else "",
        "SE" if bootstrapped else "Asymptotic SE": two_digits(shown),
        "%RSE": two_digits(relative),
        f"{level} interval": interval if bootstrapped else "",
        "Naive interval": span(naive["lower"], naive["upper"], se) if naive and naive["status"] == "ok" else "",
        "Asymptotic" if bootstrapped else f"Asymptotic {level} interval": span(
            asymptotic.get("lower"), asymptotic.get("upper"), se
        ),
        **p_cells(row, summary),
        "Infinite replicates": f"{row['infinite_replicates']:,}" if row["infinite_replicates"] else "",
        "Valid replicates": f"{row['valid']:,}"
        if row["valid"] != summary["replicates"]["valid"] and row["valid"]
        else "",
    }


def row_word(design: Summary) -> str:
    return str(design.get("row_word", "row"))


def unit_word(design: Summary) -> str:
    """What one of the things that are drawn is called, in a paper."""
    if design["unit"] == "row":
        return row_word(design)
    return "subject" if design["unit"].casefold() in _SUBJECTS else "unit"


def units(design: Summary) -> str:
    """Count the units in words, such as '12 units (ID; 144 rows) in 3 clusters (site)'."""
    if "samples" in design:
        sizes = listing(f"{size:,} in {name}" for name, size in design["samples"].items())
        return f"{counted(len(design['samples']), 'independent sample')} ({sizes})"
    text = counted(design["rows"], row_word(design))
    if design["unit"] != "row":
        text = f"{counted(design['units'], 'unit')} ({design['unit']}; {text})"
    return text + (f" in {counted(design['clusters'], 'cluster')} ({design['cluster']})" if design["cluster"] else "")


def read(design: Summary) -> str:
    """Say how many rows were read, and why any were left out."""
    left_out, word = design["rows_left_out"], "value" if "samples" in design else row_word(design)
    text = f"{counted(design['rows'] + sum(left_out.values()), word)} of {design['source']}"
    return f"{text}; {word}s left out: " + (", ".join(f"{n:,} ({why})" for why, n in left_out.items()) or "none")


def drawn(summary: Summary) -> str:
    """Say what was drawn and how, with any strata."""
    design = summary["design"]
    if not summary["replicates"]["attempted"]:
        return units(design)
    text = units_as_drawn(design)
    if design["strata"]:
        text += f", within {len(design['strata']):,} strata of {' and '.join(design['strata_columns'])}"
    return text


def units_as_drawn(design: Summary) -> str:
    """Say what the units are, and what the scheme does with them."""
    how = f"drawn as listed in {design['resamples']}" if design["resamples"] else _SCHEMES[design["scheme"]]
    if "block" in design:
        how = f"drawn in circular blocks of {design['block']:,} consecutive ones"
    each, clusters = "each " if "samples" in design else "", "the clusters " if design["cluster"] else ""
    return f"{units(design)}, {each}{clusters}{how}"


def attempts(summary: Summary) -> str:
    """Count the attempts, the failures and the flags, and give the seed."""
    counts = summary["replicates"]
    if not counts["attempted"]:
        return "none"
    text = f"{counts['attempted']:,} attempted, {counts['valid']:,} valid, "
    text += f"{counts['attempted'] - counts['valid']:,} failed"
    text += f" ({causes(counts['failed'])})" if counts["failed"] else ""
    text += f"; flagged ({tally(counts['flagged'])})" if counts["flagged"] else ""
    return f"{text}; seed {summary['provenance']['seed']}"


def intervals(summary: Summary) -> str:
    """Name the intervals' level and methods, with any references."""
    rule = summary["interval"]
    rows = [row for row in summary["estimates"].values() if row["method"]]
    raised = "".join(
        f"; no narrower than {reference.brief}" + (f" ({listing(names, 3)})" if len(names) < len(rows) else "")
        for reference, names in referenced(summary["estimates"]).items()
    )
    if any("naive" in row for row in rows):
        raised += "; the naive interval ignores the search"
    sides = "" if rule["side"] == "both" else f", one-sided ({rule['side']} limit)"
    if family := rule.get("simultaneous"):
        sides += f" for {counted(family['results'], 'result')} at once (each at {level_of_each(family)})"
    return f"{percent(rule['level'])}{sides}, {method_names(rows) or 'none could be given'}{raised}"


def level_of_each(family: Summary) -> str:
    """Write the level that a simultaneous interval has alone, to two digits of its tail."""
    return f"{100 * (1 - float(two_digits(1 - family['level_of_each']))):.10g}%"


def required(summary: Summary) -> str:
    return " and ".join(f"{result} {op} {bound:g}" for result, op, bound in summary["require"]["limits"])


def requirement_lead(summary: Summary) -> str:
    """Say how many features meet --require, or nothing if it was not given."""
    if "require" not in summary:
        return ""
    verdicts, test = summary["require"]["verdicts"], required(summary)
    by = f"the {percent(summary['interval']['level'])} interval"
    if not judges_many(summary):
        words = {"meets": "is met by the whole of", "fails": "is met by no part of", "undecided": "is not decided by"}
        return f"The requirement {test} {words[verdicts['']]} {by}."
    counts, levels = Counter(verdicts.values()), summary.get("groups", {}).get("levels", ())
    what = "group" if set(verdicts) <= set(levels) else "feature"
    return (
        f"{counts['meets']:,} of {counted(len(verdicts), what)} {'meets' if counts['meets'] == 1 else 'meet'} {test}, "
        f"judged by the near limit of {by}. The whole interval falls short for {counts['fails']:,}, and these data do "
        f"not decide the other {counts['undecided']:,}."
    )


def judges_many(summary: Summary) -> bool:
    """Whether --require is of features or groups, and not of one pair."""
    return "require" in summary and "" not in summary["require"]["verdicts"]


def meeting_grid(summary: Summary, most: int) -> Grid | None:
    """Give a row for each of the features that meet --require by the widest margin."""
    limits, rows = summary["require"]["limits"], summary["estimates"]
    met = [feature for feature, verdict in summary["require"]["verdicts"].items() if verdict == "meets"]
    first, side = limits[0][0], "lower" if ">" in limits[0][1] else "upper"
    met.sort(key=lambda feature: with_infinities(rows[f"{feature}:{first}"])[side], reverse=side == "lower")
    metrics = list(dict.fromkeys(limit[0] for limit in limits))
    title = f"Meets (the best {most})" if len(met) > most else "Meets"
    cells = [[feature, *(_in_one_cell(rows[f"{feature}:{key}"], summary) for key in metrics)] for feature in met[:most]]
    return Grid([title, *metrics], cells) if met else None


def all_notes(summary: Summary, most: int = 12) -> list[str]:
    """The run's notes, then the results' notes, each once with the results that it is about."""
    if len(summary.get("groups", {}).get("levels", ())) > most and group_grid(summary, 1):
        tally = tally_of_groups(summary["groups"], summary["estimates"])
        return [*tally, *summary["notes"], *_history_notes(summary["history"])]
    about: dict[str, list[str]] = {}
    whole = summary["replicates"]["failed"]
    for name, row in summary["estimates"].items():
        own = f"Some replicates gave no value ({'; '.join(map(in_words, row['failed']))}), and are left out."
        for note in row["notes"] if row["failed"] in ({}, whole) else [own, *row["notes"]]:
            about.setdefault(note, []).append(name)
    everything = len(summary["estimates"])
    notes = [note if len(names) == everything > 1 else f"{listing(names, 4)}: {note}" for note, names in about.items()]
    rest = [f"There are {len(notes) - most:,} more notes in summary.json."] if len(notes) > most else []
    patterns = pattern_notes(summary["failure_patterns"])[:2]
    return [*summary["notes"], *patterns, *notes[:most], *rest, *_history_notes(summary["history"])]


def _history_notes(history: Sequence[Summary]) -> list[str]:
    choices = dict.fromkeys(_CHOICES.get(key, key) for each in history for key in each["differs"])
    times = "once" if len(history) == 1 else f"{len(history):,} times"
    note = (
        f"The same data and estimator were analysed {times} before, with another {', '.join(choices)}. If this "
        "result was chosen from among them, say so where you report it."
    )
    return [note] if history else []


def has_any_estimate(summary: Summary) -> bool:
    return any(map(has_estimate, summary["estimates"].values()))


def has_failed(fit: Summary) -> bool:
    """Whether a model was fitted, and did not converge."""
    return fit.get("converged") is False and not fit.get("evaluated_only")


def without_failed_fits(summary: Summary) -> Summary:
    """Take out each invalid estimate, and what describes a fit that did not converge, for a page or a table.

    The terminal and summary.json keep them, since they help to find better starts.
    """
    blank: Summary = {"estimate": None, "cv_percent": None, "asymptotic": None, "infinite": {}}
    estimates = {name: row if has_estimate(row) else row | blank for name, row in summary["estimates"].items()}
    fit = summary.get("fit", {})
    fits = {f"Fit, {summary['groups']['column']} {each['level']}": each for each in fit.get("groups", ())} | {
        "Fit": fit
    }
    failed = {heading for heading, each in fits.items() if has_failed(each)} & summary["facts"].keys()
    facts = summary["facts"] | dict.fromkeys(failed, "NOT converged")
    shown = {**summary, "estimates": estimates, "facts": facts}
    if "Fit" in failed:
        shown["facts"] = {heading: text for heading, text in facts.items() if heading not in ("Shrinkage", "Factors")}
        shown["fit"] = {**fit, "shrinkage": {}, "condition_number": None}
    return shown


def page_row(name: str, row: Summary, summary: Summary) -> dict[str, str]:
    """One result's cells, from a summary that is `without_failed_fits`."""
    cells = result_row(name, row, summary)
    return (
        cells if has_estimate(row) else dict.fromkeys(cells, "") | {"Result": cells["Result"], "Estimate": NO_ESTIMATE}
    )


def validation_facts(summary: Mapping[str, Any]) -> dict[str, str]:
    """Give a line for each measure in the summary's `validation`. A group's measures are named `LEVEL:NAME`."""
    facts, attempted = {}, summary["replicates"]["attempted"]
    for key, entry in summary.get("validation", {}).items():
        text = "undefined" if entry["apparent"] is None else f"{entry['apparent']:.3f} apparent"
        if entry["corrected"] is not None:
            text += f", {entry['corrected']:.3f} corrected for optimism"
        if lost := attempted - entry["valid"]:
            text += (
                f". This leaves out {lost:,} of {attempted:,} replicates, whose models had no finite prediction for "
                "some row, so it may still be optimistic."
            )
        group, colon, measure = key.rpartition(":")
        facts[group + colon + _NAMES[measure]] = text
    return facts
