"""The cache of machine code: one checked file for each function, named for all that went into it.

Numba's cache notices a change only in the function's own file, and its index needs a lock. This one needs none, since a
name has one possible content. A damaged file is compiled again. If no file can be written, each run compiles anew.
"""

import hashlib
import logging
import pickle
import sys
import tempfile
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any

import llvmlite
import numba
import numpy as np
from numba.core import config, sigutils
from numba.core.caching import NullCache
from numba.core.compiler import CompileResult
from numba.core.runtime import rtsys
from numba.core.serialize import dumps

from bootwise.compiled.fingerprints import fingerprint
from bootwise.compiled.folder import cache_folder
from bootwise.compiled.indices import CHECKED

_CHECKSUM = hashlib.sha256().digest_size
_NUMBA_SETTINGS = ("BOUNDSCHECK", "OPT", "LOOP_VECTORIZE", "SLP_VECTORIZE", "DEBUGINFO_DEFAULT")
"""These come from the environment, and change the code that Numba makes."""


class Cache(NullCache):
    """Stands in for the cache that Numba gives a function."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self._function = function

    def load_overload(self, signature: Any, context: Any) -> Any:
        """The stored code, or None. Unlike Numba's cache, this does not load the compiler, which is slow to start."""
        try:
            stored = self._path(signature, context.codegen()).read_bytes()
        except OSError:
            return None
        if hashlib.sha256(stored[_CHECKSUM:]).digest() != stored[:_CHECKSUM]:
            return None
        rtsys.initialize(context)
        return CompileResult._rebuild(context, *pickle.loads(stored[_CHECKSUM:]))

    def save_overload(self, signature: Any, compiled: Any) -> None:
        assert not compiled.library.has_dynamic_globals, "an address in this process cannot be kept"
        path, content = self._path(signature, compiled.codegen), dumps(compiled._reduce())
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            with tempfile.TemporaryDirectory(dir=path.parent) as scratch:
                Path(scratch, path.name).write_bytes(hashlib.sha256(content).digest() + content)
                Path(scratch, path.name).replace(path)
        except OSError as error:
            _warn_once(path.parent, error.strerror)

    def _path(self, signature: Any, codegen: Any) -> Path:
        code = fingerprint(self._function, sigutils.normalize_signature(signature)[0])
        versions = (numba.__version__, llvmlite.__version__, np.__version__, sys.version)
        setting = (code, versions, codegen.magic_tuple(), CHECKED, [getattr(config, name) for name in _NUMBA_SETTINGS])
        name = f"{self._function.__name__}-{hashlib.sha256(repr(setting).encode()).hexdigest()[:24]}"
        return cache_folder() / name


@cache
def _warn_once(folder: Path, cause: str | None) -> None:
    logging.getLogger("bootwise").warning(
        "Cannot keep compiled code in %s: %s. Each run compiles it again. Set BOOTWISE_CACHE to another folder.",
        *(folder, cause),
    )
