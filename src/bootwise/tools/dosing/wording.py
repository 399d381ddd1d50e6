"""How predictions and their intervals are put, in JSON, in tables and in sentences."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from bootwise.core.errors import InputError
from bootwise.core.notes import Note
from bootwise.core.numbers import ABSENT, percent, rounded
from bootwise.core.reasons import in_words
from bootwise.expressions.nodes import Node
from bootwise.nlme.simulation.quantities import Quantities, Quantity
from bootwise.nlme.simulation.regimens import UNKNOWN
from bootwise.report.methods import interval_sentences
from bootwise.report.notes import all_worded
from bootwise.report.references import method_names
from bootwise.resampling.intervals.distribution import Row
from bootwise.tables.frames import label
from bootwise.tools.dosing.amounts import Goal
from bootwise.tools.dosing.source import ModelSource

_KEPT = ("estimate", "lower", "upper", "unbounded", "se", "level", "method", "status", "valid", "failed", "notes")
_SUMMARIES = {"p5": "5th percentile", "p95": "95th percentile", "mode": "most likely", "typical": "typical subject"}


def entry(keys: Mapping[str, Any], row: Row) -> Row:
    """One prediction, as the JSON lists it."""
    return {**keys, **{key: row[key] for key in (*_KEPT, "method_parts", "monte_carlo_error")}}


def entry_name(found: Row, title: str) -> str:
    """What a note calls one prediction. `title` names its regimen."""
    return f"{found['name']} ({_SUMMARIES.get(found['summary'], found['summary'])}; {title})"


def entry_table(entries: Sequence[Row]) -> pd.DataFrame:
    table = pd.DataFrame(entries).drop(columns=["unbounded", "notes", "method_parts", "monte_carlo_error"])
    return table.assign(failed=[sum(each["failed"].values()) for each in entries])


def with_interval(row: Row, scale: float = 1, mark: str = "") -> str:
    """Write an estimate and its interval, such as '104 (88.2 to 123)'. A share is given a `mark`."""
    numbers = [None if np.isnan(row[key]) else scale * row[key] for key in _KEPT[:3]]
    if mark:
        estimate, lower, upper = (ABSENT if number is None else f"{number:.1f}" for number in numbers)
    else:
        estimate, lower, upper = (rounded(number, number and abs(number)) for number in numbers)
    if numbers[0] is None or row["status"] != "ok":
        return estimate + mark * (numbers[0] is not None)
    limits = f"≤ {upper}" if numbers[1] is None else f"≥ {lower}" if numbers[2] is None else f"{lower} to {upper}"
    return f"{estimate}{mark} ({limits})"


def curve_unit(source: ModelSource, quantities: Quantities, curve: Node) -> str | None:
    """A curve that is what the model observes has the unit of DV."""
    names = [quantities.names.get(curve, ""), *(key for key, node in source.model.variables.items() if node is curve)]
    if curve in source.model.observed_curves():
        names.append("DV")
    return next(filter(None, map(source.unit, names)), None)


def quantity_unit(source: ModelSource, quantities: Quantities, quantity: Quantity) -> str | None:
    if (own := source.unit(quantity.name)) or quantity.node.op != "measure":
        return own
    measure = quantities.measures[quantity.node.value]
    unit, time = curve_unit(source, quantities, measure.curve) or source.unit(quantity.text), source.unit("TIME")
    if measure.kind == "auc":
        return f"{time}·{unit}" if unit and time else None
    return time if measure.kind == "time_above" else unit


def defined(quantity: Quantity) -> str:
    return quantity.name if quantity.name == quantity.text else f"{quantity.name} = {quantity.text}"


def described(source: ModelSource, covariates: Mapping[str, Any]) -> str:
    """List some covariates with their values and units."""
    return ", ".join(
        f"{key} {shown(value)} {source.unit(key) or ''}".strip() for key, value in covariates.items() if key != UNKNOWN
    )


def shown(value: Any) -> str:
    return value if isinstance(value, str) else label(float(f"{value:.4g}"))


def interval_fact(source: ModelSource, entries: Sequence[Row]) -> dict[str, str]:
    count = len(source.fits.ledger)
    text = f"{percent(source.rule.level)}, from {count:,} replicates: {method_names(entries) or 'none could be given'}"
    return {"Intervals": text if count else "none"}


def entry_notes(source: ModelSource, named: Mapping[str, Row]) -> list[Note]:
    """Each of the predictions' notes once, with those that it is about. Failures beyond the run's are counted."""
    about: dict[Note, list[str]] = {}
    run = source.fits.ledger
    for name, row in named.items():
        more = sum(row["failed"].values()) - source.fits.failed
        failures = Note("simulation.more_failed", more=more, attempts=len(run), reasons=map(in_words, row["failed"]))
        for note in ([failures] if more > 0 else []) + row["notes"]:
            about.setdefault(note, []).append(name)
    return [
        note if len(names) == len(named) else Note("simulation.about", names=names, note=note)
        for note, names in about.items()
    ]


def methods_text(
    source: ModelSource,
    own: Sequence[str],
    named: Mapping[str, Row],
    same: str = "simulated subjects",
    other: str = "the variation between subjects",
) -> str:
    """Join the run's methods, a command's own sentences, and those on its intervals."""
    sentences = [source.fits.methods(), *own]
    if source.fits.run and len(source.fits.ledger) and named:
        summary = source.fits.run.summary()
        rule = {**summary["interval"], "level": source.rule.level}
        sentences.append(
            "Each result was computed again at the parameters of every replicate and of every jackknife fit, with the "
            f"same {same}, so its interval shows the uncertainty of the estimates, and not {other}."
        )
        sentences += all_worded(source.fits.choice_notes())
        sentences += interval_sentences({**summary, "interval": rule, "estimates": named})
    return " ".join(sentences)


def refusal(notes: Sequence[Note]) -> InputError:
    text = " ".join(all_worded(notes)).removeprefix("WARNING: ")
    return InputError(text[:1].upper() + text[1:])


def found_amounts(source: ModelSource, goals: Sequence[Goal]) -> str:
    """Say what ? stands for."""
    target, share = source.quantities.listed[source.quantities.targets[0]].name, percent(goals[0].reach)
    meanings = {
        "least": f"the least amount at which the share on '{target}' reaches {share}",
        "greatest": f"the greatest amount at which the share on '{target}' is still {share}",
        "best": f"the amount with the highest share on '{target}', a target with two sides",
    }
    return f"? is {', or else '.join(dict.fromkeys(meanings[goal.side] for goal in goals))}."
