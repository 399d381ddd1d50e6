"""Waiting that Ctrl-C can end. On Windows, a wait with no time limit does not hear it."""

import threading
from typing import Any

_PAUSE = 0.1
"""Seconds for which Ctrl-C may go unheard."""


def awaited(future: Any) -> Any:
    """Give the result of a future, of a local executor or of Dask."""
    if not future.done():
        done = threading.Event()
        future.add_done_callback(lambda _: done.set())
        while not (done.wait(_PAUSE) or future.done()):
            pass
    return future.result()
