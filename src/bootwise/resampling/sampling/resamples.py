"""Draws that the user supplies: a line per replicate, with the labels of the units drawn."""

import csv
from collections import Counter

import numpy as np

from bootwise.core.errors import InputError, counted, listing, located
from bootwise.resampling.sampling.design import Design
from bootwise.tables.files import InputFile
from bootwise.tables.numbers import read_number


def read_resamples(file: InputFile, design: Design) -> np.ndarray:
    """The picks, a row per replicate. With clusters, the labels are the clusters'."""
    blocks = _Blocks(design)
    lines = file.text().split("\n")
    picks = []
    for number, line in enumerate(lines, 1):
        cells = next(csv.reader([line], delimiter=max(",;\t", key=line.count)), [])
        if labels := [cell.strip() for cell in cells if cell.strip()]:
            with located(f"{file.path}, line {number}"):
                picks.append(_by_stratum(np.array([blocks[label] for label in labels], np.int32), design))
    if not picks:
        raise InputError(f"{file.path} is empty. It needs a line per replicate, with unit labels between commas.")
    return np.array(picks)


class _Blocks(dict[str, int]):
    """Finds a block by its label or else, since other programs rewrite 1.10E+02 as 110, by its unique number."""

    def __init__(self, design: Design) -> None:
        super().__init__({str(label): block for block, label in enumerate(design.block_labels)})
        self.name = design.grouping.cluster or design.grouping.unit
        numbers = [read_number(label, ".") for label in self]
        counts = Counter(numbers)
        self.by_number = {n: block for block, n in enumerate(numbers) if n is not None and counts[n] == 1}

    def __missing__(self, label: str) -> int:
        number = read_number(label, ".")
        if number is None or number not in self.by_number:
            raise InputError(f"there is no {self.name} '{label}' among the rows used. The labels are {listing(self)}.")
        return self.by_number[number]


def _by_stratum(picks: np.ndarray, design: Design) -> np.ndarray:
    strata = design.block_stratum[picks]
    if len(picks) != design.blocks:
        raise InputError(
            f"it draws {counted(len(picks), 'label')} from {design.blocks:,}. A replicate must be the size of the "
            "study, or its spread is that of another study. Check that these draws belong to these data."
        )
    if (np.bincount(strata, minlength=len(design.strata.sizes)) != design.strata.sizes).any():
        raise InputError("it does not keep the size of each stratum. Leave out --strata, or give stratified draws.")
    return picks[np.argsort(strata, kind="stable")]
