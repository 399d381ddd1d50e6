"""Numbers and lists as a verdict writes them."""

from collections.abc import Iterable, Sequence

import numpy as np


def positional(number: float, digits: int = 3) -> str:
    """Write a number to some significant digits, never with an exponent, as in 3,110 or 0.00004."""
    text = np.format_float_positional(abs(number), digits, fractional=False, trim="-")
    whole, point, fraction = text.partition(".")
    return ("-" if number < 0 else "") + (f"{int(whole):,}" if whole.isdigit() else whole) + point + fraction


def ordinal(number: float) -> str:
    """Write 1st, 12th or 97.5th."""
    endings = {} if 10 < number % 100 < 14 else {1.0: "st", 2.0: "nd", 3.0: "rd"}
    return positional(number, 6) + endings.get(number % 10, "th")


def in_words(items: Iterable[str]) -> str:
    """Join items as in "a, b and c"."""
    parts = list(items)
    return " and ".join(filter(None, [", ".join(parts[:-1]), *parts[-1:]]))


def percentiles_in_words(percentiles: Sequence[float]) -> str:
    """Write "5th, 50th and 95th percentiles"."""
    return f"{in_words(map(ordinal, percentiles))} percentile{'s' if len(percentiles) > 1 else ''}"
