"""Writing files whole or not at all, and tables in which text stays text."""

import os
import secrets
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

from bootwise.core.errors import Unfinished
from bootwise.tables.numbers import is_number

if TYPE_CHECKING:
    import pandas as pd


def write_atomically(path: Path, content: str | bytes) -> None:
    partial = path.with_name(f".{path.name}.{secrets.token_hex(4)}.partial")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with partial.open("xb") as file:
            file.write(content.encode() if isinstance(content, str) else content)
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
    except OSError as error:
        raise Unfinished(f"Cannot write {path}: {error.strerror}. Free some space, or check the permissions.") from None
    finally:
        with suppress(OSError):
            partial.unlink()


def csv_text(frame: "pd.DataFrame", missing: str = "") -> str:
    """CSV at full precision. Text that a spreadsheet would run as a formula gets an apostrophe in front."""
    safe = frame.set_axis(range(frame.shape[1]), axis=1)
    for position, dtype in enumerate(frame.dtypes):
        if dtype.kind not in "iufb":
            safe[position] = safe[position].map(defused)
    return str(
        safe.to_csv(index=False, na_rep=missing, header=[defused(name) for name in frame.columns], lineterminator="\n")
    )


def defused(cell: Any) -> Any:
    risky = isinstance(cell, str) and cell.lstrip().startswith(("=", "+", "-", "@")) and not is_number(cell)
    return f"'{cell}" if risky else cell
