"""The time and memory of a whole `bootwise vpc` command, with its page and its file of simulated values.

python benchmarks/vpc.py MODEL [--simulations 1000]
"""

import argparse
import tempfile
from pathlib import Path

from measuring import bootwise, markdown


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path, help="A model file or a control stream.")
    parser.add_argument("--simulations", type=int, default=1000)
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as home:
        bootwise("pk", given.model.resolve(), "-B", 0, "--no-report", "--workers", 1, "--out", "run", cwd=home)
        cpu, wall, memory = bootwise("vpc", "run", "--simulations", given.simulations, "--workers", 1, cwd=home)
        size = next(Path(home).rglob("simulated.csv")).stat().st_size / 2**20
    row = [f"{given.simulations:,}", f"{wall:.1f}", f"{cpu:.1f}", f"{memory:.0f}", f"{size:.0f}"]
    print(markdown(["Simulations", "Wall, s", "CPU, s", "Peak memory, MB", "simulated.csv, MB"], [row]))


if __name__ == "__main__":
    main()
