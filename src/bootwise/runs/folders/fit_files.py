"""The original fit as files, and back.

state/fit.json holds whatever the estimator saves. Its arrays lie end to end in state/fit.npy, and it says where.
"""

import io
import json
import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from pydantic import TypeAdapter

from bootwise.resampling.saved_fits import StoredFit
from bootwise.runs.folders.folder import RunFolder
from bootwise.runs.planning.analysis import Analysis, prepare
from bootwise.runs.planning.plan import Plan

FIT, FIT_ARRAYS = "state/fit.json", "state/fit.npy"


def fit_files(analysis: Analysis) -> dict[str, bytes]:
    """Give the files by name. There are none for an estimator that needs no search."""
    saved = analysis.fitted.to_save()
    if saved is None:
        return {}
    numbers, buffer = _Numbers(), io.BytesIO()
    content = numbers.packed({"fit": saved.model_dump(), "notes": analysis.notes})
    np.save(buffer, np.concatenate([np.zeros(0), *numbers.arrays]).astype("<f8"))
    return {FIT_ARRAYS: buffer.getvalue(), FIT: json.dumps(content, allow_nan=False).encode()}


def has_fit_files(folder: RunFolder) -> bool:
    """Whether a finished run saved its fit. One that has lost the files is damaged, and did."""
    return not {FIT, FIT_ARRAYS}.isdisjoint(folder.checksums or ())


def restored(folder: RunFolder, plan: Plan, read: Callable[[str], bytes]) -> Analysis:
    """The plan's analysis at the fit in the folder. `read` gives a file, once it is known to be as it was saved."""
    with folder.reading(FIT_ARRAYS):
        numbers = np.load(io.BytesIO(read(FIT_ARRAYS)), allow_pickle=False).astype(float, casting="equiv")
    with folder.reading(FIT):
        content = json.loads(read(FIT), object_hook=lambda entry: _unpacked(entry, numbers))
        notes = TypeAdapter(list[str]).validate_python(content["notes"])
        analysis = prepare(plan, StoredFit(content["fit"]))
    return replace(analysis, improvements=folder.start().improvements, notes=notes)


class _Numbers:
    """Takes the arrays out of what is saved, and leaves strict JSON."""

    def __init__(self) -> None:
        self.arrays: list[np.ndarray] = []
        self.count = 0

    def packed(self, content: Any) -> Any:
        if isinstance(content, np.ndarray):
            self.arrays.append(content.ravel())
            self.count += content.size
            return {"$start": self.count - content.size, "$shape": content.shape}
        if isinstance(content, Mapping):
            return {key: self.packed(item) for key, item in content.items()}
        if isinstance(content, Sequence) and not isinstance(content, str):
            return [self.packed(item) for item in content]
        content = content.item() if isinstance(content, np.generic) else content
        return {"$number": str(content)} if isinstance(content, float) and not math.isfinite(content) else content


def _unpacked(entry: dict[str, Any], numbers: np.ndarray) -> Any:
    if entry.keys() == {"$start", "$shape"}:
        start, shape = entry["$start"], entry["$shape"]
        return numbers[start : start + math.prod(shape)].reshape(shape).copy()
    return float(entry["$number"]) if entry.keys() == {"$number"} else entry
