"""A control stream with other values in $THETA, $OMEGA and $SIGMA. The rest of its text stays as it was."""

import math
import re
from dataclasses import replace

import numpy as np

from bootwise.core.errors import InputError
from bootwise.nlme.formats.nonmem.abbreviations import named_values
from bootwise.nlme.formats.nonmem.stream import Line, Record, Stream, stream_lines
from bootwise.nlme.formats.nonmem.values import read_blocks, read_thetas
from bootwise.nlme.model.definition import Block, Model, Parameter
from bootwise.tables.files import InputFile

_ARRAYS = {"THETA": ("THETA(",), "OMEGA": ("ETA(",), "SIGMA": ("EPS(", "ERR(")}


def stream_text(file: InputFile, written: Model, edited: Model) -> str:
    """Records of a kind in which any value changed are written anew, each value where it stood and with its comment."""
    before, after = _records(written), _records(edited)
    changed = [kind for kind in after if after[kind] != before[kind]]
    stream, lines = Stream.read(file), [[line] for line in stream_lines(file)]
    for kind in changed:
        for number, new in _rewritten(stream, kind, edited).items():
            lines[number - 1] = new
    arrays = tuple(array for kind in changed for array in _ARRAYS[kind])
    names = [f"$ABBREVIATED REPLACE {a}={b}" for a, b in named_values(stream).items() if a.startswith(arrays)]
    code = next(record for record in stream.records if record.name in ("SUBROUTINES", "PK", "PRED"))
    lines[code.lines[0].number - 1][:0] = names
    return "\n".join(line for own in lines for line in own)


def stream_with_estimation(file: InputFile, record: str) -> str:
    """The stream with this one $ESTIMATION record. Those that it had become comments."""
    stream, lines = Stream.read(file), stream_lines(file)
    old = [line for line in stream.joined("ESTIMATION").lines if lines[line.number - 1].partition(";")[0].strip()]
    for line in old:
        lines[line.number - 1] = f"; {lines[line.number - 1]}"
    before = [own for own in stream.records if own.name not in ("COVARIANCE", "TABLE", "SCATTERPLOT")]
    lines.insert((old or before[-1].lines)[-1].number, record)
    return "\n".join(lines)


def _records(model: Model) -> dict[str, list[str]]:
    return {
        "THETA": list(map(theta_record, model.parameters)),
        "OMEGA": [line for block in model.omega for line in _block("OMEGA", block)],
        "SIGMA": [line for block in model.sigma for line in _block("SIGMA", block)],
    }


def _rewritten(stream: Stream, kind: str, edited: Model) -> dict[int, list[str]]:
    """What takes the place of each line of these records that is more than a comment. A prior's values stay."""
    records = stream.all(kind)
    old = {str(line.number): line for r in records for line in r.lines if line.code.strip() or line is r.lines[0]}
    # Read with each line's number as its comment, a value's label says where it stood, unless the value has a name.
    numbered = [Record(kind, [replace(line, comment=str(line.number)) for line in r.lines]) for r in records]
    parts: list[tuple[list[str], list[str]]] = []
    if kind == "THETA":
        thetas = [*edited.parameters, *read_thetas(records)[len(edited.parameters) :]]
        for p, source in zip(thetas, read_thetas(numbered, _as_it_is)):
            line = old.get(source.label or "")
            parts.append(
                ([source.label or ""], [theta_record(replace(p, label=line.comment, unit=None) if line else p)])
            )
    else:
        own = edited.omega if kind == "OMEGA" else edited.sigma
        for block, read in zip([*own, *read_blocks(records)[len(own) :]], read_blocks(numbered, _as_it_is)):
            comments = {name: old[at].comment for name, at in read.labels.items() if at in old}
            parts.append(([*read.labels.values()], _block(kind, replace(block, labels={**block.labels, **comments}))))
    used = {at for sources, _ in parts for at in sources}
    new = {line.number: ([f"; {line.comment}"] if line.comment and at not in used else []) for at, line in old.items()}
    number = min(new)
    for sources, text in parts:
        number = next((old[at].number for at in sources if at in old), number)
        new[number] += text
    return new


def room_for_thetas(lines: list[str], stream: Stream, own: int, added: int) -> int:
    """The line after which new THETAs follow the model's `own`. Any NTHETA in `lines` is raised to count them."""
    for line in stream.joined("PRIOR").lines:
        lines[line.number - 1] = re.sub(r"(?i)\b(NTHETA\s*=\s*)[0-9]+", rf"\g<1>{own + added}", lines[line.number - 1])
    last = (stream.all("THETA") or stream.all("INPUT"))[-1]
    if len(read_thetas(stream.all("THETA"))) == own:
        return max(line.number for line in last.lines if line.code.strip() or line is last.lines[0])
    earlier: list[Line] = []
    for line in stream.joined("THETA").lines:
        earlier.append(line)
        closed = sum(each.code.count("(") - each.code.count(")") for each in earlier) == 0
        if closed and len(read_thetas([Record("THETA", earlier)])) == own:
            return line.number
    raise InputError(
        f"{stream.source}: THETA({own}) shares a line with the prior's values, and new THETAs must come between "
        "them. Begin the prior's values on a new line."
    )


def _as_it_is(comment: str) -> tuple[str, None]:
    return comment, None


def theta_record(p: Parameter) -> str:
    bounded = [p.lower, p.start, p.upper][: 2 + math.isfinite(p.upper)]
    plain = p.fixed or math.isinf(p.lower) and math.isinf(p.upper)
    value = _number(p.start) if plain else f"({', '.join(map(_number, bounded))})"
    return f"$THETA {value}{' FIX' if p.fixed else ''}{_comment(p.label)}{_comment(p.unit)}"


def _block(kind: str, block: Block) -> list[str]:
    size, fixed = len(block.start), " FIX" if block.fixed else ""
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
