"""The attempts of an unfinished run, saved in blocks as they come. A block is named for its first replicate."""

import hashlib
import io
import time
from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np

from bootwise.resampling.ledger import Ledger
from bootwise.runs.folders.folder import UNREADABLE, RunFolder, Start, checksum
from bootwise.runs.folders.storage import FIT, FIT_ARRAYS, fit_files
from bootwise.runs.plans.analysis import Analysis

FOLDER = "state/blocks"
_SECONDS = 0.5
"""The work in a block, and so about the most that a crash can lose."""


@dataclass
class Blocks:
    """Collects the batches of a run, and writes them out about twice a second."""

    run: RunFolder
    origin: str = ""
    """The hashes of the start and of the fit that they follow from."""
    saved: int = 0
    waiting: list[Ledger] = field(default_factory=list)
    since: float = field(default_factory=time.monotonic)

    def add(self, batch: Ledger) -> None:
        self.waiting.append(batch)
        if time.monotonic() - self.since > _SECONDS:
            self.save()

    def save(self) -> None:
        if self.waiting:
            block, buffer = Ledger.joined(self.waiting), io.BytesIO()
            np.savez(buffer, allow_pickle=False, sha256=_sha256(block, self.saved, self.origin), **block.arrays())
            self.run.write({_name(self.saved): buffer.getvalue()})
            self.saved, self.waiting, self.since = self.saved + len(block), [], time.monotonic()

    def follow(self, start: Start, analysis: Analysis) -> None:
        """Save the fit from which the attempts are made."""
        files = fit_files(analysis)
        self.origin = _origin(start, files)
        self.run.write(files)

    def begin_again(self, start: Start, analysis: Analysis) -> None:
        self.saved, self.waiting = 0, []
        remove_blocks(self.run)
        self.run.write(start.files())
        self.follow(start, analysis)


def read_blocks(run: RunFolder, start: Start) -> Ledger | None:
    """The attempts from the first up to any block that is missing, or is not as this run saved it there.

    There are none if the start or the fit has changed, so any block vouches for both.
    """
    try:
        origin = _origin(start, {name: run.read(name) for name in (FIT, FIT_ARRAYS) if run.has(name)})
    except UNREADABLE:
        return None
    parts: list[Ledger] = []
    count = 0
    while block := _read_block(run, count, origin):
        parts.append(block)
        count += len(block)
    return Ledger.joined(parts) if parts else None


def remove_blocks(run: RunFolder) -> None:
    """Delete the saved blocks, once the run has finished or must start again."""
    run.remove(FOLDER)


def _origin(start: Start, fit: Mapping[str, bytes]) -> str:
    return " ".join([start.sha256, *(checksum(name, fit[name]) for name in sorted(fit))])


def _read_block(run: RunFolder, first: int, origin: str) -> Ledger | None:
    try:
        arrays = dict(np.load(io.BytesIO(run.read(_name(first)))))
        recorded, block = str(arrays.pop("sha256")), Ledger.from_arrays(arrays)
    except UNREADABLE:
        return None
    return block if recorded == _sha256(block, first, origin) else None


def _sha256(block: Ledger, first: int, origin: str) -> str:
    digest = hashlib.sha256(f"{origin} {first}".encode())
    for name, array in sorted(block.arrays().items()):
        digest.update(f"{name} {array.dtype.str} {array.shape}".encode() + array.tobytes())
    return digest.hexdigest()


def _name(first: int) -> str:
    return f"{FOLDER}/{first + 1:08}.npz"
