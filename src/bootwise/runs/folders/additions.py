"""Where a command puts what it adds to a run: in the run's folder or, if that is read-only, in one of its own."""

import logging
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import TypeVar

from bootwise.core.errors import Unfinished
from bootwise.runs.folders.enclosure import Enclosure

DEFAULT_HOME = Path("bootwise-runs")
Claimed = TypeVar("Claimed")


def claimed_for(run: Enclosure, claim: Callable[[Enclosure], Claimed]) -> tuple[Enclosure, Claimed]:
    """Make a claim in the first folder that allows it. Gives that folder, and what the claim gave."""
    try:
        return run, claim(run)
    except OSError as error:
        refusal = f"Cannot add to {run.path}: {error.strerror}."
    for home in _other_homes(f"{run.path.resolve().name}-additions"):
        try:
            home.path.mkdir(parents=True, exist_ok=True)
            claimed = claim(home)
        except OSError:
            continue
        logging.getLogger("bootwise").warning("%s This goes in %s, where gather does not look.", refusal, home.path)
        return home, claimed
    raise Unfinished(f"{refusal} No other folder could be written either. Free some space, or check the permissions.")


def _other_homes(name: str) -> Iterator[Enclosure]:
    yield Enclosure(Enclosure(DEFAULT_HOME).place(name))
    try:
        temporary = tempfile.mkdtemp(prefix=f"bootwise-{name}-")
    except OSError:
        return
    yield Enclosure(Path(temporary))
