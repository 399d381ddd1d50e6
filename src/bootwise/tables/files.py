"""An input file, held in memory so that what is analysed, hashed and copied is one and the same."""

import hashlib
import io
import os
import sys
import unicodedata
from dataclasses import dataclass, field
from pathlib import Path
from typing import BinaryIO

import chardet

from bootwise.core.errors import InputError, near_miss

_ENCODINGS = ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "utf-32-le", "utf-32-be", "cp1252"]
"""A table has too few letters to tell code pages apart: with any other listed, some Western files are misread."""
MAX_BYTES = 2 * 1024**3
MAX_COLUMNS = 50_000
MAX_CELLS = 200_000_000
"""For the formats that are compressed, whose bytes say little of their size."""


@dataclass(frozen=True)
class InputFile:
    path: Path
    content: bytes = field(repr=False)
    encoding: str | None = None
    """As the user named it."""

    @classmethod
    def read(cls, path: str | os.PathLike[str]) -> "InputFile":
        """Read a whole file. The path "-" means standard input."""
        path = Path(os.path.expanduser(path))
        if path == Path("-"):
            return cls._of(Path("stdin"), sys.stdin.buffer, 0)
        try:
            with path.open("rb") as stream:
                return cls._of(path, stream, path.stat().st_size)
        except OSError as error:
            beside = os.listdir(path.parent) if os.access(path.parent, os.R_OK) and path.parent.is_dir() else []
            meant = near_miss(path.name, set(beside) - {path.name}, cutoff=0.8)
            hint = f"Did you mean {path.with_name(meant)}?" if meant else "Check the path."
            if path.parent == Path("examples") and not path.parent.exists():
                hint = "Write the example files first, with the command `bootwise examples` or with bw.examples()."
            raise InputError(f"Cannot read {path}: {error.strerror}. {hint}") from None

    @classmethod
    def _of(cls, path: Path, stream: BinaryIO, size: int) -> "InputFile":
        """Read an open stream. A `size` of 0 means unknown, since a pipe has no size until it is read."""
        if size > MAX_BYTES or len(content := stream.read(size or MAX_BYTES + 1)) > MAX_BYTES:
            raise InputError(f"{path} is larger than the limit of 2 GiB. Save only the columns that you need.")
        return cls(path, content)

    @property
    def sha256(self) -> str:
        return hashlib.sha256(self.content).hexdigest()

    def text(self) -> str:
        """The content of a model or a NONMEM file. Its comments may be in any encoding, since no number needs them."""
        return _tidied(self.decoded(self.content, "strict" if self.encoding else "backslashreplace"))

    def table_text(self) -> str:
        """The content of a table, whose every label counts."""
        return _tidied(self.decoded(self.content))

    def decoded(self, content: bytes, errors: str = "strict") -> str:
        """Decode bytes that came from this file."""
        told = (
            self.encoding
            or chardet.detect(content, max_bytes=len(content) + 1, include_encodings=_ENCODINGS)["encoding"]
        )
        if told is None:
            raise InputError(f"{self.path} is not a text table or document. Save it as UTF-8 text.")
        try:
            return content.decode(told, errors)
        except LookupError:
            raise InputError(f"--encoding '{told}' is not known. Give one such as cp1251.") from None
        except ValueError:
            raise InputError(
                f"{self.path} is not in {told}. Save it as UTF-8 or, if it holds the data, name its encoding, as in "
                "--encoding cp1251."
            ) from None


def _tidied(text: str) -> str:
    """Drop a byte order mark, and end every line in a line feed."""
    text = unicodedata.normalize("NFC", text.removeprefix("\ufeff"))
    return io.IncrementalNewlineDecoder(None, translate=True).decode(text, final=True)


def refuse_oversized(source: str, rows: int, columns: int) -> None:
    if columns > MAX_COLUMNS:
        raise InputError(f"{source} has more than the limit of {MAX_COLUMNS:,} columns. Save only those you need.")
    if rows * columns > MAX_CELLS:
        raise InputError(
            f"{source} spans {rows:,} rows and {columns:,} columns, more than the limit of {MAX_CELLS:,} cells. Save "
            "only the cells that you need."
        )
