"""Which build of bootwise this is. Its version changes only with a release, and its hash with every edit."""

import hashlib
import os
from functools import cache
from importlib.metadata import version
from pathlib import Path

_SOURCES = (".py", ".html")


@cache
def release() -> str:
    return version("bootwise")


@cache
def code_sha256() -> str:
    """Hash the installed source."""
    return source_sha256(Path(__file__).parent.parent)


def build() -> str:
    """Name this build in a message."""
    return f"{release()} (code {code_sha256()[:12]})"


def source_sha256(package: Path) -> str:
    """Hash the names and text of the source files, whatever the system's separators and line endings."""
    hashes = {}
    for parent, folders, names in os.walk(package):
        folders[:] = [name for name in folders if name != "__pycache__" and not name.startswith(".")]
        inside = Path(parent).relative_to(package).as_posix()
        for name in names:
            if name.endswith(_SOURCES) and not name.startswith("."):
                with open(os.path.join(parent, name), "rb", buffering=0) as file:
                    hashes[f"{inside}/{name}"] = hashlib.sha256(file.read().replace(b"\r\n", b"\n")).hexdigest()
    return hashlib.sha256("".join(f"{hashes[name]} {name}\n" for name in sorted(hashes)).encode()).hexdigest()
