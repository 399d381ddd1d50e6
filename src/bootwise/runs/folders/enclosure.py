"""The one place through which every path in a run folder passes.

A folder may come from anyone. So no name that it holds, and no link in it, may lead a read or a write outside it.
"""

import os
import shutil
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from itertools import count
from pathlib import Path, PurePosixPath

from bootwise.core.errors import InputError
from bootwise.tables.output import write_atomically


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
