"""Time the reading of a table of subjects, labels and numbers, beside pandas.read_csv."""

import tempfile
import tracemalloc
from pathlib import Path

import numpy as np
import pandas as pd
from measuring import markdown, seconds

from bootwise.tables.source import Source

FORMS = {"Commas": {}, "Quoted text": {"quoting": 2}, "Semicolons, decimal commas": {"sep": ";", "decimal": ","}}


def read(path: Path) -> object:
    """Four columns, as an analysis would ask for it."""
    table = Source(path).table(["id", "arm", "time", "y"])
    return table.labels("id"), table.labels("arm"), table.numbers("time"), table.numbers("y")


def measured(path: Path, rows: int, options: dict[str, object], labelled: bool = False) -> list[str]:
    rng = np.random.default_rng(1)
    columns = {"id": np.arange(rows) // 10, "arm": rng.choice(["drug", "placebo"], rows)}
    columns |= {"time": rng.uniform(0, 24, rows).round(2), "y": rng.lognormal(size=rows).round(5)}
    if labelled:
        columns["sample"] = np.char.add("S", np.arange(rows).astype(str))
    pd.DataFrame(columns).to_csv(path, index=False, **options)
    ours, theirs = seconds(lambda: read(path), lambda: pd.read_csv(path, **options | {"quoting": 0}), rounds=8)
    tracemalloc.start()
    read(path)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return [f"{ours:.3f}", f"{theirs:.3f}", f"{ours / theirs:.1f}", f"{peak / 1e6:.0f}"]


def table() -> str:
    cases = [("Commas", 100_000), *((form, 1_000_000) for form in FORMS)]
    with tempfile.TemporaryDirectory() as scratch:
        rows = [[f"{form}, {n:,} rows", *measured(Path(scratch, "data.csv"), n, FORMS[form])] for form, n in cases]
        rows.append(["Commas, 1,000,000 rows, each with a name", *measured(Path(scratch, "data.csv"), 10**6, {}, True)])
    return markdown(["File", "bootwise, s", "pandas, s", "Ratio", "Peak MB"], rows)


if __name__ == "__main__":
    print(table())
