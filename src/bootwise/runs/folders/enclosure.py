"""The one place through which every path in a run folder passes.

A folder may come from anyone. So no name that it holds, and no link in it, may lead a read or a write outside it.
"""

import errno
import logging
import os
import shutil
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from itertools import count
from pathlib import Path, PurePosixPath
from typing import TypeVar

from bootwise.core.errors import InputError, Unfinished
from bootwise.tables.output import write_atomically

DEFAULT_HOME = Path("bootwise-runs")
Claimed = TypeVar("Claimed")
_TAKEN = (errno.EACCES, errno.EAGAIN)
_PAUSE = 0.02


@dataclass(frozen=True)
class Enclosure:
    """A folder whose contents are reached by names such as state/start.json. The user chose `path` itself."""

    path: Path

    def place(self, name: str) -> Path:
        """Where a name leads, if that is inside, and by way of ordinary folders alone."""
        written = Path(name)
        if written.anchor or ".." in written.parts or "\0" in name or not written.parts:
            raise InputError(
                f"The run in {self.path} names {name[:200]!r}, which is outside it. Ask for an unedited copy."
            )
        path = self.path
        for part in written.parts:
            path /= part
            if os.path.islink(path) or os.path.exists(path) and not (path.is_file() or path.is_dir()):
                raise InputError(
                    f"{path} is a link or a device, and could lead outside the run folder. Remove it, or put an "
                    "ordinary copy in its place."
                )
        return path

    def has(self, name: str) -> bool:
        return os.path.isfile(self.place(name))

    def read(self, name: str) -> bytes:
        return self.place(name).read_bytes()

    def write(self, files: Mapping[str, str | bytes]) -> None:
        """Each file whole or not at all, and none if a name is refused."""
        for path, content in {self.place(name): content for name, content in files.items()}.items():
            write_atomically(path, content)

    def remove(self, name: str) -> None:
        path = self.place(name)
        if path.is_dir():
            shutil.rmtree(path, ignore_errors=True)
        elif path.exists():
            path.unlink(missing_ok=True)

    def names(self) -> list[str]:
        """List every file and link, at any depth. No link is followed."""
        found = []
        for parent, folders, files in os.walk(self.path):
            links = [name for name in folders if Path(parent, name).is_symlink()]
            found += [Path(parent, name).relative_to(self.path).as_posix() for name in files + links]
        return sorted(found)

    def claim(self, stem: str) -> str:
        """Make a new folder, such as reports/report-2 if reports/report is taken. Gives its name."""
        return self._first_free(stem, lambda name: self.place(name).mkdir())

    def claim_page(self, stem: str) -> str:
        """Make a new, empty page, such as checks/check-2.html. Gives its name without the ending."""

        def make(name: str) -> None:
            if self.has(f"{name}.json"):
                raise FileExistsError
            self.place(f"{name}.html").touch(exist_ok=False)

        return self._first_free(stem, make)

    def _first_free(self, stem: str, make: Callable[[str], None]) -> str:
        """Making a name fails if it exists, so two commands at once never get the same one."""
        self.place(stem).parent.mkdir(exist_ok=True)
        for serial in count(1):
            name = stem if serial == 1 else f"{stem}-{serial}"
            try:
                make(name)
            except FileExistsError:
                continue
            return name
        raise AssertionError


def is_partial(name: str) -> bool:
    """Whether a file is what a kill left of an atomic write."""
    return PurePosixPath(name).match(".*.partial")


def claimed_for(run: Enclosure, claim: Callable[[Enclosure], Claimed]) -> tuple[Enclosure, Claimed]:
    """Make a claim in the run's folder or, if that is read-only, in a new one. Gives it, and what the claim gave."""
    try:
        return run, claim(run)
    except OSError as error:
        refusal = f"Cannot add to {run.path}: {error.strerror}."
    for new_folder in (_in_working_folder, _temporary):
        try:
            home = Enclosure(new_folder(f"{run.path.resolve().name}-additions"))
            claimed = claim(home)
        except OSError:
            continue
        logging.getLogger("bootwise").warning("%s This goes in %s, where gather does not look.", refusal, home.path)
        return home, claimed
    raise Unfinished(f"{refusal} No other folder could be written either. Free some space, or check the permissions.")


def _in_working_folder(stem: str) -> Path:
    """It is new each time, since two runs may have one name, and each has its own key to the units."""
    return DEFAULT_HOME / Enclosure(DEFAULT_HOME).claim(stem)


def _temporary(stem: str) -> Path:
    return Path(tempfile.mkdtemp(prefix=f"bootwise-{stem}-"))


@contextmanager
def locked(descriptor: int, on_waiting: Callable[[], None] = lambda: None) -> Iterator[None]:
    """Wait until no other command holds this open file. It can still be read. A disk with no locks is used without.

    The system lets go of a lock when its process ends, however it ends.
    """
    if _is_taken(descriptor):
        on_waiting()
        while _is_taken(descriptor):
            time.sleep(_PAUSE)
    try:
        yield
    finally:
        with suppress(OSError):
            _set_lock(descriptor, False)


def _is_taken(descriptor: int) -> bool:
    try:
        _set_lock(descriptor, True)
    except OSError as error:
        return error.errno in _TAKEN
    return False


if sys.platform == "win32":
    import msvcrt

    def _set_lock(descriptor: int, held: bool) -> None:
        """Windows bars readers from what is locked, so this is one byte far past the end."""
        os.lseek(descriptor, 2**31 - 2, os.SEEK_SET)
        msvcrt.locking(descriptor, msvcrt.LK_NBLCK if held else msvcrt.LK_UNLCK, 1)

else:
    import fcntl

    def _set_lock(descriptor: int, held: bool) -> None:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB if held else fcntl.LOCK_UN)
