"""Commands that work on one file take turns. The system lets go of a lock when its process ends, however it ends."""

import errno
import os
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

_TAKEN = (errno.EACCES, errno.EAGAIN)
_PAUSE = 0.02


@contextmanager
def locked(descriptor: int, on_waiting: Callable[[], None] = lambda: None) -> Iterator[None]:
    """Wait until no other command holds this open file. It can still be read. A disk with no locks is used without."""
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
