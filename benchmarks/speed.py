"""Run every comparison of speed, and print the tables of docs/performance.md. It takes about half an hour.

    python benchmarks/speed.py --rscript "micromamba run -n nlmixr2 Rscript"

Each of the other scripts here prints one of the tables alone.
"""

import argparse
from functools import partial

import commands
import curves
import pk
import reading
import scaling
import summaries


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--rscript", default="Rscript", metavar="COMMAND", help="runs R with nlmixr2")
    options = parser.parse_args()
    tables = {
        "Whole commands": commands.table,
        "A PK replicate": partial(pk.table, rscript=options.rscript),
        "Statistics": summaries.table,
        "Curves": curves.table,
        "Workers and growth": scaling.table,
        "Reading": reading.table,
    }
    for heading, table in tables.items():
        print(f"## {heading}\n\n{table()}\n", flush=True)


if __name__ == "__main__":
    main()
