"""The posterior predictive check (Yano, Beal and Sheiner 2001), with the bootstrap distribution as the posterior."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from bootwise.core.errors import InputError
from bootwise.pk.checks.profiles import Profile, default_statistics
from bootwise.pk.checks.wording import in_words, positional
from bootwise.resampling.checking import Check
from bootwise.resampling.figures import Figure, Layer, Panel
from bootwise.resampling.intervals.monte_carlo import monte_carlo_p

_MOST_NOT_POSITIVE = 0.05
_NEEDS = (
    "A concentration needs a sample on each side. An area needs three samples within it, and one at or past its end."
)


@dataclass(frozen=True, eq=False)
class Samples:
    """One endpoint's values, on the natural scale. The first row is observed, and the others are simulated."""

    label: str
    profiles: Sequence[Profile]
    values: np.ndarray

    def by_subject(self, text: str) -> list[np.ndarray]:
        return [found for profile in self.profiles if (found := profile.statistic(text, self.values)) is not None]


def predictive_check(statistics: Sequence[str], endpoints: Sequence[Samples], notes: Sequence[str] = ()) -> Check:
    """In the JSON, the first endpoint's statistics go by their own text, and another's are followed by its label."""
    content, named, panels, remarks, found = {}, {}, [], list(notes), set()
    for samples in endpoints:
        for text in statistics or default_statistics(samples.profiles):
            name = f"{text} of {samples.label}" if samples.label else text
            if not (by_subject := samples.by_subject(text)):
                remarks.append(f"No subject's samples give {name}. {_NEEDS}")
                continue
            each, summaries = _compare(np.array(by_subject).T)
            each |= {"subjects_left_out": len(samples.profiles) - len(by_subject), "endpoint": samples.label}
            content[text if samples is endpoints[0] else name] = named[name] = each
            found.add(text)
            counts, edges = np.histogram(summaries, 24)
            marks = [
                Layer("bars", edges, counts, "faint", "Simulated"),
                Layer("vertical", [each["observed"]], role="failure", label="Observed"),
            ]
            panels.append(Panel(f"{text}, {each['summary']}", "Simulations", marks, samples.label))
    if refused := [text for text in statistics if text not in found]:
        raise InputError(f"No subject's samples give --ppc '{refused[0]}'. {_NEEDS} Choose times that they span.")
    failing = [f"{name} (p = {positional(each['p'], 2)})" for name, each in named.items() if each["p"] < 0.05]
    verdict = f"The model's simulations do not reproduce the observed {in_words(failing)}."
    if not failing:
        verdict = (
            f"The model's simulations reproduce the observed {in_words(named)}. That says nothing of other features."
        )
    caption = "Each simulation has one replicate's parameters, new subjects and the original design."
    figure = Figure("ppc", "Posterior predictive check", caption, panels)
    remarks += [
        f"{name}: over 5% of the values are not positive, so both sides use the median over subjects."
        for name, each in named.items()
        if each["summary"] == "median"
    ]
    return Check("ppc", figure.title, content, verdict, [_row(*item) for item in named.items()], [figure], remarks)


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
