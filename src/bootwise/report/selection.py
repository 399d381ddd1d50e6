"""A choice of model, from the summary's `selection`: its steps, and how often the replicates made each choice."""

import numpy as np

from bootwise.core.errors import counted, listing
from bootwise.report.sections import Grid, Section, Summary
from bootwise.resampling.figures import Figure, Layer, Panel

_MODELS = 8


def selection_sections(summary: Summary, every_trial: bool = False) -> list[Section]:
    """Give nothing for an analysis that chooses no model."""
    if "selection" not in summary:
        return []
    selection = summary["selection"]
    sections = [_steps(selection, every_trial)]
    return sections + ([_frequencies(selection), _models(selection)] if selection["searches"] else [])


def selection_sentences(summary: Summary) -> list[str]:
    """Say what the replicates chose, for the methods paragraph."""
    selection = summary.get("selection")
    if not selection or not selection["searches"]:
        return []
    shares = ", ".join(f"{name} in {_share(share)}" for name, share in selection["inclusion"].items())
    sentences = [f"The whole search was repeated in each replicate, and chose {shares}."]
    if expected := [each["expected"] for each in selection["baseline"].values()]:
        span = " to ".join(dict.fromkeys(map(_share, (min(expected), max(expected)))))
        sentences.append(f"A covariate with no effect would be chosen in about {span} of replicates.")
    sentences.append(f"The final model was chosen in {_share(selection['final_share'])}.")
    return [
        *sentences,
        *_failures(selection),
        "An effect counts as zero in a replicate that did not choose it, so the intervals allow for the choice of "
        "model. The naive intervals come from refitting the final model alone to the same replicates.",
    ]


def selection_figures(summary: Summary) -> list[Figure]:
    selection = summary.get("selection")
    if not selection or not selection["searches"]:
        return []
    shares, baseline = selection["inclusion"], selection["baseline"]
    names = sorted(shares, key=lambda name: shares[name] or 0)
    rows, percents = np.arange(len(names)), 100 * np.array([shares[name] for name in names], dtype=float)
    final = np.isin(names, selection["final"])
    layers = []
    if baseline:
        expected, upper = (100 * np.array([baseline[name][key] for name in names]) for key in ("expected", "upper"))
        layers += [Layer("spans", [0 * upper, upper], rows, "faint")]
        layers += [Layer("points", expected, rows, "reference", "Expected with no effect")]
    if final.any():
        layers.append(Layer("estimates", percents[final], rows[final], "fit", "In the final model"))
    if not final.all():
        layers.append(Layer("estimates", percents[~final], rows[~final], "second", "Left out"))
    panel = Panel("Replicates that chose it (%)", "", layers, row_labels=names, x_range=(0, 100))
    caption = "The share of replicates whose search ended with each relation."
    if baseline:
        caption += " In about 19 studies of 20, a covariate with no effect stays within the bar."
    return [Figure("inclusion", "How often each relation was chosen", caption, [panel], leading=True)]


def _steps(selection: Summary, every_trial: bool) -> Section:
    rows = []
    for number, step in enumerate(selection["steps"], 1):
        tried = step["tried"]
        fitted = [name for name in tried if not tried[name]["failed"]]
        nearest = (min if step["direction"] == "forward" else max)(fitted, key=lambda n: tried[n]["p"], default=None)
        for name, trial in tried.items():
            if every_trial or trial["failed"] or name == (step["chosen"] or nearest):
                taken = "removed" if trial["form"] is None else "added" if trial["from"] is None else "changed"
                rows.append(
                    {
                        "Step": f"{number} {step['direction']}",
                        "Relation": name,
                        "Tried as": trial["form"] or "absent",
                        "Objective": "" if trial["failed"] else f"{trial['ofv']:.3f}",
                        "Change": "" if trial["failed"] else f"{trial['ofv'] - step['ofv']:+.3f}",
                        "df": str(trial["df"]),
                        "p": "" if trial["failed"] else f"{trial['p']:.2g}",
                        "Outcome": "FAILED" if trial["failed"] else taken if name == step["chosen"] else "not taken",
                    }
                )
    lead = f"The first model's objective is {selection['first_ofv']:.3f}."
    if not every_trial:
        lead += " Each step shows its best candidate. The page and steps.csv have them all."
    return Section("The search of the original data", grid=Grid.of(rows), lead=lead)


def _frequencies(selection: Summary) -> Section:
    rows = []
    for name, share in sorted(selection["inclusion"].items(), key=lambda item: -(item[1] or 0)):
        baseline, forms = selection["baseline"].get(name), selection["forms"][name]
        rows.append(
            {
                "Relation": name,
                "Final model": "yes" if name in selection["final"] else "no",
                "Chosen": _share(share),
                "With no effect": f"{_share(baseline['expected'])} (up to {_share(baseline['upper'])})"
                if baseline
                else "",
                "As": ", ".join(f"{form} {_share(part)}" for form, part in forms.items()) if len(forms) > 1 else "",
                "Undecided": f"{selection['undecided'][name]:,}" if selection["undecided"][name] else "",
            }
        )
    lead = f"Of {counted(selection['searches'], 'replicate')}."
    if selection["baseline"]:
        lead += (
            " A resample takes the study's chance effects as real, so even a covariate with no effect is chosen: this "
            "often on average, and up to the share in brackets in about 19 studies of 20. These are large-sample "
            "figures, and are too low for a small study."
        )
    notes = [
        f"{' and '.join(pair['relations'])} stand in for each other: one or both were chosen in "
        f"{_share(pair['either'])} of replicates, but both in {_share(pair['both'])}, where independent choices would "
        f"give {_share(pair['both_if_independent'])}."
        for pair in selection["substitutes"]
    ]
    return Section("How often each relation was chosen", {}, Grid.of(rows), notes + _failures(selection), lead=lead)


def _models(selection: Summary) -> Section:
    rows = [
        {
            "Model": listing(model["relations"], 40) or "no relation",
            "Chosen": _share(model["share"]),
            "Final model": "yes" if model["relations"] == selection["final"] else "",
        }
        for model in selection["models"][:_MODELS]
    ]
    lead = (
        f"The replicates chose {counted(len(selection['models']), 'set')} of relations. That of the original data "
        f"was chosen in {_share(selection['final_share'])}."
    )
    return Section("The commonest models", grid=Grid.of(rows), lead=lead)


def _failures(selection: Summary) -> list[str]:
    counts = selection["candidates"]
    sentence = (
        f"Of {counts['tried']:,} candidates in the replicates, {counts['failed']:,} failed at a second attempt too. "
        "Where that left a relation undecided, the replicate counts in neither its frequency nor its interval."
    )
    return [sentence] if counts["failed"] else []


def _share(share: float | None) -> str:
    if share is None:
        return "none that decided it"
    return f"{share:.1%}" if 0 < share < 0.01 or 0.99 < share < 1 else f"{share:.0%}"
