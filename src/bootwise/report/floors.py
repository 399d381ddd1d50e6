"""Words for the floors that the default interval puts on its width. Each is a suffix of the method's name."""

from collections.abc import Mapping
from typing import Any, NamedTuple


class Floor(NamedTuple):
    """The words for one floor."""

    brief: str
    """A phrase for the line that says what the intervals are."""
    clause: str
    """A clause for the methods paragraph, to follow 'For these results,'."""


FLOORS = {
    "t": Floor("no narrower than Student's t", "the interval is no narrower than Student's t interval"),
    "chi2": Floor(
        "a chi-square floor for a spread",
        "the limit on the side of greater spread, and for a PK model each limit, is no nearer than a chi-square limit",
    ),
    "mover": Floor(
        "allowing for the variances' chi-square limits",
        "the interval was widened by what chi-square limits add to those of the between-subject variances, by the "
        "method of variance estimates recovery (MOVER)",
    ),
    "skew": Floor(
        "allowing for skew",
        "the limit on the long side of the skewed distribution allows for a standard error that grows with the "
        "estimate",
    ),
    "binomial": Floor(
        "no narrower than the order statistics' limits",
        "the interval is no narrower than the binomial limits from the order statistics, as suits a far quantile",
    ),
    "included": Floor(
        "reaching the limits of a model that has the effect",
        "the interval also spans Student's t interval from the final model with that relation in it",
    ),
    "unseen": Floor(
        "allowing for an unseen outcome",
        "a group had only one outcome, such as no events, and the limits allow for one unit with the other",
    ),
}


def split_floors(method: str) -> tuple[str, list[str]]:
    """The bootstrap's own method, and the floors that were put on it."""
    parts = method.split("-")
    return "-".join(part for part in parts if part not in FLOORS), [part for part in parts if part in FLOORS]


def floored(estimates: Mapping[str, Any]) -> dict[Floor, list[str]]:
    """Each floor that applied, with the names of its results."""
    applied = {name: split_floors(row["method"])[1] for name, row in estimates.items() if row["method"]}
    found = {floor: [name for name in applied if suffix in applied[name]] for suffix, floor in FLOORS.items()}
    return {floor: names for floor, names in found.items() if names}
