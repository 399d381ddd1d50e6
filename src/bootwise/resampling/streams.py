"""Random numbers that depend only on the seed, their purpose and the replicate's number.

Each replicate has an SFC64 generator of its own, whose three words of state come from SplitMix64. Indices and
deviates are derived here from its raw bits, so no library's version can change them.
"""

import hashlib
from dataclasses import dataclass, replace

import numpy as np
from scipy.special import ndtri

from bootwise.compiled.kernels import entry, kernel
from bootwise.resampling.design import Groups

GENERATOR = "SFC64, one stream per replicate, seeded by SplitMix64 from SHA-256 of the seed and purpose"

State = tuple[np.uint64, np.uint64, np.uint64, np.uint64]
_GOLDEN = np.uint64(0x9E3779B97F4A7C15)
_HALF, _LOW_HALF = np.uint64(32), np.uint64(0xFFFFFFFF)


@dataclass(frozen=True)
class Streams:
    """The streams of some replicates, numbered from 0. Every method gives a row per replicate."""

    seed: int
    replicates: range
    purpose: str = ""

    def of(self, purpose: object) -> "Streams":
        """Other, independent streams for the same replicates."""
        return replace(self, purpose=f"{self.purpose}/{purpose}")

    @property
    def key(self) -> np.uint64:
        return np.frombuffer(hashlib.sha256(f"{self.seed}{self.purpose}".encode()).digest(), "<u8")[0]

    def raw(self, count: int) -> np.ndarray:
        bits = np.empty((len(self.replicates), count), np.uint64)
        _fill_raw(self.key, self.replicates.start, bits)
        return bits

    def uniform(self, count: int) -> np.ndarray:
        """Strictly between 0 and 1."""
        return ((self.raw(count) >> np.uint64(12)) + 0.5) * 2.0**-52

    def normal(self, count: int) -> np.ndarray:
        return ndtri(self.uniform(count))

    def integers(self, below: int | np.ndarray, count: int) -> np.ndarray:
        return (self.uniform(count) * below).astype(np.int64)

    def with_replacement(self, groups: Groups) -> np.ndarray:
        """From each group in turn, as many of its members as it has."""
        picks = np.empty((len(self.replicates), len(groups.members)), np.int32)
        _fill_positions(self.key, self.replicates.start, groups.starts, picks)
        return picks if len(groups.sizes) == 1 else groups.members[picks]


@kernel
def mix(z: np.uint64) -> np.uint64:
    """SplitMix64's output function (Steele, Lea and Flood 2014)."""
    z = (z ^ (z >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    z = (z ^ (z >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return z ^ (z >> np.uint64(31))


@kernel
def _start(key: np.uint64, replicate: int) -> State:
    base = key + np.uint64(3 * replicate) * _GOLDEN
    return mix(base), mix(base + _GOLDEN), mix(base + _GOLDEN + _GOLDEN), np.uint64(1)


@kernel
def _step(state: State) -> tuple[np.uint64, State]:
    a, b, c, counter = state
    bits = a + b + counter
    rotated = (c << np.uint64(24)) | (c >> np.uint64(40))
    return bits, (b ^ (b >> np.uint64(11)), c + (c << np.uint64(3)), rotated + bits, counter + np.uint64(1))


@entry
def _fill_raw(key: np.uint64, first: int, out: np.ndarray) -> None:
    for row in range(len(out)):
        state = _start(key, first + row)
        for i in range(out.shape[1]):
            out[row, i], state = _step(state)


@entry
def _fill_positions(key: np.uint64, first: int, starts: np.ndarray, out: np.ndarray) -> None:
    """Two exactly uniform positions from each 64 bits, by multiplying and rejecting (Lemire 2019)."""
    for row in range(len(out)):
        state, picks = _start(key, first + row), out[row]
        for group in range(len(starts) - 1):
            begin, end = np.uint64(starts[group]), np.uint64(starts[group + 1])
            size, i = end - begin, begin
            biased = (np.uint64(1) << _HALF) % size
            while i < end:
                bits, state = _step(state)
                high, low = (bits >> _HALF) * size, (bits & _LOW_HALF) * size
                if (high & _LOW_HALF) >= biased and (low & _LOW_HALF) >= biased:
                    picks[min(i + np.uint64(1), end - np.uint64(1))] = begin + (low >> _HALF)
                    picks[i] = begin + (high >> _HALF)
                    i += np.uint64(2)
