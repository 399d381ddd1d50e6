"""A search for a model, from the summary's `search`: its path, its near rivals, and what the replicates chose."""

import numpy as np

from bootwise.core.errors import counted
from bootwise.report.sections import Grid, Section, Summary
from bootwise.resampling.figures import Figure, Layer, Panel

_RIVALS, _MODELS, _NEAR = 6, 6, 10.0
_LARGER = (
    "A resample favours larger models: it takes the study's chance patterns as real, and adds its own. So these shares "
    "show how firm the choice is, and are not the chances that each model is true."
)


def search_sections(summary: Summary, every_model: bool = False) -> list[Section]:
    """Give nothing for another analysis."""
    if "search" not in summary:
        return []
    search = summary["search"]
    sections = [_path(search), _rivals(search)]
    sections += [_frequencies(search), _commonest(search)] if search["searches"] else []
    if every_model and (unsound := [each for each in search["models"] if each["status"] != "ok"]):
        lead = "None of these could be chosen for what it adds. That is not to say that the data reject it."
        sections.append(Section("Models that failed or were not identified", grid=_grid(unsound, search), lead=lead))
    return sections


def search_sentences(summary: Summary) -> list[str]:
    """Say what the replicates chose, for the methods paragraph."""
    search = summary.get("search")
    if not search or not search["searches"]:
        return []
    shares = [f"{name} ({share:.0%})" for name, share, final in _features(search) if final and share < 1]
    kept = (
        f"The features of the final model that some did not choose, with the share that did, were: {', '.join(shares)}."
    )
    return [
        "The whole search was repeated in each replicate.",
        kept if shares else "Every replicate chose all the features of the final model.",
        "A parameter's interval is from the replicates whose model has it. The naive intervals come from refitting the "
        "final model alone to the same replicates.",
    ]


def search_figures(summary: Summary) -> list[Figure]:
    search = summary.get("search")
    if not search or not search["searches"]:
        return []
    names, shares, final = map(np.array, zip(*_features(search)[::-1]))
    rows = np.arange(len(names))
    layers = [Layer("estimates", 100 * shares[final], rows[final], "fit", "In the final model")]
    if not final.all():
        layers.append(Layer("estimates", 100 * shares[~final], rows[~final], "second", "Not in it"))
    panel = Panel("Replicates that chose it (%)", "", layers, row_labels=names.tolist(), x_range=(0, 100))
    return [Figure("features", "How often each feature was chosen", _LARGER, [panel], leading=True)]


def _features(search: Summary) -> list[tuple[str, float, bool]]:
    """Each value of a feature that had a choice, with its share and whether the final model has it."""
    final, found = search["final"], []
    for feature, shares in search["frequencies"].items():
        own = final[feature]
        if not isinstance(own, list) and len(shares) == 1:
            continue
        for value, share in shares.items():
            if feature == "correlated":
                has = any(set(value.split("+")) <= set(block) for block in own)
            else:
                has = value in own if isinstance(own, list) else value == str(own).lower()
            if has or share:
                found.append((f"{feature} {value}", share, has))
    return found


def _path(search: Summary) -> Section:
    models, moves = search["models"], [step for step in search["steps"] if step["chosen"] is not None]
    taken = [("first", models[0]), *((step["stage"], models[step["chosen"]]) for step in moves)]
    rows = [
        {"Model": each["model"], "Stage": stage}
        | {"Objective": f"{each['ofv']:.2f}", "Criterion": f"{each['criterion']:.2f}"}
        for stage, each in taken
    ]
    failed = sum(each["status"] == "failed" for each in models)
    vague = sum(each["status"] == "not identified" for each in models)
    lead = (
        f"The criterion is the mixed-effects BIC, and lower is better. Of {counted(len(models), 'model')}, {failed} "
        f"failed and {vague} {'was' if vague == 1 else 'were'} not identified. models.csv has them all. After "
        "'random' come the parameters that vary between subjects, with + between those that are correlated."
        + (" An effect of WT on v is written v~WT." if any("~" in each["model"] for each in models) else "")
    )
    return Section("The path of the search", grid=Grid.of(rows), lead=lead)


def _rivals(search: Summary) -> Section:
    others = [
        each for each in search["models"] if each["status"] != "failed" and each["model"] != search["final"]["model"]
    ]
    others.sort(key=lambda each: each["criterion"])
    near = [each for each in others if each["criterion"] < search["criterion"] + _NEAR]
    lead = (
        f"{counted(len(near), 'other model')} came within {_NEAR:g} of the final model's criterion. A gap of under 2 "
        "is too small to choose by, and one of over 10 is strong evidence."
    )
    return Section("The nearest rivals", grid=_grid(near[:_RIVALS] or others[:1], search), lead=lead)


def _grid(models: list[Summary], search: Summary) -> Grid:
    rows = [
        {
            "Model": each["model"],
            "Gap": "" if each["status"] == "failed" else f"{each['criterion'] - search['criterion']:+.2f}",
            "Status": f"{each['status']}: {', '.join(each['concerning'])}" if each["concerning"] else each["status"],
        }
        for each in models
    ]
    return Grid.of(rows)


def _frequencies(search: Summary) -> Section:
    rows: dict[str, dict[str, list[str]]] = {}
    for name, share, final in _features(search):
        feature, _, value = name.partition(" ")
        cells = rows.setdefault(feature, {"Feature": [feature], "In the final model": [], "Chosen otherwise": []})
        cells["In the final model" if final else "Chosen otherwise"].append(f"{value} {share:.0%}")
    grid, counts = (
        Grid.of([{key: ", ".join(own) for key, own in row.items()} for row in rows.values()]),
        search["candidates"],
    )
    failures = (
        f"Of {counts['tried']:,} candidates in the replicates, {counts['failed']:,} failed, and could not be chosen."
    )
    lead = f"Of {counted(search['searches'], 'replicate')}. {_LARGER}"
    return Section("How often each feature was chosen", {}, grid, [failures] if counts["failed"] else [], lead=lead)


def _commonest(search: Summary) -> Section:
    shares, final = {each["model"]: each["share"] for each in search["chosen"]}, search["final"]["model"]
    rows = [
        {"Model": model, "Chosen": f"{share:.0%}", "Final model": "yes" if model == final else ""}
        for model, share in list(shares.items())[:_MODELS]
    ]
    lead = (
        f"The replicates chose {counted(len(shares), 'model')}. That of the original data was chosen in "
        f"{shares.get(final, 0):.0%}. It stays the final model, whichever is commonest."
    )
    return Section("The commonest models", grid=Grid.of(rows), lead=lead)
