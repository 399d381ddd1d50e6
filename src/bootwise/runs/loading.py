"""Open a saved run."""

import os
import zipfile
from typing import Any

from bootwise.errors import InputError
from bootwise.runs.analysis import Analysis, prepare
from bootwise.runs.folder import RunFolder
from bootwise.runs.plan import changed_inputs, of_function
from bootwise.runs.result import Result
from bootwise.runs.settings import Settings
from bootwise.runs.storage import read_distribution
from bootwise.tables.documents import checked, read_toml
from bootwise.tables.files import InputFile


def load(path: str | os.PathLike[str]) -> Result:
    """Open a finished run folder. No replicate is refitted, and no stored code is run."""
    folder = RunFolder.open(path)
    plan = read_toml(InputFile.read(folder.path / "plan.toml"))
    try:
        summary, distribution = folder.summary(), read_distribution(folder.path)
    except InputError:
        raise
    except (OSError, ValueError, LookupError, TypeError, zipfile.BadZipFile) as error:
        raise InputError(
            f"The run in {folder.path} is damaged ({error}). Make it again with: bootwise run {folder.path}/plan.toml"
        ) from None
    description = {key: part for key, part in summary.items() if key not in ("interval", "estimates")}
    settings = checked(Settings, {key: value for key, value in plan.items() if key in Settings.model_fields})
    return Result(
        description, distribution, settings, lambda: _fit_again(folder, summary), folder.path, not of_function(plan)
    )


def _fit_again(folder: RunFolder, summary: dict[str, Any]) -> Analysis:
    plan = folder.plan()
    if changed := changed_inputs(plan, summary["provenance"]):
        raise InputError(f"{changed[0]} has changed since the run. Restore it, or run the plan again as a new run.")
    return prepare(plan)
