"""The posterior predictive check (Yano, Beal and Sheiner 2001), with the bootstrap distribution as the posterior."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from bootwise.core.errors import InputError
from bootwise.core.notes import Note
from bootwise.expressions.evaluation import evaluate, evaluate_by_row
from bootwise.expressions.nodes import Node
from bootwise.nlme.engine.problem import Problem
from bootwise.nlme.model.definition import eta
from bootwise.pk.checks.arrangement import Arrangement
from bootwise.pk.checks.words import in_words, positional
from bootwise.pk.endpoints import Endpoint
from bootwise.resampling.binning import Bins
from bootwise.resampling.checks import Check
from bootwise.resampling.figures import Figure, Layer, Panel
from bootwise.resampling.intervals.p_values import monte_carlo_p

_NUMBER = r"([0-9]*\.?[0-9]+)"
_STATISTIC = re.compile(rf"auc\({_NUMBER},{_NUMBER}\)|conc\({_NUMBER}\)|cmax")
_LEAST_FOR_AN_AREA = 3
_TRACE = 1e-6
"""A prediction under this share of the largest is nothing, such as what a model adds before it takes a logarithm."""
_MOST_NOT_POSITIVE = 0.05


@dataclass(frozen=True, eq=False)
class SubjectSamples:
    """One subject's samples: which of the endpoint's observations they are, and their times from the first dose."""

    rows: np.ndarray
    times: np.ndarray
    at_rest: bool = True
    """Whether there was nothing to measure until the first dose."""
    after_one_dose: int | None = None
    """How many of the samples come before a second dose. By default, all."""

    def statistic(self, text: str, values: np.ndarray) -> np.ndarray | None:
        """For each row of values. None if the samples do not support it."""
        match, own, times = parsed(text), values[:, self.rows], self.times
        if match[3] is not None:
            time = float(match[3])
            return own @ _interpolation(times, np.array([time]))[0] if times[0] <= time <= times[-1] else None
        if match[1] is None:
            return np.asarray(own.max(axis=1))
        start, end = float(match[1]), float(match[2])
        if not self.has_area(start, end):
            return None
        if times[0] > start:
            times, own = np.append(0, times), np.pad(own, ((0, 0), (1, 0)))
        grid = np.concatenate([[start], times[(times > start) & (times < end)], [end]])
        weights = _interpolation(times, grid)
        weights[1:-1] = np.eye(len(times))[(times > start) & (times < end)]
        return np.asarray(own @ np.trapezoid(weights, grid, axis=0))

    def has_area(self, start: float, end: float) -> bool:
        inside = np.unique(self.times[(self.times >= start) & (self.times <= end)])
        return len(inside) >= _LEAST_FOR_AN_AREA and end <= self.times[-1] and (self.at_rest or self.times[0] <= start)


def parsed(text: str) -> re.Match[str]:
    match = _STATISTIC.fullmatch("".join(text.lower().split()))
    if match is None or match[1] is not None and float(match[1]) >= float(match[2]):
        raise InputError(f"--ppc '{text[:40]}' is not a statistic. Give auc(FROM,TO), conc(TIME) or cmax.")
    return match


def profiles_of(arrangement: Arrangement, endpoint: Endpoint, natural: np.ndarray) -> list[SubjectSamples]:
    """A subject's samples end at the first reset that follows one."""
    problem, records = arrangement.problem, arrangement.problem.records
    times, after_dose = (arrangement.times[key][endpoint.rows] for key in ("tfd", "tad"))
    period, found = records.period, []
    own = period[records.observed][endpoint.rows]
    baseline = _baselines(problem, natural)[endpoint.rows]
    with np.errstate(all="ignore"):
        levels = [endpoint.log_base**e if endpoint.log_base else e for e in (baseline, problem.measured[endpoint.rows])]
    empty = np.abs(levels[0]) <= _TRACE * np.abs(levels[1]).max()
    doses = np.flatnonzero(records.dosed)
    periods, firsts = np.unique(period[doses], return_index=True)
    from_nothing = set(periods[records.item("SS")[doses[firsts]] == 0])
    for rows in np.split(np.arange(len(own)), np.flatnonzero(np.diff(problem.observation_subject[endpoint.rows])) + 1):
        rows = rows[own[rows] == own[rows[0]]]
        rows = rows[np.argsort(times[rows], kind="stable")]
        at_rest = bool(own[rows[0]] in from_nothing and empty[rows[0]])
        found.append(SubjectSamples(rows, times[rows], at_rest, int(np.sum(~(after_dose[rows] < times[rows])))))
    return found


def default_statistics(profiles: Sequence[SubjectSamples]) -> list[str]:
    """The peak and, where most subjects were followed after their first dose, an area and two concentrations."""
    followed = [times for profile in profiles if len(times := profile.times[: profile.after_one_dose]) > 1]
    if len(followed) < len(profiles) / 2:
        return ["cmax"]
    first, last = (np.quantile([times[at] for times in followed], share) for at, share in ((0, 0.8), (-1, 0.2)))
    if not last > 0:
        return ["cmax"]
    step = 10 ** (np.floor(np.log10(last)) - 1)
    end = round(np.floor(last / step + 1e-9) * step, 9)
    inside = np.concatenate(followed)
    inside = inside[(inside >= first) & (inside <= last) & (inside > 0)]
    points = [float(f"{np.median(inside):.2g}"), end] if len(inside) else []
    starts = (0, float(np.ceil(first * 10 / step) * step / 10))
    usable = [start for start in starts if np.mean([profile.has_area(start, end) for profile in profiles]) >= 0.5]
    areas = [f"auc({_written(start)},{_written(end)})" for start in usable[:1]]
    return list(
        dict.fromkeys([*areas, *(f"conc({_written(time)})" for time in points if first <= time <= last), "cmax"])
    )


def _written(time: float) -> str:
    return np.format_float_positional(time, 9, trim="-")


def _baselines(problem: Problem, natural: np.ndarray) -> np.ndarray:
    """What the model predicts for each observation from the initial amounts, on the scale of DV."""
    model, records = problem.model.replacing(problem.layout.inputs()), problem.records
    if not model.compartments:
        return np.full(len(records.observed), np.nan)
    known: dict[Node, object] = {Node("natural", value=k): value for k, value in enumerate(natural)}
    zeros = [*map(eta, range(problem.effects)), *(Node("carried", value=i) for i in range(len(model.carried)))]
    known |= dict.fromkeys([*zeros, Node("clock")], 0.0)
    known |= {Node("amount", value=i): evaluate(c.initial, records, known) for i, c in enumerate(model.compartments)}
    mean = evaluate_by_row(model.observation.mean, records, known)
    return problem.on_data_scale(mean[records.observed])


def _interpolation(times: np.ndarray, at: np.ndarray) -> np.ndarray:
    """The weights on the samples that give the value at each time."""
    return np.array([np.interp(at, times, unit) for unit in np.eye(len(times))]).T


@dataclass(frozen=True, eq=False)
class EndpointSamples:
    """One endpoint's values, on the natural scale. The first row is observed, and the others are simulated."""

    label: str
    profiles: Sequence[SubjectSamples]
    values: np.ndarray

    def by_subject(self, text: str) -> list[np.ndarray]:
        return [found for profile in self.profiles if (found := profile.statistic(text, self.values)) is not None]


def predictive_check(
    statistics: Sequence[str], endpoints: Sequence[EndpointSamples], notes: Sequence[Note] = ()
) -> Check:
    """In the JSON, the first endpoint's statistics go by their own text, and another's are followed by its label."""
    content, named, panels, remarks, found = {}, {}, [], list(notes), set()
    for samples in endpoints:
        for text in statistics or default_statistics(samples.profiles):
            name = f"{text} of {samples.label}" if samples.label else text
            if not (by_subject := samples.by_subject(text)):
                remarks.append(Note("pk_checks.no_samples", statistic=name))
                continue
            each, summaries = _compare(np.array(by_subject).T)
            each |= {"subjects_left_out": len(samples.profiles) - len(by_subject), "endpoint": samples.label}
            content[text if samples is endpoints[0] else name] = named[name] = each
            found.add(text)
            panels.append(_panel(f"{text}, {each['summary']}", samples.label, each["observed"], summaries))
    if refused := [text for text in statistics if text not in found]:
        raise InputError(
            f"No subject's samples give --ppc '{refused[0]}'. A concentration needs a sample on each side. An area "
            "needs three samples within it, and one at or past its end. Choose times that they span."
        )
    failing = [f"{name} (p = {positional(each['p'], 2)})" for name, each in named.items() if each["p"] < 0.05]
    verdict = f"The model's simulations do not reproduce the observed {in_words(failing)}."
    if not failing:
        verdict = (
            f"The model's simulations reproduce the observed {in_words(named)}. That says nothing of other features."
        )
    caption = "Each simulation has one replicate's parameters, new subjects and the original design."
    figure = Figure("ppc", "Posterior predictive check", caption, panels)
    remarks += [Note("pk_checks.median_used", statistic=name) for name in named if named[name]["summary"] == "median"]
    rows = [_row(*item) for item in named.items()]
    concern = f"the model does not reproduce {in_words(failing)}" if failing else ""
    return Check("ppc", figure.title, content, verdict, rows, [figure], remarks, concern=concern if named else None)


def _panel(name: str, endpoint: str, observed: float, simulated: np.ndarray) -> Panel:
    bins = Bins.of(simulated, 24, [observed])
    marks = [
        Layer("bars", bins.edges, bins.counts, "faint", "Simulated"),
        Layer("vertical", bins.placed([observed]), role="failure", label="Observed"),
    ]
    return Panel(name, "Simulations", marks, "; ".join(filter(None, [endpoint, bins.off_the_scale])))


def _compare(by_subject: np.ndarray) -> tuple[dict[str, Any], np.ndarray]:
    """The first row is the observed one. p is two-sided."""
    positive = by_subject > 0
    median = max((~positive[1:]).mean(), (~positive[0]).mean()) > _MOST_NOT_POSITIVE
    with np.errstate(all="ignore"):
        geometric = np.exp(np.log(np.where(positive, by_subject, 1)).sum(axis=1) / positive.sum(axis=1))
    summaries = np.median(by_subject, axis=1) if median else geometric
    observed, simulated = summaries[0], summaries[1:][np.isfinite(summaries[1:])]
    tail = min((simulated <= observed).sum(), (simulated >= observed).sum())
    lower, upper = np.quantile(simulated, [0.025, 0.975], method="weibull")
    found = {"observed": observed, "lower": lower, "upper": upper, "p": min(1, 2 * monte_carlo_p(tail, len(simulated)))}
    found |= {"simulations": len(simulated), "summary": "median" if median else "geometric mean"}
    return found | {"not_positive": int((~positive[1:]).sum())}, simulated


def _row(text: str, found: dict[str, Any]) -> dict[str, str]:
    return {
        "Statistic": text,
        "Observed": positional(found["observed"], 4),
        "95% of simulations": f"{positional(found['lower'], 4)} to {positional(found['upper'], 4)}",
        "p": positional(found["p"], 2),
        "Subjects left out": str(found["subjects_left_out"] or ""),
        "Not positive": str(found["not_positive"] or ""),
    }
