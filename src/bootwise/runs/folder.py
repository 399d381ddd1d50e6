"""The run folder on disk. summary.json is written last, and marks the run as finished."""

import json
import os
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import datetime
from itertools import count
from pathlib import Path
from typing import Any

from bootwise.errors import InputError, located
from bootwise.runs.plan import Plan, refuse_newer
from bootwise.tables.writing import write_atomically

DEFAULT_HOME = Path("bootwise-runs")


@dataclass(frozen=True)
class RunFolder:
    path: Path

    @classmethod
    def create(cls, path: str | os.PathLike[str] | None, plan: Plan) -> "RunFolder":
        """With no path, a new folder under bootwise-runs/. Making `inputs/` claims it against another run."""
        files = plan.files()
        try:
            folder = cls(_new_folder(plan.estimator.kind) if path is None else Path(path).expanduser())
            refuse_occupied(folder.path)
            (folder.path / "inputs").mkdir(parents=True)
        except OSError as error:
            raise InputError(
                f"Cannot make {error.filename}: {error.strerror}. Choose another folder with --out."
            ) from None
        folder.write(files)
        return folder

    @classmethod
    def open(cls, path: str | os.PathLike[str]) -> "RunFolder":
        folder = cls(Path(path).expanduser())
        if not (folder.path / "plan.toml").is_file():
            raise InputError(
                f"{folder.path} is not a run folder: it has no plan.toml. Give the folder that a run made."
            )
        return folder

    @property
    def finished(self) -> bool:
        return (self.path / "summary.json").is_file()

    def plan(self) -> Plan:
        return Plan.read(self.path / "plan.toml")

    def summary(self) -> dict[str, Any]:
        if not self.finished:
            raise InputError(f"The run in {self.path} did not finish. Finish it with: bootwise resume {self.path}")
        summary = dict(json.loads((self.path / "summary.json").read_bytes()))
        with located(str(self.path)):
            refuse_newer(summary.get("format"))
        return summary

    def write(self, files: Mapping[str, str | bytes]) -> None:
        for name, content in files.items():
            write_atomically(self.path / name, content)


def refuse_occupied(path: str | os.PathLike[str] | None) -> None:
    if path is not None and Path(path).exists() and (not Path(path).is_dir() or any(Path(path).iterdir())):
        raise InputError(f"{path} already holds something, and a run never overwrites. Choose a new folder.")


def json_text(content: Any) -> str:
    return json.dumps(content, indent=2, allow_nan=False) + "\n"


def _new_folder(kind: str) -> Path:
    DEFAULT_HOME.mkdir(exist_ok=True)
    stem = f"{datetime.now():%Y-%m-%d-%H%M%S}-{kind}"
    for serial in count(1):
        path = DEFAULT_HOME / (stem if serial == 1 else f"{stem}-{serial}")
        try:
            path.mkdir()
        except FileExistsError:
            continue
        return path
    raise AssertionError
