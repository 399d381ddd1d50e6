"""Time whole commands, as a user waits for them, on every core."""

import os
import tempfile
from itertools import count
from pathlib import Path

import numpy as np
import pandas as pd
from measuring import EXAMPLES, bootwise, markdown

THEOPHYLLINE = ("pk", EXAMPLES / "theophylline.toml", "--seed", 1)


def write_features(path: Path) -> Path:
    rng = np.random.default_rng(1)
    first = rng.normal(size=(40, 1000))
    table = pd.DataFrame(np.vstack([first, first + rng.normal(0, 0.5, first.shape)])).add_prefix("wavelet_feature_")
    table.assign(subject=np.tile(range(40), 2), visit=np.repeat([1, 2], 40)).to_csv(path, index=False)
    return path


def table(large_model: Path | None = None) -> str:
    """The least of three tries, or one try of what is slow. `large_model` is timed with 1,000 replicates."""
    with tempfile.TemporaryDirectory() as scratch:
        home, serial, rows = Path(scratch), count(), []

        def row(name: str, *words: object, tries: int = 3, out: bool = False, **options: object) -> Path:
            folders = [home / str(next(serial)) for _ in range(tries)]
            took, memory = min(bootwise(*words, *("--out", folder) * out, **options) for folder in folders)
            rows.append([name, f"{took:.2f}", f"{memory:.0f}"])
            return folders[0]

        row("`--help`", "--help")
        row(
            "A small `stat`, with no report", "stat", EXAMPLES / "trial.csv", "--of", "mean(y)", "--no-report", out=True
        )
        cold = os.environ | {"BOOTWISE_CACHE": str(home / "cache")}
        row("Theophylline, on first use", *THEOPHYLLINE, tries=1, out=True, env=cold)
        run = row("Theophylline, 1,999 replicates and the report", *THEOPHYLLINE, out=True)
        row("`report` of that", "report", run)
        row("`check` of that", "check", run, "--seed", 1, tries=2)
        row("`coverage`, 300 studies of 399", "coverage", run, "--studies", 300, "-B", 399, "--seed", 1, tries=1)
        features = write_features(home / "features.csv")
        run = row("`agree`, 1,000 features", "agree", features, "--unit", "subject", "--occasion", "visit", out=True)
        row(f"`report` of that ({(run / 'report.html').stat().st_size / 1e6:.1f} MB)", "report", run)
        if large_model:
            row(
                f"`{large_model.parent.name}/{large_model.name}`, 1,000 replicates",
                "pk",
                large_model,
                "-B",
                1000,
                "--seed",
                1,
                tries=1,
                out=True,
            )
    return markdown(["Command", "Seconds", "Peak MB"], rows)


if __name__ == "__main__":
    print(table())
