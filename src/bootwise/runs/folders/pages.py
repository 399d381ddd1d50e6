"""What a page says, kept as text and numbers, so that it can be laid out again without trusting its HTML or SVG.

The units have their labels here, as in every table of the folder. The archive's own checksums show damage.
"""

import io
import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, is_dataclass
from pathlib import PurePosixPath
from typing import Any

import numpy as np
from pydantic import TypeAdapter

from bootwise.report.sections import Section
from bootwise.resampling.figures import Layer
from bootwise.runs.folders.enclosure import Enclosure

_TEXT, _ARRAY = "text", "\0array"


@dataclass(frozen=True)
class Page:
    title: str
    sections: Sequence[Section]

    def files(self, name: str) -> dict[str, str | bytes]:
        """Give the file that keeps it, for the page of this name."""
        arrays: dict[str, Any] = {}

        def stored(values: Any) -> dict[str, str] | None:
            if values is None:
                return None
            arrays[key := str(len(arrays))] = np.asarray(values, dtype=float)
            return {_ARRAY: key}

        def plain(item: Any) -> Any:
            if isinstance(item, Layer):
                return vars(item) | {"x": stored(item.x), "y": stored(item.y)}
            if isinstance(item, np.generic):
                return item.item()
            return vars(item) if is_dataclass(item) else dict(item) if isinstance(item, Mapping) else list(item)

        arrays[_TEXT] = np.frombuffer(json.dumps(self, default=plain).encode(), np.uint8)
        np.savez_compressed(buffer := io.BytesIO(), **arrays)
        return {kept_name(name): buffer.getvalue()}

    @classmethod
    def read(cls, folder: Enclosure, name: str) -> "Page | None":
        """Read what was kept for the page of this name. Earlier releases kept nothing."""
        if not folder.has(kept_name(name)):
            return None
        arrays = np.load(io.BytesIO(folder.read(kept_name(name))))

        def restored(item: dict[str, Any]) -> Any:
            return np.asarray(arrays[item[_ARRAY]], dtype=float) if _ARRAY in item else item

        return TypeAdapter(cls).validate_python(json.loads(arrays[_TEXT].tobytes(), object_hook=restored))


def kept_name(page: str) -> str:
    """For checks/check-2.html, it is checks/state/check-2.npz."""
    path = PurePosixPath(page)
    return str(path.parent / "state" / f"{path.stem}.npz")
