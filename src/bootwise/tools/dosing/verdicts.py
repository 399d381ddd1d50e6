"""The answer of a simulation, a forecast or a forest plot, in a sentence or two."""

from collections.abc import Callable, Mapping, Sequence

import numpy as np

from bootwise.core.errors import listing
from bootwise.core.numbers import percent
from bootwise.resampling.intervals.distribution import Row
from bootwise.tools.dosing import wording
from bootwise.tools.dosing.source import ModelSource


def main_entries(entries: Sequence[Row]) -> list[Row]:
    """Those that answer the question: the amounts found, or the shares on the first target, or the first medians."""
    for summary in ("dose", "share", "median"):
        if own := [each for each in entries if each["summary"] == summary]:
            return [each for each in own if each["name"] == own[0]["name"]]
    return []


def under(regimen: str) -> str:
    return f"under “{regimen}”" if regimen else ""


def of_entries(rows: Mapping[str, Row], source: ModelSource, share: str) -> str:
    """`rows` are the `main_entries`, by phrases that say what each is for. `share` comes before 'the target'."""
    first, quantities = next(iter(rows.values())), source.quantities
    if first["summary"] == "dose":
        return _sentence(f"The amount (?) for the target '{first['name']}'", rows, wording.with_interval)
    if first["summary"] == "share":
        return _sentence(
            f"{share} the target '{first['name']}'", rows, lambda row: wording.with_interval(row, 100, "%")
        )
    quantity = next(each for each in quantities.listed if each.name == first["name"])
    unit = wording.quantity_unit(source, quantities, quantity)
    return _sentence(f"The median {quantity.name}{f', in {unit},' if unit else ''}", rows, wording.with_interval)


def of_effects(rows: Mapping[str, Row], bounds: Sequence[float]) -> str:
    """`rows` are the effects that are not 1 by definition, by name. One is judged by its whole interval."""
    known = {name: row for name, row in rows.items() if not np.isnan(row["estimate"])}
    if not known:
        return "No effect could be computed." if rows else "In this model, none of these covariates has an effect."
    largest = largest_effect(known)
    first = f"The largest effect is on {largest}, a ratio of {wording.with_interval(known[largest])}."
    judged, band = {name: row for name, row in known.items() if row["status"] == "ok"}, "{:g} to {:g}".format(*bounds)
    if not judged:
        return f"{first} With no intervals, it is not known how certain that is."
    beyond = [name for name, row in judged.items() if row["lower"] > bounds[1] or row["upper"] < bounds[0]]
    within = sum(bool(row["lower"] >= bounds[0] and row["upper"] <= bounds[1]) for row in judged.values())
    counts = {
        f"wholly outside {band} for {listing(beyond, 4)}": len(beyond),
        f"wholly inside {'that range' if beyond else band} for {within} of {len(judged)}": within,
    }
    parts = [text for text, count in counts.items() if count]
    if not parts:
        return f"{first} No interval lies wholly inside or outside {band}, so the study does not settle what matters."
    undecided = len(judged) - len(beyond) - within
    return f"{first} The interval lies {', and '.join(parts)}" + (
        f", and leaves {undecided} undecided." if undecided else "."
    )


@np.errstate(divide="ignore", invalid="ignore")
def largest_effect(rows: Mapping[str, Row]) -> str:
    """Name the ratio that is furthest from 1, either way."""
    sizes = {name: abs(np.log(max(row["estimate"], 0))) for name, row in rows.items() if not np.isnan(row["estimate"])}
    return max(sizes, key=sizes.__getitem__, default="")


def _sentence(subject: str, rows: Mapping[str, Row], written: Callable[[Row], str]) -> str:
    """Give the one value, or the least and the greatest, and count those that there are not."""
    ranked = sorted(
        (title for title in rows if not np.isnan(rows[title]["estimate"])), key=lambda t: rows[t]["estimate"]
    )
    if not ranked:
        return f"{subject} could not be found."
    low, high = (f"{written(rows[title])} {title}".strip() for title in (ranked[0], ranked[-1]))
    sentence = f"{subject} is {low}." if len(ranked) == 1 else f"{subject} runs from {low}, to {high}."
    if lacking := [title for title in rows if title not in ranked]:
        sentence += f" There is none {listing(lacking, 3)}."
    if level := next(
        (rows[title]["level"] for title in (ranked[0], ranked[-1]) if rows[title]["status"] == "ok"), None
    ):
        sentence += f" A {percent(level)} interval, in brackets, shows only how well the model's estimates are known."
    return sentence
