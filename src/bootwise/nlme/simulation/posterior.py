"""One subject's posterior, by importance sampling round its modes, and the same draws carried to other parameters."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property, lru_cache
from itertools import count, islice
from typing import NamedTuple

import numpy as np
from scipy.special import ndtri

from bootwise.core.streams import Streams
from bootwise.nlme.engine.conditionals import Conditionals, Modes, Steps
from bootwise.nlme.estimation.strategy import FULL, Strategy

BLOCKS = 8
"""The draws fall into so many interchangeable parts, whose spread shows the sampling error."""
_MOST_MODES, _MOST_GROWTH = 6, 16
_CORE, _WIDE = 1.25, 5.0
"""Factors on a mode's variance, for most of the draws and for an eighth of them. Another eighth is of the prior."""


def all_modes(
    conditionals: Conditionals,
    natural: np.ndarray,
    subjects: np.ndarray,
    steps: Steps | None = None,
    strategy: Strategy = FULL,
) -> Modes:
    """Each case's modes, sought in every subpopulation from zero and from either side along each effect."""
    problem = conditionals.problem
    points, members = strategy.mode_starts(problem.effects), np.arange(len(problem.model.mixture) or 1) + 1
    return conditionals.modes(
        natural, subjects, np.tile(points, (len(members), 1)), np.repeat(members, len(points)), steps
    )


class PosteriorDraws(NamedTuple):
    """By row of parameters, the mode and then the draws. The mode has no weight."""

    u: np.ndarray
    members: np.ndarray
    weights: np.ndarray
    spare: np.ndarray
    """By point, standard normal values for the effects of a new occasion."""


class _Normal(NamedTuple):
    """One part of the proposal."""

    share: float
    member: int
    centre: np.ndarray
    root: np.ndarray


@dataclass(frozen=True, eq=False)
class Posterior:
    conditionals: Conditionals
    subject: int
    modes: Modes
    """The distinct ones, from the highest."""
    draws: PosteriorDraws
    inner: np.ndarray
    blocks: np.ndarray
    """These two have an element for each draw."""

    @classmethod
    def of(
        cls,
        conditionals: Conditionals,
        natural: np.ndarray,
        subject: int,
        found: Modes,
        size: int,
        spare: int,
        seed: int,
    ) -> "Posterior":
        """`found` are the subject's modes from each start, of which one at least is finite.

        Where the weights are uneven, the proposal takes on the moments of the draws, and then the draws grow in number.
        """
        modes, q = _distinct(found), conditionals.problem.effects
        parts = first = list(_proposal(modes, len(conditionals.problem.model.mixture) or 1))
        for growth in (1, 1, 4, _MOST_GROWTH):
            u, members, others, blocks, density = _drawn(parts, size * growth, spare, seed)
            inner = conditionals.inner(natural[None], subject, u[None], members)[0]
            weights = _normalised(-inner / 2 - density)
            if effective_size(weights) >= size / (2 if parts is first else 3):
                break
            parts = [*first, *_moments(u, members, weights)]
        points = np.vstack([modes.u[:1], u]).reshape(1, len(u) + 1, q)
        draws = PosteriorDraws(
            points, np.append(modes.members[0], members)[None], weights[None], np.vstack([np.zeros(spare), others])
        )
        return cls(conditionals, subject, modes, draws, inner, blocks)

    @property
    def weights(self) -> np.ndarray:
        return np.asarray(self.draws.weights[0])

    @property
    def by_block(self) -> np.ndarray:
        """A row of weights for each block, which is zero for the draws of the others."""
        return np.asarray(self.weights * (self.blocks == np.arange(BLOCKS)[:, None]))

    def thinned(self, order: np.ndarray, size: int) -> "Posterior":
        """Fewer draws that stand for these: evenly along an `order` of them, but closer together in its two tails."""
        edges = np.sin(np.linspace(0, np.pi / 2, size + 1)) ** 2
        chosen = order[np.searchsorted(np.cumsum(self.weights[order]), (edges[1:] + edges[:-1]) / 2 * (1 - 1e-12))]
        points, own = np.append(0, chosen + 1), self.draws
        draws = PosteriorDraws(own.u[:, points], own.members[:, points], np.diff(edges)[None], own.spare[points])
        return Posterior(self.conditionals, self.subject, self.modes, draws, self.inner[chosen], self.blocks[chosen])

    @np.errstate(all="ignore")
    def carried(self, natural: np.ndarray) -> PosteriorDraws:
        """The posterior at each row of other parameters, with NaN for the weights where it has no mode.

        The draws move with the mode and its curvature, and are weighted again by the true density.
        """
        old, members = self._anchors, self.draws.members[0]
        new = self.conditionals.modes(natural, np.full(len(natural), self.subject), old.u, old.members)
        u, stretch = np.empty((len(natural), *self.draws.u.shape[1:])), np.empty((len(natural), len(members)))
        for k, member in enumerate(old.members):
            found = np.isfinite(new.inner[:, k]) & np.isfinite(new.fisher[:, k]).all(axis=(1, 2))
            before, after = (
                _root(old.fisher[k], 0.5),
                _root(np.where(found[:, None, None], new.fisher[:, k], old.fisher[k]), -0.5),
            )
            centres, own = np.where(found[:, None], new.u[:, k], old.u[k]), members == member
            u[:, own] = centres[:, None] + (self.draws.u[0, own] - old.u[k]) @ (before @ after)
            stretch[:, own] = np.linalg.slogdet(before @ after)[1][:, None]
        inner = self.conditionals.inner(natural, self.subject, u[:, 1:], members[1:])
        weights = _normalised(np.log(self.weights) + (self.inner - inner) / 2 + stretch[:, 1:])
        best, members = new.best(), np.tile(members, (len(natural), 1))
        u[:, 0], members[:, 0] = best.u, best.members
        return PosteriorDraws(u, members, np.where(np.isfinite(best.inner)[:, None], weights, np.nan), self.draws.spare)

    @cached_property
    def _anchors(self) -> Modes:
        """For each subpopulation that has draws, its highest mode, or else the highest of all."""
        members = np.unique(self.draws.members)
        return self.modes.at((self.modes.members == members[:, None]).argmax(axis=1))._replace(members=members)


def effective_size(weights: np.ndarray) -> float:
    """Kish's, for weights that add up to 1."""
    return float(1 / (weights @ weights))


@np.errstate(all="ignore")
def _normalised(logs: np.ndarray) -> np.ndarray:
    weights = np.exp(logs - logs.max(axis=-1, keepdims=True))
    return np.asarray(weights / weights.sum(axis=-1, keepdims=True))


def _root(matrix: np.ndarray, power: float) -> np.ndarray:
    """A symmetric power of an H, which is never less than the identity."""
    sizes, axes = np.linalg.eigh(matrix)
    return np.asarray(axes * np.maximum(sizes, 1)[..., None, :] ** power @ np.swapaxes(axes, -1, -2))


def _distinct(found: Modes) -> Modes:
    """Those that lie more than a standard deviation from any higher one, and are not negligible beside the highest."""
    kept: list[int] = []
    for k in np.argsort(found.inner, kind="stable").tolist():
        if found.inner[k] > found.inner.min() + 30 or len(kept) == _MOST_MODES:
            break
        gaps = ((found.u[k] - found.u[j], found.fisher[j]) for j in kept if found.members[j] == found.members[k])
        if all(gap @ fisher @ gap > 1 for gap, fisher in gaps):
            kept.append(k)
    return found.at(np.array(kept))


def _proposal(modes: Modes, members: int) -> Iterator[_Normal]:
    """No part is wider than the prior, so where the levels say nothing of an effect, the draws are the prior's own."""
    sizes, axes = np.linalg.eigh(modes.fisher)
    sizes = np.maximum(sizes, 1)
    shares = _normalised(-(modes.inner + np.log(sizes).sum(axis=1)) / 3)
    for portion, width in ((6, _CORE), (1, _WIDE)):
        for k, share in enumerate(shares):
            yield _Normal(
                portion * share, modes.members[k], modes.u[k], axes[k] * np.minimum(width / sizes[k], 1) ** 0.5
            )
    yield from (_Normal(1 / members, k + 1, 0 * modes.u[0], np.eye(modes.u.shape[1])) for k in range(members))


def _moments(u: np.ndarray, members: np.ndarray, weights: np.ndarray) -> Iterator[_Normal]:
    for member in np.unique(members).tolist():
        own = weights * (members == member)
        if (share := own.sum()) > 0.01 and effective_size(own / share) > 2 * u.shape[1]:
            centre = own @ u / share
            sizes, axes = np.linalg.eigh((u - centre).T * (own / share) @ (u - centre))
            yield _Normal(8 * share, member, centre, axes * np.sqrt(_CORE * np.maximum(sizes, 1e-12)))


def _drawn(parts: list[_Normal], size: int, spare: int, seed: int) -> tuple[np.ndarray, ...]:
    """Give each draw's u, subpopulation, spare values and block, and the log of the whole proposal's density there."""
    shares, q = np.array([part.share for part in parts]), len(parts[0].centre)
    sizes = BLOCKS * np.maximum(np.round(shares / shares.sum() * size / BLOCKS), 1).astype(int)
    normals = _halton(size + 4 * BLOCKS * (_MOST_MODES + 20), q + spare, seed)[: sizes.sum()]
    u = np.vstack([p.centre + z[:, :q] @ p.root.T for p, z in zip(parts, np.split(normals, np.cumsum(sizes)[:-1]))])
    members, density = np.repeat([part.member for part in parts], sizes), np.full(len(u), -np.inf)
    for part, own in zip(parts, sizes):
        z = (u - part.centre) @ np.linalg.inv(part.root).T
        logs = np.log(own) - np.linalg.slogdet(part.root)[1] - np.einsum("ij,ij->i", z, z) / 2
        density = np.logaddexp(density, np.where(members == part.member, logs, -np.inf))
    blocks = np.concatenate([np.repeat(np.arange(BLOCKS), own // BLOCKS) for own in sizes])
    return u, members, normals[:, q:], blocks, density


@lru_cache(maxsize=8)
def _halton(size: int, width: int, seed: int) -> np.ndarray:
    """Standard normal points from Halton's sequence with its digits permuted. Any run of them is evenly spread."""
    points = np.zeros((size, width))
    primes = (n for n in count(2) if all(n % divisor for divisor in range(2, int(n**0.5) + 1)))
    for axis, prime in enumerate(islice(primes, width)):
        streams, cells = Streams(seed, range(axis, axis + 1), "posterior"), 1
        while cells < size:
            digits = np.argsort(streams.of(cells).uniform(prime)[0])[np.arange(size) // cells % prime]
            cells *= prime
            points[:, axis] += digits / cells
        points[:, axis] += streams.uniform(size)[0] / cells
    return np.asarray(ndtri(points))
