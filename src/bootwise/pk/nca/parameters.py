"""One profile's parameters: its peak, its areas and its terminal slope, by WinNonlin's rules."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

POOR_FIT, MOST_EXTRAPOLATED, MOST_PREDOSE = 0.8, 20.0, 0.05
"""The limits beyond which a profile is flagged: adjusted R², percent of an area, and share of the peak."""
_AS_GOOD = 1e-4
_HALF_LIVES_TO_STEADY = 4


class TerminalFit(NamedTuple):
    """The line log(level) = `height` - `rate` × (time - `end`), through the last `points` measurable samples."""

    rate: float = math.nan
    height: float = math.nan
    start: float = math.nan
    end: float = math.nan
    points: int = 0
    adjusted_r2: float = math.nan


@dataclass(frozen=True, eq=False)
class SampledCourse:
    """The levels after one dose, at times since it that rise. A level of 0 is below the limit."""

    times: np.ndarray
    levels: np.ndarray
    predose: float = math.nan
    bolus: bool = False
    duration: float = 0.0
    keep_zeros: bool = False
    """Whether a level below the limit between two measurable ones counts as 0. If not, it is left out."""

    @cached_property
    def measurable(self) -> np.ndarray:
        return np.flatnonzero(self.levels > 0)

    @cached_property
    @np.errstate(all="ignore")
    def terminal(self) -> TerminalFit:
        """Of the falling lines through the last 3 or more points, the longest whose adjusted R² is nearly the best."""
        t, y = self.times[self.measurable], np.log(self.levels[self.measurable])
        first = max(int(y.argmax()) + (not self.bolus), int(np.searchsorted(t, self.duration))) if len(t) else 0
        if len(t) - first < 3:
            return TerminalFit()
        x, z, n = t[first:][::-1] - t[-1], y[first:][::-1] - y[-1], np.arange(1, len(t) - first + 1)
        sx, sz, sxx, sxz, szz = np.cumsum([x, z, x * x, x * z, z * z], axis=1)
        xx, xz, zz = sxx - sx * sx / n, sxz - sx * sz / n, szz - sz * sz / n
        adjusted = np.where((n > 2) & (xz < 0), 1 - (1 - xz * xz / (xx * zz)) * (n - 1) / (n - 2), -np.inf)
        if adjusted.max() == -np.inf:
            return TerminalFit()
        k = np.flatnonzero(adjusted >= adjusted.max() - _AS_GOOD)[-1]
        slope = xz[k] / xx[k]
        return TerminalFit(-slope, y[-1] + (sz[k] - slope * sx[k]) / n[k], t[-1] + x[k], t[-1], n[k], adjusted[k])

    def curve(self, tau: float | None) -> tuple[np.ndarray, np.ndarray]:
        """The points from the dose to the last measurable sample. `tau` is given after repeated doses."""
        first, last = self.measurable[[0, -1]]
        kept = np.arange(last + 1)
        if not self.keep_zeros:
            kept = self.measurable if self.bolus else np.append(np.arange(first), self.measurable)
        t, c = self.times[kept], self.levels[kept]
        if t[0] == 0:
            return t, c
        if self.bolus:
            start = back_extrapolated(t, c) if len(t) > 1 else c[0]
        elif math.isnan(start := self.predose):
            start = 0.0 if tau is None else self.levels[: max(np.searchsorted(self.times, tau, "right"), 1)].min()
        return np.append(0, t), np.append(start, c)

    def at(self, time: float, t: np.ndarray, c: np.ndarray) -> float:
        """The level at some time, by the areas' rule within the curve, and by the terminal slope beyond it."""
        if time <= t[-1]:
            k = max(int(np.searchsorted(t, time)), 1)
            share = (time - t[k - 1]) / (t[k] - t[k - 1])
            falling = 0 < c[k] < c[k - 1]
            return float(c[k - 1] * (c[k] / c[k - 1]) ** share if falling else c[k - 1] + share * (c[k] - c[k - 1]))
        rate = self.terminal.rate
        if math.isnan(rate) and self.times[-1] > t[-1]:
            return 0.0
        if math.isnan(rate) and t[-1] >= 0.9 * time:
            rate = math.log(max(c[-2] / c[-1], 1)) / (t[-1] - t[-2])
        return float(c[-1] * math.exp(-rate * (time - t[-1])))


@np.errstate(all="ignore")
def back_extrapolated(times: np.ndarray, levels: np.ndarray) -> np.ndarray:
    """A bolus's level at time 0: on the line through the logarithms of its first two, or the first if they rise."""
    first, second = levels[0], levels[1]
    falling = (second > 0) & (second < first)
    return np.where(falling, first * (first / second) ** (times[0] / (times[1] - times[0])), first)


@np.errstate(all="ignore")
def areas(t: np.ndarray, c: np.ndarray) -> tuple[float, float]:
    """The areas under the curve and under its first moment: linear up, and logarithmic down."""
    step, a, b = np.diff(t), c[:-1], c[1:]
    falling, rate = (b > 0) & (b < a * (1 - 1e-6)), np.log(a / b) / step
    area = np.where(falling, (a - b) / rate, step * (a + b) / 2)
    moment = np.where(falling, (t[:-1] * a - t[1:] * b + area) / rate, step * (t[:-1] * a + t[1:] * b) / 2)
    return float(area.sum()), float(moment.sum())


class GivenDose(NamedTuple):
    """The dose that a profile follows."""

    amount: float = math.nan
    intravenous: bool = False
    input_time: float = 0.0
    """The mean time at which the drug goes in, which is half of an infusion's duration."""
    tau: float = math.nan
    repeated: bool = False
    """Whether earlier doses are still in the body."""
    since_first: float = math.inf


def parameters(course: SampledCourse, dose: GivenDose) -> tuple[dict[str, float], list[str]]:
    """Give a profile's parameters, and its flags."""
    if not len(course.measurable) or course.times[course.measurable[-1]] == 0:
        return {"cmax": 0.0, "auc_last": 0.0}, ["all_blq"]
    tau, fit = dose.tau if dose.repeated else None, course.terminal
    t, c = course.curve(tau)
    seen_t, seen = course.times, course.levels
    if course.predose >= 0 and not course.bolus:
        seen_t, seen = np.append(0, seen_t), np.append(course.predose, seen)
    seen = seen[: max(np.searchsorted(seen_t, 1.1 * tau, "right"), 1)] if tau else seen
    area, moment = areas(t, c)
    found = {"cmax": seen.max(), "tmax": seen_t[seen.argmax()], "c0": c[0] if course.bolus else math.nan}
    found |= {"tlast": t[-1], "clast": c[-1], "auc_last": area, "lambda_z": fit.rate}
    found |= {"half_life": math.log(2) / fit.rate, "lambda_points": fit.points, "lambda_from": fit.start}
    found |= {"adjusted_r2": fit.adjusted_r2, "span": (fit.end - fit.start) * fit.rate / math.log(2)}
    tail = c[-1] / fit.rate
    if not math.isnan(dose.tau):
        trough, inside = course.at(dose.tau, t, c), t < dose.tau
        # A level that has fallen below the limit has no area beyond the sample that shows it.
        end = dose.tau if trough else min(dose.tau, course.times[min(course.measurable[-1] + 1, len(course.times) - 1)])
        over_tau, moment_over_tau = areas(np.append(t[inside], end), np.append(c[inside], trough))
        found |= {"tau": dose.tau, "auc_tau": over_tau, "ctrough": trough}
    if tau:
        exposure, beyond = over_tau, max(over_tau - area, 0)
        residence = (moment_over_tau + tau * (area + tail - over_tau)) / (over_tau or math.nan)
        found |= {"cmin": min(seen.min(), trough), "cavg": over_tau / tau}
        found["fluctuation"] = 100 * (found["cmax"] - found["cmin"]) / (found["cavg"] or math.nan)
    else:
        exposure, beyond = area + tail, tail
        residence = (moment + tail * (t[-1] + 1 / fit.rate)) / exposure
        found["auc_inf"] = exposure
    exposure = exposure or math.nan
    clearance = (dose.amount or math.nan) / exposure
    found |= {"extrapolated": 100 * beyond / exposure, "cl": clearance, "vz": clearance / fit.rate}
    found["mrt"] = residence - dose.input_time
    found["vss"] = clearance * found["mrt"] if dose.intravenous else math.nan
    return found, _flags(course, dose, found)


def _flags(course: SampledCourse, dose: GivenDose, found: dict[str, float]) -> list[str]:
    rising = found.get("ctrough", 0) > max(2 * course.predose, MOST_PREDOSE * found["cmax"])
    early = dose.since_first + dose.tau < _HALF_LIVES_TO_STEADY * found["half_life"]
    raised = {
        "no_slope": math.isnan(found["lambda_z"]),
        "poor_fit": found["adjusted_r2"] < POOR_FIT,
        "extrapolated": found["extrapolated"] > MOST_EXTRAPOLATED,
        "carry_over": not dose.repeated and course.predose > MOST_PREDOSE * found["cmax"],
        "no_predose": dose.repeated and math.isnan(course.predose) and not course.bolus,
        "not_steady": dose.repeated and (rising or early),
        "late_start": course.times[0] > course.times[-1] / 2,
        "blq_between": np.ptp(course.measurable) >= len(course.measurable),
    }
    return [flag for flag, up in raised.items() if up]
