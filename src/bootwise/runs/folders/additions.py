"""Where a command puts what it adds to a run: in the run's folder or, if that is read-only, in one of its own."""

import logging
import tempfile
from collections.abc import Callable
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
    for new_folder in (_in_working_folder, _temporary):
        try:
            home = Enclosure(new_folder(f"{run.path.resolve().name}-additions"))
            claimed = claim(home)
        except OSError:
            continue
        logging.getLogger("bootwise").warning("%s This goes in %s, where gather does not look.", refusal, home.path)
        return home, claimed
    raise Unfinished(f"{refusal} No other folder could be written either. Free some space, or check the permissions.")


def _in_working_folder(stem: str) -> Path:
    """It is new each time, since two runs may have one name, and each has its own key to the units."""
    return DEFAULT_HOME / Enclosure(DEFAULT_HOME).claim(stem)


def _temporary(stem: str) -> Path:
    return Path(tempfile.mkdtemp(prefix=f"bootwise-{stem}-"))
