"""Starting values: from the data's scales for the first model, and from its parent's fit for each other.

They are by the names of results, such as tvcl, var(eta_cl) and cl~WT.
"""

import math
import re
from collections.abc import Iterator, Mapping

import numpy as np

from bootwise.nlme.model.structure import MAX_COMPARTMENTS, Structure
from bootwise.pk.selection.structures.study import Scales

Values = dict[str, float]
_APART = 6.0
"""How much faster or slower than its neighbour a new compartment begins."""


def guesses(scales: Scales) -> Values:
    """A rough size for every quantity and error, by its own name."""
    rate, volume = 2 / math.sqrt(scales.late * scales.span), scales.volume
    absorbing = min(scales.peak / 2.5, 1 / (3 * rate))
    found = {"cl": rate * volume, "v": volume, "km": scales.middle, "vmax": 2 * rate * volume * scales.middle}
    found |= {"ka": 1 / absorbing, "dur": 2 * absorbing, "mtt": absorbing, "n": 3.0, "tlag": scales.earliest / 2}
    for k in range(2, MAX_COMPARTMENTS + 1):
        found |= {f"v{k}": volume, f"q{k}": volume / math.sqrt(scales.early * scales.late) / _APART ** (k - 2)}
    found |= {"add_sd": scales.low / 2, "prop_sd": 0.2, "log_sd": 0.2}
    return {name: float(f"{value:.4g}") for name, value in found.items()}


def renamed(values: Mapping[str, float], names: Mapping[str, str | None], typical: bool = True) -> Values:
    """With the values of some quantities moved to others, or to none. Their typical values move only if asked."""
    found = {}
    for name, value in values.items():
        parts = re.split(
            r"((?<=^tv)\w+$|(?<=[(,]eta_)\w+|^\w+(?=~))", name, maxsplit=2 if name.startswith("cov(") else 1
        )
        if typical or not name.startswith("tv"):
            parts[1::2] = [names.get(quantity, quantity) or "" for quantity in parts[1::2]]
        if all(parts[1::2]):
            found["".join(parts)] = value
            if name.startswith("cov("):
                found["".join([parts[0], parts[3], parts[2], parts[1], parts[4]])] = value
    return found


def tissue_orders(parent: Structure, compartments: int) -> Iterator[list[int]]:
    """Each way to come to so many compartments, as the parent's peripheral ones in their new order. A new one is 0."""
    tissues, added = list(parent.tissues), compartments - parent.compartments
    for at in range(len(tissues) + 1 + min(added, 0)):
        yield tissues[:at] + [0] * added + tissues[at - min(added, 0) :]


def after_edit(child: Structure, parent: Structure, values: Mapping[str, float], scales: Scales) -> list[Values]:
    """The starts that are worth a descent each. What they lack has its usual start."""
    if child.compartments != parent.compartments:
        edits = ((order, *parent.with_tissues(order)) for order in tissue_orders(parent, child.compartments))
        found = [_tissues(order, renamed(values, names), scales) for order, own, names in edits if own == child]
        return [start for starts in found for start in starts] or [dict(values)]
    kept = renamed(values, parent.heirs(child), typical=False)
    if (child.absorption, child.lag) != (parent.absorption, parent.lag):
        return [kept | own for own in _absorption(child, values, scales)]
    if child.elimination != parent.elimination:
        return [kept | _elimination(child, values, scales)]
    return [kept | (_errors(child, values, scales) if child.error != parent.error else {})]


def _tissues(order: list[int], values: Values, scales: Scales) -> list[Values]:
    """A new compartment empties at a rate between its neighbours'. The first is tried fast, middling and slow."""
    rates = {k: values[f"tvq{k}"] / (values[f"tvv{k}"] or math.inf) for k, old in enumerate(order, 2) if old}
    if order.count(0) != 1:
        return [values]
    new, volume = order.index(0) + 2, values["tvv"]
    faster, slower = rates.get(new - 1), rates.get(new + 1)
    if faster and slower:
        tried = [math.sqrt(faster * slower)]
    elif faster or slower:
        tried = [faster / _APART if faster else (slower or 0) * _APART]
    else:
        tried = np.geomspace(0.5 / scales.early, 1 / math.sqrt(scales.late * scales.span), 3).tolist()
    found = []
    for rate in tried:
        # A fast compartment was taken for part of the central one, and a slow one for part of the clearance.
        splits = not faster and rate * scales.late > 2
        size = volume / 2 if splits else (volume + sum(values[f"tvv{k}"] for k in rates if k < new)) / 2
        found.append(values | {"tvv": volume * (0.6 if splits else 1), f"tvv{new}": size, f"tvq{new}": rate * size})
    return found


def _absorption(child: Structure, values: Mapping[str, float], scales: Scales) -> list[Values]:
    """The mean time of absorption is kept. No gradient leads a lag past a sample, so it starts on either side."""
    delay = values.get("tvtlag", 0) + values.get("tvmtt", 0) + values.get("tvdur", 0) / 2 * ("tvka" in values)
    mean = values.get("tvtlag", 0) + values.get("tvmtt", 0) + values.get("tvdur", 0) / 2
    mean = min(mean + 1 / (values.get("tvka") or math.inf), 2 * scales.peak) or scales.peak
    short, long = min(0.7 * scales.earliest, mean / 3), delay or mean / 3
    found = []
    for lag in ([short, long] if long > scales.earliest else [max(short, long)]) if child.lag else [0.0]:
        rest = max(mean - lag, mean / 4)
        first = min(delay, 0.8 * rest) if delay and not lag else 0.4 * rest
        own = {
            "first-order": {"tvka": 1 / rest},
            "zero-order": {"tvdur": 1.7 * rest},
            "sequential": {"tvdur": 2 * first, "tvka": 1 / (rest - first)},
            "transit": {"tvmtt": first, "tvn": 6.0 if delay else 2.0, "tvka": 1 / (rest - first)},
        }
        found.append(own[str(child.absorption)] | {"tvtlag": lag})
    return found


def _elimination(child: Structure, values: Mapping[str, float], scales: Scales) -> Values:
    """The clearance at a middling concentration is kept."""
    clearance = values.get("tvcl", 0) + values.get("tvvmax", 0) / (values.get("tvkm", 0) + scales.middle)
    share, km = {"linear": (0, 0), "saturable": (1, scales.high), "both": (0.5, scales.middle)}[child.elimination]
    km = min(values.get("tvkm") or km, scales.high)
    return {"tvcl": (1 - share) * clearance, "tvvmax": share * clearance * (km + scales.middle), "tvkm": km}


def _errors(child: Structure, values: Mapping[str, float], scales: Scales) -> Values:
    """The error at a middling concentration is kept."""
    relative = math.hypot(values.get("add_sd", 0) / scales.middle, values.get("prop_sd", values.get("log_sd", 0)))
    if child.error == "combined":
        return {"add_sd": values.get("add_sd", relative * scales.low) / 2, "prop_sd": 0.8 * relative}
    return {"add_sd": relative * scales.middle, "prop_sd": relative, "log_sd": relative}
