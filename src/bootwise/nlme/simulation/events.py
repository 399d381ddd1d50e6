"""Event times, drawn from the continuous hazard within each subject's follow-up."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from bootwise.compiled.structs import PerThread
from bootwise.core.streams import Streams
from bootwise.nlme.engine.predictions import predict
from bootwise.nlme.engine.problem import Problem
from bootwise.nlme.engine.timetable import Redrawn, Timetable
from bootwise.nlme.engine.workspace import Workspace
from bootwise.nlme.model.coordinates import Coordinates

MOST_EVENTS = 100_000
"""In one simulated study. With more it counts as failed."""
_GRID = np.concatenate([[0], np.geomspace(1e-9, 1 / 128, 24)[:-1], np.arange(1, 129) / 128])
"""Where the hazard's sum is first solved, as shares of the follow-up. A hazard may be infinite at time 0."""
_FINER, _PASSES = np.linspace(0, 1, 17), 3
"""An event's step is cut up so many times, and within the last piece the hazard counts as constant."""


class Individuals(NamedTuple):
    """The parameters and subjects of some simulated studies, with a row for each study."""

    natural: np.ndarray
    effects: np.ndarray
    subpopulations: np.ndarray

    def only(self, row: int) -> "Individuals":
        return Individuals(*(part[row : row + 1] for part in self))


class EventTimes(NamedTuple):
    """What happened in one study. Subjects are counted among those of the event line."""

    subjects: np.ndarray
    times: np.ndarray
    """These two have an element for each event, in order."""
    ends: np.ndarray
    """When each subject ceased to be at risk."""


@dataclass(frozen=True, eq=False)
class EventLine:
    """The observations of one event line. `rows` are their places among all the observations."""

    problem: Problem
    rows: np.ndarray
    repeated: bool
    """Whether a subject stays at risk after an event."""
    planned: bool = False
    """Whether the rows are a design, so that each subject's last one ends its follow-up whatever DV is."""
    rivals: list["EventLine"] = field(default_factory=list, repr=False)
    """The other lines whose event ends a subject's follow-up for this one, as a competing risk or a death does."""
    first_row: int | None = None
    """That of the first line among those that share their follow-up."""
    _own: PerThread = field(default_factory=PerThread)

    @cached_property
    def subjects(self) -> np.ndarray:
        return np.unique(self.problem.observation_subject[self.rows])

    @cached_property
    def place(self) -> np.ndarray:
        """Each row's subject, counted among the line's."""
        return np.searchsorted(self.subjects, self.problem.observation_subject[self.rows])

    @cached_property
    def last(self) -> np.ndarray:
        """Each subject's last row, among all the observations."""
        return np.asarray(self.rows[np.append(np.diff(self.place) != 0, True)])

    @cached_property
    def observed(self) -> EventTimes:
        records, happened = self.problem.records, self.problem.measured[self.rows] == 1
        time = records.time[records.observed]
        return EventTimes(self.place[happened], time[self.rows][happened], time[self.last])

    @cached_property
    def cut_short(self) -> np.ndarray:
        """The subjects whose last row is at an event. The data do not say how long they would have been followed."""
        cut = self.problem.measured[self.last] == 1
        for rival in self.rivals:
            cut |= self._first_events(rival, rival.observed) == self.observed.ends
        return np.asarray(cut & (not self.planned))

    def is_ended_by(self, other: "EventLine") -> bool:
        """Whether, in the data, follow-up for this line ends at the other's event and never goes on after it."""
        if other.repeated:
            return False
        if not len(other.observed.times):
            return np.array_equal(self.subjects, other.subjects) and np.array_equal(
                self.observed.ends, other.observed.ends
            )
        events = self._first_events(other, other.observed)
        return bool((self.observed.ends <= events).all() and (self.observed.ends == events).any())

    def _first_events(self, other: "EventLine", history: EventTimes) -> np.ndarray:
        """When each of this line's subjects has its first event in another line's history, or infinity."""
        times = np.full(self.problem.subjects, np.inf)
        np.minimum.at(times, other.subjects[history.subjects], history.times)
        return np.asarray(times[self.subjects])

    def description(self) -> str:
        kind = "Repeated events were" if self.repeated else "Each subject's one event was"
        text = f"{kind} drawn from the continuous hazard, up to the subject's last row"
        drawn = (
            ". Where that row is an event, the follow-up was drawn from the Kaplan-Meier estimate of the study's "
            "censoring times beyond it, with the subject's listed doses and last covariates"
        )
        text += (drawn if self.cut_short.any() else "") + "."
        return f"{text} A competing event ended it, as in the study." if self.rivals else text

    def histories(self, who: Individuals, streams: Streams, exact: bool) -> list[EventTimes | None]:
        """One for each study, or None where its hazard is undefined. Unless `exact`, no step of the grid is cut up."""
        drawn = zip(*(line.unrivalled(who, streams, exact) for line in (self, *self.rivals)))
        return [self.ended(own, list(filter(None, others))) if own and all(others) else None for own, *others in drawn]

    def ended(self, history: EventTimes, others: Sequence[EventTimes]) -> EventTimes:
        """A history without what comes after an event in that of any rival."""
        ends = history.ends
        for rival, other in zip(self.rivals, others):
            ends = np.minimum(ends, self._first_events(rival, other))
        kept = history.times <= ends[history.subjects]
        return EventTimes(history.subjects[kept], history.times[kept], ends)

    def unrivalled(self, who: Individuals, streams: Streams, exact: bool) -> list[EventTimes | None]:
        """The `histories` as they would be if no other event could end them."""
        count, leaving = len(self.subjects), streams.of(f"events {self.rows[0]}").of("ends").uniform(len(self.subjects))
        if self.first_row is not None:
            leaving = streams.of(f"events {self.first_row}").of("ends").uniform(self.problem.subjects)[:, self.subjects]
        streams = streams.of(f"events {self.rows[0]}")
        ends, chances = self._follow_up(leaving), streams.of("counts").uniform(count)
        found: list[EventTimes | None] = []
        for row, sums in enumerate(self.on_grid(who)):
            own = replace(streams, replicates=streams.replicates[row : row + 1])
            found.append(self._history(who.only(row), own, sums, ends[row], chances[row], exact))
        return found

    def on_grid(self, who: Individuals) -> np.ndarray:
        """The hazard's sum at each time of the `grid`, by study and subject."""
        if not hasattr(self._own, "space"):
            self._own.space = self._space(np.repeat(np.arange(len(self.grid)), len(_GRID)), self.grid.ravel())[0]
        # With no random effect, studies at the same parameters have the same hazards.
        keys = [b"".join(part.tobytes() for part in who.only(row)) for row in range(len(who.natural))]
        if len(set(keys)) > 1:
            return _sums_in(self._own.space, who).reshape(-1, *self.grid.shape)
        if getattr(self._own, "key", None) != keys[0]:
            self._own.key, self._own.sums = keys[0], _sums_in(self._own.space, who.only(0)).reshape(self.grid.shape)
        return np.broadcast_to(self._own.sums, (len(keys), *self.grid.shape))

    @cached_property
    def grid(self) -> np.ndarray:
        """A row of times for each subject, as far as its follow-up could go."""
        ends = self.observed.ends
        return np.outer(np.where(self.cut_short, ends.max(), ends), _GRID)

    def _follow_up(self, chances: np.ndarray) -> np.ndarray:
        """The conditional bootstrap of censoring times. What their estimate leaves over goes to the longest time."""
        ends, cut = self.observed.ends, self.cut_short
        times, leaving = np.unique(ends[~cut], return_counts=True)
        later = len(ends) - np.searchsorted(np.sort(ends), times, "right")
        staying = np.cumprod(later / (later + leaving))
        so_far = np.append(1, staying)[np.searchsorted(times, ends)]
        return np.where(cut, np.append(times, ends.max())[np.searchsorted(-staying, -chances * so_far)], ends)

    def _history(
        self, who: Individuals, streams: Streams, sums: np.ndarray, ends: np.ndarray, chances: np.ndarray, exact: bool
    ) -> EventTimes | None:
        """Events are drawn over the whole grid, and those after the follow-up are dropped."""
        totals = np.maximum(sums[:, -1], 0)
        if not np.isfinite(totals).all() or np.diff(sums).min() < -1e-6 * (1 + totals.max()):
            return None
        if not self.repeated:
            subjects = np.flatnonzero(-np.log(chances) < totals)
            levels = -np.log(chances[subjects])
        elif totals.sum() > MOST_EVENTS:
            return None
        else:
            from scipy.stats import poisson

            subjects = np.repeat(np.arange(len(totals)), poisson.ppf(chances, totals).astype(int))
            levels = streams.of("levels").uniform(len(subjects) + 1)[0, 1:] * totals[subjects]
        low, high, times = _crossing(self.grid[subjects], sums[subjects], levels)
        for _ in range(_PASSES if exact and len(subjects) else 0):
            finer = low[:, None] + (high - low)[:, None] * _FINER
            low, high, times = _crossing(finer, self._sums(who, subjects, finer), levels)
        if not np.isfinite(times).all():
            return None
        order = np.lexsort((times, subjects))
        order = order[times[order] <= ends[subjects[order]]]
        if not self.repeated:
            ends = ends.copy()
            ends[subjects[order]] = times[order]
        return EventTimes(subjects[order], times[order], ends)

    def _sums(self, who: Individuals, subjects: np.ndarray, times: np.ndarray) -> np.ndarray:
        """The hazard's sum in one study, at a row of times for each of these subjects."""
        space, order = self._space(np.repeat(subjects, times.shape[1]), times.ravel())
        sums = np.empty(times.size)
        sums[order] = _sums_in(space, who)[0]
        return sums.reshape(times.shape)

    def _space(self, subjects: np.ndarray, times: np.ndarray) -> tuple[Workspace, np.ndarray]:
        """With this line observed at these times, and nothing else; and the order in which they come."""
        records = self.problem.records
        timetable = Timetable.of(
            records, np.zeros(len(records.table), bool), records.observed[self.last][subjects], times
        )
        problem = timetable.on(self.problem).summing_throughout()
        return Workspace(problem, Coordinates.of(problem.layout)), timetable.added[timetable.observed]


def event_lines(problem: Problem, study: Problem | None = None) -> list[EventLine]:
    """The data say whether a line's events repeat, and which others end it. A design takes that from its `study`."""
    known = _separate_lines(study or problem)
    lines = known
    if study:
        lines = {
            k: replace(line, repeated=known[k].repeated, planned=True) for k, line in _separate_lines(problem).items()
        }
    rivals = {k: [j for j in lines if j != k and known[k].is_ended_by(known[j])] for k in lines}
    linked = [k for k in lines if rivals[k] or any(k in others for others in rivals.values())]
    lines = lines | {k: replace(lines[k], rivals=[], first_row=int(lines[linked[0]].rows[0])) for k in linked}
    for k in linked:
        lines[k].rivals.extend(lines[j] for j in rivals[k])
    return list(lines.values())


def _separate_lines(problem: Problem) -> dict[int, EventLine]:
    """By the compartment that sums each one's hazard. Its events are repeated if a subject has a row after one."""
    own, found = problem.summed_in[problem.records.observed], {}
    for compartment in np.unique(own[own >= 0]).tolist():
        rows = np.flatnonzero(own == compartment)
        followed = np.diff(problem.observation_subject[rows]) == 0
        found[compartment] = EventLine(problem, rows, bool((followed & (problem.measured[rows[:-1]] == 1)).any()))
    return found


def redrawn_studies(lines: Sequence[EventLine], who: Individuals, streams: Streams, others: np.ndarray) -> np.ndarray:
    """A `Redrawn` for each study, or None. `others` has each one's responses and censoring on the original rows."""
    found = np.full(len(others), None, dtype=object)
    for row, responses in enumerate(others):
        own = replace(streams, replicates=streams.replicates[row : row + 1])
        drawn = {line: history for line in lines if (history := line.unrivalled(who.only(row), own, exact=True)[0])}
        if len(drawn) == len(lines):
            histories = [line.ended(drawn[line], [drawn[rival] for rival in line.rivals]) for line in lines]
            found[row] = _redrawn(lines, histories, responses)
    return found


def _redrawn(lines: Sequence[EventLine], histories: Sequence[EventTimes], others: np.ndarray) -> Redrawn:
    """The old rows within the follow-up stay, with no event. Each event has a new one, as has a new end."""
    problem = lines[0].problem
    records, parts = problem.records, []
    kept, values = records.is_observed.copy(), np.zeros((2, len(records.table)))
    values[:, records.observed] = problem.on_data_scale(others[0]), others[1]
    for line, history in zip(lines, histories):
        old, last = records.observed[line.rows], records.observed[line.last]
        kept[old], values[:, old] = records.time[old] <= history.ends[line.place], 0
        moved = history.ends != line.observed.ends
        moved[history.subjects] &= line.repeated
        parts += [(last[history.subjects], history.times, np.ones(len(history.times)))]
        parts += [(last[moved], history.ends[moved], np.zeros(moved.sum()))]
    copies, times, outcomes = map(np.concatenate, zip(*parts))
    timetable = Timetable.of(records, kept, copies, times)
    measured, censoring = values[:, timetable.rows]
    measured[timetable.added >= 0] = outcomes[timetable.added[timetable.added >= 0]]
    return Redrawn(timetable, measured[timetable.observed], censoring[timetable.observed])


def _sums_in(space: Workspace, who: Individuals) -> np.ndarray:
    return np.asarray(predict(space, *who).mean)


@np.errstate(all="ignore")
def _crossing(times: np.ndarray, sums: np.ndarray, levels: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """For each row, the ends of the step in which the sum reaches its level, and the time there by a straight line."""
    each, step = np.arange(len(levels)), np.clip((sums < levels[:, None]).sum(axis=1), 1, times.shape[1] - 1)
    low, high, below, above = times[each, step - 1], times[each, step], sums[each, step - 1], sums[each, step]
    share = np.where(above == below, 0.5, np.clip((levels - below) / (above - below), 0, 1))
    return low, high, low + share * (high - low)
