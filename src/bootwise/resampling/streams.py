"""Random numbers that depend only on the seed, their purpose and the replicate's number.

Each replicate has a SplitMix64 generator of its own (Steele, Lea and Flood 2014). Its i-th word is a function of i, so
many words are made at once. Indices and deviates are derived here from raw bits, so no library's version changes them.
"""

import hashlib
from dataclasses import dataclass, replace

import numpy as np
from scipy.special import ndtri

from bootwise.compiled.kernels import entry, kernel
from bootwise.resampling.design import Groups

GENERATOR = "SplitMix64, a stream per replicate, keyed by SHA-256 of the seed and the purpose"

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

    def sums_with_replacement(self, groups: Groups, values: np.ndarray) -> np.ndarray:
        """`sum_picked` of those same picks, which are made one row at a time and never leave the cache."""
        sums = np.empty(len(self.replicates))
        in_order = values if len(groups.sizes) == 1 else values[np.append(0, groups.members + 1)]
        _sum_positions(self.key, self.replicates.start, groups.starts, in_order, sums)
        return sums


@kernel
def mix(z: np.uint64) -> np.uint64:
    z = (z ^ (z >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    z = (z ^ (z >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return z ^ (z >> np.uint64(31))


@kernel
def _word(state: np.uint64, index: int) -> np.uint64:
    return mix(state + np.uint64(index + 1) * _GOLDEN)


@entry
def _fill_raw(key: np.uint64, first: int, out: np.ndarray) -> None:
    for row in range(len(out)):
        state = _word(key, first + row)
        for i in range(out.shape[1]):
            out[row, i] = _word(state, i)


@entry
def _fill_positions(key: np.uint64, first: int, starts: np.ndarray, out: np.ndarray) -> None:
    words = np.empty((out.shape[1] + 1) // 2, np.uint64)
    for row in range(len(out)):
        _positions(_word(key, first + row), starts, words, words.view(np.uint32), out[row])


@entry
def _sum_positions(key: np.uint64, first: int, starts: np.ndarray, values: np.ndarray, out: np.ndarray) -> None:
    words, picks = np.empty((starts[-1] + 1) // 2, np.uint64), np.empty(starts[-1], np.int32)
    for row in range(len(out)):
        _positions(_word(key, first + row), starts, words, words.view(np.uint32), picks)
        out[row] = sum_picked(picks, values)


@kernel
def _positions(state: np.uint64, starts: np.ndarray, words: np.ndarray, halves: np.ndarray, out: np.ndarray) -> None:
    """Exactly uniform positions, by multiplying 32 bits by the size and rejecting a rare few (Lemire 2019)."""
    spare = len(words)
    for i in range(len(words)):
        words[i] = _word(state, i)
    for group in range(len(starts) - 1):
        begin, end = starts[group], starts[group + 1]
        bits, picks, size = halves[begin:end], out[begin:end], np.uint32(end - begin)
        biased, least = np.uint32((1 << 32) % (end - begin)), np.uint32(_LOW_HALF)
        for i in range(len(bits)):
            product = np.uint64(bits[i]) * np.uint64(size)
            picks[i], least = begin + np.int64(product >> _HALF), min(least, np.uint32(product))
        for i in range(len(bits) if least < biased else 0):
            product = np.uint64(bits[i]) * np.uint64(size)
            while np.uint32(product) < biased:
                product, spare = (_word(state, spare) & _LOW_HALF) * np.uint64(size), spare + 1
                picks[i] = begin + np.int64(product >> _HALF)


@kernel
def sum_picked(picks: np.ndarray, values: np.ndarray) -> float:
    """Pick p has the value at p + 1. Four strands, so that one addition need not wait for the last."""
    a = b = c = d = 0.0
    for quarter in range(len(picks) // 4):
        i = 4 * quarter
        a, b = a + values[np.uint32(picks[i] + 1)], b + values[np.uint32(picks[i + 1] + 1)]
        c, d = c + values[np.uint32(picks[i + 2] + 1)], d + values[np.uint32(picks[i + 3] + 1)]
    for i in range(len(picks) // 4 * 4, len(picks)):
        a += values[picks[i] + 1]
    return (a + b) + (c + d)
