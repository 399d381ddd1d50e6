"""A control stream with other values in $THETA, $OMEGA and $SIGMA. The rest of its text stays as it was."""

import math
import re

import numpy as np

from bootwise.nlme.formats.nonmem.abbreviations import named_values
from bootwise.nlme.formats.nonmem.stream import Stream, stream_lines
from bootwise.nlme.model.definition import Block, Model, Parameter
from bootwise.tables.files import InputFile

_ARRAYS = {"THETA": ("THETA(",), "OMEGA": ("ETA(",), "SIGMA": ("EPS(", "ERR(")}


def stream_text(file: InputFile, written: Model, edited: Model) -> str:
    """Records of a kind in which any value changed are written anew, where the first of them stood."""
    before, after = _records(written), _records(edited)
    changed = {kind: lines for kind, lines in after.items() if lines != before[kind]}
    stream, lines = Stream.read(file), [[line] for line in stream_lines(file)]
    for kind, new in changed.items():
        numbers = [line.number for line in stream.joined(kind).lines if line.code.strip()]
        numbers += [record.lines[0].number for record in stream.all(kind)]
        for number in numbers:
            lines[number - 1] = []
        lines[min(numbers) - 1] = new
    arrays = tuple(array for kind in changed for array in _ARRAYS[kind])
    names = [f"$ABBREVIATED REPLACE {a}={b}" for a, b in named_values(stream).items() if a.startswith(arrays)]
    code = next(record for record in stream.records if record.name in ("SUBROUTINES", "PK", "PRED"))
    lines[code.lines[0].number - 1][:0] = names
    return "\n".join(line for own in lines for line in own)


def _records(model: Model) -> dict[str, list[str]]:
    return {
        "THETA": list(map(theta_record, model.parameters)),
        "OMEGA": [line for block in model.omega for line in _block("OMEGA", block)],
        "SIGMA": [line for block in model.sigma for line in _block("SIGMA", block)],
    }


def theta_record(p: Parameter) -> str:
    bounded = [p.lower, p.start, p.upper][: 2 + math.isfinite(p.upper)]
    plain = p.fixed or math.isinf(p.lower) and math.isinf(p.upper)
    value = _number(p.start) if plain else f"({', '.join(map(_number, bounded))})"
    return f"$THETA {value}{' FIX' * p.fixed}{_comment(p.label)}{_comment(p.unit)}"


def _block(kind: str, block: Block) -> list[str]:
    size, fixed = len(block.start), " FIX" * block.fixed
    values = [
        _number(block.start[i, j]) + _comment(block.labels.get(block.names.get((i, j), "")))
        for i, j in zip(*(indices.tolist() for indices in np.tril_indices(size)))
    ]
    if size == len(block.effects) == 1:
        return [f"${kind} " + re.sub(r"^\S+", rf"\g<0>{fixed}", values[0])]
    copies = [f"${kind} BLOCK({size}) SAME"] * (len(block.effects) - 1)
    return [f"${kind} BLOCK({size}){fixed}", *(f"  {value}" for value in values), *copies]


def _number(value: float) -> str:
    return repr(float(value)).upper()


def _comment(label: str | None) -> str:
    return f" ; {label}" if label else ""
