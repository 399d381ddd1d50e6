"""`load`: a saved run as a `Result`."""

import os

from bootwise.runs.results.opening import opened
from bootwise.runs.results.result import Result


def load(path: str | os.PathLike[str]) -> Result:
    """Open a finished run folder. No replicate is refitted, and no stored code is run."""
    return opened(Result, path)
