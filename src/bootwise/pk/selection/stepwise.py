"""Steps from a model to the best of its neighbours. The caller says what those are, and which is best."""

import math
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field
from typing import Generic, NamedTuple, Protocol, TypeVar

from bootwise.resampling.intervals.likelihood import ROUNDING


class Scored(Protocol):
    @property
    def ofv(self) -> float: ...


Key = TypeVar("Key", bound=Hashable)
Given = TypeVar("Given", bound=Hashable, contravariant=True)
Found = TypeVar("Found", bound=Scored)
Rank = tuple[float, ...] | None
"""The lowest is taken. None is for a model that may not take the current one's place."""


class Fitter(Protocol[Given, Found]):
    """Fits the models of a search to one data set."""

    def fit(self, state: Given, parent: Found, thorough: bool) -> Found | None:
        """Fit a model from the fit of a neighbour. It is None if that fails."""

    def contains(self, larger: Given, smaller: Given) -> bool:
        """Whether one of two neighbours is a special case of the other, and so cannot fit better."""

    def hope(self, state: Given, parent: Found) -> float:
        """The lowest objective that this model is at all likely to have, known without a fit, or minus infinity."""


class Verdict(NamedTuple, Generic[Key]):
    state: Key
    ofv: float
    """These two are of the model that the step began with."""
    tried: dict[Key, float]
    """The objective of each neighbour, or NaN if it failed. One that had no hope of being chosen is left out."""
    chosen: Key | None


@dataclass
class Stepwise(Generic[Key, Found]):
    """One search of one data set. `fits` holds the first model's fit, and gains the lowest found for each other."""

    fitter: Fitter[Key, Found]
    state: Key
    fits: dict[Key, Found]
    careful: bool = False
    """Whether each model that is chosen is searched for lower optima."""
    retried: int = 0
    _failed: set[tuple[Key, Key]] = field(default_factory=set)
    _searched: set[tuple[Key, Key]] = field(default_factory=set)

    @property
    def final(self) -> Found:
        return self.fits[self.state]

    def step(self, neighbours: Sequence[Key], rank: Callable[[Key, float], Rank]) -> Verdict[Key]:
        """Move to the neighbour of the lowest rank, which must not fall as its objective rises.

        The neighbours are judged again for as long as they lead the current model to a lower optimum, or a closer look
        changes the chosen one.
        """
        while True:
            verdict = self._judged(neighbours, rank)
            chosen = verdict.chosen
            if chosen is not None and (self._search_both(chosen) or rank(chosen, verdict.tried[chosen]) is None):
                continue
            if not self.final.ofv < verdict.ofv:
                self.state = self.state if chosen is None else chosen
                return verdict

    def _judged(self, neighbours: Sequence[Key], rank: Callable[[Key, float], Rank]) -> Verdict[Key]:
        """The most hopeful are fitted first, so that the rest may need no fit."""
        before, tried, ranks = self.final.ofv, dict[Key, float](), dict[Key, tuple[float, ...]]()
        hopes = {each: -math.inf if each in self.fits else self.fitter.hope(each, self.final) for each in neighbours}
        bounds = {each: rank(each, hope) if hope > -math.inf else () for each, hope in hopes.items()}
        hopeful = {each: bound for each, bound in bounds.items() if bound is not None}
        for state in sorted(hopeful, key=hopeful.__getitem__):
            if ranks and hopeful[state] > min(ranks.values()):
                break
            tried[state] = self._objective(state)
            if not math.isnan(tried[state]) and (own := rank(state, tried[state])) is not None:
                ranks[state] = own
        chosen = min((each for each in neighbours if each in ranks), key=ranks.__getitem__, default=None)
        return Verdict(self.state, before, {each: tried[each] for each in neighbours if each in tried}, chosen)

    def _objective(self, state: Key) -> float:
        """A model that fails, or ends above one that it contains, has a second attempt."""
        ceiling = self.final.ofv + ROUNDING if self.fitter.contains(state, self.state) else math.inf
        if state not in self.fits and (self.state, state) not in self._failed:
            self._improve(state, self.final, thorough=False)
        if not self._ofv(state) < ceiling and (self.state, state) not in self._failed:
            self.retried += 1
            self._improve(state, self.final, thorough=True)
        if not (ofv := self._ofv(state)) < ceiling:
            self._failed.add((self.state, state))
            return math.nan
        if self.fitter.contains(self.state, state) and ofv < self.final.ofv - ROUNDING:
            self._improve(self.state, self.fits[state], thorough=True)
        return ofv

    def _search_both(self, state: Key) -> bool:
        """A fall may come from a better optimum that both models have. Gives whether either found a lower one."""
        if (self.state, state) in self._searched or not (self.careful or self.fitter.contains(state, self.state)):
            return False
        self._searched |= {(self.state, state), (state, self.state)}
        candidate = self.careful and self._improve(state, self.fits[state], thorough=True)
        return self._improve(self.state, self.fits[state], thorough=False) or candidate

    def _improve(self, state: Key, parent: Found, thorough: bool) -> bool:
        found = self.fitter.fit(state, parent, thorough)
        if found is None or not found.ofv < self._ofv(state) - ROUNDING:
            return False
        self.fits[state] = found
        return True

    def _ofv(self, state: Key) -> float:
        return self.fits[state].ofv if state in self.fits else math.inf
