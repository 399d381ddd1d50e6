"""An input file, held in memory so that what is analysed, hashed and copied is one and the same."""

import hashlib
import io
import math
import os
import sys
import unicodedata
from collections.abc import Collection
from dataclasses import dataclass, field
from pathlib import Path
from typing import BinaryIO

from charset_normalizer import CharsetMatch, from_bytes

from bootwise.errors import InputError, near_miss
from bootwise.tables.limits import MAX_BYTES

_ENCODINGS = ["utf_8", "utf_16", "cp1252", "cp1250", "cp1251", "cp1253", "cp1254", "cp932", "gbk", "cp949"]
"""In order of preference. A table has too few letters for a detector to choose among them."""


@dataclass(frozen=True)
class InputFile:
    path: Path
    content: bytes = field(repr=False)

    @classmethod
    def read(cls, path: str | os.PathLike[str]) -> "InputFile":
        """The path "-" is standard input."""
        path = Path(path).expanduser()
        if path == Path("-"):
            return cls._of(Path("stdin"), sys.stdin.buffer, 0)
        try:
            with path.open("rb") as stream:
                return cls._of(path, stream, path.stat().st_size)
        except OSError as error:
            beside = os.listdir(path.parent) if os.access(path.parent, os.R_OK) and path.parent.is_dir() else []
            meant = near_miss(path.name, set(beside) - {path.name}, cutoff=0.8)
            hint = f"Did you mean {path.with_name(meant)}?" if meant else "Check the path."
            raise InputError(f"Cannot read {path}: {error.strerror}. {hint}") from None

    @classmethod
    def _of(cls, path: Path, stream: BinaryIO, size: int) -> "InputFile":
        """A pipe has no size until it is read."""
        if size > MAX_BYTES or len(content := stream.read(size or MAX_BYTES + 1)) > MAX_BYTES:
            raise InputError(f"{path} is larger than the limit of 2 GiB. Save only the columns that you need.")
        return cls(path, content)

    @property
    def sha256(self) -> str:
        return hashlib.sha256(self.content).hexdigest()

    def text(self, expected: Collection[str] = ()) -> str:
        """The content, with every line ending in a line feed. A code page is known by the `expected` words."""
        readings = from_bytes(self.content, threshold=math.inf, cp_isolation=_ENCODINGS, preemptive_behaviour=False)
        if not readings:
            raise InputError(f"{self.path} is not text in a known encoding. Save it as UTF-8.")
        words = [word.casefold() for word in expected if not word.isascii()]

        def demerit(reading: CharsetMatch) -> tuple[int, int]:
            absent = sum(word not in str(reading).casefold() for word in words)
            return absent, min(map(_ENCODINGS.index, reading.could_be_from_charset))

        text = unicodedata.normalize("NFC", str(min(readings, key=demerit)))
        return io.IncrementalNewlineDecoder(None, translate=True).decode(text, final=True)
