"""The visual predictive check of events: Kaplan-Meier curves and, where events repeat, their mean number."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd

from bootwise.core.errors import InputError
from bootwise.core.notes import Note
from bootwise.core.pool import Pool, in_batches
from bootwise.core.progress import progress_bar
from bootwise.core.streams import Streams
from bootwise.nlme.simulation.events import EventLine, EventTimes, event_lines
from bootwise.nlme.simulation.responses import Simulator
from bootwise.pk.checks.arrangement import Abscissa, Arrangement, Bin, Facet
from bootwise.pk.checks.bands import Misses, SimulatedBand, paged
from bootwise.resampling.checks import Check
from bootwise.resampling.figures import Layer, Panel

TITLE = "Visual predictive check of the events"
_DRAWN, _JUDGED = 200, 10
"""At how many even times a curve is drawn, and at how many it is judged."""
_VALUES_IN_A_BATCH = 300_000
_LABELS = {"event_free": "Without an event, %", "mean_events": "Mean number of events"}


def kaplan_meier(history: EventTimes, members: np.ndarray, times: np.ndarray) -> np.ndarray:
    """The share with no event yet, among the subjects that `members` marks. It stays level once none is at risk."""
    subjects, first = np.unique(history.subjects, return_index=True)
    exits = history.ends.copy()
    exits[subjects] = history.times[first]
    at, rates = _rates(history.times[first][members[subjects]], exits[members])
    return np.asarray(np.append(1, np.cumprod(1 - rates))[np.searchsorted(at, times, "right")])


def mean_events(history: EventTimes, members: np.ndarray, times: np.ndarray) -> np.ndarray:
    """The Nelson-Aalen estimate of a subject's number of events so far."""
    at, rates = _rates(history.times[members[history.subjects]], history.ends[members])
    return np.asarray(np.append(0, np.cumsum(rates))[np.searchsorted(at, times, "right")])


def _rates(events: np.ndarray, exits: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    at, counts = np.unique(events, return_counts=True)
    return at, counts / (len(exits) - np.searchsorted(np.sort(exits), at))


@dataclass(frozen=True, eq=False)
class _Curve:
    """One statistic of one group."""

    line: int
    statistic: str
    facet: Facet
    """Its bins end at the times when the curve is judged."""
    members: np.ndarray
    times: np.ndarray
    """Those times, and then the ones at which it is drawn."""

    def of(self, history: EventTimes) -> np.ndarray:
        return (kaplan_meier if self.statistic == "event_free" else mean_events)(history, self.members, self.times)


@dataclass(frozen=True, eq=False)
class _EventTask:
    lines: Sequence[EventLine]
    curves: Sequence[_Curve]
    natural: np.ndarray
    seed: int

    def __call__(self, numbers: range) -> list[list[np.ndarray]]:
        """The curves of each simulation that could be solved."""
        streams = Streams(self.seed, numbers).of("vpc")
        who = Simulator(self.lines[0].problem).individuals(self.natural, streams)
        studies = zip(*(line.histories(who, streams, exact=False) for line in self.lines))
        return [[curve.of(study[curve.line]) for curve in self.curves] for study in studies if all(study)]


@dataclass(frozen=True, eq=False)
class EventCheck:
    lines: Sequence[EventLine]
    curves: Sequence[_Curve]
    studies: list[list[np.ndarray]]
    failed: int

    @classmethod
    def of(cls, arrangement: Arrangement, natural: np.ndarray, seed: int, count: int, pool: Pool) -> "EventCheck":
        lines = event_lines(arrangement.problem)
        curves = [curve for k, line in enumerate(lines) for curve in _curves(arrangement, k, line)]
        size, studies = max(1, _VALUES_IN_A_BATCH // sum(line.grid.size for line in lines)), []
        with progress_bar("Simulating events", count) as advance:
            for batch in in_batches(_EventTask(lines, curves, natural, seed), range(count), pool, size):
                studies += batch
                advance(len(batch))
        if len(studies) < count / 2:
            raise InputError(
                f"{count - len(studies):,} of {count:,} simulations from this model have a hazard that is undefined, "
                "negative or vast. Check what η, and a longer follow-up, can do to it."
            )
        return cls(lines, curves, studies, count - len(studies))

    def table(self) -> pd.DataFrame:
        """A row for each curve and each time at which it is judged."""
        return pd.DataFrame(
            {**curve.facet.names, "statistic": curve.statistic, "time": part.end, **band.cells(k)}
            for curve, band in zip(self.curves, self._judged)
            for k, part in enumerate(curve.facet.bins)
        )

    def check(self) -> Check:
        misses = Misses.of(self._judged)
        content = misses.content() | {"simulations": len(self.studies), "failed": self.failed}
        figures = paged("vpc-events", TITLE, self.description(), list(map(self._panel, range(len(self.curves)))))
        lost = Note("pk_checks.bad_hazard", failed=self.failed)
        points, verdict = {"points": self.table().to_dict("records")}, misses.sentences("points on the event curves")
        return Check(
            "vpc",
            TITLE,
            content | points,
            verdict,
            [],
            figures,
            [lost] if self.failed else [],
            concern=misses.concern("points of the event curves"),
        )

    def description(self) -> str:
        repeated = any(line.repeated for line in self.lines)
        curves = "first event, and the Nelson-Aalen mean number of events, were" if repeated else "event was"
        text = (
            f"The Kaplan-Meier curve of the time to the {curves} compared with the pointwise 95% interval of "
            f"{len(self.studies):,} simulations of the study from the estimates."
        )
        return " ".join([text, *dict.fromkeys(line.description() for line in self.lines)])

    @cached_property
    def _values(self) -> list[np.ndarray]:
        observed = [curve.of(self.lines[curve.line].observed) for curve in self.curves]
        return [np.array(rows) for rows in zip(observed, *self.studies)]

    @cached_property
    def _judged(self) -> list[SimulatedBand]:
        return [SimulatedBand(c.facet, values[:, : len(c.facet.bins)]) for c, values in zip(self.curves, self._values)]

    def _panel(self, k: int) -> Panel:
        curve, facet = self.curves[k], self.curves[k].facet
        scale, judged = 100 if curve.statistic == "event_free" else 1, len(facet.bins)
        history, times = self.lines[curve.line].observed, curve.times[judged:]
        steps = np.unique([0, *history.times[curve.members[history.subjects]], times[-1]])
        levels = replace(curve, times=steps).of(history)
        limits = SimulatedBand(facet, scale * self._values[k][:, judged:]).limits
        layers = [
            Layer("line", np.repeat(steps, 2)[1:], scale * np.repeat(levels, 2)[:-1], "data", "Observed"),
            Layer("band", times, limits[[0, 2]], "interval", "Simulated, 95% interval"),
            SimulatedBand(facet, scale * self._judged[k].values).misses(),
        ]
        reach = [0, 100] if scale > 1 else [0]
        return Panel(facet.axis.title, _LABELS[curve.statistic], layers, facet.title, y_range=reach)


def _curves(arrangement: Arrangement, k: int, line: EventLine) -> list[_Curve]:
    """A subject is in the group of its first row. A later value may follow from the events themselves."""
    endpoint = next(each for each in arrangement.endpoints if line.rows[0] in each.rows)
    axis, found = Abscissa("time", arrangement.times["time"], arrangement.unit("TIME")), []
    first = line.rows[np.unique(line.place, return_index=True)[1]]
    for group, title, within in arrangement.groups:
        if (members := np.isin(first, within)).any():
            end = line.observed.ends[members].max()
            edges = np.array(arrangement.edges or np.linspace(0, end, (arrangement.bins or _JUDGED) + 1))
            edges = np.unique(np.minimum(edges, end)) if edges[0] < end else np.array([0, end])
            bins = [Bin(start, stop, first[members], stop) for start, stop in zip(edges, edges[1:])]
            facet = Facet(endpoint, group, ", ".join(filter(None, [endpoint.title, title])), axis, bins)
            times = np.append(edges[1:], np.linspace(0, end, _DRAWN))
            found += [_Curve(k, statistic, facet, members, times) for statistic in list(_LABELS)[: 1 + line.repeated]]
    return found
