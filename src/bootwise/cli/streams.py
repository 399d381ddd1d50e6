"""Standard output and error, whose failure must not stop the work: a reader such as `head` leaves when it likes."""

import errno
import io
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any, TextIO

from bootwise.core.symbols import SPELLED_OUT

_READER_LEFT = (errno.EPIPE, errno.EINVAL)
"""The second is how Windows says it."""


class Outlet:
    """Stands for a stream. From its first failure on, what is written is dropped."""

    def __init__(self, stream: TextIO | None) -> None:
        """Python has None for a stream that was closed before it started."""
        self._stream = stream or io.StringIO()
        self.failure: OSError | None = None
        """Why output was lost that somebody wanted, as on a full disk."""
        if isinstance(stream, io.TextIOWrapper):
            # Windows gives a file or a pipe its local code page, which lacks ≥ and most of the world's letters.
            stream.reconfigure(encoding=None if stream.isatty() else "utf-8", errors=SPELLED_OUT)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)

    def write(self, text: str) -> int:
        with self._guarded():
            self._stream.write(text)
        return len(text)

    def flush(self) -> None:
        with self._guarded():
            self._stream.flush()

    @contextmanager
    def _guarded(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            if error.errno not in _READER_LEFT:
                self.failure = error
            # Python flushes the stream itself as it ends, so the descriptor must lead somewhere.
            with suppress(OSError), open(os.devnull, "wb") as nowhere:
                os.dup2(nowhere.fileno(), self._stream.fileno())
