"""An input file, held in memory so that what is analysed, hashed and copied is one and the same."""

import hashlib
import os
from dataclasses import dataclass, field
from pathlib import Path

from charset_normalizer import from_bytes

from bootwise.errors import InputError, near_miss

MAX_BYTES = 2 * 1024**3


@dataclass(frozen=True)
class InputFile:
    path: Path
    content: bytes = field(repr=False)

    @classmethod
    def read(cls, path: str | os.PathLike[str]) -> "InputFile":
        path = Path(path).expanduser()
        try:
            if path.stat().st_size > MAX_BYTES:
                raise InputError(f"{path} is larger than the limit of 2 GiB. Save only the columns that you need.")
            return cls(path, path.read_bytes())
        except OSError as error:
            beside = os.listdir(path.parent) if os.access(path.parent, os.R_OK) and path.parent.is_dir() else []
            meant = near_miss(path.name, set(beside) - {path.name}, cutoff=0.8)
            hint = f"Did you mean {path.with_name(meant)}?" if meant else "Check the path."
            raise InputError(f"Cannot read {path}: {error.strerror}. {hint}") from None

    @property
    def sha256(self) -> str:
        return hashlib.sha256(self.content).hexdigest()

    def text(self) -> str:
        """The content, with every line ending in a line feed."""
        decoded = from_bytes(self.content, threshold=1.0, cp_isolation=["utf_8", "utf_16", "cp1252"]).best()
        if decoded is None:
            raise InputError(f"{self.path} is not text in a known encoding. Save it as UTF-8.")
        return str(decoded).replace("\r\n", "\n").replace("\r", "\n")
