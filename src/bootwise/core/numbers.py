"""Numbers rounded to their uncertainty, alike in every table and figure."""

import math
from collections.abc import Mapping
from typing import Any

ABSENT, NO_ESTIMATE = "–", "no estimate"


def rounded(number: float | None, uncertainty: float | None = None) -> str:
    """Round to the second digit of the uncertainty, but keep at least three digits. With no uncertainty, keep five."""
    if number is None:
        return ABSENT
    if math.isinf(number):
        return "∞" if number > 0 else "-∞"
    if uncertainty == math.inf:
        uncertainty = abs(number)
    if not uncertainty:
        return f"{number + 0:.5g}"
    if abs(number) < 1e-12 * uncertainty:
        return "0"
    size = math.floor(math.log10(abs(number)))
    last = math.floor(math.log10(uncertainty)) - 1
    last = max(min(last, size - 2), size - 14)
    if (last >= -6 or size >= -3) and last <= 4 and size < 12:
        return f"{round(number, -last) + 0:.{max(-last, 0)}f}"
    return f"{number:.{max(size - last, 0)}e}"


def two_digits(number: float | None) -> str:
    """Write a number to two significant digits."""
    if number is None or math.isinf(number):
        return rounded(number)
    near = float(f"{number:.2g}")
    return f"{near:.0f}" if 10 <= abs(near) < 1e6 else f"{number + 0:#.2g}" if number else "0"


def span(lower: float | None, upper: float | None, uncertainty: float | None, between: str = " to ") -> str:
    """Write an interval, such as '1.2 to 3.4', or '≥ 1.2' if it has one side."""
    if lower is None:
        return ABSENT if upper is None else f"≤ {rounded(upper, uncertainty)}"
    start = rounded(lower, uncertainty)
    return f"≥ {start}" if upper is None else f"{start}{between}{rounded(upper, uncertainty)}"


def known(number: float | None) -> float | None:
    """None for a number that there is not, which is NaN in a run's own rows."""
    return None if number is None or math.isnan(number) else number


def precision(row: Mapping[str, Any]) -> float | None:
    """What one result's numbers are rounded to: its standard error, or else the asymptotic one.

    One that is infinite, or far less than the interval implies, says nothing. Half the way to the nearer limit then
    takes its place.
    """
    se = known(row["se"])
    if se is None:
        return known((row.get("asymptotic") or {}).get("se"))
    ends = [row[side] for side in ("lower", "upper") if None not in (row[side], row["estimate"])]
    half = float(min((reach for end in ends if (reach := abs(end - row["estimate"]) / 2) > 0), default=se))
    return half if se == math.inf or se == 0 or 3 * se < half < math.inf else se


def with_limits(row: Mapping[str, Any]) -> str:
    """Write an estimate and its interval, such as '2.75 (2.31 to 3.20)', or the estimate alone if it has none."""
    step, (estimate, lower, upper) = precision(row), (known(row[key]) for key in ("estimate", "lower", "upper"))
    return rounded(estimate, step) + (f" ({span(lower, upper, step)})" if row["status"] == "ok" else "")


def in_percent(row: Mapping[str, Any]) -> tuple[str, str]:
    """Write a ratio, and then its interval if it has one, in percent to one decimal."""
    ends = (known(row[key]) for key in ("estimate", "lower", "upper"))
    estimate, lower, upper = (None if end is None else f"{100 * end:.1f}".replace("inf", "∞") for end in ends)
    limits = f"{lower} to {upper}" if lower and upper else f"≥ {lower}" if lower else f"≤ {upper}"
    return estimate or ABSENT, limits if row["status"] == "ok" else ""


def percent(share: float) -> str:
    """Write a share as a percentage, such as '97.5%'."""
    return f"{100 * share:.6g}%"
